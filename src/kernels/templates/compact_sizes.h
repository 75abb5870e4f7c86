/* How a matmul with compact weights is described to compact_product.h, and what that template
 * agrees on with the code that plans its step. Nothing here depends on the target. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { COMPACT_INT4, COMPACT_INT8, COMPACT_FLOAT16, COMPACT_BFLOAT16 } CompactFormat;

enum {
    COMPACT_DEPTH_UNIT = 8, /* depths and blocks are multiples of this */
    COMPACT_ITEM_ROWS = 24, /* a work item is this many rows of one panel */
    COMPACT_BLOCK_ROWS = 240,
    COMPACT_SLAB_DEPTH = 96, /* widened at a time, to fit in the first-level cache */
    COMPACT_MAX_PANEL = 64,  /* columns */
};

/* Panels are all as wide as a register tile, and follow one another. A panel is a series of blocks
 * along the depth. A block of integers starts with a float scale for each column and, with
 * `has_zero_points`, a float zero point for each; a weight is (integer - zero point) * scale.
 *
 * Then come words [step][column]. A word holds the weights of neighbouring depths, the first in its
 * lowest bits; integers are signed. Only float16 differs: a vector of words holds the halves of its
 * first depth, and then those of its second. */
typedef struct {
    int64_t rows, columns, depth;
    int64_t block; /* the last may be shorter */
    bool has_zero_points;
    const float *a;
    int64_t a_stride;
    const void *weights;
} CompactProduct;

static inline int compact_bits(CompactFormat format) {
    return format == COMPACT_INT4 ? 4 : format == COMPACT_INT8 ? 8 : 16;
}

/* The floats at the start of a column's block. */
static inline int compact_parameters(CompactFormat format, bool has_zero_points) {
    return format > COMPACT_INT8 ? 0 : 1 + has_zero_points;
}

static inline int64_t compact_column_words(const CompactProduct *p, CompactFormat format) {
    int64_t blocks = (p->depth + p->block - 1) / p->block;
    return blocks * compact_parameters(format, p->has_zero_points) +
           p->depth * compact_bits(format) / 32;
}

/* A slab, a block of sums, and the sum of a row of A over each block. */
static inline int64_t compact_scratch_floats(int64_t depth) {
    return (COMPACT_SLAB_DEPTH + COMPACT_BLOCK_ROWS) * COMPACT_MAX_PANEL +
           depth / COMPACT_DEPTH_UNIT;
}
