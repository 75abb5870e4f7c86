/* Matmul and convolution of 8-bit integers, exact modulo 2^32. The epilogue is given int32 sums.
 *
 * With A = centre + a and W = offset + w, where a and w are the bytes that are multiplied, the sum
 * of (A - zero point) W is that of a w, plus offset times the row's sum of a, plus (centre - zero
 * point) times the column's sum of W. `unsigned_weights` must be a constant. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/gemm/byte_rows.h"
#include "kernels/gemm/gemm_tile.h"

enum { BYTE_MAX_VECTORS = TILE_REGISTERS / 8, SUMS_STRIDE = BYTE_ITEM_COLUMNS / LANES };

typedef uint32_t vu32_stored __attribute__((vector_size(VECTOR_BYTES), may_alias));

typedef struct {
    const ByteRows *block;
    const vu32_stored *panel;
    int64_t chains;
    bool has_offsets;
    uintptr_t ahead, step; /* the next weights to prefetch, and the bytes to those after them */
} BytePanel;

INLINE vu32 add_quad(vu32 sums, vu8 a, vu8 w, bool unsigned_weights) {
    return unsigned_weights ? v_dot_bytes(sums, w, a) : v_dot_bytes(sums, a, w);
}

#define FOR_EACH_VECTOR(v, vectors)                                                                \
    UNROLL for (int v = 0; v < TILE_BOUND(vectors, BYTE_MAX_VECTORS); v++) if (v < (vectors))
#define FOR_EACH_ROW(r, rows)                                                                      \
    UNROLL for (int r = 0; r < TILE_BOUND(rows, BYTE_TILE_ROWS); r++) if (r < (rows))

typedef struct {
    vu32 at[BYTE_TILE_ROWS][BYTE_MAX_VECTORS];
} ByteSums;

INLINE void add_chain(ByteSums *sums, const uint8_t *a, const vu8_unaligned *w, int rows,
                      int vectors, bool unsigned_weights) {
    vu8 held[CHAIN_QUADS][BYTE_MAX_VECTORS];
    UNROLL for (int q = 0; q < CHAIN_QUADS; q++) {
        FOR_EACH_VECTOR (v, vectors)
            held[q][v] = w[q * vectors + v];
    }
    FOR_EACH_ROW (r, rows) {
        vu16 pairs[BYTE_MAX_VECTORS];
        UNROLL for (int q = 0; q < CHAIN_QUADS; q++) {
            vu8 quad = v_splat_quad(a + r * VECTOR_BYTES + 4 * q);
            FOR_EACH_VECTOR (v, vectors) {
                vu16 products = unsigned_weights ? v_pair_products(held[q][v], quad)
                                                 : v_pair_products_at(quad, w + q * vectors + v);
                pairs[v] = q ? pairs[v] + products : products;
                IN_ORDER(pairs[v]);
            }
        }
        FOR_EACH_VECTOR (v, vectors) {
            if (unsigned_weights)
                pairs[v] -= (vu16)v_splat_quad(a + r * VECTOR_BYTES + CORRECTIONS);
            sums->at[r][v] += v_join_pairs(pairs[v]);
            IN_ORDER(sums->at[r][v]);
        }
    }
}

INLINE void add_quads(ByteSums *sums, const uint8_t *a, const vu8_unaligned *w, int rows,
                      int vectors, bool unsigned_weights) {
    NO_UNROLL for (int q = 0; q < CHAIN_QUADS; q++, a += 4, w += vectors) {
        vu8 held[BYTE_MAX_VECTORS];
        FOR_EACH_VECTOR (v, vectors)
            held[v] = w[v];
        FOR_EACH_ROW (r, rows) {
            vu8 quad = v_splat_quad(a + r * VECTOR_BYTES);
            FOR_EACH_VECTOR (v, vectors) {
                sums->at[r][v] = add_quad(sums->at[r][v], quad, held[v], unsigned_weights);
                IN_ORDER(sums->at[r][v]);
            }
        }
    }
}

/* Some rows of a tile. */
typedef struct {
    const uint8_t *a;
    const uint32_t *starts;
    vu32_stored *out;
} TileRows;

INLINE void multiply_tile_rows(BytePanel *p, TileRows at, int rows, int vectors, bool chained,
                               bool unsigned_weights) {
    enum { PER_CHUNK = VECTOR_BYTES / CHAIN_BYTES };
    ByteSums sums;
    FOR_EACH_VECTOR (v, vectors) {
        vu32 start = p->panel[v] * p->block->shift;
        FOR_EACH_ROW (r, rows)
            sums.at[r][v] = unsigned_weights ? start + at.starts[r] : start;
    }
    const vu8_unaligned *w = (const void *)(p->panel + 2 * vectors);
    const size_t chains = (size_t)p->chains, step = p->step;
    uintptr_t ahead = p->ahead;
    size_t i = 0;
    do {
        const uint8_t *a =
            at.a + i / PER_CHUNK * chunk_size(unsigned_weights) + i % PER_CHUNK * CHAIN_BYTES;
        OPAQUE(a);
        UNROLL for (int j = 0; j < BYTE_MAX_VECTORS; j++) {
            if (j < vectors)
                prefetch_far(ahead + j * step);
        }
        ahead += vectors * step;
        if (chained)
            add_chain(&sums, a, w, rows, vectors, unsigned_weights);
        else
            add_quads(&sums, a, w, rows, vectors, unsigned_weights);
        w += CHAIN_QUADS * vectors;
    } while (++i < chains);
    p->ahead = ahead;
    FOR_EACH_VECTOR (v, vectors) {
        FOR_EACH_ROW (r, rows)
            at.out[r * SUMS_STRIDE + v] = sums.at[r][v];
    }
}

INLINE void multiply_byte_tile(BytePanel *p, TileRows at, int64_t rows, int vectors, bool chained,
                               bool unsigned_weights) {
    if (rows == BYTE_TILE_ROWS) {
        multiply_tile_rows(p, at, BYTE_TILE_ROWS, vectors, chained, unsigned_weights);
        return;
    }
    enum { FEWER_ROWS = 4 }; /* what is left of 16 or 64 */
    if (rows >= FEWER_ROWS)
        multiply_tile_rows(p, at, FEWER_ROWS, vectors, chained, unsigned_weights);
    NO_UNROLL for (int64_t r = rows >= FEWER_ROWS ? FEWER_ROWS : 0; r < rows; r++) {
        TileRows row = {at.a + r * VECTOR_BYTES, at.starts + r, at.out + r * SUMS_STRIDE};
        multiply_tile_rows(p, row, 1, vectors, chained, unsigned_weights);
    }
}

/* The sums of `count` rows of the block, from the start of a tile, with one panel. */
INLINE void byte_strip(BytePanel *p, int64_t first, int64_t count, vu32_stored *out, int vectors,
                       bool unsigned_weights) {
    for (int64_t i = first / BYTE_TILE_ROWS; count > 0; i++, count -= BYTE_TILE_ROWS) {
        const ByteTile *tile = p->block->scratch->tiles + i;
        TileRows at = {p->block->tiles + i * p->block->tile_size, tile->starts, out};
        int64_t rows = at_most(count, BYTE_TILE_ROWS);
        if (needs_limits(unsigned_weights) && tile->chained)
            multiply_byte_tile(p, at, rows, vectors, true, unsigned_weights);
        else
            multiply_byte_tile(p, at, rows, vectors, false, unsigned_weights);
        for (const Excess *e = tile->excesses, *end = tile->excesses_end; e < end; e++) {
            vu32_stored *sums = out + (size_t)e->place % PLACES_PER_QUAD * SUMS_STRIDE;
            const vu32_stored *w = p->panel + (2 + (size_t)e->place / PLACES_PER_QUAD) * vectors;
            vu8 quad = v_splat_quad(&e->bytes);
            FOR_EACH_VECTOR (v, vectors)
                sums[v] = add_quad(sums[v], quad, (vu8)w[v], unsigned_weights);
        }
        for (int64_t r = 0; p->has_offsets && r < rows; r++)
            for (int v = 0; v < vectors; v++)
                out[r * SUMS_STRIDE + v] += p->panel[vectors + v] * tile->sums[r];
        out += BYTE_TILE_ROWS * SUMS_STRIDE;
    }
}

/* Leaves the sums of an item in scratch memory. `width` is a multiple of LANES. */
INLINE void byte_item(BytePanel *p, int64_t first, int64_t count, int64_t width,
                      bool unsigned_weights) {
    const int wide = byte_panel_vectors(TILE_REGISTERS, unsigned_weights);
    const vu32_stored *panels = p->panel;
    vu32_stored *out = (vu32_stored *)p->block->scratch->sums;
    int64_t v = 0, vectors = width / LANES, length = 2 + CHAIN_QUADS * p->chains;
    NO_UNROLL for (; v + wide <= vectors; v += wide) {
        p->panel = panels + v * length;
        byte_strip(p, first, count, out + v, wide, unsigned_weights);
    }
    NO_UNROLL for (; wide > 1 && v < vectors; v++) {
        p->panel = panels + v * length;
        byte_strip(p, first, count, out + v, 1, unsigned_weights);
    }
    p->panel = panels;
}

INLINE void multiply_byte_rows(const ByteProduct *p, const ByteRows *block, int64_t group,
                               Range rows, Range columns, Epilogue *epilogue, const void *args,
                               bool unsigned_weights) {
    int64_t padded = parts_of(p->columns, LANES) * LANES, size = byte_column_size(p->depth);
    const char *panels = (const char *)(p->weights + 1) + byte_row_size(p->depth);
    /* The next item's weights are fetched evenly while all the tiles meet this one's. */
    int64_t tiles = parts_of(rows.end - rows.begin, BYTE_TILE_ROWS);
    BytePanel panel = {
        block, .chains = byte_chains(p->depth), .has_offsets = p->weights->has_offsets,
        .step = at_most(parts_of(CHAIN_QUADS * VECTOR_BYTES, tiles), BYTE_ALIGNMENT)};
    if (p->block_rows == BYTE_ITEM_ROWS && rows.begin > 0)
        panel.step = 0;
    for (int64_t column = columns.begin; column < columns.end; column += BYTE_ITEM_COLUMNS) {
        int64_t width = at_most(BYTE_ITEM_COLUMNS, padded - column);
        panel.panel = (const void *)(panels + (group * padded + column) * size);
        panel.ahead = (uintptr_t)panel.panel + (panel.step ? (uintptr_t)(width * size) : 0);
        for (int64_t row = rows.begin; row < rows.end; row += BYTE_ITEM_ROWS) {
            int64_t count = at_most(BYTE_ITEM_ROWS, rows.end - row);
            byte_item(&panel, row - rows.begin, count, width, unsigned_weights);
            epilogue(args,
                     (Block){(const float *)block->scratch->sums, BYTE_ITEM_COLUMNS, row, count,
                             group * p->columns + column, at_most(width, p->columns - column)});
        }
    }
}

INLINE ByteRows lay_out_rows(const ByteProduct *p, ByteScratch *scratch, bool unsigned_weights) {
    int64_t tiles = parts_of(at_most(p->block_rows, p->rows), BYTE_TILE_ROWS);
    int64_t row_size = byte_row_size(p->depth);
    int32_t zero_point = p->zero_point + (p->is_signed ? 128 : 0);
    ByteRows block = {scratch, (uint8_t *)(scratch + 1),
                      .tile_size = row_size / VECTOR_BYTES * chunk_size(unsigned_weights)};
    block.windows = block.tiles + tiles * block.tile_size;
    block.excesses = (Excess *)(void *)(block.windows + tiles * BYTE_TILE_ROWS * row_size);
#ifdef DOT_IS_SIGNED
    block.centre = 128;
#else
    block.centre = unsigned_weights ? zero_point : 0;
#endif
    block.shift = (uint32_t)(block.centre - zero_point);
    return block;
}

INLINE void byte_product(const ByteProduct *p, Epilogue *epilogue, const void *args,
                         const ingot_work *work, bool unsigned_weights) {
    ByteRows block = lay_out_rows(p, work->scratch, unsigned_weights);
    /* Threads that divide the columns each prepare every row, which only many columns repay. */
    bool by_rows = p->rows >= p->columns || (p->rows >= 4 * (int64_t)BYTE_ITEM_ROWS &&
                                             p->columns <= 8 * (int64_t)BYTE_ITEM_COLUMNS);
    ItemGrid grid = {parts_of(p->rows, BYTE_ITEM_ROWS), parts_of(p->columns, BYTE_ITEM_COLUMNS),
                     by_rows};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        Range all = scaled(part.rows, BYTE_ITEM_ROWS, p->rows);
        Range columns = scaled(part.columns, BYTE_ITEM_COLUMNS, p->columns);
        int64_t spans = parts_of(columns.end - columns.begin, 2 * (int64_t)LANES);
        int64_t height = even_part(all.end - all.begin, p->block_rows, BYTE_TILE_ROWS);
        for (int64_t row = all.begin; row < all.end; row += height) {
            Range rows = {row, at_most(row + height, all.end)};
            prepare_byte_rows(p, part.grid, rows, spans, &block, unsigned_weights);
            multiply_byte_rows(p, &block, part.grid, rows, columns, epilogue, args,
                               unsigned_weights);
        }
    }
}

SHARED void signed_byte_product(const ByteProduct *p, Epilogue *epilogue, const void *args,
                                const ingot_work *work) {
    byte_product(p, epilogue, args, work, false);
}

#ifndef DOT_IS_SIGNED
SHARED void unsigned_byte_product(const ByteProduct *p, Epilogue *epilogue, const void *args,
                                  const ingot_work *work) {
    byte_product(p, epilogue, args, work, true);
}
#endif
