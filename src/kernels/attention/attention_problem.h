/* What an attention kernel computes, and how it reads its masks. See Attention in ir/graph.h. */
#pragma once

#include "kernels/attention/attention_sizes.h"
#include "kernels/simd/vector_math.h"

#include <stdbool.h>

enum { ATTENTION_MAX_BATCH_RANK = 14 };

/* In elements. Only a mask has a `column` stride other than 1. */
typedef struct {
    int64_t row, column;
    int64_t batch[ATTENTION_MAX_BATCH_RANK];
} MatrixStrides;

typedef struct {
    int64_t queries, keys, depth, width; /* L, S, D and E */
    int batch_rank;
    int64_t batch[ATTENTION_MAX_BATCH_RANK];
    MatrixStrides q, k, v, bias, keep, out;
    bool has_bias, has_keep, zero_nan_rows, bias_on_fill;
    float scale, fill;
    int sharing_heads; /* if not 0: neighbours with the same K and V, which stay on one thread */
} AttentionProblem;

typedef struct {
    const float *q, *k, *v, *bias;
    const uint8_t *keep;
    float *out;
} AttentionData;

#define LOG2_E 1.44269504f
#define LOWEST_FLOAT (-0x1.fffffep127f)

INLINE int64_t padded_size(int64_t size) {
    return (size + KEY_PADDING - 1) & -(int64_t)KEY_PADDING;
}

/* The matrices of one position on the batch axes. */
INLINE AttentionData attention_head(const AttentionProblem *p, AttentionData data, int64_t head) {
    UNROLL for (int axis = ATTENTION_MAX_BATCH_RANK - 1; axis >= 0; axis--) {
        if (axis >= p->batch_rank)
            continue;
        int64_t i = head;
        if (axis > 0) {
            head = i / p->batch[axis];
            i -= head * p->batch[axis];
        }
        data.q += i * p->q.batch[axis];
        data.k += i * p->k.batch[axis];
        data.v += i * p->v.batch[axis];
        data.out += i * p->out.batch[axis];
        if (p->has_bias)
            data.bias += i * p->bias.batch[axis];
        if (p->has_keep)
            data.keep += i * p->keep.batch[axis];
    }
    return data;
}

INLINE bool attention_is_masked(const AttentionProblem *p) {
    return p->has_bias || p->has_keep;
}

/* A head's rows lie too far apart for the hardware to fetch them ahead. */
enum { ROWS_AHEAD = 12, LINE_FLOATS = 16 };

INLINE void prefetch_row(const float *row, int64_t columns) {
    for (int64_t column = 0; column < columns; column += LINE_FLOATS)
        __builtin_prefetch(row + column, 0, 2);
}

/* The bias of one query for `count` keys. */
INLINE vf32 attention_bias(const AttentionProblem *p, const AttentionData *head, int64_t query,
                           int64_t key, int64_t count) {
    const float *from = head->bias + query * p->bias.row + key * p->bias.column;
    if (p->bias.column == 1)
        return v_load_part(from, count);
    float lanes[LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i] = from[i * p->bias.column];
    return v_load(lanes);
}

/* Likewise, whether it keeps them. */
INLINE vi32 attention_keep(const AttentionProblem *p, const AttentionData *head, int64_t query,
                           int64_t key, int64_t count) {
    const uint8_t *from = head->keep + query * p->keep.row + key * p->keep.column;
    uint8_t lanes[LANES] = {0};
    if (p->keep.column == 1 && count == LANES)
        return v_load_bytes(from) != 0;
    for (int64_t i = 0; i < count; i++)
        lanes[i] = from[i * p->keep.column];
    return v_load_bytes(lanes) != 0;
}

INLINE vf32 attention_apply_masks(const AttentionProblem *p, vf32 scores, vf32 bias, vi32 keep) {
    if (p->has_bias)
        scores += bias;
    if (p->has_keep)
        scores = v_select(keep, scores, p->bias_on_fill ? bias + p->fill : v_splat(p->fill));
    return scores;
}

/* Applies the masks to the scores of one query. Lanes from `count` on become -infinity. */
INLINE vf32 attention_masked(const AttentionProblem *p, const AttentionData *head, vf32 scores,
                             int64_t query, int64_t key, int64_t count) {
    vf32 bias = p->has_bias ? attention_bias(p, head, query, key, count) : (vf32){0};
    vi32 keep = p->has_keep ? attention_keep(p, head, query, key, count) : (vi32){0};
    scores = attention_apply_masks(p, scores, bias, keep);
    return v_select(v_first(count), scores, v_splat(-V_INFINITY));
}

/* What turns weighted sums into means. A total of 0 comes from scores that are all -infinity. */
INLINE vf32 attention_reciprocal(const AttentionProblem *p, vf32 total) {
    return p->zero_nan_rows ? v_zero_where(total == 0.0f, 1.0f / total) : 1.0f / total;
}

/* The result of a query whose weights the guard has turned to 0: NaN where V is not finite. */
static __attribute__((noinline, unused)) void
attention_weigh_by_zero(float *out, const float *v, int64_t stride, int64_t keys, int64_t width) {
    for (int64_t column = 0; column < width; column += LANES) {
        int64_t count = lanes_from(column, width);
        vf32 sum = {0};
        for (int64_t key = 0; key < keys; key++)
            sum += v_load_part(v + key * stride + column, count) * 0.0f;
        v_store_part(out + column, sum, count);
    }
}
