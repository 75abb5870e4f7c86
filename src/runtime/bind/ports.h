/* Where the caller's tensors meet the plan's buffers. A run calls these in order. */
#pragma once

#include "runtime/context.h"

void ports_create(ingot_context *context);

/* The fast path, which replaces all the functions below when shapes are unchanged and the tensors
 * can be used in place. Otherwise it returns false, and they have to be called. */
bool ports_repeat(ingot_context *context, const ingot_tensor *inputs, ingot_tensor *outputs);

/* Checks the inputs' types and shapes, and sets the size variables from them. */
MUST_CHECK Status ports_size_inputs(ingot_context *context, const ingot_tensor *inputs);
/* Works out the shapes of the outputs that follow from the inputs' shapes. */
MUST_CHECK Status ports_size_outputs(ingot_context *context);
/* Points the buffers at the caller's memory, or at copies where that cannot be used in place. */
MUST_CHECK Status ports_attach(ingot_context *context, const ingot_tensor *inputs,
                               ingot_tensor *outputs);
/* Describes the results, and copies those that are not where the caller wants them. */
MUST_CHECK Status ports_deliver(ingot_context *context, ingot_tensor *outputs);
/* Whether the outputs' sizes were known beforehand, and the steps wrote to the caller's memory. */
bool ports_stayed_in_place(const ingot_context *context);
