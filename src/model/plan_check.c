/* The rules of plan.h, checked on every plan that is written or read. */
#include "model/schema.h"
#include "model/sizes.h"
#include "model/step_format.h"

#include <string.h>

typedef struct {
    Arena *arena;
    const Plan *plan;
    bool *set_by_input;       /* per size */
    const PlanClaim **claims; /* per buffer: the current stage's */
} Checker;

static void require(const Checker *c, bool condition, const char *problem) {
    if (!condition)
        arena_fail(c->arena, INGOT_ERROR_INVALID_MODEL, "the plan is inconsistent: %s", problem);
}

static void require_known(const Checker *c, bool known, const char *what) {
    if (!known)
        arena_fail(c->arena, INGOT_ERROR_UNSUPPORTED,
                   "the plan has %s that this release does not know; upgrade Ingot", what);
}

static bool within(uint32_t index, int count) {
    return index < (uint32_t)count;
}

static void check_size_id(void *checker, const void *id) {
    const Checker *c = checker;
    require(c, within(*(const SizeId *)id, c->plan->sizes.count), "a size does not exist");
}

static void check_buffer_id(void *checker, const void *id) {
    const Checker *c = checker;
    require(c, within(*(const uint32_t *)id, c->plan->buffers.count), "a buffer does not exist");
}

static BufferKind kind_of(const Checker *c, uint32_t buffer) {
    check_buffer_id((void *)c, &buffer);
    return c->plan->buffers.items[buffer].kind;
}

static void check_sizes(const Checker *c) {
    for (int i = 0; i < c->plan->sizes.count; i++) {
        const PlanSize *size = &c->plan->sizes.items[i];
        require_known(c, size->op <= SIZE_SLICE, "an operation on sizes");
        const SizeId operands[] = {size->a, size->b, size->c};
        for (int k = 0; k < size_operand_count(size->op); k++)
            require(c, within(operands[k], i), "a size depends on a later one");
    }
}

static void check_buffers(const Checker *c, int blob_count) {
    for (int i = 0; i < c->plan->buffers.count; i++) {
        PlanBuffer buffer = c->plan->buffers.items[i];
        require_known(c, buffer.kind <= BUFFER_CELL, "a kind of buffer");
        if (buffer.kind == BUFFER_CONSTANT)
            require(c, within(buffer.index, blob_count), "a constant has no blob");
        if (buffer.kind == BUFFER_INPUT)
            require(c, within(buffer.index, c->plan->inputs.count), "a buffer has no input");
        if (buffer.kind == BUFFER_OUTPUT)
            require(c, within(buffer.index, c->plan->outputs.count), "a buffer has no output");
    }
}

static void check_port(const Checker *c, const PlanPort *port) {
    require_known(c, dtype_size(port->dtype) > 0, "a data type");
    require(c, port->shape.count <= INGOT_MAX_RANK, "a port's rank is too high");
    require(c, port->dim_names.count == 0 || port->dim_names.count == port->shape.count,
            "a port's axes and their names differ in number");
    require(c, port->rank.count <= 1, "a port has several ranks");
    require(c, kind_of(c, port->buffer) != BUFFER_LOCAL, "a port's buffer is local");
}

static void check_ports(const Checker *c) {
    EACH (port, c->plan->inputs) {
        check_port(c, port);
        require(c, !port->rank.count, "an input's rank varies");
        require(c, port->fixed == NOT_FIXED || kind_of(c, port->fixed) == BUFFER_CONSTANT,
                "an input's fixed value is no constant");
        EACH (id, port->shape) {
            SizeOp op = c->plan->sizes.items[*id].op;
            require(c, op == SIZE_CONSTANT || (op == SIZE_VARIABLE && port->fixed == NOT_FIXED),
                    "an input's size is computed");
            c->set_by_input[*id] = true;
        }
    }
    EACH (port, c->plan->outputs)
        check_port(c, port);
}

/* Of the inputs, only a state that is appended to where it stays. */
static bool is_writable(const Checker *c, PlanBuffer buffer) {
    if (buffer.kind != BUFFER_INPUT)
        return buffer.kind != BUFFER_CONSTANT;
    int index = (int)buffer.index - plan_given_inputs(c->plan);
    return index >= 0 && c->plan->states.items[index].stays.count;
}

static void check_operand(const Checker *c, const PlanOperand *operand, bool written,
                          uint32_t position) {
    require(c, operand->shape.count <= INGOT_MAX_RANK, "an operand's rank is too high");
    require(c, operand->strides.count == operand->shape.count,
            "an operand's sizes and strides differ in number");
    require_known(c, operand->cut <= OPERAND_WINDOWED, "a way of slicing");
    require(c,
            !operand->cut || (within(operand->cut_axis, operand->shape.count) &&
                              operand->dtype != INGOT_UNDEFINED),
            "an operand is cut along an axis that it does not have");
    if (operand->dtype == INGOT_UNDEFINED)
        return;
    require_known(c, dtype_size(operand->dtype) > 0, "a data type");
    BufferKind kind = kind_of(c, operand->buffer);
    require(c, !written || is_writable(c, c->plan->buffers.items[operand->buffer]),
            "a step writes to an input or a constant");
    require(c, operand->cut != OPERAND_WINDOWED || kind == BUFFER_LOCAL, "a window is not local");
    const PlanClaim *claim = c->claims[operand->buffer];
    require(c,
            kind != BUFFER_LOCAL ||
                (claim && claim->first_step <= position && position <= claim->last_step),
            "a step uses a local buffer outside its lifetime");
}

static void check_custom(const Checker *c, const PlanStep *step) {
    const PlanCustom *custom = &step->custom;
    require(c,
            tensors_in(custom->inputs) == step->inputs.count &&
                tensors_in(custom->outputs) <= step->outputs.count,
            "a custom step's ports do not match its operands");
    for (int i = 0; i < step_operand_count(step); i++)
        require(c, step_operand(step, i)->dtype != INGOT_UNDEFINED,
                "a custom step lacks an operand");
    EACH (attribute, custom->attributes)
        require_known(c, dtype_size(attribute->dtype) > 0, "a data type");
}

static void check_step(const Checker *c, const PlanStep *step, uint32_t position) {
    require_known(c, step->kind < COUNT(step_formats), "a kind of step");
    const StepFormat *format = step_format(step);
    require(c, step->args_format, "a step has no args format");
    require(c, !format->fixed_format || strcmp(step->args_format, format->args_format) == 0,
            "a step has other arguments than its kind takes");
    if (step->kind == STEP_CUSTOM)
        check_custom(c, step);
    if (step->kind == STEP_SLICED)
        require(c, step->members.count && !step_operand_count(step),
                "a sliced step has arguments, or no members");
    EACH (operand, step->inputs)
        check_operand(c, operand, false, position);
    EACH (operand, step->outputs)
        check_operand(c, operand, true, position);
    EACH (member, step->members) {
        require(c,
                !member->members.count && member->kind < COUNT(step_formats) &&
                    (format->member_kinds & KIND_BIT(member->kind)),
                "a step has a member of the wrong kind");
        check_step(c, member, position);
    }
}

static void check_assigned(const Checker *c, SizeId id) {
    require(c, c->plan->sizes.items[id].op == SIZE_VARIABLE && !c->set_by_input[id],
            "a stage sets a size that is not its to set");
}

static void check_stage(const Checker *c, const PlanStage *stage) {
    EACH (claim, stage->claims) {
        BufferKind kind = kind_of(c, claim->buffer);
        require(c, kind != BUFFER_INPUT && kind != BUFFER_CONSTANT,
                "a stage claims an input or a constant");
        require(c,
                kind != BUFFER_LOCAL ||
                    (!c->claims[claim->buffer] && claim->first_step <= claim->last_step &&
                     within(claim->last_step, stage->steps.count)),
                "a local buffer has no proper lifetime");
        c->claims[claim->buffer] = claim;
    }
    for (int i = 0; i < stage->steps.count; i++)
        check_step(c, &stage->steps.items[i], (uint32_t)i);
    EACH (claim, stage->claims)
        c->claims[claim->buffer] = NULL;

    EACH (assignment, stage->assignments)
        check_assigned(c, assignment->variable);
    EACH (read, stage->reads) {
        check_assigned(c, read->variable);
        require(c, kind_of(c, read->buffer) != BUFFER_LOCAL, "a size is read from a local buffer");
    }
    int stages = c->plan->stages.count;
    require(c,
            (stage->next == STAGE_END || within(stage->next, stages)) &&
                (stage->otherwise == STAGE_END || within(stage->otherwise, stages)),
            "a stage leads to one that does not exist");
}

void plan_check(Arena *arena, const Plan *plan, int blob_count) {
    Checker c = {arena, plan, NEW(arena, bool, plan->sizes.count),
                 NEW(arena, const PlanClaim *, plan->buffers.count)};
    require(&c, plan->stages.count > 0, "it has no stage");
    require(&c, plan->strings.count == 0 || plan->strings.items[0].size == 0,
            "its first string is not empty");
    record_visit(&plan_type, plan, &size_id_type, check_size_id, &c);
    record_visit(&plan_type, plan, &buffer_id_type, check_buffer_id, &c);
    check_sizes(&c);
    check_buffers(&c, blob_count);
    check_ports(&c);
    require(&c, plan_states_are_proper(plan), "a state does not match its ports");
    EACH (stage, plan->stages)
        check_stage(&c, stage);
}
