/* How a product of 8-bit integers is described to byte_product.h, and what that template agrees on
 * with the code that plans its step. Nothing here depends on the target. */
#pragma once

#include "kernels/gemm/product.h"

enum {
    BYTE_TILE_ROWS = 6,
    BYTE_ITEM_ROWS = 24, /* a work item is this many rows... */
    BYTE_ITEM_COLUMNS = 64,
    BYTE_BLOCK_ROWS = 240,
    BYTE_BLOCK_BYTES = 192 << 10,
    BYTE_ALIGNMENT = 64,
    CHAIN_QUADS = 4, /* a quad is four neighbours along the depth; see byte_rows.h */
    CHAIN_BYTES = 4 * CHAIN_QUADS,
    ENERGY_SHIFT = 4, /* squares are divided by 2 to this power, so that their sums fit 15 bits */
    MAX_EXCESSES_PER_QUAD = 4,
    PLACES_PER_QUAD = 8,
};

/* A weight is a signed byte plus its column's offset. With `unsigned_weights`, 128 is added to the
 * byte as it is stored.
 *
 * After this header comes a row's size of int16 limits, one for each pair along the depth: the
 * energy that its 16-bit sum may have (see byte_rows.h). Each group's panels follow. They are wide
 * while enough columns remain, and then one vector wide. A panel holds an int32 for each column's
 * sum, one for each column's offset, and then the bytes as [quad][column][4], for a whole number of
 * chains. */
typedef struct {
    _Alignas(BYTE_ALIGNMENT) int32_t has_offsets;
} ByteWeights;

typedef struct {
    int64_t rows, groups, columns, depth; /* the last two are a group's */
    int64_t block_rows;                   /* see byte_block_rows */
    const uint8_t *a;
    bool is_signed;
    int32_t zero_point;
    int64_t a_stride;   /* between rows, unless there is a slide */
    const Slide *slide; /* of a convolution */
    const ByteWeights *weights;
} ByteProduct;

/* A part of a quad of A that is multiplied on its own. */
typedef struct {
    uint32_t place; /* the quad's number times PLACES_PER_QUAD, plus its row in the tile */
    int32_t bytes;
} Excess;

typedef struct {
    uint32_t sums[BYTE_TILE_ROWS];   /* of each row */
    uint32_t starts[BYTE_TILE_ROWS]; /* what makes up for the 128 in unsigned weights */
    const Excess *excesses, *excesses_end;
    bool chained;
} ByteTile;

/* Scratch memory starts with this. Then come a block's tiles of rows, an item's windows, and the
 * block's excesses. */
typedef struct {
    _Alignas(BYTE_ALIGNMENT) int32_t sums[BYTE_ITEM_ROWS * BYTE_ITEM_COLUMNS];
    ByteTile tiles[BYTE_BLOCK_ROWS / BYTE_TILE_ROWS];
} ByteScratch;

/* The unsigned side of a multiply must be in registers, and a chain of weights then takes a quarter
 * of them. Signed weights are read from memory, which leaves room for more sums. */
__attribute__((always_inline)) static inline int byte_panel_vectors(int registers,
                                                                    bool unsigned_weights) {
    return registers / (unsigned_weights ? 16 : 8);
}

static inline int64_t byte_chains(int64_t depth) {
    return (depth + CHAIN_BYTES - 1) / CHAIN_BYTES;
}

static inline int64_t byte_column_size(int64_t depth) {
    return 8 + CHAIN_BYTES * byte_chains(depth);
}

static inline int64_t byte_row_size(int64_t depth) {
    return (depth + BYTE_ALIGNMENT - 1) / BYTE_ALIGNMENT * BYTE_ALIGNMENT;
}

/* The most rows that meet a panel at a time. Weights that stay in cache need no more than an
 * item's, and the output is then written in order. */
static inline int64_t byte_block_rows(int64_t depth, int64_t columns) {
    if (depth * columns <= BYTE_BLOCK_BYTES)
        return BYTE_ITEM_ROWS;
    int64_t rows = (BYTE_BLOCK_BYTES / byte_row_size(depth) / BYTE_ITEM_ROWS + 2) * BYTE_ITEM_ROWS;
    return rows < BYTE_BLOCK_ROWS ? rows : BYTE_BLOCK_ROWS;
}

/* For a block's rows, rounded up to whole tiles: a row, its corrections, its window and the most
 * excesses that it can have. Little of the last is ever touched. */
static inline int64_t byte_scratch_per_row(int64_t depth) {
    return byte_row_size(depth) * (3 + MAX_EXCESSES_PER_QUAD * (int64_t)sizeof(Excess) / 4);
}
