/* Gives each matmul and convolution a kernel of the library, and the shortcuts that pay there. */
#include "passes/per_target/choose_kernels.h"

#include "passes/passes.h"
#include "passes/per_target/fip_choice.h"
#include "passes/per_target/problems.h"

enum { MAX_16_BIT_DEPTH = 1 << 15 }; /* more would leave too few bits for each element */

static bool weights_suit_winograd(Rewriter *r, const Node *conv) {
    const Value *weights = conv->inputs[PRODUCT_B];
    const int64_t channels = from_end(weights->shape, 2).constant;
    Arena *arena = arena_child(r->scratch);
    bool suits = winograd_suits_weights(ir_evaluate(r->b->module, weights, arena),
                                        product_depth(conv).constant / channels, channels,
                                        from_end(weights->shape, 1).constant);
    arena_release(arena);
    return suits;
}

/* The quickest way to a product with constant float32 weights, by these shortcuts at most. */
static Product quickest(const Node *node, const Target *target, unsigned shortcuts) {
    const Cpu cpu = target_cpu(target);
    const Tuning *tuning = target_tuning(target);
    Product best = node->product;
    double least = INFINITY;
    for (unsigned bits = 0; bits <= (shortcuts & SHORTCUT_16_BITS); bits += SHORTCUT_16_BITS) {
        const double rate = bits ? tuning->rate_16 : 1;
        double time = gemm_time(likely_sizes(node), &cpu, rate);
        int form = -1;
        /* The transforms magnify rounding errors, for which bfloat16 has no bits to spare. */
        if (shortcuts & SHORTCUT_WINOGRAD && !(bits && target->features & CPU_NEON_BF16)) {
            const WinogradProblem problem = likely_winograd(node);
            form = winograd_choose(&problem, &cpu, rate, &time);
        }
        if (time < least) {
            least = time;
            best.kernel = form < 0 ? KERNEL_GEMM : KERNEL_WINOGRAD;
            best.form = (int)larger(form, 0);
            best.taken = bits | (form < 0 ? 0U : SHORTCUT_WINOGRAD);
        }
    }
    return best;
}

/* Weights are slow to read, so only a shortcut that would be taken has them checked. */
static Product quickest_for_weights(Rewriter *r, const Node *node, const Target *target) {
    Value *weights = node->inputs[PRODUCT_B];
    unsigned shortcuts = node->product.allowed;
    if (node->product.groups > 1 || !weights->constant)
        shortcuts &= ~(unsigned)SHORTCUT_WINOGRAD;
    if (product_depth(node).constant > MAX_16_BIT_DEPTH)
        shortcuts &= ~(unsigned)SHORTCUT_16_BITS;
    if (quickest(node, target, shortcuts).taken & SHORTCUT_16_BITS &&
        !has_sizes_within(r, weights, 0, MODERATE))
        shortcuts &= ~(unsigned)SHORTCUT_16_BITS;
    if (quickest(node, target, shortcuts).taken & SHORTCUT_WINOGRAD &&
        !weights_suit_winograd(r, node))
        shortcuts &= ~(unsigned)SHORTCUT_WINOGRAD;
    Product product = quickest(node, target, shortcuts);
    /* In integers it is exact, whatever the weights. Winograd's method would gain nothing. */
    const bool by_vnni = product.taken == SHORTCUT_16_BITS && target->features & CPU_AVX512_VNNI;
    if (by_vnni ? fip_pays(r, node, target, target_tuning(target)->rate_16)
                : !product.taken && takes_fip(r, node, target))
        product.taken |= SHORTCUT_FIP;
    return product;
}

Product choose_kernel(Rewriter *r, const Node *node, const Target *target) {
    const bool floats = node->inputs[PRODUCT_B]->dtype == INGOT_FLOAT;
    Product product = node->product;
    if (floats && suits_depthwise(node, INGOT_FLOAT, target))
        product.kernel = KERNEL_DEPTHWISE;
    else if (floats && has_constant_weights(node))
        product = quickest_for_weights(r, node, target);
    else
        product.kernel = KERNEL_GEMM;
    return product;
}

static Value *choose(Rewriter *r, const Node *node) {
    if (!is_product(node->primitive) || node->product.kernel || node->outputs->constant)
        return NULL;
    return ir_product_as(r->b, node, choose_kernel(r, node, r->state), operands_of(r, node),
                         node->input_count);
}

void choose_kernels(Module *module, const Target *target) {
    rewrite_module(module, choose, (void *)target);
}
