/* The two products of a block of queries, with int16 operands and int32 sums.
 *
 * Each row is scaled to a fixed Euclidean length and rounded; its step is what 1 then stands for.
 * By Cauchy-Schwarz no sum can overflow. The rows are the queries, the keys, the values, and each
 * query's weights for one block of keys. A value's step goes into its weights before those are
 * rounded, so a key that a query does not see has no part in its result, however large it is.
 *
 * Two int16 make a pair, which takes the place of a float in scratch memory:
 *
 *     query_pairs  [depth / 2][PITCH]   elements i and i + depth / 2
 *     key_pairs    [keys][depth / 2]    likewise
 *     value_pairs  [keys / 2][width]    one column of keys 2 i and 2 i + 1
 *     scores       [keys / 2][PITCH]    the weights of those two, once they are rounded
 *
 * A row that holds a NaN or an infinity, or is near the ends of float32's range, is not rounded,
 * nor is a value with outliers. Its block of queries, or of keys, is then computed in float32. */
#include "kernels/attention/query_block.h"
#include "kernels/simd/bytes.h"

enum {
    KEY_LENGTH = 32760,   /* and a query's; no element passes INT16_MAX */
    VALUE_LENGTH = 16376, /* and that of a query's weights */
    FINE_STEPS = 128,     /* an element of this many steps is rounded finely */
};
/* A column of values is at most sqrt(KEY_BLOCK) times as long as a row. Rounding adds 4 at most. */
_Static_assert(KEY_BLOCK <= 64 && 8 * (VALUE_LENGTH + 5) * (int64_t)(VALUE_LENGTH + 5) < INT32_MAX,
               "no sum of values overflows");
_Static_assert(KEY_CHUNK % LANES == 0 && ROW_ALIGNMENT % KEY_CHUNK == 0,
               "steps fill whole vectors");

/* Squared lengths between these leave room for every product of steps and weights. */
#define LEAST_SQUARES 0x1p-60f
#define MOST_SQUARES 0x1p60f

/* Rounding. */

/* Rounds two vectors, each times its factor, into pairs. */
INLINE vf32 round_pairs(vf32 low, vf32 low_factor, vf32 high, vf32 high_factor) {
    vu32 a = (vu32)v_fma(low, low_factor, v_splat(ROUNDER));
    vu32 b = (vu32)v_fma(high, high_factor, v_splat(ROUNDER));
    return (vf32)((a & 0xFFFF) | b << 16);
}

INLINE vi32 is_ordinary(vf32 squares) {
    return (squares >= LEAST_SQUARES) & (squares <= MOST_SQUARES);
}

/* For rows that are ordinary or all zeros. */
INLINE vf32 steps_of(vf32 squares, float length) {
    return v_sqrt(squares) * (1 / length);
}

INLINE vf32 factors_of(vf32 steps) {
    return v_zero_where(steps == 0.0f, 1.0f / steps);
}

static bool is_all_zeros(const float *x, int64_t count, int64_t stride) {
    for (int64_t i = 0; i < count; i++)
        if (x[i * stride] != 0)
            return false;
    return true;
}

bool PER_ISA(round_queries)(const AttentionProblem *p, QueryBlock *block) {
    const int64_t half = p->depth / 2;
    for (int v = 0, lane = 0; v < block->vectors; v++, lane += LANES) {
        const float *low = block->queries + lane, *high = low + half * PITCH;
        vf32 low_squares = {0}, high_squares = {0};
        for (int64_t at = 0; at < half * PITCH; at += PITCH) {
            low_squares = v_fma(v_load(low + at), v_load(low + at), low_squares);
            high_squares = v_fma(v_load(high + at), v_load(high + at), high_squares);
        }
        const vf32 squares = low_squares + high_squares;
        const vi32 unusual = ~is_ordinary(squares);
        for (int i = 0; v_any(unusual) && i < LANES; i++)
            if (unusual[i] && !is_all_zeros(low + i, p->depth, PITCH))
                return false;
        block->query_steps[v] = steps_of(squares, KEY_LENGTH);
        const vf32 factors = factors_of(block->query_steps[v]);
        float *pairs = block->scratch + p->scratch.query_pairs + lane;
        for (int64_t at = 0; at < half * PITCH; at += PITCH)
            v_store(pairs + at, round_pairs(v_load(low + at), factors, v_load(high + at), factors));
    }
    return true;
}

/* Up to LANES rows of K or V. */
typedef struct {
    const float *first;
    int64_t count, stride, columns;
} Rows;

/* Each row's sum of squares. Or, with `limits`, that of its absolute values, cut to its limit. */
INLINE vf32 sum_rows(Rows rows, const float *limits) {
    vf32 quads[LANES / 4];
    for (int quad = 0; quad < LANES / 4; quad++) {
        const float *row[4];
        vf32 sums[4] = {0};
        UNROLL for (int i = 0; i < 4; i++) {
            row[i] = rows.first + at_most(4 * quad + i, rows.count - 1) * rows.stride;
        }
        for (int64_t at = 0; at < rows.columns; at += LANES)
            UNROLL for (int i = 0; i < 4; i++) {
                vf32 x = v_load_part(row[i] + at, lanes_from(at, rows.columns));
                if (limits) {
                    sums[i] += v_lesser_of(v_abs(x), v_splat(limits[4 * quad + i]));
                    continue;
                }
                prefetch_to_l1((uintptr_t)(row[i] + at) + (uintptr_t)rows.stride * 4 * KEY_CHUNK);
                sums[i] = v_fma(x, x, sums[i]);
            }
        quads[quad] = v_sum_quads(sums);
    }
    return v_join_quads(quads);
}

/* Whether some elements of a row dwarf most of its others. In a row of V they would cost precision
 * in columns of the result that do not depend on them. */
INLINE bool has_outliers(Rows rows, const float *steps) {
    float limits[LANES];
    v_store(limits, v_load(steps) * (float)FINE_STEPS);
    return v_any(sum_rows(rows, limits) < v_load(limits) * (0.5f * (float)rows.columns));
}

/* Stores a vector of steps, and one of factors. Returns false if some row is too extreme. */
INLINE bool measure_rows(Rows rows, float length, float *steps, float *factors) {
    const vf32 squares = sum_rows(rows, NULL);
    const vi32 unusual = ~is_ordinary(squares);
    for (int i = 0; v_any(unusual) && i < rows.count; i++)
        if (unusual[i] && !is_all_zeros(rows.first + i * rows.stride, rows.columns, 1))
            return false;
    v_store(steps, steps_of(squares, length));
    v_store(factors, factors_of(v_load(steps)));
    return true;
}

/* Pairs `count` elements of two rows, and fills the last vector up with zeros. */
INLINE void round_rows(const float *low, float low_factor, const float *high, float high_factor,
                       int64_t count, float *pairs) {
    const vf32 a = v_splat(low_factor), b = v_splat(high_factor);
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES)
        v_store(pairs + at, round_pairs(v_load(low + at), a, v_load(high + at), b));
    if (at < count)
        v_store(pairs + at, round_pairs(v_load_part(low + at, count - at), a,
                                        v_load_part(high + at, count - at), b));
}

static bool round_chunk(const AttentionProblem *p, const Head *head, int64_t first,
                        float *scratch) {
    const int64_t half = p->depth / 2, end = at_most(first + KEY_CHUNK, p->keys);
    const int64_t key_pitch = aligned_row(half), value_pitch = aligned_row(p->width);
    for (int64_t key = first; key < end; key += LANES) {
        const Rows k = {head->k + key * p->k.row, lanes_from(key, end), p->k.row, p->depth};
        const Rows v = {head->v + key * p->v.row, k.count, p->v.row, p->width};
        float k_factors[LANES], v_factors[LANES];
        if (!measure_rows(k, KEY_LENGTH, scratch + p->scratch.key_steps + key, k_factors) ||
            !measure_rows(v, VALUE_LENGTH, scratch + p->scratch.value_steps + key, v_factors) ||
            has_outliers(v, scratch + p->scratch.value_steps + key))
            return false;
        float *pairs = scratch + p->scratch.key_pairs + key * key_pitch;
        for (int64_t i = 0; i < k.count; i++, pairs += key_pitch) {
            const float *row = k.first + i * k.stride;
            round_rows(row, k_factors[i], row + half, k_factors[i], half, pairs);
        }
        pairs = scratch + p->scratch.value_pairs + key / 2 * value_pitch;
        for (int64_t i = 0; i < v.count; i += 2, pairs += value_pitch) {
            int64_t next = at_most(i + 1, v.count - 1); /* a key without a partner takes itself */
            round_rows(v.first + i * v.stride, v_factors[i], v.first + next * v.stride,
                       v_factors[next], v.columns, pairs);
        }
    }
    return true;
}

typedef enum { CHUNK_UNSEEN, CHUNK_ROUNDED, CHUNK_EXTREME } ChunkState;

void PER_ISA(forget_rounded_keys)(const AttentionProblem *p, float *scratch) {
    memset(scratch + p->scratch.chunks, CHUNK_UNSEEN,
           (size_t)(p->keys + KEY_CHUNK - 1) / KEY_CHUNK);
}

bool PER_ISA(round_keys)(const AttentionProblem *p, const Head *head, KeyRange keys,
                         float *scratch) {
    uint8_t *states = (uint8_t *)(scratch + p->scratch.chunks);
    for (int64_t chunk = keys.first / KEY_CHUNK; chunk * KEY_CHUNK < keys.end; chunk++) {
        if (states[chunk] == CHUNK_UNSEEN)
            states[chunk] =
                round_chunk(p, head, chunk * KEY_CHUNK, scratch) ? CHUNK_ROUNDED : CHUNK_EXTREME;
        if (states[chunk] == CHUNK_EXTREME)
            return false;
    }
    return true;
}

/* The products. In these functions `vectors` and `dot` are constants. */

/* Adds the products of the pairs in `a` and in `b`, which is vector `v` of a row, at `from`. */
INLINE vu32 add_products(bool dot, vu32 sums, vi16 a, vi16 b, const float *from, int v) {
#ifdef VNNI
    if (dot)
        return v_dot_words(sums, a, b);
#endif
#ifdef VECTOR_AVX2
    if (v == NV - 1) { /* no register is left for it */
        vu32 products;
        __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                : "+x"(sums), "=&x"(products)
                : "x"(a), "m"(*(const vf32_unaligned *)from));
        return sums;
    }
#endif
    (void)dot, (void)from, (void)v;
    return v_add_word_products(sums, a, b);
}

/* The microkernel: row r of the tile is the sum over i of a[r][i * step] times row i of `b`. */
INLINE void multiply(QueryTile *tile, int vectors, bool dot, const float *const a[MR], int64_t step,
                     const float *b, int64_t count) {
    vu32 sums[MR][NV];
    EACH_ROW(r) EACH_VECTOR(v) sums[r][v] = (vu32){0};
    for (int64_t i = 0; i < count; i++, b += PITCH) {
        vi16 row[NV];
        EACH_VECTOR(v) row[v] = (vi16)v_load(b + v * LANES);
        EACH_ROW(r) {
            vi16 pair = (vi16)v_splat_quad(a[r] + i * step);
            EACH_VECTOR(v) {
                sums[r][v] = add_products(dot, sums[r][v], pair, row[v], b + v * LANES, v);
            }
        }
    }
    EACH_ROW(r) EACH_VECTOR(v) tile->at[r][v] = __builtin_convertvector((vi32)sums[r][v], vf32);
}

INLINE void score(const AttentionProblem *p, const QueryBlock *block, int vectors, bool dot,
                  KeyRange keys, vf32 peak[NV]) {
    const int64_t half = p->depth / 2, pitch = aligned_row(half);
    const float *queries = block->scratch + p->scratch.query_pairs;
    const float *pairs = block->scratch + p->scratch.key_pairs + keys.first * pitch;
    const float *steps = block->scratch + p->scratch.key_steps;
    float *scores = block->scores;
    for (int64_t key = keys.first; key < keys.end;
         key += MR, pairs += MR * pitch, scores += MR * PITCH) {
        const float *rows[MR];
        float key_steps[MR];
        if (key + MR <= keys.end) {
            EACH_ROW(r) rows[r] = pairs + r * pitch;
            memcpy(key_steps, steps + key, sizeof key_steps);
        } else { /* repeating the last key changes no peak */
            EACH_ROW(r) {
                int64_t row = at_most(r, keys.end - 1 - key);
                rows[r] = pairs + row * pitch;
                key_steps[r] = steps[key + row];
            }
        }
        QueryTile tile;
        multiply(&tile, vectors, dot, rows, 1, queries, half);
        EACH_VECTOR(v) {
            const vf32 query_steps = block->query_steps[v];
            vf32 highest = peak[v];
            EACH_ROW(r) {
                vf32 x = tile.at[r][v] * key_steps[r] * query_steps;
                highest = v_greater_of(x, highest);
                v_store(scores + r * PITCH + v * LANES, x);
            }
            peak[v] = highest;
        }
    }
}

/* Rounds the weights, each times its value's step, and gives their own steps. */
INLINE void round_weights(float *weights, int vectors, const float *value_steps, int64_t keys,
                          vf32 steps[NV]) {
    const int64_t pairs = (keys + 1) / 2;
    if (keys % 2)
        EACH_VECTOR(v) v_store(weights + keys * PITCH + v * LANES, (vf32){0});
    vf32 squares[2][NV], factors[NV];
    /* Not 0, so that no sum is denormal and no factor infinite. */
    EACH_VECTOR(v) squares[0][v] = squares[1][v] = v_splat(0x1p-126f);
    for (int64_t key = 0; key < keys; key += 2)
        UNROLL for (int i = 0; i < 2; i++) EACH_VECTOR(v) {
            float *at = weights + (key + i) * PITCH + v * LANES;
            vf32 x = v_load(at) * value_steps[key + i];
            squares[i][v] = v_fma(x, x, squares[i][v]);
            v_store(at, x);
        }
    EACH_VECTOR(v) {
        steps[v] = steps_of(squares[0][v] + squares[1][v], VALUE_LENGTH);
        factors[v] = 1.0f / steps[v];
    }
    for (int64_t pair = 0; pair < pairs; pair++)
        EACH_VECTOR(v) {
            const float *from = weights + 2 * pair * PITCH + v * LANES;
            v_store(weights + pair * PITCH + v * LANES,
                    round_pairs(v_load(from), factors[v], v_load(from + PITCH), factors[v]));
        }
}

INLINE void add_values(const AttentionProblem *p, const QueryBlock *block, int vectors, bool dot,
                       KeyRange keys, const vf32 decay[NV]) {
    CONTRACT(keys.first % 2 == 0 && p->width % MR == 0);
    const int64_t count = keys.end - keys.first, width = p->width, pitch = aligned_row(width);
    const float *pairs = block->scratch + p->scratch.value_pairs + keys.first / 2 * pitch;
    const bool follows = keys.first > block->any.first;
    float *const weights = block->scores, *sums = block->sums;
    vf32 steps[NV];
    round_weights(weights, vectors, block->scratch + p->scratch.value_steps + keys.first, count,
                  steps);
    for (int64_t column = 0; column < width; column += MR, sums += MR * PITCH) {
        const float *columns[MR];
        EACH_ROW(r) columns[r] = pairs + column + r;
        QueryTile tile;
        multiply(&tile, vectors, dot, columns, pitch, weights, (count + 1) / 2);
        EACH_VECTOR(v) EACH_ROW(r) tile.at[r][v] *= steps[v];
        if (follows)
            EACH_VECTOR(v) EACH_ROW(r) {
                tile.at[r][v] =
                    v_fma(v_load(sums + r * PITCH + v * LANES), decay[v], tile.at[r][v]);
            }
        EACH_ROW(r) EACH_VECTOR(v) v_store(sums + r * PITCH + v * LANES, tile.at[r][v]);
    }
}

/* These call `function` with constants for the block's vectors and for the instruction. */
_Static_assert(NV == 3, "each count of vectors has its case");
#define WITH_VECTORS(function, dot, ...)                                                           \
    (block->vectors == 1   ? function(p, block, 1, dot, __VA_ARGS__)                               \
     : block->vectors == 2 ? function(p, block, 2, dot, __VA_ARGS__)                               \
                           : function(p, block, 3, dot, __VA_ARGS__))
#define WITH_CONSTANTS(function, ...)                                                              \
    (p->products == PRODUCTS_INT16_DOT ? WITH_VECTORS(function, true, __VA_ARGS__)                 \
                                       : WITH_VECTORS(function, false, __VA_ARGS__))

void PER_ISA(score_int16)(const AttentionProblem *p, const QueryBlock *block, KeyRange keys,
                          vf32 peak[NV]) {
    WITH_CONSTANTS(score, keys, peak);
}

void PER_ISA(add_values_int16)(const AttentionProblem *p, const QueryBlock *block, KeyRange keys,
                               const vf32 decay[NV]) {
    WITH_CONSTANTS(add_values, keys, decay);
}
