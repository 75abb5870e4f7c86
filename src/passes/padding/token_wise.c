/* The nodes that treat tokens apart. On rows they are the same nodes, with one more axis in front.
 */
#include "kernels/builtin/irregular.h"
#include "passes/padding/packer.h"

static Packed with_rows(const Packer *p, Node draft, Value **inputs, Tokens tokens) {
    Shape shape = rows_shape(&p->index, draft.outputs->shape, tokens);
    return (Packed){rebuild_shaped(p, draft, inputs, shape), NULL, tokens};
}

/* The tokens of the first operand that has rows. */
static Tokens tokens_of(const Packer *p, const Node *node) {
    Value *const *input = node->inputs;
    while (!packed(p, *input).rows)
        input++;
    return packed(p, *input).tokens;
}

/* For a node whose operands all have their tokens where its result does. */
static Packed pack_all(const Packer *p, const Node *node, Node draft) {
    Tokens tokens = tokens_of(p, node);
    Value **inputs = NEW(p->r->scratch, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        Packed x = packed(p, node->inputs[i]);
        bool fits = x.rows && tokens_same(x.tokens, tokens);
        if (!fits && !x.whole)
            return (Packed){0};
        inputs[i] = fits ? x.rows : pack_rows(&p->index, x.whole, tokens);
    }
    return with_rows(p, draft, inputs, tokens);
}

static Packed pack_view(const Packer *p, const Node *node) {
    Packed x = packed(p, node->inputs[0]);
    if (!tokens_after_view(node, &x.tokens))
        return (Packed){0};
    Node draft = *node;
    int order[MAX_RANK + 1] = {0};
    Dim starts[MAX_RANK + 1] = {dim_of(0)}, steps[MAX_RANK + 1] = {dim_of(1)};
    for (int axis = 0; axis < node->outputs->shape.rank; axis++) {
        if (node->primitive == P_TRANSPOSE) {
            order[axis + 1] = node->order[axis] + 1;
            draft.order = order;
        } else if (node->primitive == P_SLICE) {
            starts[axis + 1] = node->slice.starts[axis], steps[axis + 1] = node->slice.steps[axis];
            draft.slice.starts = starts, draft.slice.steps = steps;
        }
    }
    return with_rows(p, draft, &x.rows, x.tokens);
}

static Packed pack_concat(const Packer *p, const Node *node) {
    Node draft = *node;
    draft.axis++;
    return tokens_use_axis(tokens_of(p, node), node->axis) ? (Packed){0} : pack_all(p, node, draft);
}

static Packed pack_reduction(const Packer *p, const Node *node) {
    Tokens tokens = tokens_of(p, node);
    for (int axis = 0; axis < node->outputs->shape.rank; axis++)
        if (node->reduce.axes >> axis & 1 && tokens_use_axis(tokens, axis))
            return (Packed){0};
    Node draft = *node;
    draft.reduce.axes <<= 1;
    return pack_all(p, node, draft);
}

/* Moves the coordinates that lie beyond an axis. */
static Tokens shifted(Tokens tokens, int axis, int by) {
    for (Coordinate *c = tokens.of; c < tokens.of + COORDINATES; c++)
        c->axis += c->axis > axis ? by : 0;
    return tokens;
}

static Packed pack_gather(const Packer *p, const Node *node) {
    Builder *b = p->r->b;
    Packed data = packed(p, node->inputs[0]), indices = packed(p, node->inputs[1]);
    int axis = node->axis;
    if (!data.rows)
        return (Packed){ir_move_axis(b, ir_gather(b, data.whole, indices.rows, axis), axis, 0),
                        NULL, shifted(indices.tokens, NO_AXIS, axis)};
    if (indices.rows || tokens_use_axis(data.tokens, axis))
        return (Packed){0};
    return (Packed){ir_gather(b, data.rows, indices.whole, axis + 1), NULL,
                    shifted(data.tokens, axis, indices.whole->shape.rank - 1)};
}

/* With all of the rows in one axis, as a product or a kernel takes them. */
static Value *rebuild_merged(const Packer *p, const Node *node, Value **inputs, Tokens tokens) {
    Builder *b = p->r->b;
    Shape shape = rows_shape(&p->index, node->outputs->shape, tokens), in = inputs[0]->shape;
    Dim merged = shape_span(shape, 0, 2), dims[MAX_RANK];
    for (int axis = 0; axis < in.rank - 1; axis++)
        dims[axis] = axis ? in.dims[axis + 1] : merged;
    inputs[0] = ir_reshape(b, inputs[0], (Shape){in.rank - 1, dims});
    for (int axis = 1; axis < shape.rank - 1; axis++)
        dims[axis] = shape.dims[axis + 1];
    return ir_reshape(b, rebuild_shaped(p, *node, inputs, (Shape){shape.rank - 1, dims}), shape);
}

static Packed pack_matmul(const Packer *p, const Node *node) {
    Packed x = packed(p, node->inputs[0]), y = packed(p, node->inputs[1]);
    Tokens tokens = tokens_of(p, node);
    int rank = node->outputs->shape.rank;
    if (tokens_use_axis(tokens, rank - 1))
        return (Packed){0};
    if (!tokens_use_axis(tokens, rank - 2) && rank > 2)
        return pack_all(p, node, *node);
    if (y.rows)
        return (Packed){0};
    if (rank == 2)
        return (Packed){rebuild_merged(p, node, (Value *[]){x.rows, y.whole}, tokens), NULL,
                        tokens};
    /* A matrix for each sequence would have to be copied for each row, so this is not packed. */
    Value *inputs[] = {unpack_rows(&p->index, x.rows, node->inputs[0]->shape, tokens, 0), y.whole};
    Value *product = rebuild_shaped(p, *node, inputs, node->outputs->shape);
    return (Packed){pack_rows(&p->index, product, tokens), NULL, tokens};
}

static bool window_spans_tokens(const Window *w, Tokens tokens) {
    for (int i = 0; i < w->rank; i++)
        if (tokens_use_axis(tokens, i + 1) &&
            !(dim_is(w->taps[i], 1) && w->strides[i] == 1 && dim_is(w->pads_before[i], 0) &&
              dim_is(w->pads_after[i], 0)))
            return true;
    return tokens_use_axis(tokens, w->rank + 1);
}

/* Some encoders write their dense layers as convolutions of one tap. */
static Packed pack_conv(const Packer *p, const Node *node) {
    Packed x = packed(p, node->inputs[0]), weights = packed(p, node->inputs[1]);
    if (weights.rows || window_spans_tokens(node->product.window, x.tokens))
        return (Packed){0};
    return (Packed){rebuild_merged(p, node, (Value *[]){x.rows, weights.whole}, x.tokens), NULL,
                    x.tokens};
}

static Packed pack_call(const Packer *p, const Node *node) {
    if (node->call.kernel == K_CHECK_VALUES)
        return pack_all(p, node, *node);
    /* These take [outer, n, inner], and work along n. */
    Packed x = packed(p, node->inputs[0]);
    if ((node->call.kernel != K_TOP_K && node->call.kernel != K_CUMULATE) ||
        tokens_use_axis(x.tokens, 1) || tokens_use_axis(x.tokens, 2))
        return (Packed){0};
    return (Packed){rebuild_merged(p, node, &x.rows, x.tokens), NULL, x.tokens};
}

Packed pack_token_wise(Packer *p, const Node *node) {
    static Packed (*const rules[PRIMITIVE_COUNT])(const Packer *, const Node *) = {
        [P_CONCAT] = pack_concat, [P_GATHER] = pack_gather, [P_REDUCE] = pack_reduction,
        [P_MATMUL] = pack_matmul, [P_CONV] = pack_conv,     [P_CALL] = pack_call,
    };
    if (is_elementwise(node->primitive))
        return pack_all(p, node, *node);
    if (is_view(node->primitive))
        return pack_view(p, node);
    return rules[node->primitive] ? rules[node->primitive](p, node) : (Packed){0};
}
