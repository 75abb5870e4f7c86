/* Float32 products of a few rows by a large B that is not packed. Memory is quick only along B's
 * rows, so those are read end to end, and added to sums that stay in L1. */
#include "kernels/gemm/microkernel.h"

enum { MOST_ROWS = 3, WIDEST_PANEL = 1024, DEPTHS = 4 };

static bool suits(const GemmProblem *p, const Cpu *cpu) {
    return !p->b_is_constant && !p->window.rank && p->m <= MOST_ROWS && p->b_column_stride == 1 &&
           p->b_depth_stride > 0 && p->n > cpu->registers / 8 * cpu->lanes &&
           saturating_mul(p->k, p->n) > cpu->l2_bytes / 16;
}

static void measure(GemmPlan *plan) {
    plan->mr = MOST_ROWS;
    plan->nr = round_up(even_part(plan->problem->n, WIDEST_PANEL, 1), LANES);
    plan->width_unit = 1;
    plan->b_stride = plan->problem->b_depth_stride;
}

INLINE void add_vector(float *sums, const float *a, const float *b, int64_t stride, int depths,
                       int64_t lanes) {
    vf32 sum = v_load(sums);
    FOR_UP_TO (i, depths, DEPTHS)
        sum = v_fma(v_splat(a[i]), v_load_part(b + i * stride, lanes), sum);
    v_store(sums, sum);
}

INLINE void add_depths(const Strip *strip, int64_t k, int depths) {
    const int64_t stride = strip->b_stride, columns = strip->columns;
    const float *b = (const float *)strip->panel + k * stride;
    for (int64_t row = 0; row < strip->rows; row++) {
        float a[DEPTHS], *sums = (float *)strip->sums + row * strip->sums_stride;
        memcpy(a, segment_of(strip->a, row, 0) + k, (size_t)depths * sizeof *a);
        int64_t n = 0;
        for (; n + LANES <= columns; n += LANES)
            add_vector(sums + n, a, b + n, stride, depths, LANES);
        if (n < columns)
            add_vector(sums + n, a, b + n, stride, depths, columns - n);
    }
}

static void multiply(Strip *strip) {
    CONTRACT(!strip->accumulates && strip->a.segments == 1);
    strip->sums_stride = round_up(strip->columns, LANES);
    memset(strip->sums, 0, (size_t)(strip->rows * strip->sums_stride) * sizeof(float));
    int64_t k = 0;
    for (; k + DEPTHS <= strip->a.depth; k += DEPTHS)
        add_depths(strip, k, DEPTHS);
    for (; k < strip->a.depth; k++)
        add_depths(strip, k, 1);
    deliver_rows(strip, 0, strip->rows);
}

const Microkernel PER_ISA(f32_axpy) = {
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .kr = 1,
    .suits = suits,
    .measure = measure,
    .multiply = multiply,
};
