/* A register tile: the sums of a few rows by a few vectors of columns. In the functions on one,
 * `rows` and `vectors` must be constants. */
#pragma once

#include "kernels/simd/hints.h"

/* Each row takes a general register for its address, which allows no more than 8. A file that
 * spends fewer may set a higher limit. */
#ifndef TILE_MAX_ROWS
#define TILE_MAX_ROWS 8
#endif
enum { TILE_MAX_VECTORS = VECTOR_REGISTERS / 8 };

/* Integer sums lie here too, as their bits. */
typedef struct {
    vf32 at[TILE_MAX_ROWS][TILE_MAX_VECTORS];
} Tile;

/* MR: the most rows whose sums fit in registers beside a row of B and an element of A. */
#ifdef __aarch64__ /* it multiplies by a lane, so compilers load an element of every row first */
#define ROWS_THAT_FIT(vectors) ((VECTOR_REGISTERS - (vectors)) / ((vectors) + 1))
#else
#define ROWS_THAT_FIT(vectors) ((VECTOR_REGISTERS - (vectors)-1) / (vectors))
#endif
#define TILE_ROWS(vectors)                                                                         \
    (ROWS_THAT_FIT(vectors) < TILE_MAX_ROWS ? ROWS_THAT_FIT(vectors) : TILE_MAX_ROWS)

/* Clang keeps sums in registers reliably only if it can unroll before inlining, so its loops have
 * fixed bounds. Those would take gcc much longer to compile. */
#ifdef __clang__
#define FOR_UP_TO(i, count, limit) UNROLL for (int i = 0; i < (limit); i++) if (i < (count))
#else
#define FOR_UP_TO(i, count, limit) UNROLL for (int i = 0; i < (count); i++)
#endif
#define FOR_EACH_ROW(r, rows) FOR_UP_TO (r, rows, TILE_MAX_ROWS)
#define FOR_EACH_VECTOR(v, vectors) FOR_UP_TO (v, vectors, TILE_MAX_VECTORS)
#define FOR_EACH_SUM(r, v, rows, vectors)                                                          \
    FOR_EACH_ROW (r, rows)                                                                         \
        FOR_EACH_VECTOR (v, vectors)

INLINE void tile_clear(Tile *tile, int rows, int vectors) {
    FOR_EACH_SUM (r, v, rows, vectors)
        tile->at[r][v] = (vf32){0};
}

INLINE void tile_load(Tile *tile, int rows, int vectors, const float *from, int64_t stride) {
    FOR_EACH_SUM (r, v, rows, vectors)
        tile->at[r][v] = v_load(from + r * stride + v * LANES);
}

INLINE void tile_store(const Tile *tile, int rows, int vectors, float *to, int64_t stride) {
    FOR_EACH_SUM (r, v, rows, vectors)
        v_store(to + r * stride + v * LANES, tile->at[r][v]);
}
