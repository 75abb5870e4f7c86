#include "codegen/heavy/product_rows.h"

#include "codegen/heavy/conv.h"

static ProductRows evenly_spaced(const HeavyJob *job, Kernel *k, Dim stride) {
    return (ProductRows){k, false,
                         arena_printf(job->arena, ".a_stride = %s", kernel_size(k, stride))};
}

ProductRows begin_product(const HeavyJob *job, const char *suffix) {
    if (job->node->primitive == P_MATMUL)
        return evenly_spaced(job, kernel_begin(job, arena_printf(job->arena, "matmul%s", suffix)),
                             job->inputs[0].layout.strides[0]);
    Conv conv = conv_describe(job);
    Kernel *k = conv_begin(&conv, suffix);
    if (conv_is_pointwise(&conv))
        return evenly_spaced(job, k, conv_pixel_step(&conv));
    conv_write_slide(k, &conv);
    return (ProductRows){k, true, ".slide = &slide"};
}
