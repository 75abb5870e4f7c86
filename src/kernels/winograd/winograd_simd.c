/* The loops of Winograd's method: transform a block's inputs, and then for each strip of columns
 * multiply and transform the products. */
#include "kernels/gemm/dots.h"
#include "kernels/winograd/block.h"

/* A tile's place along one axis. */
typedef struct {
    int64_t index, position; /* of the tile, and of its first output */
    int64_t phase;           /* among the tiles that interleave */
} AxisCursor;

typedef struct {
    int64_t image;
    AxisCursor y, x;
} TileCursor;

INLINE AxisCursor axis_cursor(const WindowAxis *axis, int m, int64_t index) {
    int64_t phase = axis->dilation == 1 ? 0 : index % axis->dilation;
    return (AxisCursor){index, (index - phase) * m + phase, phase};
}

static TileCursor cursor_at(const WinogradPlan *plan, int64_t tile) {
    int64_t line = tile / plan->tiles_across;
    return (TileCursor){line / plan->tiles_down,
                        axis_cursor(&plan->y, plan->form->height, line % plan->tiles_down),
                        axis_cursor(&plan->x, plan->form->width, tile % plan->tiles_across)};
}

INLINE void step_along(const WindowAxis *axis, int m, AxisCursor *at) {
    at->index++;
    at->position++;
    if (++at->phase == axis->dilation) {
        at->phase = 0;
        at->position += (m - 1) * axis->dilation;
    }
}

INLINE void step_cursor(const WinogradPlan *plan, int height, int width, TileCursor *at) {
    step_along(&plan->x, width, &at->x);
    if (at->x.index < plan->tiles_across)
        return;
    at->x = (AxisCursor){0};
    step_along(&plan->y, height, &at->y);
    if (at->y.index == plan->tiles_down)
        *at = (TileCursor){.image = at->image + 1};
}

INLINE void list_pixels(const WinogradBlock *block, int height, int width, TileCursor at,
                        const float **pixels) {
    const WinogradPlan *plan = block->plan;
    const float *zeros = scratch_floats(block, plan->offsets.zeros);
    const WindowAxis down = plan->y, across = plan->x;
    const int64_t top = at.y.position - down.pad,
                  left = at.x.position * stride_of(width) - across.pad;
    const int64_t first =
        at.image * plan->problem->window.image_step + top * down.step + left * across.step;
    const bool within_lines =
        left >= 0 && left + (points_of(width) - 1) * across.dilation < across.size;
    for (int i = 0; i < points_of(height); i++, pixels += points_of(width)) {
        const int64_t line = first + i * down.dilation * down.step;
        const bool inside = (uint64_t)(top + i * down.dilation) < (uint64_t)down.size;
        if (inside && within_lines) {
            UNROLL for (int j = 0; j < points_of(width); j++) {
                pixels[j] = block->image + line + j * across.dilation * across.step;
            }
            continue;
        }
        NO_UNROLL for (int j = 0; j < points_of(width); j++) {
            const bool within =
                inside && (uint64_t)(left + j * across.dilation) < (uint64_t)across.size;
            pixels[j] = within ? block->image + line + j * across.dilation * across.step : zeros;
        }
    }
}

static TileInputs inputs_at(const WinogradBlock *block, TileCursor at) {
    const WinogradPlan *plan = block->plan;
    TileInputs tile;
    tile.height =
        smaller(ceil_div(plan->y.positions - at.y.position, plan->y.dilation), plan->form->height);
    tile.width =
        smaller(ceil_div(plan->x.positions - at.x.position, plan->x.dilation), plan->form->width);
    list_pixels(block, plan->form->height, plan->form->width, at, tile.pixels);
    return tile;
}

/* A quick test that spares most tiles the guard's exact one: each central pixel has a fair share of
 * the tile's energy, and that is neither huge nor tiny. */
INLINE bool is_plainly_even(const Energies *e, int height, int width) {
    vf32 all =
        e->others[0] + e->others[1] + e->central[0] + e->central[1] + e->central[2] + e->central[3];
    const int down = height > 2 ? 2 : 0, across = width > 2;
    vf32 central = fold_dots(
        (vf32[]){e->central[0], e->central[across], e->central[down], e->central[down + across]});
    float total = v_fold(all, v_add);
    return total > 0x1p-60F && total < 0x1p60F && !v_any(central < total * 0x1p-12F);
}

/* For a microkernel that converts its rows: a tile's points, as if they were a block. */
static void prepare_points(const WinogradBlock *block, int64_t point_stride, float *out) {
    const WinogradPlan *plan = block->plan;
    const char *starts[MAX_TILE_PIXELS];
    PER_ISA(space_evenly)
    (starts, plan->points, block->scratch + plan->offsets.unprepared,
     point_stride * (int64_t)sizeof(float));
    Strip points;
    points.plan = &plan->product;
    points.rows = plan->points;
    points.source = (RowsOfA){starts, 0, 0, 1, plan->point_problem.k};
    plan->product.microkernel->prepare_a(&points, out);
}

INLINE float *inputs_of_tile(const WinogradBlock *block, int64_t tile) {
    const WinogradPlan *plan = block->plan;
    int64_t among = plan->on_the_fly ? tile % ON_THE_FLY_TILES : 0;
    return scratch_floats(block, plan->offsets.inputs) + (tile - among) * plan->inputs.tile +
           among * LANES;
}

/* Points start at channel `channels % LANES` and wrap around, and the weights are ordered to match.
 * That way every load is a whole vector within the pixel, and every store is aligned. */
INLINE void transform_inputs(WinogradBlock *block, int height, int width) {
    const WinogradPlan *plan = block->plan;
    const bool prepares = plan->product.prepared_row_bytes;
    const int64_t channels = plan->point_problem.k, vector_stride = plan->inputs.vector;
    const int64_t point_stride = prepares ? plan->unprepared_point_stride : plan->inputs.point;
    TileCursor at = cursor_at(plan, block->tiles.begin);
    block->direct = 0;
    for (int64_t tile = 0; tile < span_length(block->tiles); tile++) {
        const float *list[MAX_TILE_PIXELS], **pixels = list;
        list_pixels(block, height, width, at, pixels);
        float *points = prepares ? scratch_floats(block, plan->offsets.unprepared)
                                 : inputs_of_tile(block, tile);
        Energies energies = {0};
        for (int64_t next = 0; next < channels; next += LANES, points += vector_stride) {
            int64_t channel = next + LANES <= channels ? next + channels % LANES : 0;
            OPAQUE(pixels);
            tile_to_points(height, width, pixels, channel, points, point_stride, &energies);
        }
        if (!is_plainly_even(&energies, height, width)) {
            TileInputs inputs = inputs_at(block, at);
            block->direct |= (uint64_t)PER_ISA(needs_direct_tile)(plan, &inputs) << tile;
        }
        if (prepares)
            prepare_points(block, point_stride, inputs_of_tile(block, tile));
        step_cursor(plan, height, width, &at);
    }
}

/* `values` is [height][width * tiles][column], for some tiles along a line from `at` on. With
 * dilation, they are either whole groups of those that interleave, whose outputs are then
 * `adjacent`, or part of one group. */
static void deliver_tiles(const WinogradBlock *block, TileCursor at, int64_t tiles, bool adjacent,
                          Span columns, const float *values) {
    const WinogradPlan *plan = block->plan;
    const int64_t width = plan->form->width, length = adjacent ? tiles * width : tiles;
    for (int i = 0; i < plan->form->height; i++) {
        int64_t y = at.y.position + i * plan->y.dilation;
        for (int j = 0; j < (adjacent ? 1 : width); j++, values += length * plan->strip_columns) {
            int64_t x = at.x.position + j * plan->x.dilation;
            if (y < plan->y.positions && x < plan->x.positions)
                sink_deliver(block->sink,
                             (Block){values, plan->strip_columns,
                                     (at.image * plan->y.positions + y) * plan->x.positions + x,
                                     smaller(length, plan->x.positions - x), columns.begin,
                                     span_length(columns)});
        }
    }
}

INLINE void transform_outputs(const WinogradBlock *block, Span columns, int height, int width) {
    const WinogradPlan *plan = block->plan;
    const int64_t stride = plan->strip_columns, dilation = plan->x.dilation;
    const int64_t capacity = WINOGRAD_OUTPUT_FLOATS / (height * width) / stride;
    const float *products = scratch_floats(block, plan->offsets.products);
    float *outputs = scratch_floats(block, plan->offsets.outputs);
    TileCursor at = cursor_at(plan, block->tiles.begin);
    uint64_t direct = block->direct;
    for (int64_t left = span_length(block->tiles), count; left > 0; left -= count) {
        count = smaller(smaller(left, capacity), plan->tiles_across - at.x.index);
        bool adjacent = at.x.phase == 0 && count >= dilation;
        if (dilation > 1)
            count = adjacent ? count - count % dilation : smaller(count, dilation - at.x.phase);
        const TileCursor first = at;
        for (int64_t i = 0; i < count; i++, products += stride, direct >>= 1) {
            TileOutputs out = {outputs + (at.x.position - first.x.position) * stride,
                               count * width * stride, (adjacent ? dilation : count) * stride};
            if (direct & 1) {
                TileInputs inputs = inputs_at(block, at);
                PER_ISA(convolve_tile)(block, &inputs, columns, out);
            } else {
                for (int64_t n = 0; n < span_length(columns); n += LANES)
                    points_to_tile(height, width, products + n, plan->product_point_stride,
                                   out.first + n, out.line_stride, out.pixel_stride);
            }
            step_cursor(plan, height, width, &at);
        }
        deliver_tiles(block, first, count, adjacent, columns, outputs);
    }
}

#define DEFINE_TRANSFORMS(height, width)                                                           \
    static void inputs_##height##x##width(WinogradBlock *block) {                                  \
        transform_inputs(block, height, width);                                                    \
    }                                                                                              \
    static void outputs_##height##x##width(const WinogradBlock *block, Span columns) {             \
        transform_outputs(block, columns, height, width);                                          \
    }
DEFINE_TRANSFORMS(4, 4)
DEFINE_TRANSFORMS(2, 2)
DEFINE_TRANSFORMS(1, 4)
DEFINE_TRANSFORMS(1, 3)

static const struct {
    void (*inputs)(WinogradBlock *block);
    void (*outputs)(const WinogradBlock *block, Span columns);
} transforms[WINOGRAD_FORM_COUNT] = {
    [WINOGRAD_4X4] = {inputs_4x4, outputs_4x4},
    [WINOGRAD_2X2] = {inputs_2x2, outputs_2x2},
    [WINOGRAD_1X4] = {inputs_1x4, outputs_1x4},
    [WINOGRAD_1X3_STRIDED] = {inputs_1x3, outputs_1x3},
    [WINOGRAD_4X4_ON_THE_FLY] = {inputs_4x4, outputs_4x4},
};

/* Where the weights stay in L2, the products take turns to prefetch roughly what the next block
 * will read and this one will write: the tiles' lines, taken in order. */
typedef struct {
    int count;
    Prefetch streams[1 + SINK_MAX_STREAMS];
} Streams;

static Streams streams_after(const WinogradBlock *block) {
    const WinogradPlan *plan = block->plan;
    const int64_t height = plan->form->height, tiles = span_length(block->tiles);
    const int64_t pixels = tiles * height * plan->form->width;
    const TileCursor at = cursor_at(plan, block->tiles.begin);
    const int64_t line = at.y.position + (height > 1 ? height : 0), along = at.x.position * height;
    Streams s = {1 + (int)block->epilogue->stream_count};
    const int64_t steps =
        larger(plan->product.panels * plan->points * ceil_div(tiles, plan->product.mr) *
                   (plan->point_problem.k / plan->product.microkernel->kr) / s.count,
               1);
    int64_t first = at.image * plan->problem->window.image_step + (line + 1) * plan->y.step +
                    (along + pixels) * plan->x.stride * plan->x.step;
    s.streams[0] =
        (Prefetch){(uintptr_t)block->image + (uintptr_t)first * sizeof(float),
                   (uintptr_t)ceil_div(4 * pixels * plan->x.stride * plan->point_problem.k, steps)};
    for (int i = 1; i < s.count; i++) {
        int64_t row_bytes = 4 * block->epilogue->streams[i - 1].row_stride;
        first = (at.image * plan->y.positions + line) * plan->x.positions + along;
        s.streams[i] =
            (Prefetch){(uintptr_t)block->sink->tensors[block->epilogue->streams[i - 1].tensor] +
                           (uintptr_t)(first * row_bytes),
                       (uintptr_t)ceil_div(pixels * row_bytes, steps)};
    }
    return s;
}

/* Multiplies every point's inputs by the panels of a strip. */
static void multiply_points(const WinogradBlock *block, const char *const *starts, Span columns,
                            Streams *streams) {
    enum { LEAST_DISTANCE = 16 << 10 };
    const WinogradPlan *plan = block->plan;
    const GemmPlan *product = &plan->product;
    Strip strip = {
        .plan = product, .rows = span_length(block->tiles), .sums_stride = plan->strip_columns};
    const int64_t tiles = ceil_div(strip.rows, product->mr);
    for (int64_t n = columns.begin; n < columns.end; n += product->nr) {
        strip.columns = smaller(product->nr, columns.end - n);
        strip.b_stride = panel_width(product, strip.columns);
        const int64_t panel_bytes = strip.b_stride * product->column_bytes;
        const char *panel =
            block->weights + plan->taps_bytes + n * plan->points * product->column_bytes;
        Prefetch weights = {0, (uintptr_t)ceil_div(4 * strip.b_stride, tiles)};
        for (int point = 0, turn = 0; point < plan->points; point++, panel += panel_bytes) {
            strip.a = (RowsOfA){starts, 0, point * plan->inputs.point * (int64_t)sizeof(float), 1,
                                plan->point_problem.k};
            strip.panel = panel;
            strip.sums = scratch_floats(block, plan->offsets.products) +
                         point * plan->product_point_stride + (n - columns.begin);
            weights.next = (uintptr_t)panel + (uintptr_t)larger(panel_bytes, LEAST_DISTANCE);
            Prefetch *prefetch = streams ? &streams->streams[turn] : &weights;
            turn = streams && turn + 1 < streams->count ? turn + 1 : 0;
            strip.prefetch = *prefetch;
            product->microkernel->multiply(&strip);
            *prefetch = strip.prefetch;
        }
    }
}

/* Tiles past the last are multiplied too, and must not hold slow subnormal numbers. */
static void clear_spare_tiles(const WinogradBlock *block) {
    const WinogradPlan *plan = block->plan;
    for (int64_t tile = span_length(block->tiles); tile % ON_THE_FLY_TILES; tile++)
        for (int64_t i = 0; i < plan->points * plan->point_problem.k / LANES; i++)
            v_store(inputs_of_tile(block, tile) + i * plan->inputs.point, (vf32){0});
}

static void convolve_rectangle(WinogradBlock *block, Span tiles, Span strips) {
    const WinogradPlan *plan = block->plan;
    const int64_t height = even_part(span_length(tiles), plan->block_tiles,
                                     plan->on_the_fly ? ON_THE_FLY_TILES : plan->product.mr);
    const bool cached =
        plan->points * plan->product.group_bytes <= plan->product.cpu.l2_bytes * 3 / 4;
    const char *starts[WINOGRAD_MAX_TILES];
    CONTRACT(height <= plan->block_tiles && plan->block_tiles <= WINOGRAD_MAX_TILES);
    PER_ISA(space_evenly)
    (starts, height, block->scratch + plan->offsets.inputs,
     plan->inputs.tile * (int64_t)sizeof(float));
    for (int64_t tile = tiles.begin; tile < tiles.end; tile += height) {
        block->tiles = (Span){tile, smaller(tile + height, tiles.end)};
        transforms[plan->problem->form].inputs(block);
        if (plan->on_the_fly)
            clear_spare_tiles(block);
        Streams streams = streams_after(block);
        for (int64_t strip = strips.begin; strip < strips.end; strip++) {
            Span columns = {strip * plan->strip_columns,
                            smaller((strip + 1) * plan->strip_columns, plan->problem->columns)};
            if (plan->on_the_fly)
                PER_ISA(multiply_on_the_fly)(block, columns);
            else
                multiply_points(block, starts, columns,
                                cached && tile > tiles.begin ? &streams : NULL);
            transforms[plan->problem->form].outputs(block, columns);
        }
    }
}

static const char *tile(ingot_tiling *tiling) {
    const WinogradDescriptor *d = descriptor_of(tiling);
    WinogradPlan *plan = tiling->tiling_data;
    winograd_geometry(&PER_ISA(microkernels), &d->problem, &d->cpu, plan);
    set_workload(tiling, plan->workload);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const WinogradDescriptor *d = descriptor_of(args->tiling);
    const WinogradPlan *plan = args->tiling->tiling_data;
    CONTRACT(d->cpu.lanes == LANES && work->begin >= 0 && work->end <= plan->workload.items);
    Sink sink = PER_ISA(sink_of_step)(args, &d->epilogue, work);
    WinogradBlock block = {.plan = plan,
                           .image = args->data[0],
                           .weights = args->data[1],
                           .scratch = work->scratch,
                           .sink = &sink,
                           .epilogue = &d->epilogue};
    memset(block.scratch + plan->offsets.zeros, 0, (size_t)plan->point_problem.k * sizeof(float));
    for (Span items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(plan->grid, &items);
        convolve_rectangle(&block, part.rows, part.columns);
    }
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(winograd_kernel) = {tile, run, sizeof(WinogradPlan)};
