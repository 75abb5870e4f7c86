/* Norms and the softmax family. Every variance is taken of centred values, so a large mean costs
 * no precision. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    Value *mean, *centred, *variance;
} Moments;

static Moments moments_of(Builder *b, Value *x, uint32_t axes) {
    Value *mean = ir_mean(b, x, axes);
    Value *centred = ir_sub(b, x, mean);
    return (Moments){mean, centred, ir_mean(b, ir_mul(b, centred, centred), axes)};
}

static Value *deviation(const Lowering *l, Value *variance) {
    return ir_unary(l->b, S_SQRT, plus(l->b, variance, attr_float(l, "epsilon", 1e-5f)));
}

/* The first input in the type that statistics are computed in, which is at least float32. */
static Value *precise_input(const Lowering *l) {
    Value *x = l->inputs[0];
    bool wide =
        x->dtype == INGOT_DOUBLE || attr_dtype(l, "stash_type", INGOT_FLOAT) == INGOT_DOUBLE;
    return ir_cast(l->b, x, wide ? INGOT_DOUBLE : INGOT_FLOAT);
}

/* Applies a scale or bias that may broadcast to x, but not x to it. */
static Value *apply(Builder *b, ScalarOp op, Value *x, Value *parameter) {
    if (!parameter)
        return x;
    return ir_binary(b, op, x, ir_broadcast(b, ir_cast(b, parameter, x->dtype), x->shape));
}

static Value *channel_parameter(const Lowering *l, int input, const Value *x, const char *what) {
    Value *vector = per_channel(l, l->inputs[input], x->shape.dims[1], what);
    return along_axis(l->b, ir_cast(l->b, vector, x->dtype), 1, x->shape.rank);
}

/* Before opset 9, a node may keep statistics for every element of an image. */
static bool per_element_statistics(const Lowering *l) {
    return l->opset < 9 && attr_int(l, "spatial", 1) == 0 && l->inputs[1]->shape.rank > 1;
}

static Value *batch_parameter(const Lowering *l, int input, const Value *x, const char *what) {
    if (!per_element_statistics(l))
        return channel_parameter(l, input, x, what);
    Shape image = {x->shape.rank - 1, x->shape.dims + 1};
    return ir_cast(l->b, with_shape(l, l->inputs[input], image, what), x->dtype);
}

static bool batch_norm_trains(const Lowering *l) {
    if (l->opset >= 14)
        return attr_int(l, "training_mode", 0);
    return output_wanted(l, 1) || output_wanted(l, 2);
}

/* Gives a statistic the type and shape of the input that holds its running value. */
static Value *like_input(const Lowering *l, Value *statistic, int input) {
    const Value *model = l->inputs[input];
    return ir_cast(l->b, ir_reshape(l->b, statistic, model->shape), model->dtype);
}

static Value *lower_batch_norm(Lowering *l) {
    Builder *b = l->b;
    Value *x = precise_input(l);
    require_rank(l, x, 1, MAX_RANK, "the input");
    if (x->shape.rank == 1)
        x = ir_unsqueeze(b, x, 1);
    Value *mean = batch_parameter(l, 3, x, "the mean");
    Value *variance = batch_parameter(l, 4, x, "the variance");
    if (batch_norm_trains(l)) {
        uint32_t axes = per_element_statistics(l) ? 1 : axes_from(0, x->shape.rank) & ~2u;
        Moments batch = moments_of(b, x, axes);
        double momentum = attr_float(l, "momentum", 0.9f);
        Value *old[] = {mean, variance}, *new[] = {batch.mean, batch.variance};
        for (int i = 0; i < 2; i++) {
            Value *running = ir_add(b, times(b, old[i], momentum), times(b, new[i], 1 - momentum));
            l->output_types[1 + i] = l->output_types[3 + i] = input_type(l, 3 + i);
            l->outputs[1 + i] = like_input(l, running, 3 + i);
            l->outputs[3 + i] = like_input(l, new[i], 3 + i);
        }
        mean = batch.mean;
        variance = batch.variance;
    }
    Value *factor = ir_div(b, batch_parameter(l, 1, x, "the scale"), deviation(l, variance));
    Value *y = ir_mul(b, ir_sub(b, x, mean), factor);
    return like_input(l, ir_add(b, y, batch_parameter(l, 2, x, "the bias")), 0);
}

static uint32_t trailing_axes(const Lowering *l) {
    int rank = l->inputs[0]->shape.rank;
    return axes_from(attr_axis(l, "axis", -1, rank), rank);
}

static Value *lower_layer_norm(Lowering *l) {
    Builder *b = l->b;
    Moments moments = moments_of(b, precise_input(l), trailing_axes(l));
    Value *inverse = reciprocal(b, deviation(l, moments.variance));
    DType stash = attr_dtype(l, "stash_type", INGOT_FLOAT);
    l->output_types[1] = l->output_types[2] = stash;
    l->outputs[1] = ir_cast(b, moments.mean, stash);
    l->outputs[2] = ir_cast(b, inverse, stash);
    Value *y = apply(b, S_MUL, ir_mul(b, moments.centred, inverse), l->inputs[1]);
    return ir_cast(b, apply(b, S_ADD, y, l->inputs[2]), l->inputs[0]->dtype);
}

static Value *lower_rms_norm(Lowering *l) {
    Builder *b = l->b;
    Value *x = precise_input(l);
    Value *inverse = reciprocal(b, deviation(l, ir_mean(b, ir_mul(b, x, x), trailing_axes(l))));
    l->output_types[0] = input_type(l, 1);
    return ir_cast(b, apply(b, S_MUL, ir_mul(b, x, inverse), l->inputs[1]), l->inputs[1]->dtype);
}

static Value *standardize(const Lowering *l, Value *x, uint32_t axes) {
    Moments moments = moments_of(l->b, x, axes);
    return ir_mul(l->b, moments.centred, reciprocal(l->b, deviation(l, moments.variance)));
}

static Value *scale_channels(const Lowering *l, Value *x) {
    x = ir_mul(l->b, x, channel_parameter(l, 1, x, "the scale"));
    return ir_add(l->b, x, channel_parameter(l, 2, x, "the bias"));
}

static Value *lower_instance_norm(Lowering *l) {
    Value *x = l->inputs[0];
    require_rank(l, x, 2, MAX_RANK, "the input");
    return scale_channels(l, standardize(l, x, axes_from(2, x->shape.rank)));
}

static Value *lower_group_norm(Lowering *l) {
    Builder *b = l->b;
    Value *x = precise_input(l);
    require_rank(l, x, 2, MAX_RANK - 1, "the input");
    require_attr(l, "num_groups");
    Dim channels = x->shape.dims[1], groups = dim_of(attr_groups(l, "num_groups"));
    require_whole_groups(b, channels, groups.constant);
    int rank = x->shape.rank + 1;
    Dim dims[MAX_RANK] = {x->shape.dims[0], groups, dim_div(channels, groups)};
    for (int i = 3; i < rank; i++)
        dims[i] = x->shape.dims[i - 1];
    Value *y = standardize(l, ir_reshape(b, x, (Shape){rank, dims}), axes_from(2, rank));
    if (l->opset < 21) /* which scales groups, not channels */
        y = ir_reshape(b, scale_channels(l, y), x->shape);
    else
        y = scale_channels(l, ir_reshape(b, y, x->shape));
    return ir_cast(b, y, l->inputs[0]->dtype);
}

static Value *lower_mean_variance_norm(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    Ints axes = has_attr(l, "axes") ? attr_ints(l, "axes") : (Ints){(int64_t[]){0, 2, 3}, 3};
    int rank = x->shape.rank;
    Moments moments = moments_of(b, x, axes.count ? axis_mask(l, axes, rank) : axes_from(0, rank));
    Value *spread = ir_unary(b, S_SQRT, moments.variance);
    return ir_div(b, moments.centred, plus(b, spread, attr_float(l, "epsilon", 1e-9f)));
}

static Value *lower_lp_norm(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    uint32_t axis = 1u << attr_axis(l, "axis", -1, x->shape.rank);
    int64_t p = attr_int(l, "p", 2);
    if (p != 1 && p != 2)
        ir_invalid(b, "'p' is %" PRId64 ", but must be 1 or 2", p);
    /* Dividing by the largest magnitude first keeps the sum from overflowing or vanishing. */
    Value *one = ir_like(b, x, 1), *largest = ir_reduce(b, S_MAX, ir_unary(b, S_ABS, x), axis);
    Value *all_zero = equals_number(b, largest, 0);
    Value *unusable = ir_binary(b, S_OR, all_zero, equals_number(b, largest, INFINITY));
    x = ir_div(b, x, ir_select(b, unusable, one, largest));
    Value *norm = ir_reduce(b, S_ADD, p == 1 ? ir_unary(b, S_ABS, x) : ir_mul(b, x, x), axis);
    if (p == 2)
        norm = ir_unary(b, S_SQRT, norm);
    return ir_div(b, x, ir_select(b, all_zero, one, norm));
}

/* The sum of x over a window of channels. */
static Value *sum_nearby_channels(Builder *b, Value *x, int64_t size) {
    Dim channels = x->shape.dims[1];
    int64_t before = (size - 1) / 2;
    Window window = {1, {dim_of(size)}, {1}, {1}, {dim_of(before)}, {dim_of(size - 1 - before)}};
    Shape rows = SHAPE(x->shape.dims[0], channels, shape_span(x->shape, 2, x->shape.rank));
    return ir_reshape(b, ir_pool(b, ir_reshape(b, x, rows), POOL_SUM, &window, &channels),
                      x->shape);
}

static Value *lower_lrn(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 2, MAX_RANK, "the input");
    require_attr(l, "size");
    int64_t size = attr_int(l, "size", 1);
    if (size < 1 || size > WINDOW_LIMIT)
        ir_invalid(b, "'size' is %" PRId64 ", but must be a positive count", size);
    Value *sum = sum_nearby_channels(b, ir_mul(b, x, x), size);
    Value *base = times(b, sum, attr_float(l, "alpha", 1e-4f) / (double)size);
    base = plus(b, base, attr_float(l, "bias", 1));
    float beta = attr_float(l, "beta", 0.75f);
    if (beta != 0.75f)
        return ir_mul(b, x, ir_binary(b, S_POW, base, ir_like(b, x, -beta)));
    Value *root = ir_unary(b, S_SQRT, base);
    return ir_div(b, x, ir_mul(b, root, ir_unary(b, S_SQRT, root)));
}

/* Before opset 13, the softmax family treats all axes from `axis` on as one. */
static int softmax_axis(const Lowering *l) {
    return attr_axis(l, "axis", l->opset < 13 ? 1 : -1, l->inputs[0]->shape.rank);
}

static uint32_t softmax_axes(const Lowering *l) {
    int axis = softmax_axis(l);
    return l->opset < 13 ? axes_from(axis, l->inputs[0]->shape.rank) : 1u << axis;
}

static Value *lower_softmax(Lowering *l) {
    return ir_softmax(l->b, l->inputs[0], softmax_axes(l));
}

static Value *lower_log_softmax(Lowering *l) {
    return log_softmax(l->b, l->inputs[0], softmax_axes(l));
}

static Value *lower_hardmax(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    Shape shape = x->shape;
    int axis = softmax_axis(l);
    if (l->opset < 13) {
        x = ir_reshape(b, x,
                       SHAPE(shape_span(shape, 0, axis), shape_span(shape, axis, shape.rank)));
        axis = 1;
    }
    Value *positions = iota_along(b, x->shape.dims[axis], axis, x->shape.rank);
    Value *hot = ir_binary(b, S_EQUAL, positions, arg_extreme(b, S_MAX, x, axis, false));
    return ir_reshape(b, ir_cast(b, hot, x->dtype), shape);
}

const OpDef normalization_ops[] = {
    {"BatchNormalization", 1, {5, 5}, FLOATS, lower_batch_norm, .outputs = 5},
    {"LayerNormalization", 1, {2, 3}, FLOATS, lower_layer_norm, .outputs = 3},
    {"RMSNormalization", 23, {2, 2}, FLOATS, lower_rms_norm},
    {"InstanceNormalization", 1, {3, 3}, FLOATS, lower_instance_norm},
    {"GroupNormalization", 18, {3, 3}, FLOATS, lower_group_norm},
    {"MeanVarianceNormalization", 9, {1, 1}, FLOATS, lower_mean_variance_norm},
    {"LpNormalization", 1, {1, 1}, FLOATS, lower_lp_norm},
    {"LRN", 1, {1, 1}, FLOATS, lower_lrn},
    {"Softmax", 1, {1, 1}, FLOATS, lower_softmax},
    {"LogSoftmax", 1, {1, 1}, FLOATS, lower_log_softmax},
    {"Hardmax", 1, {1, 1}, FLOATS, lower_hardmax},
    {0},
};
