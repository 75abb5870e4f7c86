/* Ordinary convolutions. */
#include "onnx/ops/convolution.h"

#include <inttypes.h>

Shape taps_of_weights(const Lowering *l, const Value *x, const Value *weights) {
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

Value *with_channels(const Lowering *l, Value *x, Dim channels) {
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
