/* The states that a context keeps from run to run; see PlanState. */
#pragma once

#include "runtime/context.h"

/* The port that holds a state. Its shape and contents count only if the context has a history. */
static inline BoundPort *past_of(const ingot_context *context, int index) {
    return &context->inputs[context->given_inputs + index];
}

/* Where a state's elements lie. One that grows in place has a row for each index of the axes before
 * the growing one, with room to grow after it. Any other is one row. */
typedef struct {
    int64_t rows, row_bytes, stride;
} StateBlock;

/* For a shape with no negative size. False if it overflows, or exceeds the capacity. */
bool state_block(const ingot_context *context, int index, const int64_t *shape, StateBlock *out);
/* Finds memory for a state of the shape that its port has. What it held is lost. */
MUST_CHECK Status state_reserve(ingot_context *context, int index, StateBlock *out);

/* A run calls the rest in order. */

/* Sets the size variables of a state's input, once those of the caller's inputs are set. */
MUST_CHECK Status state_size(ingot_context *context, int index);
/* After a reset, finds memory for the states and gives them their first values. */
MUST_CHECK Status states_start(ingot_context *context);
/* Makes the outputs, which have been measured, the next inputs. Nothing before this changes what a
 * state holds. */
void states_advance(ingot_context *context);
