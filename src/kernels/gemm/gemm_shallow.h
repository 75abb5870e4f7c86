/* Products of little depth, such as the pointwise layers round a depthwise one. Setting up a tile
 * and passing its sums through memory would take about as long as computing them. A product is
 * `tall` if A and the output outgrow L2, while the weights stay there. */
#pragma once

#include "kernels/gemm/gemm_fixed.h"

enum {
    SHALLOW_L1_FLOATS = 4096, /* weights that stay in L1 beside the rows that pass through */
    SHALLOW_TALL_TILES = 6,   /* in a block, while the next block's rows are prefetched */
    SHALLOW_BLOCK_TILES = 40,
};

/* A row fewer may leave less of the last tile empty. */
INLINE int shallow_height(int64_t rows, int vectors) {
    int most = tile_rows_for(vectors), fewer = most - 1;
    bool wasteful = 32 * parts_of(rows, most) * most > 33 * parts_of(rows, fewer) * fewer;
    return __builtin_constant_p(rows) && wasteful ? fewer : most;
}

/* In a shallow tile, each step in depth prefetches from every stream. */
INLINE void fetch_streams(Streams *streams) {
    UNROLL for (int i = 0; i < 1 + SINK_MAX_STREAMS; i++) {
        if (i >= streams->count)
            break;
        UNROLL for (uintptr_t line = 0; line < 4; line++) {
            if (line * 64 < streams->items[i].step)
                prefetch_far(streams->items[i].ahead + line * 64);
        }
        streams->items[i].ahead += streams->items[i].step;
    }
}

/* The last tile of all starts early, and drops the rows that are another's. */
INLINE void shallow_tile(FixedProduct p, Sink sink, int height, int64_t row, int64_t column,
                         int64_t columns, Streams *streams) {
    const int vectors = (int)parts_of(columns, LANES);
    const bool even = __builtin_constant_p(p.rows) && p.rows % height == 0;
    const int64_t first = even ? row : at_most(row, p.rows - height);
    const float *a = p.a + first * p.a_stride, *b = p.packed + column * p.depth;
    free_vector_registers();
    TileSums sums;
    tile_clear(&sums, height, vectors);
    UNROLL_TWICE for (int64_t k = 0; k < p.depth; k++, a++, b += vectors * LANES) {
        fetch_streams(streams);
        tile_step_strided(&sums, height, vectors, a, p.a_stride, b);
    }
    finish_tile(&sums, sink, height, first, (Range){row - first, height}, column, columns);
}

INLINE void shallow_block(FixedProduct p, bool tall, Sink sink, int height, int64_t block_tiles,
                          Range tiles, Range panels) {
    const int64_t width = fixed_vectors(p) * LANES;
    Streams streams = {0};
    if (tall) {
        int64_t row = (tiles.begin + SHALLOW_TALL_TILES) * height;
        int64_t steps = p.depth * parts_of(p.columns, width);
        add_stream(&streams, p.a, row * p.a_stride, height * p.a_stride, steps);
        UNROLL for (int i = 0; i < sink.stream_count; i++) {
            add_stream(&streams, sink.streams[i], row * p.columns, height * p.columns, steps);
        }
    }
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
        if (!tall && block_tiles > 1) {
            int64_t least = __builtin_constant_p(p.rows) ? parts_of(p.rows, height) : 8;
            streams.count = 0;
            add_stream(&streams, p.packed, (panel + 1) * width * p.depth, width * p.depth,
                       p.depth * at_most(least, block_tiles));
        }
        for (int64_t row = tiles.begin * height; row < tiles.end * height; row += height)
            if (is_whole_panel(p, panel))
                shallow_tile(p, sink, height, row, panel * width, width, &streams);
            else
                shallow_tile(p, sink, height, row, p.columns / width * width, p.columns % width,
                             &streams);
    }
}

INLINE void shallow_items(FixedProduct p, bool tall, Sink sink, int height,
                          const ingot_work *work) {
    const int64_t block_tiles = p.depth * p.columns <= SHALLOW_L1_FLOATS ? 1
                                : tall                                   ? SHALLOW_TALL_TILES
                                                                         : SHALLOW_BLOCK_TILES;
    /* The layers on either side divide their rows, so that is preferred while weights are light. */
    const ItemGrid grid = fixed_grid(p, p.rows >= p.depth);
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        Range tiles = rows_of_bands(part.rows, grid.rows, parts_of(p.rows, height));
        for (int64_t tile = tiles.begin; tile < tiles.end; tile += block_tiles)
            shallow_block(p, tall, sink, height, block_tiles,
                          (Range){tile, at_most(tile + block_tiles, tiles.end)},
                          grid.columns == 1 ? (Range){0, 1} : part.columns);
    }
}

INLINE void shallow_product(FixedProduct p, bool tall, Sink sink, const ingot_work *work) {
    const int height = shallow_height(p.rows, fixed_vectors(p));
    if (p.rows >= height)
        shallow_items(p, tall, sink, height, work);
    else
        shallow_items(p, tall, sink, 1, work);
}
