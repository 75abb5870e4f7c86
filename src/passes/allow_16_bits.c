/* Lets float32 products round their operands to 16 bits, when the user asks. */
#include "passes/kept_nodes.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *allow(Rewriter *r, const Node *node) {
    const PassOptions *options = r->state;
    if (!is_product(node->primitive) || node->outputs->dtype != INGOT_FLOAT ||
        is_kept(options->keep_float32, node->origin))
        return NULL;
    return ir_allow(r->b, rewrite_unchanged(r, node), SHORTCUT_16_BITS);
}

void allow_16_bits(Module *module, const PassOptions *options) {
    rewrite_module(module, allow, (void *)options);
}
