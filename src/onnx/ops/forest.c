/* Lays a tree ensemble out for walking, where the only test is `feature <= threshold`, false for
 * NaN.
 *
 * A strict test moves its threshold to the next number down. The opposite test reads a negated
 * copy of the feature, and between the two a missing value can be sent either way. Equality and
 * membership become small binary searches. */
#include "onnx/ops/forest.h"

#include "onnx/ops/forest_bins.h"
#include "onnx/ops/formulas.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A subtree whose top node has no place yet. It may be placed under several parents. */
typedef struct {
    ForestNode top;
    uint32_t depth; /* 0 for a leaf */
} Subtree;

enum { WALK_OPERANDS = 5 };

typedef enum { UNSEEN, OPEN, BUILT } Progress;

typedef struct {
    Builder *b;
    const Ensemble *ensemble;
    bool wide, negates;
    int64_t width; /* the features in use, after which their negations follow */
    LIST(ForestNode) nodes;
    Subtree *built; /* by split */
    uint8_t *progress;
} Layout;

static uint32_t place(Layout *layout, Subtree subtree) {
    uint32_t position = (uint32_t)layout->nodes.count;
    if (subtree.depth == 0)
        subtree.top.children = position - 1;
    PUSH(layout->b->arena, layout->nodes, subtree.top);
    return position;
}

static Subtree leaf(int64_t index) {
    Subtree subtree = {{.leaf = (uint32_t)index}};
    memcpy(&subtree.top.threshold, &(uint32_t){FOREST_LEAF_BITS}, sizeof(float));
    return subtree;
}

typedef struct {
    int64_t feature;
    double bound;
    bool from_below; /* feature >= bound, not feature <= bound */
    bool strict;
} Test;

float float_at_most(double bound) {
    return (float)bound > bound ? nextafterf((float)bound, -INFINITY) : (float)bound;
}

static Subtree branch(Layout *layout, Test test, Subtree passed, Subtree failed) {
    double bound = test.from_below ? -test.bound : test.bound;
    if (test.strict)
        bound = bound == -INFINITY ? NAN : nextafter(bound, -INFINITY);
    Subtree subtree = {.depth = 1 + (passed.depth > failed.depth ? passed.depth : failed.depth)};
    subtree.top.feature = (uint32_t)(test.feature + (test.from_below ? layout->width : 0));
    layout->negates |= test.from_below;
    if (layout->wide)
        subtree.top.wide_threshold = bound;
    else
        subtree.top.threshold = float_at_most(bound);
    subtree.top.children = place(layout, passed);
    place(layout, failed);
    return subtree;
}

static Subtree search(Layout *layout, int64_t feature, const double *sorted, int count,
                      Subtree found, Subtree absent) {
    if (count == 0)
        return absent;
    int half = (count + 1) / 2;
    Subtree low =
        count == 1 ? branch(layout, (Test){feature, sorted[0], .from_below = true}, found, absent)
                   : search(layout, feature, sorted, half, found, absent);
    Subtree high = search(layout, feature, sorted + half, count - half, found, absent);
    return branch(layout, (Test){feature, sorted[half - 1]}, low, high);
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

MemberSet sorted_members(Arena *arena, const Split *split) {
    int count = split->value_count == 1 && isnan(split->values[0]) ? 0 : split->value_count;
    MemberSet members = {COPY(arena, double, split->values, count), 0, count};
    qsort(members.items, (size_t)count, sizeof *members.items, compare_numbers);
    for (int i = 0; i < count; i++)
        if (i == 0 || members.items[i] != members.items[members.count - 1])
            members.items[members.count++] = members.items[i];
    return members;
}

static Subtree build_membership(Layout *layout, const Split *split, Subtree yes, Subtree no) {
    MemberSet members = sorted_members(layout->b->arena, split);
    if (split->mode == SPLIT_NEQ)
        return search(layout, split->feature, members.items, members.count, no, yes);
    Subtree subtree = search(layout, split->feature, members.items, members.count, yes, no);
    return split->missing_is_true ? branch(layout, (Test){split->feature, INFINITY}, subtree, yes)
                                  : subtree;
}

static Subtree build_split(Layout *layout, const Split *split, Subtree yes, Subtree no) {
    if (split->mode >= SPLIT_EQ || isnan(split->values[0])) {
        Split equality = *split; /* nothing compares with NaN, as nothing equals it */
        equality.mode = split->mode < SPLIT_EQ ? SPLIT_EQ : split->mode;
        return build_membership(layout, &equality, yes, no);
    }
    Test test = {split->feature, split->values[0], split->mode >= SPLIT_GTE,
                 split->mode == SPLIT_LT || split->mode == SPLIT_GT};
    if (!split->missing_is_true)
        return branch(layout, test, yes, no);
    return branch(layout, (Test){test.feature, test.bound, !test.from_below, !test.strict}, no,
                  yes);
}

/* Whether the link leads to something built. */
static bool is_ready(const Layout *layout, TreeLink link) {
    const Ensemble *ensemble = layout->ensemble;
    if (link.index < 0 ||
        link.index >= (link.is_leaf ? ensemble->leaf_count : ensemble->splits.count))
        ir_invalid(layout->b, "a tree leads to %s %" PRId64 ", which does not exist",
                   link.is_leaf ? "leaf" : "node", link.index);
    if (!link.is_leaf && layout->progress[link.index] == OPEN)
        ir_invalid(layout->b, "a tree has a cycle");
    return link.is_leaf || layout->progress[link.index] == BUILT;
}

static Subtree subtree_at(const Layout *layout, TreeLink link) {
    return link.is_leaf ? leaf(link.index) : layout->built[link.index];
}

/* Children first, so every walk moves to lower positions. `path` has room for all splits. */
static ForestTree build_tree(Layout *layout, TreeLink root, int64_t *path) {
    int64_t length = 0;
    if (!is_ready(layout, root))
        path[length++] = root.index;
    while (length > 0) {
        int64_t index = path[length - 1];
        const Split *split = &layout->ensemble->splits.items[index];
        layout->progress[index] = OPEN;
        if (!is_ready(layout, split->if_true)) {
            path[length++] = split->if_true.index;
        } else if (!is_ready(layout, split->if_false)) {
            path[length++] = split->if_false.index;
        } else {
            layout->built[index] = build_split(layout, split, subtree_at(layout, split->if_true),
                                               subtree_at(layout, split->if_false));
            layout->progress[index] = BUILT;
            length--;
        }
    }
    Subtree tree = subtree_at(layout, root);
    ForestTree placed = {place(layout, tree), tree.depth};
    place(layout, leaf(0)); /* keeps each pair of children within one cache line */
    return placed;
}

static double no_score(ForestAggregate aggregate) {
    return aggregate == FOREST_SUM ? 0 : aggregate == FOREST_MIN ? INFINITY : -INFINITY;
}

/* Each leaf gets weights for a run of targets, as short as fits every leaf: one target in boosted
 * trees, and all of them in a random forest. */
static LeafWeights leaf_weights(Builder *b, const Ensemble *ensemble) {
    int64_t leaves = ensemble->leaf_count, targets = ensemble->target_count, span = 1;
    int32_t *first = NEW(b->arena, int32_t, leaves);
    for (int64_t i = 0; i < leaves; i++)
        first[i] = (int32_t)targets;
    EACH (vote, ensemble->votes) {
        if (vote->target < 0 || vote->target >= targets)
            ir_invalid(b, "a leaf votes for target %" PRId64 " of %" PRId64, vote->target, targets);
        first[vote->leaf] = (int32_t)smaller(first[vote->leaf], vote->target);
    }
    EACH (vote, ensemble->votes)
        span = larger(span, vote->target - first[vote->leaf] + 1);
    for (int64_t i = 0; i < leaves; i++)
        first[i] = (int32_t)smaller(first[i], targets - span);
    double *weights = NEW(b->arena, double, leaves *span);
    for (int64_t i = 0; i < leaves * span; i++)
        weights[i] = no_score(ensemble->aggregate);
    EACH (vote, ensemble->votes) {
        double *weight = &weights[vote->leaf * span + vote->target - first[vote->leaf]];
        *weight = ensemble->aggregate == FOREST_SUM   ? *weight + vote->weight
                  : ensemble->aggregate == FOREST_MIN ? fmin(*weight, vote->weight)
                                                      : fmax(*weight, vote->weight);
    }
    return (LeafWeights){span, weights, first};
}

static int64_t features_in_use(Builder *b, const Ensemble *ensemble) {
    int64_t width = 1;
    EACH (split, ensemble->splits) {
        if (split->feature < 0 || split->feature >= INT32_MAX)
            ir_invalid(b, "a tree tests feature %" PRId64, split->feature);
        width = larger(width, split->feature + 1);
    }
    return width;
}

Value *score_ensemble(Builder *b, const Ensemble *ensemble, Value *features) {
    if (ensemble->target_count < 1 || ensemble->target_count > INT32_MAX)
        ir_invalid(b, "an ensemble cannot have %" PRId64 " targets", ensemble->target_count);
    Layout layout = {
        .b = b,
        .ensemble = ensemble,
        .wide = features->dtype == INGOT_DOUBLE,
        .width = features_in_use(b, ensemble),
        .built = NEW(b->arena, Subtree, ensemble->splits.count),
        .progress = NEW(b->arena, uint8_t, ensemble->splits.count),
    };
    for (int i = 0; i < 2; i++) /* a leaf needs a position before its own */
        place(&layout, leaf(0));
    ForestTree *trees = NEW(b->arena, ForestTree, ensemble->roots.count);
    int64_t *path = NEW(b->arena, int64_t, ensemble->splits.count);
    int64_t walk_steps = 0;
    for (int i = 0; i < ensemble->roots.count; i++) {
        trees[i] = build_tree(&layout, ensemble->roots.items[i], path);
        walk_steps += trees[i].depth;
    }

    Dim width = dim_of(layout.width), given = features->shape.dims[1];
    ir_require(b, dim_less(dim_sub(width, dim_of(1)), given),
               "the input has {} features but the trees test {}", SHAPE(given, width));
    LeafWeights leaves = leaf_weights(b, ensemble);
    Dim leaf_count = dim_of(ensemble->leaf_count), rows = features->shape.dims[0];
    Value *weights =
        ir_constant(b, INGOT_DOUBLE, SHAPE(leaf_count, dim_of(leaves.span)), leaves.weights);
    Value *operands[WALK_OPERANDS + BINNED_TABLES] = {
        features,
        ir_constant(b, INGOT_INT32, SHAPE(dim_of(layout.nodes.count), dim_of(4)),
                    layout.nodes.items),
        ir_constant(b, INGOT_INT32, SHAPE(dim_of(ensemble->roots.count), dim_of(2)), trees),
        ir_cast(b, weights, features->dtype),
        ir_constant(b, INGOT_INT32, SHAPE(leaf_count), leaves.first_targets),
    };
    TensorType type = {features->dtype, SHAPE(rows, dim_of(ensemble->target_count))};

    BinnedForest binned;
    if (!layout.wide && ensemble->aggregate == FOREST_SUM &&
        bin_forest(b, ensemble, leaves, walk_steps, &binned) &&
        dim_highest(rows) >= binned.fewest_rows) {
        memcpy(operands + WALK_OPERANDS, binned.tables, sizeof binned.tables);
        return call_kernel(b, K_BINNED_FOREST, operands, COUNT(operands), type,
                           SHAPE(dim_of(binned.fewest_rows), layout.negates ? width : dim_of(0)));
    }
    if (layout.negates) {
        features = slice_range(b, features, 1, dim_of(0), width);
        operands[0] = ir_concat(b, OPERANDS(features, ir_unary(b, S_NEG, features)), 1);
    }
    Value *scores =
        call_kernel(b, K_FOREST, operands, WALK_OPERANDS, type, SHAPE(dim_of(ensemble->aggregate)));
    if (ensemble->aggregate == FOREST_SUM)
        return scores;
    return ir_select(b, equals_number(b, scores, no_score(ensemble->aggregate)),
                     ir_like(b, scores, 0), scores);
}
