/* A tree ensemble as the model describes it, and its lowering. */
#pragma once

#include "kernels/builtin/ml.h"
#include "onnx/lower.h"

/* In the order of TreeEnsemble's attribute. */
typedef enum {
    SPLIT_LEQ,
    SPLIT_LT,
    SPLIT_GTE,
    SPLIT_GT,
    SPLIT_EQ,
    SPLIT_NEQ,
    SPLIT_MEMBER,
    SPLIT_MODE_COUNT
} SplitMode;

typedef struct {
    bool is_leaf;
    int64_t index; /* of a split or a leaf */
} TreeLink;

typedef struct {
    SplitMode mode;
    bool missing_is_true;
    int64_t feature;
    const double *values; /* the threshold, or the members */
    int value_count;
    TreeLink if_true, if_false;
} Split;

typedef struct {
    int64_t leaf, target;
    double weight;
} Vote;

typedef struct {
    LIST(Split) splits;
    LIST(TreeLink) roots;
    LIST(Vote) votes;
    int64_t leaf_count, target_count;
    ForestAggregate aggregate;
} Ensemble;

typedef LIST(double) MemberSet;

/* The values of a test of equality or membership: ascending, distinct and without NaN. */
MemberSet sorted_members(Arena *arena, const Split *split);
/* The largest float32 that is not above `bound`. */
float float_at_most(double bound);

/* The scores [rows, targets] of float32 or float64 features [rows, width]; 0 for a target that gets
 * no vote. Checks every index in the ensemble, and that it has no cycle. */
Value *score_ensemble(Builder *b, const Ensemble *ensemble, Value *features);
