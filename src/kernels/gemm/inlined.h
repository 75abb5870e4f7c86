/* Float32 products of a few rows, for generated code. There the sizes are constants, and a small
 * layer costs no more than its arithmetic. These read the panels of microkernels/f32_simd.c and
 * f32_dots_simd.c. */
#pragma once

#include "kernels/epilogue/epilogue.h"
#include "kernels/gemm/dots.h"
#include "kernels/gemm/gemv.h"

/* One that the C compiler inlines. `args` is the step's argument block. */
typedef void Epilogue(const void *args, Block block);

typedef struct {
    const float *a, *b;
    int64_t rows, a_stride, depth, columns, nr;
} SmallProduct;

INLINE void multiply_panel(SmallProduct p, int64_t column, int64_t columns, Epilogue *epilogue,
                           const void *args) {
    const int rows = (int)p.rows, vectors = (int)((columns + LANES - 1) / LANES);
    const float *b = p.b + column * p.depth;
    Tile tile, sums;
    if (rows == 1) {
        gemv_panel(&tile, p.a, b, p.depth, vectors, false);
    } else {
        tile_clear(&tile, rows, vectors);
        for (int64_t k = 0; k < p.depth; k++, b += vectors * LANES)
            FOR_EACH_SUM (r, v, rows, vectors)
                tile.at[r][v] =
                    v_fma(v_splat(p.a[r * p.a_stride + k]), v_load(b + v * LANES), tile.at[r][v]);
    }
    tile_store(&tile, rows, vectors, (float *)&sums, p.nr);
    epilogue(args, (Block){&sums, p.nr, 0, rows, column, columns});
}

INLINE void rows_by_panels(SmallProduct p, Epilogue *epilogue, const void *args) {
    const int64_t rest = p.columns % p.nr;
    for (int64_t n = 0; n < p.columns - rest; n += p.nr)
        multiply_panel(p, n, p.nr, epilogue, args);
    if (rest)
        multiply_panel(p, p.columns - rest, rest, epilogue, args);
}

/* There are no more than DOTS columns. */
INLINE void rows_by_dots(SmallProduct p, Epilogue *epilogue, const void *args) {
    const float *many[DOTS];
    UNROLL for (int i = 0; i < DOTS; i++) {
        many[i] = p.b + at_most(i, p.columns - 1) * p.depth;
    }
    for (int64_t row = 0; row < p.rows; row++) {
        vf32 sums[DOTS] = {0};
        add_dots(sums, p.a + row * p.a_stride, many, p.depth, false);
        vf32 dots = p.columns == 1 ? v_splat(v_fold(sums[0], v_add)) : fold_dots(sums);
        epilogue(args, (Block){&dots, p.nr, row, 1, 0, p.columns});
    }
}
