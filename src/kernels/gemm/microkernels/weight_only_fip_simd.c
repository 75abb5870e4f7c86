/* The products of weight_only.h for many rows, by the tiles of fip.h. A slab of weights is widened
 * and balanced into one of their panels, which stays in L1. */
#include "kernels/gemm/microkernels/fip.h"
#include "kernels/gemm/microkernels/weight_only.h"

enum {
    LEAST_ROWS = 8,    /* that repay balancing the weights */
    LEAST_BLOCK = 130, /* rows, since each block widens them all again */
    SLAB_DEPTH = 4 * FIP_UNIT,
};

typedef struct {
    float header[FIP_HEADER_ROWS][FIP_NR], rows[SLAB_DEPTH][FIP_NR];
    float depth_factors[SLAB_DEPTH];
} Slab;

static bool suits(const GemmProblem *p, const Cpu *cpu) {
    (void)cpu;
    return p->m >= LEAST_ROWS;
}

static void measure(GemmPlan *plan) {
    PER_ISA(measure_weight_only)(plan);
    PER_ISA(measure_fip_rows)(plan);
    plan->mc = larger(plan->mc, LEAST_BLOCK);
    plan->own_scratch_bytes += sizeof(Slab);
}

#if LANES == 16
enum { SLAB_VECTORS = FIP_NR / LANES };

typedef struct {
    Slab *slab;
    vf32 column_factors[SLAB_VECTORS];
} Balancer;

INLINE void store_balanced(void *to, int64_t k, int vector, vf32 weights) {
    const Balancer *b = to;
    v_store(b->slab->rows[k] + vector * LANES,
            weights * b->slab->depth_factors[k] * b->column_factors[vector]);
}

static void widen(const GemmProblem *p, PanelCursor *at, int64_t depth, int first, Slab *slab) {
    Balancer b = {slab};
    FOR_EACH_VECTOR (v, SLAB_VECTORS)
        b.column_factors[v] = fip_reciprocal(v_load(slab->header[FIP_SCALES] + v * LANES));
#define WIDEN(type) widen_slab(p, at, depth, first, SLAB_VECTORS, type, store_balanced, &b)
    switch (p->b_type) {
    case INGOT_INT4: WIDEN(INGOT_INT4); break;
    case INGOT_INT8: WIDEN(INGOT_INT8); break;
    case INGOT_FLOAT16: WIDEN(INGOT_FLOAT16); break;
    default: WIDEN(INGOT_BFLOAT16);
    }
    for (int64_t k = depth; k % FIP_STEP; k++)
        memset(slab->rows[k], 0, sizeof slab->rows[k]);
}

/* Multiplies the strip's FIP_NR columns from `column` on. */
static void multiply_slabs(const Strip *strip, int64_t column, Prefetch *prefetch) {
    const GemmProblem *p = strip->plan->problem;
    const float *depth_scales = strip->prefix;
    Slab *slab = (Slab *)((char *)strip->scratch + CACHE_LINE);
    PanelCursor at = {strip->panel};
    Strip part = *strip;
    part.panel = slab;
    part.column += column;
    part.columns = part.b_stride = FIP_NR;
    part.sums = (float *)strip->sums + column;
    part.prefetch = *prefetch;
    memcpy(slab->header, (const char *)strip->prefix + fip_header_offset(p->k, part.column),
           sizeof slab->header);
    for (int64_t k = 0; k < p->k; k += SLAB_DEPTH, part.a.offset += SLAB_DEPTH * sizeof(float)) {
        part.a.depth = smaller(SLAB_DEPTH, p->k - k);
        part.accumulates = k > 0;
        part.sink = k + SLAB_DEPTH >= p->k ? strip->sink : NULL;
        for (int64_t i = 0; i < part.a.depth; i += LANES)
            v_store(slab->depth_factors + i, fip_reciprocal(v_load(depth_scales + k + i)));
        widen(p, &at, part.a.depth, (int)column / LANES, slab);
        PER_ISA(multiply_fip)(&part);
    }
    *prefetch = part.prefetch;
}

/* Its tiles together prefetch the next panel. */
static void multiply(Strip *strip) {
    const GemmPlan *plan = strip->plan;
    CONTRACT(strip->columns % FIP_NR == 0 && strip->sums_stride == PANEL_WIDTH);
    const int64_t tiles = PANEL_WIDTH / FIP_NR * ceil_div(strip->rows, plan->mr);
    const int64_t panel_bytes = PANEL_WIDTH * plan->column_bytes;
    Prefetch prefetch = {(uintptr_t)strip->panel + (uintptr_t)panel_bytes,
                         (uintptr_t)ceil_div(panel_bytes, tiles * plan->problem->k)};
    for (int64_t column = 0; column < strip->columns; column += FIP_NR)
        multiply_slabs(strip, column, &prefetch);
}
#endif

const Microkernel PER_ISA(weight_only_fip) = {
    .label = "fip",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(INT4) | TYPE(INT8) | TYPE(FLOAT16) | TYPE(BFLOAT16),
    .shortcut = GEMM_BY_FIP,
    .kr = 1,
    .suits = suits,
    .measure = measure,
    .pack_b = PER_ISA(pack_weight_only),
#if LANES == 16
    .prepare_a = PER_ISA(prepare_fip),
    .multiply = multiply,
#endif
};
