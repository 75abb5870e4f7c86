/* What the microkernels of 8-bit integers share. Their sums are exact modulo 2^32.
 *
 * A packed weight w is a signed byte, and B less its zero point is w plus the column's `offset`.
 * With z for A's zero point, each result is
 *
 *     sum(a w) + offset * sum(a) - z * sum(w + offset)
 *
 * A panel holds an int32 for each column's sum(w + offset), one for each offset, and then the bytes
 * as [depth / KR][column][KR], padded with zeros. */
#pragma once

#include "kernels/gemm/microkernel.h"
#include "kernels/simd/bytes.h"

#define ANY_DOT_FEATURE (CPU_AVX_VNNI | CPU_AVX512_VNNI | CPU_NEON_DOT)

enum { INT8_HEADER_BYTES = 8 }; /* for each column */

/* Whether any offset can be other than 0. */
static inline bool has_offsets(const GemmProblem *p) {
    return p->b_type == INGOT_UINT8 || p->b_zero_type != INGOT_UNDEFINED;
}

/* All ones in the first `count` bytes. */
INLINE vu8 v_first_bytes(int64_t count) {
    const vu8 numbers = (vu8)(v_lane_numbers() * 0x04040404 + 0x03020100);
    return (vu8)(numbers < v_splat_byte((int32_t)count));
}

/* Up to LANES bytes, one to a lane, and then zeros. */
INLINE vi32 load_columns(const void *row, int64_t stride, Span columns, bool is_signed) {
    const char *from = (const char *)row + columns.begin * stride;
    int64_t count = smaller(span_length(columns), LANES);
    if (stride == 1 && count > 0)
        return v_widen_bytes(from, count, is_signed);
    vi32 values = {0};
    for (int64_t lane = 0; row && lane < count; lane++)
        values[lane] = byte_or_zero(from + lane * stride, is_signed);
    return values;
}

INLINE vi32 load_zero_points(const MatrixB *b, Span columns, bool is_signed) {
    return b->zero_points ? load_columns(b->zero_points, b->zero_stride, columns, is_signed)
                          : (vi32){0};
}

/* Packs a panel of `width` columns, whose depth is padded to `padded_depth`. */
void PER_ISA(pack_int8_panel)(const GemmProblem *p, const MatrixB *b, Span columns, int64_t width,
                              int kr, int64_t padded_depth, void *panel);

/* For the microkernels that use a dot product instruction. Where A cannot be read in place, a
 * prepared row has the instruction's signedness, is padded to KR, and ends in its int32 sum. */
Measure PER_ISA(measure_int8);
PackB PER_ISA(pack_int8);
PrepareA PER_ISA(prepare_int8);

/* What reading A with the instruction's signedness adds to each of its values. */
INLINE int32_t shift_of_a(const GemmProblem *p) {
    if (DOT_IS_SIGNED)
        return p->a_type == INGOT_UINT8 ? -128 : 0;
    return p->a_type == INGOT_INT8 ? 128 : 0;
}

INLINE vu32 panel_header(const Strip *strip, int64_t vector) {
    return (vu32)v_load((const float *)strip->panel + vector * LANES);
}

/* The last term of the formula at the top. */
INLINE vu32 zero_point_term(const Strip *strip, int vector) {
    const int32_t zero_point = strip->a_zero_point + shift_of_a(strip->plan->problem);
    return panel_header(strip, vector) * (uint32_t)-zero_point;
}

/* Its middle term. */
INLINE vu32 offset_term(const Strip *strip, int64_t row, int vector, int kr) {
    const char *sum = strip->a.starts[row] + ((strip->a.depth + kr - 1) & -kr);
    return panel_header(strip, strip->b_stride / LANES + vector) * (vu32)v_splat_quad(sum);
}
