/* The states that a context keeps from run to run; see PlanState. A run calls these in order. */
#pragma once

#include "runtime/context.h"

/* Sets the size variables of a state's input, once those of the caller's inputs are set. */
MUST_CHECK Status state_size(ingot_context *context, int index);
/* After a reset, finds memory for the states and gives them their first values. */
MUST_CHECK Status states_start(ingot_context *context);
/* Makes the outputs, which have been measured, the next inputs. Nothing before this changes what a
 * state holds. */
void states_advance(ingot_context *context);
