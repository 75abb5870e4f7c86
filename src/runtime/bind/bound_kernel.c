#include "runtime/bind/bound_kernel.h"

#include "model/step_args.h"
#include "model/step_format.h"
#include "runtime/step_class.h"

#include <inttypes.h>
#include <string.h>

void bound_kernel_create(ingot_context *context, BoundKernel *bound, const PlanStep *step) {
    Arena *arena = &context->arena;
    int count = step_operand_count(step);
    *bound =
        (BoundKernel){step, .operand_count = count, .operands = NEW(arena, BoundOperand, count),
                      .params = NEW(arena, int64_t, step->params.count)};
    ingot_tensor_desc *descs = NEW(arena, ingot_tensor_desc, count);
    for (int i = 0; i < count; i++) {
        BoundOperand *operand = &bound->operands[i];
        int rank = step_operand(step, i)->shape.count;
        operand->shape = NEW(arena, int64_t, 2 * rank);
        operand->strides = operand->shape + rank;
        descs[i] = (ingot_tensor_desc){step_operand(step, i)->dtype, rank, operand->shape,
                                       operand->strides};
    }
    bound->tiling = (ingot_tiling){
        .op_type = step->label,
        .inputs = descs,
        .outputs = descs + step->inputs.count,
        .input_count = step->inputs.count,
        .output_count = step->outputs.count,
        .params = bound->params,
        .param_count = step->params.count,

    };
    bound->by_slice_kind[SLICE_NON_TAIL] = bound->by_slice_kind[SLICE_TAIL] = bound;
    bound->members = step->members.count ? NEW(arena, BoundKernel, step->members.count) : NULL;
    for (int i = 0; i < step->members.count; i++)
        bound_kernel_create(context, &bound->members[i], &step->members.items[i]);
    step_class(step)->create(context, bound);
}

size_t bound_kernel_lay_out(ingot_context *context, BoundKernel *bound) {
    bound->layout = step_layout(context->temporary, bound->step);
    MOVE_LIST(&context->arena, bound->layout.slots);
    int64_t bytes = larger((int64_t)bound->layout.bytes, (int64_t)bound->slots_bytes);
    bound->slots_bytes = (size_t)round_up(bytes, 32);
    return bound->slots_offset + bound->slots_bytes;
}

static Status measure_operand(const int64_t *values, const PlanOperand *plan, bool embedded,
                              BoundOperand *operand) {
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
    /* Compiled loops may use an empty tensor's address to reach the elements before it. */
    if (empty && embedded && !checked_mul(first, width, &operand->offset))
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

Status bound_kernel_measure(const ingot_context *context, BoundKernel *bound) {
    const PlanStep *step = bound->step;
    const int64_t *values = context->sizes.values;
    for (int i = 0; i < bound->operand_count; i++)
        TRY_IN(measure_operand(values, step_operand(step, i), step_format(step)->embedded,
                               &bound->operands[i]),
               "%s", step_source(step, 0));
    for (int i = 0; i < step->params.count; i++)
        bound->params[i] = values[step->params.items[i]];
    for (int i = 0; i < step->members.count; i++)
        TRY(bound_kernel_measure(context, &bound->members[i]));
    return OK;
}

static Status find_service(const ingot_context *context, const BoundKernel *bound, ArgEntry entry,
                           const void **out) {
    const ingot_tiling *tiling = &bound->tiling;
    const void *fields[] = {tiling, tiling->tiling_data, &tiling->tiling_key, &tiling->block_dim};
    switch (entry.kind) {
    case ARG_TILING: *out = tiling->tiling_data; return OK;
    case ARG_SLICE_TILING: *out = bound->by_slice_kind[entry.index]->tiling.tiling_data; return OK;
    case ARG_CONTEXT: *out = fields[entry.index - CONTEXT_WHOLE]; return OK;
    case ARG_OP_TYPE: *out = tiling->op_type; return OK;
    default: return context_find_address(context, entry, out);
    }
}

Status bound_kernel_fill(const ingot_context *context, const BoundKernel *bound, uint8_t *block) {
    block += bound->slots_offset;
    EACH (slot, bound->layout.slots) {
        const BoundKernel *owner = slot_owner(bound, slot);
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
