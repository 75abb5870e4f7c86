/* A module's sizes as they are in a batch, where the first size of every input is one symbol and no
 * input is empty. That dissolves the special cases for 0 that Reshape and division leave behind. */
#pragma once

#include "base/map.h"
#include "ir/graph.h"

typedef struct {
    DimPool *pool; /* apart from the module's, whose order it must not disturb */
    Dim rows;
    Map atoms; /* from one of the module's to its Dim here */
} BatchSizes;

BatchSizes batch_sizes_of(Arena *arena, const Module *module);

Dim size_in_batch(BatchSizes *sizes, Dim size);
Shape shape_in_batch(BatchSizes *sizes, Shape shape);
/* Whether any of these sizes of the module depends on the number of rows. */
bool depend_on_rows(BatchSizes *sizes, const Dim *list, int count);
