/* ONNX Runtime's attention operators, as the standard Attention and RotaryEmbedding. */
#include "ir/state.h"
#include "onnx/ops/spatial.h"
#include "onnx/ops/standard.h"

#include <math.h>

static int64_t attr_heads(const Lowering *l, const char *name) {
    require_attr(l, name);
    return attr_groups(l, name);
}

/* [B, L, heads * D] -> [B, heads, L, D] */
static Value *by_head(const Lowering *l, Value *x, int64_t heads) {
    require_rank(l, x, 3, 3, "the queries, keys and values");
    const Dim *dims = x->shape.dims;
    require_whole_groups(l->b, dims[2], heads);
    x = ir_reshape(l->b, x,
                   SHAPE(dims[0], dims[1], dim_of(heads), dim_div(dims[2], dim_of(heads))));
    return ir_move_axis(l->b, x, 2, 1);
}

typedef struct {
    Value *q, *k, *v, *mask, *past_k, *past_v; /* by head */
    /* If set, how many keys of each sequence count. The queries are the last ones. */
    Value *lengths;
    int64_t window; /* if positive, how many keys a query sees, with its own */
    Value *sinks;   /* optional; broadcasts to [B, heads, L, 1] */
} Heads;

/* A sink is a score for no key, which only takes its share of the softmax. */
static Value *share_beside_sinks(Builder *b, Value *scores, Value *sinks) {
    Value *peak = ir_binary(b, S_MAX, ir_reduce(b, S_MAX, scores, 1u << 3), sinks);
    Value *keys = ir_reduce(b, S_ADD, ir_unary(b, S_EXP, ir_sub(b, scores, peak)), 1u << 3);
    return ir_div(b, keys, ir_add(b, keys, ir_unary(b, S_EXP, ir_sub(b, sinks, peak))));
}

/* Gives the result as [B, L, heads * D], the present keys and values, and the masked scores if
 * the node has that output. */
static Value **attend(const Lowering *l, Heads h, bool causal) {
    enum { MASKED_SCORES = 2, SCORES_OUTPUT = 3 };
    OnnxAttr attrs[] = {INT_ATTR("is_causal", causal),
                        INT_ATTR("qk_matmul_output_mode", MASKED_SCORES),
                        INT_ATTR("left_window_size", larger(h.window, 0) - 1),
                        FLOAT_ATTR("softcap", attr_float(l, "softcap", 0)),
                        FLOAT_ATTR("scale", attr_float(l, "scale", 0)),
                        {0}};
    OnnxAttr *scale = &attrs[COUNT(attrs) - 2];
    if (scale->number == 0)
        *scale = (OnnxAttr){0};
    Value **out = standard_outputs(
        l, (Standard){
               "Attention", OPERANDS(h.q, h.k, h.v, h.mask, h.past_k, h.past_v, h.lengths), attrs,
               .outputs = h.sinks || output_wanted(l, SCORES_OUTPUT) ? SCORES_OUTPUT + 1 : 1});
    Value *y = h.sinks ? ir_mul(l->b, out[0], share_beside_sinks(l->b, out[SCORES_OUTPUT], h.sinks))
                       : out[0];
    y = ir_move_axis(l->b, y, 1, 2);
    out[0] =
        ir_reshape(l->b, y, SHAPE(y->shape.dims[0], y->shape.dims[1], shape_span(y->shape, 2, 4)));
    return out;
}

/* A vector holds each sequence's end. It may go on with each one's start, or with 2B + 2 offsets
 * into packed sequences, which say nothing more. */
static Value *keys_in_range(const Lowering *l, Value *ends, Dim batch, Dim keys) {
    Builder *b = l->b;
    Dim count = ends->shape.dims[0], twice = dim_add(batch, batch);
    Dim packed = dim_equal(count, dim_add(dim_add(twice, batch), dim_of(2)));
    ir_require(b, dim_max(dim_max(dim_equal(count, batch), dim_equal(count, twice)), packed),
               "the mask lists {} positions for a batch of {}", SHAPE(count, batch));
    Value *limits = fit_axis(b, ir_cast(b, ends, INGOT_INT64), 0, dim_select(packed, batch, count));
    limits = fit_axis(b, limits, 0, twice);
    Value *end = along_axis(b, slice_range(b, limits, 0, dim_of(0), batch), 0, 4);
    Value *start = along_axis(b, slice_range(b, limits, 0, batch, batch), 0, 4);
    Value *key = iota_along(b, keys, 3, 4);
    return ir_binary(b, S_AND, ir_binary(b, S_LESS_EQUAL, start, key),
                     ir_binary(b, S_LESS, key, end));
}

/* These masks add a large number, so a sequence that is all padding still attends. */
static Value *padding_bias(const Lowering *l, Value *mask, Heads h) {
    Builder *b = l->b;
    require_type(l, mask, INTEGERS, "the mask");
    require_rank(l, mask, 1, 3, "the mask");
    Dim keys = dim_add(h.k->shape.dims[2], h.past_k ? h.past_k->shape.dims[2] : dim_of(0));
    Value *keep = mask->shape.rank == 1 ? keys_in_range(l, mask, h.q->shape.dims[0], keys)
                                        : ir_binary(b, S_LESS, ir_like(b, mask, 0), mask);
    while (keep->shape.rank < 4)
        keep = ir_unsqueeze(b, keep, 1);
    return ir_select(b, keep, ir_like(b, h.q, 0),
                     ir_like(b, h.q, attr_float(l, "mask_filter_value", -10000)));
}

/* Hides from each query the keys after its own, which follows those of the past. The last query
 * sees them all, as in ONNX Runtime, so that a single one can be given its whole history. */
static Value *hide_later_keys(Builder *b, Value *bias, Dim past, Dim queries, Dim keys) {
    Value *query = iota_along(b, queries, 2, 4);
    Value *is_last = ir_binary(b, S_EQUAL, query, ir_size(b, dim_sub(queries, dim_of(1))));
    Value *limit = ir_select(b, is_last, ir_size(b, keys), ir_add(b, ir_size(b, past), query));
    Value *keep = ir_binary(b, S_LESS_EQUAL, iota_along(b, keys, 3, 4), limit);
    return bias ? ir_select(b, keep, bias, ir_like(b, bias, -INFINITY)) : keep;
}

static Value **attend_with_padding(const Lowering *l, Heads h, Value *mask, Value *bias) {
    if (h.past_k)
        require_rank(l, h.past_k, 4, 4, "the past keys");
    h.mask = mask ? accumulate(l->b, S_ADD, bias, padding_bias(l, mask, h)) : bias;
    bool causal = attr_int(l, "unidirectional", 0);
    Dim queries = h.q->shape.dims[2], fresh = h.k->shape.dims[2];
    if (!causal || dim_same(queries, fresh))
        return attend(l, h, causal);
    Dim past = h.past_k ? h.past_k->shape.dims[2] : dim_of(0);
    h.mask = hide_later_keys(l->b, h.mask, past, queries, dim_add(past, fresh));
    return attend(l, h, false);
}

/* The operands of MultiHeadAttention, in its order. */
enum { Q, K, V, QKV_BIAS, KEY_MASK, SCORE_BIAS, PAST_K, PAST_V, PAST_LENGTH, BEAMS };

static Heads projected_heads(const Lowering *l, Value *const *in) {
    if (!in[K] || !in[V])
        ir_unsupported(l->b, "packed keys and values are not supported; export them separately");
    int64_t heads = attr_heads(l, "num_heads");
    Value *parts[3];
    Dim start = dim_of(0);
    for (int i = Q; i <= V; i++) {
        require_rank(l, in[i], 3, i == Q ? 3 : 4, "the queries, keys and values");
        parts[i] = in[i];
        Dim width = in[i]->shape.rank == 3 ? in[i]->shape.dims[2]
                                           : dim_mul(in[i]->shape.dims[1], in[i]->shape.dims[3]);
        if (in[QKV_BIAS]) {
            require_rank(l, in[QKV_BIAS], 1, 1, "the bias");
            Dim size = in[QKV_BIAS]->shape.dims[0], end = dim_add(start, width);
            ir_require(l->b, i == V ? dim_equal(end, size) : dim_less(end, size),
                       "a bias of size {} does not match the queries, keys and values",
                       SHAPE(size));
        }
        if (in[i]->shape.rank == 3) { /* the others have been projected, bias and all */
            Value *bias = in[QKV_BIAS] ? slice_range(l->b, in[QKV_BIAS], 0, start, width) : NULL;
            parts[i] = by_head(l, with_bias(l, in[i], bias), heads);
        }
        start = dim_add(start, width);
    }
    return (Heads){parts[Q], parts[K], parts[V], NULL, in[PAST_K], in[PAST_V]};
}

/* The first `length` tokens of a buffer [B, heads, room, D]. In a beam search, `beams`
 * [B / width, width, room] says from which beam of its search each sequence takes each token. */
static Value *history(const Lowering *l, Value *buffer, Dim length, Value *beams) {
    Builder *b = l->b;
    Value *past = slice_range(b, buffer, 2, dim_of(0), length);
    if (!beams)
        return past;
    require_rank(l, beams, 3, 3, "the cache's indirection");
    Dim width = beams->shape.dims[1], batch = past->shape.dims[0];
    beams = ir_wrap_index(b, ir_checked_position(b, fit_axis(b, beams, 2, length)), width);
    Value *first = ir_mul(b, iota_along(b, beams->shape.dims[0], 0, 3), ir_size(b, width));
    Value *rows =
        ir_reshape(b, ir_add(b, first, beams), SHAPE(batch, dim_of(1), length, dim_of(1)));
    return gather_elements(b, past, ir_broadcast(b, rows, past->shape), 0);
}

/* With PAST_LENGTH, past and present are buffers of one size, of which that many tokens count. */
static Value *multi_head(Lowering *l, Value *const *in) {
    Builder *b = l->b;
    Heads h = projected_heads(l, in);
    Value **pasts[] = {&h.past_k, &h.past_v}, *fresh[] = {h.k, h.v}, *buffers[2] = {0};
    for (int i = 0; i < 2 && in[PAST_LENGTH] && *pasts[i]; i++) {
        Value *buffer = *pasts[i];
        require_rank(l, buffer, 4, 4, "the past state");
        require_type(l, in[PAST_LENGTH], INTEGERS, "the past's length");
        Dim used = *ir_elements(b, as_scalar(l, in[PAST_LENGTH], "the past's length"));
        Dim room = buffer->shape.dims[2], end = dim_add(used, fresh[i]->shape.dims[2]);
        ir_require(b, dim_less(dim_of(-1), dim_min(used, dim_sub(room, end))),
                   "a buffer for {} tokens cannot hold those from {} to {}",
                   SHAPE(room, used, end));
        *pasts[i] = history(l, buffer, used, in[BEAMS]);
        Value *rest = slice_range(b, buffer, 2, end, dim_sub(room, end));
        buffers[i] = ir_concat(b, OPERANDS(history(l, buffer, used, NULL), fresh[i], rest), 2);
    }
    Value **out = attend_with_padding(l, h, in[KEY_MASK], in[SCORE_BIAS]);
    for (int i = 0; i < 2; i++)
        l->outputs[1 + i] = buffers[i] ? buffers[i] : out[1 + i];
    l->outputs[3] = out[3];
    return out[0];
}

static Value *lower_multi_head(Lowering *l) {
    return multi_head(l, l->inputs);
}

/* MultiHeadAttention for one new token, with its operands in another order. */
static Value *lower_decoder_multi_head(Lowering *l) {
    static const int places[] = {
        [Q] = 0,      [K] = 1,      [V] = 2,           [KEY_MASK] = 3, [SCORE_BIAS] = 4,
        [PAST_K] = 5, [PAST_V] = 6, [PAST_LENGTH] = 7, [BEAMS] = 9,    [QKV_BIAS] = 10};
    Value *in[COUNT(places)];
    for (size_t i = 0; i < COUNT(places); i++)
        in[i] = l->inputs[places[i]];
    return multi_head(l, in);
}

/* Whether the context keeps this cache, which is then exactly as long as the history. */
static bool is_growing_state(const Lowering *l, const Value *past, int axis) {
    return past && !l->b->outer && state_can_grow(l->b->module, l->b->graph, past, axis);
}

static Value *stacked(Builder *b, Value *keys, Value *values) {
    return ir_concat(b, OPERANDS(ir_unsqueeze(b, keys, 0), ir_unsqueeze(b, values, 0)), 0);
}

/* Appends the keys and values together, so that their one cache can grow in place. */
static Value *attend_after_state(Lowering *l, Heads h, Value *past, Value *mask, Value *bias) {
    Builder *b = l->b;
    Value *present = l->outputs[1] = ir_concat(b, OPERANDS(past, stacked(b, h.k, h.v)), 3);
    h.k = pick(b, present, 0, 0);
    h.v = pick(b, present, 0, 1);
    h.mask = mask ? accumulate(b, S_ADD, bias, padding_bias(l, mask, h)) : bias;
    bool causal = attr_int(l, "unidirectional", 0);
    if (causal)
        h.lengths = ir_broadcast(b, ir_size(b, h.k->shape.dims[2]), SHAPE(h.q->shape.dims[0]));
    return attend(l, h, causal)[0];
}

/* `qkv` is the three projections side by side, and `past` is [2, B, heads, P, D]. */
static Value *self_attention(Lowering *l, Value *qkv, Value *mask, Value *past, Value *bias) {
    Builder *b = l->b;
    refuse_attr(l, "do_rotary");
    refuse_attr(l, "past_present_share_buffer");
    require_rank(l, qkv, 3, 3, "the input");
    int64_t heads = attr_heads(l, "num_heads");
    Ints given = attr_ints(l, "qkv_hidden_sizes");
    if (given.count != 0 && given.count != 3)
        ir_invalid(b, "'qkv_hidden_sizes' must hold 3 sizes");
    Dim widths[3];
    for (int i = 0; i < 3; i++) {
        if (given.count && (given.items[i] < 1 || given.items[i] > DIM_LIMIT))
            ir_invalid(b, "'qkv_hidden_sizes' must hold positive sizes");
        widths[i] = given.count ? dim_of(given.items[i]) : dim_div(qkv->shape.dims[2], dim_of(3));
    }
    Value **parts = split_by_sizes(b, qkv, 2, (Dims){widths, 3, 3}).items;
    Heads h = {by_head(l, parts[0], heads), by_head(l, parts[1], heads),
               by_head(l, parts[2], heads)};
    if (past) {
        require_rank(l, past, 5, 5, "the past state");
        past =
            with_shape(l, past, shape_with(l->arena, past->shape, 0, dim_of(2)), "the past state");
        if (is_growing_state(l, past, 3))
            return attend_after_state(l, h, past, mask, bias);
        h.past_k = pick(b, past, 0, 0);
        h.past_v = pick(b, past, 0, 1);
    }
    Value **out = attend_with_padding(l, h, mask, bias);
    if (output_wanted(l, 1))
        l->outputs[1] = stacked(b, out[1], out[2]);
    return out[0];
}

static Value *lower_attention(Lowering *l) {
    enum { X, WEIGHTS, BIAS, MASK, PAST, ATTENTION_BIAS_INPUT, SHARED_LENGTH };
    Value **in = l->inputs;
    refuse_inputs(l, SHARED_LENGTH, "a buffer that past and present share");
    Value *qkv = with_bias(l, ir_matmul(l->b, in[X], in[WEIGHTS]), in[BIAS]);
    return self_attention(l, qkv, in[MASK], in[PAST], in[ATTENTION_BIAS_INPUT]);
}

static Value *lower_quantized_attention(Lowering *l) {
    enum { X, W, BIAS, X_SCALE, W_SCALE, MASK, X_ZERO, W_ZERO, PAST };
    Value **in = l->inputs;
    Value *sums =
        standard(l, (Standard){"MatMulInteger", OPERANDS(in[X], in[W], in[X_ZERO], in[W_ZERO])});
    Value *qkv = with_bias(l, scale_sums(l, sums, in[X_SCALE], in[W_SCALE]), in[BIAS]);
    return self_attention(l, qkv, in[MASK], in[PAST], NULL);
}

/* The positions [B, L] of the tokens. One number is the position of the first. */
static Value *token_positions(const Lowering *l, Value *given, Dim batch, Dim length) {
    Builder *b = l->b;
    require_type(l, given, INTEGERS, "the positions");
    given = ir_cast(b, given, INGOT_INT64);
    if (given->shape.rank < 2)
        given = ir_add(b, as_scalar(l, given, "the first position"), ir_iota(b, length));
    return ir_broadcast(b, given, SHAPE(batch, length));
}

/* A table may have room for the whole head where only a part is rotated. ONNX Runtime then still
 * reads it as rows of that part, one right after another, so a model that works has it so. */
static Value *rotated_part(const Lowering *l, Value *table) {
    require_rank(l, table, 2, 2, "the cosines and sines");
    int64_t pairs = smaller(attr_int(l, "rotary_embedding_dim", 0) / 2, DIM_LIMIT);
    if (pairs < 1 || dim_at_most(table->shape.dims[1], dim_of(pairs)))
        return table;
    Shape rows = SHAPE(table->shape.dims[0], dim_min(table->shape.dims[1], dim_of(pairs)));
    table = slice_range(l->b, flattened(l->b, table), 0, dim_of(0), shape_elements(rows));
    return ir_reshape(l->b, table, rows);
}

enum { ROTARY_X, ROTARY_POSITIONS, ROTARY_COSINES, ROTARY_SINES };

/* The tables have a row for each position, or without `positions` one for each token. */
static Value *rotate_heads(const Lowering *l, Value *cosines, Value *sines, Value *positions) {
    Value *x = l->inputs[ROTARY_X];
    refuse_attr(l, "is_packed_batching");
    Shape shape = x->shape;
    int64_t heads = attr_int(l, "num_heads", 0);
    if (heads == 0 && shape.rank == 3) {
        if (attr_int(l, "rotary_embedding_dim", 0) != 0)
            ir_invalid(l->b, "'rotary_embedding_dim' needs 'num_heads'");
        Dim head_size = dim_mul(from_end(cosines->shape, 1), dim_of(2));
        heads = static_size(l, dim_div(shape.dims[2], head_size), "the number of heads");
    }
    return standard(l, (Standard){"RotaryEmbedding", OPERANDS(x, cosines, sines, positions),
                                  ATTRS(INT_ATTR("num_heads", heads)), .inherit = true});
}

static Value *lower_rotary_embedding(Lowering *l) {
    Value **in = l->inputs;
    require_rank(l, in[ROTARY_X], 3, 4, "the input");
    Shape shape = in[ROTARY_X]->shape;
    Value *positions = token_positions(l, in[ROTARY_POSITIONS], shape.dims[0], from_end(shape, 2));
    Value *cosines = rotated_part(l, in[ROTARY_COSINES]);
    return rotate_heads(l, cosines, rotated_part(l, in[ROTARY_SINES]), positions);
}

/* [B, L, pairs]: each column from the row at its token's time, height or width. The three take
 * runs of columns, or else turns, until height and width have had their shares. */
static Value *by_three_positions(const Lowering *l, Value *table, Value *positions) {
    Builder *b = l->b;
    Ints shares = attr_ints(l, "mrope_section");
    bool valid = shares.count == 3;
    EACH (share, shares)
        valid &= *share >= 0 && *share <= WINDOW_LIMIT;
    if (!valid)
        ir_invalid(b, "'mrope_section' must hold 3 numbers of columns");
    table = rotated_part(l, table);
    ir_require_equal(b, table->shape.dims[1],
                     dim_of(shares.items[0] + shares.items[1] + shares.items[2]),
                     "the tables' width and the sum of 'mrope_section'");
    Value *rows = ir_gather(b, table, positions, 0), *column = ir_iota(b, table->shape.dims[1]);
    Value *result = pick(b, rows, 0, 0), *turn = ir_binary(b, S_MOD, column, ir_like(b, column, 3));
    for (int64_t i = 1, start = shares.items[0]; i < 3; start += shares.items[i++]) {
        Value *its = ir_binary(b, S_LESS_EQUAL, ir_like(b, column, (double)start), column);
        if (attr_int(l, "mrope_layout", 0)) {
            Value *end = ir_like(b, column, 3 * (double)shares.items[i]);
            its = ir_binary(b, S_AND, equals_number(b, turn, (double)i),
                            ir_binary(b, S_LESS, column, end));
        }
        result = ir_select(b, its, pick(b, rows, 0, i), result);
    }
    return times(b, result, attr_float(l, "scale", 1));
}

static Value *lower_multimodal_rotary(Lowering *l) {
    Value **in = l->inputs;
    require_rank(l, in[ROTARY_X], 3, 4, "the input");
    Shape shape = in[ROTARY_X]->shape;
    Value *positions =
        with_shape(l, in[ROTARY_POSITIONS], SHAPE(dim_of(3), shape.dims[0], from_end(shape, 2)),
                   "the positions");
    positions = ir_checked_position(l->b, positions);
    Value *cosines = by_three_positions(l, in[ROTARY_COSINES], positions);
    return rotate_heads(l, cosines, by_three_positions(l, in[ROTARY_SINES], positions), NULL);
}

enum {
    GROUPED_Q,
    GROUPED_K,
    GROUPED_V,
    GROUPED_PAST_K,
    GROUPED_PAST_V,
    GROUPED_LAST_POSITIONS,
    GROUPED_TOTAL,
    GROUPED_COSINES,
    GROUPED_SINES,
    GROUPED_POSITIONS,
    GROUPED_BIAS,
    GROUPED_SINKS,
};

static Heads grouped_heads(const Lowering *l) {
    Value **in = l->inputs;
    int64_t heads = attr_heads(l, "num_heads"), shared = attr_heads(l, "kv_num_heads");
    if (in[GROUPED_K] || in[GROUPED_V])
        return (Heads){by_head(l, in[GROUPED_Q], heads),
                       by_head(l, required_input(l, GROUPED_K, "the keys"), shared),
                       by_head(l, required_input(l, GROUPED_V, "the values"), shared)};
    Dim counts[] = {dim_of(heads), dim_of(shared), dim_of(shared)};
    Value *packed = by_head(l, in[GROUPED_Q], heads + 2 * shared);
    Value **parts = split_by_sizes(l->b, packed, 1, (Dims){counts, 3, 3}).items;
    return (Heads){parts[0], parts[1], parts[2]};
}

/* How many tokens of each sequence are in the cache, as [B, 1, 1, 1]. A first prompt has none,
 * however it is padded. */
static Value *cached_tokens(const Lowering *l, Shape q, Dim room, Dim total) {
    Builder *b = l->b;
    Value *last = required_input(l, GROUPED_LAST_POSITIONS, "seqlens_k");
    require_type(l, last, INTEGERS, "seqlens_k");
    last = with_shape(l, flattened(b, last), SHAPE(q.dims[0]), "seqlens_k");
    last = ir_cast(b, last, INGOT_INT64);
    Value *cached = ir_mul(b, ir_sub(b, plus(b, last, 1), ir_size(b, q.dims[2])),
                           ir_size(b, dim_sub(dim_of(1), dim_equal(q.dims[2], total))));
    Value *zero = ir_like(b, last, 0);
    Value *most = ir_size(b, dim_min(room, dim_sub(total, q.dims[2])));
    require_all(b,
                ir_binary(b, S_AND, within(b, cached, zero, most),
                          within(b, last, zero, ir_size(b, dim_sub(total, dim_of(1))))),
                "seqlens_k does not fit the cache, the new tokens and total_sequence_length");
    return along_axis(b, cached, 0, 4);
}

/* Rows [first, first + count) of a cache that holds `fresh` after its `cached` rows, else zeros. */
static Value *fresh_rows(Builder *b, Value *fresh, Value *cached, Dim first, Dim count) {
    const Dim *dims = fresh->shape.dims;
    Value *token = ir_sub(b, ir_add(b, iota_along(b, count, 2, 4), ir_size(b, first)), cached);
    Value *zero = ir_like(b, token, 0), *last = ir_size(b, dim_sub(dims[2], dim_of(1)));
    Dim heads = dim_mul(dims[0], dims[1]);
    Value *head = ir_reshape(b, ir_iota(b, heads), SHAPE(dims[0], dims[1], dim_of(1), dim_of(1)));
    Value *row = ir_add(b, ir_mul(b, head, ir_size(b, dims[2])), clamp(b, token, zero, last));
    Value *rows = ir_reshape(b, fresh, SHAPE(dim_mul(heads, dims[2]), dims[3]));
    return zero_unless(b, within(b, token, zero, last),
                       ir_gather(b, rows, ir_squeeze(b, row, 3), 0));
}

/* The past may be exactly as long as the history, or a buffer with room for the new tokens. */
static Value *extend_cache(const Lowering *l, Value *past, Value *fresh, Value *cached, Dim size) {
    Builder *b = l->b;
    if (!past)
        return fresh_rows(b, fresh, cached, dim_of(0), size);
    Dim room = past->shape.dims[2];
    past = with_shape(l, past, shape_with(l->arena, fresh->shape, 2, room), "the past state");
    Value *kept = ir_select(b, ir_binary(b, S_LESS, iota_along(b, room, 2, 4), cached), past,
                            fresh_rows(b, fresh, cached, dim_of(0), room));
    return ir_concat(b, OPERANDS(kept, fresh_rows(b, fresh, cached, room, dim_sub(size, room))), 2);
}

static Value *rotate(const Lowering *l, Value *x, Value *positions) {
    Value *cosines = required_input(l, GROUPED_COSINES, "cos_cache");
    Value *sines = required_input(l, GROUPED_SINES, "sin_cache");
    require_rank(l, cosines, 2, 2, "cos_cache");
    int64_t pairs = static_size(l, cosines->shape.dims[1], "the width of cos_cache");
    return standard(l,
                    (Standard){"RotaryEmbedding", OPERANDS(x, cosines, sines, positions),
                               ATTRS(INT_ATTR("interleaved", attr_int(l, "rotary_interleaved", 0)),
                                     INT_ATTR("rotary_embedding_dim", 2 * pairs))});
}

/* On a first prompt only the first element counts, and every sequence counts on from it. */
static Value *given_positions(const Lowering *l, Dim batch, Dim length, Dim total) {
    Builder *b = l->b;
    Value *given = l->inputs[GROUPED_POSITIONS];
    Value *first = fit_axis(b, flattened(b, given), 0, dim_of(1));
    Value *first_prompt = ir_cast(b, ir_size(b, dim_equal(length, total)), INGOT_BOOL);
    return ir_select(b, first_prompt, token_positions(l, first, batch, length),
                     token_positions(l, given, batch, length));
}

static Value **attend_grouped(const Lowering *l, Heads h, Dim keys) {
    Builder *b = l->b;
    Value *bias = l->inputs[GROUPED_BIAS];
    if (bias) {
        require_rank(l, bias, 4, 4, "the attention bias");
        h.mask = fit_axis(b, bias, 3, keys);
    }
    h.window = attr_int(l, "local_window_size", -1);
    if (h.window == 0) /* which holds no key */
        h.mask = filled(b, INGOT_BOOL, SHAPE(keys), 0);
    Value *sinks = l->inputs[GROUPED_SINKS];
    if (sinks)
        h.sinks = along_axis(b, per_channel(l, sinks, h.q->shape.dims[1], "the sinks"), 1, 4);
    else if (attr_int(l, "smooth_softmax", 0) > 0)
        h.sinks = ir_like(b, h.q, 0);
    return attend(l, h, true);
}

static Value *lower_grouped(Lowering *l) {
    Builder *b = l->b;
    Value **in = l->inputs, *past = in[GROUPED_PAST_K];
    refuse_inputs(l, GROUPED_SINKS + 1, "a quantised cache, fused norms or padded queries");
    for (const char *const *name = CHOICES("qk_output", "sliding_window_cache"); *name; name++)
        refuse_attr(l, *name);
    if (attr_int(l, "causal", 1) != 1)
        ir_unsupported(b, "only causal attention is supported");
    if (!past != !in[GROUPED_PAST_V])
        ir_invalid(b, "the past keys and the past values must be given together");
    for (int i = GROUPED_PAST_K; past && i <= GROUPED_PAST_V; i++)
        require_rank(l, in[i], 4, 4, "the past state");
    Heads h = grouped_heads(l);
    Dim batch = h.q->shape.dims[0], length = h.q->shape.dims[2];
    Dim room = past ? past->shape.dims[2] : dim_of(0), total = input_size(l, GROUPED_TOTAL);
    bool appends = is_growing_state(l, past, 2) && is_growing_state(l, in[GROUPED_PAST_V], 2);
    h.v = with_shape(l, h.v, h.k->shape, "the values");
    /* A layer that reads another's cache brings no keys: the past already has those of its queries.
     */
    Dim fresh = h.k->shape.dims[2], borrows = dim_of(0);
    if (past && !appends && !dim_same(fresh, length)) {
        borrows = dim_equal(fresh, dim_of(0));
        ir_require(b,
                   dim_select(borrows, dim_less(total, dim_add(room, dim_of(1))),
                              dim_equal(fresh, length)),
                   "{} new keys for {} queries do not take a past of {} to a total of {}",
                   SHAPE(fresh, length, room, total));
        h.k = fit_axis(b, h.k, 2, length);
        h.v = fit_axis(b, h.v, 2, length);
    }
    h.k = with_shape(l, h.k, shape_with(l->arena, h.q->shape, 1, h.k->shape.dims[1]), "the keys");
    h.v = with_shape(l, h.v, h.k->shape, "the values");
    if (appends)
        ir_require(b, dim_equal(total, dim_add(room, length)),
                   "total_sequence_length is {}, but the state holds {} tokens and {} are new",
                   SHAPE(total, room, length));
    Value *cached = cached_tokens(l, h.q->shape, room, total);
    if (appends) {
        require_all(b, ir_binary(b, S_EQUAL, cached, ir_size(b, room)),
                    "seqlens_k leaves out tokens that the state holds; with a state that grows, "
                    "the sequences of a batch must be equally long");
        cached = ir_size(b, room);
    }
    Value *query = ir_add(b, cached, iota_along(b, length, 2, 4));
    if (attr_int(l, "do_rotary", 0)) {
        Value *positions =
            in[GROUPED_POSITIONS]
                ? given_positions(l, batch, length, total)
                : ir_broadcast(b, ir_squeeze(b, ir_squeeze(b, query, 3), 1), SHAPE(batch, length));
        h.q = rotate(l, h.q, positions);
        h.k = rotate(l, h.k, positions);
    }
    if (appends) {
        h.past_k = past;
        h.past_v = in[GROUPED_PAST_V];
        Value **out = attend_grouped(l, h, dim_add(room, length));
        l->outputs[1] = out[1];
        l->outputs[2] = out[2];
        return out[0];
    }
    Dim size = dim_max(total, room);
    Value *kept =
        dim_is(borrows, 0) ? cached : ir_add(b, cached, ir_size(b, dim_mul(borrows, length)));
    h.k = l->outputs[1] = extend_cache(l, past, h.k, kept, size);
    h.v = l->outputs[2] = extend_cache(l, in[GROUPED_PAST_V], h.v, kept, size);
    h.lengths = ir_add(b, flattened(b, cached), ir_size(b, length));
    return attend_grouped(l, h, size)[0];
}

/* Bool [layouts, rows + 1, rows] from compressed rows. The padding of `columns` marks the last. */
static Value *block_layouts(const Lowering *l, Value *starts, Value *columns) {
    Builder *b = l->b;
    require_rank(l, starts, 2, 2, "block_row_indices");
    require_rank(l, columns, 2, 2, "block_col_indices");
    Dim layouts = starts->shape.dims[0], entries = columns->shape.dims[1];
    Dim height = starts->shape.dims[1], rows = dim_sub(height, dim_of(1));
    ir_require(b, dim_less(dim_of(0), dim_min(layouts, rows)), "block_row_indices has no row",
               SCALAR_SHAPE);
    columns = with_shape(l, columns, SHAPE(layouts, entries), "block_col_indices");
    columns = ir_cast(b, columns, INGOT_INT64);
    Value *ends = slice_range(b, ir_cast(b, starts, INGOT_INT64), 1, dim_of(1), rows);
    Value *after =
        ir_binary(b, S_LESS_EQUAL, ir_unsqueeze(b, ends, 1), iota_along(b, entries, 1, 3));
    Value *row = ir_squeeze(b, ir_reduce(b, S_ADD, ir_cast(b, after, INGOT_INT64), 1u << 2), 2);
    columns = zero_unless(b, ir_binary(b, S_LESS, row, ir_size(b, rows)), columns);
    require_all(b, within(b, columns, ir_like(b, row, 0), ir_size(b, dim_sub(rows, dim_of(1)))),
                "block_col_indices names a column that the layout does not have");
    row = ir_add(b, ir_mul(b, iota_along(b, layouts, 0, 2), ir_size(b, height)), row);
    Value *cells = flattened(b, ir_add(b, ir_mul(b, row, ir_size(b, rows)), columns));
    Shape shape = SHAPE(layouts, height, rows);
    Value *none = filled(b, INGOT_BOOL, SHAPE(shape_elements(shape), dim_of(1)), 0);
    Value *marks = filled(b, INGOT_BOOL, SHAPE(cells->shape.dims[0], dim_of(1)), 1);
    return ir_reshape(b, scatter_rows(b, none, cells, marks, SCATTER_REPLACE), shape);
}

/* GroupQueryAttention, in which each head sees only the blocks that its layout lists. */
static Value *lower_sparse(Lowering *l) {
    enum { STARTS = GROUPED_PAST_V + 1, COLUMNS, TOTAL, LENGTHS, COSINES, SINES };
    Builder *b = l->b;
    Value **in = l->inputs;
    require_rank(l, in[GROUPED_Q], 3, 3, "the queries");
    int64_t block = attr_int(l, "sparse_block_size", 0);
    if (block < 1 || block > WINDOW_LIMIT)
        ir_invalid(b, "'sparse_block_size' must be a number of tokens");
    Value *seen = block_layouts(l, required_input(l, STARTS, "block_row_indices"),
                                required_input(l, COLUMNS, "block_col_indices"));
    Dim batch = in[GROUPED_Q]->shape.dims[0], length = in[GROUPED_Q]->shape.dims[1];
    Dim total = dim_max(input_size(l, TOTAL), dim_of(0));
    Dim most = dim_mul(seen->shape.dims[2], dim_of(block));
    ir_require(b, dim_less(total, dim_add(most, dim_of(1))),
               "total_sequence_length is {}, but the layouts cover {} tokens", SHAPE(total, most));
    Value *lengths = with_shape(l, in[LENGTHS], SHAPE(batch), "key_total_sequence_lengths");
    lengths = ir_cast(b, lengths, INGOT_INT64);
    Value *cached = ir_mul(b, ir_sub(b, lengths, ir_size(b, length)),
                           ir_size(b, dim_sub(dim_of(1), dim_equal(length, total))));
    Value *queries = ir_add(b, ir_unsqueeze(b, cached, 1), ir_iota(b, length));
    queries = clamp(b, queries, ir_like(b, queries, 0), ir_size(b, most));
    Value *heads = ir_iota(b, dim_of(attr_heads(l, "num_heads")));
    seen = ir_gather(b, seen, ir_binary(b, S_REM, heads, ir_size(b, seen->shape.dims[0])), 0);
    Value *size = ir_size(b, dim_of(block));
    seen = ir_move_axis(b, ir_gather(b, seen, ir_div(b, queries, size), 1), 0, 1);
    seen = ir_gather(b, seen, ir_div(b, ir_iota(b, total), size), 3);
    Value **out = standard_outputs(
        l, (Standard){"GroupQueryAttention",
                      OPERANDS(in[GROUPED_Q], in[GROUPED_K], in[GROUPED_V], in[GROUPED_PAST_K],
                               in[GROUPED_PAST_V], plus(b, lengths, -1), in[TOTAL], in[COSINES],
                               in[SINES], NULL, seen),
                      .inherit = true, .opset = 1, .domain = MICROSOFT_DOMAIN, .outputs = 3});
    l->outputs[1] = out[1];
    l->outputs[2] = out[2];
    return out[0];
}

#define MICROSOFT .domain = MICROSOFT_DOMAIN

const OpDef microsoft_attention_ops[] = {
    {"Attention",
     1,
     {2, 7},
     FLOATS,
     lower_attention,
     .outputs = 2,
     MICROSOFT,
     .note = "Without `do_rotary`, a shared buffer or a mask of rank 4."},
    {"QAttention",
     1,
     {5, 9},
     INTEGERS,
     lower_quantized_attention,
     .outputs = 2,
     MICROSOFT,
     .note = "As Attention."},
    {"MultiHeadAttention",
     1,
     {1, 10},
     FLOATS,
     lower_multi_head,
     .outputs = 4,
     MICROSOFT,
     .note = "Without packed inputs. With `unidirectional`, the last query sees every key."},
    {"DecoderMaskedMultiHeadAttention",
     1,
     {1, 11},
     FLOATS,
     lower_decoder_multi_head,
     .outputs = 4,
     MICROSOFT,
     .note = "Without packed inputs."},
    {"GroupQueryAttention",
     1,
     {1, 17},
     FLOATS,
     lower_grouped,
     .outputs = 4,
     MICROSOFT,
     .note = "Causal, without a quantised cache, fused norms or the output `output_qk`."},
    {"SparseAttention",
     1,
     {9, 11},
     FLOATS,
     lower_sparse,
     .outputs = 3,
     MICROSOFT,
     .note = "It takes the time of dense attention, and a byte for each score."},
    {"RotaryEmbedding",
     1,
     {4, 4},
     FLOATS,
     lower_rotary_embedding,
     MICROSOFT,
     .note = "As in ONNX Runtime, a table wider than the rotated part is read as rows of that "
             "part, end to end."},
    {"MRotaryEmbedding", 1, {4, 4}, FLOATS, lower_multimodal_rotary, MICROSOFT},
    {0},
};
