/* A module's states: its last inputs, each with the output that is its next value. */
#pragma once

#include "ir/graph.h"

#include <string.h>

static inline bool have_one_name(Dim x, Dim y) {
    return dim_as_symbol(x) && dim_as_symbol(y) &&
           strcmp(dim_as_symbol(x)->name, dim_as_symbol(y)->name) == 0;
}

/* A value is sliced where it only gets other symbols for its sizes: as a part of a P_CONCAT along
 * `axis` those of the other parts, and within a branch those that are tied to its own. */
static inline const Value *before_conforming(const Value *part, int axis) {
    const Node *slice = made_by(part, P_SLICE);
    for (int i = 0; slice && i < part->shape.rank; i++) {
        Dim before = slice->inputs[0]->shape.dims[i], after = part->shape.dims[i];
        bool renamed =
            have_one_name(before, after) || (axis >= 0 && i != axis && dim_as_symbol(before));
        if (!dim_is(slice->slice.starts[i], 0) || !dim_is(slice->slice.steps[i], 1) ||
            (!dim_same(before, after) && !renamed))
            return part;
    }
    return slice ? slice->inputs[0] : part;
}

/* Whether `value` is a state with an open size along `axis`. `graph` is the top-level one. Such a
 * state grows in place if its next value is a P_CONCAT that starts with it. */
static inline bool state_can_grow(const Module *module, const Graph *graph, const Value *value,
                                  int axis) {
    value = before_conforming(value, axis);
    if (!made_by(value, P_INPUT) || !dim_as_symbol(value->shape.dims[axis]))
        return false;
    for (int i = graph->inputs.count - module->state_count; i < graph->inputs.count; i++)
        if (graph->inputs.items[i] == value)
            return true;
    return false;
}
