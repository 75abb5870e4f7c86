/* Matrix products. */
#include "onnx/ops/formulas.h"

#include <math.h>

static Value *lower_matmul(Lowering *l) {
    return ir_matmul(l->b, l->inputs[0], l->inputs[1]);
}

static Value *swap_last_axes(Builder *b, Value *x) {
    int rank = x->shape.rank;
    return rank < 2 ? x : ir_move_axis(b, x, rank - 1, rank - 2);
}

static bool is_whole(float number) {
    return number == truncf(number);
}

static Value *lower_gemm(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *weights = l->inputs[1], *addend = l->inputs[2];
    require_rank(l, x, l->opset < 29 ? 2 : 1, l->opset < 29 ? 2 : MAX_RANK, "A");
    require_rank(l, weights, 2, 2, "B");
    float alpha = attr_float(l, "alpha", 1), beta = attr_float(l, "beta", 1);
    Value *y = ir_matmul(b, attr_int(l, "transA", 0) ? swap_last_axes(b, x) : x,
                         attr_int(l, "transB", 0) ? swap_last_axes(b, weights) : weights);
    if (dtype_kind(x->dtype) != KIND_FLOAT && !(is_whole(alpha) && is_whole(beta)))
        y = ir_cast(b, y, INGOT_DOUBLE);
    y = times(b, y, alpha);
    if (addend && beta != 0)
        y = ir_add(b, y, ir_broadcast(b, times(b, ir_cast(b, addend, y->dtype), beta), y->shape));
    return ir_cast(b, y, x->dtype);
}

const OpDef matrix_ops[] = {
    {"MatMul", 1, {2, 2}, NUMBERS, lower_matmul, .widen = true},
    {"Gemm", 1, {2, 3}, NUMBERS, lower_gemm, .widen = true},
    {0},
};
