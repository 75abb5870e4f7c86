/* The part of binding that depends on the plan alone. */
#include "model/schema.h"
#include "runtime/bind/stage.h"
#include "runtime/step_class.h"

typedef struct {
    ingot_context *context;
    Arena *arena;
    BoundStage *stage;
    BufferUse **uses;   /* by buffer */
    BoundStage **users; /* by buffer: the stage that its entry in `uses` belongs to */
} Creation;

static BufferUse *use_of(Creation *c, uint32_t buffer) {
    if (c->users[buffer] == c->stage)
        return c->uses[buffer];
    BufferUse *use = c->uses[buffer] = NEW(c->arena, BufferUse, 1);
    c->users[buffer] = c->stage;
    use->buffer = c->context->buffers[buffer];
    /* Until it is patched, any address will do that offsets can be added to. */
    use->address = use->buffer ? use->buffer->address : c->context->workspace;
    if (!use->buffer)
        PUSH(c->arena, c->stage->locals, use);
    else if (c->context->plan->buffers.items[buffer].kind == BUFFER_CONSTANT)
        PUSH(c->arena, c->stage->constants, use);
    else
        PUSH(c->arena, c->stage->movable, use);
    return use;
}

static void link_operands(Creation *c, BoundKernel *bound) {
    for (int i = 0; i < bound->operand_count; i++) {
        const PlanOperand *operand = step_operand(bound->step, i);
        if (operand->dtype == INGOT_UNDEFINED)
            continue;
        BufferUse *use = use_of(c, operand->buffer);
        use->window |= operand->cut == OPERAND_WINDOWED;
        bound->operands[i].base = &use->address;
        PUSH(c->arena, use->operands, &bound->operands[i]);
    }
    for (int i = 0; i < bound->step->members.count; i++)
        link_operands(c, &bound->members[i]);
}

static void add_patches(Creation *c, BoundStep *step) {
    uint8_t *slots = step->block + step->kernel->slots_offset;
    EACH (slot, step->kernel->layout.slots) {
        const BoundKernel *owner = slot_owner(step->kernel, slot);
        if (slot->kind == SLOT_TENSOR && owner->operands[slot->tensor].base) {
            BufferUse *use = use_of(c, step_operand(owner->step, slot->tensor)->buffer);
            PUSH(c->arena, use->patches,
                 (Patch){slots + slot->offset, &owner->operands[slot->tensor]});
        }
    }
}

static BoundStep *add_step(Creation *c, BoundKernel *bound) {
    BoundStep *step = &c->stage->steps.items[c->stage->steps.count++];
    step->kernel = bound;
    step->job.services = &c->context->services;
    step->block = NEW(c->arena, uint8_t, bound_kernel_lay_out(c->context, bound));
    if (bound->needs_refresh)
        PUSH(c->arena, c->stage->refreshing, step);
    else
        add_patches(c, step);
    return step;
}

static void create_step(Creation *c, const PlanStep *plan) {
    BoundKernel *bound = NEW(c->arena, BoundKernel, 1);
    bound_kernel_create(c->context, bound, plan);
    link_operands(c, bound);
    BoundStep *step = add_step(c, bound);
    step->depends = size_values_depends(&c->context->sizes, &step_type, plan);
    step->members = sliced_members(plan);
    for (int i = 0; i < step->members; i++)
        add_step(c, &bound->members[i]);
}

static void create_claims(Creation *c) {
    Placed *placed = NEW(c->arena, Placed, c->stage->plan->claims.count);
    int count = 0;
    EACH (claim, c->stage->plan->claims) {
        BufferUse *use = use_of(c, claim->buffer);
        PUSH(c->arena, use->claims, claim->bytes);
        if (!use->buffer) {
            use->placed[BY_PLAN] = &placed[count++];
            *use->placed[BY_PLAN] = (Placed){claim->first_step, claim->last_step, .bytes = -1};
        }
    }
    c->stage->placers[BY_PLAN] = placer_create(c->arena, placed, count);
}

static void note_uses(Creation *c, const PlanStep *step, uint32_t position) {
    for (int i = 0; i < step_operand_count(step); i++) {
        const PlanOperand *operand = step_operand(step, i);
        Placed *placed = operand->dtype == INGOT_UNDEFINED
                             ? NULL
                             : use_of(c, operand->buffer)->placed[BY_MEMBER];
        if (placed) {
            placed->first_step = (uint32_t)smaller(placed->first_step, position);
            placed->last_step = position;
        }
    }
    for (int i = 0; !sliced_members(step) && i < step->members.count; i++)
        note_uses(c, &step->members.items[i], position);
}

static void place_by_member(Creation *c) {
    BoundStage *stage = c->stage;
    const uint32_t end = (uint32_t)stage->steps.count;
    Placed *placed = NEW(c->arena, Placed, stage->locals.count);
    for (int i = 0; i < stage->locals.count; i++) {
        placed[i] = (Placed){end, end, .bytes = -1};
        stage->locals.items[i]->placed[BY_MEMBER] = &placed[i];
    }
    for (uint32_t i = 0; i < end; i++)
        note_uses(c, stage->steps.items[i].kernel->step, i);
    stage->placers[BY_MEMBER] = placer_create(c->arena, placed, stage->locals.count);
}

static void create_stage(Creation *c, const PlanStage *plan) {
    BoundStage *stage = c->stage;
    SizeValues *sizes = &c->context->sizes;
    stage->plan = plan;
    stage->condition = size_values_gather(c->arena, sizes, &size_id_type, &plan->condition);

    /* What the exit sets, and its condition, are no reason to bind again. */
    PlanStage body = {.checks = plan->checks, .claims = plan->claims, .steps = plan->steps};
    EACH (assignment, plan->assignments)
        PUSH(c->context->temporary, body.assignments,
             (PlanAssignment){assignment->value, assignment->value});
    EACH (read, plan->reads)
        PUSH(c->context->temporary, body.assignments, (PlanAssignment){read->offset, read->offset});
    stage->formula = size_values_gather(c->arena, sizes, &stage_type, &body);
    stage->bound_with = NEW(c->arena, int64_t, stage->formula.variables.count);
    stage->assigned = NEW(c->arena, int64_t, plan->assignments.count);
    stage->read_offsets = NEW(c->arena, int64_t, plan->reads.count);

    create_claims(c);
    EACH (step, plan->steps)
        stage->steps.capacity += 1 + sliced_members(step);
    stage->steps.items = NEW(c->arena, BoundStep, stage->steps.capacity);
    for (int i = 0; i < plan->steps.count; i++) {
        create_step(c, &plan->steps.items[i]);
        if (i % 16 == 15)
            arena_release(c->context->temporary);
    }
    if (stage->steps.count > plan->steps.count)
        place_by_member(c);
}

void stages_create(ingot_context *context) {
    const Plan *plan = context->plan;
    Arena *arena = &context->arena;
    context->temporary = arena_child(arena);
    Creation c = {context, arena, .uses = NEW(arena, BufferUse *, plan->buffers.count),
                  .users = NEW(arena, BoundStage *, plan->buffers.count)};
    context->stages = NEW(arena, BoundStage, plan->stages.count);
    for (int i = 0; i < plan->stages.count; i++) {
        c.stage = &context->stages[i];
        create_stage(&c, &plan->stages.items[i]);
        arena_release(context->temporary);
    }
}
