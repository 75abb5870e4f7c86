/* Experimental operators that ONNX withdrew in opset 10. Converters from Core ML, Caffe and Keras
 * wrote them, and ONNX Runtime still runs them. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"
#include "onnx/ops/tables.h"

static Value *lower_affine(Lowering *l) {
    Value *scaled = times(l->b, l->inputs[0], attr_float(l, "alpha", 1));
    return plus(l->b, scaled, attr_float(l, "beta", 0));
}

static Value *lower_scale(Lowering *l) {
    return times(l->b, l->inputs[0], attr_float(l, "scale", 1));
}

static Value *lower_image_scaler(Lowering *l) {
    require_rank(l, l->inputs[0], 4, 4, "the input");
    Value *y = lower_scale(l), *bias = attr_float_vector(l, "bias");
    if (!bias)
        return y;
    bias = per_channel(l, ir_cast(l->b, bias, y->dtype), y->shape.dims[1], "the bias");
    return ir_add(l->b, y, along_axis(l->b, bias, 1, 4));
}

enum { TANH, SOFTPLUS };

/* alpha * f(beta * x) */
static Value *lower_scaled_activation(Lowering *l) {
    Builder *b = l->b;
    require_attr(l, "alpha");
    require_attr(l, "beta");
    Value *x = times(b, l->inputs[0], attr_float(l, "beta", 1));
    Value *y = l->def->variant == TANH ? ir_unary(b, S_TANH, x) : softplus(b, x);
    return times(b, y, attr_float(l, "alpha", 1));
}

/* `border` is left, top, right and bottom. `scale`, if given, is the height and the width. */
static Value *lower_crop(Lowering *l) {
    Value *x = l->inputs[0];
    require_rank(l, x, 4, 4, "the input");
    const int64_t *border = attr_per_axis(l, "border", 4, 0);
    const int64_t *sizes = attr_ints(l, "scale").count ? attr_per_axis(l, "scale", 2, 0) : NULL;
    for (int i = 0; i < 2; i++) {
        Dim whole = x->shape.dims[2 + i], start = dim_of(border[1 - i]);
        Dim rest = dim_sub(whole, start);
        Dim length = sizes ? dim_of(sizes[i]) : dim_sub(rest, dim_of(border[3 - i]));
        ir_require(
            l->b, dim_min(dim_less(dim_of(-1), length), dim_less(length, dim_add(rest, dim_of(1)))),
            "the region to keep does not fit an axis of length {}", SHAPE(whole));
        x = slice_range(l->b, x, 2 + i, start, length);
    }
    return x;
}

#define WITHDRAWN .note = WITHDRAWN_NOTE

const OpDef withdrawn_ops[] = {
    {"Affine", 1, {1, 1}, FLOATS, lower_affine, WITHDRAWN},
    {"Scale", 1, {1, 1}, FLOATS, lower_scale, WITHDRAWN},
    {"ImageScaler", 1, {1, 1}, FLOATS, lower_image_scaler, WITHDRAWN},
    {"ScaledTanh", 1, {1, 1}, FLOATS, lower_scaled_activation, .variant = TANH, WITHDRAWN},
    {"ParametricSoftplus",
     1,
     {1, 1},
     FLOATS,
     lower_scaled_activation,
     .variant = SOFTPLUS,
     WITHDRAWN},
    {"Crop", 1, {1, 1}, FLOATS, lower_crop, WITHDRAWN},
    {0},
};
