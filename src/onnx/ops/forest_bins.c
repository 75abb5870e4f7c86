/* A tree's leaves are numbered from left to right, and its splits are listed parents first. A row
 * at a split is then in the state of the split's leftmost leaf, and one move takes it to the state
 * of the right child's. Tests of equality and membership take several moves, there and back.
 *
 * A tree with more leaves than a byte can number becomes several. Each has a range of the leaves,
 * and the paths to them, and gives 0 to the rows that leave those paths. */
#include "onnx/ops/forest_bins.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_DEPTH = 96,  /* leaves room in a part for 64 leaves beside the exits from its paths */
    MOST_SHARING = 4, /* how often a node may be reached on average, if it has several parents */
    COLUMN_CUTS = BYTE_VALUES - 1,
    NO_LEAF = -1,
};

/* In cycles of a Zen 5. A move is for a whole block of rows, and the others are for one row.
 * Looking a leaf's weight up costs more the more leaves there are. */
static const double walk_step_cost = 2.5, move_cost = 10, column_cost = 3;
static const double look_up_cost = 0.3, look_up_cost_per_leaf = 1.0 / 200;
/* That many rows fill a block with AVX-512. */
enum { MOST_ROWS_TO_PAY = 512 };

/* A split as the numbers at which its result flips, which it does for a feature above one. */
typedef struct {
    LIST(float) cuts; /* ascending */
    bool lowest_passes, nan_is_lowest;
} Flips;

/* A move, before its cut has a column. */
typedef struct {
    uint32_t feature;
    bool nan_is_lowest;
    float cut;
    int move;
} CutUse;

typedef struct {
    Arena *arena;
    const Ensemble *ensemble;
    LeafWeights leaves;
    int64_t *leaf_counts; /* by split */
    int64_t visits_left;

    /* The part being built has leaves [begin, end) of its tree. */
    int64_t begin, end;
    LIST(int64_t) part_leaves;

    LIST(CutUse) uses;
    LIST(BinnedColumn) columns;
    LIST(BinnedTree) trees;
    LIST(BinnedMove) moves;
    LIST(float) cuts, weights;
} Binner;

/* Flips the result for features above `bound`, or if `inclusive` from `bound` on. */
static void flip_at(Arena *arena, Flips *flips, double bound, bool inclusive) {
    if (inclusive && bound == -INFINITY)
        flips->lowest_passes = !flips->lowest_passes;
    else
        PUSH(arena, flips->cuts, float_at_most(inclusive ? nextafter(bound, -INFINITY) : bound));
}

static Flips flips_of(Arena *arena, const Split *split) {
    Flips flips = {.lowest_passes = split->mode == SPLIT_NEQ};
    if (split->mode >= SPLIT_EQ) {
        MemberSet members = sorted_members(arena, split);
        EACH (member, members) {
            flip_at(arena, &flips, *member, true);
            flip_at(arena, &flips, *member, false);
        }
    } else if (!isnan(split->values[0])) {
        flips.lowest_passes = split->mode == SPLIT_LEQ || split->mode == SPLIT_LT;
        flip_at(arena, &flips, split->values[0],
                split->mode == SPLIT_LT || split->mode == SPLIT_GTE);
    }
    bool nan_passes = split->missing_is_true || split->mode == SPLIT_NEQ;
    bool highest_passes = flips.lowest_passes != flips.cuts.count % 2;
    flips.nan_is_lowest = nan_passes != highest_passes && nan_passes == flips.lowest_passes;
    if (nan_passes != highest_passes && !flips.nan_is_lowest)
        PUSH(arena, flips.cuts, INFINITY); /* only NaN is above it */
    return flips;
}

static int64_t leaves_under(const Binner *binner, TreeLink link) {
    return link.is_leaf ? 1 : binner->leaf_counts[link.index];
}

/* Fills in `leaf_counts`. False if the tree is too deep, or its leaves are for different targets.
 * `*first_target` starts as -1. */
static bool measure(Binner *binner, TreeLink link, int depth, int *deepest, int32_t *first_target) {
    if (depth > MOST_DEPTH || --binner->visits_left < 0)
        return false;
    *deepest = (int)larger(*deepest, depth);
    if (link.is_leaf) {
        int32_t before = *first_target;
        *first_target = binner->leaves.first_targets[link.index];
        return before < 0 || before == *first_target;
    }
    const Split *split = &binner->ensemble->splits.items[link.index];
    if (!measure(binner, split->if_true, depth + 1, deepest, first_target) ||
        !measure(binner, split->if_false, depth + 1, deepest, first_target))
        return false;
    binner->leaf_counts[link.index] =
        leaves_under(binner, split->if_true) + leaves_under(binner, split->if_false);
    return true;
}

/* `first` is the number, in the whole tree, of the subtree's leftmost leaf. */
static void add_subtree(Binner *binner, TreeLink link, int64_t first) {
    Arena *arena = binner->arena;
    bool outside = first >= binner->end || first + leaves_under(binner, link) <= binner->begin;
    if (outside || link.is_leaf) {
        PUSH(arena, binner->part_leaves, outside ? NO_LEAF : link.index);
        return;
    }
    const Split *split = &binner->ensemble->splits.items[link.index];
    Flips flips = flips_of(arena, split);
    int first_move = binner->moves.count;
    EACH (cut, flips.cuts) {
        PUSH(arena, binner->uses,
             (CutUse){(uint32_t)split->feature, flips.nan_is_lowest, *cut, binner->moves.count});
        PUSH(arena, binner->moves, (BinnedMove){0});
    }
    TreeLink left = flips.lowest_passes ? split->if_true : split->if_false;
    TreeLink right = flips.lowest_passes ? split->if_false : split->if_true;
    uint8_t states[2] = {(uint8_t)binner->part_leaves.count};
    add_subtree(binner, left, first);
    states[1] = (uint8_t)binner->part_leaves.count;
    add_subtree(binner, right, first + leaves_under(binner, left));
    for (int i = 0; i < flips.cuts.count; i++)
        binner->moves.items[first_move + i] =
            (BinnedMove){.from = states[i % 2], .to = states[1 - i % 2]};
}

static void add_part(Binner *binner, TreeLink root, int32_t first_target) {
    int first_move = binner->moves.count;
    binner->part_leaves.count = 0;
    add_subtree(binner, root, 0);
    PUSH(binner->arena, binner->trees,
         (BinnedTree){(uint32_t)(binner->moves.count - first_move),
                      (uint32_t)binner->part_leaves.count, (uint32_t)first_target});
    LeafWeights leaves = binner->leaves;
    for (int64_t target = 0; target < leaves.span; target++)
        EACH (leaf, binner->part_leaves)
            PUSH(binner->arena, binner->weights,
                 *leaf == NO_LEAF ? 0 : (float)leaves.weights[*leaf * leaves.span + target]);
}

static bool add_tree(Binner *binner, TreeLink root) {
    int depth = 0;
    int32_t first_target = -1;
    if (!measure(binner, root, 0, &depth, &first_target))
        return false;
    /* The paths to a part's first and last leaves have at most one exit on each level. */
    int64_t leaves = leaves_under(binner, root);
    int64_t range = leaves <= BYTE_VALUES ? leaves : BYTE_VALUES - 2 * depth;
    for (binner->begin = 0; binner->begin < leaves; binner->begin += range) {
        binner->end = binner->begin + range;
        add_part(binner, root, first_target);
    }
    return true;
}

static int compare_features(const CutUse *a, const CutUse *b) {
    if (a->feature != b->feature)
        return a->feature < b->feature ? -1 : 1;
    return a->nan_is_lowest - b->nan_is_lowest;
}

static int compare_uses(const void *first, const void *second) {
    const CutUse *a = first, *b = second;
    int order = compare_features(a, b);
    if (order || a->cut == b->cut)
        return order ? order : a->move - b->move;
    return a->cut < b->cut ? -1 : 1;
}

/* Makes a column of as many of the sorted uses as it can hold, and returns the first of the rest.
 */
static const CutUse *add_column(Binner *binner, const CutUse *first, const CutUse *end) {
    float sorted[COLUMN_CUTS];
    int count = 0;
    const CutUse *use = first;
    for (; use < end && compare_features(use, first) == 0; use++) {
        if (count == 0 || use->cut != sorted[count - 1]) {
            if (count == COLUMN_CUTS)
                break;
            sorted[count++] = use->cut;
        }
        binner->moves.items[use->move].column = (uint32_t)binner->columns.count;
        binner->moves.items[use->move].bin = (uint8_t)(count - 1);
    }
    uint32_t levels = 0;
    while (1 << levels <= count)
        levels++;
    PUSH(binner->arena, binner->columns,
         (BinnedColumn){first->feature, first->nan_is_lowest, levels});
    for (int gap = 1 << levels; gap > 1; gap /= 2)
        for (int i = gap / 2 - 1; i < (1 << levels) - 1; i += gap)
            PUSH(binner->arena, binner->cuts, i < count ? sorted[i] : INFINITY);
    return use;
}

static void add_columns(Binner *binner) {
    if (!binner->uses.count)
        return;
    qsort(binner->uses.items, (size_t)binner->uses.count, sizeof(CutUse), compare_uses);
    const CutUse *end = binner->uses.items + binner->uses.count;
    for (const CutUse *use = binner->uses.items; use < end;)
        use = add_column(binner, use, end);
}

/* The rows from which binning with so many moves is faster, or 0 if it never is. Before the tables
 * are built, this is a lower bound. */
static int64_t fewest_rows(const Binner *binner, int64_t moves, int64_t walk_steps) {
    double span = (double)binner->leaves.span, fixed = move_cost * (double)moves;
    double walking = walk_step_cost * (double)walk_steps + span * binner->ensemble->roots.count;
    double binning = column_cost * binner->columns.count +
                     look_up_cost * span * binner->trees.count +
                     look_up_cost_per_leaf * binner->weights.count;
    double saving = walking - binning;
    return fixed < saving * MOST_ROWS_TO_PAY ? (int64_t)(fixed / saving) + 1 : 0;
}

#define INT32_TABLE(b, list)                                                                       \
    ir_constant(b, INGOT_INT32, SHAPE(dim_of((list).count), dim_of(sizeof *(list).items / 4)),     \
                (list).items)
#define FLOAT_TABLE(b, list) ir_constant(b, INGOT_FLOAT, SHAPE(dim_of((list).count)), (list).items)

static bool build_tables(Binner *binner, int64_t walk_steps, int64_t *out_fewest_rows) {
    if (!fewest_rows(binner, binner->ensemble->splits.count, walk_steps))
        return false;
    EACH (root, binner->ensemble->roots)
        if (!add_tree(binner, *root))
            return false;
    add_columns(binner);
    *out_fewest_rows = fewest_rows(binner, binner->moves.count, walk_steps);
    for (int i = 0; i < BYTE_VALUES; i++) {
        PUSH(binner->arena, binner->cuts, 0);
        PUSH(binner->arena, binner->weights, 0);
    }
    return binner->moves.count > 0 && *out_fewest_rows > 0;
}

bool bin_forest(Builder *b, const Ensemble *ensemble, LeafWeights leaves, int64_t walk_steps,
                BinnedForest *out) {
    Arena *temporary = arena_child(b->arena);
    Binner binner = {temporary, ensemble, leaves, NEW(temporary, int64_t, ensemble->splits.count),
                     MOST_SHARING * (ensemble->splits.count + ensemble->leaf_count)};
    bool pays = build_tables(&binner, walk_steps, &out->fewest_rows);
    if (pays) {
        MOVE_LIST(b->arena, binner.columns);
        MOVE_LIST(b->arena, binner.cuts);
        MOVE_LIST(b->arena, binner.trees);
        MOVE_LIST(b->arena, binner.moves);
        MOVE_LIST(b->arena, binner.weights);
        *out = (BinnedForest){{INT32_TABLE(b, binner.columns), FLOAT_TABLE(b, binner.cuts),
                               INT32_TABLE(b, binner.trees), INT32_TABLE(b, binner.moves),
                               FLOAT_TABLE(b, binner.weights)},
                              out->fewest_rows};
    }
    arena_release(temporary);
    return pays;
}
