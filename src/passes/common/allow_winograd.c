/* Lets float32 products use Winograd's two ways to save multiplications, which round differently
 * from the direct sum: his method for convolutions, and his fast inner product. */
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *allow(Rewriter *r, const Node *node) {
    if (!is_product(node->primitive) || node->outputs->dtype != INGOT_FLOAT)
        return NULL;
    const Window *window = node->product.window;
    const bool three_taps = window && dim_is(window->taps[window->rank - 1], 3);
    return ir_allow(r->b, rewrite_unchanged(r, node),
                    SHORTCUT_FIP | (three_taps ? SHORTCUT_WINOGRAD : 0U));
}

void allow_winograd(Module *module) {
    rewrite_module(module, allow, NULL);
}
