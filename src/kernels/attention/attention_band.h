/* Attention for a band of queries, a query to a lane.
 *
 * Everything is held transposed, so the softmax runs down columns and never combines lanes, and K
 * and V are only ever broadcast. Keys come in blocks; when one raises a query's peak score, its
 * sums so far are scaled down to match. */
#pragma once

#include "kernels/attention/attention_problem.h"
#include "kernels/gemm/gemm_tile.h"

enum { BAND_TILE_ROWS = TILE_REGISTERS / 4, BAND = BAND_VECTORS * LANES };

typedef struct {
    int64_t first, count; /* queries */
    int vectors;
    /* Both are dense: as they lie, or else as copies, which stay in cache and in the TLB where rows
     * of a wider matrix would not. The keys beyond whole groups of KEY_PADDING are always copied.
     */
    const float *k, *last_keys, *v;
    float *copies;
    float magnitude; /* see band_magnitude; negative until needed */
    /* Each of these has rows of BAND floats. */
    float *q;      /* [depth] */
    float *sums;   /* [width] */
    float *scores; /* [BLOCK_KEYS]: first the bias, then scores, then weights */
    float *keep;   /* [BLOCK_KEYS] */
    float *peak, *total, *decay;
} Band;

INLINE Band band_in(const AttentionProblem *p, float *scratch) {
    Band band = {.q = scratch};
    band.sums = band.q + padded_size(p->depth) * BAND;
    band.scores = band.sums + padded_size(p->width) * BAND;
    band.keep = band.scores + BLOCK_KEYS * BAND;
    band.peak = band.keep + BLOCK_KEYS * BAND;
    band.total = band.peak + BAND;
    band.decay = band.total + BAND;
    band.copies = band.decay + BAND;
    return band;
}

/* Pads with zeros across, and down with copies of the last row, which change no peak. */
INLINE void band_copy(float *to, const float *from, int64_t stride, int64_t rows, int64_t columns,
                      float scale) {
    int64_t padded = padded_size(columns);
    for (int64_t row = 0; row < padded_size(rows); row++, to += padded) {
        const float *source = from + at_most(row, rows - 1) * stride;
        prefetch_row(from + at_most(row + ROWS_AHEAD, rows - 1) * stride, columns);
        int64_t column = 0;
        for (; column + LANES <= columns; column += LANES)
            v_store(to + column, v_load(source + column) * scale);
        for (; column < padded; column += LANES)
            v_store(to + column, column < columns
                                     ? v_load_part(source + column, columns - column) * scale
                                     : (vf32){0});
    }
}

/* Without masks, scores are in powers of two from the start. A mask could overflow that way. */
INLINE float band_scale(const AttentionProblem *p) {
    return attention_is_masked(p) ? p->scale : p->scale * LOG2_E;
}

/* As a key-value cache is. The scale then goes on the queries, and otherwise on the copy of K. */
INLINE bool band_reads_in_place(const AttentionProblem *p) {
    return p->k.row == padded_size(p->depth) && p->depth == p->k.row &&
           p->v.row == padded_size(p->width) && p->width == p->v.row;
}

INLINE int64_t band_whole_keys(const AttentionProblem *p) {
    return p->keys & -(int64_t)KEY_PADDING;
}

INLINE void band_enter_head(const AttentionProblem *p, const AttentionData *head, Band *band) {
    int64_t whole = band_whole_keys(p);
    band->magnitude = -1;
    if (band_reads_in_place(p)) {
        band_copy(band->copies, head->k + whole * p->k.row, p->k.row, p->keys - whole, p->depth, 1);
        band->k = head->k;
        band->last_keys = band->copies;
        band->v = head->v;
        return;
    }
    float *values = band->copies + padded_size(p->keys) * padded_size(p->depth);
    band_copy(band->copies, head->k, p->k.row, p->keys, p->depth, band_scale(p));
    band_copy(values, head->v, p->v.row, p->keys, p->width, 1);
    band->k = band->copies;
    band->last_keys = band->k + whole * padded_size(p->depth);
    band->v = values;
}

/* Transposes up to a square of a matrix into a band, whose spare lanes repeat the last row. */
static __attribute__((noinline, unused)) void
band_take(float *to, const float *from, int64_t stride, int64_t rows, int64_t columns) {
    vf32 square[LANES];
    UNROLL for (int i = 0; i < LANES; i++) {
        square[i] = v_load_part(from, columns);
        from += i + 1 < rows ? stride : 0;
    }
    v_transpose(square);
    UNROLL for (int i = 0; i < LANES; i++) v_store(to + i * BAND, square[i]);
}

/* The reverse, with each lane times its factor. */
static __attribute__((noinline, unused)) void band_give(float *to, int64_t stride, int64_t rows,
                                                        int64_t columns, const float *from,
                                                        vf32 factors) {
    vf32 square[LANES];
    UNROLL for (int i = 0; i < LANES; i++) square[i] = v_load(from + i * BAND) * factors;
    v_transpose(square);
    UNROLL for (int i = 0; i < LANES; i++) if (i < rows)
        v_store_part(to + i * stride, square[i], columns);
}

INLINE void band_load_queries(const AttentionProblem *p, const AttentionData *head, Band *band) {
    for (int lane = 0; lane < band->count; lane += LANES) {
        for (int64_t d = 0; d < p->depth; d += LANES)
            band_take(band->q + d * BAND + lane, head->q + (band->first + lane) * p->q.row + d,
                      p->q.row, band->count - lane, lanes_from(d, p->depth));
        for (int64_t d = 0; band_reads_in_place(p) && d < p->depth; d++)
            v_store(band->q + d * BAND + lane, v_load(band->q + d * BAND + lane) * band_scale(p));
        v_store(band->peak + lane, v_splat(LOWEST_FLOAT));
        v_store(band->total + lane, (vf32){0});
    }
}

INLINE void band_store_results(const AttentionProblem *p, const AttentionData *head, Band *band) {
    for (int lane = 0; lane < band->count; lane += LANES) {
        vf32 reciprocal = attention_reciprocal(p, v_load(band->total + lane));
        for (int64_t e = 0; e < p->width; e += LANES)
            band_give(head->out + (band->first + lane) * p->out.row + e, p->out.row,
                      band->count - lane, lanes_from(e, p->width), band->sums + e * BAND + lane,
                      reciprocal);
        if (p->zero_nan_rows && v_any(reciprocal != reciprocal))
            for (int i = lane; i < at_most(lane + LANES, band->count); i++)
                if (band->total[i] != band->total[i])
                    attention_weigh_by_zero(head->out + (band->first + i) * p->out.row, head->v,
                                            p->v.row, p->keys, p->width);
    }
}

/* A mask that is the same for all queries. */
INLINE void band_spread_mask(const AttentionProblem *p, const AttentionData *head, bool keep,
                             float *to, int64_t first_key, int64_t keys) {
    for (int64_t key = first_key; key < first_key + keys; key++, to += BAND) {
        vf32 same = keep ? (vf32)v_splat_int(-(head->keep[key * p->keep.column] != 0))
                         : v_splat(head->bias[key * p->bias.column]);
        UNROLL for (int v = 0; v < BAND_VECTORS; v++) v_store(to + v * LANES, same);
    }
}

INLINE void band_transpose_mask(const AttentionProblem *p, const AttentionData *head,
                                const Band *band, bool keep, float *to, int64_t first_key,
                                int64_t keys) {
    for (int lane = 0; lane < band->count; lane += LANES) {
        int64_t query = band->first + lane, rows = at_most(LANES, band->count - lane);
        for (int64_t key = 0; key < keys; key += LANES) {
            int64_t at = first_key + key, count = lanes_from(key, keys);
            float *square = to + key * BAND + lane;
            if (!keep && p->bias.column == 1) {
                band_take(square, head->bias + query * p->bias.row + at, p->bias.row, rows, count);
                continue;
            }
            for (int64_t i = 0; i < rows; i++)
                v_store(square + i * BAND, keep
                                               ? (vf32)attention_keep(p, head, query + i, at, count)
                                               : attention_bias(p, head, query + i, at, count));
            band_take(square, square, BAND, rows, LANES);
        }
    }
}

/* Fills band->keep, or band->scores with the bias, for a block of keys. The rows that round it up
 * to whole tiles repeat the last key's. */
INLINE void band_load_mask(const AttentionProblem *p, const AttentionData *head, Band *band,
                           bool keep, int64_t first_key, int64_t keys) {
    float *to = keep ? band->keep : band->scores;
    if ((keep ? p->keep.row : p->bias.row) == 0)
        band_spread_mask(p, head, keep, to, first_key, keys);
    else
        band_transpose_mask(p, head, band, keep, to, first_key, keys);
    for (int64_t key = keys; key % BAND_TILE_ROWS; key++)
        UNROLL for (int v = 0; v < BAND_VECTORS; v++)
            v_store(to + key * BAND + v * LANES, v_load(to + (keys - 1) * BAND + v * LANES));
}

/* The sum of the sizes of whole vectors: a loose bound on each, which keeps NaN. */
INLINE float band_magnitude(const float *values, int64_t count, int64_t step) {
    vf32 sum = {0};
    for (int64_t i = 0; i < count; i += step)
        sum += v_abs(v_load(values + i));
    return v_fold(sum, v_add);
}

/* Whether a block's weights are sure to be 0, with no NaN or infinity for them to pass on. */
INLINE bool band_can_skip(const AttentionProblem *p, const AttentionData *head, Band *band,
                          int64_t first_key, int64_t keys) {
    const float largest_score = 1e30f, negligible = 100;
    bool same_rows = (!p->has_bias || p->bias.row == 0) && (!p->has_keep || p->keep.row == 0);
    vf32 highest = v_splat(-V_INFINITY);
    /* Under a causal mask, the last query is the first to tell. */
    for (int64_t i = band->count - 1; i >= (same_rows ? band->count - 1 : 0); i--) {
        for (int64_t key = 0; key < keys; key += LANES) {
            vf32 bound = attention_masked(p, head, v_splat(largest_score), band->first + i,
                                          first_key + key, lanes_from(key, keys));
            highest = v_max(highest, bound);
        }
        if (v_any(~(highest < band->peak[i])))
            return false;
    }
    float bound = v_fold(highest, v_greater_of);
    for (int lane = 0; lane < band->vectors * LANES; lane += LANES)
        if (v_any(~(bound - v_load(band->peak + lane) < -negligible)))
            return false;
    if (band->magnitude < 0)
        band->magnitude = band_magnitude(band->k, p->keys * padded_size(p->depth), LANES) +
                          band_magnitude(band->v, p->keys * padded_size(p->width), LANES);
    float queries = 0;
    for (int lane = 0; lane < band->vectors * LANES; lane += LANES)
        queries += band_magnitude(band->q + lane, p->depth * BAND, BAND);
    return queries * band->magnitude < largest_score / 2;
}

typedef struct {
    vf32 at[BAND_TILE_ROWS][BAND_VECTORS];
} BandTile;

/* Row r of the tile is the sum over i of factors[r * across + i * along] times row i of `rows`. */
INLINE void band_multiply(BandTile *tile, int vectors, const float *factors, int64_t across,
                          int64_t along, const float *rows, int64_t count) {
    UNROLL for (int r = 0; r < BAND_TILE_ROWS; r++) UNROLL for (int v = 0; v < vectors; v++)
        tile->at[r][v] = (vf32){0};
#ifdef VECTOR_NEON
    bool adjacent = __builtin_constant_p(across) && across == 1;
#endif
    for (int64_t i = 0; i < count; i++, factors += along, rows += BAND) {
        vf32 row[BAND_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) row[v] = v_load(rows + v * LANES);
        UNROLL for (int r = 0; r < BAND_TILE_ROWS; r++) {
#ifdef VECTOR_NEON
            /* It multiplies by a lane. Left alone, compilers load all factors first, and spill. */
            vf32 factor =
                v_splat(adjacent ? v_load(factors + (r & -4))[r & 3] : factors[r * across]);
            if (!adjacent && r % 4 == 3)
                __asm__ volatile("" ::: "memory");
#else
            vf32 factor = v_splat(factors[r * across]);
#endif
            UNROLL for (int v = 0; v < vectors; v++) tile->at[r][v] =
                v_fma(factor, row[v], tile->at[r][v]);
        }
    }
}

/* Scores a block of keys, and finds each query's new peak. */
INLINE void band_score(const AttentionProblem *p, Band *band, int vectors, int64_t first_key,
                       int64_t keys) {
    enum { ROWS = BAND_TILE_ROWS };
    int64_t stride = padded_size(p->depth);
    for (int64_t key = 0; key < keys; key += ROWS) {
        BandTile tile;
        int64_t beyond = first_key + key - band_whole_keys(p);
        const float *k =
            beyond < 0 ? band->k + (first_key + key) * stride : band->last_keys + beyond * stride;
        /* V is read down its columns, which the hardware would not fetch in time. */
        prefetch_row(band->v + (first_key + key) * padded_size(p->width),
                     ROWS * padded_size(p->width));
        band_multiply(&tile, vectors, k, stride, 1, band->q, p->depth);
        UNROLL for (int v = 0; v < vectors; v++) {
            vf32 peak = v_load(band->decay + v * LANES);
            UNROLL for (int r = 0; r < ROWS; r++) {
                int64_t at = (key + r) * BAND + v * LANES;
                vf32 score = attention_apply_masks(p, tile.at[r][v], v_load(band->scores + at),
                                                   (vi32)v_load(band->keep + at));
                peak = v_greater_of(score, peak);
                v_store(band->scores + at, score);
            }
            v_store(band->decay + v * LANES, peak);
        }
    }
}

INLINE vf32 band_weight(const AttentionProblem *p, vf32 below_peak) {
    return v_exp2_weight(attention_is_masked(p) ? below_peak * LOG2_E : below_peak);
}

/* Turns scores into weights. band->decay comes with the new peaks. */
INLINE void band_weigh(const AttentionProblem *p, Band *band, int vectors, int64_t keys) {
    vf32 peak[BAND_VECTORS], total[BAND_VECTORS] = {0};
    UNROLL for (int v = 0; v < vectors; v++) peak[v] = v_load(band->decay + v * LANES);
    for (float *row = band->scores; row < band->scores + keys * BAND; row += BAND)
        UNROLL for (int v = 0; v < vectors; v++) {
            vf32 weight = band_weight(p, v_load(row + v * LANES) - peak[v]);
            total[v] += weight;
            v_store(row + v * LANES, weight);
        }
    UNROLL for (int v = 0; v < vectors; v++) {
        vf32 decay = band_weight(p, v_load(band->peak + v * LANES) - peak[v]);
        v_store(band->total + v * LANES, v_fma(v_load(band->total + v * LANES), decay, total[v]));
        v_store(band->peak + v * LANES, peak[v]);
        v_store(band->decay + v * LANES, decay);
    }
}

INLINE void band_add_values(const AttentionProblem *p, Band *band, int vectors, int64_t first_key,
                            int64_t keys) {
    enum { ROWS = BAND_TILE_ROWS };
    int64_t stride = padded_size(p->width);
    for (int64_t e = 0; e < p->width; e += ROWS) {
        BandTile tile;
        band_multiply(&tile, vectors, band->v + first_key * stride + e, 1, stride, band->scores,
                      keys);
        float *sums = band->sums + e * BAND;
        if (first_key > 0)
            UNROLL for (int v = 0; v < vectors; v++) {
                vf32 decay = v_load(band->decay + v * LANES);
                UNROLL for (int r = 0; r < ROWS; r++) tile.at[r][v] =
                    v_fma(v_load(sums + r * BAND + v * LANES), decay, tile.at[r][v]);
            }
        UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < vectors; v++)
            v_store(sums + r * BAND + v * LANES, tile.at[r][v]);
    }
}

INLINE void band_block(const AttentionProblem *p, Band *band, int vectors, int64_t first_key,
                       int64_t keys) {
    UNROLL for (int v = 0; v < vectors; v++)
        v_store(band->decay + v * LANES, v_load(band->peak + v * LANES));
    band_score(p, band, vectors, first_key, keys);
    band_weigh(p, band, vectors, keys);
    band_add_values(p, band, vectors, first_key, keys);
}

/* Each block fetches its share of this band's results and of the next band's queries. */
INLINE void band_prefetch_share(const AttentionProblem *p, const AttentionData *head,
                                const Band *band, int64_t block) {
    int64_t blocks = (p->keys + BLOCK_KEYS - 1) / BLOCK_KEYS;
    for (int64_t i = block; blocks > 2 && i < band->count; i += blocks) {
        int64_t query = band->first + i;
        prefetch_row(head->out + query * p->out.row, p->width);
        prefetch_row(head->q + at_most(query + band->count, p->queries - 1) * p->q.row, p->depth);
    }
}

/* There is at least one key. The band has from `fewest` to `most` vectors. */
INLINE void attention_band(const AttentionProblem *p, const AttentionData *head, Band *band,
                           int64_t fewest, int64_t most) {
    band_load_queries(p, head, band);
    for (int64_t key = 0; key < p->keys; key += BLOCK_KEYS) {
        int64_t keys = at_most(BLOCK_KEYS, p->keys - key);
        if (attention_is_masked(p) && key > 0 && band_can_skip(p, head, band, key, keys))
            continue;
        band_prefetch_share(p, head, band, key / BLOCK_KEYS);
        if (p->has_bias)
            band_load_mask(p, head, band, false, key, keys);
        if (p->has_keep)
            band_load_mask(p, head, band, true, key, keys);
        if (most >= 3 && band->vectors == 3)
            band_block(p, band, 3, key, keys);
        else if (fewest <= 2 && most >= 2 && band->vectors == 2)
            band_block(p, band, 2, key, keys);
        else if (fewest <= 1)
            band_block(p, band, 1, key, keys);
    }
    band_store_results(p, head, band);
}
