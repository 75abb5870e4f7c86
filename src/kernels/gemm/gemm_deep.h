/* Products of many rows and much depth, where most of a large network's time goes.
 *
 * A block's rows of A stay in L2, and its tiles run down one chunk of one panel after another.
 * Meanwhile they prefetch the next chunk, and their own part of the output. */
#pragma once

#include "kernels/gemm/gemm_fixed.h"

enum {
    DEEP_ROUND = 16, /* steps in depth from one round of prefetches to the next */
    L1_SET_FLOATS = 1024,
};

INLINE int deep_height(FixedProduct p) {
    /* Rows that fall in one set of the cache must leave it room for the weights. */
    int most = p.a_stride % L1_SET_FLOATS == 0 ? 6 : TILE_MAX_ROWS;
    return (int)at_most(rows_in_registers(fixed_vectors(p)), most);
}

/* The chunk of a panel that tiles are running down. */
typedef struct {
    int64_t column;
    Range depths;
    float *sums; /* the next tile's, between chunks */
    uintptr_t ahead, ahead_step;
} DeepChunk;

INLINE void prefetch_results(Sink sink, int64_t offset, int lines) {
    UNROLL for (int s = 0; s < sink.stream_count; s++) {
        UNROLL for (int i = 0; i < lines; i++) {
            prefetch_far((uintptr_t)(sink.streams[s] + offset + i * 16));
        }
    }
}

INLINE void deep_sum(TileSums *sums, FixedProduct p, Sink sink, int vectors, int64_t row,
                     DeepChunk *chunk) {
    const int height = deep_height(p), lines = (int)parts_of(vectors * LANES, 16);
    const float *a = p.a + row * p.a_stride + chunk->depths.begin;
    const float *b = p.packed + chunk->column * p.depth + chunk->depths.begin * vectors * LANES;
    const int64_t depth = chunk->depths.end - chunk->depths.begin;
    const int64_t fetched_rows = chunk->depths.end == p.depth ? height : 0;
    NO_UNROLL for (int64_t round = 0; round < depth / DEEP_ROUND; round++) {
        UNROLL for (int i = 0; i < lines; i++, chunk->ahead += chunk->ahead_step) {
            prefetch_far(chunk->ahead);
        }
        if (round < fetched_rows)
            prefetch_results(sink, (row + round) * p.columns + chunk->column, lines);
        UNROLL_TWICE for (int k = 0; k < DEEP_ROUND; k++, a++, b += vectors * LANES) {
            prefetch_panel(b, vectors);
            tile_step_strided(sums, height, vectors, a, p.a_stride, b);
        }
    }
    if (p.depth % DEEP_ROUND)
        NO_UNROLL for (int64_t k = 0; k < depth % DEEP_ROUND; k++, a++, b += vectors * LANES) {
            tile_step_strided(sums, height, vectors, a, p.a_stride, b);
        }
}

/* The last rows, which make no whole tile, go through memory. */
INLINE void deep_sum_rest(FixedProduct p, int vectors, int64_t row, const DeepChunk *chunk) {
    const float *starts[TILE_MAX_ROWS];
    for (int64_t r = 0; r < p.rows - row; r++)
        starts[r] = p.a + (row + r) * p.a_stride;
    Tile tile = {.a = starts,
                 .a_offset = chunk->depths.begin,
                 .segments = 1,
                 .depth = chunk->depths.end - chunk->depths.begin,
                 .b = p.packed + chunk->column * p.depth + chunk->depths.begin * vectors * LANES,
                 .b_stride = vectors * LANES,
                 .c = chunk->sums,
                 .c_stride = vectors * LANES,
                 .resume = chunk->depths.begin > 0,
                 .ahead = chunk->ahead,
                 .ahead_step = chunk->ahead_step * (uintptr_t)(vectors * LANES) / 16 / DEEP_ROUND};
    tile_function(vectors)(&tile, p.rows - row);
}

INLINE void deep_tiles(FixedProduct p, Sink sink, int64_t columns, Range tiles, DeepChunk chunk) {
    const int vectors = (int)parts_of(columns, LANES), height = deep_height(p);
    const bool even = __builtin_constant_p(p.rows) && p.rows % height == 0;
    for (int64_t row = tiles.begin * height; row < tiles.end * height; row += height) {
        const bool whole = even || row + height <= p.rows;
        free_vector_registers();
        TileSums sums;
        if (!whole)
            deep_sum_rest(p, vectors, row, &chunk);
        if (!whole || chunk.depths.begin > 0)
            tile_load(&sums, height, vectors, chunk.sums, vectors * LANES);
        else
            tile_clear(&sums, height, vectors);
        if (whole)
            deep_sum(&sums, p, sink, vectors, row, &chunk);
        if (chunk.depths.end < p.depth)
            tile_store(&sums, height, vectors, chunk.sums, vectors * LANES);
        else
            finish_tile(&sums, sink, height, row, (Range){0, even ? height : p.rows - row},
                        chunk.column, columns);
        if (p.depth > blocking.depth)
            chunk.sums += height * vectors * LANES;
    }
}

/* `next_panel` is the first of the block that follows. */
INLINE void deep_block(FixedProduct p, Sink sink, Range tiles, Range panels, int64_t next_panel,
                       float *scratch) {
    const int64_t width = fixed_vectors(p) * LANES, count = tiles.end - tiles.begin;
    const int64_t step = even_part(p.depth, blocking.depth, DEEP_ROUND);
    const int64_t panel_sums = step < p.depth ? count * deep_height(p) * width : 0;
    const uintptr_t ahead_step =
        (uintptr_t)parts_of(at_most(width, 16) * DEEP_ROUND * (int64_t)sizeof(float), count);
    for (int64_t k = 0; k < p.depth; k += step)
        for (int64_t panel = panels.begin; panel < panels.end; panel++) {
            int64_t ahead = panel + 1 < panels.end ? (panel + 1) * p.depth + k
                            : k + step < p.depth   ? panels.begin * p.depth + k + step
                                                   : next_panel * p.depth;
            DeepChunk chunk = {panel * width,
                               {k, at_most(k + step, p.depth)},
                               scratch + (panel - panels.begin) * panel_sums,
                               (uintptr_t)p.packed + (uintptr_t)(ahead * width) * sizeof(float),
                               ahead_step};
            if (is_whole_panel(p, panel))
                deep_tiles(p, sink, width, tiles, chunk);
            else
                deep_tiles(p, sink, p.columns % width, tiles, chunk);
        }
}

INLINE void deep_product(FixedProduct p, Sink sink, const ingot_work *work) {
    const int height = deep_height(p);
    const ItemGrid grid = fixed_grid(p, p.rows >= p.columns);
    const int64_t most_panels =
        p.depth > blocking.depth ? blocking.columns / (fixed_vectors(p) * LANES) : grid.columns;
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        Range tiles = rows_of_bands(part.rows, grid.rows, parts_of(p.rows, height));
        int64_t down = even_part(tiles.end - tiles.begin, blocking.rows / height, 1);
        int64_t across = even_part(part.columns.end - part.columns.begin, most_panels, 1);
        for (int64_t tile = tiles.begin; tile < tiles.end; tile += down)
            for (int64_t panel = part.columns.begin; panel < part.columns.end; panel += across) {
                int64_t end = at_most(panel + across, part.columns.end);
                bool wraps = end == part.columns.end && tile + down < tiles.end;
                deep_block(p, sink, (Range){tile, at_most(tile + down, tiles.end)},
                           (Range){panel, end}, wraps ? part.columns.begin : end, work->scratch);
            }
    }
}
