/* Attention is where tokens meet, so the model's own masks must hide the padded keys.
 *
 * Mostly it then runs on the rows, as one long sequence in which each query's range of keys is its
 * own sequence. A mask or bias that depends on both tokens, such as one for relative positions, has
 * no such form. Then the operands are unpacked, and the ranges leave out the padding at either end.
 */
#include "passes/padding/packer.h"

/* What a mask must add to a score at least. The weight is then 0 unless scores are absurd. */
#define HIDING (-1000.0)

typedef struct {
    Packer *p;
    const Node *node;
    Packed in[ATTENTION_INPUTS];
    int rows_axis; /* of the queries in their matrices, and of the keys in theirs */
    Shape scores;
    Premise query, key; /* real ones, as the scores have them; ANY_TOKEN for those without rows */
} Site;

/* Whether the positions are the rows of its matrices, and the sequences pick the matrices. */
static bool has_token_rows(const Site *s, int input) {
    Tokens tokens = s->in[input].tokens;
    Coordinate position = tokens.of[POSITION];
    return tokens.of[SEQUENCE].axis < s->rows_axis &&
           (position.axis == s->rows_axis || position.axis == NO_AXIS) &&
           dim_same(s->node->inputs[input]->shape.dims[s->rows_axis], position.size);
}

static void find_tokens(Site *s) {
    const Tokens *first = NULL;
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        const Packed *x = &s->in[i];
        if (!x->rows || (i > ATTENTION_V && x->whole))
            continue;
        first = first ? first : &x->tokens;
        if (i > ATTENTION_V || !has_token_rows(s, i) || !tokens_same(x->tokens, *first))
            refuse_mixing(s->p, s->node, "its operands do not have a row for each token");
        *(i == ATTENTION_Q ? &s->query : &s->key) = (Premise){REAL_TOKEN, x->tokens};
    }
    Coordinate *column = &s->key.tokens.of[POSITION];
    column->axis += s->key.kind != ANY_TOKEN && column->axis != NO_AXIS;
}

static Bounds mask_bounds(const Site *s, int input, Premise key, double if_absent) {
    const Value *mask = s->node->inputs[input];
    return mask ? bounds_of(&s->p->bounder, mask, (Premises){{s->query, key}})
                : (Bounds){if_absent, if_absent};
}

/* What the masks add to a real query's scores for these keys, or put in their place. */
static Bounds masking(const Site *s, Premise key) {
    const Attention *attention = &s->node->attention;
    Bounds bias = mask_bounds(s, ATTENTION_BIAS, key, 0), fill = {attention->fill, attention->fill};
    return bounds_select(mask_bounds(s, ATTENTION_KEEP, key, 1), bias,
                         attention->bias_on_fill ? bounds_sum(fill, bias) : fill);
}

static bool varies_by_query(const Site *s, Value *mask) {
    return !dim_is(before_broadcast(mask)->shape.dims[s->rows_axis], 1);
}

static void check_hiding_while_running(const Site *s) {
    Builder *b = s->p->r->b;
    const Attention *attention = &s->node->attention;
    Value *bias = s->in[ATTENTION_BIAS].whole, *keep = s->in[ATTENTION_KEEP].whole;
    Value *fill = ir_number(b, INGOT_FLOAT, attention->fill), *real = s->p->index.real;
    bias = bias ? bias : ir_like(b, fill, 0);
    if (keep)
        bias = ir_select(b, keep, bias, attention->bias_on_fill ? ir_add(b, fill, bias) : fill);
    Value *padded = along_tokens(b, ir_unary(b, S_NOT, real), s->scores, s->key.tokens);
    /* Only a real query's result can be spoilt. Where all are masked alike, ask if there is one. */
    Value *matters =
        s->query.kind == ANY_TOKEN || !varies_by_query(s, bias)
            ? along_tokens(b, ir_reduce(b, S_MAX, real, 1 << POSITION), s->scores, s->key.tokens)
            : along_tokens(b, real, s->scores, s->query.tokens);
    Value *seen = ir_binary(b, S_LESS, ir_like(b, bias, HIDING), bias);
    require_none(b, ir_binary(b, S_AND, ir_binary(b, S_AND, seen, padded), matters),
                 "with this mask it attends to padded positions; pad on the right, or do without "
                 "--skip-padding");
}

/* Some models work their masks out in ways that are right only for some inputs, such as from the
 * lengths of the sequences. */
static void require_hidden_padding(const Site *s) {
    Bounds padded = masking(s, (Premise){PADDED_TOKEN, s->key.tokens});
    bool reads_mask = false;
    for (int i = ATTENTION_BIAS; i <= ATTENTION_KEEP; i++)
        reads_mask |= s->node->inputs[i] && s->p->reads_mask[s->node->inputs[i]->id];
    if (!reads_mask || padded.low > HIDING || masking(s, s->key).high <= HIDING)
        refuse_mixing(s->p, s->node, "its attention does not hide the keys where the mask is 0");
    if (padded.high > HIDING)
        check_hiding_while_running(s);
}

/* The rows of something that is [batch..., L, width], as [the other batch axes..., T, width]. */
static Value *as_one_sequence(const Site *s, Value *rows) {
    Builder *b = s->p->r->b;
    return ir_move_axis(b, ir_squeeze(b, rows, s->rows_axis + 1), 0, s->rows_axis);
}

static Shape with_columns(const Site *s, Shape matrices, Dim columns) {
    Dim *dims = COPY(s->p->r->scratch, Dim, matrices.dims, matrices.rank);
    dims[matrices.rank - 1] = columns;
    return (Shape){matrices.rank, dims};
}

static bool is_neutral(const Site *s, int input) {
    double neutral = input == ATTENTION_KEEP;
    return bounds_are(mask_bounds(s, input, s->key, neutral), neutral);
}

static bool suits_one_sequence(const Site *s) {
    for (int i = ATTENTION_BIAS; i <= ATTENTION_KEEP; i++)
        if (!is_neutral(s, i) && varies_by_query(s, s->in[i].whole))
            return false;
    return s->in[ATTENTION_Q].rows && s->in[ATTENTION_K].rows && s->in[ATTENTION_V].rows &&
           !s->in[ATTENTION_RANGES].whole;
}

static Value *attend_on_rows(const Site *s) {
    Builder *b = s->p->r->b;
    const RowIndex *index = &s->p->index;
    Value *in[ATTENTION_INPUTS] = {0};
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++)
        in[i] = as_one_sequence(s, s->in[i].rows);
    Shape queries = in[ATTENTION_Q]->shape;
    for (int i = ATTENTION_BIAS; i <= ATTENTION_KEEP; i++) {
        if (is_neutral(s, i))
            continue;
        Value *of_keys = ir_slice(b, s->in[i].whole, s->rows_axis, dim_of(0), dim_of(1), dim_of(1));
        of_keys = as_one_sequence(s, pack_rows(index, of_keys, s->key.tokens));
        in[i] = ir_broadcast(b, ir_move_axis(b, of_keys, s->rows_axis, s->rows_axis + 1),
                             with_columns(s, queries, index->count));
    }
    in[ATTENTION_RANGES] = ir_broadcast(b, index->peers, with_columns(s, queries, dim_of(2)));
    Node draft = *s->node;
    draft.attention.bias_on_fill &= in[ATTENTION_BIAS] && in[ATTENTION_KEEP];
    Value *result = rebuild_shaped(s->p, draft, in,
                                   with_columns(s, queries, from_end(draft.outputs->shape, 1)));
    return ir_unsqueeze(b, ir_move_axis(b, result, s->rows_axis, 0), s->rows_axis + 1);
}

/* From each sequence's first real key to its last, and no keys for a padded query. */
static Value *ranges_without_padding(const Site *s) {
    Builder *b = s->p->r->b;
    Value *real = s->p->index.real, *given = s->in[ATTENTION_RANGES].whole;
    Dim length = real->shape.dims[POSITION];
    Value *position = ir_iota(b, length), *zero = ir_like(b, position, 0);
    Value *first =
        ir_reduce(b, S_MIN, ir_select(b, real, position, ir_size(b, length)), 1 << POSITION);
    Value *after = ir_select(b, real, ir_add(b, position, ir_like(b, position, 1)), zero);
    Value *end = ir_select(b, real, ir_reduce(b, S_MAX, after, 1 << POSITION), first);
    Shape pairs = with_columns(s, s->scores, dim_of(2));
    first = along_tokens(b, first, pairs, s->query.tokens);
    end = along_tokens(b, end, pairs, s->query.tokens);
    return ir_select(b, ir_binary(b, S_EQUAL, ir_iota(b, dim_of(2)), zero),
                     given ? ir_binary(b, S_MAX, first, given) : first,
                     given ? ir_binary(b, S_MIN, end, given) : end);
}

static Value *attend_unpacked(const Site *s) {
    Value *in[ATTENTION_INPUTS];
    for (int i = 0; i < ATTENTION_INPUTS; i++) {
        const Packed *x = &s->in[i];
        in[i] = x->rows && !x->whole
                    ? unpack_rows(&s->p->index, x->rows, s->node->inputs[i]->shape, x->tokens, 0)
                    : x->whole;
    }
    if (s->query.kind != ANY_TOKEN && s->key.kind != ANY_TOKEN)
        in[ATTENTION_RANGES] = ranges_without_padding(s);
    return rebuild_shaped(s->p, *s->node, in, s->node->outputs->shape);
}

Packed pack_attention(Packer *p, const Node *node) {
    Site s = {p, node, .rows_axis = node->outputs->shape.rank - 2};
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        s.in[i] = packed(p, node->inputs[i]);
    s.scores =
        with_columns(&s, node->outputs->shape, from_end(node->inputs[ATTENTION_K]->shape, 2));
    find_tokens(&s);
    if (s.key.kind != ANY_TOKEN)
        require_hidden_padding(&s);
    if (s.query.kind == ANY_TOKEN)
        return (Packed){.whole = attend_unpacked(&s)};
    Value *rows = suits_one_sequence(&s)
                      ? attend_on_rows(&s)
                      : pack_rows(&p->index, attend_unpacked(&s), s.query.tokens);
    return (Packed){rows, NULL, s.query.tokens};
}
