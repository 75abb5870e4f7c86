/* Finds softmax(q k' ...) v, and makes it one P_ATTENTION, so that its scores never reach memory.
 *
 * The match starts at the second product and works back. Every value between the two products must
 * be used only within the pattern. */
#include "passes/common/attention_scores.h"
#include "passes/passes.h"

/* Steps back over reshapes that keep the rows whole and have no other use. */
static const Value *before_reshapes(const Rewriter *r, const Value *x) {
    while (use_count(r, x) == 1 && keeps_rows(x))
        x = x->node->inputs[0];
    return x;
}

/* For select(w == w, w, 0), gives w. */
static const Value *before_nan_guard(const Rewriter *r, const Value *x) {
    const Node *select = made_by(x, P_SELECT);
    const Node *test = select ? made_by_op(select->inputs[0], S_EQUAL) : NULL;
    double otherwise;
    if (!test || use_count(r, test->outputs) != 1)
        return NULL;
    const Value *w = select->inputs[1];
    bool guards = test->inputs[0] == w && test->inputs[1] == w && use_count(r, w) == 3 &&
                  ir_uniform_number(select->inputs[2], &otherwise) && otherwise == 0;
    return guards ? w : NULL;
}

/* For e / sum(e) or e * (1 / sum(e)), gives e. */
static const Value *before_normalising(const Rewriter *r, const Value *x) {
    const Node *node = made_by_op(x, S_DIV) ? x->node : made_by_op(x, S_MUL);
    for (int side = 0; node && side < (node->op == S_MUL ? 2 : 1); side++) {
        const Value *powers = node->inputs[side], *total = node->inputs[!side];
        if (!made_by(total, P_BROADCAST) || use_count(r, total) != 1)
            continue;
        total = total->node->inputs[0];
        if (node->op == S_MUL) {
            double one;
            if (!made_by_op(total, S_DIV) || use_count(r, total) != 1 ||
                !ir_uniform_number(total->node->inputs[0], &one) || one != 1)
                continue;
            total = total->node->inputs[1];
        }
        if (reduces_rows(r, total, S_ADD, powers) && use_count(r, powers) == 2)
            return powers;
    }
    return NULL;
}

/* A softmax that does not subtract its maximum may overflow. Fusing it would change that, so it is
 * not matched. */
static bool read_weights(Rewriter *r, const Value *x, Scores *out) {
    const Value *weights = before_reshapes(r, x);
    if (use_count(r, weights) != 1)
        return false;
    const Value *guarded = before_nan_guard(r, weights);
    const Value *powers = before_normalising(r, guarded ? guarded : weights);
    if (!powers || !made_by_op(powers, S_EXP))
        return false;
    const Value *centred = powers->node->inputs[0];
    if (!before_centring(r, centred) || !read_scores(r, centred, out))
        return false;
    out->attention.zero_nan_rows = guarded != NULL;
    return reshape_scores(r->b, out, x->shape);
}

static int long_axes(Shape shape) {
    int count = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        count += !dim_is(shape.dims[axis], 1);
    return count;
}

/* Merging batch axes costs a copy where they were transposed, or broadcast as the heads of grouped
 * attention are. Splitting them never does, so all operands take the finest batch among them. */
static void split_batches(Builder *b, Value *inputs[ATTENTION_INPUTS]) {
    Shape finest = batch_axes(inputs[ATTENTION_Q]->shape);
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        if (!inputs[i] || !keeps_matrices(inputs[i]))
            continue;
        Shape batch = batch_axes(inputs[i]->node->inputs[0]->shape);
        if (long_axes(batch) > long_axes(finest))
            finest = batch;
    }
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        if (inputs[i])
            inputs[i] = with_batch(b, inputs[i], finest);
}

static Value *attend(Rewriter *r, const Value *weights, Value *values) {
    Scores scores;
    if (!read_weights(r, weights, &scores))
        return NULL;
    Shape batch = batch_axes(weights->shape);
    scores.inputs[ATTENTION_V] = values;
    split_batches(r->b, scores.inputs);
    Origin *both = COPY(r->b->arena, Origin, r->b->origin, 1);
    both->first = scores.origin;
    r->b->origin = both;
    return with_batch(r->b, ir_attention(r->b, scores.inputs, scores.attention), batch);
}

static bool swaps_last_axes(const Value *x) {
    const Node *transpose = made_by(x, P_TRANSPOSE);
    int rank = x->shape.rank;
    for (int axis = 0; transpose && axis < rank - 2; axis++)
        if (transpose->order[axis] != axis)
            return false;
    return transpose && transpose->order[rank - 1] == rank - 2;
}

static Value *fuse(Rewriter *r, const Node *node) {
    if (node->primitive != P_MATMUL || node->outputs->dtype != INGOT_FLOAT)
        return NULL;
    const Value *left = node->inputs[0], *right = node->inputs[1];
    Value *result = attend(r, left, rewritten(r, right));
    if (result || !swaps_last_axes(right) || use_count(r, right) != 1)
        return result;
    /* Networks with their channels first compute the transposed product, values' * weights'. */
    result = attend(r, right->node->inputs[0], transposed_matrices(r->b, rewritten(r, left)));
    return result ? transposed_matrices(r->b, result) : NULL;
}

void fuse_attention(Module *module) {
    rewrite_module(module, fuse, NULL);
}
