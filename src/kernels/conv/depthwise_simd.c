#include "kernels/conv/depthwise.h"

#include "kernels/epilogue/apply_post_ops.h"

/* What a tile function is compiled for. With more than one tap, that is the whole width of a window
 * without dilation, and each input is loaded once for all the outputs that use it. One tap and a
 * stride of 1 serve any window. */
typedef struct {
    LaneReading reading;
    int taps, stride, pixels, vectors;
} TileShape;

/* Where the registers allow, a second vector of channels halves the cost of addressing. */
enum { MAX_VECTORS = VECTOR_REGISTERS / 16 };

/* A line of an image that the next line of the output will be the first to touch. */
typedef struct {
    uintptr_t first;
    int64_t step, pixels; /* in bytes between its pixels, and how many of those meet one output */
} LineAhead;

/* One line of the output. */
typedef struct {
    const DepthwisePlan *plan;
    const TapRun *runs, *runs_end; /* those whose line is not padding */
    int64_t input_step, tap_step;  /* in bytes from pixel to pixel, and in floats from tap to tap */
    int64_t ahead;                 /* the bytes to the inputs of the next line */
    /* A byte's bits, XORed with the mask, are a float that exceeds its value by `byte_excess`. */
    int32_t byte_mask;
    float byte_excess;
    int ahead_count;
    LineAhead lines_ahead[2 + SINK_MAX_STREAMS];
    int64_t row; /* of its first pixel in the output */
    const Sink *sink;
    bool in_registers; /* whether whole tiles take the sink's post-ops there */
} Line;

/* Which input channels a tile's outputs read. */
typedef struct {
    int64_t first, count; /* `count` is that of the last vector, as is `outputs` */
    int64_t outputs;
    vi32 lanes; /* the first channel of each lane's group, counted from `first` */
} LaneSources;

INLINE bool reads_own(LaneReading reading) {
    return reading == READS_OWN || reading == READS_BYTES;
}

INLINE int64_t input_bytes(LaneReading reading) {
    return reading == READS_BYTES ? 1 : sizeof(float);
}

INLINE LaneSources lane_sources(const DepthwisePlan *plan, LaneReading reading, int64_t channel,
                                int64_t outputs) {
    if (reads_own(reading))
        return HAS_MASKS ? (LaneSources){channel, outputs, outputs}
                         : (LaneSources){channel, LANES, LANES};
    if (reading == READS_SPLAT)
        return (LaneSources){plan->problem->groups > 1 ? channel / LANES * plan->group_inputs : 0,
                             0, outputs};
    const int64_t size = plan->group_outputs, group = channel / size;
    const int64_t first = group * plan->group_inputs;
    vi32 groups = {0};
    for (int64_t lane = (group + 1) * size - channel; lane < LANES; lane += size)
        groups -= v_lane_numbers() >= (int32_t)lane;
    return (LaneSources){first, smaller(plan->problem->window.channels - first, LANES), outputs,
                         groups * (int32_t)plan->group_inputs};
}

INLINE vf32 load_input(const Line *line, LaneReading reading, const void *from, int vector,
                       int64_t count) {
    switch (reading) {
    case READS_OWN: return v_load_part((const float *)from + vector * LANES, count);
    case READS_BYTES:
        return (vf32)(v_widen_bytes((const char *)from + vector * LANES, count, false) ^
                      line->byte_mask) -
               line->byte_excess;
    default: return (vf32)v_splat_quad(from);
    }
}

INLINE int span_of(TileShape shape) {
    return (shape.pixels - 1) * shape.stride + shape.taps;
}

/* `inside` has a bit for each input from `input` on that is no padding. The taps go in as many
 * phases as the stride. No two phases read the same input, so only one's weights need registers. */
INLINE void add_taps(Tile *tile, const Line *line, TileShape shape, uintptr_t input,
                     uint32_t inside, const float *taps, LaneSources sources) {
    const int last = shape.vectors - 1;
    UNROLL for (int phase = 0; phase < shape.stride; phase++) {
        vf32 weights[7][MAX_VECTORS];
        UNROLL for (int t = phase; t < shape.taps; t += shape.stride) {
            FOR_EACH_VECTOR (v, shape.vectors)
                weights[t][v] = v_load_part(taps + t * line->tap_step + v * LANES,
                                            v == last ? sources.outputs : LANES);
        }
        uintptr_t from = input + (uintptr_t)(phase * line->input_step);
        UNROLL for (int i = phase; i < span_of(shape); i += shape.stride) {
            OPAQUE(from);
            if (__builtin_expect(inside >> i & 1, 1))
                FOR_EACH_VECTOR (v, shape.vectors) {
                    vf32 x = load_input(line, shape.reading, (const void *)from, v,
                                        v == last ? sources.count : LANES);
                    if (shape.reading != READS_SPLAT || shape.vectors == 1)
                        IN_REGISTER(x);
                    UNROLL for (int t = phase; t < shape.taps; t += shape.stride) {
                        int pixel = (i - t) / shape.stride;
                        if (i >= t && pixel < shape.pixels)
                            tile->at[pixel][v] = v_accumulate(tile->at[pixel][v], x, weights[t][v]);
                    }
                }
            from += (uintptr_t)(shape.stride * line->input_step);
        }
    }
}

/* The same where the lanes take turns over their group's channels, which are loaded once. */
INLINE void add_mixed_taps(Tile *tile, const Line *line, TileShape shape, uintptr_t input,
                           uint32_t inside, const float *taps, LaneSources sources) {
    vf32 inputs[TILE_MAX_ROWS * 2 + 1];
    UNROLL for (int i = 0; i < span_of(shape); i++, input += (uintptr_t)line->input_step) {
        OPAQUE(input);
        inputs[i] = v_load_part((const float *)input, inside >> i & 1 ? sources.count : 0);
    }
    const int64_t outputs = line->plan->problem->outputs, tap_step = line->tap_step;
    NO_UNROLL for (const float *end = taps + tap_step; taps < end;
                   taps += outputs, sources.lanes += 1) {
        vf32 weights[3];
        UNROLL for (int t = 0; t < shape.taps; t++) {
            weights[t] = v_load_part(taps + t * tap_step, sources.outputs);
        }
        UNROLL for (int i = 0; i < span_of(shape); i++) {
            vf32 x = v_permute(inputs[i], sources.lanes);
            UNROLL for (int t = i % shape.stride; t < shape.taps; t += shape.stride) {
                int pixel = (i - t) / shape.stride;
                if (i >= t && pixel < shape.pixels)
                    tile->at[pixel][0] = v_accumulate(tile->at[pixel][0], x, weights[t]);
            }
        }
    }
}

/* A bit for each of `count` inputs, `step` apart from `at` on, that lies within the line. */
INLINE uint32_t inputs_inside(int64_t size, int64_t at, int64_t step, int count) {
    if (at >= 0 && at + (count - 1) * step < size)
        return UINT32_MAX;
    if (step == 1)
        return ~(~0U << larger(smaller(size - at, count), 0)) &
               ~0U << smaller(larger(-at, 0), count);
    uint32_t inside = 0;
    NO_UNROLL for (int i = 0; i < count; i++) {
        inside |= (uint32_t)((uint64_t)(at + i * step) < (uint64_t)size) << i;
    }
    return inside;
}

INLINE bool avoids_padding(const WindowAxis *x, int64_t at, int pixels) {
    return at >= 0 && at + (pixels - 1) * x->stride + (x->taps - 1) * x->dilation < x->size;
}

/* `offset` is the bytes from a run's input to the tile's first. */
INLINE void sum_tile(Tile *tile, const Line *line, TileShape shape, int64_t at, int64_t offset,
                     uint32_t inside, int64_t channel, LaneSources sources, bool checks) {
    const DepthwisePlan *plan = line->plan;
    NO_UNROLL for (const TapRun *run = line->runs; run < line->runs_end; run++) {
        if (shape.taps == 1 && checks) {
            const WindowAxis *x = last_axis(&plan->problem->window);
            inside = inputs_inside(x->size, at + run->shift, x->stride, shape.pixels);
        }
        if (checks)
            OPAQUE(inside);
        if (shape.reading == READS_SPLAT) /* the hardware does not follow so many short lines */
            prefetch_to_l1(run->input + (uintptr_t)(offset + line->ahead));
        const uintptr_t input = run->input + (uintptr_t)offset;
        if (shape.reading == READS_MIXED)
            add_mixed_taps(tile, line, shape, input, inside, run->weights + channel, sources);
        else
            add_taps(tile, line, shape, input, inside, run->weights + channel, sources);
    }
}

INLINE void prefetch_lines(const Line *line, TileShape shape, int64_t pixel, int64_t channel) {
    for (const LineAhead *l = line->lines_ahead; l < line->lines_ahead + line->ahead_count; l++) {
        uintptr_t at =
            l->first + (uintptr_t)(pixel * l->pixels * l->step + channel * (int64_t)sizeof(float));
        NO_UNROLL for (int64_t i = 0; i < l->pixels; i++) {
            UNROLL for (int p = 0; p < shape.pixels; p++, at += (uintptr_t)l->step) {
                UNROLL for (int byte = 0; byte < shape.vectors * VECTOR_BYTES; byte += CACHE_LINE) {
                    prefetch_to_l2(at + (uintptr_t)byte);
                }
            }
        }
    }
}

INLINE uint32_t post_ops_for(LaneReading reading) {
    return reading == READS_BYTES ? INTEGER_POST_OPS : FLOAT_POST_OPS;
}

/* The tiles of some pixels and channels. Those that are not finished in registers go to `sums`,
 * which points at channel 0. */
INLINE void sweep_tiles(const Line *line, Span pixels, Span channels, float *sums,
                        TileShape shape) {
    const DepthwisePlan *plan = line->plan;
    const WindowAxis *x = last_axis(&plan->problem->window);
    const int64_t element = input_bytes(shape.reading);
    const int64_t width = shape.vectors * LANES;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += shape.pixels) {
        const int64_t at = pixel * x->stride - x->pad, offset = at * x->step * element;
        const uint32_t inside = shape.taps > 1 ? inputs_inside(x->size, at, 1, span_of(shape))
                                               : -(uint32_t)avoids_padding(x, at, shape.pixels);
        const bool finishes = line->in_registers && pixel + shape.pixels <= pixels.end;
        for (int64_t next = channels.begin; next < channels.end; next += width) {
            /* Without masks, the last vector overlaps its neighbour. */
            const int64_t channel =
                !HAS_MASKS && reads_own(shape.reading) ? smaller(next, channels.end - width) : next;
            const int64_t last_lanes = smaller(channels.end - channel, width) - (width - LANES);
            const LaneSources sources = lane_sources(plan, shape.reading, channel, last_lanes);
            const int64_t first = offset + sources.first * element;
            if (shape.reading != READS_BYTES)
                prefetch_lines(line, shape, pixel, channel);
            Tile tile;
            tile_clear(&tile, shape.pixels, shape.vectors);
            /* Only light tiles have a copy without tests for padding. Others hide the tests' cost.
             */
            if (shape.vectors == 1 && shape.reading != READS_MIXED && inside == UINT32_MAX)
                sum_tile(&tile, line, shape, at, first, UINT32_MAX, channel, sources, false);
            else
                sum_tile(&tile, line, shape, at, first, inside, channel, sources, true);
            if (shape.reading == READS_BYTES)
                FOR_EACH_SUM (r, v, shape.pixels, shape.vectors)
                    tile.at[r][v] = (vf32) __builtin_convertvector(tile.at[r][v], vi32);
            if (finishes)
                apply_post_ops(&tile,
                               (TilePlace){line->row + pixel, channel, shape.pixels, shape.vectors,
                                           HAS_MASKS ? last_lanes : LANES},
                               post_ops_for(shape.reading), line->sink->params,
                               line->sink->tensors);
            else
                tile_store(
                    &tile, shape.pixels, shape.vectors,
                    sums + (line->in_registers ? 0 : pixel - pixels.begin) * plan->block_channels +
                        channel,
                    plan->block_channels);
        }
    }
}

/* X(reading, taps, stride, the most vectors), for the windows that layers usually have. Each
 * reading ends with the one that serves any window. Old CPUs without FMA have only a few, which
 * keeps Ingot small. */
/* clang-format off */
#if defined(VECTOR_SSE) || (LANES == 16 && !defined(VECTOR_AVX512))
#define TILE_SHAPES(X) X(OWN, 3, 1, 2) X(OWN, 1, 1, 1) X(BYTES, 1, 1, 1) X(MIXED, 1, 1, 1) X(SPLAT, 1, 1, 1)
#else
#define TILE_SHAPES(X)                                                                             \
    X(OWN, 3, 1, 2) X(OWN, 3, 2, 2) X(OWN, 5, 1, 2) X(OWN, 5, 2, 2) X(OWN, 7, 1, 1) X(OWN, 1, 1, 1) \
    X(BYTES, 3, 1, 2) X(BYTES, 3, 2, 1) X(BYTES, 5, 1, 1) X(BYTES, 5, 2, 1) X(BYTES, 1, 1, 1)      \
    X(MIXED, 3, 1, 1) X(MIXED, 3, 2, 1) X(MIXED, 1, 1, 1)                                          \
    X(SPLAT, 3, 1, 1) X(SPLAT, 3, 2, 2) X(SPLAT, 7, 2, 2) X(SPLAT, 1, 1, 1)
#endif
/* clang-format on */

typedef void Sweep(const Line *line, Span pixels, Span channels, float *sums);

#define DEFINE_SWEEP(reading, taps, stride, most, length, vectors)                                 \
    static void sweep_##reading##_##taps##_##stride##_##length##x##vectors(                        \
        const Line *line, Span pixels, Span channels, float *sums) {                               \
        if ((vectors) <= (most) && (vectors) <= MAX_VECTORS &&                                     \
            (READS_##reading != READS_BYTES || IS_LINKED(L_DEPTHWISE)))                            \
            sweep_tiles(line, pixels, channels, sums,                                              \
                        (TileShape){READS_##reading, taps, stride, length, vectors});              \
    }
#define DEFINE_SWEEPS(...)                                                                         \
    DEFINE_SWEEP(__VA_ARGS__, 7, 1)                                                                \
    DEFINE_SWEEP(__VA_ARGS__, 8, 1) DEFINE_SWEEP(__VA_ARGS__, 7, 2) DEFINE_SWEEP(__VA_ARGS__, 8, 2)
TILE_SHAPES(DEFINE_SWEEPS)

typedef struct {
    LaneReading reading;
    int taps, stride, most_vectors;
    Sweep *sweeps[2][2]; /* by vectors, then by pixels */
} SweepRow;

static const SweepRow *sweeps_for(const DepthwisePlan *plan) {
#define SWEEP(reading, taps, stride, size) sweep_##reading##_##taps##_##stride##_##size
#define LIST_SWEEPS(r, t, s, most)                                                                 \
    {READS_##r,                                                                                    \
     t,                                                                                            \
     s,                                                                                            \
     most,                                                                                         \
     {{SWEEP(r, t, s, 7x1), SWEEP(r, t, s, 8x1)}, {SWEEP(r, t, s, 7x2), SWEEP(r, t, s, 8x2)}}},
    static const SweepRow rows[] = {TILE_SHAPES(LIST_SWEEPS)};
    const WindowAxis *x = last_axis(&plan->problem->window);
    const SweepRow *row = rows;
    while (
        row->reading != plan->reading ||
        (row->taps > 1 && (row->taps != x->taps || row->stride != x->stride || x->dilation != 1)))
        row++;
    return row;
}

/* Lists the runs of taps that lie over the image, for one line of the output. */
static const TapRun *list_runs(const DepthwisePlan *plan, bool single_taps,
                               const char *const *lines, const float *weights, TapRun *runs) {
    const DepthwiseProblem *p = plan->problem;
    const WindowAxis *x = last_axis(&p->window);
    const int64_t element = input_bytes(plan->reading);
    const int64_t members = plan->reading == READS_SPLAT ? plan->group_inputs : 1;
    const int64_t tap_step = plan->group_inputs * p->outputs;
    for (int64_t i = 0; i < plan->lines; i++, weights += x->taps * tap_step)
        for (int64_t tap = 0; lines[i] && tap < (single_taps ? x->taps : 1); tap++)
            for (int64_t j = 0, shift = tap * x->dilation; j < members; j++)
                *runs++ =
                    (TapRun){(uintptr_t)lines[i] +
                                 (uintptr_t)((shift * x->step + j * p->channel_step) * element),
                             weights + tap * tap_step + j * p->outputs, shift};
    return runs;
}

/* The hardware prefetches too little of an image that has left L2, in the order of tiles. */
static void list_lines_ahead(Line *line, const char *last_input,
                             const EpilogueDescriptor *epilogue) {
    const DepthwiseProblem *p = line->plan->problem;
    const WindowAxis *x = last_axis(&p->window);
    LineAhead *l = line->lines_ahead;
    if (last_input && line->plan->reading != READS_SPLAT && x->stride <= 2)
        for (int64_t i = 1; i <= smaller(x[-1].stride, 2); i++)
            *l++ = (LineAhead){(uintptr_t)last_input + (uintptr_t)(i * x[-1].step) * sizeof(float),
                               x->step * (int64_t)sizeof(float), x->stride};
    for (int i = 0; epilogue && i < epilogue->stream_count; i++) {
        const int64_t step = epilogue->streams[i].row_stride * (int64_t)sizeof(float);
        *l++ = (LineAhead){(uintptr_t)line->sink->tensors[epilogue->streams[i].tensor] +
                               (uintptr_t)((line->row + x->positions) * step),
                           step, 1};
    }
    line->ahead_count = (int)(l - line->lines_ahead);
}

static void sweep_line(const Line *line, const SweepRow *row, Span pixels, Span channels,
                       float *sums) {
    const DepthwisePlan *plan = line->plan;
    const int64_t length = line->in_registers ? span_length(pixels) : plan->strip_pixels;
    /* Groups of one vector each splat channels of their own. */
    const bool pairs = MAX_VECTORS > 1 && row->most_vectors > 1 &&
                       (reads_own(plan->reading) || plan->problem->groups == 1);
    const int64_t paired =
        pairs ? (span_length(channels) + (HAS_MASKS ? LANES - 1 : 0)) & -2 * LANES : 0;
    const int64_t split = smaller(channels.begin + paired, channels.end);
    for (int64_t x = pixels.begin; x < pixels.end; x += length) {
        const Span strip = {x, smaller(x + length, pixels.end)};
        if (paired)
            row->sweeps[1][plan->tile_pixels - 7](line, strip, (Span){channels.begin, split},
                                                  sums - channels.begin);
        if (split < channels.end)
            row->sweeps[0][plan->tile_pixels - 7](line, strip, (Span){split, channels.end},
                                                  sums - channels.begin);
        const int64_t waiting = !line->in_registers      ? span_length(strip)
                                : plan->tile_pixels == 7 ? length % 7
                                                         : length % 8;
        if (waiting)
            sink_deliver(line->sink,
                         (Block){sums, plan->block_channels, line->row + strip.end - waiting,
                                 waiting, channels.begin, span_length(channels)});
    }
}

void PER_ISA(depthwise_run)(const DepthwisePlan *plan, const void *image, const float *weights,
                            const void *zero_point, const Sink *sink,
                            const EpilogueDescriptor *epilogue, const ingot_work *work) {
    const DepthwiseProblem *p = plan->problem;
    const WindowAxis *x = last_axis(&p->window);
    CONTRACT(plan->block_channels % LANES == 0 && work->begin >= 0 &&
             work->end <= plan->workload.items);
    const SweepRow *row = sweeps_for(plan);
    const int32_t flip = p->input_type == INGOT_INT8 ? 128 : 0;
    const int64_t element = input_bytes(plan->reading), parts = plan->line_items;
    const int64_t block_items = p->pixels / larger(x->positions, 1) * parts;
    TapRun *runs = (TapRun *)((char *)work->scratch + plan->offsets.runs);
    Line line = {
        .plan = plan,
        .runs = runs,
        .input_step = x->step * element * (row->taps == 1 ? x->stride : 1),
        .tap_step = plan->group_inputs * p->outputs,
        .ahead = p->window.rank > 1 ? x[-1].stride * x[-1].step * element : 16 * CACHE_LINE,
        .byte_mask = 0x4B000000 ^ flip,
        .byte_excess = 0x1p23F + (float)(flip + byte_or_zero(zero_point, flip)),
        .sink = sink,
        .in_registers =
            sink_takes_tiles(sink, post_ops_for(plan->reading), (p->outputs - 1) % LANES + 1)};
    for (int64_t channel = 0, first = 0; channel < p->outputs; channel += plan->block_channels) {
        const Span channels = {channel, smaller(channel + plan->block_channels, p->outputs)};
        const Span items = {larger(work->begin - first, 0),
                            smaller(work->end - first, block_items)};
        first += plan->divides_channels ? block_items : 0;
        for (int64_t y = items.begin / parts; items.begin < items.end && y * parts < items.end;
             y++) {
            list_input_lines(&p->window, image, element, y, work->scratch, 1);
            line.runs_end = list_runs(plan, row->taps == 1, work->scratch, weights, runs);
            line.row = y * x->positions;
            if (plan->prefetches)
                list_lines_ahead(&line, ((const char **)work->scratch)[plan->lines - 1], epilogue);
            sweep_line(
                &line, row,
                (Span){larger(items.begin - y * parts, 0) * DEPTHWISE_ITEM_PIXELS,
                       smaller((items.end - y * parts) * DEPTHWISE_ITEM_PIXELS, x->positions)},
                channels, (float *)((char *)work->scratch + plan->offsets.sums));
        }
    }
}

static const char *tile(ingot_tiling *tiling) {
    const DepthwiseDescriptor *d = descriptor_of(tiling);
    DepthwisePlan *plan = tiling->tiling_data;
    depthwise_geometry(&d->problem, &d->cpu, plan);
    set_workload(tiling, plan->workload);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const DepthwiseDescriptor *d = descriptor_of(args->tiling);
    Sink sink = PER_ISA(sink_of_step)(args, &d->epilogue, work);
    PER_ISA(depthwise_run)
    (args->tiling->tiling_data, args->data[0], args->data[1], args->data[2], &sink, &d->epilogue,
     work);
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(depthwise_kernel) = {tile, run, sizeof(DepthwisePlan)};
