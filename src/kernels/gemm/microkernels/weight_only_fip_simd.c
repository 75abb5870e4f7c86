/* The products of weight_only.h for many rows, by the tiles of fip.h. A slab of weights is widened
 * and balanced into two of their panels. */
#include "kernels/gemm/microkernels/fip.h"
#include "kernels/gemm/microkernels/weight_only.h"

enum {
    LEAST_ROWS = 8, /* that repay balancing the weights */
    SLAB_DEPTH = 4 * FIP_UNIT,
    HALVES = 2,
};

typedef struct {
    float header[FIP_HEADER_ROWS][FIP_NR], rows[SLAB_DEPTH][FIP_NR];
} WidenedPanel;

typedef struct {
    float depth_factors[SLAB_DEPTH];
    WidenedPanel halves[HALVES];
} Scratch;

static bool suits(const GemmProblem *p, const Cpu *cpu) {
    (void)cpu;
    return p->m >= LEAST_ROWS;
}

static void measure(GemmPlan *plan) {
    PER_ISA(measure_weight_only)(plan);
    PER_ISA(measure_fip_rows)(plan);
    plan->own_scratch_bytes += sizeof(Scratch);
}

#if LANES == 16
typedef struct {
    Scratch *scratch;
    vf32 column_factors[PANEL_VECTORS];
} Slab;

INLINE void store_balanced(void *to, int64_t k, int vector, vf32 weights) {
    const Slab *slab = to;
    v_store(slab->scratch->halves[vector / 2].rows[k] + vector % 2 * LANES,
            weights * slab->scratch->depth_factors[k] * slab->column_factors[vector]);
}

static void widen(const GemmProblem *p, PanelCursor *at, int64_t depth, Slab slab) {
    switch (p->b_type) {
    case INGOT_INT4: widen_slab(p, at, depth, INGOT_INT4, store_balanced, &slab); break;
    case INGOT_INT8: widen_slab(p, at, depth, INGOT_INT8, store_balanced, &slab); break;
    case INGOT_FLOAT16: widen_slab(p, at, depth, INGOT_FLOAT16, store_balanced, &slab); break;
    default: widen_slab(p, at, depth, INGOT_BFLOAT16, store_balanced, &slab);
    }
    for (int64_t k = depth; k % FIP_STEP; k++)
        FOR_EACH_VECTOR (v, PANEL_VECTORS)
            v_store(slab.scratch->halves[v / 2].rows[k] + v % 2 * LANES, (vf32){0});
}

static void multiply(Strip *strip) {
    const GemmProblem *p = strip->plan->problem;
    const int64_t halves = strip->columns / FIP_NR;
    const int64_t tiles = halves * ceil_div(strip->rows, strip->plan->mr);
    CONTRACT(strip->columns % FIP_NR == 0 && strip->sums_stride == PANEL_WIDTH);
    Scratch *scratch = (Scratch *)((char *)strip->scratch + CACHE_LINE);
    Slab slab = {scratch};
    for (int64_t i = 0; i < halves; i++) {
        WidenedPanel *half = &scratch->halves[i];
        memcpy(half->header,
               (const char *)strip->prefix + fip_header_offset(p->k, strip->column + i * FIP_NR),
               sizeof half->header);
        for (int v = 0; v < 2; v++)
            slab.column_factors[2 * i + v] =
                fip_reciprocal(v_load(half->header[FIP_SCALES] + v * LANES));
    }
    PanelCursor at = {strip->panel};
    Strip part = *strip;
    part.columns = part.b_stride = FIP_NR;
    for (int64_t k = 0; k < p->k; k += SLAB_DEPTH, part.a.offset += SLAB_DEPTH * sizeof(float)) {
        part.a.depth = smaller(SLAB_DEPTH, p->k - k);
        part.accumulates = k > 0;
        part.sink = k + SLAB_DEPTH >= p->k ? strip->sink : NULL;
        for (int64_t i = 0; i < part.a.depth; i += LANES)
            v_store(scratch->depth_factors + i,
                    fip_reciprocal(v_load((const float *)strip->prefix + k + i)));
        widen(p, &at, part.a.depth, slab);
        part.prefetch = (Prefetch){
            (uintptr_t)at.next, (uintptr_t)ceil_div(PANEL_WIDTH * code_bits(p->b_type) / 8, tiles)};
        for (int64_t i = 0; i < halves; i++) {
            part.panel = &scratch->halves[i];
            part.column = strip->column + i * FIP_NR;
            part.sums = (float *)strip->sums + i * FIP_NR;
            PER_ISA(multiply_fip)(&part);
        }
    }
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
