/* The ways to compute one block of a product. All give the same bits, but for the one by dots.
 *
 * In the general one, a block's rows of A stay in L2. Its depth is cut into chunks, and a chunk's
 * columns into strips, whose part of B stays in L2 while the next strip's is prefetched. Tiles run
 * along the strip, row after row, and go to the epilogue while they are in L1. */
#pragma once

#include "kernels/conv/slide.h"
#include "kernels/gemm/gemm_dot.h"

enum { EPILOGUE_FLOATS = 1024 }; /* enough to be worth a call */

/* One thread's state while it works on one matrix of the batch. */
typedef struct {
    const Product *product;
    Panels panels;
    Sink sink;
    const float *a, *b;
    int64_t first_row; /* in the whole output */
    Segments segments;
    float *sums, *strip;
    bool whole_rows; /* whether blocks have all columns */
} ProductRun;

/* The block in hand. */
typedef struct {
    Range rows, panels;
    int64_t group;
    int64_t next_panel; /* the first of the block that follows */
} ProductBlock;

/* Some whole segments, or a part of one. */
typedef struct {
    int64_t segment, segments, offset, depth;
} Chunk;

INLINE int64_t chunk_start(const Product *p, Chunk chunk) {
    return chunk.segment * p->segment_depth + chunk.offset;
}

/* It has no segments after the last chunk. */
INLINE Chunk chunk_after(const Product *p, Chunk chunk, Chunk first) {
    chunk.offset += chunk.depth;
    if (chunk.offset == p->segment_depth) {
        chunk.segment += chunk.segments;
        chunk.offset = 0;
    }
    chunk.segments = at_most(first.segments, p->segments - chunk.segment);
    chunk.depth = at_most(first.depth, p->segment_depth - chunk.offset);
    return chunk;
}

INLINE Chunk first_chunk(const Product *p) {
    if (p->segments * p->segment_depth <= blocking.depth)
        return (Chunk){0, p->segments, 0, p->segment_depth};
    if (p->segment_depth > blocking.depth)
        return (Chunk){0, 1, 0, even_part(p->segment_depth, blocking.depth, 16)};
    return (Chunk){0, even_part(p->segments, blocking.depth / p->segment_depth, 1), 0,
                   p->segment_depth};
}

/* In floats from the start of the packed weights. */
INLINE int64_t packed_offset(const ProductRun *run, int64_t group, int64_t panel, int64_t k) {
    const Panels *panels = &run->panels;
    int64_t depth = run->product->segments * run->product->segment_depth;
    int64_t group_width = (panels->count - 1) * panels->width + panels->last_width;
    int64_t column = group * group_width + at_most(panel * panels->width, group_width);
    return column * depth + k * panel_width(panels, panel);
}

INLINE void deliver(const ProductRun *run, const ProductBlock *block, const float *values,
                    int64_t stride, Range rows, Range panels) {
    const Product *p = run->product;
    int64_t column = panels.begin * run->panels.width;
    run->sink.epilogue(run->sink.args,
                       (Block){values, stride, run->first_row + block->rows.begin + rows.begin,
                               rows.end - rows.begin, block->group * p->columns + column,
                               at_most(panels.end * run->panels.width, p->columns) - column});
}

/* A tile at the block's first row that runs through all of the depth. B is still to be set. */
INLINE Tile whole_depth(const ProductRun *run, const ProductBlock *block) {
    const Product *p = run->product;
    return (Tile){.a = run->segments.starts,
                  .a_pitch = block->rows.end - block->rows.begin,
                  .a_offset = block->group * p->segment_depth,
                  .segments = p->segments,
                  .depth = p->segment_depth,
                  .c = run->sums,
                  .ahead = (uintptr_t)run};
}

enum { STRIP_MAX_PANELS = 16 };

/* One chunk of some panels of B, ready for tiles. */
typedef struct {
    Range panels;
    struct {
        const float *b;
        int64_t b_stride;
        uintptr_t ahead;
    } parts[STRIP_MAX_PANELS];
} Strip;

/* Finds the strip's part of B, packing it if that pays, and the part to prefetch meanwhile. */
INLINE void load_strip(const ProductRun *run, const ProductBlock *block, Chunk chunk,
                       int64_t next_panel, int64_t next_k, Strip *strip) {
    const Product *p = run->product;
    int64_t k = chunk_start(p, chunk), depth = chunk.segments * chunk.depth;
    bool few_rows = block->rows.end - block->rows.begin <= run->panels.tile_rows;
    for (int64_t i = 0; i < strip->panels.end - strip->panels.begin; i++) {
        int64_t panel = strip->panels.begin + i, width = panel_width(&run->panels, panel);
        strip->parts[i].b_stride = width;
        if (p->packed) {
            strip->parts[i].b = run->b + packed_offset(run, block->group, panel, k);
            strip->parts[i].ahead =
                (uintptr_t)run->b +
                sizeof(float) * (uintptr_t)packed_offset(run, block->group, next_panel + i, next_k);
            continue;
        }
        int64_t column = panel * run->panels.width, columns = at_most(p->columns - column, width);
        Matrix b = p->b;
        b.data =
            run->b + k * b.depth_stride + (block->group * p->columns + column) * b.column_stride;
        if (b.column_stride == 1 && columns == width && (few_rows || b.depth_stride == width)) {
            strip->parts[i].b = b.data;
            strip->parts[i].b_stride = b.depth_stride;
        } else {
            float *copy = run->strip + i * run->panels.width * depth;
            pack_panel(b, depth, columns, width, copy);
            strip->parts[i].b = copy;
        }
        strip->parts[i].ahead = (uintptr_t)strip;
    }
}

/* Runs all the block's rows over a strip. `sums` keeps them between chunks. */
INLINE void run_strip(const ProductRun *run, const ProductBlock *block, Chunk chunk,
                      bool last_chunk, const Strip *strip, float *sums) {
    const Product *p = run->product;
    const Panels *panels = &run->panels;
    int64_t rows = block->rows.end - block->rows.begin;
    int64_t count = strip->panels.end - strip->panels.begin;
    RowSplit split = split_rows(rows, panels->tile_rows);
    Tile tile = {.a_pitch = rows,
                 .a_offset = block->group * p->segment_depth + chunk.offset,
                 .segments = chunk.segments,
                 .depth = chunk.depth,
                 .c_stride = count * panels->width,
                 .resume = chunk_start(p, chunk) > 0,
                 .ahead_step = p->packed ? prefetch_step(panels->width, split) : 0};
    bool only_chunk = last_chunk && !tile.resume;
    uintptr_t ahead = 0;
    float *pending = sums;
    for (int64_t row = 0, delivered = 0; row < rows;) {
        int64_t tile_rows = split.height + (split.taller-- > 0);
        tile.a = run->segments.starts + chunk.segment * rows + row;
        for (int64_t i = 0; i < count; i++) {
            tile.b = strip->parts[i].b;
            tile.b_stride = strip->parts[i].b_stride;
            tile.ahead = strip->parts[i].ahead + ahead;
            tile.c = sums + i * panels->width;
            panel_tile(panels, strip->panels.begin + i)(&tile, tile_rows);
        }
        ahead += tile.ahead_step * (uintptr_t)(chunk.segments * chunk.depth);
        row += tile_rows;
        sums += tile_rows * tile.c_stride;
        if (last_chunk && (sums - pending >= EPILOGUE_FLOATS || row == rows)) {
            deliver(run, block, pending, tile.c_stride, (Range){delivered, row}, strip->panels);
            delivered = row;
            if (only_chunk)
                sums = pending;
            pending = sums;
        }
    }
}

typedef void BlockFunction(const ProductRun *run, const ProductBlock *block);

SHARED void block_by_tiles(const ProductRun *run, const ProductBlock *block) {
    const Product *p = run->product;
    Chunk first = first_chunk(p);
    int64_t width = run->panels.width, rows = block->rows.end - block->rows.begin;
    int64_t fitting =
        (uint32_t)blocking.strip_floats / (uint32_t)(first.segments * first.depth * width);
    int64_t step = even_part(block->panels.end - block->panels.begin,
                             at_most(at_least(fitting, 1), STRIP_MAX_PANELS), 1);
    for (Chunk chunk = first, next; chunk.segments; chunk = next) {
        next = chunk_after(p, chunk, first);
        bool only_chunk = !next.segments && chunk_start(p, chunk) == 0;
        for (int64_t panel = block->panels.begin; panel < block->panels.end; panel += step) {
            Strip strip;
            strip.panels = (Range){panel, at_most(panel + step, block->panels.end)};
            int64_t next_panel = strip.panels.end, next_k = chunk_start(p, chunk);
            if (next_panel == block->panels.end) {
                next_panel = next.segments ? block->panels.begin : block->next_panel;
                next_k = next.segments ? chunk_start(p, next) : 0;
            }
            load_strip(run, block, chunk, next_panel, next_k, &strip);
            run_strip(run, block, chunk, !next.segments, &strip,
                      run->sums + (only_chunk ? 0 : (panel - block->panels.begin) * width * rows));
        }
    }
}

/* For few rows and packed weights. */
SHARED void block_streaming(const ProductRun *run, const ProductBlock *block) {
    int64_t rows = block->rows.end - block->rows.begin;
    RowSplit split = split_rows(rows, run->panels.tile_rows);
    const Product *p = run->product;
    bool cached = split.tiles == 1 && p->segments * p->segment_depth * p->columns <= SMALL_WEIGHTS;
    for (int64_t panel = block->panels.begin; panel < block->panels.end; panel++) {
        Tile tile = whole_depth(run, block);
        tile.b = run->b + packed_offset(run, block->group, panel, 0);
        tile.b_stride = tile.c_stride = panel_width(&run->panels, panel);
        if (cached)
            panel_tile(&run->panels, panel)(&tile, rows);
        else
            multiply_streaming(tile, panel_tile(&run->panels, panel), split);
        deliver(run, block, tile.c, tile.c_stride, (Range){0, rows}, (Range){panel, panel + 1});
    }
}

enum { PREFETCH_ROWS = 32 };

INLINE Streams streams_of(const ProductRun *run, const ProductBlock *block, int64_t calls) {
    const Product *p = run->product;
    int64_t rows = block->rows.end - block->rows.begin, depth = p->segments * p->segment_depth;
    bool streams_a = !p->slide && p->a_stride > 0 && p->a_stride <= 2 * depth;
    int count = run->sink.stream_count + streams_a;
    int64_t row = block->rows.begin + PREFETCH_ROWS;
    int64_t steps = parts_of(calls * depth, at_least(count, 1));
    Streams streams = {0};
    if (streams_a)
        add_stream(&streams, run->a, row * p->a_stride, rows * p->a_stride, steps);
    for (int i = 0; i < run->sink.stream_count; i++)
        add_stream(&streams, run->sink.streams[i], (run->first_row + row) * p->columns,
                   rows * p->columns, steps);
    if (count == 0)
        add_stream(&streams, run->sums, 0, 0, 1);
    return streams;
}

/* For many rows and packed weights that stay in L2. Here it is A and the output that come from
 * afar, so tiles go across all panels, and those two are walked in order. */
SHARED void block_resident(const ProductRun *run, const ProductBlock *block) {
    const Panels *panels = &run->panels;
    int64_t rows = block->rows.end - block->rows.begin,
            count = block->panels.end - block->panels.begin;
    RowSplit split = split_rows(rows, panels->tile_rows);
    Streams streams = streams_of(run, block, split.tiles * count);
    Tile tile = whole_depth(run, block);
    int64_t depth = tile.segments * tile.depth;
    tile.c_stride = count * panels->width;
    for (int64_t row = 0, delivered = 0; row < rows;) {
        int64_t height = split.height + (split.taller-- > 0);
        tile.c = run->sums + (row - delivered) * tile.c_stride;
        for (int64_t panel = block->panels.begin; panel < block->panels.end; panel++) {
            tile.b = run->b + panel * panels->width * depth;
            tile.b_stride = panel_width(panels, panel);
            take_turn(&streams, &tile, depth);
            panel_tile(panels, panel)(&tile, height);
            tile.c += panels->width;
        }
        tile.a += height;
        row += height;
        if ((row - delivered) * tile.c_stride >= EPILOGUE_FLOATS || row == rows) {
            deliver(run, block, run->sums, tile.c_stride, (Range){delivered, row}, block->panels);
            delivered = row;
        }
    }
}

SHARED void block_by_dots(const ProductRun *run, const ProductBlock *block) {
    const Product *p = run->product;
    int64_t rows = block->rows.end - block->rows.begin;
    for (int64_t panel = block->panels.begin; panel < block->panels.end; panel++) {
        int64_t column = panel * run->panels.width;
        Tile tile = whole_depth(run, block);
        tile.b = run->b + (block->group * p->columns + column) * p->b.column_stride;
        tile.b_stride = p->b.column_stride;
        tile.c_stride = run->panels.width + LANES;
        dot_block(&tile, rows, at_most(p->columns - column, run->panels.width));
        deliver(run, block, tile.c, tile.c_stride, (Range){0, rows}, (Range){panel, panel + 1});
    }
}

/* Without depth, every sum is empty. */
SHARED void block_of_zeros(const ProductRun *run, const ProductBlock *block) {
    int64_t rows = block->rows.end - block->rows.begin;
    int64_t width = (block->panels.end - block->panels.begin) * run->panels.width;
    __builtin_memset(run->sums, 0, (size_t)(rows * width) * sizeof(float));
    deliver(run, block, run->sums, width, (Range){0, rows}, block->panels);
}
