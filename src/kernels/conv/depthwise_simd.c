#include "kernels/conv/depthwise.h"

#include "kernels/epilogue/apply_post_ops.h"

/* What a tile function is compiled for. With more than one tap, that is the whole width of a window
 * without dilation, and each input is loaded once for all the outputs that use it. One tap and a
 * stride of 1 serve any window. */
typedef struct {
    LaneReading reading;
    int taps, stride, pixels;
} TileShape;

/* Some channels of one line of the output. */
typedef struct {
    const DepthwisePlan *plan;
    const char *const *lines; /* see list_input_lines */
    int64_t line_count;
    const float *weights;
    int32_t byte_mask; /* turns a byte into a float that exceeds its value by `byte_excess` */
    float byte_excess;
    Span channels;
    int64_t row; /* of its first pixel in the output */
    const Sink *sink;
    bool in_registers; /* whether whole tiles take the sink's post-ops there */
} Line;

/* Which input channels a vector of outputs reads. */
typedef struct {
    int64_t first, count, outputs;
    vi32 lanes; /* the first channel of each lane's group, counted from `first` */
} LaneSources;

INLINE LaneSources lane_sources(const DepthwisePlan *plan, LaneReading reading, int64_t channel) {
    const int64_t outputs = smaller(plan->problem->outputs - channel, LANES);
    if (reading == READS_OWN || reading == READS_BYTES)
        return HAS_MASKS ? (LaneSources){channel, outputs, outputs}
                         : (LaneSources){channel, LANES, LANES};
    if (plan->problem->groups == 1)
        return (LaneSources){0, 0, outputs};
    const int64_t group = channel / plan->group_outputs, first = group * plan->group_inputs;
    vi32 members = v_lane_numbers() +
                   (int32_t)smaller(channel - group * plan->group_outputs, INT32_MAX - LANES);
    vi32 groups = {0};
    for (int64_t end = plan->group_outputs; reading == READS_MIXED && end <= members[LANES - 1];
         end += plan->group_outputs)
        groups -= members >= (int32_t)end;
    return (LaneSources){first, smaller(plan->problem->window.channels - first, LANES), outputs,
                         groups * (int32_t)plan->group_inputs};
}

INLINE vf32 load_input(const Line *line, LaneReading reading, const void *from,
                       LaneSources sources) {
    switch (reading) {
    case READS_OWN: return v_load_part(from, sources.count);
    case READS_BYTES:
        return (vf32)(v_widen_bytes(from, sources.count, false) ^ line->byte_mask) -
               line->byte_excess;
    case READS_MIXED: return v_permute(v_load_part(from, sources.count), sources.lanes);
    default: return (vf32)v_splat_quad(from);
    }
}

/* One line of taps, or one tap, and the inputs that a tile meets them with. */
typedef struct {
    uintptr_t input; /* the first, which may lie in the padding */
    int64_t input_step;
    uint32_t inside; /* a bit for each input that does not */
    const float *weights;
    int64_t tap_step;
} Taps;

INLINE int span_of(TileShape shape) {
    return (shape.pixels - 1) * shape.stride + shape.taps;
}

/* The taps go in as many phases as the stride. No two phases read the same input, so only one's
 * weights need registers. */
INLINE void add_taps(Tile *tile, const Line *line, TileShape shape, Taps taps, LaneSources sources,
                     bool checks) {
    UNROLL for (int phase = 0; phase < shape.stride; phase++) {
        vf32 weights[7];
        UNROLL for (int t = phase; t < shape.taps; t += shape.stride) {
            weights[t] = v_load_part(taps.weights + t * taps.tap_step, sources.outputs);
        }
        uintptr_t from = taps.input + (uintptr_t)(phase * taps.input_step);
        UNROLL for (int i = phase; i < span_of(shape); i += shape.stride) {
            OPAQUE(from);
            if (!checks || __builtin_expect(taps.inside >> i & 1, 1)) {
                vf32 x = load_input(line, shape.reading, (const void *)from, sources);
                IN_REGISTER(x);
                UNROLL for (int t = phase; t < shape.taps; t += shape.stride) {
                    int pixel = (i - t) / shape.stride;
                    if (i >= t && pixel < shape.pixels)
                        tile->at[pixel][0] = v_accumulate(tile->at[pixel][0], x, weights[t]);
                }
            }
            from += (uintptr_t)(shape.stride * taps.input_step);
        }
    }
}

/* A bit for each of `count` inputs, `step` apart from `at` on, that lies within the line. */
INLINE uint32_t inputs_inside(const WindowAxis *x, int64_t at, int64_t step, int count) {
    if (step == 1 || (at >= 0 && at + (count - 1) * step < x->size))
        return ~(~0U << larger(smaller(x->size - at, count), 0)) &
               ~0U << smaller(larger(-at, 0), count);
    uint32_t inside = 0;
    NO_UNROLL for (int i = 0; i < count; i++) inside |=
        (uint32_t)((uint64_t)(at + i * step) < (uint64_t)x->size) << i;
    return inside;
}

INLINE void sum_tile(Tile *tile, const Line *line, TileShape shape, int64_t at, uint32_t inside,
                     int64_t channel, bool checks) {
    const DepthwisePlan *plan = line->plan;
    const WindowAxis *x = last_axis(&plan->problem->window);
    const bool single = shape.reading == READS_OWN || shape.reading == READS_BYTES;
    const int64_t element = shape.reading == READS_BYTES ? 1 : sizeof(float);
    const int64_t members = single ? 1 : plan->group_inputs, outputs = plan->problem->outputs;
    const int64_t passes = shape.taps == 1 ? x->taps : 1, step = x->step * element;
    const int64_t member_step =
        shape.reading == READS_SPLAT ? plan->problem->channel_step * element : 0;
    const LaneSources sources = lane_sources(plan, shape.reading, channel);
    Taps taps = {0, shape.taps == 1 ? x->stride * step : step, inside, NULL, members * outputs};
    const float *weights = line->weights + channel;
    NO_UNROLL for (int64_t i = 0; i < line->line_count; i++, weights += x->taps * taps.tap_step) {
        if (!line->lines[i])
            continue;
        NO_UNROLL for (int64_t tap = 0; tap < passes; tap++) {
            const int64_t first = at + tap * x->dilation;
            if (checks && shape.taps == 1)
                taps.inside = inputs_inside(x, first, x->stride, shape.pixels);
            taps.input =
                (uintptr_t)line->lines[i] + (uintptr_t)(first * step + sources.first * element);
            taps.weights = weights + tap * taps.tap_step;
            LaneSources member = sources;
            NO_UNROLL for (int64_t j = 0; j < members; j++, member.lanes += 1) {
                add_taps(tile, line, shape, taps, member, checks);
                taps.input += (uintptr_t)member_step;
                taps.weights += outputs;
            }
        }
    }
}

INLINE uint32_t post_ops_for(LaneReading reading) {
    return reading == READS_BYTES ? INTEGER_POST_OPS : FLOAT_POST_OPS;
}

/* The tiles of some pixels. Those that are not finished in registers go to `sums`. */
INLINE void sweep_tiles(const Line *given, Span pixels, float *sums, TileShape shape) {
    const Line line = *given; /* a copy, which no store can change */
    const WindowAxis x = *last_axis(&line.plan->problem->window);
    const int64_t outputs = line.plan->problem->outputs, stride = line.plan->block_channels;
    const int64_t reach = (shape.pixels - 1) * x.stride + (x.taps - 1) * x.dilation;
    const bool overlaps =
        !HAS_MASKS && (shape.reading == READS_OWN || shape.reading == READS_BYTES);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += shape.pixels) {
        const int64_t at = pixel * x.stride - x.pad;
        const uint32_t inside = inputs_inside(&x, at, 1, span_of(shape));
        for (int64_t next = line.channels.begin; next < line.channels.end; next += LANES) {
            const int64_t channel = overlaps ? smaller(next, outputs - LANES) : next;
            Tile tile;
            tile_clear(&tile, shape.pixels, 1);
            if (at >= 0 && at + reach < x.size)
                sum_tile(&tile, &line, shape, at, inside, channel, false);
            else
                sum_tile(&tile, &line, shape, at, inside, channel, true);
            if (shape.reading == READS_BYTES)
                FOR_EACH_ROW (r, shape.pixels)
                    tile.at[r][0] = (vf32) __builtin_convertvector(tile.at[r][0], vi32);
            if (line.in_registers && pixel + shape.pixels <= pixels.end)
                apply_post_ops(&tile,
                               (TilePlace){line.row + pixel, channel, shape.pixels, 1,
                                           HAS_MASKS ? smaller(outputs - channel, LANES) : LANES},
                               post_ops_for(shape.reading), line.sink->params, line.sink->tensors);
            else
                tile_store(&tile, shape.pixels, 1,
                           sums + (line.in_registers ? 0 : pixel - pixels.begin) * stride +
                               (channel - line.channels.begin),
                           stride);
        }
    }
}

/* The windows that layers usually have. Each reading ends with the one that serves any. */
/* clang-format off */
#define TILE_SHAPES(X)                                                                             \
    X(OWN, 3, 1) X(OWN, 3, 2) X(OWN, 5, 1) X(OWN, 5, 2) X(OWN, 7, 1) X(OWN, 1, 1)                  \
    X(BYTES, 3, 1) X(BYTES, 3, 2) X(BYTES, 5, 1) X(BYTES, 5, 2) X(BYTES, 1, 1)                     \
    X(MIXED, 3, 1) X(MIXED, 3, 2) X(MIXED, 1, 1)                                                   \
    X(SPLAT, 3, 1) X(SPLAT, 3, 2) X(SPLAT, 5, 1) X(SPLAT, 7, 2) X(SPLAT, 1, 1)
/* clang-format on */

typedef void Sweep(const Line *line, Span pixels, float *sums);

#define DEFINE_SWEEP(reading, taps, stride, length)                                                \
    static void sweep_##reading##_##taps##_##stride##_##length(const Line *line, Span pixels,      \
                                                               float *sums) {                      \
        sweep_tiles(line, pixels, sums, (TileShape){READS_##reading, taps, stride, length});       \
    }
#define DEFINE_SWEEPS(reading, taps, stride)                                                       \
    DEFINE_SWEEP(reading, taps, stride, 7) DEFINE_SWEEP(reading, taps, stride, 8)
TILE_SHAPES(DEFINE_SWEEPS)

static Sweep *sweep_for(const DepthwisePlan *plan) {
#define LIST_SWEEPS(reading, taps, stride)                                                         \
    {READS_##reading, taps, stride, sweep_##reading##_##taps##_##stride##_7,                       \
     sweep_##reading##_##taps##_##stride##_8},
    static const struct SweepRow {
        LaneReading reading;
        int taps, stride;
        Sweep *of_seven, *of_eight;
    } rows[] = {TILE_SHAPES(LIST_SWEEPS)};
    const WindowAxis *x = last_axis(&plan->problem->window);
    const struct SweepRow *row = rows;
    while (
        row->reading != plan->reading ||
        (row->taps > 1 && (row->taps != x->taps || row->stride != x->stride || x->dilation != 1)))
        row++;
    return plan->tile_pixels == 7 ? row->of_seven : row->of_eight;
}

static void sweep_line(const Line *line, Sweep *sweep, Span pixels, float *sums) {
    const DepthwisePlan *plan = line->plan;
    const int64_t length = line->in_registers ? span_length(pixels) : plan->strip_pixels;
    for (int64_t x = pixels.begin; x < pixels.end; x += length) {
        Span strip = {x, smaller(x + length, pixels.end)};
        sweep(line, strip, sums);
        int64_t waiting = line->in_registers ? (uint32_t)length % (uint32_t)plan->tile_pixels
                                             : span_length(strip);
        if (waiting)
            sink_deliver(line->sink,
                         (Block){sums, plan->block_channels, line->row + strip.end - waiting,
                                 waiting, line->channels.begin, span_length(line->channels)});
    }
}

void PER_ISA(depthwise_run)(const DepthwisePlan *plan, const void *image, const float *weights,
                            const void *zero_point, const Sink *sink, const ingot_work *work) {
    const DepthwiseProblem *p = plan->problem;
    CONTRACT(plan->block_channels % LANES == 0 && work->begin >= 0 && work->end <= plan->items);
    const int32_t flip = p->input_type == INGOT_INT8 ? 128 : 0;
    const int64_t width = last_axis(&p->window)->positions, parts = plan->line_items;
    const int64_t block_items = p->pixels / larger(width, 1) * parts;
    Sweep *sweep = sweep_for(plan);
    Line line = {plan,
                 work->scratch,
                 window_lines(&p->window),
                 weights,
                 .byte_mask = 0x4B000000 ^ flip,
                 .byte_excess = 0x1p23F + (float)(flip + byte_or_zero(zero_point, flip)),
                 .sink = sink,
                 .in_registers =
                     width <= INT32_MAX && sink_takes_tiles(sink, post_ops_for(plan->reading),
                                                            (p->outputs - 1) % LANES + 1)};
    for (int64_t channel = 0, first = 0; channel < p->outputs; channel += plan->block_channels) {
        line.channels = (Span){channel, smaller(channel + plan->block_channels, p->outputs)};
        const Span items = {larger(work->begin - first, 0),
                            smaller(work->end - first, block_items)};
        first += plan->divides_channels ? block_items : 0;
        for (int64_t y = items.begin / parts; items.begin < items.end && y * parts < items.end;
             y++) {
            list_input_lines(&p->window, image, plan->reading == READS_BYTES ? 1 : sizeof(float), y,
                             work->scratch, 1);
            line.row = y * width;
            sweep_line(&line, sweep,
                       (Span){larger(items.begin - y * parts, 0) * plan->item_pixels,
                              smaller((items.end - y * parts) * plan->item_pixels, width)},
                       (float *)((char *)work->scratch + plan->sums_offset));
        }
    }
}

static const char *tile(ingot_tiling *tiling) {
    const DepthwiseDescriptor *d = descriptor_of(tiling);
    DepthwisePlan *plan = tiling->tiling_data;
    depthwise_geometry(&d->problem, &d->cpu, plan);
    tiling->block_dim = plan->items;
    tiling->scratch_bytes = plan->scratch_bytes;
    tiling->cost = plan->cost;
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const DepthwiseDescriptor *d = descriptor_of(args->tiling);
    Sink sink = PER_ISA(sink_of_step)(args, &d->epilogue, work);
    PER_ISA(depthwise_run)
    (args->tiling->tiling_data, args->data[0], args->data[1], args->data[2], &sink, work);
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(depthwise_kernel) = {tile, run, sizeof(DepthwisePlan)};
