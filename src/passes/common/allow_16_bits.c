/* Lets float32 products round their operands to 16 bits, when the user asks. */
#include "passes/kept_nodes.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *allow(Rewriter *r, const Node *node) {
    const PassOptions *options = r->state;
    if (!(is_product(node->primitive) || node->primitive == P_ATTENTION) ||
        node->outputs->dtype != INGOT_FLOAT || is_kept(options->keep_float32, node->origin))
        return NULL;
    if (is_product(node->primitive))
        return ir_allow(r->b, rewrite_unchanged(r, node), SHORTCUT_16_BITS);
    Value *inputs[ATTENTION_INPUTS];
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        inputs[i] = node->inputs[i] ? rewritten(r, node->inputs[i]) : NULL;
    Attention attention = node->attention;
    attention.allows_int16 = true;
    return ir_attention(r->b, inputs, attention);
}

void allow_16_bits(Module *module, const PassOptions *options) {
    rewrite_module(module, allow, (void *)options);
}
