/* The register tile of every matrix product: a few rows of A times a few vectors of B's columns.
 *
 * Each sum runs through the depth in order, so no choice of tiles or blocks changes a bit. */
#pragma once

#include "kernels/simd/vector.h"

#include <stdbool.h>

#if LANES == 16 || defined(__aarch64__)
enum { TILE_REGISTERS = 32, TILE_MAX_VECTORS = 4 };
#else
enum { TILE_REGISTERS = 16, TILE_MAX_VECTORS = 2 };
#endif
#ifdef __clang__
enum { TILE_MAX_ROWS = 8 }; /* with one more, it spills */
#else
enum { TILE_MAX_ROWS = 9 };
#endif
enum { TILE_MAX_POINTERS = 8 }; /* rows that lie anywhere take a general register each */

/* The most rows whose sums fit in registers beside a row of B and an element of A. */
INLINE int rows_in_registers(int vectors) {
#ifdef __aarch64__ /* it multiplies by a lane, and compilers load all rows' elements first */
    return (TILE_REGISTERS - vectors) / (vectors + 1);
#else
    return (TILE_REGISTERS - vectors - 1) / vectors;
#endif
}

INLINE int tile_rows_for(int vectors) {
    int rows = rows_in_registers(vectors);
    return rows < TILE_MAX_POINTERS ? rows : TILE_MAX_POINTERS;
}

/* In the functions on these, `rows` and `vectors` must be constants. */
typedef struct {
    vf32 at[TILE_MAX_ROWS][TILE_MAX_VECTORS];
} TileSums;

/* Clang keeps sums in registers reliably only if it can unroll before inlining, so its loops have
 * fixed bounds. Those would take gcc much longer to compile. */
#ifdef __clang__
#define TILE_BOUND(count, limit) (limit)
#else
#define TILE_BOUND(count, limit) (count)
#endif
#define FOR_EACH_SUM(r, v, rows, vectors)                                                          \
    UNROLL for (int r = 0; r < TILE_BOUND(rows, TILE_MAX_ROWS); r++)                               \
        UNROLL for (int v = 0; v < TILE_BOUND(vectors, TILE_MAX_VECTORS);                          \
                    v++) if (r < (rows) && v < (vectors))

INLINE void tile_clear(TileSums *sums, int rows, int vectors) {
    FOR_EACH_SUM (r, v, rows, vectors)
        sums->at[r][v] = (vf32){0};
}

INLINE void tile_load(TileSums *sums, int rows, int vectors, const float *c, int64_t stride) {
    FOR_EACH_SUM (r, v, rows, vectors)
        sums->at[r][v] = v_load(c + r * stride + v * LANES);
}

INLINE void tile_store(const TileSums *sums, int rows, int vectors, float *c, int64_t stride) {
    FOR_EACH_SUM (r, v, rows, vectors)
        v_store(c + r * stride + v * LANES, sums->at[r][v]);
}

/* Adds a[r][k] times the row at `b` to each row r. */
INLINE void tile_step(TileSums *sums, int rows, int vectors, const float *const *a, int64_t k,
                      const float *b) {
    FOR_EACH_SUM (r, v, rows, vectors)
        sums->at[r][v] = v_fma(v_splat(a[r][k]), v_load(b + v * LANES), sums->at[r][v]);
}

/* The same for rows of A that are a constant `stride` apart, which one register then addresses. */
INLINE void tile_step_strided(TileSums *sums, int rows, int vectors, const float *a, int64_t stride,
                              const float *b) {
    FOR_EACH_SUM (r, v, rows, vectors)
        sums->at[r][v] = v_fma(v_splat(a[r * stride]), v_load(b + v * LANES), sums->at[r][v]);
}

/* Adds A [rows, depth] times B [depth, vectors * LANES]. Strides are between rows. */
INLINE void tile_multiply(TileSums *sums, int rows, int vectors, const float *a, int64_t a_stride,
                          const float *b, int64_t b_stride, int64_t depth) {
    const float *a_rows[TILE_MAX_ROWS];
    UNROLL for (int r = 0; r < rows; r++) {
        a_rows[r] = a + r * a_stride;
    }
    for (int64_t k = 0; k < depth; k++, b += b_stride)
        tile_step(sums, rows, vectors, a_rows, k, b);
}
