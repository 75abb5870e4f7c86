#include "model/schema.h"

static bool has_own_buffer(const Plan *plan, const PlanPort *port, BufferKind kind, int index) {
    PlanBuffer buffer = plan->buffers.items[port->buffer];
    return buffer.kind == kind && buffer.index == (uint32_t)index;
}

static bool is_proper(const Plan *plan, const PlanState *state, int input, int output) {
    const PlanPort *past = &plan->inputs.items[input], *present = &plan->outputs.items[output];
    int rank = past->shape.count;
    EACH (id, state->initial)
        if (plan->sizes.items[*id].op > SIZE_VARIABLE)
            return false;
    return past->dtype == present->dtype && past->dtype != INGOT_STRING &&
           past->fixed == NOT_FIXED && present->shape.count == rank &&
           state->initial.count == rank && has_own_buffer(plan, past, BUFFER_INPUT, input) &&
           has_own_buffer(plan, present, BUFFER_OUTPUT, output) && state->capacity >= 0 &&
           !present->rank.count && state->stays.count <= 1 &&
           (!state->stays.count || plan->sizes.items[state->stays.items[0]].op == SIZE_VARIABLE) &&
           (!state->capacity || state->axis < (uint32_t)rank);
}

bool plan_states_are_proper(const Plan *plan) {
    int inputs = plan_given_inputs(plan), outputs = plan_given_outputs(plan);
    for (int i = 0; i < plan->states.count; i++)
        if (inputs < 0 || outputs < 0 ||
            !is_proper(plan, &plan->states.items[i], inputs + i, outputs + i))
            return false;
    return true;
}
