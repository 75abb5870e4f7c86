/* Turns x / c into x * (1 / c) where the last-place error that this adds cannot matter. A division
 * costs ten multiplications, and exporters write GELU with erf(x / sqrt(2)), and hard swish as
 * x * clip(x + 3, 0, 6) / 6. */
#include "passes/passes.h"
#include "passes/rewrite.h"

static bool is_flattened(const Rewriter *r, const Node *divide) {
    const Node *user = only_user(r, divide->outputs);
    return user && user->primitive == P_SCALAR &&
           (user->op == S_ERF || user->op == S_TANH || user->op == S_SIGMOID);
}

/* x * min(max(x + shift, low), high) */
static bool is_gated(const Value *y) {
    const Node *product = y->dtype == INGOT_FLOAT ? made_by_op(y, S_MUL) : NULL;
    for (int i = 0; product && i < 2; i++) {
        const Node *high = made_by_op(product->inputs[i], S_MIN);
        const Node *low = high ? made_by_op(high->inputs[0], S_MAX) : NULL;
        const Node *shift = low ? made_by_op(low->inputs[0], S_ADD) : NULL;
        if (shift && shift->inputs[0] == product->inputs[1 - i])
            return true;
    }
    return false;
}

static Value *invert(Rewriter *r, const Node *node) {
    double divisor;
    if (!made_by_op(node->outputs, S_DIV) || !ir_uniform_number(node->inputs[1], &divisor) ||
        !is_moderate_factor(divisor) || !(is_flattened(r, node) || is_gated(node->inputs[0])))
        return NULL;
    Value *x = rewritten(r, node->inputs[0]);
    return ir_mul(r->b, x, ir_like(r->b, x, 1 / divisor));
}

void invert_divisors(Module *module) {
    rewrite_module(module, invert, NULL);
}
