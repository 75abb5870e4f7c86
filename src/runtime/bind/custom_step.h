/* Binding a launch of a custom operator. Its block starts with a NodeRecord. */
#pragma once

#include "runtime/bind/custom_node.h"
#include "runtime/bind/launch.h"

void custom_step_create(ingot_context *context, Launch *launch);
MUST_CHECK Status custom_step_tile(Launch *launch);
/* Brings a block up to date with the operands' addresses and, if it is `stale`, their shapes. */
MUST_CHECK Status custom_step_refresh(const ingot_context *context, const Launch *launch,
                                      uint8_t *block, bool stale);
