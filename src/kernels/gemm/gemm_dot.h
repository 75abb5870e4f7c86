/* Dot products with vectors along the depth, for a B whose columns are contiguous. They serve where
 * the register tile would waste its lanes on a few columns, or packing would not pay for a few
 * rows. */
#pragma once

#include "kernels/gemm/gemm_panel.h"

enum { DOTS = 4 }; /* at once */

/* Sums pairs of lanes `distance` apart: those of `a` into the lower lane, and of `b` the upper. */
INLINE vf32 merge_sums(vf32 a, vf32 b, int distance) {
    vi32 upper = (v_lane_numbers() & distance) != 0;
    return v_select(upper, b, a) + v_swap_lanes(v_select(upper, a, b), distance);
}

/* Lane i of the result is the sum of all lanes of sums[i]. */
INLINE vf32 fold_dots(const vf32 sums[DOTS]) {
    vf32 x = merge_sums(merge_sums(sums[0], sums[1], 1), merge_sums(sums[2], sums[3], 1), 2);
    if (LANES > 4)
        x += v_swap_lanes(x, 4);
    if (LANES > 8)
        x += v_swap_lanes(x, LANES / 2);
    return x;
}

INLINE void add_dots(vf32 sums[DOTS], const float *one, const float *const many[DOTS],
                     int64_t depth) {
    int64_t k = 0;
    for (; k + LANES <= depth; k += LANES) {
        vf32 x = v_load(one + k);
        UNROLL for (int i = 0; i < DOTS; i++) {
            sums[i] = v_fma(x, v_load(many[i] + k), sums[i]);
        }
    }
    if (k < depth) {
        vf32 x = v_load_part(one + k, depth - k);
        UNROLL for (int i = 0; i < DOTS; i++) {
            sums[i] = v_fma(x, v_load_part(many[i] + k, depth - k), sums[i]);
        }
    }
}

/* DOTS rows by one column, or one row by DOTS columns. The last repeats if there are fewer. */
INLINE vf32 dots_at(const Tile *tile, bool down, int64_t row, int64_t column, int64_t last) {
    vf32 sums[DOTS] = {0};
    for (int64_t s = 0; s < tile->segments; s++) {
        const float *const *a = tile->a + s * tile->a_pitch;
        const float *b = tile->b + s * tile->depth, *many[DOTS];
        UNROLL for (int i = 0; i < DOTS; i++) {
            many[i] = down ? a[at_most(row + i, last)] + tile->a_offset
                           : b + at_most(column + i, last) * tile->b_stride;
        }
        add_dots(sums, down ? b + column * tile->b_stride : a[row] + tile->a_offset, many,
                 tile->depth);
    }
    return fold_dots(sums);
}

/* Here `b_stride` is between columns. A row of `c` has a vector to spare. */
SHARED void dot_block(const Tile *tile, int64_t rows, int64_t columns) {
    if (columns < DOTS) {
        for (int64_t row = 0; row < rows; row += DOTS)
            for (int64_t n = 0; n < columns; n++) {
                vf32 dots = dots_at(tile, true, row, n, rows - 1);
                UNROLL for (int i = 0; i < DOTS; i++) {
                    tile->c[at_most(row + DOTS - 1 - i, rows - 1) * tile->c_stride + n] =
                        dots[DOTS - 1 - i];
                }
            }
        return;
    }
    for (int64_t n = 0; n < columns; n += DOTS)
        for (int64_t row = 0; row < rows; row++)
            v_store(tile->c + row * tile->c_stride + n, dots_at(tile, false, row, n, columns - 1));
}
