/* Products of float64, int32 and int64. Signed integers wrap as the unsigned ones do. A panel is
 * [depth][two vectors], padded with zeros. */
#include "kernels/gemm/microkernel.h"

#include <string.h>

enum { WIDE_VECTORS = 2, WIDE_ROWS = VECTOR_REGISTERS == 32 ? 8 : 4 };

static void measure(GemmPlan *plan) {
    plan->sum_bytes = element_bytes(plan->problem->b_type);
    plan->mr = WIDE_ROWS;
    plan->nr = plan->width_unit = WIDE_VECTORS * plan->cpu.lanes * 4 / plan->sum_bytes;
    plan->column_bytes = saturating_mul(plan->problem->k, plan->sum_bytes);
    plan->kc = plan->cpu.kc * 4 / plan->sum_bytes;
    plan->splits_depth = true;
}

INLINE void pack_elements(const MatrixB *b, Span depths, Span columns, int64_t width, char *panel,
                          int64_t size) {
    /* The width of this instruction set's own panels is a constant, which unrolls the copy. */
    const int64_t usual = WIDE_VECTORS * (int64_t)sizeof(vf32) / size;
    const int64_t count = span_length(columns), step = b->column_stride * size;
    for (int64_t k = depths.begin; k < depths.end; k++, panel += width * size) {
        const char *from =
            (const char *)b->data + k * b->depth_stride * size + columns.begin * step;
        if (count == usual && step == size)
            memcpy(panel, from, (size_t)(usual * size));
        else if (count == usual)
            UNROLL for (int n = 0; n < usual; n++, from += step) {
                memcpy(panel + n * size, from, (size_t)size);
            }
        else
            for (int64_t n = 0; n < count; n++)
                memcpy(panel + n * size, from + n * step, (size_t)size);
    }
}

static void pack(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *panel,
                 void *prefix) {
    (void)prefix;
    if (span_length(columns) < plan->nr)
        memset(panel, 0, (size_t)(span_length(depths) * plan->nr * plan->sum_bytes));
    if (plan->sum_bytes == 8)
        pack_elements(b, depths, columns, plan->nr, panel, 8);
    else
        pack_elements(b, depths, columns, plan->nr, panel, 4);
}

typedef double vf64_wide __attribute__((vector_size(4 * LANES)));

INLINE vf64_wide multiply_add_f64(vf64_wide sum, double a, vf64_wide b) {
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a - (vf64_wide){0}), "v"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

#define MULTIPLY_ADD_INTEGERS(sum, a, b) ((sum) + (a) * (b))

#define DEFINE_WIDE(name, types, Type, multiply_add)                                               \
    INLINE void name##_tile(const Strip *strip, int64_t row, int rows) {                           \
        typedef Type Element __attribute__((aligned(1), may_alias));                               \
        typedef Type Vector __attribute__((vector_size(4 * LANES)));                               \
        Vector tile[WIDE_ROWS][WIDE_VECTORS], *sums = (Vector *)strip->sums + row * WIDE_VECTORS;  \
        FOR_EACH_SUM (r, v, rows, WIDE_VECTORS)                                                    \
            tile[r][v] = strip->accumulates ? sums[r * WIDE_VECTORS + v] : (Vector){0};            \
        const Vector *b = (const Vector *)strip->panel + strip->k * WIDE_VECTORS;                  \
        for (int64_t s = 0; s < strip->a.segments; s++) {                                          \
            const Element *a[WIDE_ROWS];                                                           \
            FOR_EACH_ROW (r, rows)                                                                 \
                a[r] = (const void *)(strip->a.starts[s * strip->a.pitch + row + r] +              \
                                      strip->a.offset);                                            \
            for (int64_t k = 0; k < strip->a.depth; k++, b += WIDE_VECTORS)                        \
                FOR_EACH_SUM (r, v, rows, WIDE_VECTORS)                                            \
                    tile[r][v] = multiply_add(tile[r][v], a[r][k], b[v]);                          \
        }                                                                                          \
        FOR_EACH_SUM (r, v, rows, WIDE_VECTORS)                                                    \
            sums[r * WIDE_VECTORS + v] = tile[r][v];                                               \
    }                                                                                              \
    static void name##_strip(Strip *strip) {                                                       \
        CONTRACT(strip->sums_stride * sizeof(Type) == WIDE_VECTORS * sizeof(vf32));                \
        int64_t row = 0;                                                                           \
        for (; row + WIDE_ROWS <= strip->rows; row += WIDE_ROWS)                                   \
            name##_tile(strip, row, WIDE_ROWS);                                                    \
        for (; row < strip->rows; row++)                                                           \
            name##_tile(strip, row, 1);                                                            \
        deliver_rows(strip, 0, strip->rows);                                                       \
    }                                                                                              \
    const Microkernel PER_ISA(name) = {.a_types = types,                                           \
                                       .b_types = types,                                           \
                                       .kr = 1,                                                    \
                                       .measure = measure,                                         \
                                       .pack_b = pack,                                             \
                                       .multiply = name##_strip}

DEFINE_WIDE(f64, TYPE(DOUBLE), double, multiply_add_f64);
DEFINE_WIDE(i32, TYPE(INT32) | TYPE(UINT32), uint32_t, MULTIPLY_ADD_INTEGERS);
DEFINE_WIDE(i64, TYPE(INT64) | TYPE(UINT64), uint64_t, MULTIPLY_ADD_INTEGERS);
