#include "codegen/heavy.h"
#include "kernels/pool/pool_window.h"

void emit_pool(const HeavyJob *job) {
    static const char *const labels[] = {"max pool", "sum pool", "mean pool", "mean pool"};
    const Window *window = job->node->pool.window;
    Shape x = job->node->inputs[0]->shape, y = job->node->outputs[0].shape;
    Dim channels = y.dims[y.rank - 1], operations = shape_elements(y);
    Dim items = dim_mul(y.dims[0], dim_ceil_div(channels, dim_of(POOL_ITEM_CHANNELS)));

    Kernel *k = kernel_begin(job, labels[job->node->pool.kind]);
    kernel_include(k, "pool/pool.h");
    kernel_line(k, "const PoolProblem problem = {%d, %s, {", job->node->pool.kind,
                kernel_size(k, channels));
    for (int axis = window->rank; axis < POOL_AXES; axis++)
        kernel_line(k, "UNUSED_POOL_AXIS,");
    for (int axis = 0; axis < window->rank; axis++) {
        Dim positions = y.dims[axis + 1];
        const Dim fields[] = {x.dims[axis + 1],
                              positions,
                              window->taps[axis],
                              dim_of(window->strides[axis]),
                              dim_of(window->dilations[axis]),
                              window->pads_before[axis],
                              window->pads_after[axis]};
        Text text = {.arena = job->arena};
        for (size_t i = 0; i < COUNT(fields); i++)
            text_printf(&text, "%s%s", i ? ", " : "", kernel_size(k, fields[i]));
        kernel_line(k, "{%s},", text_string(&text));
        bool last = axis == window->rank - 1;
        items =
            dim_mul(items, last ? dim_ceil_div(positions, dim_of(POOL_ITEM_PIXELS)) : positions);
        operations = dim_mul(operations, window->taps[axis]);
    }
    kernel_line(k, "}};");
    const char *input = kernel_read(k, job->inputs[0]);
    kernel_line(k, "pool(&problem, %s, %s, args, work->begin, work->end, work->scratch);", input,
                kernel_epilogue(k));
    kernel_end(k,
               (KernelWork){
                   .items = items,
                   .scratch_bytes = dim_of(POOL_ITEM_PIXELS * POOL_ITEM_CHANNELS * sizeof(float)),
                   .cost = dim_mul(operations, dim_of(4)),
                   .flops = operations,
               });
}
