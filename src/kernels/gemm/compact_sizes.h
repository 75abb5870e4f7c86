/* How a product with compact weights is described to compact_product.h, and what that template
 * agrees on with the code that plans its step. Nothing here depends on the target. */
#pragma once

#include "kernels/gemm/product.h"

typedef enum {
    COMPACT_ABSENT,
    COMPACT_INT4,
    COMPACT_INT8,
    COMPACT_FLOAT16,
    COMPACT_BFLOAT16,
    COMPACT_FLOAT32,
} CompactType;

/* A weight is (code - zero point) * scale. */
typedef struct {
    CompactType codes, scales, zero_points;
    bool rounds_rows; /* to bytes; see compact_rounded.h */
} CompactFormat;

enum {
    COMPACT_DEPTH_UNIT = 8,  /* depths and blocks are multiples of this... */
    COMPACT_GROUP = 32,      /* ...or with `rounds_rows`, of this */
    COMPACT_ITEM_ROWS = 24,  /* a work item is this many rows of one panel */
    COMPACT_SLAB_DEPTH = 96, /* widened at a time, to fit in the first-level cache */
    COMPACT_MAX_PANEL = 64,  /* columns */
};

/* Panels are all as wide as a register tile, and follow one another. A panel is a series of blocks
 * along the depth. A block starts with a scale for each column and then a zero point for each,
 * unless they are absent.
 *
 * Then come 32-bit words [step][column]. A word holds the codes of neighbouring depths, the first
 * in its lowest bits; integers are signed. Two formats differ. With float16, a vector of words
 * holds the halves of its first depth, and then those of its second. With `rounds_rows`, 8 is added
 * to each code, and the first four depths are in the low halves of the word's bytes. */
typedef struct {
    int64_t rows, columns, depth;
    int64_t block;      /* the last may be shorter */
    int64_t block_rows; /* see compact_block_rows */
    const float *a;
    int64_t a_stride;   /* between rows, unless there is a slide */
    const Slide *slide; /* of a convolution */
    const void *weights;
} CompactProduct;

/* Neighbours in a row of A, each rounded to a multiple of `step`. */
typedef struct {
    int8_t multiples[COMPACT_GROUP];
    float step, sum;
} RoundedGroup;

static inline int compact_bits(CompactType type) {
    switch (type) {
    case COMPACT_ABSENT: return 0;
    case COMPACT_INT4: return 4;
    case COMPACT_INT8: return 8;
    case COMPACT_FLOAT32: return 32;
    default: return 16;
    }
}

/* The bytes at the start of a block, for each column. */
static inline int64_t compact_header_bytes(CompactFormat format) {
    return (compact_bits(format.scales) + compact_bits(format.zero_points)) / 8;
}

static inline int64_t compact_column_bytes(const CompactProduct *p, CompactFormat format) {
    int64_t blocks = (p->depth + p->block - 1) / p->block;
    return blocks * compact_header_bytes(format) + p->depth * compact_bits(format.codes) / 8;
}

/* The most rows that meet a panel at a time. Rounded rows keep their sums in the first-level cache,
 * and copied windows should stay in the second. */
static inline int64_t compact_block_rows(int64_t depth, bool slides, CompactFormat format) {
    return format.rounds_rows || (slides && depth > 512) ? 72 : 240;
}

/* Scratch memory holds a slab, then a block's sums, its windows if there is a slide, and its
 * rounded groups if it has any. */
static inline int64_t compact_scratch_per_row(int64_t depth, bool slides, CompactFormat format) {
    int64_t rounded =
        format.rounds_rows ? depth / COMPACT_GROUP * (int64_t)sizeof(RoundedGroup) : 0;
    return 4 * (COMPACT_MAX_PANEL + (slides ? depth : 0)) + rounded;
}

enum { COMPACT_SLAB_BYTES = 4 * COMPACT_SLAB_DEPTH * COMPACT_MAX_PANEL };
