/* Convolutions in which each lane sums on its own: depthwise ones, and those with small groups. See
 * is_lanewise. Weights are read as they are, [taps..., group inputs, outputs], and the image is
 * dense. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/templates/slide.h"

enum {
    DEPTHWISE_PIXELS = 8, /* of a tile, which is one vector deep */
    DEPTHWISE_BLOCK_FLOATS = 2048,
};

typedef struct {
    const Slide *slide;
    const float *input, *weights;
    int64_t outputs, group_inputs, group_outputs;
} Depthwise;

/* Part of one line of the output. */
typedef struct {
    const float *const *lines; /* see slide_lines */
    int64_t line_count;
    Range pixels, channels;
    float *sums;
    int64_t stride;
} DepthwiseBlock;

/* What a sweep is specialised for. With more than one tap, that is the whole width of a window
 * without dilation, and each input is loaded once for all the outputs that use it. One tap at a
 * time serves any window, with `stride` 1. */
typedef struct {
    int taps, stride;
    bool mixed; /* whether lanes read other channels than their own, or fill no vector */
} Sweep;

/* Which input channels a vector of outputs reads. */
typedef struct {
    int64_t first, count;
    vi32 lanes; /* the first channel of each lane's group, counted from `first` */
    int64_t outputs;
} LaneSources;

INLINE LaneSources lane_sources(const Depthwise *d, int64_t channel) {
    int64_t group = channel / d->group_outputs, member = channel % d->group_outputs;
    LaneSources sources = {.first = group * d->group_inputs,
                           .count = at_most(d->slide->channels - group * d->group_inputs, LANES),
                           .outputs = at_most(d->outputs - channel, LANES)};
    for (int i = 0, start = 0; i < LANES; i++) {
        sources.lanes[i] = start;
        if (++member == d->group_outputs) {
            member = 0;
            start += (int)d->group_inputs;
        }
    }
    return sources;
}

/* Adds `sweep.taps` taps to a tile. Offsets below `limit` are within the line. */
INLINE void add_taps(vf32 sums[DEPTHWISE_PIXELS], Sweep sweep, const float *line, int64_t offset,
                     int64_t step, int64_t limit, const float *weights, int64_t tap_stride,
                     LaneSources sources) {
    vf32 taps[DEPTHWISE_MAX_TAPS];
    UNROLL for (int t = 0; t < sweep.taps; t++, weights += tap_stride) {
        taps[t] = sweep.mixed ? v_load_part(weights, sources.outputs) : v_load(weights);
    }
    UNROLL for (int i = 0; i < (DEPTHWISE_PIXELS - 1) * sweep.stride + sweep.taps; i++) {
        if (__builtin_expect((uint64_t)offset < (uint64_t)limit, 1)) {
            vf32 x = sweep.mixed
                         ? v_permute(v_load_part(line + offset, sources.count), sources.lanes)
                         : v_load(line + offset);
            UNROLL for (int t = 0; t < sweep.taps; t++) {
                int pixel = (i - t) / sweep.stride;
                if (i >= t && (i - t) % sweep.stride == 0 && pixel < DEPTHWISE_PIXELS)
                    sums[pixel] = v_fma(x, taps[t], sums[pixel]);
            }
        }
        offset += step;
        OPAQUE(offset);
    }
}

INLINE void depthwise_sweep(const Depthwise *d, const DepthwiseBlock *block, Sweep sweep) {
    const SlideAxis x = d->slide->axes[d->slide->rank - 1];
    const int64_t members = sweep.mixed ? d->group_inputs : 1, outputs = d->outputs;
    const int64_t passes = sweep.taps == 1 ? x.taps : 1, limit = x.size * x.step;
    const int64_t step = sweep.taps == 1 ? x.stride * x.step : x.step;
    for (int64_t next = block->channels.begin; next < block->channels.end; next += LANES) {
        /* The last vector overlaps its neighbour rather than pass the end. */
        int64_t channel = sweep.mixed ? next : at_most(next, outputs - LANES);
        LaneSources sources =
            sweep.mixed ? lane_sources(d, channel) : (LaneSources){.first = channel};
        float *out = block->sums + (channel - block->channels.begin);
        for (int64_t pixel = block->pixels.begin; pixel < block->pixels.end;
             pixel += DEPTHWISE_PIXELS) {
            vf32 sums[DEPTHWISE_PIXELS] = {0};
            for (int64_t i = 0; i < block->line_count; i++) {
                if (!block->lines[i])
                    continue;
                for (int64_t tap = 0; tap < passes; tap++)
                    for (int64_t member = 0; member < members; member++) {
                        LaneSources shifted = sources;
                        shifted.lanes += (int32_t)member;
                        add_taps(sums, sweep, block->lines[i] + sources.first,
                                 (pixel * x.stride + tap * x.dilation - x.pad) * x.step, step,
                                 limit,
                                 d->weights + ((i * x.taps + tap) * members + member) * outputs +
                                     channel,
                                 members * outputs, shifted);
                    }
            }
            UNROLL for (int i = 0; i < DEPTHWISE_PIXELS; i++, out += block->stride) {
                v_store(out, sums[i]);
            }
        }
    }
}

/* Calls depthwise_sweep with a constant Sweep. */
typedef void SweepFunction(const Depthwise *d, const DepthwiseBlock *block);

/* There is a work item for each line of the output and DEPTHWISE_ITEM_PIXELS pixels on it. The
 * scratch memory holds a pointer for each line of taps. */
SHARED void depthwise(const Depthwise *d, SweepFunction *sweep, Sink sink, const ingot_work *work) {
    /* The last vector may start before its block. */
    vf32 room[1 + DEPTHWISE_BLOCK_FLOATS / LANES];
    const float **lines = work->scratch;
    int64_t width = d->slide->axes[d->slide->rank - 1].positions;
    int64_t parts = parts_of(width, DEPTHWISE_ITEM_PIXELS);
    int64_t depth = even_part(d->outputs, DEPTHWISE_BLOCK_FLOATS / DEPTHWISE_PIXELS, LANES);
    DepthwiseBlock block = {lines, slide_line_taps(d->slide), .sums = (float *)(room + 1),
                            .stride = parts_of(depth, LANES) * LANES};
    int64_t length = DEPTHWISE_BLOCK_FLOATS / DEPTHWISE_PIXELS / block.stride * DEPTHWISE_PIXELS;
    for (int64_t line = work->begin / parts; line * parts < work->end; line++) {
        int64_t begin = at_least(work->begin - line * parts, 0) * DEPTHWISE_ITEM_PIXELS;
        int64_t end = at_most((work->end - line * parts) * DEPTHWISE_ITEM_PIXELS, width);
        slide_lines(d->slide, d->input, line, lines, 1);
        for (int64_t pixel = begin; pixel < end; pixel += length)
            for (int64_t channel = 0; channel < d->outputs; channel += depth) {
                block.pixels = (Range){pixel, at_most(pixel + length, end)};
                block.channels = (Range){channel, at_most(channel + depth, d->outputs)};
                sweep(d, &block);
                sink.epilogue(sink.args, (Block){block.sums, block.stride, line * width + pixel,
                                                 block.pixels.end - pixel, channel,
                                                 block.channels.end - channel});
            }
    }
}
