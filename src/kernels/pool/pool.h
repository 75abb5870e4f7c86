/* The geometry of pooling, for every element type. See P_POOL in ir/graph.h. */
#pragma once

#include "kernels/epilogue/sink.h"
#include "kernels/simd/vector.h"

enum {
    POOL_AXES = 4,
    /* Window by window, a work item is at most this many neighbours on the last axis, by this many
     * channels. */
    POOL_ITEM_PIXELS = 16,
    POOL_ITEM_CHANNELS = 256,
    LINES_MOST_BAND = 32,
    LINES_MOST_DIRECT_TAPS = 6, /* for each stride; a maximum of more is found by doubling */
    PLANES_TOGETHER = 4,
    PLANES_MOST_TAPS = 16,
    PLANES_FEWEST_LANES = 8, /* with fewer, shuffles are slow or lines too long */
};

/* Stored in model files, and in the order of PoolKind. */
typedef enum { POOLING_MAX, POOLING_SUM, POOLING_MEAN, POOLING_MEAN_PADDED } Pooling;

typedef struct {
    int64_t size, positions, taps, stride, dilation, pad_before, pad_after;
} PoolAxis;

#define UNUSED_POOL_AXIS                                                                           \
    { 1, 1, 1, 1, 1, 0, 0 }

/* A window of lower rank has UNUSED_POOL_AXIS first. */
typedef struct {
    int64_t kind; /* a Pooling */
    int64_t images, channels;
    PoolAxis axes[POOL_AXES];
} PoolProblem;

/* Of L_POOL, whose input is the dense image. */
typedef struct {
    PoolProblem problem;
    int64_t has_epilogue; /* or else the step's one output is the dense result */
    EpilogueDescriptor epilogue;
} PoolDescriptor;

/* How the windows along a line are combined. */
typedef enum {
    SWEEP_DENSE,   /* they start at every pixel, so the results are one row of floats */
    SWEEP_PACKED,  /* a vector holds the starts of one or several, which are then moved together */
    SWEEP_PIXELS,  /* one by one, along their channels */
    SWEEP_FOLDING, /* one by one, along their taps: for long windows of one channel */
    SWEEP_SHUFFLING, /* in registers, for small planes (planes_simd.c), which `band` then counts */
} PoolSweep;

/* Float32 is pooled line by line, which is separable and fills its vectors however few the channels
 * are (lines_simd.c), or else window by window, a channel to a lane (pool_simd.c). This is the
 * tiling data of the library's kernel, and of the built-in one. */
typedef struct {
    PoolProblem problem;
    /* Line by line, a work item is at most `run` neighbours on the last axis, with all their
     * channels, in each of `band` lines. Only whole lines make a band of more than one. Window by
     * window, these are 0. */
    int64_t run, band;
    PoolSweep sweep;
    int64_t packed;   /* the windows in a vector of SWEEP_PACKED */
    int64_t pitch;    /* scratch memory starts with `band` rows of inputs, this many floats apart */
    int64_t results;  /* and goes on with the results, from this float */
    int64_t factors;  /* a sum's go on with a row of the factors that make a line's means, */
    int64_t divisors; /* and one of the last axis's shares of their divisors */
} PoolPlan;

/* Completes a plan that has its problem, and sets the work items, scratch memory and cost. */
void pool_geometry(PoolPlan *plan, int lanes, ingot_tiling *tiling);

/* The built-in kernel for float32. */
DECLARE_PER_ISA(ingot_kernel, vector_pool);
DECLARE_PER_ISA(const int, pool_lanes);

#ifdef KERNEL_ISA
/* The results go to `sink`, or else, if that is NULL, to the dense `y`. */
void PER_ISA(pool_lines)(const PoolPlan *plan, const float *x, const Sink *sink, float *y,
                         const ingot_work *work);
void PER_ISA(pool_planes)(const PoolPlan *plan, const float *x, const Sink *sink, float *y,
                          const ingot_work *work);
#endif

INLINE bool pool_doubles(const PoolPlan *plan) {
    const PoolAxis *axis = &plan->problem.axes[POOL_AXES - 1];
    return plan->problem.kind == POOLING_MAX && plan->sweep != SWEEP_FOLDING &&
           axis->taps / axis->stride > LINES_MOST_DIRECT_TAPS;
}

/* The pixels of an input line under `run` neighbouring windows, padding included. */
INLINE int64_t pool_pixels_under(const PoolAxis *axis, int64_t run) {
    return (run - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1;
}

/* The taps of one position that lie within the input. */
typedef struct {
    int64_t first, count;
    int64_t divisor; /* the axis's factor of a mean's */
} PoolSpan;

/* How many taps lie less than `distance` after the first. */
INLINE int64_t pool_taps_within(const PoolAxis *axis, int64_t distance) {
    if (distance <= 0)
        return 0;
    return at_most(axis->taps, axis->dilation > 1 ? (distance - 1) / axis->dilation + 1 : distance);
}

INLINE PoolSpan pool_span(const PoolProblem *p, int axis_number, int64_t position) {
    const PoolAxis *axis = &p->axes[axis_number];
    int64_t start = position * axis->stride - axis->pad_before;
    int64_t skipped = pool_taps_within(axis, -start);
    int64_t count = pool_taps_within(axis, axis->size - start) - skipped;
    int64_t padded = pool_taps_within(axis, axis->size + axis->pad_after - start);
    return (PoolSpan){count ? start + skipped * axis->dilation : 0, count,
                      p->kind == POOLING_MEAN_PADDED ? padded : count};
}

/* Fills in the spans of all axes but the last for a line of the result, and returns its image. */
INLINE int64_t pool_line(const PoolProblem *p, int64_t line, PoolSpan spans[POOL_AXES]) {
    UNROLL for (int axis = POOL_AXES - 2; axis >= 0; axis--) {
        int64_t positions = p->axes[axis].positions,
                outer = positions > 1 ? line / positions : line;
        spans[axis] = pool_span(p, axis, line - outer * positions);
        line = outer;
    }
    return line;
}

/* The input's pixel under a tap, whose numbers count within the spans. */
INLINE int64_t pool_pixel(const PoolProblem *p, int64_t image, const PoolSpan spans[POOL_AXES],
                          const int64_t tap[POOL_AXES]) {
    int64_t pixel = image;
    UNROLL for (int axis = 0; axis < POOL_AXES; axis++) pixel =
        pixel * p->axes[axis].size + spans[axis].first + tap[axis] * p->axes[axis].dilation;
    return pixel;
}

INLINE double pool_divisor(const PoolProblem *p, const PoolSpan spans[POOL_AXES]) {
    double divisor = 1;
    if (p->kind == POOLING_MEAN || p->kind == POOLING_MEAN_PADDED)
        UNROLL for (int axis = 0; axis < POOL_AXES; axis++) divisor *= (double)spans[axis].divisor;
    return divisor;
}
