/* Lays a tree ensemble out for K_BINNED_FOREST. */
#pragma once

#include "onnx/ops/forest.h"

/* Each leaf has weights for `span` neighbouring targets. */
typedef struct {
    int64_t span;
    double *weights; /* [leaves, span] */
    int32_t *first_targets;
} LeafWeights;

enum { BINNED_TABLES = 5 };

typedef struct {
    Value *tables[BINNED_TABLES]; /* the operands that follow those of K_FOREST */
    int64_t fewest_rows;          /* that are worth binning */
} BinnedForest;

/* For an ensemble of sums whose indices have been checked, and in which a row takes `walk_steps`
 * steps to walk all the trees. False if walking is faster however many rows there are. */
bool bin_forest(Builder *b, const Ensemble *ensemble, LeafWeights leaves, int64_t walk_steps,
                BinnedForest *out);
