/* The products of int16.h by the fast inner product (fip.h), with vpdpwssd. In integers it is
 * exact, as sums wrap alike on both sides of its equation. Only an element of A plus one of B must
 * not wrap, so each has half the range of int16.
 *
 * A panel ends in its columns' corrections. Pairs beyond the last whole step are plain terms. */
#define TILE_MAX_ROWS 10 /* see fip_tiles.h */
#include "kernels/gemm/dots.h"
#include "kernels/gemm/microkernels/fip.h"
#include "kernels/gemm/microkernels/int16.h"

INLINE FipWalk walk_of(int64_t k) {
    const uint64_t pairs = (uint64_t)(k + 1) / 2;
    return (FipWalk){(int64_t)(pairs / FIP_STEP), (int64_t)(pairs % FIP_STEP)};
}

static void measure(GemmPlan *plan) {
    plan->mr = TILE_MAX_ROWS;
    plan->nr = FIP_NR;
    const int64_t bytes = int16_row_bytes(plan->problem->k);
    plan->column_bytes = bytes + 2 * (int64_t)sizeof(float);
    plan_prepared_rows(plan, round_up(bytes + (int64_t)sizeof(RowScale), CACHE_LINE));
}

static void pack(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *panel,
                 void *prefix) {
    (void)prefix;
    PER_ISA(round_columns)(plan, b, columns, panel, true);
    const int64_t width = panel_width(plan, span_length(columns));
    const int16_t *w = (const int16_t *)((float *)panel + width);
    uint32_t *corrections = (uint32_t *)((char *)panel + width * plan->column_bytes) - width;
    for (int64_t step = 0; step < walk_of(depths.end).steps; step++, w += FIP_STEP * 2 * width)
        for (int64_t i = 0; i < 2 * width; i++)
            corrections[i / 2] -= (uint32_t)(w[i] * w[2 * width + i]);
}

#if LANES == 16 && defined(VNNI)
enum { TILE_POST_OPS = FLOAT_POST_OPS };

/* Lane l has its share of the products of the first two pairs of every step. */
INLINE vu32 multiply_neighbours(const float *row, int64_t pairs) {
    vu32 sums[FIP_STEP] = {0};
    int64_t k = 0;
    for (; k + FIP_UNIT <= pairs; k += FIP_UNIT)
        UNROLL for (int v = 0; v < FIP_STEP; v++) {
            const float *at = row + k + v * LANES;
            sums[v] = v_dot_words(sums[v], (vi16)v_load(at), (vi16)v_load(at + 1));
        }
    UNROLL for (int v = 0; v < FIP_STEP; v++, k += LANES) {
        const int64_t count = smaller(pairs - 1 - k, LANES);
        if (count > 0)
            sums[v] = v_dot_words(sums[v], (vi16)v_load_part(row + k, count),
                                  (vi16)v_load_part(row + k + 1, count));
    }
    return (vu32)fip_select_pairs((vf32)sums[0], (vf32)sums[1], (vf32)sums[2]);
}

INLINE vf32 add_integers(vf32 a, vf32 b) {
    return (vf32)((vu32)a + (vu32)b);
}

static void prepare(Strip *block, void *out) {
    PER_ISA(round_rows)(block, out, true);
    const int64_t depth = block->plan->problem->k, pitch = block->plan->prepared_row_bytes;
    const int64_t pairs = walk_of(depth).steps * FIP_STEP, rows = block->rows;
    for (int64_t first = 0; first < rows; first += DOTS) {
        char *const row = (char *)out + first * pitch;
        const int64_t count = smaller(rows - first, DOTS);
        vf32 shares[DOTS] = {0};
        for (int i = 0; i < count; i++)
            shares[i] = (vf32)multiply_neighbours((const float *)(row + i * pitch), pairs);
        const vu32 sums = (vu32)fold_four(shares, add_integers);
        for (int i = 0; i < count; i++)
            ((RowScale *)(row + i * pitch + int16_row_bytes(depth)))->correction = -sums[i];
    }
}

INLINE const float *tile_begin(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    const int64_t bytes = int16_row_bytes(strip->a.depth);
    const float *b = (const float *)strip->panel + vectors * LANES;
    const float *corrections = b + bytes / 4 * vectors * LANES;
    const int64_t own = strip->a.offset + bytes + (int64_t)offsetof(RowScale, correction);
    FOR_EACH_SUM (r, v, rows, vectors)
        tile->at[r][v] = add_integers(v_load(corrections + v * LANES),
                                      (vf32)v_splat_quad(strip->a.starts[row + r] + own));
    return b;
}

#define tile_end end_int16

INLINE vf32 fip_add(vf32 a, vf32 b) {
    return (vf32)((vi16)a + (vi16)b);
}

INLINE vf32 fip_accumulate(vf32 sum, vf32 a, vf32 b) {
    vu32 result = v_dot_words((vu32)sum, (vi16)a, (vi16)b);
    IN_ORDER(result);
    return (vf32)result;
}

INLINE FipWalk fip_walk(const Strip *strip, int64_t first, int rows) {
    (void)first, (void)rows;
    return walk_of(strip->a.depth);
}

#include "kernels/gemm/microkernels/fip_tiles.h"

static void multiply(Strip *strip) {
    PER_ISA(multiply_int16)(strip, multiply_by_tiles);
}
#endif

const Microkernel PER_ISA(int16_fip) = {
    .label = "int16 fip",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .features = CPU_AVX512_VNNI,
    .shortcut = GEMM_IN_16_BITS | GEMM_BY_FIP,
    .kr = 2,
    .measure = measure,
    .pack_b = pack,
#if LANES == 16 && defined(VNNI)
    .prepare_a = prepare,
    .multiply = multiply,
#endif
};
