#include "runtime/bind/state.h"

#include <inttypes.h>
#include <string.h>

static BoundPort *present_of(const ingot_context *context, int index) {
    return &context->outputs[context->given_outputs + index];
}

void ingot_context_reset_state(ingot_context *context) {
    if (context && context->has_history)
        context->has_history = context->inputs_sized = context->steady = false;
}

Status state_size(ingot_context *context, int index) {
    const BoundPort *port = past_of(context, index);
    const PlanState *state = &context->plan->states.items[index];
    int64_t *values = context->sizes.values;
    for (int axis = 0; axis < port->rank; axis++) {
        SizeId id = port->plan->shape.items[axis];
        if (!context->has_history) {
            values[id] = values[id] == SIZE_UNSET ? values[state->initial.items[axis]] : values[id];
            continue;
        }
        if (values[id] != SIZE_UNSET && values[id] != port->shape[axis])
            return fail(INGOT_ERROR_INPUT,
                        "state '%s' has size %" PRId64 " along axis %d, but these inputs need "
                        "%" PRId64 " for '%s'; reset the state first",
                        port->plan->name, port->shape[axis], axis, values[id],
                        context->plan->sizes.items[id].name);
        values[id] = port->shape[axis];
    }
    return OK;
}

bool state_block(const ingot_context *context, int index, const int64_t *shape, StateBlock *out) {
    const PlanState *state = &context->plan->states.items[index];
    const BoundPort *past = past_of(context, index);
    int64_t size = dtype_size(past->dtype), whole;
    *out = (StateBlock){1, size, size};
    bool fits = true;
    for (int axis = 0; axis < past->rank; axis++) {
        if (state->capacity && (uint32_t)axis < state->axis) {
            fits &= checked_mul(out->rows, shape[axis], &out->rows);
            continue;
        }
        bool grows = state->capacity && (uint32_t)axis == state->axis;
        int64_t room = grows ? state->capacity : shape[axis];
        fits &= shape[axis] <= room && checked_mul(out->row_bytes, shape[axis], &out->row_bytes) &&
                checked_mul(out->stride, room, &out->stride);
    }
    return fits && checked_mul(out->rows, out->stride, &whole);
}

static Status reserve_at_capacity(BoundPort *port, const char *name, int64_t bytes) {
    TRY_IN(slab_reserve_sparse(&port->buffer.own, bytes), "state '%s' at its capacity", name);
    buffer_use_own(&port->buffer);
    return OK;
}

Status state_reserve(ingot_context *context, int index, StateBlock *out) {
    const PlanState *state = &context->plan->states.items[index];
    BoundPort *past = past_of(context, index), *present = present_of(context, index);
    const char *name = past->plan->name;
    if (!state_block(context, index, past->shape, out))
        return fail(INGOT_ERROR_INPUT, "state '%s' would start too large for its capacity", name);
    int64_t bytes = out->rows * out->stride;
    if (!state->capacity) {
        TRY_IN(slab_reserve(&past->buffer.own, bytes, 0), "state '%s'", name);
        buffer_use_own(&past->buffer);
        return OK;
    }
    TRY(reserve_at_capacity(past, name, bytes));
    if (state->stays.count)
        return reserve_at_capacity(present, name, bytes);
    present->buffer.address = past->buffer.address;
    present->buffer.room = past->buffer.room;
    return OK;
}

Status states_start(ingot_context *context) {
    for (int i = 0; !context->has_history && i < context->plan->states.count; i++) {
        BoundPort *past = past_of(context, i);
        StateBlock block;
        TRY(state_reserve(context, i, &block));
        for (int64_t row = 0; block.row_bytes && row < block.rows; row++)
            memset(past->buffer.address + row * block.stride, 0, (size_t)block.row_bytes);
        past->replaced_at = 0;
    }
    return OK;
}

/* The first state that grows in place, or -1. */
static int first_growing(const Plan *plan) {
    for (int i = 0; i < plan->states.count; i++)
        if (plan->states.items[i].capacity)
            return i;
    return -1;
}

static int64_t *length_of(const ingot_context *context, int index) {
    return &past_of(context, index)->shape[context->plan->states.items[index].axis];
}

static bool has_moved(const ingot_context *context, const PlanState *state) {
    return state->stays.count ? !context->sizes.values[state->stays.items[0]] : !state->capacity;
}

void states_advance(ingot_context *context) {
    int growing = first_growing(context->plan);
    int64_t length =
        growing < 0
            ? 0
            : present_of(context, growing)->shape[context->plan->states.items[growing].axis];
    for (int i = 0; i < context->plan->states.count; i++) {
        BoundPort *past = past_of(context, i), *present = present_of(context, i);
        if (has_moved(context, &context->plan->states.items[i])) {
            Buffer spare = past->buffer;
            past->buffer = present->buffer;
            present->buffer = spare;
            past->replaced_at = length;
        }
        for (int axis = 0; axis < past->rank; axis++)
            if (past->shape[axis] != present->shape[axis]) {
                past->shape[axis] = present->shape[axis];
                context->inputs_sized = context->steady = false;
            }
        context->has_history = true;
    }
}

ingot_error *ingot_context_state_length(const ingot_context *context, int64_t *out_length) {
    if (!context || !out_length)
        return fail(INGOT_ERROR_ARGUMENT, "a state's length needs a context and a place for it");
    const Plan *plan = context->plan;
    int first = first_growing(plan);
    if (first < 0)
        return fail(INGOT_ERROR_ARGUMENT,
                    "the model has no state that grows in place, so none has a length or can be "
                    "cut back; `ingot inspect` lists its states");
    *out_length = context->has_history ? *length_of(context, first) : 0;
    for (int i = first; context->has_history && i < plan->states.count; i++)
        if (plan->states.items[i].capacity && *length_of(context, i) != *out_length)
            return fail(INGOT_ERROR_ARGUMENT,
                        "the states have no one length: '%s' holds %" PRId64 " positions, and '%s' "
                        "holds %" PRId64 "; save and restore them instead of cutting them back",
                        past_of(context, first)->plan->name, *out_length,
                        past_of(context, i)->plan->name, *length_of(context, i));
    return OK;
}

ingot_error *ingot_context_truncate_state(ingot_context *context, int64_t length) {
    int64_t held;
    TRY(ingot_context_state_length(context, &held));
    if (length < 0 || length > held)
        return fail(INGOT_ERROR_ARGUMENT,
                    "cannot cut the state back to %" PRId64 " positions: it holds %" PRId64, length,
                    held);
    if (length == held)
        return OK;
    const Plan *plan = context->plan;
    for (int i = 0; i < plan->states.count; i++) {
        const BoundPort *past = past_of(context, i);
        if (!plan->states.items[i].capacity && past->replaced_at > length)
            return fail(INGOT_ERROR_ARGUMENT,
                        "cannot cut the state back to %" PRId64 " positions: '%s' does not grow in "
                        "place, and was replaced at %" PRId64 "; restore a saved state instead",
                        length, past->plan->name, past->replaced_at);
    }
    for (int i = 0; i < plan->states.count; i++)
        if (plan->states.items[i].capacity)
            *length_of(context, i) = length;
    context->inputs_sized = context->steady = false;
    return OK;
}
