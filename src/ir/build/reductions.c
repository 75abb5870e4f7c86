/* Reductions, and what is built from them. */
#include "ir/build/emit.h"

#include <assert.h>

Value *ir_reduce(Builder *b, ScalarOp op, Value *x, uint32_t axes) {
    assert(op == S_ADD || op == S_MUL || op == S_MIN || op == S_MAX);
    Value *wide = ir_widen(b, x);
    if (!scalar_op_accepts(op, wide->dtype))
        ir_invalid(b, "%s is not defined on %s", scalar_ops[op].name, dtype_name(x->dtype));
    if (axes >> x->shape.rank)
        check_axis(b, x, 31 - __builtin_clz(axes));
    Dim dims[MAX_RANK];
    Shape shape = shape_into(dims, x->shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (dim_is(dims[axis], 1))
            axes &= ~(1u << axis);
        if (axes >> axis & 1)
            dims[axis] = dim_of(1);
    }
    if (!axes)
        return x;
    Node draft = {P_REDUCE, INPUTS(wide), .reduce = {op, axes}};
    return ir_cast(b, emit_value(b, draft, wide->dtype, shape), x->dtype);
}

Value *ir_mean(Builder *b, Value *x, uint32_t axes) {
    Value *wide = ir_widen(b, x);
    if (dtype_is_integer(wide->dtype) && dtype_bits(wide->dtype) < 64)
        wide = ir_cast(b, wide, INGOT_INT64);
    Value *sum = ir_reduce(b, S_ADD, wide, axes);
    Dim count = dim_of(1);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            count = dim_mul(count, x->shape.dims[axis]);
    /* The mean of nothing is 0. PyTorch's exported EmbeddingBag relies on that for an empty bag. */
    count = dim_max(count, dim_of(1));
    return ir_cast(b, ir_div(b, sum, ir_cast(b, ir_size(b, count), sum->dtype)), x->dtype);
}

Value *ir_softmax(Builder *b, Value *x, uint32_t axes) {
    Value *wide = ir_widen(b, x);
    Value *powers = ir_unary(b, S_EXP, ir_sub(b, wide, ir_reduce(b, S_MAX, wide, axes)));
    Value *sum = ir_reduce(b, S_ADD, powers, axes);
    return ir_cast(b, ir_mul(b, powers, ir_div(b, ir_like(b, sum, 1), sum)), x->dtype);
}
