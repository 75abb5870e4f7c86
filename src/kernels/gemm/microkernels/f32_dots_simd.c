/* Float32 products as dot products. They serve where a register tile would waste its lanes on a few
 * columns, or where packing a transposed B would not pay for a few rows. A panel is
 * [column][depth]. */
#include "kernels/gemm/dots.h"
#include "kernels/gemm/microkernel.h"

enum { DOTS_NR = 64, THIN_COLUMNS = DOTS - 1 };

static bool suits(const GemmProblem *p, const Cpu *cpu) {
    int64_t depth = p->window.rank ? p->window.channels / p->groups : p->k;
    if (p->b_packed_by) /* and so by this microkernel */
        return true;
    if (p->n * DOTS <= cpu->lanes && depth >= cpu->lanes)
        return true;
    return !p->b_is_constant && p->b_depth_stride == 1 && p->m <= DOTS && depth >= 2 * cpu->lanes;
}

static void measure(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    plan->mr = DOTS;
    plan->nr = smaller(round_up(larger(p->n, 1), plan->cpu.lanes), DOTS_NR);
    plan->width_unit = 1;
    plan->column_bytes = saturating_mul(p->k, sizeof(float));
    plan->b_stride = p->b_depth_stride == 1 ? p->b_column_stride : 0;
}

static void pack(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *panel,
                 void *prefix) {
    (void)plan, (void)prefix;
    float *out = panel;
    for (int64_t n = columns.begin; n < columns.end; n++)
        for (int64_t k = depths.begin; k < depths.end; k++)
            *out++ = ((const float *)b->data)[k * b->depth_stride + n * b->column_stride];
}

/* One row by DOTS columns. The last column repeats if there are fewer. */
INLINE vf32 dots_across(const Strip *strip, int64_t b_stride, int64_t row, int64_t column) {
    vf32 sums[DOTS] = {0};
    for (int64_t s = 0; s < strip->a.segments; s++) {
        const float *b = (const float *)strip->panel + s * strip->a.depth, *many[DOTS];
        UNROLL for (int i = 0; i < DOTS; i++) {
            many[i] = b + smaller(column + i, strip->columns - 1) * b_stride;
        }
        add_dots(sums, segment_of(strip->a, row, s), many, strip->a.depth, true);
    }
    return fold_dots(sums);
}

INLINE void add_thin_step(vf32 sums[][DOTS], int columns, const float *const *a, const float *b,
                          int64_t b_stride, int64_t k, int64_t lanes) {
    vf32 w[THIN_COLUMNS];
    FOR_UP_TO (n, columns, THIN_COLUMNS)
        w[n] = v_load_part(b + n * b_stride + k, lanes);
    UNROLL for (int i = 0; i < DOTS; i++) {
        prefetch_to_l1((uintptr_t)(a[i] + k) + DOTS_PREFETCH_BYTES);
        vf32 x = v_load_part(a[i] + k, lanes);
        IN_REGISTER(x);
        FOR_UP_TO (n, columns, THIN_COLUMNS)
            sums[n][i] = v_fma(x, w[n], sums[n][i]);
    }
}

/* All of a few columns, DOTS rows at a time. The last row repeats if there are fewer. */
INLINE void multiply_thin(const Strip *strip, int64_t b_stride, int columns) {
    const RowsOfA a = strip->a;
    for (int64_t row = 0; row < strip->rows; row += DOTS) {
        vf32 sums[THIN_COLUMNS][DOTS] = {0};
        for (int64_t s = 0; s < a.segments; s++) {
            const float *b = (const float *)strip->panel + s * a.depth, *rows[DOTS];
            UNROLL for (int i = 0; i < DOTS; i++) {
                rows[i] = segment_of(a, smaller(row + i, strip->rows - 1), s);
            }
            int64_t k = 0;
            for (; k + LANES <= a.depth; k += LANES)
                add_thin_step(sums, columns, rows, b, b_stride, k, LANES);
            if (k < a.depth)
                add_thin_step(sums, columns, rows, b, b_stride, k, a.depth - k);
        }
        FOR_UP_TO (n, columns, THIN_COLUMNS) {
            const vf32 dots = fold_dots(sums[n]);
            UNROLL for (int i = DOTS - 1; i >= 0; i--) {
                ((float *)strip->sums)[smaller(row + i, strip->rows - 1) * LANES + n] = dots[i];
            }
        }
    }
}

static void multiply(Strip *strip) {
    const GemmPlan *plan = strip->plan;
    CONTRACT(!strip->accumulates && strip->columns <= DOTS_NR);
    bool in_place = !plan->problem->b_packed_by && plan->b_stride;
    int64_t b_stride = in_place ? plan->b_stride : plan->problem->k;
    strip->sums_stride = round_up(strip->columns, LANES); /* an epilogue reads whole vectors */
    float *sums = strip->sums;
    if (strip->columns == 1)
        multiply_thin(strip, b_stride, 1);
    else if (strip->columns == 2)
        multiply_thin(strip, b_stride, 2);
    else if (strip->columns == THIN_COLUMNS)
        multiply_thin(strip, b_stride, THIN_COLUMNS);
    else
        for (int64_t n = 0; n < strip->columns; n += DOTS)
            for (int64_t row = 0; row < strip->rows; row++)
                v_store_part(sums + row * strip->sums_stride + n,
                             dots_across(strip, b_stride, row, n), DOTS);
    deliver_rows(strip, 0, strip->rows);
}

const Microkernel PER_ISA(f32_dots) = {
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .kr = 1,
    .suits = suits,
    .measure = measure,
    .pack_b = pack,
    .multiply = multiply,
};
