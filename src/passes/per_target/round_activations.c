/* Lets products of small integer weights round their input to 8 bits, where the model allows it. */
#include "kernels/gemm/gemm.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

static Value *take_rounding(Rewriter *r, const Node *node) {
    if (!is_product(node->primitive) || !(node->product.allowed & SHORTCUT_A_IN_BYTES) ||
        node->inputs[PRODUCT_A]->dtype != INGOT_FLOAT ||
        !dtype_is_integer(node->inputs[PRODUCT_B]->dtype) ||
        node->product.block % A_IN_BYTES_GROUP != 0 ||
        product_depth(node).constant % A_IN_BYTES_GROUP != 0)
        return NULL;
    Product product = node->product;
    product.taken = SHORTCUT_A_IN_BYTES;
    return ir_product_as(r->b, node, product, operands_of(r, node), node->input_count);
}

void round_activations(Module *module, const Target *target) {
    if (target)
        rewrite_module(module, take_rounding, NULL);
}
