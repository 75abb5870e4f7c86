/* The class of steps that call a custom operator; see runtime/step_class.h. Such a step's argument
 * block starts with a NodeRecord. */
#pragma once

#include "runtime/bind/bound_kernel.h"
#include "runtime/bind/custom_node.h"

void custom_step_create(ingot_context *context, BoundKernel *bound);
MUST_CHECK Status custom_step_tile(ingot_context *context, BoundKernel *bound);
MUST_CHECK Status custom_step_refresh(const ingot_context *context, const BoundKernel *bound,
                                      uint8_t *block, bool stale);
const void *custom_step_arguments(const BoundKernel *bound, const uint8_t *block);
