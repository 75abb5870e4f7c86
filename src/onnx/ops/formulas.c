#include "onnx/ops/formulas.h"

Value *arg_extreme(Builder *b, ScalarOp op, Value *x, int axis, bool last) {
    Dim length = x->shape.dims[axis];
    Value *wins = ir_binary(b, S_EQUAL, x, ir_reduce(b, op, x, 1u << axis));
    if (dtype_kind(x->dtype) == KIND_FLOAT)
        wins = ir_binary(b, S_OR, wins, is_nan(b, x));
    DType narrowest = dim_highest(length) <= INT32_MAX ? INGOT_INT32 : INGOT_INT64;
    Value *positions = ir_cast(b, iota_along(b, length, axis, x->shape.rank), narrowest);
    Value *loser = size_as(b, last ? dim_of(0) : length, narrowest);
    Value *best =
        ir_reduce(b, last ? S_MAX : S_MIN, ir_select(b, wins, positions, loser), 1u << axis);
    return ir_cast(b, best, INGOT_INT64);
}

Value *log_softmax(Builder *b, Value *x, uint32_t axes) {
    Value *shifted = ir_sub(b, x, ir_reduce(b, S_MAX, x, axes));
    Value *sum = ir_reduce(b, S_ADD, ir_unary(b, S_EXP, shifted), axes);
    return ir_sub(b, shifted, ir_unary(b, S_LOG, sum));
}

Value *with_shape(const Lowering *l, Value *x, Shape shape, const char *what) {
    require_rank(l, x, shape.rank, shape.rank, what);
    for (int i = 0; i < shape.rank; i++)
        if (!dim_same(x->shape.dims[i], shape.dims[i]))
            ir_require(l->b, dim_equal(x->shape.dims[i], shape.dims[i]),
                       arena_printf(l->arena, "axis %d of %s has size {}, but needs {}", i, what),
                       SHAPE(x->shape.dims[i], shape.dims[i]));
    return ir_reshape(l->b, x, shape);
}
