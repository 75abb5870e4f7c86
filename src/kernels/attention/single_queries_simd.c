/* Attention for a few queries, as in decoding, with a key to a lane. It reads K and V in place,
 * and each run of keys that comes from memory serves the whole group of queries. */
#include "kernels/attention/head.h"

enum {
    MR = VECTOR_REGISTERS / 8, /* queries of a group that share each load of K or V */
    VALUE_RUN = 16,            /* keys whose values are added to a result at a time */
    KEYS_AHEAD = 16,           /* the distance of prefetches */
    MOST_VALUE_VECTORS = 8,
};
_Static_assert(QUERY_GROUP % MR == 0, "a group has room for whole tiles");

/* A group at work. Its last member is repeated up to a multiple of MR. */
typedef struct {
    const QueryGroup *group;
    KeyRange ranges[QUERY_GROUP], any;
    const float *queries[QUERY_GROUP];
    float *weights[QUERY_GROUP]; /* by key: first the scores, then the terms of the softmax */
    float *results[QUERY_GROUP];
} Members;

/* Loads vector `v` of a row, and fetches what lies `ahead` floats on, so that memory is never idle.
 * That address may be outside every object, so it is no pointer. */
INLINE vf32 load_streaming(const float *row, int v, int64_t count, int64_t ahead) {
    if (v * LANES % ROW_ALIGNMENT == 0)
        __builtin_prefetch((const void *)((uintptr_t)(row + v * LANES) + (uintptr_t)ahead * 4));
    return v_load_part(row + v * LANES, count);
}

/* The products of `rows` queries with `count` keys, four keys at a time. Further lanes repeat the
 * last key. Unless `ragged`, the keys fill a vector and the depth is a multiple of one. */
INLINE void dot_products(const AttentionProblem *p, const float *const *queries, int rows,
                         const float *k, int64_t count, bool ragged, vf32 *products) {
    const int64_t stride = p->k.row, depth = p->depth;
    vf32 quads[MR][LANES / 4];
    for (int quad = 0; quad < LANES / 4; quad++) {
        const float *keys[4];
        UNROLL for (int i = 0; i < 4; i++) {
            keys[i] = k + (ragged ? at_most(4 * quad + i, count - 1) : 4 * quad + i) * stride;
        }
        vf32 sums[MR][4];
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int i = 0; i < 4; i++) sums[r][i] = (vf32){0};
        }
        for (int64_t d = 0; d < depth; d += LANES) {
            const int64_t lanes = ragged ? lanes_from(d, depth) : LANES;
            vf32 query[MR];
            UNROLL for (int r = 0; r < rows; r++) query[r] = v_load_part(queries[r] + d, lanes);
            UNROLL for (int i = 0; i < 4; i++) {
                vf32 key = load_streaming(keys[i] + d, 0, lanes, KEYS_AHEAD * stride);
                UNROLL for (int r = 0; r < rows; r++) sums[r][i] = v_fma(query[r], key, sums[r][i]);
            }
        }
        UNROLL for (int r = 0; r < rows; r++) quads[r][quad] = v_sum_quads(sums[r]);
    }
    UNROLL for (int r = 0; r < rows; r++) products[r] = v_join_quads(quads[r]);
}

static void store_scores(const AttentionProblem *p, const Members *m, int i, int64_t key,
                         vf32 products) {
    const KeyRange range = m->ranges[i];
    if (key >= range.end)
        return;
    vf32 scores = products * p->scale;
    if (p->cap > 0)
        scores = capped_scores(scores, p->cap);
    scores = masked_scores(p, &m->group->heads[i], scores, m->group->queries[i], key,
                           lanes_from(key, range.end));
    if (key < range.first)
        scores = v_select(v_first(lanes_from(key, range.first)), v_splat(-V_INFINITY), scores);
    v_store(m->weights[i] + key, scores);
}

static void score(const AttentionProblem *p, const Members *m) {
    const int members = m->group->count;
    for (int64_t key = m->any.first & -LANES; key < m->any.end; key += LANES) {
        const float *k = m->group->heads->k + key * p->k.row;
        const int64_t count = lanes_from(key, m->any.end);
        const bool whole = count == LANES && p->depth % LANES == 0;
        vf32 products[QUERY_GROUP];
        int i = 0;
        for (; whole && i + 1 < members; i += MR)
            dot_products(p, m->queries + i, MR, k, LANES, false, products + i);
        for (; whole && i < members; i++)
            dot_products(p, m->queries + i, 1, k, LANES, false, products + i);
        for (; i < members; i++)
            dot_products(p, m->queries + i, 1, k, count, true, products + i);
        for (i = 0; i < members; i++)
            store_scores(p, m, i, key, products[i]);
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

/* Adds some weighted rows of V to `vectors` vectors, from column `at`, of the results of `rows`
 * members from the i-th. The last vector has `count` lanes. */
INLINE void add_tile(const AttentionProblem *p, const Members *m, int i, int rows, KeyRange keys,
                     int64_t at, int vectors, int64_t count) {
    const int64_t stride = p->v.row;
    const float *row = m->group->heads->v + keys.first * stride + at;
    vf32 sums[MR][MOST_VALUE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = (vf32){0};
    }
    for (int64_t key = keys.first; key < keys.end; key++, row += stride)
        UNROLL for (int v = 0; v < vectors; v++) {
            vf32 value =
                load_streaming(row, v, v == vectors - 1 ? count : LANES, KEYS_AHEAD * stride);
            UNROLL for (int r = 0; r < rows; r++) {
                sums[r][v] = v_fma(v_splat(m->weights[i + r][key]), value, sums[r][v]);
            }
        }
    UNROLL for (int r = 0; r < rows; r++) {
        float *result = m->results[i + r] + at;
        if (r == 0 || i + r < m->group->count)
            UNROLL for (int v = 0; v < vectors; v++, result += LANES) {
                int64_t lanes = v == vectors - 1 ? count : LANES;
                v_store_part(result, v_load_part(result, lanes) + sums[r][v], lanes);
            }
    }
}

INLINE void add_rows(const AttentionProblem *p, const Members *m, int i, int rows, KeyRange keys) {
    int64_t at = 0;
    UNROLL for (int shift = 0; shift < 3; shift++) {
        const int vectors = MOST_VALUE_VECTORS >> shift;
        if (rows * vectors <= VECTOR_REGISTERS / 2)
            for (; at + vectors * LANES <= p->width; at += vectors * LANES)
                add_tile(p, m, i, rows, keys, at, vectors, LANES);
    }
    for (; at < p->width; at += LANES)
        add_tile(p, m, i, rows, keys, at, 1, lanes_from(at, p->width));
}

INLINE KeyRange common_keys(KeyRange a, KeyRange b) {
    return (KeyRange){at_least(a.first, b.first), at_most(a.end, b.end)};
}

static void add_values(const AttentionProblem *p, const Members *m) {
    KeyRange all = m->any;
    for (int i = 0; i < m->group->count; i++)
        all = common_keys(all, m->ranges[i]);
    for (int64_t key = m->any.first & -VALUE_RUN; key < m->any.end; key += VALUE_RUN) {
        const KeyRange run = common_keys((KeyRange){key, key + VALUE_RUN}, m->any);
        int i = 0;
        if (all.first <= run.first && run.end <= all.end)
            for (; i + 1 < m->group->count; i += MR)
                add_rows(p, m, i, MR, run);
        for (; i < m->group->count; i++) {
            KeyRange own = common_keys(run, m->ranges[i]);
            if (own.first < own.end)
                add_rows(p, m, i, 1, own);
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
    m.any = (KeyRange){p->keys, 0};
    for (int i = 0; i < group->count; i++) {
        m.ranges[i] = key_range(p, &group->heads[i], group->queries[i]);
        m.any.first = at_most(m.any.first, m.ranges[i].first);
        m.any.end = at_least(m.any.end, m.ranges[i].end);
        m.weights[i] = scratch + p->scratch.weights + i * aligned_row(p->keys);
        m.results[i] = group->heads[i].result + group->queries[i] * p->result.row;
        m.queries[i] = group->heads[i].q + group->queries[i] * p->q.row;
    }
    for (int i = group->count; i % MR; i++) {
        m.queries[i] = m.queries[i - 1];
        m.weights[i] = m.weights[i - 1];
        m.results[i] = m.results[i - 1];
    }
    score(p, &m);
    for (int64_t key = m.any.first; key < at_most(m.any.first + KEYS_AHEAD, m.any.end); key++)
        prefetch_row(prefetch_to_l1, group->heads->v + key * p->v.row, p->width);
    float totals[QUERY_GROUP];
    for (int i = 0; i < group->count; i++) {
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
