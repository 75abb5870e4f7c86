#include "codegen/library_call.h"

#include "codegen/interpreted/interpreted.h"
#include "codegen/post_ops.h"

Launch *call_begin(const HeavyJob *job, LibraryKernelId kernel, size_t descriptor_bytes,
                   const char *label) {
    const int fields = (int)(descriptor_bytes / sizeof(int64_t));
    /* With room for a usual epilogue, the list is not copied to one twice as long. */
    const int room = fields + 3 * (int)(sizeof(PostOp) / sizeof(int64_t));
    Launch call = {STEP_LIBRARY, kernel, .params = {NEW(job->arena, Dim, room), fields, room},
                   .label = label};
    origins_add(job->arena, &call.sources, job->node->origin);
    return COPY(job->arena, Launch, &call, 1);
}

void call_describe_as(Launch *call, Dims params) {
    for (int i = 0; i < params.count; i++)
        call->params.items[i] = params.items[i];
}

void call_describe_numbers(Launch *call, size_t offset, const void *fields, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof(int64_t); i++)
        call->params.items[offset / sizeof(int64_t) + i] = dim_of(((const int64_t *)fields)[i]);
}

const void *call_likely_descriptor(Arena *arena, const Launch *call) {
    int64_t *fields = NEW(arena, int64_t, call->params.count);
    for (int i = 0; i < call->params.count; i++)
        fields[i] = dim_is_static(call->params.items[i])
                        ? call->params.items[i].constant
                        : larger(dim_estimate(call->params.items[i]), 1);
    return fields;
}

void call_input(const HeavyJob *job, Launch *call, View view) {
    PUSH(job->arena, call->inputs, view);
}

void call_output(const HeavyJob *job, Launch *call, View view) {
    PUSH(job->arena, call->outputs, view);
}

#define EPILOGUE(field) DESCRIBE_PART(call, offset, EpilogueDescriptor, field)

/* Names an operand as a stream, if the epilogue goes through it as through the result. */
static void add_stream(Launch *call, size_t offset, const Nest *nest, const Storage *storage,
                       Affine at) {
    const int64_t count = EPILOGUE(stream_count).constant;
    const int first = (int)EPILOGUE(first_tensor).constant;
    Dim stride;
    if (count == SINK_MAX_STREAMS || storage->dtype != INGOT_FLOAT ||
        !follows_result(nest, at, &stride) || dim_is(stride, 0))
        return;
    for (int i = first; i < call->inputs.count + call->outputs.count; i++) {
        const View *view = i < call->inputs.count ? &call->inputs.items[i]
                                                  : &call->outputs.items[i - call->inputs.count];
        if (view->storage == storage && dim_same(view->layout.offset, at.offset)) {
            EPILOGUE(streams[count].tensor) = dim_of(i - first);
            EPILOGUE(streams[count].row_stride) = stride;
            EPILOGUE(stream_count) = dim_of(count + 1);
            return;
        }
    }
}

void call_epilogue(const HeavyJob *job, Launch *call, size_t offset, BlockPromise blocks) {
    Arena *arena = job->arena;
    const Nest *nest = job->generator->task->heavy->epilogue;
    const PostOps ops = match_post_ops(arena, nest);
    const bool interpreted = !ops.kinds && job->generator->task->interpreted;
    Launch epilogue =
        ops.kinds     ? (Launch){.inputs = ops.inputs, .outputs = ops.outputs, .params = ops.params}
        : interpreted ? interpreted_epilogue(job->generator, nest)
                      : generate_epilogue(job->generator, nest, blocks);
    EPILOGUE(kind) = dim_of(ops.kinds     ? EPILOGUE_POST_OPS
                            : interpreted ? EPILOGUE_INTERPRETED
                                          : EPILOGUE_GENERATED);
    EPILOGUE(post_ops) = dim_of(ops.kinds);
    EPILOGUE(function) = dim_of(epilogue.kernel);
    EPILOGUE(first_param) = dim_of(call->params.count);
    EPILOGUE(first_tensor) = dim_of(call->inputs.count);
    EACH (param, epilogue.params)
        PUSH(arena, call->params, *param);
    EACH (input, epilogue.inputs)
        call_input(job, call, *input);
    call->outputs = epilogue.outputs;
    EACH (store, nest->stores)
        add_stream(call, offset, nest, store->storage, store->at);
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD && !(*expr)->operand_count)
            add_stream(call, offset, nest, (*expr)->storage, (*expr)->at);
    EACH (origin, nest->sources)
        origins_add(arena, &call->sources, *origin);
    const char *operations = describe_nests(arena, &nest, 1);
    if (*operations)
        call->label = arena_printf(arena, "%s + %s%s", call->label, operations,
                                   interpreted ? INTERPRETED_MARK : "");
}

void call_end(const HeavyJob *job, const Launch *call) {
    PUSH(job->arena, job->generator->task->launches, *call);
}
