/* Lets convolutions use Winograd's method, which rounds differently from the direct sum. */
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *allow(Rewriter *r, const Node *node) {
    bool suits = node->primitive == P_CONV && node->outputs->dtype == INGOT_FLOAT &&
                 dim_is(node->product.window->taps[node->product.window->rank - 1], 3);
    return suits ? ir_allow(r->b, rewrite_unchanged(r, node), SHORTCUT_WINOGRAD) : NULL;
}

void allow_winograd(Module *module) {
    rewrite_module(module, allow, NULL);
}
