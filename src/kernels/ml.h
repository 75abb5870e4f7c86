/* Built-in kernels for classical machine learning. All operands are dense. */
#pragma once

#include "kernels/builtin.h"

enum {
    /* Features [rows, width] of float32 or float64, int32 nodes [n, 4] (see ForestNode), int32
     * trees [t, 2] (see ForestTree), leaf weights [leaves, span] of the features' type, the int32
     * first target of each leaf [leaves] -> [rows, targets]. Parameter: the ForestAggregate. */
    K_FOREST = FIRST_KERNEL_OF(FAMILY_ML),
    /* x, ascending keys [n], both int64, float64 or strings by number -> the int64 position of each
     * element among the keys, or n if it is absent. A NaN may be the last key, and then matches
     * NaN. */
    K_LOOKUP,
    /* Float32 [rows, classes * (classes - 1) / 2]: for each i < j, the probability of class i given
     * that it is i or j -> the probabilities of the classes, [rows, classes]. */
    K_COUPLE_PAIRS,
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

extern const BuiltinFamily ml_kernels;
