#include "passes/per_target/problems.h"

static int64_t likely(Dim size) {
    return larger(dim_estimate(size), 1);
}

ConvWindow likely_window(const Node *conv) {
    const Window *w = conv->product.window;
    const Shape image = conv->inputs[PRODUCT_A]->shape;
    ConvWindow window = {w->rank, .channels = dim_estimate(from_end(image, 1))};
    for (int i = 0; i < w->rank; i++)
        window.axes[i] = (WindowAxis){likely(image.dims[1 + i]),
                                      0,
                                      likely(conv->outputs->shape.dims[1 + i]),
                                      w->taps[i].constant,
                                      w->strides[i],
                                      w->dilations[i]};
    return window;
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
