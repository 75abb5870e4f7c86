/* A float32 matmul or convolution whose weights have 4, 8 or 16 bits. For a row or two they are
 * widened in registers, and for more rows into a slab that stays in cache. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/gemm/byte_windows.h"
#include "kernels/gemm/compact_rounded.h"

enum { COMPACT_FEW_ROWS = 2 };

/* Scales are applied to each block's sums. Zero points cannot be: that would cancel digits, and
 * turn an infinite input into NaN. */
INLINE void compact_row(const CompactProduct *p, const float *a, const uint8_t *w, float *out,
                        CompactFormat format) {
    const int fields = 32 / compact_bits(format.codes);
    const int64_t header = compact_header_bytes(format) * COMPACT_WIDTH;
    vf32 totals[COMPACT_VECTORS] = {0};
    for (int64_t start = 0; start < p->depth; start += p->block) {
        const uint8_t *block = w;
        prefetch_weights(w, header);
        w += header;
        vf32 sums[2][COMPACT_VECTORS] = {0}, zeros[COMPACT_VECTORS];
        UNROLL for (int v = 0; v < COMPACT_VECTORS; v++) {
            zeros[v] = widen_zero_points(block, v, format);
        }
        int64_t end = at_most(start + p->block, p->depth);
        for (int64_t k = start; k < end; k += fields, w += COMPACT_STEP_BYTES) {
            prefetch_weights(w, COMPACT_STEP_BYTES);
            UNROLL for (int i = 0; i < fields * COMPACT_VECTORS; i++) {
                int field = i / COMPACT_VECTORS, v = i % COMPACT_VECTORS;
                vf32 codes = widen_field(w, v, field, format.codes);
                if (format.zero_points)
                    codes -= zeros[v];
                sums[field % 2][v] = v_fma(v_splat(a[k + field]), codes, sums[field % 2][v]);
            }
        }
        UNROLL for (int v = 0; v < COMPACT_VECTORS; v++) {
            vf32 sum = sums[0][v] + sums[1][v];
            totals[v] = v_fma(sum, widen_scales(block, v, format), totals[v]);
        }
    }
    UNROLL for (int v = 0; v < COMPACT_VECTORS; v++) v_store(out + v * LANES, totals[v]);
}

/* A place in a panel. */
typedef struct {
    const uint8_t *next, *block;
    int64_t left_in_block;
} PanelCursor;

INLINE void widen_slab(const CompactProduct *p, PanelCursor *at, int64_t depth, float *slab,
                       CompactFormat format) {
    const int fields = 32 / compact_bits(format.codes);
    PanelCursor c = *at;
    for (int64_t k = 0; k < depth; k += fields, c.left_in_block -= fields) {
        if (c.left_in_block == 0)
            c = (PanelCursor){c.next + compact_header_bytes(format) * COMPACT_WIDTH, c.next,
                              p->block};
        UNROLL for (int v = 0; v < COMPACT_VECTORS; v++) {
            vf32 scale = widen_scales(c.block, v, format);
            vf32 zero = widen_zero_points(c.block, v, format);
            UNROLL for (int field = 0; field < fields; field++) {
                v_store(slab + (k + field) * COMPACT_WIDTH + v * LANES,
                        (widen_field(c.next, v, field, format.codes) - zero) * scale);
            }
        }
        c.next += COMPACT_STEP_BYTES;
    }
    *at = c;
}

typedef struct {
    const float *a, *slab;
    float *sums;
    int64_t a_stride, depth;
    bool first;
    uintptr_t ahead, enough; /* the weights to prefetch */
} SlabProduct;

INLINE void slab_tile(SlabProduct *s, int64_t row, int rows) {
    enum { LINES_PER_TILE = 24 };
    for (int i = 0; i < LINES_PER_TILE && s->ahead < s->enough; i++, s->ahead += 64)
        prefetch_far(s->ahead);
    TileSums sums;
    float *out = s->sums + row * COMPACT_WIDTH;
    if (s->first)
        tile_clear(&sums, rows, COMPACT_VECTORS);
    else
        tile_load(&sums, rows, COMPACT_VECTORS, out, COMPACT_WIDTH);
    tile_multiply(&sums, rows, COMPACT_VECTORS, s->a + row * s->a_stride, s->a_stride, s->slab,
                  COMPACT_WIDTH, s->depth);
    tile_store(&sums, rows, COMPACT_VECTORS, out, COMPACT_WIDTH);
}

SHARED void multiply_slab(SlabProduct s, int64_t rows) {
    const int tall = tile_rows_for(COMPACT_VECTORS);
    int64_t row = 0;
    for (; row + tall <= rows; row += tall)
        slab_tile(&s, row, tall);
    for (; row + 2 <= rows; row += 2)
        slab_tile(&s, row, 2);
    if (row < rows)
        slab_tile(&s, row, 1);
}

/* Some rows of A, ready to meet each panel. */
typedef struct {
    const float *a;
    int64_t stride, count;
    float *slab, *sums;
    void *groups; /* if the rows are rounded */
} CompactRows;

INLINE void slab_rows(const CompactProduct *p, CompactRows rows, const uint8_t *panel,
                      CompactFormat format) {
    PanelCursor at = {panel};
    for (int64_t k = 0; k < p->depth; k += COMPACT_SLAB_DEPTH) {
        int64_t depth = at_most(COMPACT_SLAB_DEPTH, p->depth - k);
        uintptr_t before = (uintptr_t)at.next;
        widen_slab(p, &at, depth, rows.slab, format);
        uintptr_t after = (uintptr_t)at.next;
        multiply_slab((SlabProduct){rows.a + k, rows.slab, rows.sums, rows.stride, depth, k == 0,
                                    after, after + (after - before)},
                      rows.count);
    }
}

INLINE CompactRows prepare_rows(const CompactProduct *p, Range range, float *scratch,
                                CompactFormat format) {
    CompactRows rows = {p->a + range.begin * p->a_stride, p->a_stride, range.end - range.begin,
                        scratch, scratch + COMPACT_SLAB_DEPTH * COMPACT_MAX_PANEL};
    float *next = rows.sums + rows.count * COMPACT_MAX_PANEL;
    if (p->slide) {
        copy_windows((Windows){p->slide, 4, p->slide->channels, 4 * p->depth}, p->a, range, next);
        rows.a = next, rows.stride = p->depth;
        next += rows.count * p->depth;
    }
    rows.groups = next;
    if (format.rounds_rows)
        round_rows(rows.a, rows.stride, rows.count, p->depth, rows.groups);
    return rows;
}

INLINE void compact_product(const CompactProduct *p, Epilogue *epilogue, const void *args,
                            const ingot_work *work, CompactFormat format) {
    int64_t panel_bytes = compact_column_bytes(p, format) * COMPACT_WIDTH;
    bool few = !format.rounds_rows && p->rows <= COMPACT_FEW_ROWS;
    ItemGrid grid = {parts_of(p->rows, COMPACT_ITEM_ROWS), parts_of(p->columns, COMPACT_WIDTH),
                     p->rows >= p->columns};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        Range all = scaled(part.rows, COMPACT_ITEM_ROWS, p->rows);
        int64_t height =
            few ? 1 : even_part(all.end - all.begin, p->block_rows, tile_rows_for(COMPACT_VECTORS));
        for (int64_t row = all.begin; row < all.end; row += height) {
            CompactRows rows = prepare_rows(p, (Range){row, at_most(row + height, all.end)},
                                            work->scratch, format);
            for (int64_t i = part.columns.begin; i < part.columns.end; i++) {
                const uint8_t *panel = (const uint8_t *)p->weights + i * panel_bytes;
                if (format.rounds_rows)
                    rounded_rows(p, rows.groups, rows.count, panel, rows.sums, format);
                else if (few)
                    compact_row(p, rows.a, panel, rows.sums, format);
                else
                    slab_rows(p, rows, panel, format);
                int64_t column = i * COMPACT_WIDTH;
                epilogue(args, (Block){rows.sums, COMPACT_WIDTH, row, rows.count, column,
                                       at_most(COMPACT_WIDTH, p->columns - column)});
            }
        }
    }
}
