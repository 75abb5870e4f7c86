#include "codegen/heavy/product.h"

#include "codegen/heavy.h"
#include "kernels/gemm/gemm.h"

#include <inttypes.h>

_Static_assert((int)MAX_WINDOW_RANK == (int)WINDOW_MAX_RANK, "the kernels take every window");

Launch *begin_product(const HeavyJob *job, LibraryKernelId kernel, size_t descriptor_bytes,
                      size_t cpu_offset) {
    const Window *window = job->node->product.window;
    Text label = {.arena = job->arena};
    for (int i = 0; window && i < window->rank; i++)
        text_printf(&label, "%s%" PRId64, i ? "x" : "conv ", window->taps[i].constant);
    Launch *call =
        call_begin(job, kernel, descriptor_bytes, window ? text_string(&label) : "matmul");
    const Cpu cpu = target_cpu(job->target);
    call_describe_numbers(call, cpu_offset, &cpu, sizeof cpu);
    call->flops = dim_mul(dim_mul(dim_of(2), shape_elements(job->node->outputs->shape)),
                          product_depth(job->node));
    return call;
}

void extend_label(const HeavyJob *job, Launch *call, const char *words) {
    if (words)
        call->label = arena_printf(job->arena, "%s %s", call->label, words);
}

#define WINDOW(field) DESCRIBE_PART(call, offset, ConvWindow, field)

void describe_window(const HeavyJob *job, Launch *call, size_t offset) {
    const Window *window = job->node->product.window;
    const Strided image = job->inputs[PRODUCT_A].layout;
    const Dim channels = from_end(image.shape, 1);
    WINDOW(rank) = dim_of(window->rank);
    WINDOW(image_step) = image.strides[0];
    WINDOW(channels) = channels;
    for (int i = 0; i < window->rank; i++) {
        const Dim size = image.shape.dims[1 + i];
        WINDOW(axes[i].size) = size;
        /* The stride of an axis of length 1 may be anything. */
        WINDOW(axes[i].step) = dim_is(size, 1) ? channels : image.strides[1 + i];
        WINDOW(axes[i].positions) = job->node->outputs->shape.dims[1 + i];
        WINDOW(axes[i].taps) = window->taps[i];
        WINDOW(axes[i].stride) = dim_of(window->strides[i]);
        WINDOW(axes[i].dilation) = dim_of(window->dilations[i]);
        WINDOW(axes[i].pad) = window->pads_before[i];
    }
}

const Value *product_input(const Node *node, int input) {
    return input < node->input_count ? node->inputs[input] : NULL;
}

View product_view(const HeavyJob *job, int input) {
    return product_input(job->node, input) ? job->inputs[input] : (View){.dtype = INGOT_UNDEFINED};
}

Dim gemm_shortcuts(const Node *node) {
    return dim_of((node->product.taken & SHORTCUT_A_IN_BYTES ? GEMM_A_IN_BYTES : 0) |
                  (node->product.taken & SHORTCUT_16_BITS ? GEMM_IN_16_BITS : 0) |
                  (node->product.taken & SHORTCUT_FIP ? GEMM_BY_FIP : 0));
}

void emit_product(const HeavyJob *job) {
    static void (*const emitters[])(const HeavyJob *job) = {[KERNEL_GEMM] = emit_gemm,
                                                            [KERNEL_DEPTHWISE] = emit_depthwise,
                                                            [KERNEL_WINOGRAD] = emit_winograd};
    emitters[job->node->product.kernel](job);
}
