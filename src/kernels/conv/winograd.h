/* Winograd's convolutions: three taps with stride 1 on one or two axes, or with stride 2 on one.
 *
 * The output is cut into tiles. For a block of tiles, the inputs become one matrix [tile, channel]
 * per point; each is multiplied by that point's weights; and the products become outputs. With
 * dilation d, a tile's outputs are d apart, and d tiles in a row interleave. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/conv/winograd_transforms.h"
#include "kernels/gemm/gemm_panel.h"

typedef struct {
    int64_t images, image_step;
    int64_t channels; /* at least LANES */
    SlideAxis y, x;
    int64_t columns;
    int64_t block_tiles; /* at least a register tile's rows, up to WINOGRAD_MAX_TILES */
    const float *input;
    const float *weights; /* the panels of [point * channel, column] */
} Winograd;

typedef struct WinogradRun WinogradRun;

/* What is specialised for a size of tile. */
typedef struct {
    int height, width;
    void (*transform_inputs)(const WinogradRun *run, Range tiles);
    void (*transform_outputs)(const WinogradRun *run, Range tiles, Range columns);
    /* Computes a strip's products from weights of its own kind. NULL for transformed panels. */
    void (*multiply)(const WinogradRun *run, int64_t tiles, Range columns);
} WinogradForm;

struct WinogradRun {
    const Winograd *w;
    WinogradForm form;
    Panels panels;
    Sink sink;
    int64_t tiles_down, tiles_across, strip_panels;
    /* [point][tile][channel] and [point][tile][column of a strip]. */
    float *inputs, *products;
    int64_t input_stride, input_point_stride, product_stride, product_point_stride;
    const float *zeros;
    bool cached; /* whether the weights stay in L2 */
};

INLINE int64_t tiles_along(const SlideAxis *axis, int m) {
    int64_t span = m * axis->dilation;
    return axis->positions / span * axis->dilation +
           at_most(axis->positions % span, axis->dilation);
}

/* A tile's place along one axis. */
typedef struct {
    int64_t index, position; /* of the tile, and of its first output */
    int64_t phase;           /* among the tiles that interleave */
} TilePlace;

INLINE TilePlace place_of(const SlideAxis *axis, int m, int64_t index) {
    int64_t phase = axis->dilation == 1 ? 0 : index % axis->dilation;
    return (TilePlace){index, (index - phase) * m + phase, phase};
}

INLINE void step_place(const SlideAxis *axis, int m, TilePlace *place) {
    place->index++;
    place->position++;
    if (++place->phase == axis->dilation) {
        place->phase = 0;
        place->position += (m - 1) * axis->dilation;
    }
}

typedef struct {
    int64_t image;
    TilePlace y, x;
} TileCursor;

INLINE TileCursor cursor_at(const WinogradRun *run, int height, int width, int64_t tile) {
    int64_t line = tile / run->tiles_across;
    return (TileCursor){line / run->tiles_down,
                        place_of(&run->w->y, height, line % run->tiles_down),
                        place_of(&run->w->x, width, tile % run->tiles_across)};
}

INLINE void step_cursor(const WinogradRun *run, int height, int width, TileCursor *at) {
    step_place(&run->w->x, width, &at->x);
    if (at->x.index < run->tiles_across)
        return;
    at->x = (TilePlace){0};
    step_place(&run->w->y, height, &at->y);
    if (at->y.index == run->tiles_down)
        *at = (TileCursor){.image = at->image + 1};
}

INLINE void list_pixels(const WinogradRun *run, int height, int width, TileCursor at,
                        const float **pixels) {
    const Winograd *w = run->w;
    for (int i = 0; i < points_of(height); i++) {
        int64_t y = at.y.position + i * w->y.dilation - w->y.pad;
        int64_t line = at.image * w->image_step + y * w->y.step;
        uint64_t size = (uint64_t)y < (uint64_t)w->y.size ? (uint64_t)w->x.size : 0;
        UNROLL for (int j = 0; j < points_of(width); j++) {
            int64_t x = at.x.position * stride_of(width) + j * w->x.dilation - w->x.pad;
            *pixels++ = (uint64_t)x < size ? w->input + line + x * w->x.step : run->zeros;
        }
    }
}

/* Points start at channel `channels % LANES` and wrap around, and the weights are ordered to match.
 * That way every load is a whole vector within the pixel, and every store is aligned. */
INLINE void transform_inputs(const WinogradRun *run, Range tiles, int height, int width) {
    const int64_t channels = run->w->channels, point_stride = run->input_point_stride;
    TileCursor at = cursor_at(run, height, width, tiles.begin);
    for (int64_t tile = 0; tile < tiles.end - tiles.begin; tile++) {
        const float *list[WINOGRAD_MAX_POINTS * WINOGRAD_MAX_POINTS], **pixels = list;
        list_pixels(run, height, width, at, pixels);
        float *points = run->inputs + tile * run->input_stride;
        for (int64_t next = 0; next < channels; next += LANES) {
            int64_t channel = next + LANES <= channels ? next + channels % LANES : 0;
            OPAQUE(pixels);
            tile_to_points(height, width, pixels, channel, points + next, point_stride);
        }
        step_cursor(run, height, width, &at);
    }
}

/* Outputs gather in L1, a few tiles at a time. */
enum { WINOGRAD_OUTPUT_FLOATS = 4096 };

/* `values` is [height][width * tiles][column], for tiles that start `at` one place. They are whole
 * groups of those that interleave, in which case their outputs are adjacent, or part of one. */
INLINE void deliver_tiles(const WinogradRun *run, int height, int width, TileCursor at,
                          int64_t tiles, bool adjacent, Range columns, const float *values) {
    const Winograd *w = run->w;
    int64_t length = adjacent ? tiles * width : tiles;
    for (int i = 0; i < height; i++) {
        int64_t y = at.y.position + i * w->y.dilation;
        for (int j = 0; j < (adjacent ? 1 : width); j++, values += length * run->product_stride) {
            int64_t x = at.x.position + j * w->x.dilation;
            if (y < w->y.positions && x < w->x.positions)
                run->sink.epilogue(run->sink.args,
                                   (Block){values, run->product_stride,
                                           (at.image * w->y.positions + y) * w->x.positions + x,
                                           at_most(length, w->x.positions - x), columns.begin,
                                           columns.end - columns.begin});
        }
    }
}

INLINE void transform_outputs(const WinogradRun *run, Range tiles, Range columns, int height,
                              int width) {
    vf32 room[WINOGRAD_OUTPUT_FLOATS / LANES];
    const int64_t stride = run->product_stride, point_stride = run->product_point_stride;
    const int64_t dilation = run->w->x.dilation;
    const int64_t capacity = WINOGRAD_OUTPUT_FLOATS / (height * width) / stride;
    const float *products = run->products;
    TileCursor at = cursor_at(run, height, width, tiles.begin);
    for (int64_t left = tiles.end - tiles.begin, count; left > 0; left -= count) {
        count = at_most(at_most(left, capacity), run->tiles_across - at.x.index);
        bool adjacent = at.x.phase == 0 && count >= dilation;
        if (dilation > 1)
            count = adjacent ? count - count % dilation : at_most(count, dilation - at.x.phase);
        TileCursor first = at;
        for (int64_t i = 0; i < count; i++, products += stride) {
            float *out = (float *)room + (at.x.position - first.x.position) * stride;
            for (int64_t n = 0; n < columns.end - columns.begin; n += LANES)
                points_to_tile(height, width, products + n, point_stride, out + n,
                               count * width * stride, (adjacent ? dilation : count) * stride);
            step_cursor(run, height, width, &at);
        }
        deliver_tiles(run, height, width, first, count, adjacent, columns, (float *)room);
    }
}

#define DEFINE_WINOGRAD_FORM(name, height, width)                                                  \
    SHARED void name##_inputs(const WinogradRun *run, Range tiles) {                               \
        transform_inputs(run, tiles, height, width);                                               \
    }                                                                                              \
    SHARED void name##_outputs(const WinogradRun *run, Range tiles, Range columns) {               \
        transform_outputs(run, tiles, columns, height, width);                                     \
    }                                                                                              \
    __attribute__((unused)) static const WinogradForm name = {height, width, name##_inputs,        \
                                                              name##_outputs}

DEFINE_WINOGRAD_FORM(winograd_4x4, 4, 4);
DEFINE_WINOGRAD_FORM(winograd_2x2, 2, 2);
DEFINE_WINOGRAD_FORM(winograd_1x4, 1, 4);
DEFINE_WINOGRAD_FORM(winograd_1x3, 1, 3);

enum { WINOGRAD_PREFETCH_FLOATS = 4096 }; /* the least distance */

/* Multiplies every point's inputs by one panel, into `products`. */
INLINE void multiply_points(const WinogradRun *run, const float *const *starts, int64_t rows,
                            int64_t panel, float *products, Streams *streams) {
    const Panels *panels = &run->panels;
    int points = points_of(run->form.height) * points_of(run->form.width);
    int64_t depth = run->w->channels, width = panel_width(panels, panel);
    TileFunction *multiply = panel_tile(panels, panel);
    RowSplit split = split_rows(rows, panels->tile_rows);
    Tile tile = {.segments = 1,
                 .depth = depth,
                 .b = run->w->weights + panel * panels->width * points * depth,
                 .b_stride = width,
                 .c_stride = run->product_stride,
                 .ahead_step = prefetch_step(width, split)};
    for (int point = 0; point < points; point++, tile.b += depth * width) {
        tile.a = starts;
        tile.a_offset = point * run->input_point_stride;
        tile.c = products + point * run->product_point_stride;
        tile.ahead = (uintptr_t)tile.b +
                     sizeof(float) * (uintptr_t)at_least(depth * width, WINOGRAD_PREFETCH_FLOATS);
        if (streams)
            take_turn(streams, &tile, split.tiles * depth);
        if (rows <= STREAM_MAX_ROWS && !run->cached)
            multiply_streaming(tile, multiply, split);
        else
            multiply_rows(&tile, multiply, split);
    }
}

/* Roughly what the next block will read and this one will write: the tiles' lines, taken in order.
 */
INLINE Streams streams_after(const WinogradRun *run, Range tiles) {
    const Winograd *w = run->w;
    int height = run->form.height, width = run->form.width;
    int64_t count = tiles.end - tiles.begin, pixels = count * height * width;
    int64_t calls = run->panels.count * points_of(height) * points_of(width) *
                    split_rows(count, run->panels.tile_rows).tiles;
    float steps = (float)(calls * w->channels) / (float)(1 + run->sink.stream_count);
    TileCursor at = cursor_at(run, height, width, tiles.begin);
    int64_t line = at.y.position + (height > 1 ? height : 0), along = at.x.position * height;
    Streams streams = {0};
    add_stream(&streams, w->input,
               at.image * w->image_step + (line + 1) * w->y.step +
                   (along + pixels) * w->x.stride * w->x.step,
               pixels * w->x.stride * w->channels, steps);
    for (int i = 0; i < run->sink.stream_count; i++)
        add_stream(&streams, run->sink.streams[i],
                   ((at.image * w->y.positions + line) * w->x.positions + along) * w->columns,
                   pixels * w->columns, steps);
    return streams;
}

INLINE void winograd_rectangle(const WinogradRun *run, Range tiles, Range strips) {
    const float *starts[WINOGRAD_MAX_TILES];
    int64_t height = even_part(tiles.end - tiles.begin, run->w->block_tiles,
                               run->form.multiply ? WINOGRAD_LEAN_TILES : run->panels.tile_rows);
    for (int64_t i = 0; i < height; i++)
        starts[i] = run->inputs + i * run->input_stride;
    for (int64_t tile = tiles.begin; tile < tiles.end; tile += height) {
        Range block = {tile, at_most(tile + height, tiles.end)};
        run->form.transform_inputs(run, block);
        Streams streams = streams_after(run, block);
        bool weights_are_in = run->cached && tile > tiles.begin;
        for (int64_t strip = strips.begin; strip < strips.end; strip++) {
            int64_t first = strip * run->strip_panels, column = strip * run->product_stride;
            Range columns = {column, at_most(column + run->product_stride, run->w->columns)};
            if (run->form.multiply)
                run->form.multiply(run, block.end - block.begin, columns);
            else
                for (int64_t i = 0; i < at_most(run->strip_panels, run->panels.count - first); i++)
                    multiply_points(run, starts, block.end - block.begin, first + i,
                                    run->products + i * run->panels.width,
                                    weights_are_in ? &streams : NULL);
            run->form.transform_outputs(run, block, columns);
        }
    }
}

/* The scratch memory holds the inputs, the products and a pixel of zeros. */
SHARED void winograd_items(WinogradRun *run, const ingot_work *work) {
    const Winograd *w = run->w;
    int points = points_of(run->form.height) * points_of(run->form.width);
    run->tiles_down = tiles_along(&w->y, run->form.height);
    run->tiles_across = tiles_along(&w->x, run->form.width);
    run->strip_panels = at_most(WINOGRAD_STRIP_COLUMNS / run->panels.width, run->panels.count);
    run->input_stride = parts_of(w->channels, LANES) * LANES;
    run->input_point_stride = winograd_point_stride(w->block_tiles, run->input_stride);
    run->product_stride = run->strip_panels * run->panels.width;
    run->product_point_stride = winograd_point_stride(w->block_tiles, run->product_stride);
    run->cached = points * w->channels * w->columns <= 3 * blocking.resident_floats;
    run->inputs = work->scratch;
    run->products = run->inputs + points * run->input_point_stride;
    run->zeros = __builtin_memset(run->products + points * run->product_point_stride, 0,
                                  (size_t)w->channels * sizeof(float));

    int64_t tiles = w->images * run->tiles_down * run->tiles_across;
    ItemGrid grid = {count_bands(tiles, WINOGRAD_ITEM_TILES),
                     parts_of(run->panels.count, run->strip_panels),
                     .by_rows = tiles >= w->columns};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        winograd_rectangle(run, rows_of_bands(part.rows, grid.rows, tiles), part.columns);
    }
}

/* There is a work item for each band of tiles and each strip: as many whole panels as
 * fit in WINOGRAD_STRIP_COLUMNS. */
INLINE void winograd(const Winograd *w, WinogradForm form, Sink sink, const ingot_work *work) {
    Panels panels = panels_of(w->columns, panel_vectors(w->columns, LANES, TILE_REGISTERS));
    winograd_items(&(WinogradRun){w, form, panels, sink}, work);
}
