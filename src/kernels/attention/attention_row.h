/* Attention for a few queries, as in decoding. It reads K and V in place, and a block that comes
 * from memory serves all the heads that share it. */
#pragma once

#include "kernels/attention/attention_problem.h"

enum { ROW_BLOCK_KEYS = 16, KEYS_AHEAD = 16 };

/* The products of a query with `count` keys, a key to a lane. */
INLINE vf32 row_scores(const AttentionProblem *p, const float *q, const float *k, int64_t count) {
    vf32 sums[LANES] = {0}, quads[LANES / 4];
    for (int64_t d = 0; d < p->depth; d += LANES) {
        int64_t part = lanes_from(d, p->depth);
        vf32 query = v_load_part(q + d, part);
        const float *key = k + d;
        UNROLL for (int i = 0; i < LANES; i++) {
            sums[i] = v_fma(query, v_load_part(key, part), sums[i]);
            key += i + 1 < count ? p->k.row : 0;
        }
    }
    UNROLL for (int quad = 0; quad < LANES / 4; quad++) quads[quad] = v_sum_quads(sums + 4 * quad);
    return v_join_quads(quads);
}

/* Queries that have the same keys and values. Each is computed as it would be alone. */
typedef struct {
    int count;
    AttentionData heads[ROWS_TOGETHER];
    int64_t queries[ROWS_TOGETHER];
} Rows;

/* Row `r` fetches its share of `count` rows of K or V, so that memory is never idle. */
INLINE void rows_prefetch(const AttentionProblem *p, const Rows *rows, int r, int64_t first,
                          int64_t count, const float *from, int64_t stride, int64_t columns) {
    for (int64_t key = first + r; key < at_most(first + count, p->keys); key += rows->count)
        for (int64_t column = 0; column < columns; column += LINE_FLOATS)
            __builtin_prefetch(from + key * stride + column);
}

INLINE void rows_score(const AttentionProblem *p, const Rows *rows, float *scores) {
    const float *k = rows->heads->k;
    for (int64_t key = 0; key < p->keys; key += LANES) {
        int64_t count = lanes_from(key, p->keys);
        for (int r = 0; r < rows->count; r++) {
            const AttentionData *head = &rows->heads[r];
            rows_prefetch(p, rows, r, key + KEYS_AHEAD, LANES, k, p->k.row, p->depth);
            const float *q = head->q + rows->queries[r] * p->q.row;
            const float *block = k + key * p->k.row;
            vf32 products =
                count == LANES ? row_scores(p, q, block, LANES) : row_scores(p, q, block, count);
            v_store(scores + r * padded_size(p->keys) + key,
                    attention_masked(p, head, products * p->scale, rows->queries[r], key, count));
        }
    }
}

/* Turns scores into the terms of the softmax, and returns their total. */
INLINE float row_weigh(const AttentionProblem *p, float *scores) {
    vf32 peak = v_splat(LOWEST_FLOAT), total = {0};
    for (int64_t key = 0; key < p->keys; key += LANES)
        peak = v_greater_of(v_load(scores + key), peak);
    peak = v_splat(v_fold(peak, v_greater_of));
    for (int64_t key = 0; key < p->keys; key += LANES) {
        vf32 weight = v_exp2_weight((v_load(scores + key) - peak) * LOG2_E);
        total += weight;
        v_store(scores + key, weight);
    }
    return v_fold(total, v_add);
}

/* Adds a block of weighted values to `vectors` vectors at `out`. The last has `count` lanes. */
INLINE void row_add_values(const AttentionProblem *p, const float *weights, const float *row,
                           int64_t keys, float *out, int vectors, int64_t count) {
    vf32 sums[8] = {0};
    for (int64_t key = 0; key < keys; key++, row += p->v.row)
        UNROLL for (int v = 0; v < vectors; v++) {
            vf32 value = v_load_part(row + v * LANES, v == vectors - 1 ? count : LANES);
            sums[v] = v_fma(v_splat(weights[key]), value, sums[v]);
        }
    UNROLL for (int v = 0; v < vectors; v++) {
        int64_t lanes = v == vectors - 1 ? count : LANES;
        v_store_part(out + v * LANES, v_load_part(out + v * LANES, lanes) + sums[v], lanes);
    }
}

INLINE float *row_result(const AttentionProblem *p, const Rows *rows, int r) {
    return rows->heads[r].out + rows->queries[r] * p->out.row;
}

INLINE void rows_add_values(const AttentionProblem *p, const Rows *rows, const float *all_weights) {
    const float *v = rows->heads->v;
    for (int64_t key = 0; key < p->keys; key += ROW_BLOCK_KEYS) {
        int64_t keys = at_most(ROW_BLOCK_KEYS, p->keys - key);
        for (int r = 0; r < rows->count; r++) {
            rows_prefetch(p, rows, r, key + KEYS_AHEAD, keys, v, p->v.row, p->width);
            const float *weights = all_weights + r * padded_size(p->keys) + key;
            const float *block = v + key * p->v.row;
            float *out = row_result(p, rows, r);
            int64_t at = 0;
            UNROLL for (int shift = 3; shift > 0; shift--) {
                for (; at + (LANES << shift) <= p->width; at += LANES << shift)
                    row_add_values(p, weights, block + at, keys, out + at, 1 << shift, LANES);
            }
            for (; at < p->width; at += LANES)
                row_add_values(p, weights, block + at, keys, out + at, 1, lanes_from(at, p->width));
        }
    }
}

/* `scratch` holds a padded row of weights for each of ROWS_TOGETHER. */
INLINE void attention_rows(const AttentionProblem *p, const Rows *rows, float *scratch) {
    float totals[ROWS_TOGETHER];
    rows_score(p, rows, scratch);
    for (int r = 0; r < rows->count; r++) {
        rows_prefetch(p, rows, r, 0, KEYS_AHEAD, rows->heads->v, p->v.row, p->width);
        totals[r] = p->keys ? row_weigh(p, scratch + r * padded_size(p->keys)) : 1;
        for (int64_t at = 0; at < p->width; at += LANES)
            v_store_part(row_result(p, rows, r) + at, (vf32){0}, lanes_from(at, p->width));
    }
    rows_add_values(p, rows, scratch);
    for (int r = 0; r < rows->count; r++) {
        float *out = row_result(p, rows, r);
        vf32 reciprocal = attention_reciprocal(p, v_splat(totals[r]));
        for (int64_t at = 0; at < p->width; at += LANES) {
            int64_t count = lanes_from(at, p->width);
            v_store_part(out + at, v_load_part(out + at, count) * reciprocal, count);
        }
        if (p->zero_nan_rows && totals[r] != totals[r])
            attention_weigh_by_zero(out, rows->heads->v, p->v.row, p->keys, p->width);
    }
}
