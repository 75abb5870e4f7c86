/* A module's states: its last inputs, each with the output that is its next value. */
#pragma once

#include "ir/graph.h"

/* A part of a P_CONCAT is sliced where only its sizes' names differ from those of the other parts.
 */
static inline const Value *before_conforming(const Value *part, int axis) {
    const Node *slice = made_by(part, P_SLICE);
    for (int i = 0; slice && i < part->shape.rank; i++) {
        Dim before = slice->inputs[0]->shape.dims[i];
        if (!dim_is(slice->slice.starts[i], 0) || !dim_is(slice->slice.steps[i], 1) ||
            (!dim_same(before, part->shape.dims[i]) && (i == axis || !dim_as_symbol(before))))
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
