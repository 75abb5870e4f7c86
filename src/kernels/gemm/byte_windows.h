/* Copies the windows of a convolution into the rows of a matrix. */
#pragma once

#include "kernels/gemm/linear_base.h"

typedef struct {
    const Slide *slide;
    int64_t element;  /* the bytes of one */
    int64_t channels; /* that are copied from each pixel */
    int64_t pitch;    /* the bytes from row to row */
    int32_t padding;  /* a byte */

    /* The output pixels in hand, which lie on one line. */
    int64_t position[SLIDE_MAX_RANK]; /* of the first */
    int64_t count;
} Windows;

/* Runs of `size` bytes, each this far from the last. */
typedef struct {
    int64_t count, size, to_step, from_step;
} Runs;

/* The last piece of a run overlaps the one before. */
INLINE void copy_pieces(uint8_t *to, const uint8_t *from, Runs runs, size_t piece) {
    const int64_t last = runs.size - (int64_t)piece;
    for (int64_t run = 0; run < runs.count; run++, to += runs.to_step, from += runs.from_step) {
        __builtin_memcpy(to, from, piece);
        for (int64_t i = (int64_t)piece; i < last; i += (int64_t)piece) {
            __builtin_memcpy(to + i, from + i, piece);
            OPAQUE(i);
        }
        __builtin_memcpy(to + last, from + last, piece);
    }
}

/* Most runs are too short to pay for a call each. */
SHARED void copy_runs(uint8_t *to, const uint8_t *from, Runs runs) {
    if (runs.size >= (int64_t)sizeof(vf32))
        copy_pieces(to, from, runs, sizeof(vf32));
    else if (runs.size >= 16)
        copy_pieces(to, from, runs, 16);
    else if (runs.size >= 8)
        copy_pieces(to, from, runs, 8);
    else
        copy_pieces(to, from, runs, 1);
}

INLINE void copy_line_of_taps(const Windows *w, const uint8_t *line, int64_t first, uint8_t *out) {
    const SlideAxis x = w->slide->axes[w->slide->rank - 1];
    const int64_t size = w->channels * w->element, step = x.step * w->element;
    const bool adjacent = line && x.dilation == 1 && step == size;
    for (int64_t left = w->count, done; left > 0;
         left -= done, first += done * x.stride, out += done * w->pitch) {
        done = 1;
        if (adjacent && first >= 0 && first + x.taps <= x.size) {
            for (done = left; first + (done - 1) * x.stride + x.taps > x.size;)
                done--;
            copy_runs(out, line + first * step,
                      (Runs){done, x.taps * size, w->pitch, x.stride * step});
            continue;
        }
        for (int64_t tap = 0, at = first; tap < x.taps; tap++, at += x.dilation) {
            if (line && at >= 0 && at < x.size)
                copy_runs(out + tap * size, line + at * step, (Runs){1, size});
            else
                __builtin_memset(out + tap * size, w->padding, (size_t)size);
        }
    }
}

/* Copies the taps from `axis` on, and returns their end. `input` is NULL in the padding. */
SHARED uint8_t *copy_taps(const Windows *w, int axis, const uint8_t *input, uint8_t *out) {
    const SlideAxis *x = &w->slide->axes[axis];
    int64_t at = w->position[axis] * x->stride - x->pad;
    if (axis == w->slide->rank - 1) {
        copy_line_of_taps(w, input, at, out);
        return out + x->taps * w->channels * w->element;
    }
    for (int64_t tap = 0; tap < x->taps; tap++, at += x->dilation) {
        bool inside = input && at >= 0 && at < x->size;
        out = copy_taps(w, axis + 1, inside ? input + at * x->step * w->element : NULL, out);
    }
    return out;
}

/* `rows` number the output's pixels. */
SHARED void copy_windows(Windows w, const void *images, Range rows, void *out) {
    const Slide *slide = w.slide;
    int last = slide->rank - 1;
    for (int64_t row = rows.begin; row < rows.end; row += w.count) {
        int64_t image = row;
        for (int i = last; i >= 0; image /= slide->axes[i--].positions)
            w.position[i] = image % slide->axes[i].positions;
        w.count = at_most(rows.end - row, slide->axes[last].positions - w.position[last]);
        copy_taps(&w, 0, (const uint8_t *)images + image * slide->image_step * w.element,
                  (uint8_t *)out + (row - rows.begin) * w.pitch);
    }
}
