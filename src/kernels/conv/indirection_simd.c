#include "kernels/conv/window.h"
#include "kernels/simd/vector.h"

#include <string.h>

void PER_ISA(space_evenly)(const char **starts, int64_t count, const char *first, int64_t step) {
    typedef uint64_t Addresses __attribute__((vector_size(4 * LANES), aligned(8), may_alias));
    enum { WIDTH = LANES / 2 };
    int64_t i = 0;
    if (count >= WIDTH) {
        Addresses addresses;
        UNROLL for (int lane = 0; lane < WIDTH; lane++) {
            addresses[lane] = (uintptr_t)first + (uint64_t)(lane * step);
        }
        for (; i + WIDTH <= count; i += WIDTH, addresses += (uint64_t)(WIDTH * step))
            *(Addresses *)(starts + i) = addresses;
    }
    for (; i < count; i++)
        starts[i] = first + i * step;
}

/* The segment that starts at pixel `at` of a line, and lies at least partly in the padding. */
static const char *edge_segment(Indirection *buffer, const char *line, int64_t at) {
    if (!line || !buffer->joins_taps)
        return buffer->padding;
    const WindowAxis *x = last_axis(buffer->window);
    int64_t pixel = buffer->window->channels * buffer->element_bytes;
    int64_t first = larger(at, 0), end = smaller(at + x->taps, x->size);
    char *patch = memcpy(buffer->patches, buffer->padding, (size_t)(x->taps * pixel));
    if (first < end)
        memcpy(patch + (first - at) * pixel, line + first * pixel, (size_t)((end - first) * pixel));
    buffer->patches += x->taps * pixel;
    return patch;
}

/* Points `starts` at `count` segments along a line, the first at pixel `at`. */
static void locate_along_line(Indirection *buffer, const char *line, int64_t at, int64_t count,
                              const char **starts) {
    const WindowAxis *x = last_axis(buffer->window);
    int64_t stride = x->stride, step = x->step * buffer->element_bytes;
    int64_t limit = line ? x->size - (buffer->joins_taps ? x->taps - 1 : 0) : INT64_MIN;
    for (; count > 0 && at < 0; count--, at += stride)
        *starts++ = edge_segment(buffer, line, at);
    for (; count > 0 && at + (count - 1) * stride >= limit; count--)
        starts[count - 1] = edge_segment(buffer, line, at + (count - 1) * stride);
    if (count > 0)
        PER_ISA(space_evenly)(starts, count, line + at * step, stride * step);
}

void PER_ISA(fill_indirection)(Indirection buffer, const char *input, Span rows) {
    const WindowAxis *x = last_axis(buffer.window);
    int64_t pitch = span_length(rows), per_line = buffer.joins_taps ? 1 : x->taps;
    int64_t lines = window_lines(buffer.window);
    int64_t line = rows.begin < x->positions ? 0 : rows.begin / x->positions;
    int64_t position = rows.begin - line * x->positions;
    for (int64_t row = 0; row < pitch; line++, position = 0) {
        int64_t count = smaller(pitch - row, x->positions - position);
        const char **starts = buffer.starts + row;
        list_input_lines(buffer.window, input, buffer.element_bytes, line, starts,
                         per_line * pitch);
        for (int64_t i = 0; i < lines; i++) {
            const char *start = *starts;
            for (int64_t tap = 0; tap < per_line; tap++, starts += pitch)
                locate_along_line(&buffer, start, position * x->stride + tap * x->dilation - x->pad,
                                  count, starts);
        }
        row += count;
    }
}
