/* Attention for one query, as in decoding. It reads K and V once, in place. */
#pragma once

#include "kernels/templates/attention_problem.h"

/* The products of a query with `count` keys, a key to a lane. */
INLINE vf32 row_scores(const AttentionProblem *p, const float *q, const float *k, int64_t count) {
    vf32 quads[LANES / 4];
    for (int quad = 0; quad < LANES / 4; quad++) {
        const float *keys[4];
        vf32 sums[4] = {0};
        UNROLL for (int i = 0; i < 4; i++) keys[i] = k + lesser(4 * quad + i, count - 1) * p->k.row;
        for (int64_t d = 0; d < p->depth; d += LANES) {
            int64_t part = lanes_from(d, p->depth);
            vf32 query = v_load_part(q + d, part);
            UNROLL for (int i = 0; i < 4; i++) sums[i] =
                v_fma(query, v_load_part(keys[i] + d, part), sums[i]);
        }
        quads[quad] = v_sum_quads(sums);
    }
    return v_join_quads(quads);
}

/* Leaves the terms of the softmax in `weights`, and returns their total. */
INLINE float row_weights(const AttentionProblem *p, const AttentionData *head, int64_t query,
                         float *weights) {
    const float *q = head->q + query * p->q.row;
    vf32 peak = v_splat(LOWEST_FLOAT), total = {0};
    for (int64_t key = 0; key < p->keys; key += LANES) {
        int64_t count = lanes_from(key, p->keys);
        vf32 scores = row_scores(p, q, head->k + key * p->k.row, count) * p->scale;
        scores = attention_masked(p, head, scores, query, key, count);
        peak = v_greater_of(scores, peak);
        v_store(weights + key, scores);
    }
    peak = v_splat(v_fold(peak, v_greater_of));
    for (int64_t key = 0; key < p->keys; key += LANES) {
        vf32 weight = v_exp2_weight((v_load(weights + key) - peak) * LOG2_E);
        total += weight;
        v_store(weights + key, weight);
    }
    return v_fold(total, v_add);
}

/* Writes `vectors` vectors of the result from `column` on. The last has `count` lanes. */
INLINE void row_values(const AttentionProblem *p, const AttentionData *head, const float *weights,
                       vf32 reciprocal, float *out, int64_t column, int vectors, int64_t count) {
    vf32 sums[8] = {0};
    const float *row = head->v + column;
    for (int64_t key = 0; key < p->keys; key++, row += p->v.row)
        UNROLL for (int v = 0; v < vectors; v++) {
            vf32 value = v_load_part(row + v * LANES, v == vectors - 1 ? count : LANES);
            sums[v] = v_fma(v_splat(weights[key]), value, sums[v]);
        }
    UNROLL for (int v = 0; v < vectors; v++)
        v_store_part(out + column + v * LANES, attention_mean(p, sums[v], reciprocal),
                     v == vectors - 1 ? count : LANES);
}

/* `scratch` holds a float per key, in whole vectors. */
INLINE void attention_row(const AttentionProblem *p, const AttentionData *head, int64_t query,
                          float *scratch) {
    float total = p->keys ? row_weights(p, head, query, scratch) : 1;
    vf32 reciprocal = attention_reciprocal(p, v_splat(total));
    float *out = head->out + query * p->out.row;
    int64_t column = 0;
    UNROLL for (int shift = 3; shift > 0; shift--) for (; column + (LANES << shift) <= p->width;
                                                        column += LANES << shift)
        row_values(p, head, scratch, reciprocal, out, column, 1 << shift, LANES);
    for (; column < p->width; column += LANES)
        row_values(p, head, scratch, reciprocal, out, column, 1, lanes_from(column, p->width));
}
