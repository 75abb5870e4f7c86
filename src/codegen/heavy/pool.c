#include "kernels/pool/pool.h"

#include "codegen/generator.h"
#include "codegen/heavy.h"
#include "codegen/library_call.h"

#define AXIS(field) DESCRIBE(call, PoolDescriptor, problem.axes[i].field)

void emit_pool(const HeavyJob *job) {
    static const char *const labels[] = {"max pool", "sum pool", "mean pool", "mean pool"};
    const Window *window = job->node->pool.window;
    Shape x = job->node->inputs[0]->shape, y = job->node->outputs[0].shape;
    Launch *call = call_begin(job, L_POOL, sizeof(PoolDescriptor), labels[job->node->pool.kind]);
    call_input(job, call, job->inputs[0]);
    DESCRIBE(call, PoolDescriptor, problem.kind) = dim_of(job->node->pool.kind);
    DESCRIBE(call, PoolDescriptor, problem.images) = y.dims[0];
    DESCRIBE(call, PoolDescriptor, problem.channels) = from_end(y, 1);
    call->flops = shape_elements(y);
    for (int i = 0; i < POOL_AXES; i++) {
        int axis = i - (POOL_AXES - window->rank);
        if (axis < 0) {
            AXIS(size) = AXIS(positions) = AXIS(taps) = AXIS(stride) = AXIS(dilation) = dim_of(1);
            continue;
        }
        AXIS(size) = x.dims[axis + 1];
        AXIS(positions) = y.dims[axis + 1];
        AXIS(taps) = window->taps[axis];
        AXIS(stride) = dim_of(window->strides[axis]);
        AXIS(dilation) = dim_of(window->dilations[axis]);
        AXIS(pad_before) = window->pads_before[axis];
        AXIS(pad_after) = window->pads_after[axis];
        call->flops = dim_mul(call->flops, window->taps[axis]);
    }
    bool has_epilogue = job->generator->task->heavy->epilogue != NULL;
    DESCRIBE(call, PoolDescriptor, has_epilogue) = dim_of(has_epilogue);
    if (has_epilogue)
        call_epilogue(job, call, offsetof(PoolDescriptor, epilogue), (BlockPromise){0});
    else
        call_output(job, call, job->outputs[0]);
    call_end(job, call);
}
