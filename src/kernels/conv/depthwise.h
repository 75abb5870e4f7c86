/* Convolutions in which each lane sums on its own: depthwise ones, those with small groups (see
 * is_lanewise), and those that splat a few channels: first layers, from an image in any layout, and
 * groups of one vector. Weights are read as they are, [taps..., group inputs, outputs].
 *
 * With so few multiplications for each load, addressing matters. So all of this is compiled into
 * each layer, where offsets become constants and the tests for padding fold away. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/conv/slide.h"

enum {
    DEPTHWISE_MAX_PIXELS = 8,
    DEPTHWISE_BLOCK_FLOATS = 2048, /* of sums that wait for an epilogue which is not inlined */
};

typedef struct {
    const Slide *slide;
    SlideAxis x; /* the slide's last axis, where the compiler can see it */
    int64_t line_taps;
    int64_t outputs, group_inputs, group_outputs;
    const float *input, *weights;
    int64_t channel_step; /* where they are splatted, else 0 */
    int64_t block_items;  /* for each block of channels, if threads divide those; else 0 */
} Depthwise;

typedef enum {
    READS_OWN,   /* each lane reads its own channel */
    READS_MIXED, /* lanes read other channels than their own, or fill no vector */
    READS_SPLAT, /* all lanes read the same channels */
} LaneReading;

/* A tile's shape, which must be constant. A tile is one vector of channels deep. */
typedef struct {
    int pixels; /* divides DEPTHWISE_ITEM_PIXELS */
    /* More than one tap is the whole width of a window without dilation, and then each input is
     * loaded once for all the outputs that use it. One tap and a stride of 1 serve any window. */
    int taps, stride;
    LaneReading reading;
    bool finishes; /* whether the epilogue is inlined, and takes a vector at a time */
} Sweep;

/* Which input channels a vector of outputs reads. */
typedef struct {
    int64_t first, count;
    vi32 lanes; /* the first channel of each lane's group, counted from `first` */
    int64_t outputs;
} LaneSources;

/* Whether the last vector can overlap its neighbour rather than be partial. */
INLINE bool has_whole_vectors(Depthwise d, Sweep sweep) {
    return sweep.reading == READS_OWN ||
           (d.outputs >= LANES &&
            (sweep.reading == READS_SPLAT || d.group_inputs == d.group_outputs));
}

INLINE LaneSources lane_sources(Depthwise d, Sweep sweep, int64_t channel) {
    if (sweep.reading == READS_OWN)
        return (LaneSources){.first = channel, .outputs = LANES};
    int64_t first = channel / d.group_outputs * d.group_inputs;
    if (sweep.reading == READS_SPLAT)
        return (LaneSources){.first = first, .outputs = at_most(d.outputs, LANES)};
    int64_t member = LANES % d.group_outputs == 0 ? 0 : channel % d.group_outputs;
    vi32 groups = {0};
    for (int64_t lane = d.group_outputs - member; lane < LANES; lane += d.group_outputs)
        groups -= v_lane_numbers() >= (int32_t)lane;
    if (has_whole_vectors(d, sweep))
        return (LaneSources){channel, LANES, groups * (int32_t)d.group_inputs, LANES};
    return (LaneSources){first, at_most(d.x.step - first, LANES), groups * (int32_t)d.group_inputs,
                         at_most(d.outputs - channel, LANES)};
}

/* Adds one in `sweep.stride` of `sweep.taps` taps, from `phase` on. No others read their inputs, so
 * only these need registers. The tile's first input is pixel `at` of the line. */
INLINE void add_taps(vf32 *sums, Depthwise d, Sweep sweep, int phase, bool inside,
                     const float *line, int64_t at, const float *weights, LaneSources sources) {
    const int span = (sweep.pixels - 1) * sweep.stride + sweep.taps;
    vf32 taps[DEPTHWISE_MAX_TAPS];
    UNROLL for (int t = phase; t < sweep.taps; t += sweep.stride) {
        const float *from = weights + t * d.group_inputs * d.outputs;
        taps[t] = v_load_part(from, sources.outputs);
    }
    uintptr_t first = (uintptr_t)line + (uintptr_t)(at * d.x.step) * sizeof(float);
    OPAQUE(first);
    UNROLL for (int i = phase; i < span; i += sweep.stride) {
        int64_t offset = i * (sweep.taps == 1 ? d.x.stride : 1);
        if (!inside && __builtin_expect((uint64_t)(at + offset) >= (uint64_t)d.x.size, 0))
            continue;
        const float *from = (const float *)(first + (uintptr_t)(offset * d.x.step) * sizeof(float));
        vf32 x = sweep.reading == READS_OWN ? v_load(from)
                 : sweep.reading == READS_SPLAT
                     ? v_splat(*from)
                     : v_permute(v_load_part(from, sources.count), sources.lanes);
        IN_REGISTER(x);
        UNROLL for (int t = phase; t < sweep.taps; t += sweep.stride) {
            int output = (i - t) / sweep.stride;
            if (i >= t && output < sweep.pixels)
                sums[output] = v_accumulate(sums[output], x, taps[t]);
        }
    }
}

/* Some channels of one line of the output. */
typedef struct {
    const float *const *lines; /* see slide_lines */
    Range channels;
    int64_t stride; /* between pixels of the sums */
    int64_t row;    /* of its first pixel in the output */
} DepthwiseLine;

/* The tiles at one pixel. With `inside`, they read no padding along the line. */
INLINE void tiles_at(Depthwise d, Sweep sweep, Sink sink, bool inside, DepthwiseLine line,
                     int64_t pixel, float *out) {
    const int64_t passes = sweep.taps == 1 ? d.x.taps : 1;
    for (int64_t next = line.channels.begin; next < line.channels.end; next += LANES) {
        bool overlaps = has_whole_vectors(d, sweep) && d.outputs % LANES != 0;
        int64_t channel = overlaps ? at_most(next, d.outputs - LANES) : next;
        free_vector_registers();
        LaneSources sources = lane_sources(d, sweep, channel);
        vf32 sums[DEPTHWISE_MAX_PIXELS] = {0};
        NO_UNROLL for (int64_t i = 0; i < d.line_taps; i++) {
            if (!line.lines[i])
                continue;
            NO_UNROLL for (int64_t tap = 0; tap < passes; tap++) {
                const float *weights =
                    d.weights + (i * d.x.taps + tap) * d.group_inputs * d.outputs + channel;
                LaneSources member = sources;
                NO_UNROLL for (int64_t j = 0; j < d.group_inputs; j++, member.lanes += 1) {
                    const float *input = line.lines[i] + sources.first + j * d.channel_step;
                    int64_t at = pixel * d.x.stride + tap * d.x.dilation - d.x.pad;
                    UNROLL for (int phase = 0; phase < sweep.stride; phase++) {
                        add_taps(sums, d, sweep, phase, inside, input, at, weights + j * d.outputs,
                                 member);
                    }
                }
            }
        }
        UNROLL for (int i = 0; i < sweep.pixels; i++) {
            if (!sweep.finishes)
                v_store(out + i * line.stride + (channel - line.channels.begin), sums[i]);
            else if (inside || pixel + i < d.x.positions)
                finish_vector(sink, sums[i], line.row + pixel + i, channel, LANES);
        }
    }
}

INLINE bool tile_is_inside(SlideAxis x, Sweep sweep, int64_t pixel) {
    return pixel * x.stride >= x.pad && pixel + sweep.pixels <= x.positions &&
           (pixel + sweep.pixels - 1) * x.stride + (x.taps - 1) * x.dilation - x.pad < x.size;
}

INLINE void sweep_pixels(Depthwise d, Sweep sweep, Sink sink, DepthwiseLine line, Range pixels,
                         float *out) {
    const int64_t last = (d.x.positions - 1) / sweep.pixels * sweep.pixels;
    const bool few = last < 2 * sweep.pixels;
    const bool ends_known = __builtin_constant_p(d.x.size + d.x.pad + last) &&
                            (few || (tile_is_inside(d.x, sweep, sweep.pixels) &&
                                     tile_is_inside(d.x, sweep, last - sweep.pixels)));
    for (int64_t pixel = pixels.begin; pixel < pixels.end;
         pixel += sweep.pixels, out += sweep.finishes ? 0 : sweep.pixels * line.stride) {
        if (ends_known ? !few && pixel != 0 && pixel != last : tile_is_inside(d.x, sweep, pixel))
            tiles_at(d, sweep, sink, true, line, pixel, out);
        else if (!ends_known)
            tiles_at(d, sweep, sink, false, line, pixel, out);
        else if (pixel == 0 || last == 0)
            tiles_at(d, sweep, sink, false, line, 0, out);
        else
            tiles_at(d, sweep, sink, false, line, last, out);
    }
}

/* There is a work item for each line of the output and DEPTHWISE_ITEM_PIXELS pixels on it, and with
 * `block_items` that many again for each further block of channels. The scratch memory holds a
 * pointer for each line of taps. */
INLINE void depthwise(Depthwise d, Sweep sweep, Sink sink, const ingot_work *work) {
    vf32 room[1 + DEPTHWISE_BLOCK_FLOATS / LANES]; /* an overlapping vector may start early */
    float *sums = (float *)(room + 1);
    const int64_t width = d.x.positions, parts = parts_of(width, DEPTHWISE_ITEM_PIXELS);
    const int64_t depth = even_part(d.outputs, DEPTHWISE_BLOCK_CHANNELS, LANES);
    const int64_t stride = parts_of(depth, LANES) * LANES;
    const int64_t length =
        sweep.finishes ? width : DEPTHWISE_BLOCK_FLOATS / sweep.pixels / stride * sweep.pixels;
    Range items = {work->begin, work->end};
    for (int64_t channel = 0; channel < d.outputs; channel += depth) {
        if (d.block_items) {
            int64_t first = channel / depth * d.block_items;
            items = (Range){at_least(work->begin - first, 0),
                            at_most(work->end - first, d.block_items)};
            if (items.begin >= items.end)
                continue;
        }
        DepthwiseLine line = {
            work->scratch, {channel, at_most(channel + depth, d.outputs)}, stride};
        for (int64_t y = items.begin / parts; y * parts < items.end; y++) {
            int64_t begin = at_least(items.begin - y * parts, 0) * DEPTHWISE_ITEM_PIXELS;
            int64_t end = at_most((items.end - y * parts) * DEPTHWISE_ITEM_PIXELS, width);
            slide_lines(d.slide, d.input, y, work->scratch, 1);
            line.row = y * width;
            for (int64_t x = begin; x < end; x += length) {
                Range pixels = {x, at_most(x + length, end)};
                sweep_pixels(d, sweep, sink, line, pixels, sums);
                if (!sweep.finishes)
                    sink.epilogue(sink.args, (Block){sums, stride, line.row + x, pixels.end - x,
                                                     channel, line.channels.end - channel});
            }
        }
    }
}
