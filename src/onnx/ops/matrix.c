/* Matrix products and determinants. */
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

/* Where each number below `count` lies among `places`, which holds each of them once. */
static Value *invert_permutation(Builder *b, Value *places, Dim count) {
    Value *numbers = iota_along(b, places->shape.dims[0], 0, 2);
    Value *zeros = filled(b, INGOT_INT64, SHAPE(count, dim_of(1)), 0);
    return flattened(b, scatter_rows(b, zeros, places, numbers, SCATTER_REPLACE));
}

/* One matmul for each group, on the rows that chose it, so no weights are ever copied. */
static Value *multiply_by_group(Builder *b, Value *x, Value *weights, Value *choices, int groups) {
    Value **places = NEW(b->arena, Value *, groups), **products = NEW(b->arena, Value *, groups);
    Value *per_row = ir_size(b, choices->shape.dims[1]);
    for (int g = 0; g < groups; g++) {
        places[g] = true_positions(b, equals_number(b, choices, g));
        products[g] =
            ir_matmul(b, ir_gather(b, x, ir_div(b, places[g], per_row), 0), pick(b, weights, 0, g));
    }
    Value *order =
        invert_permutation(b, ir_concat(b, places, groups, 0), shape_elements(choices->shape));
    return ir_gather(b, ir_concat(b, products, groups, 0), ir_reshape(b, order, choices->shape), 0);
}

static Value *lower_grouped_matmul(Lowering *l) {
    enum { MOST_SEPARATE_GROUPS = 256 };
    Builder *b = l->b;
    Value *x = l->inputs[0], *weights = l->inputs[1], *choices = l->inputs[2];
    require_rank(l, x, 2, 2, "the input");
    require_rank(l, weights, 3, 3, "the weights");
    require_rank(l, choices, 2, 2, "the group indices");
    require_type(l, choices, INTEGERS, "the group indices");
    if (attr_int(l, "transB", 0))
        weights = swap_last_axes(b, weights);
    Dim groups = weights->shape.dims[0], rows = x->shape.dims[0], width = weights->shape.dims[2];
    choices = with_shape(l, choices, SHAPE(rows, choices->shape.dims[1]), "the group indices");
    choices = ir_wrap_index(b, choices, groups);
    Value *y;
    if (dim_is_static(groups) && groups.constant >= 1 && groups.constant <= MOST_SEPARATE_GROUPS) {
        y = multiply_by_group(b, x, weights, choices, (int)groups.constant);
    } else {
        x = ir_reshape(b, x, SHAPE(rows, dim_of(1), dim_of(1), x->shape.dims[1]));
        y = ir_squeeze(b, ir_matmul(b, x, ir_gather(b, weights, choices, 0)), 2);
    }
    if (!l->inputs[3])
        return y;
    return ir_add(
        b, y,
        ir_gather(b, with_shape(l, l->inputs[3], SHAPE(groups, width), "the bias"), choices, 0));
}

static Value *lower_det(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 2, MAX_RANK, "the input");
    Shape batch = {x->shape.rank - 2, x->shape.dims};
    Dim count = shape_elements(batch);
    Dim n = ir_require_equal(b, x->shape.dims[batch.rank], x->shape.dims[batch.rank + 1],
                             "the rows and columns of a square matrix");
    Value *matrices = ir_cast(b, ir_reshape(b, x, SHAPE(count, n, n)), INGOT_DOUBLE);
    Value *y = call_kernel(b, K_DETERMINANT, &matrices, 1, (TensorType){INGOT_DOUBLE, SHAPE(count)},
                           SCALAR_SHAPE);
    return ir_cast(b, ir_reshape(b, y, batch), x->dtype);
}

const OpDef matrix_ops[] = {
    {"MatMul", 1, {2, 2}, NUMBERS, lower_matmul},
    {"Gemm", 1, {2, 3}, NUMBERS, lower_gemm},
    {"GroupedMatMul", 29, {3, 4}, FLOATS, lower_grouped_matmul},
    {"Det", 11, {1, 1}, FLOATS, lower_det},
    {0},
};
