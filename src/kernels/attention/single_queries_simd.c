/* Attention for a few queries, as in decoding, with a key to a lane. It reads K and V in place,
 * and each run of keys that comes from memory serves the whole group of queries. */
#include "kernels/attention/head.h"

enum {
    VALUE_RUN = 16,  /* keys whose values are added to a result at a time */
    KEYS_AHEAD = 16, /* the distance of prefetches */
    MOST_VALUE_VECTORS = 8,
};

/* The products of a query with `count` keys. Further lanes repeat the last. */
INLINE vf32 dot_products(const float *q, const float *k, int64_t stride, int64_t depth,
                         int64_t count) {
    vf32 quads[LANES / 4];
    UNROLL for (int quad = 0; quad < LANES / 4; quad++) {
        const float *keys[4];
        UNROLL for (int i = 0; i < 4; i++) {
            keys[i] = k;
            k += 4 * quad + i + 1 < count ? stride : 0;
        }
        vf32 sums[4] = {0};
        int64_t d = 0;
        for (; d + LANES <= depth; d += LANES)
            UNROLL for (int i = 0; i < 4; i++) {
                sums[i] = v_fma(v_load(q + d), v_load(keys[i] + d), sums[i]);
            }
        if (d < depth) {
            vf32 rest = v_load_part(q + d, depth - d);
            UNROLL for (int i = 0; i < 4; i++) {
                sums[i] = v_fma(rest, v_load_part(keys[i] + d, depth - d), sums[i]);
            }
        }
        quads[quad] = v_sum_quads(sums);
    }
    return v_join_quads(quads);
}

/* A group at work. */
typedef struct {
    const QueryGroup *group;
    KeyRange ranges[QUERY_GROUP], all;
    float *weights[QUERY_GROUP]; /* by key: first the scores, then the terms of the softmax */
    float *results[QUERY_GROUP];
} Members;

/* Member `i` fetches its share of `count` rows of K or V, so that memory is never idle. */
INLINE void prefetch_share(const Members *m, int i, int64_t first, int64_t count, const float *rows,
                           int64_t stride, int64_t columns) {
    for (int64_t key = first + i; key < at_most(first + count, m->all.end); key += m->group->count)
        prefetch_row(rows + key * stride, columns);
}

static void score(const AttentionProblem *p, const Members *m) {
    const float *k = m->group->heads->k;
    for (int64_t key = m->all.first & -LANES; key < m->all.end; key += LANES) {
        for (int i = 0; i < m->group->count; i++) {
            const Head *head = &m->group->heads[i];
            int64_t query = m->group->queries[i], count = lanes_from(key, m->ranges[i].end);
            prefetch_share(m, i, key + KEYS_AHEAD, LANES, k, p->k.row, p->depth);
            if (count <= 0)
                continue;
            const float *q = head->q + query * p->q.row, *keys = k + key * p->k.row;
            vf32 scores = count == LANES ? dot_products(q, keys, p->k.row, p->depth, LANES)
                                         : dot_products(q, keys, p->k.row, p->depth, count);
            scores *= p->scale;
            if (p->cap > 0)
                scores = capped_scores(scores, p->cap);
            scores = masked_scores(p, head, scores, query, key, count);
            if (key < m->ranges[i].first)
                scores = v_select(v_first(lanes_from(key, m->ranges[i].first)),
                                  v_splat(-V_INFINITY), scores);
            v_store(m->weights[i] + key, scores);
        }
    }
}

/* Turns scores into the terms of the softmax, and returns their total. */
static float exponentiate(float *scores, KeyRange range) {
    vf32 peak = v_splat(LOWEST_FLOAT), total = {0};
    for (int64_t key = range.first & -LANES; key < range.end; key += LANES)
        peak = v_greater_of(v_load(scores + key), peak);
    peak = v_splat(v_fold(peak, v_greater_of));
    for (int64_t key = range.first & -LANES; key < range.end; key += LANES) {
        vf32 weight = v_exp2_weight((v_load(scores + key) - peak) * LOG2_E);
        total += weight;
        v_store(scores + key, weight);
    }
    return v_fold(total, v_add);
}

/* Adds weighted rows to `vectors` vectors of a result. The last has `count` lanes. */
INLINE void add_rows(float *result, int vectors, int64_t count, const float *weights,
                     const float *row, int64_t stride, int64_t rows) {
    vf32 sums[MOST_VALUE_VECTORS] = {0};
    for (int64_t i = 0; i < rows; i++, row += stride)
        UNROLL for (int v = 0; v < vectors; v++) {
            vf32 value = v_load_part(row + v * LANES, v == vectors - 1 ? count : LANES);
            sums[v] = v_fma(v_splat(weights[i]), value, sums[v]);
        }
    UNROLL for (int v = 0; v < vectors; v++) {
        int64_t lanes = v == vectors - 1 ? count : LANES;
        v_store_part(result + v * LANES, v_load_part(result + v * LANES, lanes) + sums[v], lanes);
    }
}

static void add_values(const AttentionProblem *p, const Members *m) {
    const float *v = m->group->heads->v;
    const int64_t stride = p->v.row, width = p->width;
    for (int64_t key = m->all.first & -VALUE_RUN; key < m->all.end; key += VALUE_RUN) {
        for (int i = 0; i < m->group->count; i++) {
            int64_t first = at_least(key, m->ranges[i].first);
            int64_t keys = at_most(key + VALUE_RUN, m->ranges[i].end) - first, at = 0;
            prefetch_share(m, i, key + KEYS_AHEAD, VALUE_RUN, v, stride, width);
            if (keys <= 0)
                continue;
            const float *weights = m->weights[i] + first, *rows = v + first * stride;
            float *result = m->results[i];
            UNROLL for (int shift = 0; shift < 3; shift++) {
                const int vectors = MOST_VALUE_VECTORS >> shift;
                for (; at + vectors * LANES <= width; at += vectors * LANES)
                    add_rows(result + at, vectors, LANES, weights, rows + at, stride, keys);
            }
            for (; at < width; at += LANES)
                add_rows(result + at, 1, lanes_from(at, width), weights, rows + at, stride, keys);
        }
    }
}

static void clear(float *result, int64_t width) {
    for (int64_t at = 0; at < width; at += LANES)
        v_store_part(result + at, (vf32){0}, lanes_from(at, width));
}

/* Whether the masks alone leave a query no key. */
static bool is_hidden(const AttentionProblem *p, const Head *head, int64_t query) {
    KeyRange range = key_range(p, head, query);
    for (int64_t key = range.first; key < range.end; key += LANES)
        if (v_any(masked_scores(p, head, (vf32){0}, query, key, at_most(LANES, range.end - key)) !=
                  -V_INFINITY))
            return false;
    return true;
}

void PER_ISA(apply_row_guards)(const AttentionProblem *p, const Head *head, int64_t query,
                               float total) {
    float *result = head->result + query * p->result.row;
    if (p->zero_hidden_rows && is_hidden(p, head, query)) {
        clear(result, p->width);
    } else if (p->zero_nan_rows && total != total) {
        /* Weights of 0 still give NaN where V is not finite. */
        KeyRange range = key_range(p, head, query);
        for (int64_t at = 0; at < p->width; at += LANES) {
            int64_t count = lanes_from(at, p->width);
            vf32 sum = {0};
            for (int64_t key = range.first; key < range.end; key++)
                sum += v_load_part(head->v + key * p->v.row + at, count) * 0.0f;
            v_store_part(result + at, sum, count);
        }
    }
}

void PER_ISA(attend_singly)(const AttentionProblem *p, const QueryGroup *group, float *scratch) {
    CONTRACT(group->count > 0 && group->count <= QUERY_GROUP);
    Members m;
    m.group = group;
    m.all = (KeyRange){p->keys, 0};
    for (int i = 0; i < group->count; i++) {
        m.ranges[i] = key_range(p, &group->heads[i], group->queries[i]);
        m.all.first = at_most(m.all.first, m.ranges[i].first);
        m.all.end = at_least(m.all.end, m.ranges[i].end);
        m.weights[i] = scratch + p->scratch.weights + i * aligned_row(p->keys);
        m.results[i] = group->heads[i].result + group->queries[i] * p->result.row;
    }
    score(p, &m);
    float totals[QUERY_GROUP];
    for (int i = 0; i < group->count; i++) {
        prefetch_share(&m, i, m.all.first, KEYS_AHEAD, group->heads->v, p->v.row, p->width);
        totals[i] = p->keys ? exponentiate(m.weights[i], m.ranges[i]) : 1;
        clear(m.results[i], p->width);
    }
    add_values(p, &m);
    for (int i = 0; i < group->count; i++) {
        vf32 factor = normaliser(p, v_splat(totals[i]));
        for (int64_t at = 0; at < p->width; at += LANES) {
            int64_t count = lanes_from(at, p->width);
            v_store_part(m.results[i] + at, v_load_part(m.results[i] + at, count) * factor, count);
        }
        if (!(totals[i] > 0))
            PER_ISA(apply_row_guards)(p, &group->heads[i], group->queries[i], totals[i]);
    }
}
