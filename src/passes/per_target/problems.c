#include "passes/per_target/problems.h"

static int64_t likely(Dim size) {
    return larger(dim_estimate(size), 1);
}

ConvWindow likely_window(const Node *conv) {
    const Window *w = conv->product.window;
    const Shape image = conv->inputs[PRODUCT_A]->shape;
    ConvWindow window = {w->rank, .channels = dim_estimate(from_end(image, 1))};
    for (int i = 0; i < w->rank; i++)
        window.axes[i] = (WindowAxis){.size = likely(image.dims[1 + i]),
                                      .positions = likely(conv->outputs->shape.dims[1 + i]),
                                      .taps = w->taps[i].constant,
                                      .stride = w->strides[i],
                                      .dilation = w->dilations[i]};
    return window;
}

bool has_constant_weights(const Node *node) {
    const Value *weights = before_broadcast(node->inputs[PRODUCT_B]);
    return weights->constant && !shape_is_empty(weights->shape) &&
           dim_is_static(product_depth(node)) && dim_is_static(from_end(node->outputs->shape, 1));
}

GemmSizes likely_sizes(const Node *node) {
    const Shape out = node->outputs->shape;
    const int64_t groups = node->product.groups, depth = product_depth(node).constant;
    const int64_t taps = depth / from_end(node->inputs[PRODUCT_B]->shape, 2).constant;
    const int64_t columns = from_end(out, 1).constant / groups;
    return (GemmSizes){.matrices = (double)groups,
                       .rows = (double)likely(shape_span(out, 0, out.rank - 1)),
                       .segments = (double)taps,
                       .depth = (double)depth,
                       .columns = (double)columns};
}

WinogradProblem likely_winograd(const Node *conv) {
    const Shape out = conv->outputs->shape;
    return (WinogradProblem){likely_window(conv), likely(out.dims[0]), from_end(out, 1).constant};
}

bool suits_depthwise(const Node *product, DType image, const Target *target) {
    const Shape weights = product->inputs[PRODUCT_B]->shape;
    if (product->primitive != P_CONV || !shape_is_static(weights))
        return false;
    const Cpu cpu = target_cpu(target);
    const DepthwiseProblem problem = {likely_window(product), image,
                                      .groups = product->product.groups,
                                      .outputs = from_end(weights, 1).constant};
    return depthwise_reading(&problem, &cpu) != READS_NOTHING;
}

AttentionProducts attention_products(const Node *node, const Target *target) {
    if (!node->attention.allows_int16 || !(target->features & CPU_X86_V3))
        return PRODUCTS_FLOAT32;
    if (target->features & (CPU_AVX_VNNI | CPU_AVX512_VNNI))
        return PRODUCTS_INT16_DOT;
    /* With AVX-512 and no VNNI, as on Skylake-X, two instructions take as long as two FMAs. */
    return target->features & CPU_X86_V4 ? PRODUCTS_FLOAT32 : PRODUCTS_INT16;
}
