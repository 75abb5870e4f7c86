/* Tree ensembles. Eight walks advance together, so that their loads overlap and no branch depends
 * on a feature: eight rows down one tree, or for the rows left over, one row down eight trees.
 * Either way a row meets the trees in order, so its result does not depend on its neighbours. */
#include "kernels/builtin/ml/forest.h"

#include <math.h>

enum {
    SHALLOW_STEPS = 8,      /* after which it pays to test whether all walks have ended */
    CHUNK_BYTES = 96 << 10, /* of the features that visit one tree before the next */
};

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define EACH_WALK(walk) _Pragma("GCC unroll 8") for (int walk = 0; walk < WALKS; walk++)

/* The functions below return false if the tables point outside themselves. */

/* Walk i starts at node at[i], and reads the features at row + i * row_gap. */
ALWAYS_INLINE bool walk_down(const Forest *forest, bool wide, const char *row, int64_t row_gap,
                             uint64_t depth, uint64_t at[WALKS]) {
    const ForestNode *nodes = forest->nodes;
    uint64_t width = forest->width, node_count = forest->node_count, earlier = UINT64_MAX;
    for (uint64_t step = 1; step <= depth; step++) {
        EACH_WALK(i) {
            const ForestNode *node = nodes + at[i];
            const void *features = row + i * row_gap;
            if (__builtin_expect(node->feature >= width, 0))
                return false;
            bool first = wide ? ((const double *)features)[node->feature] <= node->wide_threshold
                              : ((const float *)features)[node->feature] <= node->threshold;
            at[i] = (uint64_t)node->children + !first;
            if (__builtin_expect(at[i] >= node_count, 0))
                return false;
        }
        if (step >= SHALLOW_STEPS) { /* children lie before their parents */
            uint64_t progress = 0;
            EACH_WALK(i) progress += at[i];
            if (progress == earlier)
                break;
            earlier = progress;
        }
    }
    return true;
}

#define AGGREGATE(Type)                                                                            \
    do {                                                                                           \
        Type *scores = (Type *)forest->scores + (uint64_t)row * forest->targets + first;           \
        const Type *weights = (const Type *)forest->weights + leaf * span;                         \
        for (uint64_t i = 0; i < span; i++)                                                        \
            if (forest->aggregate == FOREST_SUM)                                                   \
                scores[i] += weights[i];                                                           \
            else if (forest->aggregate == FOREST_MIN ? weights[i] < scores[i]                      \
                                                     : weights[i] > scores[i])                     \
                scores[i] = weights[i];                                                            \
    } while (0)

ALWAYS_INLINE bool score_leaf(const Forest *forest, bool wide, int64_t row, uint64_t node) {
    uint64_t leaf = forest->nodes[node].leaf, span = forest->span;
    if (leaf >= forest->leaf_count)
        return false;
    uint64_t first = span == forest->targets ? 0 : forest->first_targets[leaf];
    if (first + span > forest->targets)
        return false;
    if (wide)
        AGGREGATE(double);
    else
        AGGREGATE(float);
    return true;
}

static bool tree_is_sound(const Forest *forest, ForestTree tree) {
    return tree.root < forest->node_count && tree.depth <= forest->node_count;
}

ALWAYS_INLINE bool score_rows(const Forest *forest, bool wide, int64_t begin, int64_t end) {
    for (int64_t t = 0; t < forest->tree_count && begin < end; t++) {
        ForestTree tree = forest->trees[t];
        if (!tree_is_sound(forest, tree))
            return false;
        for (int64_t row = begin; row < end; row += WALKS) {
            uint64_t at[WALKS];
            EACH_WALK(i) at[i] = tree.root;
            const char *features = forest->features + row * forest->row_bytes;
            if (!walk_down(forest, wide, features, forest->row_bytes, tree.depth, at))
                return false;
            EACH_WALK(i) if (!score_leaf(forest, wide, row + i, at[i])) return false;
        }
    }
    return true;
}

ALWAYS_INLINE bool score_row(const Forest *forest, bool wide, int64_t row) {
    for (int64_t t = 0; t < forest->tree_count; t += WALKS) {
        uint64_t at[WALKS], depth = 0;
        EACH_WALK(i) {
            ForestTree tree = forest->trees[smaller(t + i, forest->tree_count - 1)];
            if (!tree_is_sound(forest, tree))
                return false;
            at[i] = tree.root;
            depth = tree.depth > depth ? tree.depth : depth;
        }
        if (!walk_down(forest, wide, forest->features + row * forest->row_bytes, 0, depth, at))
            return false;
        EACH_WALK(i)
        if (t + i < forest->tree_count && !score_leaf(forest, wide, row, at[i]))
            return false;
    }
    return true;
}

ALWAYS_INLINE bool score_range(Forest forest, bool wide, int64_t begin, int64_t end) {
    static const double nothing[] = {
        [FOREST_SUM] = 0, [FOREST_MIN] = INFINITY, [FOREST_MAX] = -INFINITY};
    for (uint64_t i = (uint64_t)begin * forest.targets; i < (uint64_t)end * forest.targets; i++)
        if (wide)
            ((double *)forest.scores)[i] = nothing[forest.aggregate];
        else
            ((float *)forest.scores)[i] = (float)nothing[forest.aggregate];
    int64_t chunk = round_up(larger(CHUNK_BYTES / forest.row_bytes, 8 * WALKS), WALKS);
    int64_t grouped_end = end - (end - begin) % WALKS;
    for (int64_t row = begin; row < grouped_end; row += chunk)
        if (!score_rows(&forest, wide, row, smaller(row + chunk, grouped_end)))
            return false;
    for (int64_t row = grouped_end; row < end; row++)
        if (!score_row(&forest, wide, row))
            return false;
    return true;
}

/* Compiles the commonest kind of forest apart, with its constants known. */
bool walk_forest(Forest forest, bool wide, int64_t begin, int64_t end) {
    if (wide)
        return score_range(forest, true, begin, end);
    if (forest.aggregate == FOREST_SUM && forest.targets == 1 && forest.span == 1)
        return score_range(forest, false, begin, end);
    return score_range(forest, false, begin, end);
}

const char *tile_walks(ingot_tiling *step) {
    const Operand *in = step->inputs, *scores = step->outputs;
    DType dtype = in[FEATURES].dtype;
    REQUIRE((dtype == INGOT_FLOAT || dtype == INGOT_DOUBLE) && in[FEATURES].rank == 2 &&
                in[FEATURES].shape[1] > 0 && operand_is(&in[NODES], INGOT_INT32, 2) &&
                in[NODES].shape[1] == 4 && operand_is(&in[TREES], INGOT_INT32, 2) &&
                in[TREES].shape[1] == 2 && operand_is(&in[WEIGHTS], dtype, 2) &&
                operand_is(&in[FIRST_TARGETS], INGOT_INT32, 1) &&
                in[FIRST_TARGETS].shape[0] == in[WEIGHTS].shape[0] &&
                operand_is(scores, dtype, 2) && scores->shape[0] == in[FEATURES].shape[0],
            "a forest has operands of the wrong type or shape");
    step->block_dim = ceil_div(scores->shape[0], WALKS);
    step->cost = saturating_mul(saturating_mul(scores->shape[0], in[TREES].shape[0]), 400);
    return NULL;
}

Forest forest_of(const BuiltinArgs *args, ForestAggregate aggregate) {
    const Operand *in = args->tiling->inputs;
    return (Forest){
        .features = args->data[FEATURES],
        .nodes = args->data[NODES],
        .trees = args->data[TREES],
        .weights = args->data[WEIGHTS],
        .first_targets = args->data[FIRST_TARGETS],
        .scores = args->data[args->tiling->input_count],
        .width = (uint64_t)in[FEATURES].shape[1],
        .node_count = (uint64_t)in[NODES].shape[0],
        .leaf_count = (uint64_t)in[WEIGHTS].shape[0],
        .span = (uint64_t)in[WEIGHTS].shape[1],
        .targets = (uint64_t)args->tiling->outputs->shape[1],
        .tree_count = in[TREES].shape[0],
        .row_bytes = in[FEATURES].shape[1] * dtype_size(in[FEATURES].dtype),
        .aggregate = aggregate,
    };
}

const char *tile_forest(ingot_tiling *step) {
    REQUIRE(step_has(step, WALK_INPUTS, 1, 1) && step_dense(step) &&
                (uint64_t)step->params[0] < FOREST_AGGREGATE_COUNT,
            "a forest has the wrong operands");
    return tile_walks(step);
}

int32_t run_forest(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *features = &args->tiling->inputs[FEATURES];
    Forest forest = forest_of(args, (ForestAggregate)args->tiling->params[0]);
    bool sound = walk_forest(forest, features->dtype == INGOT_DOUBLE, work->begin * WALKS,
                             smaller(work->end * WALKS, features->shape[0]));
    return sound ? INGOT_KERNEL_OK : forest_is_damaged(work);
}
