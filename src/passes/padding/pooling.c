/* The ways from tokens to whole sequences that need no masked copy: picking a token, such as the
 * first, and a product whose weights are zero at the padding. */
#include "passes/padding/packer.h"

/* What stands for a token that has no row. */
enum { PADDING = -1, EMPTY_SEQUENCE = -2 };

static Value *number(Builder *b, int64_t value) {
    return ir_integer(b, INGOT_INT64, value);
}

/* The row of each token, on axes like those of `x`. NULL if a coordinate shares its axis. */
static Value *row_numbers(const Packer *p, const Value *x, Tokens tokens) {
    Builder *b = p->r->b;
    Shape one = token_shape(p->r->scratch, x->shape, tokens);
    Dim dims[MAX_RANK];
    for (int axis = 0; axis < one.rank; axis++) {
        if (tokens_use_axis(tokens, axis) && !dim_is(one.dims[axis], 1))
            return NULL;
        dims[axis] = tokens_use_axis(tokens, axis) ? x->shape.dims[axis] : dim_of(1);
    }
    Value *has_tokens = ir_reduce(b, S_MAX, p->index.real, 1 << POSITION);
    Value *none = ir_select(b, has_tokens, number(b, PADDING), number(b, EMPTY_SEQUENCE));
    return along_tokens(b, ir_select(b, p->index.real, p->index.row, none), (Shape){one.rank, dims},
                        tokens);
}

/* Whether a result of this shape is the picked tokens' rows, one after another. */
static bool lists_rows(Shape picked, Shape result) {
    int end = picked.rank;
    while (end && dim_is(picked.dims[end - 1], 1))
        end--;
    return shape_same((Shape){end, picked.dims}, (Shape){end, result.dims});
}

static Value *take_rows(const Packer *p, const Node *node, Value *rows, Value *picked) {
    Builder *b = p->r->b;
    Shape shape = node->outputs->shape;
    if (!lists_rows(picked->shape, shape))
        return NULL;
    require_none(b, ir_binary(b, S_EQUAL, picked, number(b, PADDING)),
                 "it reads a position that the mask marks as padding; pad on the right, or do "
                 "without --skip-padding");
    Value *taken = ir_gather(b, rows, ir_binary(b, S_MAX, picked, number(b, 0)), 0);
    return ir_select(b, ir_binary(b, S_LESS, picked, number(b, 0)), ir_like(b, rows, 0),
                     ir_reshape(b, taken, shape));
}

/* A longer slice would take in the padding of any sequence that has some. */
static Value *slice_one_position(const Packer *p, const Node *node, Value *rows, Value *numbers,
                                 Tokens tokens) {
    Builder *b = p->r->b;
    for (int axis = 0; axis < numbers->shape.rank; axis++) {
        Dim start = node->slice.starts[axis], length = node->outputs->shape.dims[axis];
        if (slice_keeps_axis(node, axis))
            continue;
        if (!tokens_use_axis(tokens, axis))
            rows = ir_slice(b, rows, axis + 1, start, length, node->slice.steps[axis]);
        else if (axis != tokens.of[SEQUENCE].axis && dim_highest(length) <= 1)
            numbers = ir_slice(b, numbers, axis, start, length, dim_of(1));
        else
            return NULL;
    }
    return take_rows(p, node, rows, numbers);
}

static Value *pick_tokens(const Packer *p, const Node *node) {
    Packed x = packed(p, node->inputs[0]);
    Value *numbers = x.rows && dtype_is_numeric(x.rows->dtype)
                         ? row_numbers(p, node->inputs[0], x.tokens)
                         : NULL;
    if (numbers && node->primitive == P_SLICE)
        return slice_one_position(p, node, x.rows, numbers, x.tokens);
    Value *indices = numbers ? packed(p, node->inputs[1]).whole : NULL;
    if (!indices || !tokens_use_axis(x.tokens, node->axis))
        return NULL;
    return take_rows(p, node, x.rows, ir_gather(p->r->b, numbers, indices, node->axis));
}

static Value *weigh_tokens(Packer *p, const Node *node) {
    int rank = node->outputs->shape.rank, side = !packed(p, node->inputs[1]).whole;
    const int depth_axes[] = {rank - 1, rank - 2};
    Packed x = packed(p, node->inputs[side]);
    Value *inputs[2] = {packed(p, node->inputs[0]).whole, packed(p, node->inputs[1]).whole};
    if (!inputs[!side] || tokens_use_axis(x.tokens, depth_axes[!side]))
        return NULL;
    Premise padded = {PADDED_TOKEN, x.tokens};
    for (Coordinate *c = padded.tokens.of; c < padded.tokens.of + COORDINATES; c++)
        c->axis = c->axis == depth_axes[side] ? depth_axes[!side] : c->axis;
    if (!bounds_are(bounds_of(&p->bounder, node->inputs[!side], (Premises){{padded}}), 0))
        return NULL;
    inputs[side] = unpack_rows(&p->index, x.rows, node->inputs[side]->shape, x.tokens, 0);
    return rebuild_shaped(p, *node, inputs, node->outputs->shape);
}

Value *read_real_tokens(Packer *p, const Node *node) {
    if (node->primitive == P_MATMUL)
        return weigh_tokens(p, node);
    return node->primitive == P_SLICE || node->primitive == P_GATHER ? pick_tokens(p, node) : NULL;
}
