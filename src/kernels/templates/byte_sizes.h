/* How a product of 8-bit integers is described to byte_product.h, and what that template agrees on
 * with the code that plans its step. Nothing here depends on the target. */
#pragma once

#include "kernels/templates/product.h"

enum {
    BYTE_ITEM_ROWS = 24, /* a work item is this many rows of one wide panel */
    BYTE_BLOCK_ROWS = 240,
    BYTE_BLOCK_BYTES = 256 << 10,
    BYTE_MAX_PANEL = 64, /* columns */
    BYTE_ALIGNMENT = 64,
};

/* Each weight is stored as an unsigned byte, to which `offset` and its column's extra are added.
 *
 * Each group's panels follow this header. They are wide while enough columns remain, and then one
 * vector wide. A panel holds an int32 for each column's sum, one for each column's extra, and then
 * the bytes as [quad][column][4], where a quad is four neighbours along the depth. */
typedef struct {
    _Alignas(BYTE_ALIGNMENT) int32_t offset;
    int32_t has_extras;
} ByteWeights;

typedef struct {
    int64_t rows, groups, columns, depth; /* the last two are a group's */
    const uint8_t *a;
    bool is_signed;
    int32_t zero_point;
    int64_t a_stride;   /* between rows, unless there is a slide */
    const Slide *slide; /* of a convolution */
    const ByteWeights *weights;
} ByteProduct;

/* What is left of a quad of A when it has been clamped; see byte_rows.h. */
typedef struct {
    int32_t quad, bytes;
} Excess;

static inline int byte_panel_vectors(int registers) {
    return registers >= 32 ? 4 : 2;
}

static inline int64_t byte_quads(int64_t depth) {
    return (depth + 3) / 4;
}

static inline int64_t byte_column_size(int64_t depth) {
    return 4 * (2 + byte_quads(depth));
}

static inline int64_t byte_row_pitch(int64_t depth) {
    return (depth + BYTE_ALIGNMENT - 1) / BYTE_ALIGNMENT * BYTE_ALIGNMENT;
}

static inline int64_t byte_block_rows(int64_t depth) {
    int64_t rows = (BYTE_BLOCK_BYTES / byte_row_pitch(depth) / BYTE_ITEM_ROWS + 1) * BYTE_ITEM_ROWS;
    return rows < BYTE_BLOCK_ROWS ? rows : BYTE_BLOCK_ROWS;
}

/* Scratch memory starts with this, and goes on with a block's rows and then their excesses. */
typedef struct {
    _Alignas(BYTE_ALIGNMENT) int32_t sums[BYTE_ITEM_ROWS * BYTE_MAX_PANEL];
    int32_t row_sums[BYTE_BLOCK_ROWS];
    int64_t first_excess[BYTE_BLOCK_ROWS + 1];
} ByteScratch;

/* A quad has at most two excesses. */
static inline int64_t byte_scratch_per_row(int64_t depth) {
    return byte_row_pitch(depth) + byte_row_pitch(depth) / 4 * 2 * (int64_t)sizeof(Excess);
}
