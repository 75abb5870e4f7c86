/* The functions behind kernels/irregular.h. */
#pragma once

#include "kernels/irregular.h"
#include "kernels/operands.h"

TilingFunction tile_top_k, tile_unique, tile_true_positions, tile_suppress, tile_cumulate,
    tile_scatter, tile_determinant, tile_fourier_table, tile_fourier, tile_region_pool,
    tile_linear_attention;
ingot_kernel run_top_k, run_unique, run_true_positions, run_suppress, run_cumulate, run_scatter,
    run_determinant, run_fourier_table, run_fourier, run_region_pool, run_linear_attention;

/* What one step of a scalar loop costs, in the unit of ingot_tiling.cost. */
enum { SCALAR_STEP_COST = 16 };

static inline bool is_real(DType dtype) {
    return dtype == INGOT_FLOAT || dtype == INGOT_DOUBLE;
}

/* y += factor * x. Blocks of a fixed length become vector instructions. */
static inline void add_scaled(float *restrict y, const float *restrict x, float factor,
                              int64_t count) {
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int j = 0; j < 8; j++)
            y[i + j] += factor * x[i + j];
    for (; i < count; i++)
        y[i] += factor * x[i];
}
