/* Which built-in kernel computes a node. Constant folding and the planner both ask here. */
#pragma once

#include "ir/strided.h"

typedef struct {
    KernelId kernel;
    Dims params;
    const struct CustomCall *custom; /* runs in place of the kernel, if set */
} BuiltinCall;

/* For every primitive with outputs but inputs, constants, views, P_CONCAT and control flow. The
 * kernel's operands are the node's. Views and P_CONCAT are done with strides and K_COPY. */
BuiltinCall builtin_call_for(Arena *arena, const Node *node);

/* How a kernel, built-in or generated, needs an input to lie in memory. */
LayoutNeed layout_needed(const Node *node, int input);
