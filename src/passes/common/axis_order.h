/* The order in which a value's axes lie in memory, and reshapes that keep it. */
#pragma once

#include "ir/builder.h"

/* axes[0] is the outermost. */
typedef struct {
    int rank;
    int axes[MAX_RANK];
} AxisOrder;

/* False unless `x` is a transpose, or a broadcast of one. */
bool stored_order(Value *x, AxisOrder *out);
/* Where `axis` comes in the order. */
int place_of(AxisOrder order, int axis);

/* `x` with its axes in that order, and the way back. */
Value *into_order(Builder *b, Value *x, AxisOrder order);
Value *out_of_order(Builder *b, Value *x, AxisOrder order);

/* reshape(x) for a transposed `x`, as a transpose of a reshape; NULL if the reshape would merge
 * axes that are not neighbours in memory. */
Value *reshape_in_stored_order(Builder *b, Value *x, Shape shape);
/* transpose(reshape(x)) as a reshape of a transpose; NULL if that would part the axes of a run. */
Value *transpose_before_reshape(Builder *b, const Node *reshape, AxisOrder order);

/* The coarsest shape that gives both `a` and `b` by merging axes. False if there is none. */
bool common_refinement(Shape a, Shape b, Dim room[MAX_RANK], Shape *out);
