#include "runtime/context.h"

#include "base/hash.h"
#include "base/memory.h"
#include "runtime/bind/ports.h"
#include "runtime/bind/stage.h"
#include "runtime/machine.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* The address of whatever is empty. */
static _Alignas(MEMORY_ALIGNMENT) uint8_t nothing[SLACK_BYTES];

void buffer_use_own(Buffer *buffer) {
    buffer->address = buffer->own.data ? buffer->own.data : nothing;
    buffer->room = buffer->own.capacity;
}

Status buffer_grow(Buffer *buffer, int64_t bytes) {
    bool at_home = buffer->address == buffer->own.data;
    TRY(slab_reserve(&buffer->own, bytes, at_home ? buffer->room : 0));
    if (!at_home)
        memcpy(buffer->own.data, buffer->address, (size_t)smaller(buffer->room, bytes));
    buffer_use_own(buffer);
    return OK;
}

Status context_reserve_workspace(ingot_context *context, int64_t bytes) {
    if (context->workspace_lent)
        return fail(INGOT_ERROR_MEMORY,
                    "these inputs need a workspace of %" PRId64 " bytes, more than was supplied; "
                    "see ingot_workspace_size",
                    bytes + MEMORY_ALIGNMENT);
    /* Freed first, so that the old and the new never take memory together. */
    int64_t generous = context->workspace_room + context->workspace_room / 2;
    ingot_context_set_workspace(context, NULL, 0);
    TRY(slab_reserve(&context->own_workspace, larger(bytes, generous), 0));
    context->workspace = context->own_workspace.data;
    context->workspace_room = context->own_workspace.capacity;
    return OK;
}

void ingot_context_set_workspace(ingot_context *context, void *memory, size_t bytes) {
    slab_release(&context->own_workspace);
    size_t skipped = -(uintptr_t)memory % MEMORY_ALIGNMENT;
    bool usable = memory && bytes > skipped;
    context->workspace = usable ? (uint8_t *)memory + skipped : nothing;
    context->workspace_room = usable ? (int64_t)(bytes - skipped) : 0;
    context->workspace_lent = memory != NULL;
}

static ingot_context *context_of(const ingot_services *services) {
    return (ingot_context *)((uintptr_t)services - offsetof(ingot_context, services));
}

static ingot_string string_text(const ingot_services *self, int64_t number) {
    return string_table_text(&context_of(self)->strings, number);
}

static int64_t string_number(const ingot_services *self, const char *text, int64_t length) {
    return string_table_number(&context_of(self)->strings, text, length);
}

/* The stamp keeps a forked child from repeating its parent. */
static uint64_t fresh_seed(const ingot_services *self) {
    ingot_context *context = context_of(self);
    uint64_t count = context->seed++;
    return hash_bytes(&count, sizeof count, context->seed_is_given ? 0 : fork_stamp());
}

static uint64_t run_number(const ingot_services *self) {
    ingot_context *context = context_of(self);
    if (!context->run_numbers)
        return context->finished_runs;
    if (context->numbered_runs <= context->finished_runs) {
        context->run_number = (*context->run_numbers)++;
        context->numbered_runs = context->finished_runs + 1;
    }
    return context->run_number;
}

static Buffer *bind_buffer(ingot_context *context, PlanBuffer planned) {
    if (planned.kind == BUFFER_LOCAL)
        return NULL;
    if (planned.kind == BUFFER_INPUT || planned.kind == BUFFER_OUTPUT)
        return &(planned.kind == BUFFER_INPUT ? context->inputs : context->outputs)[planned.index]
                    .buffer;
    Buffer *buffer = NEW(&context->arena, Buffer, 1);
    if (planned.kind == BUFFER_CONSTANT) {
        Bytes blob = context->model->file->blobs.items[planned.index].bytes;
        *buffer = (Buffer){(uint8_t *)blob.data, (int64_t)blob.size};
    } else {
        buffer_use_own(buffer);
        slab_release_with(&context->arena, &buffer->own);
        PUSH(&context->arena, context->transient, &buffer->own);
    }
    return buffer;
}

static void build(void *state) {
    ingot_context *context = state;
    Arena *arena = &context->arena;
    const Plan *plan = context->plan;
    context->sizes = size_values_create(arena, plan);
    context->inputs = NEW(arena, BoundPort, plan->inputs.count);
    context->outputs = NEW(arena, BoundPort, plan->outputs.count);
    context->given_inputs = plan_given_inputs(plan);
    context->given_outputs = plan_given_outputs(plan);
    context->buffers = NEW(arena, Buffer *, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++)
        context->buffers[i] = bind_buffer(context, plan->buffers.items[i]);
    PUSH(arena, context->transient, &context->own_workspace);
    ports_create(context);
    stages_create(context);
}

ingot_error *ingot_context_create(ingot_model *model, const ingot_context_options *options,
                                  ingot_context **out_context) {
    if (!model || !out_context)
        return fail(INGOT_ERROR_ARGUMENT,
                    "ingot_context_create needs a model and a place for the context");
    *out_context = NULL;
    ingot_context_options chosen = {0};
    TRY(options_read(options, &chosen, offsetof(ingot_context_options, reserved)));
    if (chosen.threads < 0 || chosen.threads > MAX_THREADS)
        return fail(INGOT_ERROR_ARGUMENT,
                    "cannot run on %d threads; choose from 1 to %d, or 0 for "
                    "the default",
                    chosen.threads, MAX_THREADS);
    ingot_context *context = memory_alloc(sizeof *context);
    if (!context)
        return out_of_memory();
    model->references++;
    context->model = model;
    context->plan = model->plan;
    context->threads =
        chosen.threads ? chosen.threads : (int)smaller(default_threads(), MAX_THREADS);
    context->thread_group = context;
    context->mapped = model->contents.mapping;
    context->real_time = context->threads == 1;
    context->services =
        (ingot_services){sizeof(ingot_services),    string_text, string_number, fresh_seed,
                         context->model->generated, run_number};
    context->strings.model = model;
    const int64_t entropy[] = {now_ns(), getpid(), (int64_t)(uintptr_t)context,
                               (int64_t)fork_stamp()};
    context->seed = hash_bytes(entropy, sizeof entropy, 0);
    ingot_context_set_workspace(context, NULL, 0);

    Status status = arena_try(&context->arena, build, context);
    if (status)
        ingot_context_free(context);
    else
        *out_context = context;
    return status;
}

void ingot_context_free(ingot_context *context) {
    if (!context)
        return;
    team_free(context->team);
    string_table_release(&context->strings);
    slab_release(&context->own_workspace);
    arena_release(&context->arena);
    ingot_model_free(context->model);
    memory_free(context);
}

void context_observe(ingot_context *context, StepObserver *observer, void *user) {
    context->observer = observer;
    context->observer_user = user;
}

int context_thread_count(const ingot_context *context) {
    return context->threads;
}
