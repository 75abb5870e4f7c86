/* What the two kernels for tree ensembles share. */
#pragma once

#include "kernels/builtin/ml/functions.h"
#include "kernels/simd/per_isa.h"

/* The inputs of both, and then those that only K_BINNED_FOREST has. */
enum { FEATURES, NODES, TREES, WEIGHTS, FIRST_TARGETS, WALK_INPUTS };
enum { COLUMNS = WALK_INPUTS, CUTS, BINNED_TREES, MOVES, BINNED_WEIGHTS, BINNED_INPUTS };

enum { WALKS = 8 }; /* that advance together, and so the rows of a work item */

typedef struct {
    const char *features;
    const ForestNode *nodes;
    const ForestTree *trees;
    const void *weights;
    const uint32_t *first_targets;
    void *scores;
    uint64_t width, node_count, leaf_count, span, targets;
    int64_t tree_count, row_bytes;
    ForestAggregate aggregate;
} Forest;

/* Checks the output and the first WALK_INPUTS inputs, and sets the items and the cost. */
const char *tile_walks(ingot_tiling *step);
Forest forest_of(const BuiltinArgs *args, ForestAggregate aggregate);
/* Scores rows [begin, end). `wide` stands for float64. False if the tables are damaged. */
bool walk_forest(Forest forest, bool wide, int64_t begin, int64_t end);

static inline int32_t forest_is_damaged(ingot_work *work) {
    return kernel_invalid(work, "the tables of a forest are damaged");
}

enum { MOST_BINNED_ROWS = 512 };

typedef struct {
    int64_t rows; /* the most that `score` takes; divides MOST_BINNED_ROWS */
    /* Scores `count` rows from `first` on. `scratch` has a byte for each row and column, and then a
     * float for each row and target, for `rows` rows. False if the tables are damaged. */
    bool (*score)(const BuiltinArgs *args, int64_t first, int64_t count, void *scratch);
} BinnedScorer;
DECLARE_PER_ISA(const BinnedScorer, binned_scorer);
