#include "codegen/library_call.h"

#include "codegen/interpreted/interpreted.h"
#include "kernels/epilogue/sink.h"

Launch *call_begin(const HeavyJob *job, LibraryKernelId kernel, size_t descriptor_bytes,
                   const char *label) {
    int fields = (int)(descriptor_bytes / sizeof(int64_t));
    Launch call = {STEP_LIBRARY, kernel, .params = {NEW(job->arena, Dim, fields), fields, fields},
                   .label = label};
    origins_add(job->arena, &call.sources, job->node->origin);
    return COPY(job->arena, Launch, &call, 1);
}

void call_describe_as(Launch *call, Dims params) {
    for (int i = 0; i < params.count; i++)
        call->params.items[i] = params.items[i];
}

void call_input(const HeavyJob *job, Launch *call, View view) {
    PUSH(job->arena, call->inputs, view);
}

void call_output(const HeavyJob *job, Launch *call, View view) {
    PUSH(job->arena, call->outputs, view);
}

#define EPILOGUE(field) call->params.items[(offset + offsetof(EpilogueDescriptor, field)) / 8]

void call_epilogue(const HeavyJob *job, Launch *call, size_t offset, BlockPromise blocks) {
    Arena *arena = job->arena;
    const Nest *nest = job->generator->task->heavy->epilogue;
    bool interpreted = job->generator->task->interpreted;
    Launch epilogue = interpreted ? interpreted_epilogue(job->generator, nest)
                                  : generate_epilogue(job->generator, nest, blocks);
    EPILOGUE(kind) = dim_of(interpreted ? EPILOGUE_INTERPRETED : EPILOGUE_GENERATED);
    EPILOGUE(function) = dim_of(epilogue.kernel);
    EPILOGUE(first_param) = dim_of(call->params.count);
    EPILOGUE(first_tensor) = dim_of(call->inputs.count);
    EACH (param, epilogue.params)
        PUSH(arena, call->params, *param);
    EACH (input, epilogue.inputs)
        call_input(job, call, *input);
    call->outputs = epilogue.outputs;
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
