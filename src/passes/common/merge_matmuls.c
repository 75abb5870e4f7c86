/* Merges projections of one tensor, such as the queries, keys and values of attention, into one
 * matrix product that is then sliced. Only those are merged whose results go straight to other
 * products: any other consumer is better off as the epilogue of its own projection. */
#include "base/map.h"
#include "passes/passes.h"
#include "passes/quantized.h"

enum { MAX_MERGED = 16, MAX_VIEWS = 12 };

typedef struct {
    const Node *matmul;
    Value *bias;         /* [1, N] or [1, 1], or NULL */
    const Value *result; /* with the bias added */
    DType stored;        /* the type that its weights stay in */
} Projection;

typedef struct {
    Map seen;         /* the left operands that have been looked at */
    Map replacements; /* old result -> its slice of the merged product */
} Merger;

static bool feeds_only_products(const Rewriter *r, const Value *value, int *budget) {
    Users users = users_of(r, value);
    EACH (entry, users) {
        const Node *user = *entry;
        if (!user || --*budget < 0)
            return false;
        if (is_view(user->primitive)
                ? !feeds_only_products(r, user->outputs, budget)
                : user->primitive != P_MATMUL && user->primitive != P_ATTENTION)
            return false;
    }
    return true;
}

/* INGOT_UNDEFINED for quantised weights, which would have to be joined with all their scales. */
static DType stored_type(const Node *matmul) {
    Value *weights = matmul->inputs[1];
    if (!has_narrow_weights(matmul))
        return weights->dtype;
    const Node *cast = made_by(before_views(weights), P_CAST);
    return cast && dtype_is_half(cast->inputs[0]->dtype) ? cast->inputs[0]->dtype : INGOT_UNDEFINED;
}

/* Halves are joined before they are widened, so that the merged product can keep them. */
static Value *stored_weights(Rewriter *r, const Projection *projection) {
    Value *weights = rewritten_constant(r, projection->matmul->inputs[1]);
    const Value *core = before_views(weights);
    return weights->dtype != projection->stored && made_by(core, P_CAST) &&
                   core->node->inputs[0]->dtype == projection->stored
               ? view_alike(r->b, weights, core, core->node->inputs[0])
               : ir_cast(r->b, weights, projection->stored);
}

static bool as_projection(const Rewriter *r, const Node *node, const Value *left, Projection *out) {
    if (!node || node->primitive != P_MATMUL || node->inputs[0] != left || left->shape.rank != 2 ||
        left->constant || !node->inputs[1]->constant || stored_type(node) == INGOT_UNDEFINED)
        return false;
    *out = (Projection){node, NULL, node->outputs, stored_type(node)};
    const Node *add = only_user(r, node->outputs);
    if (add && add->primitive == P_SCALAR && add->op == S_ADD && add->graph == node->graph) {
        Value *bias = before_broadcast(add->inputs[add->inputs[0] == node->outputs]);
        if (bias->constant && dim_is(bias->shape.dims[0], 1))
            *out = (Projection){node, bias, add->outputs, out->stored};
    }
    int budget = MAX_VIEWS;
    return feeds_only_products(r, out->result, &budget);
}

static Dim width_of(const Projection *projection) {
    return projection->result->shape.dims[1];
}

static void merge(Rewriter *r, const Projection *group, int count) {
    Builder *b = r->b;
    Value *left = rewritten(r, group->matmul->inputs[0]), *weights[MAX_MERGED], *biases[MAX_MERGED];
    for (int i = 0; i < count; i++) {
        weights[i] = stored_weights(r, &group[i]);
        Value *bias = group[i].bias ? rewritten_constant(r, group[i].bias) : ir_like(b, left, -0.0);
        biases[i] = ir_broadcast(b, bias, SHAPE(dim_of(1), width_of(&group[i])));
    }
    Value *joined = ir_cast(b, ir_concat(b, weights, count, 1), group->matmul->inputs[1]->dtype);
    if (!joined->constant)
        return;
    Value *product =
        ir_add(b, ir_product_like(b, group->matmul, left, joined), ir_concat(b, biases, count, 1));
    Merger *state = r->state;
    Dim start = dim_of(0);
    for (const Projection *p = group; p < group + count; p++) {
        *map_slot(&state->replacements, &p->result, sizeof p->result) =
            ir_slice(b, product, 1, start, width_of(p), dim_of(1));
        start = dim_add(start, width_of(p));
    }
}

static void merge_siblings_of(Rewriter *r, const Node *node) {
    Merger *state = r->state;
    const Value *left = node->inputs[0];
    void **seen = map_slot(&state->seen, &left, sizeof left);
    if (*seen)
        return;
    *seen = state;
    Projection group[MAX_MERGED];
    int count = 0;
    Users users = users_of(r, left);
    for (int i = 0; i < users.count && count < MAX_MERGED; i++)
        count += as_projection(r, users.items[i], left, &group[count]) &&
                 group[count].stored == group->stored && users.items[i]->graph == node->graph &&
                 users.items[i]->product.allowed == node->product.allowed;
    if (count > 1)
        merge(r, group, count);
}

static Value *rule(Rewriter *r, const Node *node) {
    if (node->primitive == P_MATMUL)
        merge_siblings_of(r, node);
    return map_get(&((Merger *)r->state)->replacements, &node->outputs, sizeof node->outputs);
}

void merge_matmuls(Module *module) {
    Arena *arena = arena_child(module->arena);
    rewrite_module(module, rule, &(Merger){{arena}, {arena}});
    arena_release(arena);
}
