/* Maps an index into a view's result to the index into its input. An index has one Affine per
 * axis of the tensor, over the loop axes of a nest. */
#pragma once

#include "planner/nest.h"

typedef const Affine *Index;

/* What would make a reshape affine: splitting a loop axis so that the inner part has this extent.
 */
typedef struct {
    int axis; /* negative if nothing would */
    Dim inner;
} AxisSplit;

Affine affine_constant(Arena *arena, const Nest *nest, Dim offset);
/* The address of the indexed element. */
Affine index_address(Arena *arena, const Nest *nest, Index index, Strided layout);
/* NULL if the view is a reshape that is not affine in these loops. */
Index index_through_view(Arena *arena, const Nest *nest, const Node *view, Index index,
                         AxisSplit *out_split);
