#include "onnx/ops/formulas.h"

#include <math.h>

/* `negative` where x < 0, and `otherwise` elsewhere, which includes NaN. */
static Value *by_sign(Builder *b, Value *x, Value *negative, Value *otherwise) {
    return ir_select(b, ir_binary(b, S_LESS, x, ir_like(b, x, 0)), negative, otherwise);
}

static Value *lower_relu(Lowering *l) {
    return ir_binary(l->b, S_MAX, l->inputs[0], ir_like(l->b, l->inputs[0], 0));
}

static Value *lower_leaky_relu(Lowering *l) {
    Value *x = l->inputs[0];
    return by_sign(l->b, x, times(l->b, x, attr_float(l, "alpha", 0.01f)), x);
}

static Value *lower_prelu(Lowering *l) {
    Value *x = l->inputs[0], *slope = l->inputs[1];
    if (l->opset < 7 && slope->shape.rank == 1) /* one slope per channel */
        while (slope->shape.rank < x->shape.rank - 1)
            slope = ir_unsqueeze(l->b, slope, 1);
    return by_sign(l->b, x, ir_mul(l->b, x, slope), x);
}

static Value *lower_thresholded_relu(Lowering *l) {
    Value *x = l->inputs[0], *threshold = ir_like(l->b, x, attr_float(l, "alpha", 1));
    return zero_unless(l->b, ir_binary(l->b, S_LESS, threshold, x), x);
}

static Value *elu(Builder *b, Value *x, double alpha) {
    return by_sign(b, x, times(b, ir_unary(b, S_EXPM1, x), alpha), x);
}

static Value *lower_elu(Lowering *l) {
    return elu(l->b, l->inputs[0], attr_float(l, "alpha", 1));
}

static Value *lower_selu(Lowering *l) {
    float alpha = attr_float(l, "alpha", l->opset < 6 ? 1.6732f : 1.67326319217681884765625f);
    float gamma = attr_float(l, "gamma", l->opset < 6 ? 1.0507f : 1.05070102214813232421875f);
    return times(l->b, elu(l->b, l->inputs[0], alpha), gamma);
}

static Value *lower_celu(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *alpha = ir_like(b, x, attr_float(l, "alpha", 1));
    return by_sign(b, x, ir_mul(b, ir_unary(b, S_EXPM1, ir_div(b, x, alpha)), alpha), x);
}

static Value *hard_sigmoid(Builder *b, Value *x, double alpha, double beta) {
    return clamp(b, plus(b, times(b, x, alpha), beta), ir_like(b, x, 0), ir_like(b, x, 1));
}

static Value *lower_hard_sigmoid(Lowering *l) {
    return hard_sigmoid(l->b, l->inputs[0], attr_float(l, "alpha", 0.2f),
                        attr_float(l, "beta", 0.5f));
}

static Value *lower_hard_swish(Lowering *l) {
    return ir_mul(l->b, l->inputs[0], hard_sigmoid(l->b, l->inputs[0], 1.0 / 6, 0.5));
}

static Value *lower_softplus(Lowering *l) {
    return softplus(l->b, l->inputs[0]);
}

static Value *lower_softsign(Lowering *l) {
    Value *x = l->inputs[0];
    return ir_div(l->b, x, plus(l->b, ir_unary(l->b, S_ABS, x), 1));
}

/* tanh(softplus(x)) is n / (n + 2) with n = e (e + 2) and e = exp(x). From x = 30 on it is 1. */
static Value *lower_mish(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    Value *e = ir_unary(b, S_EXP, ir_binary(b, S_MIN, x, ir_like(b, x, 30)));
    Value *n = ir_mul(b, e, plus(b, e, 2));
    return ir_mul(b, x, ir_div(b, n, plus(b, n, 2)));
}

static Value *lower_swish(Lowering *l) {
    Value *x = l->inputs[0];
    return ir_mul(l->b, x, ir_unary(l->b, S_SIGMOID, times(l->b, x, attr_float(l, "alpha", 1))));
}

static Value *lower_gelu(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    if (attr_choice(l, "approximate", CHOICES("none", "tanh")) == 0)
        return ir_mul(b, times(b, x, 0.5), plus(b, ir_unary(b, S_ERF, times(b, x, M_SQRT1_2)), 1));
    /* (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for negative u. */
    double scale = 2 * sqrt(M_2_PI);
    Value *twice_u = ir_mul(b, x, plus(b, times(b, ir_mul(b, x, x), 0.044715 * scale), scale));
    return ir_mul(b, x, ir_unary(b, S_SIGMOID, twice_u));
}

static Value *gated(Lowering *l, Value *gate) {
    return ir_mul(l->b, gate, with_shape(l, l->inputs[1], gate->shape, "the second input"));
}

static Value *lower_swiglu(Lowering *l) {
    return gated(l, lower_swish(l));
}

static Value *lower_geglu(Lowering *l) {
    return gated(l, lower_gelu(l));
}

static Value *lower_shrink(Lowering *l) {
    Builder *b = l->b;
    DType type = l->inputs[0]->dtype;
    Value *x =
        dtype_kind(type) == KIND_FLOAT ? l->inputs[0] : ir_cast(b, l->inputs[0], INGOT_DOUBLE);
    double bias = attr_float(l, "bias", 0), lambda = attr_float(l, "lambd", 0.5f);
    Value *above = ir_binary(b, S_LESS, ir_like(b, x, lambda), x);
    Value *below = ir_binary(b, S_LESS, x, ir_like(b, x, -lambda));
    Value *y = ir_select(b, below, plus(b, x, bias), zero_unless(b, above, plus(b, x, -bias)));
    return ir_cast(b, y, type);
}

const OpDef activation_ops[] = {
    {"Relu", 1, {1, 1}, NUMBERS, lower_relu},
    {"LeakyRelu", 1, {1, 1}, FLOATS, lower_leaky_relu},
    {"PRelu", 1, {2, 2}, NUMBERS, lower_prelu},
    {"ThresholdedRelu", 1, {1, 1}, FLOATS, lower_thresholded_relu},
    {"Elu", 1, {1, 1}, FLOATS, lower_elu},
    {"Selu", 1, {1, 1}, FLOATS, lower_selu},
    {"Celu", 12, {1, 1}, FLOATS, lower_celu},
    {"Sigmoid", 1, {1, 1}, FLOATS, .scalar = S_SIGMOID},
    {"Tanh", 1, {1, 1}, FLOATS, .scalar = S_TANH},
    {"HardSigmoid", 1, {1, 1}, FLOATS, lower_hard_sigmoid},
    {"HardSwish", 14, {1, 1}, FLOATS, lower_hard_swish},
    {"Softplus", 1, {1, 1}, FLOATS, lower_softplus},
    {"Softsign", 1, {1, 1}, FLOATS, lower_softsign},
    {"Mish", 18, {1, 1}, FLOATS, lower_mish},
    {"Swish", 24, {1, 1}, FLOATS, lower_swish},
    {"Gelu", 20, {1, 1}, FLOATS, lower_gelu},
    {"SwiGLU", 28, {2, 2}, FLOATS, lower_swiglu},
    {"GeGLU", 29, {2, 2}, FLOATS, lower_geglu},
    {"Shrink", 9, {1, 1}, NUMBERS, lower_shrink},
    {0},
};
