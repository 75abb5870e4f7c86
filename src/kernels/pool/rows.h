/* Combining rows of floats, as both ways of pooling do. `is_max` and `vectors` are constants. */
#pragma once

#include "kernels/library/linked.h"
#include "kernels/pool/pool.h"

enum { LAST = POOL_AXES - 1, MOST_VECTORS = 4 /* in flight, to hide the latency of combining */ };

/* A window on only the last two axes saves two loops, except in the runtime, which is to be small.
 */
INLINE bool takes_all_loops(const PoolProblem *p) {
    return !IS_LINKED(L_POOL) || p->axes[0].taps > 1 || p->axes[1].taps > 1;
}

/* v_max tests its first operand for NaN, so in this order no test waits for the results so far. */
INLINE vf32 combine(bool is_max, vf32 so_far, vf32 value) {
    return is_max ? v_max(value, so_far) : so_far + value;
}

/* The value that changes no result. */
INLINE vf32 neutral(bool is_max) {
    return v_splat(is_max ? -__builtin_inff() : 0);
}

/* Rows of floats on a grid. No count is 0. */
typedef struct {
    const float *first;
    int64_t counts[POOL_AXES], steps[POOL_AXES];
} Taps;

/* Those of a window along one row. */
typedef struct {
    int64_t taps, step;
} RowWindow;

INLINE Taps taps_along(const float *first, RowWindow window) {
    return (Taps){first, {1, 1, 1, window.taps}, {0, 0, 0, window.step}};
}

/* The floats between neighbouring taps of the image. */
INLINE void find_tap_steps(const PoolProblem *p, int64_t steps[POOL_AXES]) {
    int64_t step = p->channels;
    UNROLL for (int i = LAST; i >= 0; i--) {
        steps[i] = at_most(p->axes[i].dilation, p->axes[i].size) * step;
        step *= p->axes[i].size;
    }
}

/* Combines `vectors` vectors of each tap, from float `at`. The last has `count` lanes. */
INLINE void combine_vectors(bool is_max, Taps taps, int64_t at, int vectors, int64_t count,
                            vf32 *results) {
    const float *first = taps.first + at;
    UNROLL for (int v = 0; v < vectors; v++) {
        results[v] = v_load_part(first + v * LANES, v == vectors - 1 ? count : LANES);
    }
    const int64_t *counts = taps.counts, *steps = taps.steps;
    for (int64_t i = 0, tap = 1; i < counts[0]; i++)
        for (int64_t j = 0; j < counts[1]; j++)
            for (int64_t k = 0; k < counts[2]; k++, tap = 0) {
                const float *line = first + i * steps[0] + j * steps[1] + k * steps[2];
                for (; tap < counts[3]; tap++)
                    UNROLL for (int v = 0; v < vectors; v++) {
                        vf32 value = v_load_part(line + tap * steps[3] + v * LANES,
                                                 v == vectors - 1 ? count : LANES);
                        results[v] = combine(is_max, results[v], value);
                    }
            }
}

/* Where results go: `count` rows of them, for which the taps move on by `step` each time. They are
 * multiplied by the `factors`, if any, which have room for whole vectors, or else by a `factor`
 * that is not 0. */
typedef struct {
    float *first;
    int64_t count, step, pitch;
    const float *factors;
    float factor;
} Rows;

INLINE void store_vectors(bool is_max, Taps taps, int64_t at, int vectors, int64_t count, Rows to) {
    for (int64_t r = 0; r < to.count; r++, taps.first += to.step, to.first += to.pitch) {
        vf32 results[MOST_VECTORS];
        combine_vectors(is_max, taps, at, vectors, count, results);
        UNROLL for (int v = 0; v < vectors; v++) {
            if (to.factors)
                results[v] *= v_load(to.factors + at + v * LANES);
            else if (to.factor != 0)
                results[v] *= to.factor;
            v_store_part(to.first + at + v * LANES, results[v], v == vectors - 1 ? count : LANES);
        }
    }
}

/* Combines `length` floats of each tap, and touches no others. A lone row may be the first tap. */
INLINE void combine_rows(bool is_max, Taps taps, int64_t length, Rows to) {
    int64_t at = 0;
    for (; at + MOST_VECTORS * LANES <= length; at += MOST_VECTORS * LANES)
        store_vectors(is_max, taps, at, MOST_VECTORS, LANES, to);
    _Static_assert(MOST_VECTORS == 4, "each count of vectors has its case");
    const int64_t count = ((length - 1) & (LANES - 1)) + 1;
    switch ((length - at + LANES - 1) / LANES) {
    case 1: store_vectors(is_max, taps, at, 1, count, to); break;
    case 2: store_vectors(is_max, taps, at, 2, count, to); break;
    case 3: store_vectors(is_max, taps, at, 3, count, to); break;
    case 4: store_vectors(is_max, taps, at, 4, count, to); break;
    default: break;
    }
}

/* This also overwrites the rest of the last vector. */
INLINE void fill(float *to, int64_t length, vf32 value) {
    for (int64_t at = 0; at < length; at += LANES) {
        v_store(to + at, value);
        __asm__ volatile(""); /* or the compiler would call memset, for a vector or two */
    }
}
