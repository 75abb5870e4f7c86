/* Classification losses. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

enum { REDUCE_MEAN, REDUCE_SUM, REDUCE_NONE };

static Value *total(Builder *b, Value *x) {
    return ir_reshape(b, ir_reduce(b, S_ADD, x, axes_from(0, x->shape.rank)), SCALAR_SHAPE);
}

static Value *negative_log_likelihood(const Lowering *l, Value *log_probabilities) {
    Builder *b = l->b;
    Shape shape = log_probabilities->shape;
    require_type(l, l->inputs[1], INTEGERS, "the labels");
    require_rank(l, l->inputs[1], shape.rank - 1, shape.rank - 1, "the labels");
    Value *labels = ir_unsqueeze(b, ir_cast(b, l->inputs[1], INGOT_INT64), 1);
    labels = with_shape(l, labels, shape_with(l->arena, shape, 1, dim_of(1)), "the labels");
    Value *counted = filled(b, INGOT_BOOL, labels->shape, 1);
    if (has_attr(l, "ignore_index")) {
        Value *ignored = ir_integer(b, INGOT_INT64, attr_int(l, "ignore_index", 0));
        counted = ir_unary(b, S_NOT, ir_binary(b, S_EQUAL, labels, ignored));
        labels = zero_unless(b, counted, labels);
    }
    Value *losses = ir_unary(b, S_NEG, gather_elements(b, log_probabilities, labels, 1));
    Value *weights = ir_like(b, losses, 1);
    if (l->inputs[2]) {
        weights =
            ir_gather(b, per_channel(l, l->inputs[2], shape.dims[1], "the weights"), labels, 0);
        losses = ir_mul(b, losses, weights);
    }
    losses = zero_unless(b, counted, losses);
    switch (attr_choice(l, "reduction", CHOICES("mean", "sum", "none"))) {
    case REDUCE_MEAN:
        return ir_div(b, total(b, losses), total(b, zero_unless(b, counted, weights)));
    case REDUCE_SUM: return total(b, losses);
    default: return ir_squeeze(b, losses, 1);
    }
}

static Value *lower_likelihood_loss(Lowering *l) {
    require_rank(l, l->inputs[0], 2, MAX_RANK, "the input");
    return negative_log_likelihood(l, l->inputs[0]);
}

static Value *lower_cross_entropy_loss(Lowering *l) {
    require_rank(l, l->inputs[0], 2, MAX_RANK, "the scores");
    l->outputs[1] = log_softmax(l->b, l->inputs[0], 1u << 1);
    return negative_log_likelihood(l, l->outputs[1]);
}

const OpDef loss_ops[] = {
    {"NegativeLogLikelihoodLoss", 12, {2, 3}, FLOATS, lower_likelihood_loss},
    {"SoftmaxCrossEntropyLoss", 12, {2, 3}, FLOATS, lower_cross_entropy_loss, .outputs = 2},
    {0},
};
