#include "runtime/bind/launch.h"

#include "model/step_args.h"
#include "runtime/bind/custom_step.h"

#include <inttypes.h>
#include <string.h>

static void use_tiled(Arena *arena, Launch *launch, LibraryKernel kernel) {
    launch->tiled = kernel;
    launch->kernel = kernel.run;
    launch->tiling.tiling_data = arena_alloc(arena, kernel.tiling_bytes, 1);
}

void launch_create(ingot_context *context, Launch *launch, const PlanStep *step) {
    Arena *arena = &context->arena;
    int count = step_operand_count(step);
    *launch = (Launch){step, .operand_count = count, .operands = NEW(arena, Operand, count),
                       .params = NEW(arena, int64_t, step->params.count)};
    ingot_tensor_desc *descs = NEW(arena, ingot_tensor_desc, count);
    for (int i = 0; i < count; i++) {
        Operand *operand = &launch->operands[i];
        int rank = step_operand(step, i)->shape.count;
        operand->shape = NEW(arena, int64_t, 2 * rank);
        operand->strides = operand->shape + rank;
        descs[i] = (ingot_tensor_desc){step_operand(step, i)->dtype, rank, operand->shape,
                                       operand->strides};
    }
    launch->tiling = (ingot_tiling){
        .op_type = step->label,
        .inputs = descs,
        .outputs = descs + step->inputs.count,
        .input_count = step->inputs.count,
        .output_count = step->outputs.count,
        .params = launch->params,
        .param_count = step->params.count,
        .tiling_data = launch->params,
    };
    launch->slices[SLICE_NON_TAIL] = launch->slices[SLICE_TAIL] = launch;
    if (step->kind == STEP_CUSTOM) {
        custom_step_create(context, launch);
    } else if (step->kind == STEP_BUILTIN) {
        const Builtin *builtin = builtin_find(step->kernel);
        launch->tiling.op_type = builtin->name;
        use_tiled(arena, launch,
                  (LibraryKernel){builtin->tile, builtin->run, builtin->tiling_bytes});
    } else if (step->kind == STEP_LIBRARY) {
        use_tiled(arena, launch, *context->model->library->kernels[step->kernel]);
    } else if (step->kind == STEP_GENERATED &&
               step->kernel < context->model->generated->kernel_count) {
        launch->kernel = context->model->generated->kernels[step->kernel];
    }
    launch->members = step->members.count ? NEW(arena, Launch, step->members.count) : NULL;
    for (int i = 0; i < step->members.count; i++)
        launch_create(context, &launch->members[i], &step->members.items[i]);
}

void launch_lay_out(ingot_context *context, Launch *launch, Arena *temporary) {
    ArgsLayout layout = step_layout(temporary, launch->step);
    layout.slots.items = COPY(&context->arena, ArgSlot, layout.slots.items, layout.slots.count);
    layout.slots.capacity = layout.slots.count;
    launch->layout = layout;
    int64_t own_bytes = launch->custom ? (int64_t)launch->custom->op->args_bytes : 0;
    launch->block_bytes =
        launch->slots_offset + (size_t)round_up(larger((int64_t)layout.bytes, own_bytes), 32);
}

const void *launch_arguments(const Launch *launch, const uint8_t *block) {
    return launch->custom && launch->step->kernel == 0 ? block : block + launch->slots_offset;
}

static Status measure_operand(const int64_t *values, const PlanOperand *plan, bool generated,
                              Operand *operand) {
    int64_t first = values[plan->offset], lowest = first, highest = first, elements = 1;
    bool fits = true, empty = false;
    for (int axis = 0; axis < plan->shape.count; axis++) {
        int64_t size = operand->shape[axis] = values[plan->shape.items[axis]];
        int64_t stride = operand->strides[axis] = values[plan->strides.items[axis]];
        if (size < 0)
            return fail(INGOT_ERROR_INPUT,
                        "with these inputs a tensor would have the size %" PRId64 " along axis %d",
                        size, axis);
        int64_t span, *edge = stride < 0 ? &lowest : &highest;
        fits = fits && checked_mul(size - 1, stride, &span) && checked_add(*edge, span, edge) &&
               checked_mul(elements, size, &elements);
        empty |= size == 0;
    }
    operand->offset = operand->end = 0;
    int64_t width = dtype_size(plan->dtype);
    /* Generated code may reach back from an empty tail to the elements before it. */
    if (empty && generated && !checked_mul(first, width, &operand->offset))
        return sizes_overflow();
    if (empty || plan->dtype == INGOT_UNDEFINED)
        return OK;
    if (!fits || highest == INT64_MAX || !checked_mul(highest + 1, width, &operand->end))
        return sizes_overflow();
    if (lowest < 0)
        return fail(INGOT_ERROR_INVALID_MODEL,
                    "the plan is inconsistent: a tensor starts before its buffer");
    operand->offset = first * width;
    return OK;
}

Status launch_measure(const ingot_context *context, Launch *launch) {
    const PlanStep *step = launch->step;
    const int64_t *values = context->sizes.values;
    for (int i = 0; i < launch->operand_count; i++)
        TRY_IN(measure_operand(values, step_operand(step, i),
                               step->kind == STEP_GENERATED || step->kind == STEP_LIBRARY,
                               &launch->operands[i]),
               "%s", step_source(step, 0));
    for (int i = 0; i < step->params.count; i++)
        launch->params[i] = values[step->params.items[i]];
    for (int i = 0; i < step->members.count; i++)
        TRY(launch_measure(context, &launch->members[i]));
    return OK;
}

Status launch_tile(const ingot_context *context, Launch *launch) {
    const PlanStep *step = launch->step;
    ingot_tiling *tiling = &launch->tiling;
    if (launch->custom)
        return custom_step_tile(launch);
    if (!launch->tiled.tile) {
        tiling->block_dim = context->sizes.values[step->items];
        tiling->scratch_bytes = context->sizes.values[step->scratch_bytes];
        tiling->cost = context->sizes.values[step->cost];
        return OK;
    }
    tiling->block_dim = 1;
    tiling->tiling_key = tiling->scratch_bytes = tiling->cost = 0;
    memset(tiling->tiling_data, 0, launch->tiled.tiling_bytes);
    const char *problem = launch->tiled.tile(tiling);
    return problem ? fail(INGOT_ERROR_RUN, "%s: %s", step_source(step, 0), problem) : OK;
}

static Status find_service(const ingot_context *context, const Launch *launch, ArgEntry entry,
                           const void **out) {
    const ingot_tiling *tiling = &launch->tiling;
    const void *fields[] = {tiling, tiling->tiling_data, &tiling->tiling_key, &tiling->block_dim};
    switch (entry.kind) {
    case ARG_TILING: *out = tiling->tiling_data; return OK;
    case ARG_SLICE_TILING: *out = launch->slices[entry.index]->tiling.tiling_data; return OK;
    case ARG_CONTEXT: *out = fields[entry.index - CONTEXT_WHOLE]; return OK;
    case ARG_OP_TYPE: *out = tiling->op_type; return OK;
    default: return context_find_address(context, entry, out);
    }
}

Status launch_fill(const ingot_context *context, const Launch *launch, uint8_t *block) {
    block += launch->slots_offset;
    EACH (slot, launch->layout.slots) {
        const Launch *owner = launch_for_slot(launch, slot);
        uint64_t word = slot->value;
        const void *address = NULL;
        switch (slot->kind) {
        case SLOT_VALUE: break;
        case SLOT_WITHIN: word = (uintptr_t)(block + slot->value); break;
        case SLOT_TENSOR: word = (uintptr_t)operand_address(&owner->operands[slot->tensor]); break;
        case SLOT_DIM: word = (uint64_t)owner->operands[slot->tensor].shape[slot->value]; break;
        case SLOT_SERVICE:
            TRY_IN(find_service(context, owner, slot->entry, &address), "%s",
                   step_source(owner->step, 0));
            word = (uintptr_t)address;
        }
        if (slot->bytes == sizeof word)
            memcpy(block + slot->offset, &word, sizeof word);
        else
            memcpy(block + slot->offset, &word, sizeof(uint32_t));
    }
    return OK;
}

const char *step_source(const PlanStep *step, int32_t index) {
    if (step->sources.count == 0)
        return *step->label ? step->label : "a step";
    return step->sources.items[index > 0 && index < step->sources.count ? index : 0];
}

Status step_failure(const PlanStep *step, int32_t status, const ingot_fault *fault) {
    const char *source = step_source(step, fault->source);
    if (status == INGOT_KERNEL_BAD_INDEX)
        return fail(INGOT_ERROR_RUN, "%s: index %" PRId64 " is out of range for size %" PRId64,
                    source, fault->index, fault->limit);
    const char *fallback = status == INGOT_KERNEL_INVALID   ? "it refused its data"
                           : status == INGOT_KERNEL_TIMEOUT ? "it ran out of time"
                                                            : "it failed";
    return fail(INGOT_ERROR_RUN, "%s: %s", source, fault->message ? fault->message : fallback);
}
