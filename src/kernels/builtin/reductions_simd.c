/* Float32 reductions. No float32 accumulator takes more than RUN elements before it joins a total
 * in double, so the error does not grow with the length. */
#include "kernels/builtin/core_step.h"
#include "kernels/simd/scalar.h"
#include "kernels/simd/vector.h"

enum { RUN = 32, CHAINS = 4 };

typedef struct {
    float identity;
    vf32 (*combine)(vf32, vf32);
    double (*combine_totals)(double, double);
} Reduction;

/* At any alignment. `step` is in bytes. */
INLINE vf32 load_floats(const char *from, int64_t step, int64_t count) {
    const float *x = (const float *)from;
    if (step == sizeof(float))
        return count == LANES ? v_load(x) : v_load_part(x, count);
    return step ? v_load_strided(x, step / 4, count) : v_splat(*(const f32_unaligned *)from);
}

INLINE float reduce_run(const char *x, int64_t step, int64_t length, Reduction r) {
    vf32 identity = v_splat(r.identity), chains[CHAINS] = {identity, identity, identity, identity};
    int64_t i = 0;
    if (step == sizeof(float))
        for (; i + CHAINS * LANES <= length; i += CHAINS * LANES)
            UNROLL for (int k = 0; k < CHAINS; k++) {
                chains[k] = r.combine(chains[k], v_load((const float *)x + i + k * LANES));
            }
    vf32 all = r.combine(r.combine(chains[0], chains[1]), r.combine(chains[2], chains[3]));
    for (; i < length; i += LANES) {
        int64_t count = smaller(LANES, length - i);
        vf32 lanes = load_floats(x + i * step, step, count);
        all = r.combine(all, v_select(v_first(count), lanes, identity));
    }
    return v_fold(all, r.combine);
}

/* A vector holds neighbouring elements of one column. */
INLINE void reduce_along(Grid x, int64_t rows, int64_t columns, double *totals, Reduction r) {
    int64_t run = RUN * CHAINS * LANES;
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < rows; row += run) {
            float part = reduce_run(grid_at(x, row, column), x.row, smaller(run, rows - row), r);
            totals[column] = r.combine_totals(totals[column], part);
        }
}

/* A vector holds one element each of neighbouring columns. */
INLINE void reduce_across(Grid x, int64_t rows, int64_t columns, double *totals, Reduction r) {
    float parts[REDUCE_COLUMNS];
    for (int64_t first = 0; first < rows; first += RUN) {
        for (int64_t column = 0; column < columns; column += LANES)
            v_store(parts + column, v_splat(r.identity));
        for (int64_t row = first; row < smaller(first + RUN, rows); row++) {
            for (int64_t column = 0; column < columns; column += LANES) {
                int64_t count = smaller(LANES, columns - column);
                vf32 lanes = load_floats(grid_at(x, row, column), x.column, count);
                v_store(parts + column, r.combine(v_load(parts + column), lanes));
            }
        }
        for (int64_t column = 0; column < columns; column++)
            totals[column] = r.combine_totals(totals[column], parts[column]);
    }
}

static bool better_across(Grid x, int64_t rows, int64_t columns) {
    if (x.column == sizeof(float) && columns >= 4)
        return true;
    return rows < 4 && columns > rows;
}

#define DEFINE_REDUCTION(name, identity)                                                           \
    static void reduce_##name(Grid x, int64_t rows, int64_t columns, double *totals) {             \
        const Reduction reduction = {identity, v_##name, name##_f64};                              \
        if (better_across(x, rows, columns))                                                       \
            reduce_across(x, rows, columns, totals, reduction);                                    \
        else                                                                                       \
            reduce_along(x, rows, columns, totals, reduction);                                     \
    }

DEFINE_REDUCTION(add, 0)
DEFINE_REDUCTION(mul, 1)
DEFINE_REDUCTION(min, __builtin_inff())
DEFINE_REDUCTION(max, -__builtin_inff())

const VectorReductions PER_ISA(vector_reductions) = {
    [S_ADD] = reduce_add,
    [S_MUL] = reduce_mul,
    [S_MIN] = reduce_min,
    [S_MAX] = reduce_max,
};
