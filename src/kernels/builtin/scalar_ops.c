#include "kernels/builtin/scalar_ops.h"

const ScalarOpInfo scalar_ops[SCALAR_OP_COUNT] = {
#define X(ID, name, operands, types, gives_bool, cost) {#name, operands, types, gives_bool, cost},
    SCALAR_OPS(X)
#undef X
};

bool scalar_op_accepts(ScalarOp op, DType dtype) {
    if ((unsigned)op >= SCALAR_OP_COUNT || !dtype_is_arithmetic(dtype))
        return false;
    DTypeKind kind = dtype_kind(dtype);
    return scalar_ops[op].types & (kind == KIND_FLOAT  ? ON_FLOAT
                                   : kind == KIND_BOOL ? ON_BOOL
                                                       : ON_INTEGER);
}
