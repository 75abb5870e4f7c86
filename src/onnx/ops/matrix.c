/* Matrix products, determinants and inverses. */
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

/* The input as float64 [count, n, n], which is how the kernels take it. */
static Value *square_matrices(const Lowering *l) {
    Value *x = l->inputs[0];
    require_rank(l, x, 2, MAX_RANK, "the input");
    Dim n = ir_require_equal(l->b, from_end(x->shape, 2), from_end(x->shape, 1),
                             "the rows and columns of a square matrix");
    Shape shape = SHAPE(shape_elements(batch_axes(x->shape)), n, n);
    return ir_cast(l->b, ir_reshape(l->b, x, shape), INGOT_DOUBLE);
}

static Value *lower_det(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *matrices = square_matrices(l);
    TensorType type = {INGOT_DOUBLE, SHAPE(matrices->shape.dims[0])};
    Value *y = call_kernel(b, K_DETERMINANT, &matrices, 1, type, SCALAR_SHAPE);
    return ir_cast(b, ir_reshape(b, y, batch_axes(x->shape)), x->dtype);
}

static Value *lower_inverse(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *matrices = square_matrices(l);
    TensorType type = {INGOT_DOUBLE, matrices->shape};
    Value *y = call_kernel(b, K_INVERSE, &matrices, 1, type, SCALAR_SHAPE);
    return ir_cast(b, ir_reshape(b, y, x->shape), x->dtype);
}

const OpDef matrix_ops[] = {
    {"MatMul", 1, {2, 2}, NUMBERS, lower_matmul},
    {"Gemm", 1, {2, 3}, NUMBERS, lower_gemm},
    {"Det", 11, {1, 1}, FLOATS, lower_det},
    {"Inverse",
     1,
     {1, 1},
     FLOATS,
     lower_inverse,
     .domain = MICROSOFT_DOMAIN,
     .note = "A singular matrix gives infinities or NaN."},
    {0},
};
