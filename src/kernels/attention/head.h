/* What the kernels of attention share: one head's matrices, and how to read its masks. */
#pragma once

#include "kernels/attention/attention.h"
#include "kernels/simd/hints.h"
#include "kernels/simd/vector_math.h"

#define LOG2_E 1.44269504f
#define LOWEST_FLOAT (-0x1.fffffep127f)

typedef struct {
    const float *q, *k, *v, *bias;
    const uint8_t *keep;
    const int64_t *ranges;
    float *result;
} Head;

/* Queries that have the same keys and values. Each gets the bits that it would get alone. */
typedef struct {
    int count;
    Head heads[QUERY_GROUP];
    int64_t queries[QUERY_GROUP];
} QueryGroup;

/* The keys and values that a head's blocks of queries read, where they lie or as dense copies. */
typedef struct {
    const float *k, *v;
    int64_t k_stride, v_stride;
    float magnitude; /* the sum of the absolute values of both; negative until it is needed */
} KeysAndValues;

void PER_ISA(attend_singly)(const AttentionProblem *p, const QueryGroup *group, float *scratch);

KeysAndValues PER_ISA(prepare_keys)(const AttentionProblem *p, const Head *head, float *scratch);
void PER_ISA(attend_block)(const AttentionProblem *p, const Head *head, KeysAndValues *source,
                           int64_t first_query, int64_t count, float *scratch);

/* Rewrites the result of a query whose weights add up to 0 or NaN, if the problem says how. */
void PER_ISA(apply_row_guards)(const AttentionProblem *p, const Head *head, int64_t query,
                               float total);

INLINE int64_t aligned_row(int64_t floats) {
    return (floats + ROW_ALIGNMENT - 1) & -(int64_t)ROW_ALIGNMENT;
}

/* A head's rows lie too far apart for the hardware to fetch them ahead. */
INLINE void prefetch_row(void (*prefetch)(uintptr_t), const float *row, int64_t columns) {
    for (int64_t column = 0; column < columns; column += CACHE_LINE / sizeof(float))
        prefetch((uintptr_t)(row + column));
}

typedef struct {
    int64_t first, end; /* 0 <= first <= end <= keys */
} KeyRange;

INLINE KeyRange key_range(const AttentionProblem *p, const Head *head, int64_t query) {
    if (!p->has_ranges)
        return (KeyRange){0, p->keys};
    const int64_t *pair = head->ranges + query * p->ranges.row;
    int64_t end = at_least(0, at_most(pair[p->ranges.column], p->keys));
    return (KeyRange){at_least(0, at_most(pair[0], end)), end};
}

/* The bias of one query for `count` keys. */
INLINE vf32 load_bias(const AttentionProblem *p, const Head *head, int64_t query, int64_t key,
                      int64_t count) {
    const float *from = head->bias + query * p->bias.row + key * p->bias.column;
    if (p->bias.column == 1)
        return v_load_part(from, count);
    float lanes[LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i] = from[i * p->bias.column];
    return v_load(lanes);
}

/* Likewise, whether it keeps them. */
INLINE vi32 load_keep(const AttentionProblem *p, const Head *head, int64_t query, int64_t key,
                      int64_t count) {
    const uint8_t *from = head->keep + query * p->keep.row + key * p->keep.column;
    if (p->keep.column == 1 && count == LANES)
        return v_load_bytes(from) != 0;
    uint8_t lanes[LANES] = {0};
    for (int64_t i = 0; i < count; i++)
        lanes[i] = from[i * p->keep.column];
    return v_load_bytes(lanes) != 0;
}

/* Applies the masks to one query's scores for `count` keys. Further lanes become -infinity. */
INLINE vf32 masked_scores(const AttentionProblem *p, const Head *head, vf32 scores, int64_t query,
                          int64_t key, int64_t count) {
    vf32 fill = v_splat(p->fill);
    if (p->has_bias) {
        vf32 bias = load_bias(p, head, query, key, count);
        scores += bias;
        fill = p->bias_on_fill ? fill + bias : fill;
    }
    if (p->has_keep)
        scores = v_select(load_keep(p, head, query, key, count), scores, fill);
    return v_select(v_first(count), scores, v_splat(-V_INFINITY));
}

INLINE vf32 capped_scores(vf32 scores, float cap) {
    return v_tanh(scores / cap) * cap;
}

/* What turns weighted sums into means. A total of 0 comes from scores that are all -infinity. */
INLINE vf32 normaliser(const AttentionProblem *p, vf32 total) {
    return p->zero_nan_rows ? v_zero_where(total == 0.0f, 1.0f / total) : 1.0f / total;
}
