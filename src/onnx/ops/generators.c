/* Operators that make a tensor from attributes and sizes. */
#include "onnx/importer.h"
#include "onnx/ops/formulas.h"

#include <math.h>

static Value *vector_of(Builder *b, DType dtype, const void *items, int count) {
    return ir_constant(b, dtype, SHAPE(dim_of(count)), items);
}

static Value *texts_constant(Builder *b, const Bytes *texts, int count) {
    int64_t *numbers = NEW(b->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        numbers[i] = ir_intern_string(b->module, texts[i]);
    return vector_of(b, INGOT_STRING, numbers, count);
}

static Value *lower_constant(Lowering *l) {
    Builder *b = l->b;
    const OnnxAttr *a;
    if (has_attr(l, "value") || has_attr(l, "sparse_value"))
        return attr_tensor(l, has_attr(l, "value") ? "value" : "sparse_value");
    if ((a = find_attr(l, "value_int", ATTR_INT)))
        return ir_integer(b, INGOT_INT64, a->integer);
    if ((a = find_attr(l, "value_float", ATTR_FLOAT)))
        return ir_number(b, INGOT_FLOAT, a->number);
    if ((a = find_attr(l, "value_string", ATTR_STRING)))
        return ir_reshape(b, texts_constant(b, &a->text, 1), SCALAR_SHAPE);
    if ((a = find_attr(l, "value_ints", ATTR_INTS)))
        return vector_of(b, INGOT_INT64, a->ints.items, a->ints.count);
    if ((a = find_attr(l, "value_floats", ATTR_FLOATS)))
        return vector_of(b, INGOT_FLOAT, a->floats.items, a->floats.count);
    if ((a = find_attr(l, "value_strings", ATTR_STRINGS)))
        return texts_constant(b, a->texts.items, a->texts.count);
    ir_invalid(b, "it has no attribute that gives its value");
}

static Value *lower_constant_of_shape(Lowering *l) {
    Value *value = attr_tensor(l, "value");
    value = value ? as_scalar(l, value, "attribute 'value'") : zero_scalar(l->b, INGOT_FLOAT);
    Dims sizes = input_sizes(l, 0);
    return ir_broadcast(l->b, value, (Shape){sizes.count, sizes.items});
}

/* Whether a float is a whole number that follows from shapes, as in arange(n, dtype=float). */
static bool is_whole(Builder *b, Value *x, Dim *out) {
    double number;
    if (ir_uniform_number(x, &number)) {
        bool whole = fabs(number) <= 1 << 24 && number == floor(number);
        *out = dim_of(whole ? (int64_t)number : 0);
        return whole;
    }
    while (made_by(x, P_RESHAPE))
        x = x->node->inputs[0];
    const Dim *known = made_by(x, P_CAST) && dtype_bits(x->dtype) >= 32
                           ? ir_known_elements(b, x->node->inputs[0])
                           : NULL;
    if (known)
        *out = *known;
    return known;
}

static Dim count_steps(Builder *b, Dim start, Dim limit, Dim delta) {
    ir_require(b, dim_equal(dim_equal(delta, dim_of(0)), dim_of(0)), "delta cannot be 0",
               SCALAR_SHAPE);
    Dim sign = dim_select(dim_less(delta, dim_of(0)), dim_of(-1), dim_of(1));
    Dim span = dim_mul(dim_sub(limit, start), sign);
    return dim_max(dim_ceil_div(span, dim_mul(delta, sign)), dim_of(0));
}

static Dim count_float_steps(Builder *b, Value *start, Value *limit, Value *delta) {
    Dim whole[3];
    if (is_whole(b, start, &whole[0]) && is_whole(b, limit, &whole[1]) &&
        is_whole(b, delta, &whole[2]))
        return count_steps(b, whole[0], whole[1], whole[2]);
    /* In float32, 0.4 - 0.1 rounds up to more than three steps of 0.1. */
    Value *span = ir_sub(b, ir_cast(b, limit, INGOT_DOUBLE), ir_cast(b, start, INGOT_DOUBLE));
    Value *steps = ir_div(b, span, ir_cast(b, delta, INGOT_DOUBLE));
    Value *finite = ir_binary(b, S_LESS, ir_unary(b, S_ABS, steps), ir_like(b, steps, INFINITY));
    steps = ir_select(b, finite, steps, ir_like(b, steps, INFINITY));
    Dim count = *ir_elements(b, ir_cast(b, ir_unary(b, S_CEIL, steps), INGOT_INT64));
    ir_require(b, dim_less(count, dim_of(DIM_LIMIT)),
               "the range is endless or holds NaN, or delta is 0", SCALAR_SHAPE);
    return dim_min(dim_max(count, dim_of(0)), dim_of(DIM_LIMIT));
}

static Value *lower_range(Lowering *l) {
    Builder *b = l->b;
    Value *start = as_scalar(l, l->inputs[0], "start"),
          *limit = as_scalar(l, l->inputs[1], "limit");
    Value *delta = as_scalar(l, l->inputs[2], "delta");
    Dim count;
    if (dtype_kind(start->dtype) == KIND_FLOAT) {
        count = count_float_steps(b, start, limit, delta);
    } else {
        Dim first = input_size(l, 0), end = input_size(l, 1);
        count = count_steps(b, first, end, input_size(l, 2));
    }
    return ir_add(b, ir_mul(b, ir_cast(b, ir_iota(b, count), start->dtype), delta), start);
}

const OpDef generator_ops[] = {
    {"Constant", 1, {0, 0}, 0, lower_constant},
    {"ConstantOfShape", 9, {1, 1}, INTEGERS, lower_constant_of_shape},
    {"Range", 11, {3, 3}, NUMBERS, lower_range},
    {0},
};
