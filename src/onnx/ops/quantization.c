/* Linear quantisation. Products of quantised tensors are exact: they are int32 products of
 * `cast(x) - zero_point`. */
#include "kernels/builtin/core.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

#include <inttypes.h>
#include <math.h>

static bool is_single(const Value *x) {
    return dim_is(shape_elements(x->shape), 1);
}

/* A vector as a tensor of this shape, with one element in all or one for each slice along `axis`.
 */
static Value *along_slices(const Lowering *l, Value *x, Shape shape, int axis, const char *what) {
    require_rank(l, x, 1, 1, what);
    Dim count = x->shape.dims[0], slices = shape.dims[axis];
    ir_require(l->b, dim_max(dim_equal(count, dim_of(1)), dim_equal(count, slices)),
               arena_printf(l->arena, "%s has {} elements, but needs 1 or {}", what),
               SHAPE(count, slices));
    return along_axis(l->b, x, axis, shape.rank);
}

static void require_matching_counts(const Lowering *l, const Value *scale,
                                    const Value *zero_point) {
    if (!zero_point)
        return;
    Dim scales = shape_elements(scale->shape), zeros = shape_elements(zero_point->shape);
    ir_require(l->b, dim_equal(scales, zeros),
               "the scale has {} elements and the zero point {}, but they must have as many",
               SHAPE(scales, zeros));
}

static void require_own_type(const Lowering *l, const Value *x, const Value *zero_point) {
    if (zero_point && zero_point->dtype != x->dtype)
        ir_invalid(l->b, "the zero point is %s, but must be %s as its tensor is",
                   dtype_name(zero_point->dtype), dtype_name(x->dtype));
}

/* Repeats each element along an axis `block` times, up to the shape's size there. */
static Value *repeat_blocks(const Lowering *l, Value *x, Shape shape, int axis, Dim block,
                            const char *what) {
    Builder *b = l->b;
    Dim blocks = dim_ceil_div(shape.dims[axis], block);
    x = ir_unsqueeze(b, with_shape(l, x, shape_with(l->arena, shape, axis, blocks), what),
                     axis + 1);
    x = ir_broadcast(b, x, shape_with(l->arena, x->shape, axis + 1, block));
    x = ir_reshape(b, x, shape_with(l->arena, shape, axis, dim_mul(blocks, block)));
    return slice_range(b, x, axis, dim_of(0), shape.dims[axis]);
}

/* A scale or zero point for the whole tensor, for each slice along an axis, or for each block. */
static Value *parameter(const Lowering *l, int input, DType dtype, const char *what) {
    Builder *b = l->b;
    Value *x = ir_cast(b, l->inputs[input], dtype);
    Shape shape = l->inputs[0]->shape;
    int64_t block = attr_int(l, "block_size", 0);
    if (block < 0 || block > DIM_LIMIT)
        ir_invalid(b, "'block_size' is %" PRId64 ", but must be a count", block);
    if (is_single(x))
        return ir_reshape(b, x, SCALAR_SHAPE);
    int axis = attr_axis(l, "axis", 1, shape.rank);
    if (block > 0)
        return repeat_blocks(l, x, shape, axis, dim_of(block), what);
    return ir_broadcast(b, along_slices(l, x, shape, axis, what), shape);
}

/* Rounds float32 values to the nearest even integer, shifts them, and saturates. */
static Value *to_integers(Builder *b, Value *x, Value *zero_point, DType dtype) {
    double count = ldexp(1, dtype_bits(dtype));
    double lowest = dtype_kind(dtype) == KIND_SIGNED ? -count / 2 : 0;
    x = ir_unary(b, S_ROUND, x);
    double zero;
    if (zero_point && !(ir_uniform_number(zero_point, &zero) && zero == 0))
        x = ir_add(b, x, ir_cast(b, zero_point, x->dtype));
    if (dtype_bits(dtype) >= 8) /* the cast saturates */
        return ir_cast(b, x, dtype);
    return ir_cast(b, clamp(b, x, ir_like(b, x, lowest), ir_like(b, x, lowest + count - 1)), dtype);
}

/* The type that a scale's arithmetic is done in. */
static DType precision_of(const Value *scale) {
    if (dtype_kind(scale->dtype) != KIND_FLOAT)
        return INGOT_DOUBLE;
    return dtype_size(scale->dtype) > 1 ? scale->dtype : INGOT_FLOAT;
}

static DType attr_optional_dtype(const Lowering *l, const char *name, DType fallback) {
    return attr_int(l, name, 0) ? attr_dtype(l, name, fallback) : fallback;
}

static Value *lower_quantize(Lowering *l) {
    Builder *b = l->b;
    Value *zero_point = l->inputs[2];
    DType dtype =
        attr_optional_dtype(l, "output_dtype", zero_point ? zero_point->dtype : INGOT_UINT8);
    if (zero_point && zero_point->dtype != dtype)
        ir_invalid(b, "'output_dtype' is %s but the zero point is %s", dtype_name(dtype),
                   dtype_name(zero_point->dtype));
    if (!((1u << dtype_kind(dtype)) & NUMBERS) || dtype_bits(dtype) > 16)
        ir_invalid(b, "%s is not a type to quantise to", dtype_name(dtype));
    if (l->inputs[1]->dtype != INGOT_INT32)
        require_type(l, l->inputs[1], FLOATS, "the scale");
    require_matching_counts(l, l->inputs[1], zero_point);
    DType precision = attr_optional_dtype(l, "precision", precision_of(l->inputs[1]));
    Value *x =
        ir_div(b, ir_cast(b, l->inputs[0], precision), parameter(l, 1, precision, "the scale"));
    x = ir_cast(b, x, precision == INGOT_DOUBLE ? INGOT_DOUBLE : INGOT_FLOAT);
    if (zero_point)
        zero_point = parameter(l, 2, x->dtype, "the zero point");
    if (dtype_kind(dtype) != KIND_FLOAT)
        return to_integers(b, x, zero_point, dtype);
    return ir_cast_with(b, zero_point ? ir_add(b, x, zero_point) : x, dtype,
                        attr_int(l, "saturate", 1) ? CAST_SATURATE : 0);
}

static Value *lower_dequantize(Lowering *l) {
    Builder *b = l->b;
    require_type(l, l->inputs[1], FLOATS, "the scale");
    require_own_type(l, l->inputs[0], l->inputs[2]);
    require_matching_counts(l, l->inputs[1], l->inputs[2]);
    Value *x = ir_cast(b, l->inputs[0], INGOT_FLOAT);
    if (l->inputs[2])
        x = ir_sub(b, x, parameter(l, 2, INGOT_FLOAT, "the zero point"));
    x = ir_mul(b, x, parameter(l, 1, INGOT_FLOAT, "the scale"));
    DType dtype = dtype_is_half(input_type(l, 1)) ? input_type(l, 1) : precision_of(l->inputs[1]);
    dtype = l->output_types[0] = attr_optional_dtype(l, "output_dtype", dtype);
    return dtype_is_half(dtype) ? x : ir_cast(b, x, dtype);
}

static Value *lower_dynamic_quantize(Lowering *l) {
    enum { MIN_ROW = 64 };
    static const ScalarOp ops[] = {S_MIN, S_MAX};
    Builder *b = l->b;
    Value *x = ir_cast(b, l->inputs[0], INGOT_FLOAT), *zero = ir_like(b, x, 0), *ends[2];
    /* Long rows come first and side by side, so that one pass on all threads finds both ends. */
    int last = x->shape.rank - 1;
    bool by_rows = last > 0 && dim_lowest(x->shape.dims[last]) >= MIN_ROW;
    for (int i = 0; i < 2; i++)
        ends[i] = by_rows ? ir_reduce(b, ops[i], x, 1U << last) : x;
    for (int i = 0; i < 2; i++) {
        Value *extreme = ir_reduce(b, ops[i], ends[i], axes_from(0, x->shape.rank));
        ends[i] = ir_binary(b, ops[i], ir_reshape(b, extreme, SCALAR_SHAPE), zero);
    }
    Value *scale = ir_div(b, ir_sub(b, ends[1], ends[0]), ir_like(b, x, 255));
    scale = ir_select(b, ir_binary(b, S_EQUAL, ends[0], ends[1]), ir_like(b, x, 1), scale);
    l->outputs[1] = scale;
    l->output_types[1] = INGOT_FLOAT;
    l->outputs[2] = to_integers(b, ir_sub(b, zero, ir_div(b, ends[0], scale)), NULL, INGOT_UINT8);
    return to_integers(b, ir_div(b, x, scale), l->outputs[2], INGOT_UINT8);
}

/* Shapes a parameter to broadcast over `shape`. A vector runs along `axis`, which is negative where
 * only one number will do. */
static Value *spread(const Lowering *l, Value *x, Shape shape, int axis, const char *what) {
    if (is_single(x) || axis < 0)
        return as_scalar(l, x, what);
    return x->shape.rank == 1 ? along_slices(l, x, shape, axis, what) : x;
}

/* An operand of a product, less its zero point. Integers become int32, and 8-bit floats float32. */
static Value *centred(const Lowering *l, Value *x, Value *zero_point, int axis, const char *what) {
    Builder *b = l->b;
    if (dtype_size(x->dtype) != 1 || x->dtype == INGOT_BOOL)
        ir_invalid(b, "a quantised operand is %s, but must have 8 bits", dtype_name(x->dtype));
    require_own_type(l, x, zero_point);
    Value *wide = ir_cast(b, x, dtype_kind(x->dtype) == KIND_FLOAT ? INGOT_FLOAT : INGOT_INT32);
    if (!zero_point)
        return wide;
    zero_point = spread(l, ir_cast(b, zero_point, wide->dtype), x->shape, axis, what);
    return ir_sub(b, wide, ir_broadcast(b, zero_point, x->shape));
}

/* A parameter with several axes still has one value along the axis that is summed over. */
static void require_one_per_sum(const Lowering *l, const Value *x, int from_end, const char *what) {
    if (x && x->shape.rank >= 2)
        ir_require(l->b, dim_equal(x->shape.dims[x->shape.rank - from_end], dim_of(1)),
                   arena_printf(l->arena, "%s has size {} along the inner axis, but needs 1", what),
                   SHAPE(x->shape.dims[x->shape.rank - from_end]));
}

static const char input_zero[] = "the input's zero point",
                  weight_zero[] = "the weights' zero point";

static Value *integer_matmul(const Lowering *l, Value *x, Value *x_zero, Value *w, Value *w_zero) {
    require_one_per_sum(l, x_zero, 1, input_zero);
    require_one_per_sum(l, w_zero, 2, weight_zero);
    x = centred(l, x, x_zero, x->shape.rank - 2, input_zero);
    w = centred(l, w, w_zero, w->shape.rank > 1 ? w->shape.rank - 1 : -1, weight_zero);
    DType dtype = x->dtype == w->dtype ? x->dtype : INGOT_FLOAT;
    return ir_matmul(l->b, ir_cast(l->b, x, dtype), ir_cast(l->b, w, dtype));
}

static Value *integer_conv(const Lowering *l, Value *x, Value *x_zero, Value *w, Value *w_zero) {
    require_rank(l, w, 3, MAX_RANK, "the weights");
    if (w_zero)
        require_rank(l, w_zero, 0, 1, weight_zero);
    x = centred(l, x, x_zero, -1, input_zero);
    return convolve(l, x, centred(l, w, w_zero, 0, weight_zero));
}

static Value *lower_matmul_integer(Lowering *l) {
    return integer_matmul(l, l->inputs[0], l->inputs[2], l->inputs[1], l->inputs[3]);
}

static Value *lower_conv_integer(Lowering *l) {
    return channels_first(l->b,
                          integer_conv(l, l->inputs[0], l->inputs[2], l->inputs[1], l->inputs[3]));
}

enum { Q_X, Q_X_SCALE, Q_X_ZERO, Q_W, Q_W_SCALE, Q_W_ZERO, Q_Y_SCALE, Q_Y_ZERO, Q_BIAS };

static Value *scale_input(const Lowering *l, int input, Shape shape, int axis, const char *what) {
    require_type(l, l->inputs[input], FLOATS, what);
    return spread(l, ir_cast(l->b, l->inputs[input], INGOT_FLOAT), shape, axis, what);
}

/* The input's and the result's parameters may vary by row, and the weights' by column. */
static Value *requantize(const Lowering *l, Value *sums) {
    Builder *b = l->b;
    Shape shape = sums->shape;
    int rows = shape.rank - 2;
    Value *x_scale = scale_input(l, Q_X_SCALE, shape, rows, "the input's scale");
    Value *w_scale = scale_input(l, Q_W_SCALE, shape, rows + 1, "the weights' scale");
    Value *y_scale = scale_input(l, Q_Y_SCALE, shape, rows, "the output's scale");
    Value *factor = ir_broadcast(b, ir_div(b, ir_mul(b, x_scale, w_scale), y_scale), sums->shape);
    Value *y = ir_mul(b, ir_cast(b, sums, INGOT_FLOAT), factor);
    DType dtype = l->inputs[Q_Y_ZERO]->dtype;
    if (dtype_size(dtype) != 1 || dtype == INGOT_BOOL)
        ir_invalid(b, "the output's zero point is %s, but must have 8 bits", dtype_name(dtype));
    Value *zero_point = spread(l, ir_cast(b, l->inputs[Q_Y_ZERO], INGOT_FLOAT), shape, rows,
                               "the output's zero point");
    zero_point = ir_broadcast(b, zero_point, sums->shape);
    if (dtype_kind(dtype) == KIND_FLOAT)
        return ir_cast(b, ir_add(b, y, zero_point), dtype);
    return to_integers(b, y, zero_point, dtype);
}

static Value *lower_qlinear_matmul(Lowering *l) {
    Value **in = l->inputs;
    require_one_per_sum(l, in[Q_X_SCALE], 1, "the input's scale");
    require_one_per_sum(l, in[Q_W_SCALE], 2, "the weights' scale");
    return requantize(l, integer_matmul(l, in[Q_X], in[Q_X_ZERO], in[Q_W], in[Q_W_ZERO]));
}

static Value *lower_qlinear_conv(Lowering *l) {
    Value **in = l->inputs;
    if (!is_single(in[Q_X_SCALE]) || !is_single(in[Q_Y_SCALE]) || !is_single(in[Q_Y_ZERO]))
        ir_invalid(l->b, "the input and the output must each have one scale and one zero point");
    require_rank(l, in[Q_W_SCALE], 0, 1, "the weights' scale");
    if (in[Q_BIAS] && in[Q_BIAS]->dtype != INGOT_INT32)
        ir_invalid(l->b, "the bias is %s, but must be int32", dtype_name(in[Q_BIAS]->dtype));
    Value *sums = integer_conv(l, in[Q_X], in[Q_X_ZERO], in[Q_W], in[Q_W_ZERO]);
    if (in[Q_BIAS])
        sums =
            ir_add(l->b, sums,
                   per_channel(l, in[Q_BIAS], sums->shape.dims[sums->shape.rank - 1], "the bias"));
    return channels_first(l->b, requantize(l, sums));
}

const OpDef quantization_ops[] = {
    {"QuantizeLinear", 10, {2, 3}, NUMBERS, lower_quantize},
    {"DequantizeLinear", 10, {2, 3}, NUMBERS, lower_dequantize},
    {"DynamicQuantizeLinear", 11, {1, 1}, FLOATS, lower_dynamic_quantize, .outputs = 3},
    {"MatMulInteger", 10, {2, 4}, INTEGERS, lower_matmul_integer},
    {"ConvInteger", 10, {2, 4}, INTEGERS, lower_conv_integer},
    {"QLinearMatMul", 10, {8, 8}, NUMBERS, lower_qlinear_matmul},
    {"QLinearConv", 10, {8, 9}, INTEGERS, lower_qlinear_conv},
    {0},
};
