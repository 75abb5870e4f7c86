/* Which built-in kernel computes a node. Constant folding and the planner both ask here. */
#pragma once

#include "ir/graph.h"

typedef struct {
    KernelId kernel;
    Dims params;
    const struct CustomCall *custom; /* runs in place of the kernel, if set */
} BuiltinCall;

/* For every primitive with outputs but inputs, constants, views, P_CONCAT and control flow. The
 * kernel's operands are the node's. Views and P_CONCAT are done with strides and K_COPY. */
BuiltinCall builtin_call_for(Arena *arena, const Node *node);

/* How a kernel, built-in or generated, needs an input to lie in memory. Outputs are dense. */
typedef enum { LAYOUT_ANY, LAYOUT_UNIT_INNER, LAYOUT_DENSE } LayoutNeed;
LayoutNeed layout_needed(const Node *node, int input);

/* Where a tensor's elements lie, counted in elements. */
typedef struct {
    Dim offset;
    Shape shape;
    const Dim *strides;
} Strided;

Strided strided_dense(Arena *arena, Shape shape);
/* Applies a view node to the layout of its input. False if a reshape would need a copy. */
bool strided_view(Arena *arena, const Node *view, Strided input, Strided *out);
bool strided_meets(Strided layout, LayoutNeed need);
