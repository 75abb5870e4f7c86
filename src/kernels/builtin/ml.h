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

extern const BuiltinFamily ml_kernels;
