/* How a convolution's window slides over a channels-last image, and the indirection buffer that
 * lets a product read that image in place. */
#pragma once

#include "kernels/library/work_grid.h"
#include "kernels/simd/per_isa.h"

enum { WINDOW_MAX_RANK = 4 };

typedef struct {
    int64_t size, step; /* the input's; `step` is in elements */
    int64_t positions;  /* the output's size */
    int64_t taps, stride, dilation, pad;
} WindowAxis;

typedef struct {
    int64_t rank; /* 0 for a matmul */
    int64_t image_step, channels;
    WindowAxis axes[WINDOW_MAX_RANK];
} ConvWindow;

static inline const WindowAxis *last_axis(const ConvWindow *window) {
    return &window->axes[window->rank - 1];
}

/* A line runs along the last axis. This is the number of input lines under one window. */
static inline int64_t window_lines(const ConvWindow *window) {
    int64_t lines = 1;
    for (int i = 0; i < window->rank - 1; i++)
        lines *= window->axes[i].taps;
    return lines;
}

/* Lists the starts of the input lines under one output line, `spacing` entries apart, with NULL for
 * those in the padding. */
void list_input_lines(const ConvWindow *window, const char *input, int64_t element_bytes,
                      int64_t output_line, const char **lines, int64_t spacing);

/* A row of a convolution's A lies in segments: one for each tap, or with `joins_taps` one for each
 * line of taps. The buffer points at them. */
typedef struct {
    const ConvWindow *window;
    int64_t element_bytes;
    bool joins_taps;
    const char **starts; /* [segment][row] */
    const char *padding; /* a segment of it */
    char *patches;       /* room for copies of joined segments that cross an edge */
} Indirection;

#ifdef KERNEL_ISA
/* `rows` number the output's pixels. */
void PER_ISA(fill_indirection)(Indirection buffer, const char *input, Span rows);
/* Points `starts` at `count` rows that are `step` bytes apart. */
void PER_ISA(space_evenly)(const char **starts, int64_t count, const char *first, int64_t step);
#endif
