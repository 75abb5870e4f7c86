/* The two ways to find the best k. A lane is the n elements along the axis. */
#pragma once

#include "kernels/builtin/irregular/functions.h"

enum {
    TOP_K_BUNDLE = 16, /* the lanes of a work item, where they go side by side */
    MOST_INSERTED = 32 /* the largest k for that */
};

typedef struct {
    int64_t outer, n, inner, k;
    /* Few of many short lanes are found side by side, by insertion. Otherwise a work item is one
     * lane, which is filtered and sorted. */
    bool side_by_side;
    bool bundles_inner; /* whether the lanes of a bundle differ in `inner`, or else in `outer` */
    int64_t room;       /* for candidates; the scratch has two lists of TOP_K_BUNDLE more */
} TopK;

TopK top_k_geometry(const ingot_tiling *step);

DECLARE_PER_ISA(ingot_kernel, vector_top_k);
