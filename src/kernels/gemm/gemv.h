/* One float32 row times a panel. A single row gives a tile too few sums to hide the latency of an
 * addition, so the depths are dealt among several, which are added up at the end. */
#pragma once

#include "kernels/epilogue/epilogue.h"
#include "kernels/gemm/dots.h"
#include "kernels/simd/tile.h"

#include <stdbool.h>

enum { GEMV_PREFETCH_BYTES = 2048 };

/* With `streams`, each sum takes a stretch of the depth, and prefetches it: most CPUs fetch several
 * streams from memory faster than one. `vectors` and `streams` must be constants. */
INLINE void gemv_panel(const float *a, const float *b, int64_t depth, int vectors, bool streams,
                       float *out) {
    const int parts = vectors == 1 ? 8 : streams || vectors == 2 ? 4 : 2;
    const int64_t length = (int64_t)((uint64_t)depth / (unsigned)parts), width = vectors * LANES;
    Tile tile;
    tile_clear(&tile, parts, vectors);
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
            tile.at[i][v] = v_fma(v_splat(a[k]), v_load(from), tile.at[i][v]);
        }
    }
    for (int64_t k = parts * length; k < depth; k++)
        FOR_EACH_VECTOR (v, vectors)
            tile.at[0][v] = v_fma(v_splat(a[k]), v_load(b + k * width + v * LANES), tile.at[0][v]);
    UNROLL for (int half = parts / 2; half > 0; half /= 2) {
        FOR_EACH_SUM (i, v, half, vectors)
            tile.at[i][v] += tile.at[i + half][v];
    }
    tile_store(&tile, 1, vectors, out, 0);
}

/* For generated code, where the sizes are constants and a small layer then costs no more than its
 * arithmetic. These read the panels of microkernels/f32_simd.c and f32_dots_simd.c. */

/* An epilogue that the C compiler inlines. `args` is the step's argument block. */
typedef void Epilogue(const void *args, Block block);

INLINE void row_by_panels(const float *a, const float *b, int64_t depth, int64_t columns,
                          int64_t nr, Epilogue *epilogue, const void *args) {
    vf32 sums[TILE_MAX_VECTORS];
    const int64_t rest = columns % nr, last_vectors = (rest + LANES - 1) / LANES;
    for (int64_t n = 0; n < columns - rest; n += nr, b += nr * depth) {
        gemv_panel(a, b, depth, (int)(nr / LANES), false, (float *)sums);
        epilogue(args, (Block){sums, nr, 0, 1, n, nr});
    }
    if (rest) {
        gemv_panel(a, b, depth, (int)last_vectors, false, (float *)sums);
        epilogue(args, (Block){sums, nr, 0, 1, columns - rest, rest});
    }
}

/* There are no more than DOTS columns. */
INLINE void row_by_dots(const float *a, const float *b, int64_t depth, int64_t columns, int64_t nr,
                        Epilogue *epilogue, const void *args) {
    const float *many[DOTS];
    UNROLL for (int i = 0; i < DOTS; i++) {
        many[i] = b + at_most(i, columns - 1) * depth;
    }
    vf32 sums[DOTS] = {0};
    add_dots(sums, a, many, depth, false);
    vf32 dots = columns == 1 ? v_splat(v_fold(sums[0], v_add)) : fold_dots(sums);
    epilogue(args, (Block){&dots, nr, 0, 1, 0, columns});
}
