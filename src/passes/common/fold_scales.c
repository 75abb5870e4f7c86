/* Folds constant scales and shifts per channel into the convolution or matrix product before them.
 * A batch norm leaves one bias, added directly to the product. New weights are recipes. */
#include "passes/passes.h"
#include "passes/quantized.h"

enum { MAX_CHAIN = 24, MAX_DUPLICATED_WEIGHTS = 1 << 14 };

/* A larger shift is not folded, since it may be a way of rounding, as in (x + 2^23) - 2^23. */
#define MAX_SHIFT 0x1p16

/* Which operand of x + c, c + x, x - c, x * c, c * x or x / c is x; -1 for other nodes. */
static int variable_operand(const Node *node) {
    if (node->primitive != P_SCALAR || dtype_kind(node->outputs->dtype) != KIND_FLOAT)
        return -1;
    bool commutes = node->op == S_ADD || node->op == S_MUL;
    if (!commutes && node->op != S_SUB && node->op != S_DIV)
        return -1;
    if (before_broadcast(node->inputs[1])->constant)
        return 0;
    return commutes && before_broadcast(node->inputs[0])->constant ? 1 : -1;
}

/* The old product that `node` alone reads, through reshapes, scales and shifts. */
static const Node *exclusive_product(const Rewriter *r, const Node *node) {
    const Graph *graph = node->graph;
    for (int steps = 0; steps < MAX_CHAIN; steps++) {
        int operand = node->primitive == P_RESHAPE ? 0 : variable_operand(node);
        if (operand < 0 || use_count(r, node->inputs[operand]) != 1)
            return NULL;
        node = node->inputs[operand]->node;
        if (node->graph != graph)
            return NULL;
        if (is_product(node->primitive))
            return node;
    }
    return NULL;
}

/* `operand` laid over a product of shape `shape`, as [channels] or [1]; NULL if it varies
 * otherwise. */
static Value *per_channel(Builder *b, Value *operand, Shape shape) {
    Value *small = before_broadcast(ir_reshape(b, operand, shape));
    Dim channels = small->shape.dims[shape.rank - 1];
    if (!small->constant || !dim_same(shape_elements(small->shape), channels))
        return NULL;
    return ir_reshape(b, small, SHAPE(channels));
}

static bool would_duplicate(const Rewriter *r, const Value *weights) {
    if (shape_elements(weights->shape).constant <= MAX_DUPLICATED_WEIGHTS)
        return false;
    while (use_count(r, weights) == 1 && is_view(weights->node->primitive) &&
           !made_by(weights, P_SLICE))
        weights = weights->node->inputs[0];
    return use_count(r, weights) > 1;
}

static Value *scaled_product(Rewriter *r, const Node *product, ScalarOp op, Value *scale) {
    Builder *b = r->b;
    if (!product->inputs[1]->constant || has_narrow_weights(product) ||
        !has_sizes_within(r, scale, 1 / MODERATE, MODERATE) ||
        !has_sizes_within(r, product->inputs[1], 0, MODERATE))
        return NULL;
    Value *weights = ir_binary(b, op, product->inputs[1], scale);
    if (!weights->constant)
        return NULL;
    const Origin *origin = b->origin;
    b->origin = product->origin;
    Value *result = ir_rebuild(b, product, (Value *[]){product->inputs[0], weights}, NULL).items[0];
    b->origin = origin;
    return result;
}

static Value *fold(Rewriter *r, const Node *node) {
    int operand = variable_operand(node);
    const Node *old_product = operand < 0 ? NULL : exclusive_product(r, node);
    if (!old_product || node->outputs->constant)
        return NULL;
    Builder *b = r->b;
    Value *product = rewritten(r, node->inputs[operand]), *bias = NULL;
    if (made_by(product, P_RESHAPE))
        product = product->node->inputs[0];
    if (made_by_op(product, S_ADD)) {
        bias = per_channel(b, product->node->inputs[1], product->shape);
        product = bias ? product->node->inputs[0] : product;
    }
    if (!is_product(product->node->primitive) || (bias && !has_sizes_within(r, bias, 0, MAX_SHIFT)))
        return NULL;
    Value *numbers = per_channel(b, rewritten(r, node->inputs[1 - operand]), product->shape);
    if (!numbers)
        return NULL;
    if (node->op == S_MUL || node->op == S_DIV) {
        if (would_duplicate(r, old_product->inputs[1]) ||
            !(product = scaled_product(r, product->node, node->op, numbers)))
            return NULL;
    } else if (!bias) {
        bias = node->op == S_ADD ? numbers : ir_unary(b, S_NEG, numbers);
        return ir_reshape(b, ir_add(b, product, bias), node->outputs->shape);
    } else if (!has_sizes_within(r, numbers, 0, MAX_SHIFT)) {
        return NULL;
    }
    if (bias)
        product = ir_add(b, product, ir_binary(b, node->op, bias, numbers));
    return ir_reshape(b, product, node->outputs->shape);
}

void fold_scales(Module *module) {
    rewrite_module(module, fold, NULL);
}
