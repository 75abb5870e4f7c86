/* The tile functions that all products of a model share, and the packing of B for them. */
#pragma once

#include "kernels/gemm/gemm_tile.h"
#include "kernels/gemm/linear_base.h"

typedef struct {
    int64_t rows, columns, depth; /* of a block, and of its chunks */
    int64_t strip_floats;
    int64_t resident_floats; /* weights that stay in L2 while A and the output stream through */
} Blocking;

#if defined(__AVX512F__) /* 1 MB of L2 */
static const Blocking blocking = {PRODUCT_BLOCK_ROWS, PRODUCT_BLOCK_COLUMNS, 512,
                                  PRODUCT_STRIP_FLOATS, 80000};
#else /* 512 KB */
static const Blocking blocking = {144, 256, 384, 24576, 40000};
#endif

typedef struct {
    /* Segment s of row r starts at a[s * a_pitch + r] + a_offset. */
    const float *const *a;
    int64_t a_pitch, a_offset;
    int64_t segments, depth; /* at least one segment, each of this depth, which is not 0 */
    const float *b;
    int64_t b_stride;
    float *c;
    int64_t c_stride;
    bool resume; /* add to what `c` holds */
    /* Memory to bring into the cache meanwhile: `ahead_step` bytes for each step in depth. */
    uintptr_t ahead, ahead_step;
} Tile;

/* The hardware alone does not bring a wide panel from L2 in time. One line a step is enough. */
INLINE void prefetch_panel(const float *b, int vectors) {
    if (vectors * LANES > 32)
        prefetch_near((uintptr_t)b + 1024);
}

INLINE void tile_compute(const Tile *tile, int rows, int vectors) {
    /* Few rows mean few tiles to share the prefetching of a panel. */
    const int lines = (vectors * LANES + 15) / 16;
    const int prefetches = rows <= 3 ? lines : (lines + 1) / 2;
    uintptr_t ahead = tile->ahead, ahead_step = tile->ahead_step / (unsigned)prefetches;
    /* Full tiles are nearly bound by the number of instructions, and wholly on a shared core. So
     * they take two steps to a prefetch, unless that would pass over lines of a wide panel. */
    const bool unrolled = rows >= tile_rows_for(vectors) - 1 && tile->b_stride == vectors * LANES &&
                          (vectors <= 2 || tile->ahead_step <= 32);
    TileSums sums;
    if (tile->resume)
        tile_load(&sums, rows, vectors, tile->c, tile->c_stride);
    else
        tile_clear(&sums, rows, vectors);
    const float *b = tile->b, *const *starts = tile->a;
    int64_t b_stride = tile->b_stride, segments = tile->segments;
    do {
        const float *a[TILE_MAX_ROWS];
        int64_t end = tile->a_offset + tile->depth, k = -tile->depth;
        UNROLL for (int r = 0; r < rows; r++) {
            a[r] = starts[r] + end;
        }
        for (; unrolled && k < -1;
             k += 2, b += 2 * vectors * LANES, ahead += 2 * prefetches * ahead_step) {
            prefetch_far(ahead);
            prefetch_panel(b, vectors);
            tile_step(&sums, rows, vectors, a, k, b);
            prefetch_panel(b + vectors * LANES, vectors);
            tile_step(&sums, rows, vectors, a, k + 1, b + vectors * LANES);
        }
        for (; k; k++, b += b_stride) {
            UNROLL for (int i = 0; i < prefetches; i++, ahead += ahead_step) {
                prefetch_far(ahead);
            }
            tile_step(&sums, rows, vectors, a, k, b);
        }
        starts += tile->a_pitch;
    } while (--segments);
    tile_store(&sums, rows, vectors, tile->c, tile->c_stride);
}

INLINE void tile_if_fits(const Tile *tile, int rows, int vectors) {
    if (vectors <= TILE_MAX_VECTORS && rows <= tile_rows_for(vectors))
        tile_compute(tile, rows, vectors);
}

INLINE void tile_of_height(const Tile *tile, int64_t rows, int vectors) {
    switch (rows) {
    case 1: tile_if_fits(tile, 1, vectors); break;
    case 2: tile_if_fits(tile, 2, vectors); break;
    case 3: tile_if_fits(tile, 3, vectors); break;
    case 4: tile_if_fits(tile, 4, vectors); break;
    case 5: tile_if_fits(tile, 5, vectors); break;
    case 6: tile_if_fits(tile, 6, vectors); break;
    case 7: tile_if_fits(tile, 7, vectors); break;
    case 8: tile_if_fits(tile, 8, vectors); break;
    }
}

typedef void TileFunction(const Tile *tile, int64_t rows);

SHARED void tile_1_wide(const Tile *tile, int64_t rows) {
    tile_of_height(tile, rows, 1);
}

SHARED void tile_2_wide(const Tile *tile, int64_t rows) {
    tile_of_height(tile, rows, 2);
}

SHARED void tile_3_wide(const Tile *tile, int64_t rows) {
    tile_of_height(tile, rows, 3);
}

SHARED void tile_4_wide(const Tile *tile, int64_t rows) {
    tile_of_height(tile, rows, 4);
}

/* How a matrix's columns fall into panels. With constant columns, only the tile functions that are
 * needed get compiled. */
typedef struct {
    int64_t count, width, last_width; /* widths are whole vectors */
    int64_t tile_rows;
    TileFunction *tile, *last_tile;
} Panels;

INLINE TileFunction *tile_function(int64_t vectors) {
    return vectors == 4   ? tile_4_wide
           : vectors == 3 ? tile_3_wide
           : vectors == 2 ? tile_2_wide
                          : tile_1_wide;
}

INLINE Panels panels_of(int64_t columns, int vectors) {
    int64_t count = parts_of(columns, vectors * LANES);
    int64_t last = parts_of(columns, LANES) - (count - 1) * vectors;
    return (Panels){count,
                    vectors * LANES,
                    last * LANES,
                    tile_rows_for(vectors),
                    tile_function(vectors),
                    tile_function(last)};
}

INLINE int64_t panel_width(const Panels *panels, int64_t panel) {
    return panel == panels->count - 1 ? panels->last_width : panels->width;
}

INLINE TileFunction *panel_tile(const Panels *panels, int64_t panel) {
    return panel == panels->count - 1 ? panels->last_tile : panels->tile;
}

/* A block's rows as tiles of `height`, the first `taller` of which have one row more. */
typedef struct {
    int64_t tiles, height, taller;
} RowSplit;

INLINE RowSplit split_rows(int64_t rows, int64_t tile_rows) {
    if (rows <= tile_rows)
        return (RowSplit){1, rows, 0};
    uint32_t tiles = (uint32_t)(rows + tile_rows - 1) / (uint32_t)tile_rows;
    return (RowSplit){tiles, (uint32_t)rows / tiles, (uint32_t)rows % tiles};
}

/* The ahead_step with which the tiles together prefetch as much of B as each reads. */
INLINE uintptr_t prefetch_step(int64_t width, RowSplit split) {
    return (uint32_t)(width * 4 + split.tiles - 1) / (uint32_t)split.tiles;
}

/* Tensors that are walked in order, and that tiles prefetch. */
typedef struct {
    int count, turn;
    struct {
        uintptr_t ahead, step;
    } items[1 + SINK_MAX_STREAMS];
} Streams;

/* Spreads `floats` of a tensor, from `offset` on, over that many `steps` in depth. */
INLINE void add_stream(Streams *streams, const float *tensor, int64_t offset, int64_t floats,
                       int64_t steps) {
    streams->items[streams->count].ahead = (uintptr_t)tensor + (uintptr_t)offset * sizeof(float);
    streams->items[streams->count++].step =
        (uintptr_t)parts_of(floats * (int64_t)sizeof(float), steps);
}

/* Has `tile` prefetch the next stream for `steps` in depth. */
INLINE void take_turn(Streams *streams, Tile *tile, int64_t steps) {
    tile->ahead = streams->items[streams->turn].ahead;
    tile->ahead_step = streams->items[streams->turn].step;
    streams->items[streams->turn].ahead += tile->ahead_step * (uintptr_t)steps;
    streams->turn = streams->turn + 1 < streams->count ? streams->turn + 1 : 0;
}

/* Runs down the rows, and leaves `a`, `c` and `ahead` past them. The tile has one segment. */
INLINE void multiply_rows(Tile *tile, TileFunction *multiply, RowSplit split) {
    for (int64_t i = 0; i < split.tiles; i++) {
        int64_t height = split.height + (i < split.taller);
        multiply(tile, height);
        tile->a += height;
        tile->c += height * tile->c_stride;
        tile->ahead += tile->ahead_step * (uintptr_t)tile->depth;
    }
}

enum {
    STREAM_MAX_ROWS = 32, /* with more, arithmetic hides the memory's latency anyway */
    /* So few floats may well be in L2, and then prefetching would take half of its bandwidth. */
    SMALL_WEIGHTS = 1 << 16,
    STREAM_CHUNK_FLOATS = 3072,
    STREAM_PREFETCH_BYTES = 20 << 10,
};

/* Few rows times a packed panel that comes from memory. The panel passes once through L1, in chunks
 * that all tiles use in turn, which leaves the cache's miss buffers to the prefetches. */
SHARED void multiply_streaming(Tile whole, TileFunction *multiply, RowSplit split) {
    if (split.tiles == 1) {
        whole.ahead = (uintptr_t)whole.b + STREAM_PREFETCH_BYTES;
        whole.ahead_step = (uintptr_t)whole.b_stride * sizeof(float);
        multiply(&whole, split.height);
        return;
    }
    int64_t step =
        even_part(whole.depth, (uint32_t)STREAM_CHUNK_FLOATS / (uint32_t)whole.b_stride, 1);
    Tile tile = whole;
    tile.segments = 1;
    tile.ahead_step = prefetch_step(tile.b_stride, split);
    for (int64_t segment = 0; segment < whole.segments; segment++)
        for (int64_t k = 0; k < whole.depth; k += step) {
            tile.a = whole.a + segment * whole.a_pitch;
            tile.a_offset = whole.a_offset + k;
            tile.depth = at_most(step, whole.depth - k);
            tile.c = whole.c;
            tile.ahead = (uintptr_t)tile.b + STREAM_PREFETCH_BYTES;
            multiply_rows(&tile, multiply, split);
            tile.b += tile.depth * tile.b_stride;
            tile.resume = true;
        }
}

INLINE void pack_transposed(Matrix b, int64_t depth, int64_t columns, int64_t width, float *panel) {
    for (int64_t n = 0; n < width; n += LANES)
        for (int64_t k = 0; k < depth; k += LANES) {
            int64_t count = at_most(depth - k, LANES);
            vf32 square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) {
                const float *from = b.data + at_most(n + i, columns - 1) * b.column_stride + k;
                prefetch_near((uintptr_t)from + 128);
                square[i] = count == LANES ? v_load(from) : v_load_part(from, count);
            }
            v_transpose(square);
            UNROLL for (int i = 0; i < LANES; i++) {
                if (i < count)
                    v_store(panel + (k + i) * width + n, square[i]);
            }
        }
}

/* Copies [depth, columns] of `b` into a panel of `width`. */
SHARED void pack_panel(Matrix b, int64_t depth, int64_t columns, int64_t width, float *panel) {
    if (b.column_stride != 1 && b.depth_stride == 1) {
        pack_transposed(b, depth, columns, width, panel);
        return;
    }
    for (int64_t k = 0; k < depth; k++, panel += width) {
        const float *from = b.data + k * b.depth_stride;
        int64_t n = 0;
        if (b.column_stride == 1)
            for (; n + LANES <= columns; n += LANES) {
                prefetch_far((uintptr_t)(from + n) +
                             (uintptr_t)b.depth_stride * 16 * sizeof(float));
                v_store(panel + n, v_load(from + n));
            }
        if (n < width)
            v_store(panel + width - LANES, (vf32){0});
        for (; n < columns; n++)
            panel[n] = from[n * b.column_stride];
    }
}
