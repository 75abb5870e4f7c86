/* Convolutions in which each lane sums on its own: depthwise ones, those with thin groups, and
 * first layers, which have too few channels to make a good matrix product. Weights are float32, as
 * the model has them: [taps..., group inputs, outputs]. */
#pragma once

#include "kernels/conv/window.h"
#include "kernels/epilogue/sink.h"
#include "target/tuning.h"

/* What a vector of outputs reads of each pixel. */
typedef enum {
    READS_NOTHING, /* this kernel does not suit the layer */
    READS_OWN,     /* each lane its own channel */
    READS_BYTES,   /* the same from bytes, less their zero point. The results are int32. */
    READS_MIXED,   /* other channels than their own, but within one vector */
    READS_SPLAT,   /* all lanes the same channels, which may then lie any distance apart */
    READING_COUNT
} LaneReading;

typedef struct {
    ConvWindow window;
    int64_t input_type, channel_step;
    int64_t pixels, groups, outputs; /* of the output, in all images */
} DepthwiseProblem;

/* Of L_DEPTHWISE, whose inputs are the image, the weights and the image's zero point. */
typedef struct {
    DepthwiseProblem problem;
    Cpu cpu;
    EpilogueDescriptor epilogue;
} DepthwiseDescriptor;

/* Taps along one line of a window: all of them, or just one. `input` is where the first would lie
 * for the output's pixel 0, if there were no padding. */
typedef struct {
    uintptr_t input;
    const float *weights;
    int64_t shift; /* in pixels, from the window's first tap to the run's */
} TapRun;

enum { DEPTHWISE_ITEM_PIXELS = 56 }; /* a multiple of either length of tile */

/* A tile is a few neighbouring pixels of a line, and a vector or two of channels. A work item is a
 * few tiles long. With `divides_channels` it has one block of channels, and otherwise all. */
typedef struct {
    const DepthwiseProblem *problem;
    LaneReading reading;
    int64_t group_inputs, group_outputs, lines;
    int64_t tile_pixels, line_items;
    int64_t block_channels, strip_pixels; /* the sums that wait for an epilogue */
    bool divides_channels, prefetches;
    Workload workload;
    struct {
        int64_t runs, sums;
    } offsets; /* in scratch memory, which starts with a pointer for each line under the window */
} DepthwisePlan;

/* This needs only the problem's types, channels and window, and none of its other sizes. */
LaneReading depthwise_reading(const DepthwiseProblem *problem, const Cpu *cpu);

/* For a problem that the kernel suits. The plan points at `problem`. */
void depthwise_geometry(const DepthwiseProblem *problem, const Cpu *cpu, DepthwisePlan *out_plan);

/* `epilogue` names what to prefetch, and may be NULL. */
typedef void DepthwiseRun(const DepthwisePlan *plan, const void *image, const float *weights,
                          const void *zero_point, const Sink *sink,
                          const EpilogueDescriptor *epilogue, const ingot_work *work);
DECLARE_PER_ISA(DepthwiseRun, depthwise_run);
DECLARE_PER_ISA(const LibraryKernel, depthwise_kernel);
