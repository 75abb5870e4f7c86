/* Turns a schedule into a plan: storages become buffers with lifetimes, and launches steps. */
#include "base/map.h"
#include "ir/custom.h"
#include "model/step_args.h"
#include "model/step_format.h"
#include "planner/size_table.h"
#include "planner/task.h"

#include <string.h>

/* Where a storage is used. */
typedef struct {
    bool used;
    uint32_t buffer;
    const Stage *stage;
    uint32_t first_step, last_step;
    int exact_uses; /* those for which a bool must be 0 or 1 */
} Lifetime;

typedef struct {
    Arena *arena;
    Plan *plan;
    Blobs *blobs;
    SizeTable sizes;
    Lifetime *lifetimes; /* by storage id */
    const Stage *stage;  /* NULL outside steps, so that what is touched there outlives its stage */
    uint32_t step;
    Map size_names; /* those that ports declare */
} Assembler;

static PlanBuffer buffer_for(Assembler *a, const Storage *storage) {
    switch (storage->kind) {
    case STORAGE_INPUT: return (PlanBuffer){BUFFER_INPUT, (uint32_t)storage->port};
    case STORAGE_OUTPUT: return (PlanBuffer){BUFFER_OUTPUT, (uint32_t)storage->port};
    case STORAGE_CONSTANT:
        PUSH(a->arena, *a->blobs, storage->blob);
        return (PlanBuffer){BUFFER_CONSTANT, (uint32_t)a->blobs->count - 1};
    default: return (PlanBuffer){storage->cell ? BUFFER_CELL : BUFFER_LOCAL};
    }
}

/* Notes a use by the current step, and returns the buffer. */
static uint32_t touch(Assembler *a, Storage *storage) {
    storage = storage_memory(storage);
    Lifetime *lifetime = &a->lifetimes[storage->id];
    if (!lifetime->used) {
        *lifetime = (Lifetime){true, (uint32_t)a->plan->buffers.count, a->stage, a->step};
        PUSH(a->arena, a->plan->buffers, buffer_for(a, storage));
    }
    lifetime->last_step = a->step;
    lifetime->exact_uses++;
    PlanBuffer *buffer = &a->plan->buffers.items[lifetime->buffer];
    if (buffer->kind == BUFFER_LOCAL && (!a->stage || lifetime->stage != a->stage))
        buffer->kind = BUFFER_CELL;
    return lifetime->buffer;
}

static PlanOperand operand_for(Assembler *a, const View *view) {
    if (!view->storage)
        return (PlanOperand){.dtype = INGOT_UNDEFINED};
    Shape shape = view->layout.shape;
    PlanOperand operand = {.buffer = touch(a, view->storage), .dtype = view->dtype};
    operand.cut = view->cut;
    operand.cut_axis = (uint32_t)view->cut_axis;
    operand.offset = size_id(&a->sizes, view->layout.offset);
    operand.shape = size_ids(&a->sizes, shape.dims, shape.rank);
    operand.strides = size_ids(&a->sizes, view->layout.strides, shape.rank);
    return operand;
}

static const char *format_for(Assembler *a, const Launch *launch, const PlanStep *step) {
    if (launch->custom)
        return launch->custom->launches.items[launch->kernel].args_format;
    bool is_super_kernel = step->members.count && !step_format(step)->fixed_format;
    return is_super_kernel ? super_kernel_format(a->arena, step) : step_format(step)->args_format;
}

static PlanStep step_for(Assembler *a, const Launch *launch) {
    PlanStep step = {.kind = launch->kind,
                     .kernel = launch->kernel,
                     .label = launch->label,
                     .slow_path = launch->slow_path};
    EACH (view, launch->inputs) {
        PUSH(a->arena, step.inputs, operand_for(a, view));
        if (launch->takes_any_byte)
            a->lifetimes[storage_memory(view->storage)->id].exact_uses--;
    }
    EACH (view, launch->outputs)
        PUSH(a->arena, step.outputs, operand_for(a, view));
    step.params = size_ids(&a->sizes, launch->params.items, launch->params.count);
    step.items = size_id(&a->sizes, launch->items);
    step.scratch_bytes = size_id(&a->sizes, launch->scratch_bytes);
    step.cost = size_id(&a->sizes, launch->cost);
    step.flops = size_id(&a->sizes, launch->flops);
    EACH (origin, launch->sources)
        PUSH(a->arena, step.sources, (*origin)->text);
    EACH (member, launch->members)
        PUSH(a->arena, step.members, step_for(a, member));
    step.rows = size_id(&a->sizes, launch->rows);
    step.slice_rows = size_id(&a->sizes, launch->slice_rows);
    if (launch->custom) {
        step.kernel = launch->custom->launches.items[launch->kernel].kernel;
        step.custom = launch->custom->plan;
        step.custom.launch = launch->kernel;
    }
    step.args_format = format_for(a, launch, &step);
    return step;
}

static uint32_t stage_index(const Stage *stage) {
    return stage ? (uint32_t)stage->index : STAGE_END;
}

static void add_exit(Assembler *a, const Stage *stage, PlanStage *out) {
    EACH (assignment, stage->assignments) {
        SizeId variable = size_id(&a->sizes, assignment->symbol);
        PUSH(a->arena, out->assignments,
             (PlanAssignment){variable, size_id(&a->sizes, assignment->value)});
    }
    EACH (read, stage->reads) {
        PlanRead planned = {size_id(&a->sizes, read->symbol), touch(a, read->storage)};
        planned.offset = size_id(&a->sizes, read->offset);
        PUSH(a->arena, out->reads, planned);
    }
    out->condition = size_id(&a->sizes, stage->condition);
    out->next = stage_index(stage->next);
    out->otherwise = stage_index(stage->otherwise);
}

static PlanStage stage_for(Assembler *a, const Stage *stage) {
    PlanStage out = {0};
    EACH (check, stage->checks) {
        PlanCheck planned = {size_id(&a->sizes, check->condition), check->message};
        planned.values = size_ids(&a->sizes, check->values.items, check->values.count);
        PUSH(a->arena, out.checks, planned);
    }
    a->stage = stage;
    EACH (task, stage->tasks) {
        EACH (launch, task->launches) {
            a->step = (uint32_t)out.steps.count;
            PUSH(a->arena, out.steps, step_for(a, launch));
        }
    }
    a->stage = NULL;
    add_exit(a, stage, &out);
    return out;
}

static void add_claims(Assembler *a, const Stage *stage, PlanStage *out) {
    EACH (each, stage->claims) {
        Storage *storage = *each;
        const Lifetime *lifetime = &a->lifetimes[storage_memory(storage)->id];
        if (!lifetime->used || storage->overwrites)
            continue;
        /* An empty tensor has no writer, so its only use may be in a later stage. */
        if (lifetime->stage != stage)
            touch(a, storage);
        Dim bytes = dim_mul(storage->elements, dim_of(dtype_size(storage->dtype)));
        PlanClaim claim = {lifetime->buffer, size_id(&a->sizes, bytes)};
        if (a->plan->buffers.items[claim.buffer].kind == BUFFER_LOCAL) {
            claim.first_step = lifetime->first_step;
            claim.last_step = lifetime->last_step;
        }
        PUSH(a->arena, out->claims, claim);
    }
}

/* The name of a port's size: the declared one, or that of an input's size that it equals. Names
 * that the compiler made up are not shown. */
static const char *size_name(Assembler *a, const char *declared, Dim size) {
    if (declared && *declared)
        return *map_slot(&a->size_names, declared, strlen(declared)) = (void *)declared;
    const char *text = dim_text(a->arena, size);
    const char *known = map_get(&a->size_names, text, strlen(text));
    return known ? known : "";
}

static PlanPort port_for(Assembler *a, const Port *port, const Value *value, const Dim *sizes,
                         Storage *storage) {
    PlanPort out = {port->name, port->onnx_type, port->part, value->dtype, .fixed = NOT_FIXED};
    out.shape = size_ids(&a->sizes, sizes, value->shape.rank);
    out.rank = size_ids(&a->sizes, port->rank, port->rank != NULL);
    out.buffer = touch(a, storage);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        Dim size = value->shape.dims[axis];
        const char *declared = port->dim_names ? port->dim_names[axis] : NULL;
        PUSH(a->arena, out.dim_names, dim_is_static(size) ? "" : size_name(a, declared, size));
    }
    return out;
}

static void add_ports(Assembler *a, const Schedule *schedule) {
    const Module *module = schedule->module;
    for (int i = 0; i < module->inputs.count; i++) {
        const Value *input = module->graph->inputs.items[i];
        PlanPort port =
            port_for(a, &module->inputs.items[i], input, input->shape.dims, schedule->inputs[i]);
        if (schedule->fixed_inputs[i])
            port.fixed = touch(a, schedule->fixed_inputs[i]);
        PUSH(a->arena, a->plan->inputs, port);
    }
    for (int i = 0; i < module->outputs.count; i++)
        PUSH(a->arena, a->plan->outputs,
             port_for(a, &module->outputs.items[i], module->graph->outputs.items[i],
                      schedule->output_sizes[i], schedule->outputs[i]));
    for (const State *state = schedule->states; state < schedule->states + module->state_count;
         state++) {
        SizeIds initial = size_ids(&a->sizes, state->initial.items, state->initial.count);
        SizeIds stays = size_ids(&a->sizes, &state->stays, state_may_stay(state));
        PUSH(a->arena, a->plan->states, {initial, state->capacity, (uint32_t)state->axis, stays});
    }
}

/* The one use that remains is the port's own. */
static void spare_bools_their_check(const Assembler *a, const Schedule *schedule) {
    for (int i = 0; i < a->plan->inputs.count - schedule->module->state_count; i++) {
        PlanPort *port = &a->plan->inputs.items[i];
        port->takes_any_byte =
            port->dtype == INGOT_BOOL && port->fixed == NOT_FIXED &&
            a->lifetimes[storage_memory(schedule->inputs[i])->id].exact_uses == 1;
    }
}

Plan *assemble_plan(Schedule *schedule, Blobs *blobs) {
    Arena *arena = schedule->arena;
    Plan *plan = NEW(arena, Plan, 1);
    Assembler a = {.arena = arena,
                   .plan = plan,
                   .blobs = blobs,
                   .size_names = {.arena = arena},
                   .sizes = size_table_make(arena, plan),
                   .lifetimes = NEW(arena, Lifetime, schedule->storages.count)};
    add_ports(&a, schedule);
    EACH (stage, schedule->stages)
        PUSH(arena, plan->stages, stage_for(&a, *stage));
    EACH (stage, schedule->stages)
        add_claims(&a, *stage, &plan->stages.items[(*stage)->index]);
    spare_bools_their_check(&a, schedule);
    EACH (text, schedule->module->strings)
        PUSH(arena, plan->strings, *text);
    EACH (entry, schedule->module->metadata)
        PUSH(arena, plan->metadata, *entry);
    return plan;
}
