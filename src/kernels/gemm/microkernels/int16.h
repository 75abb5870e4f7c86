/* What the microkernels of 16-bit integers share. Their operands are bytes less their zero points,
 * or float32 that has been scaled and rounded.
 *
 * Each float32 row of A is scaled to a Euclidean length under 2^15, and each column of B to one
 * under 2^16. By the Cauchy-Schwarz inequality no sum can then leave int32, whatever the data.
 *
 * A panel holds a float32 scale for each column, and then [depth / 2][column][2]. A prepared row is
 * padded to an even depth, and ends in a RowScale. */
#pragma once

#include "kernels/epilogue/apply_post_ops.h"
#include "kernels/gemm/microkernel.h"

typedef struct {
    float scale;
    int32_t is_exception; /* it is not finite, or too long or short to scale; `scale` is then 0 */
    uint32_t correction;  /* for int16_fip_simd.c */
} RowScale;

INLINE int64_t int16_row_bytes(int64_t depth) {
    return (depth + 1) / 2 * 4;
}

/* pack_int16 and prepare_int16, but with `halved` no element exceeds half the range of int16. */
void PER_ISA(round_columns)(const GemmPlan *plan, const MatrixB *b, Span columns, void *panel,
                            bool halved);
void PER_ISA(round_rows)(Strip *block, void *out, bool halved);

PackB PER_ISA(pack_int16);
PrepareA PER_ISA(prepare_int16);

Measure PER_ISA(measure_int16);
/* Calls `tiles`, and computes the exceptions in float32. */
void PER_ISA(multiply_int16)(Strip *strip, Multiply *tiles);

/* The tile_begin and tile_end of tiles.h. */

INLINE const float *begin_int16(Tile *tile, int rows, int vectors, const Strip *strip,
                                int64_t row) {
    (void)row;
    tile_clear(tile, rows, vectors);
    return (const float *)strip->panel + vectors * LANES;
}

INLINE void end_int16(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    if (strip->plan->problem->a_type != INGOT_FLOAT)
        return;
    const int64_t end = strip->a.offset + int16_row_bytes(strip->a.depth);
    FOR_EACH_SUM (r, v, rows, vectors)
        tile->at[r][v] = __builtin_convertvector((vi32)tile->at[r][v], vf32) *
                         v_load((const float *)strip->panel + v * LANES) *
                         (vf32)v_splat_quad(strip->a.starts[row + r] + end);
}
