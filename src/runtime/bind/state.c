#include "runtime/bind/state.h"

#include <inttypes.h>
#include <string.h>

static BoundPort *past_of(const ingot_context *context, int index) {
    return &context->inputs[context->given_inputs + index];
}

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

static Status start_in_place(const PlanState *state, BoundPort *past, BoundPort *present) {
    int64_t bytes = dtype_size(past->dtype);
    for (int axis = 0; axis < past->rank; axis++)
        if (!checked_mul(bytes, (uint32_t)axis == state->axis ? state->capacity : past->shape[axis],
                         &bytes))
            return sizes_overflow();
    TRY_IN(slab_reserve_sparse(&past->buffer.own, bytes), "state '%s' at its capacity",
           past->plan->name);
    buffer_use_own(&past->buffer);
    if (past->elements)
        memset(past->buffer.address, 0, (size_t)bytes);
    if (state->stays.count) {
        TRY_IN(slab_reserve_sparse(&present->buffer.own, bytes), "state '%s' at its capacity",
               past->plan->name);
        buffer_use_own(&present->buffer);
    } else {
        present->buffer.address = past->buffer.address;
        present->buffer.room = past->buffer.room;
    }
    return OK;
}

static Status start_in_turns(BoundPort *past) {
    TRY_IN(slab_reserve(&past->buffer.own, past->bytes, 0), "state '%s'", past->plan->name);
    buffer_use_own(&past->buffer);
    memset(past->buffer.address, 0, (size_t)past->bytes);
    return OK;
}

Status states_start(ingot_context *context) {
    for (int i = 0; !context->has_history && i < context->plan->states.count; i++) {
        const PlanState *state = &context->plan->states.items[i];
        TRY(state->capacity ? start_in_place(state, past_of(context, i), present_of(context, i))
                            : start_in_turns(past_of(context, i)));
    }
    return OK;
}

static bool has_moved(const ingot_context *context, const PlanState *state) {
    return state->stays.count ? !context->sizes.values[state->stays.items[0]] : !state->capacity;
}

void states_advance(ingot_context *context) {
    for (int i = 0; i < context->plan->states.count; i++) {
        BoundPort *past = past_of(context, i), *present = present_of(context, i);
        if (has_moved(context, &context->plan->states.items[i])) {
            Buffer spare = past->buffer;
            past->buffer = present->buffer;
            present->buffer = spare;
        }
        for (int axis = 0; axis < past->rank; axis++)
            if (past->shape[axis] != present->shape[axis]) {
                past->shape[axis] = present->shape[axis];
                context->inputs_sized = context->steady = false;
            }
        context->has_history = true;
    }
}
