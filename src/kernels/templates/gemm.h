/* Matrix products, and convolutions as products.
 *
 * Work items are small, and a thread joins its own into rectangles of the output. A rectangle is
 * cut into blocks, whose rows of A stay in L2; a block's depth into chunks; and a chunk's columns
 * into strips, whose part of B stays in L2 while the next strip's is prefetched. Tiles then run
 * along the strip, row after row, and go to the epilogue while they are in L1. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/templates/gemm_dot.h"
#include "kernels/templates/slide.h"

typedef struct {
    int64_t rows, columns, depth; /* of a block, and of its chunks */
    int64_t strip_floats;
} Blocking;

#if defined(__AVX512F__) /* 1 MB of L2 */
static const Blocking blocking = {PRODUCT_BLOCK_ROWS, PRODUCT_BLOCK_COLUMNS, 512,
                                  PRODUCT_STRIP_FLOATS};
#else /* 512 KB */
static const Blocking blocking = {144, 256, 384, 24576};
#endif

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
            bool last = strip->panels.begin + i == panels->count - 1;
            (last ? panels->last_tile : panels->tile)(&tile, tile_rows);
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

SHARED void block_by_dots(const ProductRun *run, const ProductBlock *block) {
    const Product *p = run->product;
    int64_t rows = block->rows.end - block->rows.begin;
    for (int64_t panel = block->panels.begin; panel < block->panels.end; panel++) {
        int64_t column = panel * run->panels.width;
        Tile tile = {.a = run->segments.starts,
                     .a_pitch = rows,
                     .a_offset = block->group * p->segment_depth,
                     .segments = p->segments,
                     .depth = p->segment_depth,
                     .b = run->b + (block->group * p->columns + column) * p->b.column_stride,
                     .b_stride = p->b.column_stride,
                     .c = run->sums,
                     .c_stride = run->panels.width + LANES};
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
    int64_t height = even_part(rows.end - rows.begin, blocking.rows, PRODUCT_ITEM_ROWS);
    int64_t step = even_part(at_most(panels.end - panels.begin, per_group),
                             (uint32_t)blocking.columns / (uint32_t)run->panels.width, 1);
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
    ItemGrid grid = {parts_of(p->rows, PRODUCT_ITEM_ROWS), p->groups * run->panels.count,
                     .by_rows = p->rows >= p->columns * p->segments};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        select_matrix(run, part.grid);
        run_rectangle(run, run_block, scaled(part.rows, PRODUCT_ITEM_ROWS, p->rows), part.columns);
    }
}

/* There is a work item for each matrix, PRODUCT_ITEM_ROWS rows, group and panel. `dots` needs a B
 * with a depth stride of 1. */
INLINE void product(const Product *p, bool dots, Sink sink, const ingot_work *work) {
    ProductRun run = {
        .product = p, .panels = panels_of(p->columns, p->panel_vectors), .sink = sink};
    if (dots)
        run.panels.tile = run.panels.last_tile = NULL;
    run_items(&run,
              p->segments * p->segment_depth == 0 ? block_of_zeros
              : dots                              ? block_by_dots
                                                  : block_by_tiles,
              work);
}

/* For a B that is not packed. */
INLINE bool suits_dots(const Product *p) {
    return p->b.depth_stride == 1 && (is_narrow(p->columns, p->segment_depth, LANES) ||
                                      (p->rows <= DOTS && p->segment_depth >= 2 * LANES));
}
