/* Gives each matmul and convolution a kernel of the library, and the shortcuts that pay there. */
#include "kernels/winograd/winograd.h"
#include "passes/passes.h"
#include "passes/per_target/problems.h"

/* With fewer columns or less depth, rounding A and scaling the sums cost more than 16 bits save.
 * With more depth, they would leave too few bits for each element. */
enum { MIN_16_BIT_COLUMNS = 24, MIN_16_BIT_DEPTH = 32, MAX_16_BIT_DEPTH = 1 << 15 };

static bool has_float_weights(const Node *node) {
    const Value *weights = before_broadcast(node->inputs[PRODUCT_B]);
    return weights->dtype == INGOT_FLOAT && weights->constant && !shape_is_empty(weights->shape) &&
           shape_is_static(
               (Shape){2, node->inputs[PRODUCT_B]->shape.dims + weights->shape.rank - 2});
}

static bool gains_from_16_bits(Rewriter *r, const Node *node, double rate) {
    if (!(node->product.allowed & SHORTCUT_16_BITS) || rate <= 1 || !has_float_weights(node))
        return false;
    const int64_t depth = product_depth(node).constant;
    const int64_t columns = from_end(node->outputs->shape, 1).constant / node->product.groups;
    return (double)columns * (rate - 1) >= MIN_16_BIT_COLUMNS && depth >= MIN_16_BIT_DEPTH &&
           depth <= MAX_16_BIT_DEPTH && has_sizes_within(r, node->inputs[PRODUCT_B], 0, MODERATE);
}

/* -1 for none. */
static int winograd_form(Rewriter *r, const Node *node, const Target *target, double rate) {
    const Value *weights = node->inputs[PRODUCT_B];
    if (!(node->product.allowed & SHORTCUT_WINOGRAD) || node->product.groups != 1 ||
        !has_float_weights(node) || !weights->constant)
        return -1;
    const Cpu cpu = target_cpu(target);
    const WinogradProblem problem = {likely_window(node),
                                     larger(dim_estimate(node->outputs->shape.dims[0]), 1),
                                     from_end(weights->shape, 1).constant};
    const int form = winograd_choose(&problem, &cpu, rate);
    if (form < 0)
        return -1;
    Arena *arena = arena_child(r->scratch);
    bool suits = winograd_suits_weights(ir_evaluate(r->b->module, weights, arena),
                                        product_depth(node).constant / problem.window.channels,
                                        problem.window.channels, problem.columns);
    arena_release(arena);
    return suits ? form : -1;
}

static Value *choose(Rewriter *r, const Node *node) {
    if (!is_product(node->primitive) || node->product.kernel || node->outputs->constant)
        return NULL;
    const Target *target = r->state;
    Product product = node->product;
    product.kernel = KERNEL_DEPTHWISE;
    if (node->input_count > 2 || node->outputs->dtype != INGOT_FLOAT ||
        !suits_depthwise(node, INGOT_FLOAT, target)) {
        const double rate = tunings[target->tuning].rate_16;
        const bool narrows = gains_from_16_bits(r, node, rate);
        const int form = winograd_form(r, node, target, narrows ? rate : 1);
        product.kernel = form < 0 ? KERNEL_GEMM : KERNEL_WINOGRAD;
        product.form = (int)larger(form, 0);
        product.taken |= (narrows ? SHORTCUT_16_BITS : 0U) | (form < 0 ? 0U : SHORTCUT_WINOGRAD);
    }
    return ir_product_as(r->b, node, product, operands_of(r, node), node->input_count);
}

void choose_kernels(Module *module, const Target *target) {
    rewrite_module(module, choose, (void *)target);
}
