/* Attention and its companions. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

#include <inttypes.h>
#include <math.h>

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_K, IN_PAST_V, IN_VALID_LENGTHS };
enum { OUT_Y, OUT_PRESENT_K, OUT_PRESENT_V, OUT_SCORES };
enum { AFTER_PRODUCT, AFTER_CAP, AFTER_MASK, AFTER_SOFTMAX, STAGE_COUNT };

/* [B, L, heads * D] -> [B, L, heads, D] */
static Value *split_heads(const Lowering *l, Value *x, int64_t heads) {
    require_rank(l, x, 3, 3, "an input with packed heads");
    const Dim *dims = x->shape.dims;
    require_whole_groups(l->b, dims[2], heads);
    return ir_reshape(l->b, x,
                      SHAPE(dims[0], dims[1], dim_of(heads), dim_div(dims[2], dim_of(heads))));
}

static Value *merge_heads(Builder *b, Value *x) {
    const Dim *dims = x->shape.dims;
    return ir_reshape(b, x, SHAPE(dims[0], dims[1], shape_span(x->shape, 2, x->shape.rank)));
}

static int64_t attr_heads(const Lowering *l, const char *name) {
    require_attr(l, name);
    return attr_groups(l, name);
}

/* As [B, heads, L, D]. */
static Value *by_head(const Lowering *l, Value *x, const char *heads_attribute) {
    require_rank(l, x, 3, 4, "an input");
    if (x->shape.rank == 4)
        return x;
    return ir_move_axis(l->b, split_heads(l, x, attr_heads(l, heads_attribute)), 2, 1);
}

static Value *after_past(const Lowering *l, Value *past, Value *x) {
    if (!past)
        return x;
    require_rank(l, past, 4, 4, "the past state");
    return ir_concat(l->b, OPERANDS(past, x), 2);
}

/* Each is NULL, or has rank 4. The first two broadcast to the scores. The others are int64 with a
 * last axis of 1: each query sees the keys from `first` to the one before `end`. */
typedef struct {
    Value *bias, *keep;
    Value *first, *end;
} Mask;

static Mask given_mask(const Lowering *l, DType dtype, Dim keys) {
    Builder *b = l->b;
    Value *mask = l->inputs[IN_MASK];
    if (!mask)
        return (Mask){0};
    require_rank(l, mask, 1, 4, "the mask");
    while (mask->shape.rank < 4)
        mask = ir_unsqueeze(b, mask, 0);
    bool flags = mask->dtype == INGOT_BOOL;
    mask = flags ? mask : ir_cast(b, mask, dtype);
    Dim given = mask->shape.dims[3];
    if (l->opset >= 24 && !dim_same(given, keys)) {
        ir_require(b, dim_less(given, dim_add(keys, dim_of(1))),
                   "the mask covers {} keys, but there are only {}", SHAPE(given, keys));
        mask = ir_pad(b, mask, 3, dim_of(0), dim_sub(keys, given),
                      ir_like(b, mask, flags ? 0 : -INFINITY));
    }
    return flags ? (Mask){.keep = mask} : (Mask){.bias = mask};
}

static int64_t attr_window_size(const Lowering *l, const char *name) {
    int64_t size = attr_int(l, name, -1);
    if (size < -1)
        ir_invalid(l->b, "'%s' is %" PRId64 ", but must be -1 or more", name, size);
    return smaller(size, DIM_LIMIT);
}

static Mask whole_mask(const Lowering *l, DType dtype, Shape scores) {
    Builder *b = l->b;
    Dim queries = scores.dims[2], keys = scores.dims[3];
    Mask mask = given_mask(l, dtype, keys);
    Value *query = iota_along(b, queries, 2, 4), *past = l->inputs[IN_PAST_K];
    if (l->inputs[IN_VALID_LENGTHS]) {
        Value *lengths =
            with_shape(l, l->inputs[IN_VALID_LENGTHS], SHAPE(scores.dims[0]), "the valid lengths");
        require_lengths(b, lengths, keys);
        mask.end = along_axis(b, lengths, 0, 4);
        if (!past)
            query = ir_add(b, query, ir_sub(b, mask.end, ir_size(b, queries)));
    }
    Dim earlier = past ? past->shape.dims[2] : dim_of(0);
    query = ir_add(b, query, ir_size(b, earlier));
    int64_t left = attr_window_size(l, "left_window_size"),
            right = attr_window_size(l, "right_window_size");
    if (attr_int(l, "is_causal", 0))
        right = 0;
    bool sees_the_last = !mask.end && dim_same(keys, dim_add(earlier, dim_of(1))); /* decoding */
    if (right >= 0 && !sees_the_last)
        mask.end = accumulate(b, S_MIN, mask.end, plus(b, query, (double)right + 1));
    if (left >= 0)
        mask.first = plus(b, query, (double)-left);
    return mask;
}

/* The same mask, with the ranges of keys written out in `keep`. */
static Mask without_ranges(Builder *b, Mask mask, Dim keys) {
    Value *key = iota_along(b, keys, 3, 4), *keep = mask.keep;
    if (mask.first)
        keep = accumulate(b, S_AND, keep, ir_binary(b, S_LESS_EQUAL, mask.first, key));
    if (mask.end)
        keep = accumulate(b, S_AND, keep, ir_binary(b, S_LESS, key, mask.end));
    return (Mask){mask.bias, keep};
}

/* See ATTENTION_RANGES; NULL if every query sees all keys. */
static Value *key_ranges(Builder *b, Mask mask, Dim keys) {
    if (!mask.first && !mask.end)
        return NULL;
    Value *first = mask.first ? mask.first : ir_size(b, dim_of(0));
    Value *end = mask.end ? mask.end : ir_size(b, keys);
    Shape shape = ir_broadcast_shapes(b, first->shape, end->shape);
    return ir_concat(b, OPERANDS(ir_broadcast(b, first, shape), ir_broadcast(b, end, shape)), 3);
}

/* Which queries have a key to attend to; NULL if all must. It is found from the mask alone, so a
 * NaN in the data still reaches the result. */
static Value *attending_rows(const Lowering *l, Mask mask) {
    Builder *b = l->b;
    if (!l->inputs[IN_MASK] && !l->inputs[IN_VALID_LENGTHS] &&
        attr_int(l, "left_window_size", -1) < 0)
        return NULL;
    Value *open = mask.keep;
    if (mask.bias)
        open =
            accumulate(b, S_AND, open, ir_unary(b, S_NOT, equals_number(b, mask.bias, -INFINITY)));
    return ir_reduce(b, S_MAX, open, 1u << 3);
}

/* [B, heads, L, n] -> [B, shared, heads / shared, L, n], so that keys and values broadcast. */
static Value *group_heads(Builder *b, Value *x, Shape scores, Dim shared) {
    if (!x)
        return NULL;
    x = ir_broadcast(b, x, shape_with(b->arena, scores, 3, x->shape.dims[3]));
    if (dim_same(shared, scores.dims[1]))
        return x;
    const Dim *dims = x->shape.dims;
    return ir_reshape(b, x, SHAPE(dims[0], shared, dim_div(dims[1], shared), dims[2], dims[3]));
}

static Value *attention_scale(const Lowering *l, DType dtype, Dim head_size, bool given) {
    if (given)
        return ir_number(l->b, dtype, attr_float(l, "scale", 1));
    return ir_cast(l->b,
                   reciprocal(l->b, ir_unary(l->b, S_SQRT, size_as(l->b, head_size, INGOT_DOUBLE))),
                   dtype);
}

static void weigh_keys(const Lowering *l, Value *q, Value *k, Mask mask, Value **stages) {
    Builder *b = l->b;
    int last = q->shape.rank - 1;
    Value *scores = ir_matmul(b, q, ir_move_axis(b, k, last, last - 1));
    scores =
        ir_mul(b, scores, attention_scale(l, q->dtype, q->shape.dims[last], has_attr(l, "scale")));
    stages[AFTER_PRODUCT] = scores;
    float cap = attr_float(l, "softcap", 0);
    if (cap > 0)
        scores = times(b, ir_unary(b, S_TANH, ir_div(b, scores, ir_like(b, scores, cap))), cap);
    stages[AFTER_CAP] = scores;
    if (mask.bias)
        scores = ir_add(b, scores, ir_broadcast(b, mask.bias, scores->shape));
    if (mask.keep)
        scores = ir_select(b, ir_broadcast(b, mask.keep, scores->shape), scores,
                           ir_like(b, scores, -INFINITY));
    stages[AFTER_MASK] = scores;
    if (attr_dtype(l, "softmax_precision", INGOT_FLOAT) == INGOT_DOUBLE)
        scores = ir_cast(b, scores, INGOT_DOUBLE);
    stages[AFTER_SOFTMAX] = ir_cast(b, ir_softmax(b, scores, 1u << last), q->dtype);
}

/* Queries, keys and values by head, in the type of the arithmetic, with the heads grouped. */
typedef struct {
    Value *q, *k, *v;
    Shape scores, result; /* with all heads on one axis */
    Dim shared;           /* the number of key heads */
} GroupedHeads;

/* As one step, which stores neither the scores nor a causal or windowed mask. */
static Value *attend_in_one_step(const Lowering *l, GroupedHeads h, Mask mask) {
    Builder *b = l->b;
    Attention attention = {.scale = 1,
                           .fill = -INFINITY,
                           .cap = attr_float(l, "softcap", 0),
                           .zero_hidden_rows = true};
    Value *scale = attention_scale(l, INGOT_FLOAT, from_end(h.q->shape, 1), has_attr(l, "scale"));
    double number;
    if (ir_uniform_number(scale, &number))
        attention.scale = (float)number;
    else
        h.q = ir_mul(b, h.q, scale);
    Value *inputs[ATTENTION_INPUTS] = {h.q,       h.k,       h.v,
                                       mask.bias, mask.keep, key_ranges(b, mask, h.scores.dims[3])};
    for (int i = ATTENTION_BIAS; i < ATTENTION_INPUTS; i++)
        inputs[i] = group_heads(b, inputs[i], h.scores, h.shared);
    return ir_reshape(b, ir_attention(b, inputs, attention), h.result);
}

/* As two products and a softmax: for float64, or where the scores are an output. */
static Value *attend_by_products(Lowering *l, GroupedHeads h, Mask mask, int64_t stage) {
    Builder *b = l->b;
    mask = without_ranges(b, mask, h.scores.dims[3]);
    Value *attending = attending_rows(l, mask), *stages[STAGE_COUNT];
    mask = (Mask){group_heads(b, mask.bias, h.scores, h.shared),
                  group_heads(b, mask.keep, h.scores, h.shared)};
    weigh_keys(l, h.q, h.k, mask, stages);
    Value *y = ir_reshape(b, ir_matmul(b, stages[AFTER_SOFTMAX], h.v), h.result);
    Value *shown = ir_reshape(b, stages[stage], h.scores);
    if (attending) {
        y = zero_unless(b, attending, y);
        shown = stage == AFTER_SOFTMAX ? zero_unless(b, attending, shown) : shown;
    }
    l->outputs[OUT_SCORES] = ir_cast(b, shown, l->inputs[IN_Q]->dtype);
    return y;
}

static Value *lower_attention(Lowering *l) {
    Builder *b = l->b;
    Value **in = l->inputs;
    if (!in[IN_PAST_K] != !in[IN_PAST_V])
        ir_invalid(b, "the past keys and the past values must be given together");
    int64_t stage = attr_int(l, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= STAGE_COUNT)
        ir_invalid(b, "'qk_matmul_output_mode' is %" PRId64 ", but must be 0 to 3", stage);
    Value *q = by_head(l, in[IN_Q], "q_num_heads");
    Value *k = l->outputs[OUT_PRESENT_K] =
        after_past(l, in[IN_PAST_K], by_head(l, in[IN_K], "kv_num_heads"));
    Value *v = l->outputs[OUT_PRESENT_V] =
        after_past(l, in[IN_PAST_V], by_head(l, in[IN_V], "kv_num_heads"));
    l->output_types[OUT_PRESENT_V] = input_type(l, IN_V);
    Dim batch = q->shape.dims[0], heads = q->shape.dims[1], shared = k->shape.dims[1],
        keys = k->shape.dims[2];
    ir_require(b, dim_equal(dim_mul(dim_div(heads, shared), shared), heads),
               "{} query heads cannot share {} key heads evenly", SHAPE(heads, shared));
    k = with_shape(l, k, SHAPE(batch, shared, keys, q->shape.dims[3]), "the keys");
    v = with_shape(l, v, SHAPE(batch, shared, keys, v->shape.dims[3]), "the values");
    Shape scores = shape_with(l->arena, q->shape, 3, keys);
    Shape result = shape_with(l->arena, q->shape, 3, v->shape.dims[3]);

    DType dtype = q->dtype == INGOT_DOUBLE ? INGOT_DOUBLE : INGOT_FLOAT;
    Mask mask = whole_mask(l, dtype, scores);
    GroupedHeads h = {ir_cast(b, group_heads(b, q, scores, shared), dtype),
                      ir_cast(b, k, dtype),
                      ir_cast(b, v, dtype),
                      scores,
                      result,
                      shared};
    if (h.q->shape.rank == 5) {
        h.k = ir_unsqueeze(b, h.k, 2);
        h.v = ir_unsqueeze(b, h.v, 2);
    }
    bool one_step = dtype == INGOT_FLOAT && !output_wanted(l, OUT_SCORES) &&
                    attr_dtype(l, "softmax_precision", INGOT_FLOAT) != INGOT_DOUBLE;
    Value *y = one_step ? attend_in_one_step(l, h, mask) : attend_by_products(l, h, mask, stage);
    y = ir_cast(b, y, q->dtype);
    return in[IN_Q]->shape.rank == 3 ? merge_heads(b, ir_move_axis(b, y, 1, 2)) : y;
}

/* As [B, L, half], with an axis for the heads. */
static Value *rotation_table(const Lowering *l, Value *table, Dim half, int head_axis) {
    Value *positions = l->inputs[3];
    if (positions) {
        require_rank(l, table, 2, 2, "a cache that positions index");
        require_rank(l, positions, 2, 2, "the positions");
        table = ir_gather(l->b, table, ir_checked_position(l->b, positions), 0);
    }
    require_rank(l, table, 3, 3, "a cache");
    table = with_shape(l, table, shape_with(l->arena, table->shape, 2, half), "a cache");
    return ir_unsqueeze(l->b, table, head_axis);
}

static Value *lower_rotary_embedding(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 3, 4, "the input");
    int head_axis = x->shape.rank == 3 ? 2 : 1;
    if (x->shape.rank == 3)
        x = split_heads(l, x, attr_heads(l, "num_heads"));
    Dim size = x->shape.dims[3], zero = dim_of(0), two = dim_of(2);
    int64_t given = attr_int(l, "rotary_embedding_dim", 0);
    Dim rotated = given ? dim_of(given) : size, half = dim_div(rotated, two);
    ir_require(b,
               dim_mul(dim_equal(dim_mul(half, two), rotated),
                       dim_equal(dim_min(dim_max(rotated, zero), size), rotated)),
               "{} elements cannot be rotated in pairs within a head of size {}",
               SHAPE(rotated, size));
    bool interleaved = attr_int(l, "interleaved", 0);
    Dim step = dim_of(interleaved ? 2 : 1);
    Value *first = ir_slice(b, x, 3, zero, half, step);
    Value *second = ir_slice(b, x, 3, interleaved ? dim_of(1) : half, half, step);
    Value *cosine = ir_broadcast(b, rotation_table(l, l->inputs[1], half, head_axis), first->shape);
    Value *sine = ir_broadcast(b, rotation_table(l, l->inputs[2], half, head_axis), first->shape);
    Value *real = ir_sub(b, ir_mul(b, cosine, first), ir_mul(b, sine, second));
    Value *imaginary = ir_add(b, ir_mul(b, sine, first), ir_mul(b, cosine, second));
    int axis = interleaved ? 4 : 3;
    Value *y =
        ir_concat(b, OPERANDS(ir_unsqueeze(b, real, axis), ir_unsqueeze(b, imaginary, axis)), axis);
    y = ir_reshape(b, y, shape_with(l->arena, x->shape, 3, rotated));
    if (!dim_same(rotated, size))
        y = ir_concat(b, OPERANDS(y, slice_range(b, x, 3, rotated, dim_sub(size, rotated))), 3);
    return ir_reshape(b, y, l->inputs[0]->shape);
}

/* [B, T, heads * D] -> float32 [B, T, heads * copies, D], with each head's copies side by side. */
static Value *repeated_heads(const Lowering *l, Value *x, int64_t heads, int64_t copies) {
    Builder *b = l->b;
    x = split_heads(l, ir_cast(b, x, INGOT_FLOAT), heads);
    Value *each = ir_unsqueeze(b, x, 3);
    each = ir_broadcast(b, each, shape_with(l->arena, each->shape, 3, dim_of(copies)));
    return ir_reshape(b, each, shape_with(l->arena, x->shape, 2, dim_of(heads * copies)));
}

static Value *lower_linear_attention(Lowering *l) {
    enum { QUERY, KEY, VALUE, STATE, DECAY, RATE };
    Builder *b = l->b;
    Value **in = l->inputs;
    int rule = attr_choice(l, "update_rule", CHOICES("gated_delta", "gated", "delta", "linear"));
    if ((rule < 2) != (in[DECAY] != NULL) || (rule % 2 == 0) != (in[RATE] != NULL))
        ir_invalid(b, "a gated rule takes a decay and a delta rule a beta, and no other rule does");
    int64_t query_heads = attr_heads(l, "q_num_heads"), key_heads = attr_heads(l, "kv_num_heads");
    int64_t heads = attr_int(l, "v_num_heads", 0) ? attr_heads(l, "v_num_heads") : key_heads;
    if (query_heads % key_heads || heads % key_heads ||
        (heads != key_heads && query_heads != key_heads))
        ir_invalid(b,
                   "the query heads or else the value heads must be a multiple of the key heads");
    Value *k = repeated_heads(l, in[KEY], key_heads, heads / key_heads);
    Value *q = repeated_heads(l, in[QUERY], query_heads, heads / key_heads);
    Value *v = repeated_heads(l, in[VALUE], heads, 1);
    Dim batch = k->shape.dims[0], tokens = k->shape.dims[1], h = dim_of(heads);
    Dim key_size = k->shape.dims[3], value_size = v->shape.dims[3],
        readers = dim_of(query_heads / key_heads);
    q = with_shape(l, q, shape_with(l->arena, k->shape, 2, q->shape.dims[2]),
                   "the queries by head");
    v = with_shape(l, v, SHAPE(batch, tokens, h, value_size), "the values by head");
    Shape state = SHAPE(batch, h, key_size, value_size);
    Value *operands[] = {
        ir_reshape(b, q, SHAPE(batch, tokens, h, readers, key_size)),
        k,
        v,
        in[STATE] ? ir_cast(b, with_shape(l, in[STATE], state, "the past state"), INGOT_FLOAT)
                  : filled(b, INGOT_FLOAT, state, 0),
        in[DECAY]
            ? ir_broadcast(b, ir_unary(b, S_EXP, repeated_heads(l, in[DECAY], heads, 1)), k->shape)
            : NULL,
        in[RATE] ? ir_broadcast(b, ir_cast(b, in[RATE], INGOT_FLOAT), SHAPE(batch, tokens, h))
                 : NULL,
    };
    TensorType outputs[] = {
        {INGOT_FLOAT, SHAPE(batch, tokens, h, readers, value_size)},
        {INGOT_FLOAT, state},
        {INGOT_FLOAT,
         SHAPE(batch, output_wanted(l, 2) ? tokens : dim_of(0), h, key_size, value_size)},
    };
    Values results =
        ir_call(b, &(Call){K_LINEAR_ATTENTION, operands, COUNT(operands), outputs, COUNT(outputs)});
    for (int i = 1; i < 3; i++) {
        l->outputs[i] = ir_cast(b, results.items[i], in[in[STATE] ? STATE : QUERY]->dtype);
        l->output_types[i] = input_type(l, in[STATE] ? STATE : QUERY);
    }
    Value *scale = attention_scale(l, INGOT_FLOAT, key_size, attr_float(l, "scale", 0) != 0);
    return ir_cast(b, ir_mul(b, merge_heads(b, results.items[0]), scale), in[QUERY]->dtype);
}

const OpDef attention_ops[] = {
    {"Attention", 23, {3, 7}, FLOATS, lower_attention, .outputs = 4},
    {"RotaryEmbedding", 23, {3, 4}, FLOATS, lower_rotary_embedding},
    {"LinearAttention", 27, {3, 6}, FLOATS, lower_linear_attention, .outputs = 3},
    {0},
};
