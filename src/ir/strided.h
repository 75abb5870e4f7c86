/* Views as arithmetic on offsets and strides. */
#pragma once

#include "ir/graph.h"

typedef enum { LAYOUT_ANY, LAYOUT_UNIT_INNER, LAYOUT_DENSE } LayoutNeed;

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
/* Whether the axes in [first, end) step through memory as one axis would, and by how much. */
bool joint_stride(Strided layout, int first, int end, Dim *out_stride);

/* Then it pays to make the rows contiguous first, so that they move as vectors. */
bool gathers_many_rows(const Node *gather);
