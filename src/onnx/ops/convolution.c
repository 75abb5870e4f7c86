/* Convolutions, ordinary and transposed. All of them end in ir_conv or ir_matmul. */
#include "onnx/ops/spatial.h"

#include <inttypes.h>

static Shape taps_of_weights(const Lowering *l, const Value *x, const Value *weights) {
    require_rank(l, weights, x->shape.rank, x->shape.rank, "the weights");
    Shape taps = spatial_shape(l, weights);
    if (attr_ints(l, "kernel_shape").count == 0) {
        for (int i = 0; i < taps.rank; i++)
            static_size(l, taps.dims[i], "the size of the kernel");
        return taps;
    }
    Shape declared = attr_taps(l, taps.rank);
    for (int i = 0; i < taps.rank; i++)
        ir_require_equal(l->b, declared.dims[i], taps.dims[i],
                         "'kernel_shape' and the weights' shape");
    return declared;
}

/* [a, b, taps...] -> [taps..., b, a] */
static Value *taps_first(Builder *b, Value *weights, Shape taps) {
    Dim dims[MAX_RANK] = {weights->shape.dims[0], weights->shape.dims[1]};
    int order[MAX_RANK];
    for (int i = 0; i < taps.rank; i++) {
        dims[i + 2] = taps.dims[i];
        order[i] = i + 2;
    }
    order[taps.rank] = 1;
    order[taps.rank + 1] = 0;
    return ir_transpose(b, ir_reshape(b, weights, (Shape){taps.rank + 2, dims}), order);
}

/* Gives x the weights' channel count, which is static where x's may be symbolic. */
static Value *with_channels(const Lowering *l, Value *x, Dim channels) {
    ir_require(l->b, dim_equal(x->shape.dims[1], channels),
               "the input has {} channels but the weights expect {}",
               SHAPE(x->shape.dims[1], channels));
    return ir_reshape(l->b, x, shape_with(l->arena, x->shape, 1, channels));
}

Value *convolve(const Lowering *l, Value *x, Value *weights) {
    Builder *b = l->b;
    Shape sizes = spatial_shape(l, x), taps = taps_of_weights(l, x, weights);
    int64_t groups = attr_groups(l, "group");
    x = with_channels(l, x, dim_mul(weights->shape.dims[1], dim_of(groups)));
    require_whole_groups(b, weights->shape.dims[0], groups);
    Sliding sliding = slide_window(l, sizes, taps);
    return ir_conv(b, channels_last(b, x), taps_first(b, weights, taps), &sliding.window, groups,
                   sliding.positions);
}

static Value *add_bias(const Lowering *l, Value *y, Value *bias) {
    if (!bias)
        return y;
    return ir_add(l->b, y, per_channel(l, bias, y->shape.dims[y->shape.rank - 1], "the bias"));
}

static Value *lower_conv(Lowering *l) {
    Value *y = convolve(l, l->inputs[0], l->inputs[1]);
    return channels_first(l->b, add_bias(l, y, l->inputs[2]));
}

/* A transposed convolution of stride s writes s interleaved phases along each axis, and each phase
 * is an ordinary convolution of stride 1 with every s-th tap. So one convolution with a group of
 * channels per phase computes it without multiplying by inserted zeros. */

/* Appends zeros to an axis until it has this length. */
static Value *pad_to(Builder *b, Value *x, int axis, Dim length) {
    return ir_pad(b, x, axis, dim_of(0), dim_sub(length, x->shape.dims[axis]), ir_like(b, x, 0));
}

/* Splits axis 2 of the weights into taps per phase, which stay, and phases, which become the outer
 * part of axis 1. The taps then move to the end, so that the next axis comes to be axis 2. */
static Value *split_phases(const Lowering *l, Value *weights, const Window *window, int axis) {
    Builder *b = l->b;
    Dim inputs = weights->shape.dims[0], outputs = weights->shape.dims[1];
    Dim rest = shape_span(weights->shape, 3, weights->shape.rank);
    Dim taps = window->taps[axis], stride = dim_of(window->strides[axis]);
    Dim dilation = dim_of(window->dilations[axis]), span = window_span(window, axis);
    Value *w = ir_reshape(b, weights, SHAPE(inputs, outputs, taps, rest));
    if (window->strides[axis] > 1) {
        w = pad_to(b, ir_unsqueeze(b, w, 3), 3, dilation);
        w = ir_reshape(b, w, SHAPE(inputs, outputs, dim_mul(taps, dilation), rest));
        taps = dim_ceil_div(span, stride);
        w = pad_to(b, slice_range(b, w, 2, dim_of(0), span), 2, dim_mul(taps, stride));
    }
    w = ir_reshape(b, w, SHAPE(inputs, outputs, taps, stride, rest));
    w = ir_slice(b, w, 2, dim_sub(taps, dim_of(1)), taps, dim_of(-1));
    w = ir_transpose(b, w, (int[]){0, 3, 1, 4, 2});

    int rank = weights->shape.rank;
    Dim dims[MAX_RANK] = {inputs, dim_mul(stride, outputs)};
    for (int i = 3; i < rank; i++)
        dims[i - 1] = weights->shape.dims[i];
    dims[rank - 1] = taps;
    return ir_reshape(b, w, (Shape){rank, dims});
}

/* [C, M / groups, taps...] -> [taps per phase..., C / groups, groups * phases * M / groups].
 * The last axis's phase is the outermost. */
static Value *phase_weights(const Lowering *l, Value *weights, const Window *window,
                            int64_t groups) {
    Builder *b = l->b;
    int rank = window->rank;
    for (int i = 0; i < rank; i++)
        weights = split_phases(l, weights, window, i);
    Shape taps = {rank, weights->shape.dims + 2};
    Dim inputs = dim_div(weights->shape.dims[0], dim_of(groups)), outputs = weights->shape.dims[1];
    weights = ir_reshape(b, weights, SHAPE(dim_of(groups), inputs, outputs, shape_elements(taps)));
    weights = ir_transpose(b, weights, (int[]){3, 1, 0, 2});
    Dim dims[MAX_RANK];
    for (int i = 0; i < rank; i++)
        dims[i] = taps.dims[i];
    dims[rank] = inputs;
    dims[rank + 1] = dim_mul(outputs, dim_of(groups));
    return ir_reshape(b, weights, (Shape){rank + 2, dims});
}

/* [N, positions..., groups * phases * outputs] -> [N, positions * strides..., groups * outputs] */
static Value *interleave_phases(Builder *b, Value *y, const Window *window, int64_t groups,
                                Dim outputs) {
    int rank = window->rank;
    Dim split[MAX_RANK] = {y->shape.dims[0]}, merged[MAX_RANK] = {y->shape.dims[0]};
    int order[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        int phase_axis = 2 * rank + 1 - i;
        split[1 + i] = y->shape.dims[1 + i];
        split[phase_axis] = dim_of(window->strides[i]);
        merged[1 + i] = dim_mul(split[1 + i], split[phase_axis]);
        order[1 + 2 * i] = 1 + i;
        order[2 + 2 * i] = phase_axis;
    }
    split[rank + 1] = dim_of(groups);
    split[2 * rank + 2] = outputs;
    merged[rank + 1] = dim_mul(dim_of(groups), outputs);
    order[2 * rank + 1] = rank + 1;
    order[2 * rank + 2] = 2 * rank + 2;
    y = ir_transpose(b, ir_reshape(b, y, (Shape){2 * rank + 3, split}), order);
    return ir_reshape(b, y, (Shape){rank + 2, merged});
}

/* The part of one axis of the whole transposed convolution that the node asks for. */
typedef struct {
    Dim start, length;
} Crop;

static Crop transposed_crop(const Lowering *l, const Window *window, int axis, Dim size) {
    Dim stride = dim_of(window->strides[axis]);
    Dim extra = dim_of(attr_per_axis(l, "output_padding", window->rank, 0)[axis]);
    Dim whole = dim_add(dim_mul(dim_sub(size, dim_of(1)), stride), window_span(window, axis));
    whole = dim_add(whole, extra);
    Ints wanted = attr_ints(l, "output_shape");
    AutoPad mode = attr_auto_pad(l);
    if (wanted.count == 0 && mode < PAD_SAME_UPPER) {
        Dim pads = dim_add(window->pads_before[axis], window->pads_after[axis]);
        return (Crop){window->pads_before[axis], dim_sub(whole, pads)};
    }
    Dim length = dim_mul(size, stride);
    if (wanted.count != 0) {
        if (wanted.count != window->rank && wanted.count != window->rank + 2)
            ir_invalid(l->b, "'output_shape' has %d values but needs %d", wanted.count,
                       window->rank);
        length = dim_of(wanted.items[wanted.count - window->rank + axis]);
    }
    Dim total = dim_max(dim_sub(whole, length), dim_of(0));
    Dim half = dim_div(total, dim_of(2));
    return (Crop){mode == PAD_SAME_UPPER ? half : dim_sub(total, half), length};
}

static Value *lower_conv_transpose(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *weights = l->inputs[1];
    Shape sizes = spatial_shape(l, x);
    Window window = attr_window(l, taps_of_weights(l, x, weights));
    int64_t groups = attr_groups(l, "group");
    Dim outputs = weights->shape.dims[1];
    x = channels_last(b, with_channels(l, x, weights->shape.dims[0]));
    require_whole_groups(b, weights->shape.dims[0], groups);
    weights = phase_weights(l, weights, &window, groups);

    Sliding phases = {{.rank = sizes.rank}};
    Crop crops[MAX_WINDOW_RANK];
    for (int i = 0; i < sizes.rank; i++) {
        Crop crop = transposed_crop(l, &window, i, sizes.dims[i]);
        ir_require(b, dim_less(dim_of(-1), crop.length), "the output would have size {}",
                   SHAPE(crop.length));
        Dim stride = dim_of(window.strides[i]);
        phases.window.taps[i] = weights->shape.dims[i];
        phases.window.strides[i] = 1;
        phases.window.dilations[i] = window.strides[i] == 1 ? window.dilations[i] : 1;
        /* Positions that the crop would drop are not computed. */
        Dim halo = dim_sub(window_span(&phases.window, i), dim_of(1));
        Dim skipped = dim_min(dim_div(crop.start, stride), halo);
        crop.start = dim_sub(crop.start, dim_mul(skipped, stride));
        phases.positions[i] = dim_ceil_div(dim_add(crop.start, crop.length), stride);
        phases.window.pads_before[i] = dim_sub(halo, skipped);
        phases.window.pads_after[i] =
            dim_max(dim_sub(dim_add(phases.positions[i], skipped), sizes.dims[i]), dim_of(0));
        crops[i] = crop;
    }
    Value *y = ir_conv(b, x, weights, &phases.window, groups, phases.positions);
    if (l->inputs[2]) { /* added before the phases move, so that it joins the convolution */
        Value *bias = per_channel(l, l->inputs[2], dim_mul(outputs, dim_of(groups)), "the bias");
        Dim count = dim_of(1);
        for (int i = 0; i < sizes.rank; i++)
            count = dim_mul(count, dim_of(window.strides[i]));
        bias = ir_reshape(b, bias, SHAPE(dim_of(groups), dim_of(1), outputs));
        bias = ir_broadcast(b, bias, SHAPE(dim_of(groups), count, outputs));
        y = ir_add(b, y, ir_reshape(b, bias, SHAPE(shape_elements(bias->shape))));
    }
    y = interleave_phases(b, y, &window, groups, outputs);
    for (int i = 0; i < sizes.rank; i++)
        y = slice_range(b, y, 1 + i, crops[i].start, crops[i].length);
    return channels_first(b, y);
}

static Value *lower_causal_conv(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *weights = l->inputs[1], *past = l->inputs[3];
    require_rank(l, x, 3, 3, "the input");
    require_rank(l, weights, 3, 3, "the weights");
    int64_t channels = static_size(l, weights->shape.dims[0], "the number of channels");
    int64_t taps = static_size(l, weights->shape.dims[2], "the size of the kernel");
    int64_t dilation = attr_int(l, "dilation", 1);
    if (taps < 1 || dilation < 1 || (taps > 1 && dilation > WINDOW_LIMIT))
        ir_invalid(b, "a kernel of size %" PRId64 " cannot have dilation %" PRId64, taps, dilation);
    Window window = {1, {dim_of(taps)}, {1}, {taps > 1 ? dilation : 1}};
    Dim length = x->shape.dims[2], history = dim_sub(window_span(&window, 0), dim_of(1));

    x = with_channels(l, x, dim_of(channels));
    if (past) {
        require_rank(l, past, 3, 3, "the past state");
        ir_require_equal(b, past->shape.dims[2], history, "the state's length and the kernel's");
        x = ir_concat(b, (Value *[]){past, x}, 2, 2);
    } else {
        x = ir_pad(b, x, 2, history, dim_of(0), ir_like(b, x, 0));
    }
    l->outputs[1] = slice_range(b, x, 2, length, history);
    weights = taps_first(b, weights, SHAPE(dim_of(taps)));
    Value *y = ir_conv(b, channels_last(b, x), weights, &window, larger(channels, 1), &length);
    y = add_bias(l, y, l->inputs[2]);
    if (attr_choice(l, "activation", CHOICES("none", "silu", "swish")) != 0)
        y = ir_mul(b, y, ir_unary(b, S_SIGMOID, y));
    return channels_first(b, y);
}

#define WINDOW_NOTE "At most 4 spatial axes."

const OpDef convolution_ops[] = {
    {"Conv", 1, {2, 3}, FLOATS, lower_conv, .note = WINDOW_NOTE},
    {"ConvTranspose", 1, {2, 3}, FLOATS, lower_conv_transpose, .note = WINDOW_NOTE},
    {"CausalConvWithState", 27, {2, 4}, FLOATS, lower_causal_conv, .outputs = 2},
    {0},
};
