#include "kernels/conv/depthwise.h"

#include "codegen/heavy/product.h"
#include "ir/builder.h"

#define PROBLEM(field) DESCRIBE(call, DepthwiseDescriptor, problem.field)

/* The kernel multiplies bytes as float32, in which its few sums are exact. */
static void widen_bytes(const void *state, void *out, Arena *temporary) {
    const HeavyJob *job = state;
    const Value *weights = job->node->inputs[PRODUCT_B], *zero = job->node->inputs[PRODUCT_B_ZERO];
    const int8_t *bytes = ir_evaluate(job->module, weights, temporary);
    const int8_t *zeros = zero ? ir_evaluate(job->module, zero, temporary) : NULL;
    const int64_t columns = from_end(weights->shape, 1).constant;
    for (int64_t i = 0; i < shape_elements(weights->shape).constant; i++)
        ((float *)out)[i] = (float)(bytes[i] - (zeros ? zeros[i % columns] : 0));
}

static View float_weights(const HeavyJob *job) {
    const Value *weights = job->node->inputs[PRODUCT_B];
    if (weights->dtype == INGOT_FLOAT)
        return job->inputs[PRODUCT_B];
    const char *key =
        arena_printf(job->arena, "less %p", (const void *)job->node->inputs[PRODUCT_B_ZERO]);
    return packed_view(job->generator,
                       (Packing){weights, key,
                                 (size_t)shape_elements(weights->shape).constant * sizeof(float),
                                 widen_bytes, COPY(job->arena, HeavyJob, job, 1)});
}

void emit_depthwise(const HeavyJob *job) {
    const Node *node = job->node;
    const Shape out = node->outputs->shape;
    const View image = job->inputs[PRODUCT_A];
    const bool one_group = node->product.groups == 1;
    Launch *call = BEGIN_PRODUCT(job, L_DEPTHWISE, DepthwiseDescriptor);
    describe_window(job, call, offsetof(DepthwiseDescriptor, problem.window));
    PROBLEM(input_type) = dim_of(image.dtype);
    PROBLEM(channel_step) = one_group ? image.layout.strides[out.rank - 1] : dim_of(1);
    PROBLEM(pixels) = shape_span(out, 0, out.rank - 1);
    PROBLEM(groups) = dim_of(node->product.groups);
    PROBLEM(outputs) = from_end(out, 1);
    const bool single = dim_is(from_end(node->inputs[PRODUCT_B]->shape, 2), 1);
    extend_label(job, call, one_group ? NULL : single ? "depthwise" : "grouped");
    extend_label(job, call, dtype_is_byte(image.dtype) ? "int8" : NULL);

    const DepthwiseDescriptor *d = call_likely_descriptor(job->arena, call);
    DepthwisePlan plan;
    depthwise_geometry(&d->problem, &d->cpu, &plan);
    call_input(job, call, image);
    call_input(job, call, float_weights(job));
    call_input(job, call, product_view(job, PRODUCT_A_ZERO));
    call_epilogue(
        job, call, offsetof(DepthwiseDescriptor, epilogue),
        (BlockPromise){true, plan.block_channels >= d->problem.outputs ? d->problem.outputs : 0});
    call_end(job, call);
}
