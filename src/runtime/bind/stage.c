#include "runtime/bind/stage.h"

#include "runtime/bind/slices.h"
#include "runtime/machine.h"
#include "runtime/step_class.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Two cache lines, since CPUs fetch them in pairs. */
enum { SCRATCH_ALIGNMENT = 128 };
static const int64_t largest_scratch = INT64_C(1) << 48;

static Status failed_check(const ingot_context *context, const PlanCheck *check) {
    char message[1024];
    size_t length = 0;
    int used = 0;
    for (const char *c = check->message; *c && length < sizeof message - 24; c++)
        if (c[0] == '{' && c[1] == '}' && used < check->values.count) {
            int64_t value = context->sizes.values[check->values.items[used++]];
            length += (size_t)sprintf(message + length, "%" PRId64, value);
            c++;
        } else {
            message[length++] = *c;
        }
    bool from_data = context->sizes.depends[check->condition] & SET_BY_STAGES;
    return fail(from_data ? INGOT_ERROR_RUN : INGOT_ERROR_INPUT, "%.*s", (int)length, message);
}

static void take_tiling(const ingot_context *context, BoundStep *step) {
    const BoundKernel *bound = step->kernel;
    step->job.items = bound->tiling.block_dim;
    step->job.cost = bound->tiling.cost;
    step->flops = context->sizes.values[bound->step->flops];
}

static Status tile_step(ingot_context *context, BoundStep *step) {
    BoundKernel *bound = step->kernel;
    TRY(step_class(bound->step)->tile(context, bound));
    take_tiling(context, step);
    step->stale = true;
    step->job.kernel = bound->run;
    step->job.args = step_class(bound->step)->arguments(bound, step->block);
    return bound_kernel_fill(context, bound, step->block);
}

static Status bind_step(ingot_context *context, BoundStep *step) {
    TRY(bound_kernel_measure(context, step->kernel));
    TRY(tile_step(context, step));
    for (int i = 0; i < step->members; i++) {
        BoundStep *member = step + 1 + i;
        if (slices_run_member(step->kernel, i, &member->job))
            take_tiling(context, member);
        else
            TRY(tile_step(context, member));
    }
    return OK;
}

static Status outside_buffer(void) {
    return fail(INGOT_ERROR_INVALID_MODEL,
                "the plan is inconsistent: a tensor reaches beyond its buffer");
}

static void measure_use(const ingot_context *context, BufferUse *use) {
    use->claimed = 0;
    EACH (bytes, use->claims)
        use->claimed = larger(use->claimed, context->sizes.values[*bytes]);
    use->needed = use->claimed;
    EACH (operand, use->operands)
        use->needed = larger(use->needed, (*operand)->end);
}

static Lifetimes lifetimes_in(const BoundStage *stage) {
    if (stage->steps.count == stage->plan->steps.count)
        return BY_PLAN;
    EACH (step, stage->steps)
        if (step->members && step->job.items > 0)
            return BY_PLAN;
    return BY_MEMBER;
}

static Status place_locals(ingot_context *context, BoundStage *stage) {
    const Lifetimes lifetimes = lifetimes_in(stage);
    bool resized = !stage->bound || lifetimes != stage->lifetimes;
    stage->lifetimes = lifetimes;
    EACH (local, stage->locals) {
        BufferUse *use = *local;
        measure_use(context, use);
        if (use->window)
            use->claimed = use->needed;
        if (use->needed > use->claimed)
            return outside_buffer();
        resized |= use->placed[lifetimes]->bytes != use->claimed;
        use->placed[lifetimes]->bytes = use->claimed;
    }
    if (resized) {
        stage->workspace = NULL;
        stage->local_bytes = placer_place(&stage->placers[lifetimes]);
    }
    return stage->local_bytes < 0 ? sizes_overflow() : OK;
}

static Status share_out(const ingot_context *context, BoundStage *stage) {
    int64_t shared_cost = 0, scratch = 0;
    stage->threads = 1;
    EACH (step, stage->steps) {
        TeamJob *job = &step->job;
        job->threads =
            context->threads > 1 ? threads_worth(job->items, job->cost, context->threads) : 1;
        stage->threads = (int)larger(stage->threads, job->threads);
        shared_cost += job->threads > 1 ? smaller(job->cost, INT32_MAX) : 0;
        scratch = larger(scratch, job->items > 0 ? step->kernel->tiling.scratch_bytes : 0);
    }
    if (scratch > largest_scratch)
        return sizes_overflow();
    if (!worth_waking(shared_cost))
        stage->threads = 1;
    scratch = scratch ? round_up(scratch + SLACK_BYTES, SCRATCH_ALIGNMENT) : 0;
    EACH (step, stage->steps) {
        step->job.threads = (int)smaller(step->job.threads, stage->threads);
        step->job.scratch_stride = scratch;
    }
    stage->workspace_bytes = stage->local_bytes + stage->threads * scratch;
    return OK;
}

static Status rebind(ingot_context *context, BoundStage *stage, Variables changed) {
    const PlanStage *plan = stage->plan;
    const int64_t *values = context->sizes.values;
    TRY(size_values_evaluate(&context->sizes, &stage->formula));
    EACH (check, plan->checks)
        if (!values[check->condition])
            return failed_check(context, check);
    EACH (step, stage->steps) {
        if (!stage->bound || (step->depends & changed))
            TRY(bind_step(context, step));
        step += step->members;
    }
    EACH (use, stage->movable)
        measure_use(context, *use);
    EACH (use, stage->constants) {
        measure_use(context, *use);
        if ((*use)->needed > (*use)->buffer->room)
            return outside_buffer();
    }
    TRY(place_locals(context, stage));
    for (int i = 0; i < plan->assignments.count; i++)
        stage->assigned[i] = values[plan->assignments.items[i].value];
    for (int i = 0; i < plan->reads.count; i++)
        stage->read_offsets[i] = values[plan->reads.items[i].offset];
    return share_out(context, stage);
}

Status stage_size(ingot_context *context, BoundStage *stage) {
    Variables changed = 0;
    for (int i = 0; i < stage->formula.variables.count; i++) {
        SizeId id = stage->formula.variables.items[i];
        if (stage->bound_with[i] != context->sizes.values[id]) {
            stage->bound_with[i] = context->sizes.values[id];
            changed |= context->sizes.depends[id];
        }
    }
    if (stage->bound && !changed)
        return OK;
    uint64_t mode = float_mode(); /* tiling functions may compute with floats too */
    enter_float_mode(without_traps(mode));
    Status status = rebind(context, stage, changed & ~SET_BY_STAGES);
    enter_float_mode(mode);
    stage->bound = !status;
    return status;
}

static void move_use(BufferUse *use, uint8_t *address) {
    use->address = address;
    EACH (patch, use->patches) {
        uint8_t *element = address + patch->operand->offset;
        memcpy(patch->slot, &element, sizeof element);
    }
}

static Status attach_workspace(ingot_context *context, BoundStage *stage) {
    if (stage->workspace_bytes > context->workspace_room)
        TRY(context_reserve_workspace(context, stage->workspace_bytes));
    stage->workspace = context->workspace;
    EACH (use, stage->locals) {
        uint8_t *address = stage->workspace + (*use)->placed[stage->lifetimes]->offset;
        if ((*use)->address != address)
            move_use(*use, address);
    }
    EACH (step, stage->steps)
        step->job.scratch = stage->workspace + stage->local_bytes;
    return OK;
}

static Status refresh(ingot_context *context, BoundStep *step) {
    if (step->job.items <= 0 && !step->members)
        return OK;
    Status status =
        step_class(step->kernel->step)->refresh(context, step->kernel, step->block, step->stale);
    step->stale = status != OK;
    return status;
}

Status stage_attach(ingot_context *context, BoundStage *stage) {
    if (stage->workspace != context->workspace || stage->workspace_bytes > context->workspace_room)
        TRY(attach_workspace(context, stage));
    slab_note_use(&context->own_workspace, stage->workspace_bytes);
    EACH (movable, stage->movable) {
        BufferUse *use = *movable;
        if (use->needed > use->buffer->room) {
            if (use->claimed < use->needed)
                return outside_buffer();
            TRY(buffer_grow(use->buffer, use->claimed));
        }
        slab_note_use(&use->buffer->own, use->needed);
        if (use->address != use->buffer->address)
            move_use(use, use->buffer->address);
    }
    EACH (step, stage->refreshing)
        TRY(refresh(context, *step));
    return OK;
}
