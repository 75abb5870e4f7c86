/* Reads the attributes of the three tree-ensemble operators into an Ensemble. */
#include "base/map.h"
#include "onnx/ops/forest.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/scores.h"
#include "onnx/ops/tables.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* In the order of TreeEnsemble's attribute. */
typedef enum { AVERAGE, SUM, MINIMUM, MAXIMUM, COMBINATION_COUNT } Combination;

typedef struct {
    const double *items;
    int count;
} Numbers;

static Numbers numbers_of(const Lowering *l, Value *constant) {
    if (!constant)
        return (Numbers){0};
    require_type(l, constant, NUMBERS, "a tensor attribute");
    int count = (int)smaller(shape_elements(constant->shape).constant, INT32_MAX);
    return (Numbers){constant_data(l, ir_cast(l->b, constant, INGOT_DOUBLE), "an attribute"),
                     count};
}

/* The older operators give numbers as a list of floats, or else as a tensor. */
static Numbers attr_numbers(const Lowering *l, const char *name) {
    Value *tensor = attr_tensor(l, arena_printf(l->arena, "%s_as_tensor", name));
    return numbers_of(l, tensor ? tensor : attr_float_vector(l, name));
}

static void require_count(const Lowering *l, const char *name, int count, int needed) {
    if (count != needed)
        ir_invalid(l->b, "'%s' has %d values but needs %d", name, count, needed);
}

static const int64_t *attr_column(const Lowering *l, const char *name, int count) {
    Ints list = attr_ints(l, name);
    require_count(l, name, list.count, count);
    return list.items;
}

static const int64_t *attr_missing_flags(const Lowering *l, int count) {
    const char *name = "nodes_missing_value_tracks_true";
    return attr_ints(l, name).count ? attr_column(l, name, count) : NEW(l->arena, int64_t, count);
}

static Value *combine_trees(const Lowering *l, Ensemble *ensemble, Combination combination) {
    ensemble->aggregate = combination == MINIMUM   ? FOREST_MIN
                          : combination == MAXIMUM ? FOREST_MAX
                                                   : FOREST_SUM;
    Value *scores = score_ensemble(l->b, ensemble, feature_rows(l));
    if (combination != AVERAGE)
        return scores;
    return ir_div(l->b, scores, ir_like(l->b, scores, (double)larger(ensemble->roots.count, 1)));
}

/* SPLIT_MODE_COUNT for a leaf. */
static SplitMode mode_named(const Lowering *l, Bytes name) {
    static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                        "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
    for (size_t mode = 0; mode < COUNT(names); mode++)
        if (mode != SPLIT_MEMBER && strcmp((const char *)name.data, names[mode]) == 0)
            return (SplitMode)mode;
    ir_invalid(l->b, "'%s' is not a mode of a tree's node", (const char *)name.data);
}

static TreeLink find_node(const Lowering *l, const Map *links, int64_t tree, int64_t node) {
    const TreeLink *link = map_get(links, (int64_t[]){tree, node}, 2 * sizeof(int64_t));
    if (!link)
        ir_invalid(l->b, "tree %" PRId64 " has no node %" PRId64, tree, node);
    return *link;
}

/* The older operators name nodes by tree and number. A tree's first node is its root. */
static void read_named_nodes(const Lowering *l, Ensemble *ensemble, Map *links) {
    Texts modes = attr_texts(l, "nodes_modes");
    int count = modes.count;
    const int64_t *trees = attr_column(l, "nodes_treeids", count),
                  *ids = attr_column(l, "nodes_nodeids", count);
    const int64_t *features = attr_column(l, "nodes_featureids", count),
                  *missing = attr_missing_flags(l, count);
    const int64_t *if_true = attr_column(l, "nodes_truenodeids", count),
                  *if_false = attr_column(l, "nodes_falsenodeids", count);
    Numbers thresholds = attr_numbers(l, "nodes_values");
    require_count(l, "nodes_values", thresholds.count, count);
    TreeLink *own = NEW(links->arena, TreeLink, count);
    for (int i = 0; i < count; i++) {
        SplitMode mode = mode_named(l, modes.items[i]);
        own[i] = mode == SPLIT_MODE_COUNT ? (TreeLink){true, ensemble->leaf_count++}
                                          : (TreeLink){false, ensemble->splits.count};
        if (!own[i].is_leaf)
            PUSH(links->arena, ensemble->splits,
                 (Split){mode, missing[i] != 0, features[i], &thresholds.items[i], 1});
        void **slot = map_slot(links, (int64_t[]){trees[i], ids[i]}, 2 * sizeof(int64_t));
        if (*slot)
            ir_invalid(l->b, "tree %" PRId64 " has two nodes numbered %" PRId64, trees[i], ids[i]);
        *slot = &own[i];
        void **root = map_slot(links, &trees[i], sizeof(int64_t));
        if (!*root) {
            *root = &own[i];
            PUSH(links->arena, ensemble->roots, own[i]);
        }
    }
    for (int i = 0; i < count; i++)
        if (!own[i].is_leaf) {
            Split *split = &ensemble->splits.items[own[i].index];
            split->if_true = find_node(l, links, trees[i], if_true[i]);
            split->if_false = find_node(l, links, trees[i], if_false[i]);
        }
}

/* `stem` starts the names of the attributes that hold the votes. The result lives in `memory`. */
static Ensemble read_named_ensemble(const Lowering *l, Arena *memory, const char *stem,
                                    int64_t targets) {
    Ensemble ensemble = {.target_count = targets};
    Map links = {.arena = memory};
    read_named_nodes(l, &ensemble, &links);
    Numbers weights = attr_numbers(l, arena_printf(memory, "%s_weights", stem));
    const int64_t *trees = attr_column(l, arena_printf(memory, "%s_treeids", stem), weights.count);
    const int64_t *nodes = attr_column(l, arena_printf(memory, "%s_nodeids", stem), weights.count);
    const int64_t *ids = attr_column(l, arena_printf(memory, "%s_ids", stem), weights.count);
    for (int i = 0; i < weights.count; i++) {
        TreeLink link = find_node(l, &links, trees[i], nodes[i]);
        if (link.is_leaf)
            PUSH(memory, ensemble.votes, (Vote){link.index, ids[i], weights.items[i]});
    }
    return ensemble;
}

static Value *add_base_values(Builder *b, Value *scores, Numbers base) {
    if (base.count == 0)
        return scores;
    Value *values = ir_constant(b, INGOT_DOUBLE, SHAPE(dim_of(base.count)), base.items);
    return ir_add(b, scores, ir_broadcast(b, ir_cast(b, values, scores->dtype), scores->shape));
}

static Value *lower_tree_regressor(Lowering *l) {
    static const Combination combinations[] = {SUM, AVERAGE, MINIMUM, MAXIMUM};
    Arena *memory = arena_child(l->arena);
    Ensemble ensemble = read_named_ensemble(l, memory, "target", attr_int(l, "n_targets", 1));
    int choice = attr_choice(l, "aggregate_function", CHOICES("SUM", "AVERAGE", "MIN", "MAX"));
    Value *scores = combine_trees(l, &ensemble, combinations[choice]);
    arena_release(memory);
    scores = add_base_values(l->b, scores, attr_numbers(l, "base_values"));
    return ir_cast(l->b, post_transform(l->b, attr_post_transform(l), scores), INGOT_FLOAT);
}

/* A classifier of two classes may vote under one number only, always meaning the second class. */
static bool has_one_score(const Ensemble *ensemble) {
    bool one = ensemble->target_count == 2 && ensemble->votes.count > 0;
    EACH (vote, ensemble->votes)
        one &= vote->target == ensemble->votes.items[0].target;
    return one;
}

static Value *score_two_classes(const Lowering *l, Ensemble *ensemble, PostTransform transform) {
    Numbers base = attr_numbers(l, "base_values");
    if (base.count == 2)
        base = (Numbers){base.items + (ensemble->votes.items[0].target != 0), 1};
    bool probability = transform == POST_NONE || transform == POST_PROBIT; /* or else a margin */
    ensemble->target_count = 1;
    EACH (vote, ensemble->votes) {
        vote->target = 0;
        probability &= vote->weight >= 0;
    }
    return both_classes(l->b, add_base_values(l->b, combine_trees(l, ensemble, SUM), base),
                        probability);
}

static Value *lower_tree_classifier(Lowering *l) {
    Builder *b = l->b;
    Value *labels = attr_labels(l, "classlabels_strings", "classlabels_int64s");
    PostTransform transform = attr_post_transform(l);
    Arena *memory = arena_child(l->arena);
    Ensemble ensemble = read_named_ensemble(l, memory, "class", labels->shape.dims[0].constant);
    Value *scores = has_one_score(&ensemble) ? score_two_classes(l, &ensemble, transform)
                                             : add_base_values(b, combine_trees(l, &ensemble, SUM),
                                                               attr_numbers(l, "base_values"));
    arena_release(memory);
    l->outputs[1] = ir_cast(b, post_transform(b, transform, scores), INGOT_FLOAT);
    return best_label(b, scores, labels);
}

static int attr_code(const Lowering *l, const char *name, int fallback, int count) {
    int64_t code = attr_int(l, name, fallback);
    if (code < 0 || code >= count)
        ir_invalid(l->b, "'%s' is %" PRId64 ", but must be 0 to %d", name, code, count - 1);
    return (int)code;
}

/* Takes the next set, which ends at a NaN. */
static void take_members(const Lowering *l, Numbers *left, Split *split) {
    if (left->count <= 0)
        ir_invalid(l->b, "'membership_values' has fewer sets than the nodes need");
    int count = 0;
    while (count < left->count && !isnan(left->items[count]))
        count++;
    split->values = left->items;
    split->value_count = count;
    *left = (Numbers){left->items + smaller(count + 1, left->count), left->count - count - 1};
}

static void read_numbered_splits(const Lowering *l, Ensemble *ensemble) {
    Numbers modes = numbers_of(l, attr_tensor(l, "nodes_modes")),
            thresholds = numbers_of(l, attr_tensor(l, "nodes_splits"));
    Numbers members = numbers_of(l, attr_tensor(l, "membership_values"));
    int count = modes.count;
    require_count(l, "nodes_splits", thresholds.count, count);
    const int64_t *features = attr_column(l, "nodes_featureids", count),
                  *missing = attr_missing_flags(l, count);
    const int64_t *if_true = attr_column(l, "nodes_truenodeids", count),
                  *true_leaf = attr_column(l, "nodes_trueleafs", count);
    const int64_t *if_false = attr_column(l, "nodes_falsenodeids", count),
                  *false_leaf = attr_column(l, "nodes_falseleafs", count);
    for (int i = 0; i < count; i++) {
        if (!(modes.items[i] >= 0 && modes.items[i] < SPLIT_MODE_COUNT))
            ir_invalid(l->b, "%g is not a mode of a tree's node", modes.items[i]);
        Split split = {(SplitMode)modes.items[i],
                       missing[i] != 0,
                       features[i],
                       &thresholds.items[i],
                       1,
                       {true_leaf[i] != 0, if_true[i]},
                       {false_leaf[i] != 0, if_false[i]}};
        if (split.mode == SPLIT_MEMBER)
            take_members(l, &members, &split);
        PUSH(l->arena, ensemble->splits, split);
    }
}

static Value *lower_tree_ensemble(Lowering *l) {
    require_attr(l, "n_targets");
    Numbers weights = numbers_of(l, attr_tensor(l, "leaf_weights"));
    Ensemble ensemble = {.leaf_count = weights.count, .target_count = attr_int(l, "n_targets", 1)};
    read_numbered_splits(l, &ensemble);
    const int64_t *targets = attr_column(l, "leaf_targetids", weights.count);
    for (int i = 0; i < weights.count; i++)
        PUSH(l->arena, ensemble.votes, (Vote){i, targets[i], weights.items[i]});
    Ints roots = attr_ints(l, "tree_roots");
    EACH (root, roots)
        PUSH(l->arena, ensemble.roots, (TreeLink){false, *root});
    Value *scores =
        combine_trees(l, &ensemble, attr_code(l, "aggregate_function", SUM, COMBINATION_COUNT));
    return post_transform(l->b, attr_code(l, "post_transform", POST_NONE, POST_COUNT), scores);
}

const OpDef ml_tree_ops[] = {
    {"TreeEnsemble", 5, {1, 1}, FLOATS, lower_tree_ensemble, .domain = ML_DOMAIN},
    {"TreeEnsembleClassifier",
     1,
     {1, 1},
     NUMBERS,
     lower_tree_classifier,
     .outputs = 2,
     .domain = ML_DOMAIN},
    {"TreeEnsembleRegressor", 1, {1, 1}, NUMBERS, lower_tree_regressor, .domain = ML_DOMAIN},
    {0},
};
