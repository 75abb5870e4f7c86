#include "codegen/heavy/conv.h"

#include "codegen/heavy.h"
#include "codegen/heavy/product.h"
#include "kernels/gemm/product.h"
#include "planner/abilities.h"

#include <inttypes.h>

_Static_assert((int)MAX_WINDOW_RANK == (int)SLIDE_MAX_RANK, "the templates take every window");

Conv conv_describe(const HeavyJob *job) {
    const Node *node = job->node;
    const Window *window = node->conv.window;
    Shape weights = node->inputs[1]->shape, out = node->outputs[0].shape;
    int rank = window->rank;
    return (Conv){.job = job,
                  .window = window,
                  .image = job->inputs[0].layout,
                  .positions = out.dims + 1,
                  .rank = rank,
                  .groups = node->conv.groups,
                  .taps = shape_elements((Shape){rank, window->taps}).constant,
                  .pixels = shape_elements((Shape){rank + 1, out.dims}),
                  .group_inputs = weights.dims[rank],
                  .group_outputs = dim_div(weights.dims[rank + 1], dim_of(node->conv.groups))};
}

Kernel *conv_begin(const Conv *conv, const char *suffix) {
    Text label = {.arena = conv->job->arena};
    for (int i = 0; i < conv->rank; i++)
        text_printf(&label, "%s%" PRId64, i ? "x" : "conv ", conv->window->taps[i].constant);
    text_printf(&label, "%s", suffix);
    return kernel_begin(conv->job, text_string(&label));
}

/* The stride of an axis of length 1 may be anything. */
Dim conv_pixel_step(const Conv *conv) {
    const Dim *dims = conv->image.shape.dims;
    bool dense = conv->groups > 1 || dim_is(dims[conv->rank], 1);
    return dense ? dims[conv->rank + 1] : conv->image.strides[conv->rank];
}

const char *conv_axis(Kernel *k, const Conv *conv, int axis) {
    const Window *window = conv->window;
    const char *size = kernel_size(k, conv->image.shape.dims[1 + axis]);
    const char *step = kernel_size(k, axis == conv->rank - 1 ? conv_pixel_step(conv)
                                                             : conv->image.strides[1 + axis]);
    const char *positions = kernel_size(k, conv->positions[axis]);
    return arena_printf(conv->job->arena, "{%s, %s, %s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %s}",
                        size, step, positions, window->taps[axis].constant, window->strides[axis],
                        window->dilations[axis], kernel_size(k, window->pads_before[axis]));
}

void conv_write_slide(Kernel *k, const Conv *conv) {
    const Dim *dims = conv->image.shape.dims;
    kernel_line(k, "const Slide slide = {");
    kernel_line(k, ".rank = %d, .image_step = %s,", conv->rank,
                kernel_size(k, conv->image.strides[0]));
    kernel_line(k, ".channels = %s,", kernel_size(k, dims[conv->rank + 1]));
    for (int i = 0; i < conv->rank; i++)
        kernel_line(k, ".axes[%d] = %s,", i, conv_axis(k, conv, i));
    kernel_line(k, "};");
}

/* Whether a tile can load each input once for all the taps along a line. */
static bool shares_inputs(const Conv *conv) {
    int last = conv->rank - 1;
    int64_t taps = conv->window->taps[last].constant;
    return taps > 1 && taps <= DEPTHWISE_MAX_TAPS && conv->window->strides[last] <= 2 &&
           conv->window->dilations[last] == 1;
}

/* As a product, a group of one vector would load an input for every multiplication. */
static bool splats_groups(const Conv *conv) {
    int64_t lanes = conv->job->target->lanes;
    return conv->groups > 1 && conv->taps > 0 && shares_inputs(conv) &&
           dim_is(conv->group_outputs, lanes) && dim_is_static(conv->group_inputs) &&
           conv->group_inputs.constant > 1 && conv->group_inputs.constant <= 2 * lanes;
}

static bool splats(const Conv *conv) {
    return conv_splats_image(conv->job->node) || splats_groups(conv);
}

static bool suits_depthwise(const Conv *conv) {
    if (splats(conv))
        return true;
    return conv->taps > 0 && dim_is_static(conv->group_inputs) &&
           dim_is_static(conv->group_outputs) &&
           is_lanewise(conv->groups, conv->group_inputs.constant, conv->group_outputs.constant,
                       conv->job->target->lanes);
}

static const char *lane_reading(const Conv *conv) {
    if (splats(conv))
        return "READS_SPLAT";
    bool mixed = conv->group_outputs.constant > 1 || conv->groups < conv->job->target->lanes;
    return mixed ? "READS_MIXED" : "READS_OWN";
}

/* Single vectors go to the epilogue only if all are whole, which the last may be by overlapping. */
static bool finishes_in_registers(Kernel *k, const Conv *conv) {
    int64_t lanes = conv->job->target->lanes, outputs = conv->groups * conv->group_outputs.constant;
    bool overlaps = outputs % lanes != 0;
    bool can_overlap =
        outputs > lanes && (conv->groups == 1 || dim_same(conv->group_inputs, conv->group_outputs));
    return (!overlaps || can_overlap) && kernel_inline_epilogue(k, overlaps);
}

static const char *sweep(const Conv *conv, bool finishes) {
    int last = conv->rank - 1;
    int64_t taps = conv->window->taps[last].constant, stride = conv->window->strides[last];
    if (!shares_inputs(conv))
        taps = stride = 1;
    int64_t width = dim_estimate(conv->positions[last]);
    bool crowded = 8 + ceil_div(taps, stride) + 2 > conv->job->target->registers;
    int pixels = crowded || ceil_div(width, 7) == ceil_div(width, 8) ? 7 : 8;
    return arena_printf(conv->job->arena, "(Sweep){%d, %d, %d, %s, %d}", pixels, (int)taps,
                        (int)stride, lane_reading(conv), finishes);
}

static void emit_depthwise(const Conv *conv) {
    const HeavyJob *job = conv->job;
    int64_t inputs = conv->group_inputs.constant, outputs = conv->group_outputs.constant;
    Kernel *k = conv_begin(conv, conv->groups == 1 ? "" : inputs == 1 ? " depthwise" : " grouped");
    bool finishes = finishes_in_registers(k, conv);
    Dim lines = shape_elements((Shape){conv->rank, job->node->outputs[0].shape.dims});
    Dim items = dim_mul(
        lines, dim_ceil_div(conv->positions[conv->rank - 1], dim_of(DEPTHWISE_ITEM_PIXELS)));
    kernel_include(k, "conv/depthwise.h");
    kernel_weigh(k, 200);
    conv_write_slide(k, conv);
    kernel_line(k, "const Depthwise d = {");
    kernel_line(k, ".slide = &slide, .x = %s,", conv_axis(k, conv, conv->rank - 1));
    kernel_line(k, ".line_taps = %" PRId64 ",",
                conv->taps / conv->window->taps[conv->rank - 1].constant);
    kernel_line(
        k, ".outputs = %" PRId64 ", .group_inputs = %" PRId64 ", .group_outputs = %" PRId64 ",",
        conv->groups * outputs, inputs, outputs);
    kernel_line(k, ".input = %s,", kernel_read(k, job->inputs[0]));
    kernel_line(k, ".weights = %s,", kernel_read(k, job->inputs[1]));
    Dim channel_step = conv->groups == 1 ? conv->image.strides[conv->rank + 1] : dim_of(1);
    if (splats(conv))
        kernel_line(k, ".channel_step = %s,", kernel_size(k, channel_step));
    /* Threads divide a small image by its channels, as they do in the layer before. */
    if (dim_highest(conv->pixels) < conv->groups * outputs / 4) {
        kernel_line(k, ".block_items = %s,", kernel_size(k, items));
        items = dim_mul(items, dim_of(ceil_div(conv->groups * outputs, DEPTHWISE_BLOCK_CHANNELS)));
    }
    kernel_line(k, "};");
    kernel_line(k, "depthwise(d, %s, %s, work);", sweep(conv, finishes),
                sink_for(job, k, 1, DEPTHWISE_BLOCK_CHANNELS));

    Dim products =
        dim_mul(dim_mul(conv->pixels, dim_of(conv->taps)), dim_of(conv->groups * inputs * outputs));
    kernel_end(k,
               (KernelWork){.items = items,
                            .scratch_bytes = dim_mul(dim_of(conv->taps), dim_of(sizeof(float *))),
                            .cost = dim_mul(products, dim_of(splats(conv) ? 1 : 4)),
                            .flops = dim_mul(products, dim_of(2))});
}

bool conv_is_pointwise(const Conv *conv) {
    const Dim *dims = conv->image.shape.dims;
    Dim step = conv_pixel_step(conv);
    for (int i = conv->rank - 1; i >= 0; i--) {
        if (!dim_is(conv->window->taps[i], 1) || conv->window->strides[i] != 1 ||
            !dim_is(conv->window->pads_before[i], 0) || !dim_same(conv->positions[i], dims[1 + i]))
            return false;
        step = dim_mul(step, dims[1 + i]);
        if (!dim_is(dims[i], 1) && !dim_same(conv->image.strides[i], step))
            return false;
    }
    return conv->groups == 1;
}

static void emit_direct(const Conv *conv) {
    const Value *weights = conv->job->node->inputs[1];
    int64_t last_taps = conv->window->taps[conv->rank - 1].constant;
    bool joined = dim_is_static(conv->group_inputs) &&
                  dim_same(conv_pixel_step(conv), conv->group_inputs) &&
                  joins_taps(conv->groups, conv->group_inputs.constant, last_taps,
                             conv->window->dilations[conv->rank - 1]);
    ProductPlan plan = {.rows = conv->pixels,
                        .columns = conv->group_outputs,
                        .segments = dim_of(joined ? conv->taps / last_taps : conv->taps),
                        .segment_depth =
                            dim_mul(conv->group_inputs, dim_of(joined ? last_taps : 1)),
                        .groups = conv->groups,
                        .a_stride = conv_pixel_step(conv),
                        .slides = !conv_is_pointwise(conv),
                        .joined = joined,
                        .depth_stride = weights->shape.dims[conv->rank + 1],
                        .column_stride = dim_of(1),
                        .weights = weights->constant ? weights : NULL};
    Kernel *k = conv_begin(conv, conv->groups > 1 ? " grouped" : "");
    if (plan.slides)
        conv_write_slide(k, conv);
    emit_product(conv->job, k, &plan);
}

void emit_conv(const HeavyJob *job) {
    Conv conv = conv_describe(job);
    if (suits_depthwise(&conv))
        emit_depthwise(&conv);
    else if (!emit_winograd(&conv))
        emit_direct(&conv);
}
