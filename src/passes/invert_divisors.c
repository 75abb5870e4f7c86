/* Turns f(x / c) into f(x * (1 / c)) where f flattens the last-place error that this adds.
 * Exporters write GELU with erf(x / sqrt(2)), and a division costs ten multiplications. */
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *invert(Rewriter *r, const Node *node) {
    double divisor;
    if (!made_by_op(node->outputs, S_DIV) || !ir_uniform_number(node->inputs[1], &divisor) ||
        !is_moderate_factor(divisor))
        return NULL;
    const Node *user = only_user(r, node->outputs);
    if (!user || user->primitive != P_SCALAR ||
        (user->op != S_ERF && user->op != S_TANH && user->op != S_SIGMOID))
        return NULL;
    Value *x = rewritten(r, node->inputs[0]);
    return ir_mul(r->b, x, ir_like(r->b, x, 1 / divisor));
}

void invert_divisors(Module *module) {
    rewrite_module(module, invert, NULL);
}
