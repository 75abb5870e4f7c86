/* Built-in kernels for classical machine learning. All operands are dense. */
#pragma once

#include "kernels/builtin/builtin.h"

enum {
    BEFORE_ML_KERNELS = FIRST_KERNEL_OF(FAMILY_ML) - 1,
#define KERNEL(id, ...) id,
#include "kernels/builtin/ml/list.h"
#undef KERNEL
};

/* A walk goes on to `children` if the feature is at most the threshold, and otherwise to the node
 * after that. A leaf has a NaN threshold and is its own second child, so walks of different
 * lengths can take their steps together, without a branch. */
typedef struct {
    uint32_t feature, children;
    union {
        double wide_threshold; /* for float64 features */
        struct {
            uint32_t leaf;
            float threshold; /* FOREST_LEAF_BITS make either threshold NaN */
        };
    };
} ForestNode;
_Static_assert(sizeof(ForestNode) == 16, "model files hold these");

#define FOREST_LEAF_BITS UINT32_C(0x7ff80000)

typedef struct {
    uint32_t root, depth; /* the steps of its longest walk */
} ForestTree;

typedef enum { FOREST_SUM, FOREST_MIN, FOREST_MAX, FOREST_AGGREGATE_COUNT } ForestAggregate;

/* K_BINNED_FOREST first replaces each feature by its bin: the number of a column's cuts that it is
 * above. A feature with more cuts than a byte can count has several columns.
 *
 * Each row then has a byte of state, which is the leftmost leaf that it can still reach, and starts
 * as 0. Every row meets every move of a tree, in order, and so needs no pointer of its own. */
typedef struct {
    uint32_t feature;
    uint32_t nan_is_lowest; /* otherwise NaN is above every cut */
    /* Its cuts are a complete binary search tree of this height, level by level, filled up with
     * infinities. They follow those of the column before. */
    uint32_t levels;
} BinnedColumn;

typedef struct {
    uint32_t column;
    uint8_t bin, from, to, unused; /* a row in state `from` with a higher bin goes to `to` */
} BinnedMove;

/* Its moves and its weights [span, leaves] follow those of the tree before. */
typedef struct {
    uint32_t moves, leaves, first_target;
} BinnedTree;
_Static_assert(sizeof(BinnedColumn) == 12 && sizeof(BinnedMove) == 8 && sizeof(BinnedTree) == 12,
               "model files hold these");

/* How many values a byte has. The cuts and the weights each end in this many spare numbers, so that
 * no bin or state can lead outside them. */
enum { BYTE_VALUES = 256 };

extern const BuiltinFamily ml_kernels;
