/* The float32 microkernel of fip.h. */
#define TILE_MAX_ROWS 10 /* see fip_tiles.h */
#include "kernels/gemm/microkernels/fip.h"

#include "kernels/epilogue/apply_post_ops.h"
#include "kernels/gemm/gemv.h"

void PER_ISA(measure_fip_rows)(GemmPlan *plan) {
    plan->mr = TILE_MAX_ROWS;
    plan->own_scratch_bytes = CACHE_LINE; /* for the fewest large elements in a row of the block */
    plan_prepared_rows(plan, fip_row_bytes(plan->problem->k) + CACHE_LINE);
}

static void measure(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    PER_ISA(measure_fip_rows)(plan);
    plan->mc = larger(plan->mc, 7 * plan->mr); /* only a chunk of deep rows need stay in L2 */
    plan->nr = FIP_NR;
    plan->prefix_bytes = fip_row_bytes(p->k);
    plan->column_bytes = (FIP_HEADER_ROWS + round_up(p->k, FIP_STEP)) * (int64_t)sizeof(float);
    plan->kc = plan->m == 1 ? p->k : round_up(plan->cpu.kc, FIP_UNIT);
    plan->depth_unit = FIP_UNIT;
    plan->splits_depth = true;
}

static void pack(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *panel,
                 void *prefix) {
    (void)depths;
    float *header = panel;
    PER_ISA(balance_panel)(plan, b, columns, prefix, header,
                           header + FIP_HEADER_ROWS * panel_width(plan, span_length(columns)));
}

#if LANES == 16
enum { TILE_POST_OPS = FLOAT_POST_OPS };

INLINE const FipRow *row_of(const Strip *strip, int64_t row) {
    const int64_t pitch = strip->plan->prepared_row_bytes;
    return (const FipRow *)(strip->a.starts[0] + (row + 1) * pitch - CACHE_LINE);
}

INLINE float tiny_weights(const Strip *strip) {
    return ((const float *)strip->panel)[FIP_TINY_WEIGHTS * strip->b_stride];
}

/* A bit for each row of a tile that is summed directly. */
INLINE uint32_t direct_rows(const Strip *strip, int64_t first, int rows) {
    if (!strip->has_exceptions)
        return 0;
    uint32_t bits = 0;
    NO_UNROLL for (int r = 0; r < rows; r++) {
        bits |= (uint32_t)(row_of(strip, first + r)->large_elements <= tiny_weights(strip)) << r;
    }
    return bits;
}

INLINE const float *tile_begin(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    const float *panel = strip->panel;
    if (strip->accumulates) {
        tile_load(tile, rows, vectors, (float *)strip->sums + row * strip->sums_stride,
                  strip->sums_stride);
    } else {
        FOR_EACH_SUM (r, v, rows, vectors)
            tile->at[r][v] = v_load(panel + (FIP_CORRECTIONS * vectors + v) * LANES);
        const uint32_t direct = direct_rows(strip, row, rows);
        if (__builtin_expect(direct != 0, 0))
            FOR_EACH_SUM (r, v, rows, vectors)
                tile->at[r][v] = (vf32)((vi32)tile->at[r][v] & ((int32_t)(direct >> r & 1) - 1));
    }
    return panel + (FIP_HEADER_ROWS + strip->k) * vectors * LANES;
}

INLINE vf32 fip_add(vf32 a, vf32 b) {
    return a + b;
}

INLINE vf32 fip_accumulate(vf32 sum, vf32 a, vf32 b) {
    return v_accumulate_in_order(sum, a, b);
}

INLINE FipWalk fip_walk(const Strip *strip, int64_t first, int rows) {
    return (FipWalk){.steps = (int64_t)((uint64_t)(strip->a.depth + FIP_STEP - 1) / FIP_STEP),
                     .direct_rows = direct_rows(strip, first, rows)};
}

/* Scales a sum back. Adding 0 gives the zeros of an unused column the sign of a direct sum's. Only
 * a direct row can be so large that its scale alone would overflow. */
INLINE vf32 finish_sum(vf32 sum, const FipRow *row, const float *column_scales, bool is_direct) {
    const vf32 scale = v_splat(row->scale), scales = v_load(column_scales);
    return is_direct ? v_fma(sum, scale * scales, (vf32){0})
                     : v_fma(v_fma(sum, scale, v_splat(row->correction)), scales, (vf32){0});
}

INLINE void tile_end(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    if (!strip->sink)
        return;
    const uint32_t direct = direct_rows(strip, row, rows);
    const char *own = (const char *)row_of(strip, row);
    const int64_t pitch = strip->plan->prepared_row_bytes;
    FOR_EACH_ROW (r, rows) {
        FOR_EACH_VECTOR (v, vectors)
            tile->at[r][v] = finish_sum(tile->at[r][v], (const FipRow *)own,
                                        (const float *)strip->panel + v * LANES,
                                        __builtin_expect(direct >> r & 1, 0));
        own += pitch;
        OPAQUE(own);
    }
}

#include "kernels/gemm/microkernels/fip_tiles.h"

/* One row is bound by its loads, and is quickest directly. */
INLINE void multiply_only_row(const Strip *strip, int vectors) {
    Tile tile;
    gemv_panel(&tile, segment_of(strip->a, 0, 0),
               (const float *)strip->panel + FIP_HEADER_ROWS * vectors * LANES, strip->a.depth,
               vectors, false);
    FOR_EACH_VECTOR (v, vectors)
        tile.at[0][v] = finish_sum(tile.at[0][v], row_of(strip, 0),
                                   (const float *)strip->panel + v * LANES, true);
    tile_store(&tile, 1, vectors, strip->sums, 0);
    deliver_rows(strip, 0, 1);
}

void PER_ISA(multiply_fip)(Strip *strip) {
    CONTRACT(strip->a.segments == 1 && strip->k % FIP_STEP == 0);
    strip->has_exceptions = *(const float *)strip->scratch <= tiny_weights(strip);
    if (strip->plan->m > 1)
        multiply_by_tiles(strip);
    else if (strip->b_stride == LANES)
        multiply_only_row(strip, 1);
    else
        multiply_only_row(strip, 2);
}
#endif

const Microkernel PER_ISA(f32_fip) = {
    .label = "fip",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .shortcut = GEMM_BY_FIP,
    .kr = 1,
    .measure = measure,
    .pack_b = pack,
#if LANES == 16
    .prepare_a = PER_ISA(prepare_fip),
    .multiply = PER_ISA(multiply_fip),
#endif
};
