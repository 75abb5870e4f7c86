/* One float32 row times a panel. A single row gives a tile too few sums to hide the latency of an
 * addition, so the depths are dealt among several, which are added up at the end. */
#pragma once

#include "kernels/simd/tile.h"

#include <stdbool.h>

enum { GEMV_PREFETCH_BYTES = 2048 };

/* Sets the tile's first row. With `streams`, each sum takes a stretch of the depth, and prefetches
 * it: most CPUs fetch several streams from memory faster than one. `vectors` and `streams` must be
 * constants. */
INLINE void gemv_panel(Tile *tile, const float *a, const float *b, int64_t depth, int vectors,
                       bool streams) {
    const int parts = vectors == 1 ? 8 : streams || vectors == 2 ? 4 : 2;
    const int64_t length = (int64_t)((uint64_t)depth / (unsigned)parts), width = vectors * LANES;
    tile_clear(tile, parts, vectors);
    /* Near its end, a part prefetches the start of the same part of the next panel. */
    const int64_t turn = length - GEMV_PREFETCH_BYTES / (vectors * (int64_t)sizeof(vf32));
    for (int64_t step = 0; step < length; step++) {
        uintptr_t ahead = GEMV_PREFETCH_BYTES +
                          (step < turn ? 0 : (uintptr_t)((depth - length) * width) * sizeof(float));
        FOR_EACH_SUM (i, v, parts, vectors) {
            const int64_t k = streams ? i * length + step : step * parts + i;
            const float *from = b + k * width + v * LANES;
            if (streams && v * LANES % 16 == 0)
                prefetch_to_l1((uintptr_t)from + ahead);
            tile->at[i][v] = v_fma(v_splat(a[k]), v_load(from), tile->at[i][v]);
        }
    }
    for (int64_t k = parts * length; k < depth; k++)
        FOR_EACH_VECTOR (v, vectors)
            tile->at[0][v] =
                v_fma(v_splat(a[k]), v_load(b + k * width + v * LANES), tile->at[0][v]);
    UNROLL for (int half = parts / 2; half > 0; half /= 2) {
        FOR_EACH_SUM (i, v, half, vectors)
            tile->at[i][v] += tile->at[i + half][v];
    }
}
