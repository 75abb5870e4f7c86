/* The executor: walks the stages, and runs their steps. */
#include "base/memory.h"
#include "runtime/bind/ports.h"
#include "runtime/bind/stage.h"
#include "runtime/bind/state.h"
#include "runtime/load/watch.h"
#include "runtime/machine.h"
#include "runtime/step_class.h"

#include <stdatomic.h>
#include <string.h>

void ingot_cancel(ingot_context *context) {
    atomic_store_explicit(&context->cancelled, true, memory_order_relaxed);
}

static Status poll_cancelled(ingot_context *context) {
    bool cancelled = atomic_load_explicit(&context->cancelled, memory_order_relaxed) ||
                     (context->stop && atomic_load_explicit(context->stop, memory_order_relaxed));
    return cancelled ? fail(INGOT_ERROR_CANCELLED, "the run was cancelled") : OK;
}

static inline Status run_step(ingot_context *context, const BoundStep *step) {
    const TeamJob *job = &step->job;
    ingot_work work = {0, job->items, job->scratch, job->services};
    int32_t status = job->threads > 1 ? team_run(context->team, job, &work.fault)
                                      : job->kernel(job->args, &work);
    return status ? step_class(step->kernel->step)->failure(step->kernel, status, &work.fault) : OK;
}

static Status run_observed_step(ingot_context *context, const BoundStage *stage,
                                const BoundStep *step) {
    StepTiming timing = {step->kernel->step, (int)(stage - context->stages),
                         (int)(step - stage->steps.items), .flops = step->flops,
                         .threads = step->job.threads};
    timing.start_ns = now_ns();
    TRY(run_step(context, step));
    timing.end_ns = now_ns();
    context->observer(context->observer_user, &timing);
    return OK;
}

static Status run_steps(ingot_context *context, const BoundStage *stage) {
    if (stage->threads > 1)
        TRY(team_begin(&context->team, context->thread_group, stage->threads, context->threads));
    EACH (step, stage->steps) {
        if (step->job.items <= 0)
            continue;
        TRY(poll_cancelled(context));
        TRY(context->observer ? run_observed_step(context, stage, step) : run_step(context, step));
    }
    return OK;
}

static Status leave_stage(ingot_context *context, const BoundStage *stage, uint32_t *out_next) {
    const PlanStage *plan = stage->plan;
    int64_t *values = context->sizes.values;
    for (int i = 0; i < plan->assignments.count; i++)
        values[plan->assignments.items[i].variable] = stage->assigned[i];
    for (int i = 0; i < plan->reads.count; i++) {
        const Buffer *buffer = context->buffers[plan->reads.items[i].buffer];
        int64_t offset = stage->read_offsets[i];
        if (offset < 0 || offset >= buffer->room / (int64_t)sizeof offset)
            return fail(INGOT_ERROR_INVALID_MODEL,
                        "the plan is inconsistent: a size is read from beyond its buffer");
        memcpy(&values[plan->reads.items[i].variable],
               buffer->address + (size_t)offset * sizeof offset, sizeof offset);
    }
    if (stage->condition.computed.count)
        TRY(size_values_evaluate(&context->sizes, &stage->condition));
    *out_next = values[plan->condition] ? plan->next : plan->otherwise;
    return OK;
}

/* Leaves a stage and sizes the next, which is NULL at the end of the run. */
static inline Status advance(ingot_context *context, BoundStage **stage) {
    uint32_t next = STAGE_END;
    TRY(leave_stage(context, *stage, &next));
    if (next == STAGE_END) {
        *stage = NULL;
        return OK;
    }
    if (context->observer && next <= *stage - context->stages)
        context->observer(context->observer_user, &(StepTiming){.end_ns = now_ns()});
    *stage = &context->stages[next];
    TRY(poll_cancelled(context));
    return stage_size(context, *stage);
}

/* The first stage has been sized. */
static Status run_stages(ingot_context *context) {
    for (BoundStage *stage = context->stages; stage;) {
        TRY(stage_attach(context, stage));
        TRY(run_steps(context, stage));
        TRY(advance(context, &stage));
    }
    return OK;
}

static inline Status check_count(const char *side, const ingot_tensor *tensors, size_t count,
                                 int wanted) {
    if (count == (size_t)wanted && (tensors || !count))
        return OK;
    return fail(INGOT_ERROR_INPUT, "the model has %d %s%s, but the call has %zu", wanted, side,
                wanted == 1 ? "" : "s", tensors ? count : 0);
}

/* Everything that follows from the inputs' shapes. */
static inline Status begin(ingot_context *context, const ingot_tensor *inputs, size_t count) {
    context->steady = false;
    TRY(check_count("input", inputs, count, context->given_inputs));
    TRY(ports_size_inputs(context, inputs));
    EACH (id, context->sizes.set_by_stages)
        context->sizes.values[*id] = 0;
    TRY(stage_size(context, context->stages));
    return context->outputs_sized ? OK : ports_size_outputs(context);
}

static inline Status run_without_traps(ingot_context *context) {
    uint64_t mode = float_mode();
    if (mode != without_traps(mode))
        set_float_mode(without_traps(mode));
    Status status = run_stages(context);
    enter_float_mode(mode);
    if (context->team)
        team_end(context->team);
    return status;
}

/* The file may change during the run, so it is checked again afterwards, and that error wins. */
__attribute__((noinline)) static Status run_watching_file(ingot_context *context) {
    TRY(model_check_file(context->model, !context->steady));
    Status status = run_without_traps(context);
    Status change = model_check_file(context->model, !context->steady || !context->real_time);
    if (change)
        ingot_error_free(status);
    return change ? change : status;
}

static inline Status execute(ingot_context *context) {
    return context->mapped ? run_watching_file(context) : run_without_traps(context);
}

/* A cancellation during the last step still counts, so that it leaves the states alone. */
static inline Status commit(ingot_context *context) {
    if (context->plan->states.count) {
        TRY(poll_cancelled(context));
        states_advance(context);
    }
    context->finished_runs++;
    return OK;
}

ingot_error *ingot_run(ingot_context *context, const ingot_tensor *inputs, size_t input_count,
                       ingot_tensor *outputs, size_t output_count) {
    atomic_store_explicit(&context->cancelled, false, memory_order_relaxed);
    TRY(check_count("output", outputs, output_count, context->given_outputs));
    TRY(check_count("input", inputs, input_count, context->given_inputs));
    if (context->steady && ports_repeat(context, inputs, outputs)) {
        TRY(execute(context));
        return commit(context);
    }

    TRY(begin(context, inputs, input_count));
    if (context->strings.used_slots)
        string_table_restart(&context->strings);
    EACH (slab, context->transient)
        slab_begin_run(*slab);
    TRY(ports_attach(context, inputs, outputs));
    TRY(execute(context));
    TRY(ports_deliver(context, outputs));
    EACH (slab, context->transient)
        slab_trim(*slab);
    context->steady = !context->sizes.set_by_stages.count && !context->strings.used_slots &&
                      ports_stayed_in_place(context);
    return commit(context);
}

ingot_error *ingot_prepare(ingot_context *context, const ingot_tensor *inputs, size_t input_count,
                           ingot_tensor *outputs, size_t output_count) {
    TRY(check_count("output", outputs, output_count, context->given_outputs));
    TRY(begin(context, inputs, input_count));
    for (size_t i = 0; i < output_count; i++) {
        const BoundPort *port = &context->outputs[i];
        outputs[i] = (ingot_tensor){NULL, port->foreseen ? (size_t)port->bytes : 0,
                                    port->foreseen ? port->shape : NULL, port->rank, port->dtype};
    }
    return OK;
}

/* Without reads, the way through the stages can be followed without running them. */
static Status follow_stages(ingot_context *context, int64_t *out_bytes) {
    for (BoundStage *stage = context->stages; stage;) {
        *out_bytes = larger(*out_bytes, stage->workspace_bytes);
        if (stage->plan->reads.count)
            return fail(INGOT_ERROR_UNSUPPORTED,
                        "the size of this model's workspace depends on its inputs' data");
        TRY(advance(context, &stage));
    }
    return OK;
}

ingot_error *ingot_workspace_size(ingot_context *context, const ingot_tensor *inputs,
                                  size_t input_count, size_t *out_bytes) {
    int64_t bytes = 0;
    atomic_store_explicit(&context->cancelled, false, memory_order_relaxed);
    TRY(begin(context, inputs, input_count));
    TRY(follow_stages(context, &bytes));
    *out_bytes = (size_t)bytes + MEMORY_ALIGNMENT;
    return OK;
}
