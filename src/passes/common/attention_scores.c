#include "passes/common/attention_scores.h"

#include <math.h>

enum { MAX_STEPS = 16 }; /* between a product and its softmax, or a scale and its product */

static Shape matrices(Builder *b, Shape batch, Dim rows, Dim columns) {
    Dim *dims = NEW(b->arena, Dim, batch.rank + 2);
    for (int axis = 0; axis < batch.rank; axis++)
        dims[axis] = batch.dims[axis];
    dims[batch.rank] = rows;
    dims[batch.rank + 1] = columns;
    return (Shape){batch.rank + 2, dims};
}

static bool same_matrices(Shape a, Shape b) {
    return dim_same(from_end(a, 1), from_end(b, 1)) && dim_same(from_end(a, 2), from_end(b, 2)) &&
           dim_same(shape_elements(batch_axes(a)), shape_elements(batch_axes(b)));
}

bool keeps_rows(const Value *x) {
    if (!made_by(x, P_RESHAPE))
        return false;
    Shape from = x->node->inputs[0]->shape;
    return from.rank >= 2 && x->shape.rank >= 2 &&
           dim_same(from_end(from, 1), from_end(x->shape, 1));
}

bool keeps_matrices(const Value *x) {
    return keeps_rows(x) && same_matrices(x->node->inputs[0]->shape, x->shape);
}

Value *with_batch(Builder *b, Value *x, Shape batch) {
    return ir_reshape(b, x, matrices(b, batch, from_end(x->shape, 2), from_end(x->shape, 1)));
}

Value *transposed_matrices(Builder *b, Value *x) {
    Value *source = keeps_matrices(x) ? x->node->inputs[0] : x;
    int rank = source->shape.rank;
    return with_batch(b, ir_move_axis(b, source, rank - 1, rank - 2), batch_axes(x->shape));
}

bool reduces_rows(const Rewriter *r, const Value *x, ScalarOp op, const Value *source) {
    const Node *reduce = made_by(x, P_REDUCE);
    return reduce && reduce->reduce.op == op && reduce->reduce.axes == 1u << (x->shape.rank - 1) &&
           reduce->inputs[0] == source && use_count(r, x) == 1;
}

const Value *before_centring(const Rewriter *r, const Value *x) {
    const Node *sub = made_by_op(x, S_SUB);
    if (!sub || !made_by(sub->inputs[1], P_BROADCAST) || use_count(r, sub->inputs[1]) != 1)
        return NULL;
    const Value *scores = sub->inputs[0], *peak = sub->inputs[1]->node->inputs[0];
    return reduces_rows(r, peak, S_MAX, scores) && use_count(r, scores) == 2 ? scores : NULL;
}

/* Extreme scales stay where they are, since moving one could move an overflow. */
static bool take_scale(ScalarOp op, const Value *factor, float *scale) {
    double number;
    if (!ir_uniform_number(factor, &number))
        return false;
    double product = op == S_DIV ? *scale / number : *scale * number;
    if (!(fabs(product) > 1e-6 && fabs(product) < 1e6))
        return false;
    *scale = (float)product;
    return true;
}

/* The new value of queries or keys, less the constant factors that go into `scale`. */
static Value *unscaled(Rewriter *r, const Value *x, float *scale, int steps) {
    const Node *node = x->node;
    if (steps == MAX_STEPS || x->constant || use_count(r, x) != 1)
        return rewritten(r, x);
    if (made_by_op(x, S_MUL) || made_by_op(x, S_DIV))
        for (int side = 0; side < (node->op == S_MUL ? 2 : 1); side++)
            if (take_scale(node->op, node->inputs[!side], scale))
                return unscaled(r, node->inputs[side], scale, steps + 1);
    if (!is_view(node->primitive))
        return rewritten(r, x);
    Value *source = unscaled(r, node->inputs[0], scale, steps + 1);
    return ir_rebuild(r->b, node, &source, NULL).items[0];
}

static void read_product(Rewriter *r, const Node *product, Scores *out) {
    *out = (Scores){.attention.scale = 1, .origin = product->origin};
    out->inputs[ATTENTION_Q] = unscaled(r, product->inputs[0], &out->attention.scale, 0);
    Value *keys = unscaled(r, product->inputs[1], &out->attention.scale, 0);
    out->inputs[ATTENTION_K] = transposed_matrices(r->b, keys);
}

bool reshape_scores(Builder *b, Scores *scores, Shape shape) {
    Value **in = scores->inputs, *q = in[ATTENTION_Q], *k = in[ATTENTION_K];
    Dim keys = from_end(k->shape, 2), depth = from_end(k->shape, 1);
    Shape batch = batch_axes(shape);
    if (same_matrices(matrices(b, batch_axes(q->shape), from_end(q->shape, 2), keys), shape)) {
        in[ATTENTION_K] = with_batch(b, k, batch);
    } else {
        /* Rows can be regrouped freely if they all have the same keys. */
        k = before_broadcast(k);
        if (!dim_is(shape_elements(batch_axes(k->shape)), 1))
            return false;
        in[ATTENTION_K] =
            ir_broadcast(b, with_batch(b, k, SCALAR_SHAPE), matrices(b, batch, keys, depth));
    }
    in[ATTENTION_Q] = ir_reshape(b, q, matrices(b, batch, from_end(shape, 2), depth));
    for (int i = ATTENTION_BIAS; i <= ATTENTION_KEEP; i++)
        if (in[i])
            in[i] = ir_reshape(b, in[i], shape);
    return true;
}

static void broadcast_scores(Builder *b, Scores *scores, Shape shape) {
    Value **in = scores->inputs;
    Dim depth = from_end(in[ATTENTION_Q]->shape, 1);
    for (int i = ATTENTION_Q; i <= ATTENTION_K; i++) {
        Dim rows = from_end(shape, i == ATTENTION_Q ? 2 : 1);
        in[i] = ir_broadcast(b, in[i], matrices(b, batch_axes(shape), rows, depth));
    }
    for (int i = ATTENTION_BIAS; i <= ATTENTION_KEEP; i++)
        if (in[i])
            in[i] = ir_broadcast(b, in[i], shape);
}

static bool scale_scores(Rewriter *r, Scores *scores, ScalarOp op, const Value *factor) {
    Value **in = scores->inputs;
    double number;
    if (take_scale(op, factor, &scores->attention.scale) && ir_uniform_number(factor, &number)) {
        float *fill = &scores->attention.fill;
        *fill = op == S_DIV ? *fill / (float)number : *fill * (float)number;
        if (in[ATTENTION_BIAS])
            in[ATTENTION_BIAS] = ir_binary(r->b, op, in[ATTENTION_BIAS], rewritten(r, factor));
        return !scores->attention.bias_on_fill;
    }
    /* A factor for each head or query, such as a learned temperature, can go on the queries. */
    Value *rows = before_broadcast(rewritten(r, factor));
    if (in[ATTENTION_BIAS] || in[ATTENTION_KEEP] || ir_uniform_number(factor, &number) ||
        !dim_is(from_end(rows->shape, 1), 1) ||
        (rows->constant && !has_sizes_within(r, rows, 1 / MODERATE, MODERATE)))
        return false;
    in[ATTENTION_Q] = ir_binary(r->b, op, in[ATTENTION_Q], rows);
    return true;
}

static bool add_bias(Builder *b, Scores *scores, Value *term) {
    Value **bias = &scores->inputs[ATTENTION_BIAS];
    if (scores->inputs[ATTENTION_KEEP]) {
        if (*bias && !scores->attention.bias_on_fill)
            return false;
        scores->attention.bias_on_fill = true;
    }
    *bias = *bias ? ir_add(b, *bias, term) : term;
    return true;
}

static bool add_mask(Builder *b, Scores *scores, Value *keep, const Value *fill) {
    Value **mask = &scores->inputs[ATTENTION_KEEP];
    double number;
    if (!ir_uniform_number(fill, &number) || scores->attention.bias_on_fill ||
        (*mask && scores->attention.fill != (float)number))
        return false;
    scores->attention.fill = (float)number;
    *mask = *mask ? ir_binary(b, S_AND, *mask, keep) : keep;
    return true;
}

/* Whether operand `side` of a node can be the scores. */
static bool passes_scores(const Node *node, int side) {
    if (node->primitive == P_SELECT)
        return side > 0;
    if (node->primitive == P_SCALAR)
        return node->op == S_ADD || node->op == S_MUL ||
               (side == 0 && (node->op == S_SUB || node->op == S_DIV));
    return node->primitive == P_BROADCAST || keeps_rows(node->outputs);
}

/* Applies a node to the scores, which are its operand `side`. */
static bool apply(Rewriter *r, const Node *node, int side, Scores *scores) {
    Builder *b = r->b;
    switch (node->primitive) {
    case P_RESHAPE: return reshape_scores(b, scores, node->outputs->shape);
    case P_BROADCAST: broadcast_scores(b, scores, node->outputs->shape); return true;
    case P_SELECT: {
        Value *condition = rewritten(r, node->inputs[0]);
        return add_mask(b, scores, side == 1 ? condition : ir_unary(b, S_NOT, condition),
                        node->inputs[3 - side]);
    }
    default: break;
    }
    const Value *other = node->inputs[!side];
    if (node->op == S_MUL || node->op == S_DIV)
        return scale_scores(r, scores, node->op, other);
    Value *term = rewritten(r, other);
    return add_bias(b, scores, node->op == S_SUB ? ir_unary(b, S_NEG, term) : term);
}

static bool read_steps(Rewriter *r, const Value *x, int steps, Scores *out) {
    const Node *node = x->node;
    if (node->primitive == P_MATMUL && x->dtype == INGOT_FLOAT) {
        read_product(r, node, out);
        return true;
    }
    for (int side = 0; steps < MAX_STEPS && side < node->input_count; side++) {
        if (!passes_scores(node, side))
            continue;
        if (use_count(r, node->inputs[side]) == 1 &&
            read_steps(r, node->inputs[side], steps + 1, out) && apply(r, node, side, out))
            return true;
    }
    return false;
}

bool read_scores(Rewriter *r, const Value *x, Scores *out) {
    if (use_count(r, x) != 1 || x->shape.rank < 2)
        return false;
    /* Models often subtract the maximum themselves before a Softmax does it again. */
    for (const Value *earlier; (earlier = before_centring(r, x));)
        x = earlier;
    return read_steps(r, x, 0, out);
}
