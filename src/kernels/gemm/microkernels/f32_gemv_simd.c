/* Float32 products of a single row, on the panels of f32_simd.c. */
#include "kernels/epilogue/apply_post_ops.h"
#include "kernels/gemm/gemv.h"
#include "kernels/gemm/microkernel.h"

static bool suits(const GemmProblem *p, const Cpu *cpu) {
    (void)cpu;
    return p->m == 1 && p->b_is_constant &&
           (!p->window.rank || p->k * p->groups == p->window.channels);
}

static void measure(GemmPlan *plan) {
    PER_ISA(measure_f32)(plan);
    plan->kc = plan->problem->k;
    plan->splits_depth = false;
}

INLINE void multiply_row(const Strip *strip, int vectors) {
    const float *a = segment_of(strip->a, 0, 0);
    const int64_t last_lanes = strip->columns - (vectors - 1) * LANES;
    Tile tile;
    if (vectors > TILE_MAX_VECTORS)
        __builtin_unreachable();
    else if (strip->plan->order == GEMM_STREAMING && strip->plan->cpu.prefers_streams)
        gemv_panel(&tile, a, strip->panel, strip->a.depth, vectors, true);
    else
        gemv_panel(&tile, a, strip->panel, strip->a.depth, vectors, false);
    if (sink_takes_tiles(strip->sink, FLOAT_POST_OPS, last_lanes)) {
        apply_post_ops(&tile, (TilePlace){strip->row, strip->column, 1, vectors, last_lanes},
                       FLOAT_POST_OPS, strip->sink->params, strip->sink->tensors);
    } else {
        tile_store(&tile, 1, vectors, strip->sums, 0);
        deliver_rows(strip, 0, 1);
    }
}

static void multiply(Strip *strip) {
    CONTRACT(strip->rows == 1 && strip->a.segments == 1 && !strip->accumulates &&
             strip->b_stride == strip->sums_stride);
    switch (strip->sums_stride / LANES) {
    case 1: multiply_row(strip, 1); break;
    case 2: multiply_row(strip, 2); break;
    case 3: multiply_row(strip, 3); break;
    default: multiply_row(strip, 4);
    }
}

const Microkernel PER_ISA(f32_gemv) = {
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .kr = 1,
    .suits = suits,
    .measure = measure,
    .pack_b = PER_ISA(pack_f32),
    .multiply = multiply,
};
