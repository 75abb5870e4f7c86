/* Matrix products, and convolutions as products. Work items are small, and a thread joins its own
 * into rectangles of the output, which it cuts into blocks. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/gemm/gemm_block.h"

INLINE void locate_rows(const ProductRun *run, Range rows) {
    const Product *p = run->product;
    if (p->segments * p->segment_depth == 0)
        return;
    if (p->slide)
        slide_segments(p->slide, p->joined, run->a, rows, run->segments);
    else
        for (int64_t row = rows.begin; row < rows.end; row++)
            run->segments.starts[row - rows.begin] = run->a + row * p->a_stride;
}

/* Here `panels` counts through all groups. */
INLINE void run_rectangle(const ProductRun *run, BlockFunction *run_block, Range rows,
                          Range panels) {
    int64_t per_group = run->panels.count;
    int64_t height = even_part(rows.end - rows.begin, blocking.rows, run->panels.tile_rows);
    int64_t step = at_most(panels.end - panels.begin, per_group);
    if (!run->whole_rows)
        step = even_part(step, (uint32_t)blocking.columns / (uint32_t)run->panels.width, 1);
    int64_t first_group = panels.begin < per_group ? 0 : panels.begin / per_group;
    for (int64_t row = rows.begin; row < rows.end; row += height) {
        ProductBlock block = {.rows = {row, at_most(row + height, rows.end)}, .group = first_group};
        locate_rows(run, block.rows);
        for (int64_t panel = panels.begin; panel < panels.end;) {
            int64_t base = block.group * per_group;
            int64_t end = at_most(at_most(panel + step, panels.end), base + per_group);
            block.panels = (Range){panel - base, end - base};
            bool wraps = end == panels.end && block.rows.end < rows.end;
            block.next_panel = (wraps ? panels.begin : end) - base;
            run_block(run, &block);
            block.group += end == base + per_group;
            panel = end;
        }
    }
}

INLINE void select_matrix(ProductRun *run, int64_t index) {
    const Product *p = run->product;
    run->first_row = index * p->rows;
    run->a = p->a;
    run->b = p->b.data;
    for (int i = p->batch_rank - 1; index > 0; index /= p->batch[i--].size) {
        run->a += index % p->batch[i].size * p->batch[i].a_stride;
        run->b += index % p->batch[i].size * p->batch[i].b_stride;
    }
}

/* Lays out the scratch memory that product.h describes. */
INLINE void claim_scratch(ProductRun *run, void *scratch) {
    const Product *p = run->product;
    int64_t rows = at_most(p->rows, PRODUCT_BLOCK_ROWS);
    run->sums = scratch;
    run->strip = run->sums + rows * PRODUCT_BLOCK_COLUMNS;
    run->segments.starts = (const float **)(run->strip + (p->packed ? 0 : PRODUCT_STRIP_FLOATS));
    if (p->slide) {
        float *zeros = (float *)(run->segments.starts + rows * p->segments);
        __builtin_memset(zeros, 0, (size_t)(p->groups * p->segment_depth) * sizeof(float));
        run->segments.zeros = zeros;
        run->segments.patches = zeros + p->groups * p->segment_depth;
    }
}

SHARED void run_items(ProductRun *run, BlockFunction *run_block, const ingot_work *work) {
    const Product *p = run->product;
    claim_scratch(run, work->scratch);
    ItemGrid grid = {count_bands(p->rows, PRODUCT_ITEM_ROWS), p->groups * run->panels.count,
                     .by_rows = p->rows >= p->columns * p->segments};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        select_matrix(run, part.grid);
        run_rectangle(run, run_block, rows_of_bands(part.rows, grid.rows, p->rows), part.columns);
    }
}

enum { RESIDENT_MAX_COLUMNS = 2048 }; /* so that a row of tiles fits in the scratch memory */

INLINE bool suits_residence(const Product *p) {
    return p->packed && p->groups == 1 && p->rows >= PRODUCT_BLOCK_ROWS &&
           p->columns <= RESIDENT_MAX_COLUMNS &&
           p->segments * p->segment_depth * p->columns <= blocking.resident_floats;
}

INLINE BlockFunction *block_function(const Product *p, bool dots) {
    if (p->segments * p->segment_depth == 0)
        return block_of_zeros;
    if (dots)
        return block_by_dots;
    if (p->packed && p->rows <= STREAM_MAX_ROWS && (p->segments == 1 || p->segment_depth >= 32))
        return block_streaming;
    return suits_residence(p) ? block_resident : block_by_tiles;
}

/* There is a work item for each matrix, band of rows, group and panel. `dots` needs a B
 * with a depth stride of 1. */
INLINE void product(const Product *p, bool dots, Sink sink, const ingot_work *work) {
    ProductRun run = {.product = p,
                      .panels = panels_of(p->columns, p->panel_vectors),
                      .sink = sink,
                      .whole_rows = suits_residence(p)};
    if (dots) /* or they would be compiled */
        run.panels.tile = run.panels.last_tile = NULL;
    run_items(&run, block_function(p, dots), work);
}

/* For a B that is not packed. */
INLINE bool suits_dots(const Product *p) {
    return p->b.depth_stride == 1 && (is_narrow(p->columns, p->segment_depth, LANES) ||
                                      (p->rows <= DOTS && p->segment_depth >= 2 * LANES));
}
