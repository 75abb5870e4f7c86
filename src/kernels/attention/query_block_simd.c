/* Takes a block of queries through the keys; see query_block.h. */
#include "kernels/attention/query_block.h"

#include "kernels/library/linked.h"

enum { HAS_INT16 = IS_LINKED(L_ATTENTION) }; /* the built-in kernel keeps to float32 */

/* Moving data. */

enum { ROWS_AHEAD = 12 }; /* the distance of prefetches while packing */

static const float *pack_rows(float *packed, const float *from, int64_t stride, int64_t rows,
                              int64_t columns) {
    const int64_t padded = aligned_row(columns);
    float *to = packed;
    for (int64_t row = 0; row < rows; row++, to += padded, from += stride) {
        if (row + ROWS_AHEAD < rows)
            prefetch_row(prefetch_to_l1, from + ROWS_AHEAD * stride, columns);
        int64_t at = 0;
        for (; at + LANES <= columns; at += LANES)
            v_store(to + at, v_load(from + at));
        for (; at < padded; at += LANES)
            v_store(to + at, at < columns ? v_load_part(from + at, columns - at) : (vf32){0});
    }
    return packed;
}

KeysAndValues PER_ISA(prepare_keys)(const AttentionProblem *p, const Head *head, float *scratch) {
    if (HAS_INT16 && p->products != PRODUCTS_FLOAT32)
        PER_ISA(forget_rounded_keys)(p, scratch);
    if (!p->packs)
        return (KeysAndValues){head->k, head->v, p->k.row, p->v.row, -1};
    return (KeysAndValues){
        pack_rows(scratch + p->scratch.keys, head->k, p->k.row, p->keys, p->depth),
        pack_rows(scratch + p->scratch.values, head->v, p->v.row, p->keys, p->width),
        aligned_row(p->depth), aligned_row(p->width), -1};
}

/* Transposes up to LANES x LANES elements of a matrix into scratch memory, times a factor. */
static __attribute__((noinline)) void transpose_in(float *to, const float *from, int64_t stride,
                                                   int64_t rows, int64_t columns, float factor) {
    vf32 square[LANES];
    if (rows >= LANES && columns == LANES) {
        UNROLL for (int i = 0; i < LANES; i++, from += stride) square[i] = v_load(from) * factor;
    } else {
        UNROLL for (int i = 0; i < LANES; i++) {
            square[i] = v_load_part(from, columns) * factor;
            from += i + 1 < rows ? stride : 0;
        }
    }
    v_transpose(square);
    UNROLL for (int i = 0; i < LANES; i++) v_store(to + i * PITCH, square[i]);
}

/* The reverse, with a factor for each query. */
static __attribute__((noinline)) void transpose_out(float *to, int64_t stride, int64_t rows,
                                                    int64_t columns, const float *from,
                                                    vf32 factors) {
    vf32 square[LANES];
    UNROLL for (int i = 0; i < LANES; i++) square[i] = v_load(from + i * PITCH) * factors;
    v_transpose(square);
    if (rows == LANES && columns == LANES) {
        UNROLL for (int i = 0; i < LANES; i++, to += stride) v_store(to, square[i]);
        return;
    }
    UNROLL for (int i = 0; i < LANES; i++) {
        if (i < rows)
            v_store_part(to + i * stride, square[i], columns);
    }
}

/* Fills block->bias, or else block->keep with ones and zeros. */
static void transpose_mask(const AttentionProblem *p, const Head *head, const QueryBlock *block,
                           bool bias, int64_t first_key, int64_t keys) {
    for (int lane = 0; lane < block->count; lane += LANES) {
        int64_t query = block->first + lane, rows = at_most(LANES, block->count - lane);
        for (int64_t key = 0; key < keys; key += LANES) {
            int64_t at = first_key + key, count = lanes_from(key, keys);
            float *square = (bias ? block->bias : block->keep) + key * PITCH + lane;
            if (bias && p->bias.column == 1) {
                transpose_in(square, head->bias + query * p->bias.row + at, p->bias.row, rows,
                             count, 1);
                continue;
            }
            for (int64_t i = 0; i < rows; i++)
                v_store(square + i * PITCH, bias
                                                ? load_bias(p, head, query + i, at, count)
                                                : v_select(load_keep(p, head, query + i, at, count),
                                                           v_splat(1), v_splat(0)));
            transpose_in(square, square, PITCH, rows, LANES, 1);
        }
    }
}

/* One block of keys. In these functions `vectors` is a constant. */

/* The microkernel: row r of the tile is the sum over i of a[r][i * step] times row i of `b`. */
INLINE void multiply(QueryTile *tile, int vectors, const float *const a[MR], int64_t step,
                     const float *b, int64_t count) {
    EACH_ROW(r) EACH_VECTOR(v) tile->at[r][v] = (vf32){0};
    for (int64_t i = 0; i < count; i++, b += PITCH) {
        vf32 row[NV];
        EACH_VECTOR(v) row[v] = v_load(b + v * LANES);
        EACH_ROW(r) {
            vf32 factor = v_splat(a[r][i * step]);
#ifdef VECTOR_NEON /* left alone, compilers load all factors first, and spill */
            if (r % 4 == 3)
                __asm__ volatile("" ::: "memory");
#endif
            EACH_VECTOR(v) tile->at[r][v] = v_fma(factor, row[v], tile->at[r][v]);
        }
    }
}

/* Fills block->scores, and raises `peak` to the highest. */
INLINE void score(const AttentionProblem *p, const KeysAndValues *source, const QueryBlock *block,
                  int vectors, int64_t first_key, int64_t keys, vf32 peak[NV]) {
    const int64_t k_stride = source->k_stride, v_stride = source->v_stride;
    const int64_t depth = p->depth, width = p->width;
    const float *k = source->k + first_key * k_stride, *values = source->v + first_key * v_stride;
    const float *queries = block->queries;
    float *scores = block->scores;
    for (int64_t key = 0; key < keys; key += MR, scores += MR * PITCH) {
        const float *rows[MR];
        if (key + MR <= keys) {
            EACH_ROW(r) rows[r] = k + (key + r) * k_stride;
            /* V is read down its columns, which the hardware would not fetch in time. */
            for (int64_t at = 0; at < width; at += ROW_ALIGNMENT)
                EACH_ROW(r) __builtin_prefetch(values + (key + r) * v_stride + at, 0, 2);
        } else { /* repeating the last key changes no peak */
            EACH_ROW(r) rows[r] = k + at_most(key + r, keys - 1) * k_stride;
        }
        QueryTile tile;
        multiply(&tile, vectors, rows, 1, queries, depth);
        EACH_VECTOR(v) EACH_ROW(r) {
            peak[v] = v_greater_of(tile.at[r][v], peak[v]);
            v_store(scores + r * PITCH + v * LANES, tile.at[r][v]);
        }
    }
}

static void cap_scores(const QueryBlock *block, int64_t keys, float cap) {
    for (float *row = block->scores; row < block->scores + keys * PITCH; row += PITCH)
        for (int lane = 0; lane < block->count; lane += LANES)
            v_store(row + lane, capped_scores(v_load(row + lane), cap));
}

/* Gives the keys outside each query's range a score of -infinity, and raises `peak` to the rest. */
static void apply_ranges(const AttentionProblem *p, const Head *head, const QueryBlock *block,
                         int64_t first_key, int64_t keys, vf32 peak[NV]) {
    for (int v = 0; v < block->vectors; v++) {
        vi32 first = {0}, end = {0};
        for (int i = 0; i < LANES; i++) {
            int64_t query = block->first + at_most(v * LANES + i, block->count - 1);
            KeyRange range = key_range(p, head, query);
            first[i] = (int32_t)at_least(0, at_most(range.first - first_key, keys));
            end[i] = (int32_t)at_least(0, at_most(range.end - first_key, keys));
        }
        vf32 highest = block->peak[v];
        for (int32_t key = 0; key < keys; key++) {
            float *at = block->scores + key * PITCH + v * LANES;
            vf32 scores = v_select((first <= key) & (key < end), v_load(at), v_splat(-V_INFINITY));
            highest = v_greater_of(scores, highest);
            v_store(at, scores);
        }
        peak[v] = highest;
    }
}

/* Applies the bias and `keep`, and finds the peaks anew. A mask that is the same for all queries is
 * read where it lies. */
INLINE void apply_masks(const AttentionProblem *p, const Head *head, const QueryBlock *block,
                        int vectors, int64_t first_key, int64_t keys, vf32 peak[NV]) {
    const bool has_bias = p->has_bias, has_keep = p->has_keep, bias_on_fill = p->bias_on_fill;
    const MatrixStrides bias_strides = p->bias, keep_strides = p->keep;
    const vf32 fill = v_splat(p->fill);
    if (has_bias && bias_strides.row)
        transpose_mask(p, head, block, true, first_key, keys);
    if (has_keep && keep_strides.row)
        transpose_mask(p, head, block, false, first_key, keys);
    float *const all_scores = block->scores;
    EACH_VECTOR(v) peak[v] = block->peak[v];
    for (int64_t key = first_key, at = 0; key < first_key + keys; key++, at += PITCH) {
        vf32 scores[NV], bias[NV] = {0};
        if (has_bias && bias_strides.row)
            EACH_VECTOR(v) bias[v] = v_load(block->bias + at + v * LANES);
        else if (has_bias)
            EACH_VECTOR(v) bias[v] = v_splat(head->bias[key * bias_strides.column]);
        EACH_VECTOR(v) scores[v] = v_load(all_scores + at + v * LANES) + bias[v];
        if (has_keep && keep_strides.row) {
            EACH_VECTOR(v) {
                vi32 keep = v_load(block->keep + at + v * LANES) != 0.0f;
                scores[v] = v_select(keep, scores[v], bias_on_fill ? fill + bias[v] : fill);
            }
        } else if (has_keep && !head->keep[key * keep_strides.column]) {
            EACH_VECTOR(v) scores[v] = bias_on_fill ? fill + bias[v] : fill;
        }
        EACH_VECTOR(v) {
            peak[v] = v_greater_of(scores[v], peak[v]);
            v_store(all_scores + at + v * LANES, scores[v]);
        }
    }
}

/* Turns scores into weights under the new peaks. `decay` is what earlier weights shrink by. */
INLINE void exponentiate(QueryBlock *block, int vectors, int64_t keys, const vf32 peak[NV],
                         float to_octaves, vf32 decay[NV]) {
    vf32 total[NV] = {0};
    for (float *row = block->scores, *end = row + keys * PITCH; row < end; row += PITCH)
        EACH_VECTOR(v) {
            vf32 weight = v_exp2_weight((v_load(row + v * LANES) - peak[v]) * to_octaves);
            total[v] += weight;
            v_store(row + v * LANES, weight);
        }
    EACH_VECTOR(v) {
        decay[v] = v_exp2_weight((block->peak[v] - peak[v]) * to_octaves);
        block->total[v] = v_fma(block->total[v], decay[v], total[v]);
        block->peak[v] = peak[v];
    }
}

INLINE void add_values(const AttentionProblem *p, const KeysAndValues *source,
                       const QueryBlock *block, int vectors, int64_t first_key, int64_t keys,
                       const vf32 decay[NV]) {
    for (int64_t column = 0; column < p->width; column += MR) {
        const float *columns[MR];
        EACH_ROW(r) columns[r] = source->v + first_key * source->v_stride + column + r;
        QueryTile tile;
        multiply(&tile, vectors, columns, source->v_stride, block->scores, keys);
        float *sums = block->sums + column * PITCH;
        if (first_key > block->any.first)
            EACH_VECTOR(v) EACH_ROW(r) {
                tile.at[r][v] =
                    v_fma(v_load(sums + r * PITCH + v * LANES), decay[v], tile.at[r][v]);
            }
        EACH_ROW(r) EACH_VECTOR(v) v_store(sums + r * PITCH + v * LANES, tile.at[r][v]);
    }
}

INLINE void attend_keys(const AttentionProblem *p, const Head *head, const KeysAndValues *source,
                        QueryBlock *block, int vectors, int64_t first_key, int64_t keys) {
    vf32 peak[NV], decay[NV];
    vf32 passed[NV]; /* to other functions, so that the two above can stay in registers */
    const KeyRange range = {first_key, first_key + keys};
    const bool rounded =
        HAS_INT16 && block->rounded && PER_ISA(round_keys)(p, head, range, block->scratch);
    EACH_VECTOR(v) peak[v] = passed[v] = block->peak[v];
    if (rounded) {
        PER_ISA(score_int16)(p, block, range, passed);
        EACH_VECTOR(v) peak[v] = passed[v];
    } else {
        score(p, source, block, vectors, first_key, keys, peak);
    }
    if (p->cap > 0)
        cap_scores(block, keys, p->cap);
    if (!block->in_octaves)
        apply_masks(p, head, block, vectors, first_key, keys, peak);
    if (first_key < block->all.first || first_key + keys > block->all.end) {
        apply_ranges(p, head, block, first_key, keys, passed);
        EACH_VECTOR(v) peak[v] = passed[v];
    }
    if (block->in_octaves)
        exponentiate(block, vectors, keys, peak, 1, decay);
    else
        exponentiate(block, vectors, keys, peak, LOG2_E, decay);
    if (rounded) {
        EACH_VECTOR(v) passed[v] = decay[v];
        PER_ISA(add_values_int16)(p, block, range, passed);
    } else {
        add_values(p, source, block, vectors, first_key, keys, decay);
    }
}

#define DEFINE_ATTEND_KEYS(vectors)                                                                \
    static void attend_keys_##vectors(const AttentionProblem *p, const Head *head,                 \
                                      const KeysAndValues *source, QueryBlock *block,              \
                                      int64_t first_key, int64_t keys) {                           \
        attend_keys(p, head, source, block, vectors, first_key, keys);                             \
    }
DEFINE_ATTEND_KEYS(1)
DEFINE_ATTEND_KEYS(2)
DEFINE_ATTEND_KEYS(3)
static __typeof__(attend_keys_1) *const attend_keys_by_vectors[NV] = {attend_keys_1, attend_keys_2,
                                                                      attend_keys_3};

/* Skipping the keys that a stored mask hides. */

/* The sum of a matrix's absolute values: a loose bound on each, which keeps NaN. */
static float magnitude(const float *row, int64_t stride, int64_t rows, int64_t columns) {
    vf32 sum = {0};
    for (int64_t i = 0; i < rows; i++, row += stride) {
        vf32 of_row = {0};
        for (int64_t at = 0; at < columns; at += LANES)
            of_row += v_abs(v_load_part(row + at, lanes_from(at, columns)));
        sum += of_row;
    }
    return v_fold(sum, v_add);
}

/* Whether these keys' weights are sure to be 0, with no NaN or infinity for them to pass on. */
static bool can_skip(const AttentionProblem *p, const Head *head, KeysAndValues *source,
                     const QueryBlock *block, int64_t first_key, int64_t keys) {
    const float largest_score = 1e30f, negligible = 100;
    bool same_rows = (!p->has_bias || p->bias.row == 0) && (!p->has_keep || p->keep.row == 0);
    vf32 highest = v_splat(-V_INFINITY);
    /* Under a causal mask, the last query is the first to tell. */
    for (int64_t i = block->count - 1; i >= (same_rows ? block->count - 1 : 0); i--) {
        for (int64_t key = 0; key < keys; key += LANES)
            highest =
                v_max(highest, masked_scores(p, head, v_splat(largest_score), block->first + i,
                                             first_key + key, lanes_from(key, keys)));
        if (v_any(~(highest < block->peak[i / LANES][i % LANES])))
            return false;
    }
    float bound = v_fold(highest, v_greater_of);
    for (int v = 0; v < block->vectors; v++)
        if (v_any(~(bound - block->peak[v] < -negligible)))
            return false;
    if (source->magnitude < 0)
        source->magnitude = magnitude(source->k, source->k_stride, p->keys, p->depth) +
                            magnitude(source->v, source->v_stride, p->keys, p->width);
    return magnitude(block->queries, PITCH, p->depth, block->count) * source->magnitude <
           largest_score / 2;
}

/* The whole block of queries. */

static void load_queries(const AttentionProblem *p, const Head *head, QueryBlock *block) {
    float scale = block->in_octaves ? p->scale * LOG2_E : p->scale;
    for (int v = 0, lane = 0; v < block->vectors; v++, lane += LANES) {
        const float *rows = head->q + (block->first + lane) * p->q.row;
        for (int64_t d = 0; d < p->depth; d += LANES)
            transpose_in(block->queries + d * PITCH + lane, rows + d, p->q.row, block->count - lane,
                         lanes_from(d, p->depth), scale);
        block->peak[v] = v_splat(LOWEST_FLOAT);
        block->total[v] = (vf32){0};
    }
    block->any = block->all = key_range(p, head, block->first);
    for (int64_t i = 1; p->has_ranges && i < block->count; i++) {
        KeyRange range = key_range(p, head, block->first + i);
        block->any.first = at_most(block->any.first, range.first);
        block->any.end = at_least(block->any.end, range.end);
        block->all.first = at_least(block->all.first, range.first);
        block->all.end = at_most(block->all.end, range.end);
    }
}

/* Each block of keys fetches its share of these results, and of the next block's queries. */
INLINE void prefetch_share(const AttentionProblem *p, const Head *head, const QueryBlock *block,
                           int64_t key) {
    int64_t shares = (block->any.end - block->any.first + KEY_BLOCK - 1) / KEY_BLOCK;
    for (int64_t i = (key - block->any.first) / KEY_BLOCK; shares > 2 && i < block->count;
         i += shares) {
        int64_t query = block->first + i;
        prefetch_row(prefetch_to_l1, head->result + query * p->result.row, p->width);
        prefetch_row(prefetch_to_l1,
                     head->q + at_most(query + block->count, p->queries - 1) * p->q.row, p->depth);
    }
}

/* A key outside a query's range has the weight 0, but 0 times a value that is not finite is NaN. So
 * a result that is not finite is computed again, from the query's own range alone. */
static void redo_unless_finite(const AttentionProblem *p, const Head *head, const QueryBlock *block,
                               int lane, float *scratch) {
    vi32 spoilt = {0};
    for (int64_t column = 0; column < p->width; column++)
        spoilt |= ~(v_abs(v_load(block->sums + column * PITCH + lane)) < V_INFINITY);
    for (int i = 0; v_any(spoilt) && i < at_most(LANES, block->count - lane); i++) {
        const QueryGroup alone = {1, {*head}, {block->first + lane + i}};
        if (spoilt[i])
            PER_ISA(attend_singly)(p, &alone, scratch);
    }
}

static void store_results(const AttentionProblem *p, const Head *head, const QueryBlock *block,
                          float *scratch) {
    for (int v = 0, lane = 0; v < block->vectors; v++, lane += LANES) {
        const vf32 total = block->total[v], factors = normaliser(p, total);
        int64_t query = block->first + lane, rows = at_most(LANES, block->count - lane);
        for (int64_t column = 0; column < p->width; column += LANES)
            transpose_out(head->result + query * p->result.row + column, p->result.row, rows,
                          lanes_from(column, p->width), block->sums + column * PITCH + lane,
                          factors);
        for (int i = 0; v_any(~(total > 0.0f)) && i < rows; i++)
            if (!(total[i] > 0))
                PER_ISA(apply_row_guards)(p, head, query + i, total[i]);
        if (p->has_ranges && block->any.first < block->any.end)
            redo_unless_finite(p, head, block, lane, scratch);
    }
}

void PER_ISA(attend_block)(const AttentionProblem *p, const Head *head, KeysAndValues *source,
                           int64_t first_query, int64_t count, float *scratch) {
    CONTRACT(count > 0 && count <= PITCH && first_query + count <= p->queries);
    CONTRACT(p->packs || p->width % MR == 0);
    const bool masked = p->has_bias || p->has_keep;
    QueryBlock block;
    block.first = first_query;
    block.count = count;
    block.vectors = (int)((count + LANES - 1) / LANES);
    block.in_octaves = !masked && !(p->cap > 0);
    block.scratch = scratch;
    block.queries = scratch + p->scratch.queries;
    block.sums = scratch + p->scratch.sums;
    block.scores = scratch + p->scratch.scores;
    block.bias = scratch + p->scratch.bias;
    block.keep = scratch + p->scratch.keep;
    load_queries(p, head, &block);
    block.rounded = HAS_INT16 && p->products != PRODUCTS_FLOAT32 &&
                    block.any.first < block.any.end && PER_ISA(round_queries)(p, &block);
    if (block.rounded) /* values come in pairs of keys */
        block.any.first &= -2;
    for (int64_t key = block.any.first; key < block.any.end; key += KEY_BLOCK) {
        int64_t keys = at_most(KEY_BLOCK, block.any.end - key);
        if (masked && key > block.any.first && can_skip(p, head, source, &block, key, keys))
            continue;
        prefetch_share(p, head, &block, key);
        attend_keys_by_vectors[block.vectors - 1](p, head, source, &block, key, keys);
    }
    store_results(p, head, &block, scratch);
}
