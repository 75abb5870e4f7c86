/* Products of little depth, such as the pointwise layers round a depthwise one. Setting up a tile
 * and passing its sums through memory would take about as long as computing them. So all of this is
 * compiled into each layer, and the epilogue takes the sums from their registers. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/templates/gemm_panel.h"

/* All but `rows` and the pointers must be constants. */
typedef struct {
    int64_t rows, columns, depth, a_stride;
    const float *a, *packed;
    bool tall; /* whether A and the output outgrow L2, while the weights stay there */
} Shallow;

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

/* What the tiles of a block prefetch: for each step in depth, `step` bytes of each stream. */
typedef struct {
    int count;
    uintptr_t at[1 + SINK_MAX_STREAMS], step[1 + SINK_MAX_STREAMS];
} Ahead;

INLINE void look_ahead(Ahead *ahead, const float *tensor, int64_t offset, int64_t floats,
                       int64_t steps) {
    ahead->at[ahead->count] = (uintptr_t)tensor + (uintptr_t)offset * sizeof(float);
    ahead->step[ahead->count++] = (uintptr_t)parts_of(floats * (int64_t)sizeof(float), steps);
}

INLINE void fetch_ahead(Ahead *ahead) {
    UNROLL for (int i = 0; i < 1 + SINK_MAX_STREAMS; i++) {
        if (i >= ahead->count)
            break;
        UNROLL for (uintptr_t line = 0; line < 4; line++) {
            if (line * 64 < ahead->step[i])
                prefetch_far(ahead->at[i] + line * 64);
        }
        ahead->at[i] += ahead->step[i];
    }
}

/* The last tile of all starts early, and drops the rows that are another's. */
INLINE void shallow_tile(Shallow p, Sink sink, int height, int64_t row, int64_t column,
                         int64_t columns, Ahead *ahead) {
    const int vectors = (int)parts_of(columns, LANES);
    const bool even = __builtin_constant_p(p.rows) && p.rows % height == 0;
    const int64_t first = even ? row : at_most(row, p.rows - height);
    const float *a = p.a + first * p.a_stride, *b = p.packed + column * p.depth;
    TileSums sums;
    tile_clear(&sums, height, vectors);
    UNROLL_TWICE for (int64_t k = 0; k < p.depth; k++, a++, b += vectors * LANES) {
        fetch_ahead(ahead);
        tile_step_strided(&sums, height, vectors, a, p.a_stride, b);
    }
    FOR_EACH_SUM (r, v, height, vectors)
        if (__builtin_expect(first + r >= row, 1))
            finish_vector(sink, sums.at[r][v], first + r, column + v * LANES,
                          at_most(columns - v * LANES, LANES));
}

INLINE void shallow_block(Shallow p, Sink sink, int height, int64_t block_tiles, Range tiles,
                          Range panels) {
    const int64_t width = panel_vectors(p.columns, LANES, TILE_REGISTERS) * LANES;
    const int64_t whole = p.columns / width;
    Ahead ahead = {0};
    if (p.tall) {
        int64_t row = (tiles.begin + SHALLOW_TALL_TILES) * height;
        int64_t steps = p.depth * parts_of(p.columns, width);
        look_ahead(&ahead, p.a, row * p.a_stride, height * p.a_stride, steps);
        UNROLL for (int i = 0; i < sink.stream_count; i++) {
            look_ahead(&ahead, sink.streams[i], row * p.columns, height * p.columns, steps);
        }
    } else if (block_tiles > 1) {
        int64_t least = __builtin_constant_p(p.rows) ? parts_of(p.rows, height) : 8;
        look_ahead(&ahead, p.packed, (panels.begin + 1) * width * p.depth, width * p.depth,
                   p.depth * at_most(least, block_tiles));
    }
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
        if (!p.tall)
            ahead.at[0] = (uintptr_t)p.packed + (uintptr_t)((panel + 1) * width * p.depth * 4);
        for (int64_t row = tiles.begin * height; row < tiles.end * height; row += height)
            if (whole > 0 && (panel < whole || p.columns % width == 0))
                shallow_tile(p, sink, height, row, panel * width, width, &ahead);
            else
                shallow_tile(p, sink, height, row, whole * width, p.columns % width, &ahead);
    }
}

INLINE void shallow_items(Shallow p, Sink sink, int vectors, int height, const ingot_work *work) {
    const int64_t block_tiles = p.depth * p.columns <= SHALLOW_L1_FLOATS ? 1
                                : p.tall                                 ? SHALLOW_TALL_TILES
                                                                         : SHALLOW_BLOCK_TILES;
    /* The layers on either side divide their rows, so that is preferred while weights are light. */
    const ItemGrid grid = {count_bands(p.rows, PRODUCT_ITEM_ROWS),
                           parts_of(p.columns, vectors * LANES), .by_rows = p.rows >= p.depth};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        Range tiles = rows_of_bands(part.rows, grid.rows, parts_of(p.rows, height));
        for (int64_t tile = tiles.begin; tile < tiles.end; tile += block_tiles)
            shallow_block(p, sink, height, block_tiles,
                          (Range){tile, at_most(tile + block_tiles, tiles.end)},
                          grid.columns == 1 ? (Range){0, 1} : part.columns);
    }
}

/* Work items are those of gemm.h, and so are the sums. */
INLINE void shallow_product(Shallow p, Sink sink, const ingot_work *work) {
    const int vectors = panel_vectors(p.columns, LANES, TILE_REGISTERS);
    const int height = shallow_height(p.rows, vectors);
    if (p.rows >= height)
        shallow_items(p, sink, vectors, height, work);
    else
        shallow_items(p, sink, vectors, 1, work);
}
