/* Finds the inputs under a convolution's window, so that the image is read in place. */
#pragma once

#include "kernels/gemm/linear_base.h"

/* A line runs along the last axis. This is the number of input lines under one window. */
INLINE int64_t slide_line_taps(const Slide *slide) {
    int64_t taps = 1;
    for (int i = 0; i < slide->rank - 1; i++)
        taps *= slide->axes[i].taps;
    return taps;
}

/* Lists the starts of the input lines under one output line, `spacing` entries apart, with NULL for
 * those in the padding. */
SHARED void slide_lines(const Slide *slide, const float *input, int64_t output_line,
                        const float **lines, int64_t spacing) {
    int64_t origin[SLIDE_MAX_RANK];
    for (int i = slide->rank - 2; i >= 0; i--) {
        const SlideAxis *axis = &slide->axes[i];
        int64_t outer = output_line < axis->positions ? 0 : output_line / axis->positions;
        origin[i] = (output_line - outer * axis->positions) * axis->stride - axis->pad;
        output_line = outer;
    }
    lines[0] = input + output_line * slide->image_step;
    int64_t count = 1;
    for (int i = 0; i < slide->rank - 1; count *= slide->axes[i++].taps) {
        const SlideAxis *axis = &slide->axes[i];
        for (int64_t known = count - 1; known >= 0; known--) {
            const float *start = lines[known * spacing];
            for (int64_t tap = 0; tap < axis->taps; tap++) {
                int64_t at = origin[i] + tap * axis->dilation;
                bool inside = start && at >= 0 && at < axis->size;
                lines[(known * axis->taps + tap) * spacing] =
                    inside ? start + at * axis->step : NULL;
            }
        }
    }
}

/* Where the rows of a block of A are. */
typedef struct {
    const float **starts; /* [segment][row] */
    const float *zeros;   /* a segment of padding */
    float *patches;       /* room for copies of joined segments that cross an edge */
} Segments;

INLINE const float *patch_segment(const Slide *slide, const float *line, int64_t at,
                                  Segments *segments) {
    const SlideAxis *x = &slide->axes[slide->rank - 1];
    float *patch = segments->patches;
    int64_t depth = x->taps * slide->channels, first = at * slide->channels;
    for (int64_t i = 0; i < depth; i++)
        patch[i] = first + i >= 0 && first + i < x->size * slide->channels ? line[first + i] : 0;
    segments->patches += depth;
    return patch;
}

INLINE const float *edge_segment(const Slide *slide, bool joined, const float *line, int64_t at,
                                 Segments *segments) {
    return line && joined ? patch_segment(slide, line, at, segments) : segments->zeros;
}

/* Fills `starts` with pointers `step` floats apart. */
INLINE void space_evenly(const float **starts, int64_t count, const float *first, int64_t step) {
    typedef uint64_t Addresses __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
    enum { WIDTH = LANES / 2 };
    int64_t i = 0;
    if (count >= WIDTH && sizeof first == sizeof(uint64_t)) {
        uint64_t bytes = (uint64_t)step * sizeof(float);
        Addresses addresses;
        UNROLL for (int lane = 0; lane < WIDTH; lane++) {
            addresses[lane] = (uintptr_t)first + (uint64_t)lane * bytes;
        }
        for (; i + WIDTH <= count; i += WIDTH, addresses += WIDTH * bytes)
            *(Addresses *)(starts + i) = addresses;
    }
    for (; i < count; i++)
        starts[i] = first + i * step;
}

/* Points `starts` at `count` segments along a line, the first at `at`. */
INLINE void locate_along_line(const Slide *slide, bool joined, const float *line, int64_t at,
                              int64_t count, const float **starts, Segments *segments) {
    const SlideAxis *x = &slide->axes[slide->rank - 1];
    int64_t stride = x->stride, limit = line ? x->size - (joined ? x->taps - 1 : 0) : INT64_MIN;
    for (; count > 0 && at < 0; count--, at += stride)
        *starts++ = edge_segment(slide, joined, line, at, segments);
    for (; count > 0 && at + (count - 1) * stride >= limit; count--)
        starts[count - 1] = edge_segment(slide, joined, line, at + (count - 1) * stride, segments);
    if (count > 0)
        space_evenly(starts, count, line + at * x->step, stride * x->step);
}

SHARED void slide_segments(const Slide *slide, bool joined, const float *input, Range rows,
                           Segments segments) {
    const SlideAxis *x = &slide->axes[slide->rank - 1];
    int64_t pitch = rows.end - rows.begin, per_line = joined ? 1 : x->taps;
    int64_t line_taps = slide_line_taps(slide);
    int64_t line = rows.begin < x->positions ? 0 : rows.begin / x->positions;
    int64_t position = rows.begin - line * x->positions;
    for (int64_t row = 0; row < pitch; line++, position = 0) {
        int64_t count = at_most(pitch - row, x->positions - position);
        const float **starts = segments.starts + row;
        slide_lines(slide, input, line, starts, per_line * pitch);
        for (int64_t i = 0; i < line_taps; i++) {
            const float *start = *starts;
            for (int64_t tap = 0; tap < per_line; tap++, starts += pitch)
                locate_along_line(slide, joined, start,
                                  position * x->stride + tap * x->dilation - x->pad, count, starts,
                                  &segments);
        }
        row += count;
    }
}
