/* How a matmul or convolution is described to its template, and what the template agrees on with
 * the code that plans its step: work items, scratch memory and the shape of packed weights. Nothing
 * here depends on the target. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    /* A product's work item is a band of at least this many rows, of one panel. */
    PRODUCT_ITEM_ROWS = 24,
    /* Upper limits of every target's blocking. */
    PRODUCT_BLOCK_ROWS = 240,
    PRODUCT_BLOCK_COLUMNS = 384,
    PRODUCT_STRIP_FLOATS = 32768,
    /* With fewer rows the wait for weights counts most, which gemm.h hides best. */
    DEEP_MIN_ROWS = 96,
    PRODUCT_SPARE_ROWS = 8, /* in scratch memory, for gemm_deep.h to round up to whole tiles */

    /* A depthwise work item is this many neighbours on the last axis. */
    DEPTHWISE_ITEM_PIXELS = 56,
    DEPTHWISE_MAX_TAPS = 7,         /* that fit in registers beside a tile */
    DEPTHWISE_BLOCK_CHANNELS = 128, /* so that the lines under a window tend to stay in L1 */

    SLIDE_MAX_RANK = 4,
    SINK_MAX_STREAMS = 3,
};

typedef struct {
    int64_t size, step; /* the input's; `step` is in elements */
    int64_t positions;  /* the output's size */
    int64_t taps, stride, dilation, pad;
} SlideAxis;

/* How a window slides over a channels-last image. */
typedef struct {
    int rank;
    int64_t image_step, channels;
    SlideAxis axes[SLIDE_MAX_RANK];
} Slide;

/* A matrix with any strides. */
typedef struct {
    const float *data;
    int64_t depth_stride, column_stride;
} Matrix;

typedef struct {
    int64_t size, a_stride, b_stride;
} BatchAxis;

/* A convolution is a product whose rows of A lie in segments: one for each tap, or with `joined`
 * one for each line of taps. */
typedef struct {
    int64_t rows;
    int64_t groups, columns; /* a group has this many columns, and its own part of each segment */
    int64_t segments, segment_depth;
    int panel_vectors;

    const float *a;
    int64_t a_stride;   /* between rows, unless there is a slide */
    const Slide *slide; /* of a convolution */
    bool joined;        /* see joins_taps */

    Matrix b;    /* [segments * segment_depth, groups * columns] */
    bool packed; /* if so, b.data holds each group's panels, and the strides are unused */

    int batch_rank;
    const BatchAxis *batch;
} Product;

/* A product's scratch memory holds, for each row of a block, PRODUCT_BLOCK_COLUMNS sums and a
 * pointer to each segment. To these add a strip if B is not packed, a segment of zeros for each
 * group of a convolution, and a copy of each row if its taps are joined. */

/* How many near-equal bands of at least `least` rows there are, or one for fewer. A thin band would
 * fetch its weights for little work. */
static inline int64_t count_bands(int64_t rows, int64_t least) {
    return rows < least ? rows > 0 : rows / least;
}

/* B is cut into panels this many vectors wide; the last may be narrower. A packed panel is
 * [depth][its width], padded with zeros to whole vectors, and panels follow one another. */
__attribute__((always_inline)) static inline int panel_vectors(int64_t columns, int lanes,
                                                               int registers) {
    int64_t vectors = (columns + lanes - 1) / lanes;
    int widest = registers >= 32 ? 4 : 2;
    if (vectors <= widest)
        return vectors > 0 ? (int)vectors : 1;
    /* Tiles of three read least from L2, but a last panel of one vector is bound by its loads. */
    bool threes = vectors % 3 == 0 || (vectors % 3 == 2 && vectors % 4 == 1);
    return widest == 4 && threes ? 3 : widest;
}

/* Whether so few columns are better summed with vectors along the depth. */
static inline bool is_narrow(int64_t columns, int64_t segment_depth, int lanes) {
    return columns * 4 <= lanes && segment_depth >= lanes;
}

/* Whether a vector of output channels draws on at most one vector of input channels, so that
 * depthwise.h can compute the convolution. */
static inline bool is_lanewise(int64_t groups, int64_t group_inputs, int64_t group_outputs,
                               int lanes) {
    if (groups == 1 || group_inputs == 0 || group_outputs == 0)
        return false;
    return group_inputs == 1 ||
           (group_inputs <= group_outputs && group_outputs < lanes && lanes % group_outputs == 0);
}

/* Whether the taps along the last axis, if they are adjacent in memory, are read as one segment. */
static inline bool joins_taps(int64_t groups, int64_t channels, int64_t taps, int64_t dilation) {
    return groups == 1 && channels < 32 && taps > 1 && dilation == 1;
}

enum { WINOGRAD_ITEM_TILES = 24, WINOGRAD_MAX_TILES = 128, WINOGRAD_STRIP_COLUMNS = 64 };
enum { WINOGRAD_LEAN_TILES = 4, WINOGRAD_LEAN_BLOCK = 16 }; /* see winograd_lean.h */

/* The floats from one point's matrix to the next: an odd number of cache lines, so that a tile's
 * points fall in different sets. */
__attribute__((always_inline)) static inline int64_t winograd_point_stride(int64_t tiles,
                                                                           int64_t row_floats) {
    return ((tiles * row_floats + 15) / 16 | 1) * 16;
}
