#include "onnx/ops/scores.h"

#include "onnx/ops/formulas.h"

#include <math.h>

Value *feature_rows(const Lowering *l) {
    Value *x = as_real(l->b, l->inputs[0]);
    require_rank(l, x, 1, 2, "the input");
    return x->shape.rank == 1 ? ir_unsqueeze(l->b, x, 0) : x;
}

PostTransform attr_post_transform(const Lowering *l) {
    return attr_choice(l, "post_transform",
                       CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
}

/* Through Winitzki's approximation of the inverse error function, as ONNX's reference has it. */
static Value *probit(Builder *b, Value *p) {
    const double a = 0.147;
    Value *x = plus(b, times(b, p, 2), -1);
    Value *logarithm = ir_unary(b, S_LOG, ir_mul(b, subtracted_from(b, 1, x), plus(b, x, 1)));
    Value *v = plus(b, times(b, logarithm, 0.5), 2 / (M_PI * a));
    Value *root = ir_unary(b, S_SQRT, ir_sub(b, ir_mul(b, v, v), times(b, logarithm, 1 / a)));
    Value *size = ir_unary(b, S_SQRT, times(b, ir_unary(b, S_ABS, ir_sub(b, root, v)), 2));
    return ir_select(b, ir_binary(b, S_LESS, x, ir_like(b, x, 0)), ir_unary(b, S_NEG, size), size);
}

static Value *softmax_of_non_zeros(Builder *b, Value *x) {
    Value *zero = ir_binary(b, S_LESS_EQUAL, ir_unary(b, S_ABS, x), ir_like(b, x, 1e-7));
    Value *y = ir_softmax(b, ir_select(b, zero, ir_like(b, x, -INFINITY), x), 1u << 1);
    return ir_select(b, zero, ir_like(b, x, 0), y);
}

Value *post_transform(Builder *b, PostTransform transform, Value *scores) {
    switch (transform) {
    case POST_SOFTMAX: return ir_softmax(b, scores, 1u << 1);
    case POST_LOGISTIC: return ir_unary(b, S_SIGMOID, scores);
    case POST_SOFTMAX_ZERO: return softmax_of_non_zeros(b, scores);
    case POST_PROBIT: return probit(b, scores);
    default: return scores;
    }
}

Value *both_classes(Builder *b, Value *score, double total) {
    Value *first = equals_number(b, iota_along(b, dim_of(2), 1, 2), 0);
    return ir_select(b, first, subtracted_from(b, total, score), score);
}

Value *best_label(Builder *b, Value *scores, Value *labels) {
    ir_require_equal(b, scores->shape.dims[1], labels->shape.dims[0],
                     "the numbers of scores and of labels");
    return ir_gather(b, labels, ir_squeeze(b, arg_extreme(b, S_MAX, scores, 1, false), 1), 0);
}
