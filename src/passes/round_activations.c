/* Lets 4-bit products round their input to 8 bits, where the model allows it. */
#include "ir/compact.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *take_up_rounding(Rewriter *r, const Node *node) {
    if (node->rounding != ROUNDING_GRANTED)
        return NULL;
    return ir_with_rounding(r->b, rewrite_unchanged(r, node), ROUNDING_CHOSEN);
}

void round_activations(Module *module) {
    rewrite_module(module, take_up_rounding, NULL);
}
