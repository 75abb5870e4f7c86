/* Products by Winograd's fast inner product (FIP), for CPUs whose adders are idle while
 * their multipliers work. Two terms of a sum take one multiply-add and two additions:
 *
 *     a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
 *
 * The sum of all a0 a1 is one correction for a whole row of A, and that of all b0 b1 one for a
 * column of B. Every third term is multiplied directly, which keeps both kinds of unit busy.
 *
 * Adding a to b loses the smaller one's digits, so in float32 the operands are balanced first. Each
 * row, depth and column is scaled by a power of two, which is exact. Two things could still make a
 * result much worse than the direct sum, and a row is then summed directly with that panel:
 *
 * - Its large elements all meet tiny weights, so that the result is small beside the operands. That
 *   cannot be if it has more large elements than any column of the panel has tiny weights.
 * - Some a0 a1, or b0 b1, dwarfs the result. Such a row counts as having no large element, as does
 *   one that is not finite, and such a column as having nothing but tiny weights.
 *
 * A group's prefix holds the depths' scales, which multiply A and have divided B. A panel has the
 * rows of FipHeader, and then [depth][column], with zeros to complete the last step. */
#pragma once

#include "kernels/gemm/microkernel.h"
#include "kernels/simd/bytes.h"

enum {
    FIP_STEP = 3,
    FIP_UNIT = FIP_STEP * FIP_LANES, /* a depth of whole steps and whole vectors */
};

typedef enum {
    FIP_SCALES,
    FIP_CORRECTIONS,
    FIP_TINY_WEIGHTS, /* its first element has the most of any column */
    FIP_HEADER_ROWS
} FipHeader;

/* How a tile walks its depth: by steps, and then by plain terms. */
typedef struct {
    int64_t steps, plain;
    uint32_t direct_rows; /* a bit for each whose steps are three plain terms */
} FipWalk;

/* Follows a prepared row, whose depth is padded to a multiple of FIP_UNIT. */
typedef struct {
    float scale;
    float correction; /* to add once it is scaled back */
    float large_elements;
} FipRow;

INLINE int64_t fip_row_bytes(int64_t depth) {
    return (int64_t)((uint64_t)(depth + FIP_UNIT - 1) / FIP_UNIT * FIP_UNIT * sizeof(float));
}

/* Of the three vectors of a FIP_UNIT, each lane takes the one in which it starts a step. */
INLINE vf32 fip_select_pairs(vf32 first, vf32 second, vf32 third) {
    const vi32 phase = v_lane_numbers() % FIP_STEP;
    return v_select(phase == 0, first, v_select(phase == 2, second, third));
}

/* Of a positive normal number. */
INLINE vf32 power_of_two_below(vf32 x) {
    return (vf32)((vi32)x & 0x7F800000);
}

/* Of a scale, which is a power of two, or 0 for weights that are all 0. */
INLINE vf32 fip_reciprocal(vf32 scale) {
    return (vf32)((0x7F000000U - (vu32)scale) & (vu32)(scale != 0.0F));
}

/* Weights in fewer bits are balanced only as they are widened. Their columns are a multiple of
 * FIP_NR, and the headers of such panels follow the depths' scales in the prefix. */
INLINE int64_t fip_header_offset(int64_t depth, int64_t column) {
    return fip_row_bytes(depth) + column * FIP_HEADER_ROWS * (int64_t)sizeof(float);
}

/* Fills a panel's header, and its `rows` unless that is NULL. A group's first panel also sets the
 * depths' scales. */
void PER_ISA(balance_panel)(const GemmPlan *plan, const MatrixB *b, Span columns,
                            float *depth_scales, float *header, float *rows);

/* What weight_only_fip_simd.c borrows. The first sets MR, and plans the prepared rows and the
 * start of the microkernel's own scratch memory. */
Measure PER_ISA(measure_fip_rows);
PrepareA PER_ISA(prepare_fip);
Multiply PER_ISA(multiply_fip);
