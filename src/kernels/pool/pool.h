/* The geometry of pooling, for every element type. See P_POOL in ir/graph.h. */
#pragma once

#include "kernels/epilogue/sink.h"
#include "kernels/simd/vector.h"

enum {
    POOL_AXES = 4,
    /* A work item is at most this many neighbours on the last axis, by this many channels. */
    POOL_ITEM_PIXELS = 16,
    POOL_ITEM_CHANNELS = 256,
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
    EpilogueDescriptor epilogue;
} PoolDescriptor;

/* Sets the work items, scratch memory and cost of the float32 kernel. */
void pool_geometry(const PoolProblem *p, ingot_tiling *tiling);
/* The built-in kernel for float32, whose tiling data is its PoolProblem. */
DECLARE_PER_ISA(ingot_kernel, vector_pool);

/* The taps of one position that lie within the input. */
typedef struct {
    int64_t first, count;
    int64_t divisor; /* the axis's factor of a mean's */
} PoolSpan;

/* How many taps lie less than `distance` after the first. */
INLINE int64_t pool_taps_within(const PoolAxis *axis, int64_t distance) {
    return distance <= 0 ? 0 : at_most(axis->taps, (distance - 1) / axis->dilation + 1);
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
        spans[axis] = pool_span(p, axis, line % p->axes[axis].positions);
        line /= p->axes[axis].positions;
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

#define EACH_POOL_TAP(tap, spans)                                                                  \
    for (tap[0] = 0; tap[0] < (spans)[0].count; tap[0]++)                                          \
        for (tap[1] = 0; tap[1] < (spans)[1].count; tap[1]++)                                      \
            for (tap[2] = 0; tap[2] < (spans)[2].count; tap[2]++)                                  \
                for (tap[3] = 0; tap[3] < (spans)[3].count; tap[3]++)

INLINE double pool_divisor(const PoolProblem *p, const PoolSpan spans[POOL_AXES]) {
    double divisor = 1;
    if (p->kind == POOLING_MEAN || p->kind == POOLING_MEAN_PADDED)
        UNROLL for (int axis = 0; axis < POOL_AXES; axis++) divisor *= (double)spans[axis].divisor;
    return divisor;
}
