/* What the products that are compiled into their layer share. With constant strides a tile needs
 * no setting up, and the epilogue takes its sums from their registers. The sums are those of
 * gemm.h, bit for bit, and there are as many work items. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/gemm/gemm_panel.h"

/* All but `rows` and the pointers must be constants. */
typedef struct {
    int64_t rows, columns, depth, a_stride;
    const float *a, *packed;
} FixedProduct;

INLINE int fixed_vectors(FixedProduct p) {
    return panel_vectors(p.columns, LANES, TILE_REGISTERS);
}

INLINE ItemGrid fixed_grid(FixedProduct p, bool by_rows) {
    return (ItemGrid){count_bands(p.rows, PRODUCT_ITEM_ROWS),
                      parts_of(p.columns, fixed_vectors(p) * LANES), by_rows};
}

/* Whether a panel has the full width. It is a constant wherever it can be. */
INLINE bool is_whole_panel(FixedProduct p, int64_t panel) {
    const int64_t width = fixed_vectors(p) * LANES;
    return p.columns >= width && (panel < p.columns / width || p.columns % width == 0);
}

/* Hands over the rows within `wanted` of a tile that starts at row `first`. */
INLINE void finish_tile(const TileSums *sums, Sink sink, int height, int64_t first, Range wanted,
                        int64_t column, int64_t columns) {
    FOR_EACH_SUM (r, v, height, parts_of(columns, LANES))
        if (__builtin_expect(r >= wanted.begin && r < wanted.end, 1))
            finish_vector(sink, sums->at[r][v], first + r, column + v * LANES,
                          at_most(columns - v * LANES, LANES));
}
