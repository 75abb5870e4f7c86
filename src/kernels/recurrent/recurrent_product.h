/* The product of hidden states and recurrent weights. Each sum runs through the depth in order, so
 * it does not matter which sequences share a tile. */
#pragma once

#include "kernels/gemm/gemm_tile.h"
#include "kernels/recurrent/recurrent_problem.h"

/* out [rows, columns] = states [rows, depth] times weights [depth, columns]. */
typedef struct {
    const float *states, *weights;
    float *out;
    int64_t depth, columns;
    int64_t stride;                   /* between rows of `states` and of `out` */
    int64_t weight_row, weight_strip; /* strides; a strip is one vector wide */
    bool packed;
} StateProduct;

/* The last of the strips has `count` columns. */
INLINE void product_tile(const StateProduct *p, int64_t row, int rows, int64_t strip, int strips,
                         int64_t count) {
    vf32 sums[8][8], weights[8];
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int s = 0; s < strips; s++) sums[r][s] =
        (vf32){0};
    const float *from = p->weights + strip * p->weight_strip, *states = p->states + row * p->stride;
    for (int64_t k = 0; k < p->depth; k++, from += p->weight_row) {
        UNROLL for (int s = 0; s < strips; s++) weights[s] =
            v_load_part(from + s * p->weight_strip, s == strips - 1 ? count : LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            vf32 state = v_splat(states[r * p->stride + k]);
            UNROLL for (int s = 0; s < strips; s++) sums[r][s] =
                v_fma(state, weights[s], sums[r][s]);
        }
    }
    UNROLL for (int r = 0; r < rows; r++) UNROLL for (int s = 0; s < strips; s++)
        v_store(p->out + (row + r) * p->stride + (strip + s) * LANES, sums[r][s]);
}

/* A multiple of every tile's width. Its weights stay in cache while the rows take turns. */
enum { PANEL_STRIPS = 24 };

INLINE void product_rows(const StateProduct *p, int64_t row, int rows, int64_t panel, int strips,
                         bool backwards) {
    int64_t whole = (p->columns + (p->packed ? LANES - 1 : 0)) / LANES,
            first = panel * PANEL_STRIPS;
    int64_t tiles = at_most(PANEL_STRIPS, whole - first) / strips;
    for (int64_t i = 0; i < tiles; i++)
        product_tile(p, row, rows, first + (backwards ? tiles - 1 - i : i) * strips, strips, LANES);
    if ((first + PANEL_STRIPS) * LANES < p->columns)
        return;
    int rest = (int)(whole % strips);
    if (p->packed && rest)
        product_tile(p, row, rows, whole - rest, rest, LANES);
    for (int64_t s = whole - rest; !p->packed && s * LANES < p->columns; s++)
        product_tile(p, row, rows, s, 1, lanes_from(s * LANES, p->columns));
}

/* Going `backwards` on every other step starts with the weights that are still in cache.
 * The rows are a run of whole work items out of `batch`, which rules out some tiles. */
INLINE void state_product(const StateProduct *p, int64_t rows, int64_t batch, bool backwards) {
    int64_t panels = (p->columns + PANEL_STRIPS * LANES - 1) / (PANEL_STRIPS * LANES);
    for (int64_t i = 0; i < panels; i++) {
        int64_t panel = backwards ? panels - 1 - i : i, row = 0;
        for (; TILE_REGISTERS == 32 && batch >= 8 && row + 8 <= rows; row += 8)
            product_rows(p, row, 8, panel, 3, backwards);
        for (; batch >= 4 && row + 4 <= rows; row += 4)
            product_rows(p, row, 4, panel, TILE_REGISTERS == 32 ? 4 : 3, backwards);
        if (batch % 4 >= 2 && rows % 4 >= 2)
            product_rows(p, row, 2, panel, 4, backwards);
        if (batch % 2 && rows % 2)
            product_rows(p, rows - 1, 1, panel, 8, backwards);
    }
}
