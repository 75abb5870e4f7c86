/* Matmul and convolution of 8-bit integers, exact modulo 2^32. The epilogue is given int32 sums.
 *
 * With A = centre + a and W = offset + w, where a and w are the bytes that are multiplied, the sum
 * of (A - zero point) W is that of a w, plus offset times the row's sum of a, plus (centre - zero
 * point) times the column's sum of W. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/templates/byte_rows.h"

#if defined(VECTOR_AVX512)
enum { BYTE_TILE_ROWS = 6, BYTE_TILE_VECTORS = 4 };
#elif defined(VECTOR_NEON)
enum { BYTE_TILE_ROWS = 4, BYTE_TILE_VECTORS = 4 };
#else
enum { BYTE_TILE_ROWS = 4, BYTE_TILE_VECTORS = 2 };
#endif

typedef uint32_t vu32_stored __attribute__((vector_size(VECTOR_BYTES), may_alias));

typedef struct {
    const ByteRows *block;
    const ByteWeights *weights;
    const vu32_stored *panel;
    int64_t quads;
    uint32_t shift;   /* the centre less the zero point */
    uintptr_t ahead;  /* the next line of weights to prefetch... */
    uintptr_t enough; /* ...until this one */
} BytePanel;

INLINE void byte_tile(BytePanel *p, int64_t row, vu32_stored *out, int rows, int vectors) {
    vu32 sums[BYTE_TILE_ROWS][BYTE_TILE_VECTORS];
    const int32_t *row_sums = p->block->scratch->row_sums + row;
    UNROLL for (int v = 0; v < vectors; v++) {
        vu32 column_term = p->panel[v] * p->shift;
        UNROLL for (int r = 0; r < rows; r++) {
            sums[r][v] = column_term + (uint32_t)p->weights->offset * (uint32_t)row_sums[r];
        }
    }
    int64_t pitch = p->block->pitch;
    const uint8_t *a = p->block->rows + row * pitch;
    const vu32_stored *w = p->panel + 2 * vectors;
    uintptr_t ahead = p->ahead, step = ahead < p->enough ? BYTE_ALIGNMENT : 0;
    NO_UNROLL for (int64_t left = p->quads; left > 0; left--) {
        vu8 weights[BYTE_TILE_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) weights[v] = (vu8)w[v];
        prefetch_far(ahead);
        UNROLL for (int r = 0; r < rows; r++) {
            vu8 quad = (vu8)v_splat_int(*(const Quad32 *)(a + r * pitch));
            UNROLL for (int v = 0; v < vectors; v++) {
                sums[r][v] = v_dot_bytes(sums[r][v], weights[v], quad);
            }
        }
        a += 4, w += vectors, ahead += step;
    }
    p->ahead = ahead;
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) out[r * vectors + v] = sums[r][v];
    }
}

INLINE void add_excesses(const BytePanel *p, int64_t row, vu32_stored *out, int vectors) {
    const int64_t *first = p->block->scratch->first_excess + row;
    if (first[0] == first[1])
        return;
    vu32 sums[BYTE_TILE_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) sums[v] = out[v];
    for (int64_t i = first[0]; i < first[1]; i++) {
        Excess excess = p->block->excesses[i];
        const vu32_stored *w = p->panel + (2 + (int64_t)excess.quad) * vectors;
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[v] = v_dot_bytes(sums[v], (vu8)w[v], (vu8)v_splat_int(excess.bytes));
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) out[v] = sums[v];
}

/* Leaves the sums of up to BYTE_ITEM_ROWS rows in scratch memory. */
INLINE void byte_strip(BytePanel *p, int64_t first, int64_t count, int vectors) {
    ByteScratch *scratch = p->block->scratch;
    vu32_stored *out = (vu32_stored *)scratch->sums;
    int64_t r = 0;
    NO_UNROLL for (; r + BYTE_TILE_ROWS <= count; r += BYTE_TILE_ROWS) {
        byte_tile(p, first + r, out + r * vectors, BYTE_TILE_ROWS, vectors);
    }
    NO_UNROLL for (; r + 2 <= count; r += 2) byte_tile(p, first + r, out + r * vectors, 2, vectors);
    if (r < count)
        byte_tile(p, first + r, out + r * vectors, 1, vectors);
    for (r = 0; r < count; r++)
        add_excesses(p, first + r, out + r * vectors, vectors);
    for (r = 0; p->weights->has_extras && r < count; r++)
        for (int v = 0; v < vectors; v++)
            out[r * vectors + v] += p->panel[vectors + v] * (uint32_t)scratch->row_sums[first + r];
}

SHARED void wide_byte_strip(BytePanel *p, int64_t first, int64_t count) {
    byte_strip(p, first, count, BYTE_TILE_VECTORS);
}

SHARED void narrow_byte_strip(BytePanel *p, int64_t first, int64_t count) {
    byte_strip(p, first, count, 1);
}

INLINE void multiply_byte_rows(const ByteProduct *p, const ByteRows *block, int64_t group,
                               Range rows, Range columns, Epilogue *epilogue, const void *args) {
    enum { WIDE = BYTE_TILE_VECTORS * LANES };
    int64_t padded = parts_of(p->columns, LANES) * LANES, size = byte_column_size(p->depth);
    BytePanel panel = {block, p->weights, .quads = byte_quads(p->depth),
                       .shift = (uint32_t)(block->centre - p->zero_point)};
    for (int64_t column = columns.begin, width; column < columns.end; column += width) {
        width = padded - column >= WIDE ? WIDE : LANES;
        panel.panel =
            (const void *)((const char *)(p->weights + 1) + (group * padded + column) * size);
        panel.ahead = (uintptr_t)panel.panel + (uintptr_t)(width * size);
        panel.enough = panel.ahead + (uintptr_t)(width * size);
        for (int64_t row = rows.begin; row < rows.end; row += BYTE_ITEM_ROWS) {
            int64_t count = at_most(BYTE_ITEM_ROWS, rows.end - row);
            (width == WIDE ? wide_byte_strip : narrow_byte_strip)(&panel, row - rows.begin, count);
            epilogue(args,
                     (Block){(const float *)block->scratch->sums, width, row, count,
                             group * p->columns + column, at_most(width, p->columns - column)});
        }
    }
}

SHARED void byte_product(const ByteProduct *p, Epilogue *epilogue, const void *args,
                         const ingot_work *work) {
    int64_t width = BYTE_TILE_VECTORS * LANES, most = byte_block_rows(p->depth);
    int32_t lowest = (p->is_signed ? INT8_MIN : 0) + BYTE_REACH;
    int32_t highest = (p->is_signed ? INT8_MAX : UINT8_MAX) - BYTE_REACH;
    ByteRows block = {work->scratch, .pitch = byte_row_pitch(p->depth),
                      .centre = (int32_t)at_most(at_least(p->zero_point, lowest), highest)};
    block.rows = (uint8_t *)(block.scratch + 1);
    block.excesses = (Excess *)(block.rows + at_most(most, p->rows) * block.pitch);

    ItemGrid grid = {parts_of(p->rows, BYTE_ITEM_ROWS), parts_of(p->columns, width),
                     p->rows >= p->columns};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        Range all = scaled(part.rows, BYTE_ITEM_ROWS, p->rows);
        int64_t height = even_part(all.end - all.begin, most, BYTE_TILE_ROWS);
        for (int64_t row = all.begin; row < all.end; row += height) {
            Range rows = {row, at_most(row + height, all.end)};
            prepare_byte_rows(p, part.grid, rows, &block);
            multiply_byte_rows(p, &block, part.grid, rows, scaled(part.columns, width, p->columns),
                               epilogue, args);
        }
    }
}
