/* The built-in kernels that cross rows with columns, in each instruction set, against guard pages
 * and plain loops. */
#include "guarded_kernels.h"
#include "kernels/builtin/irregular/functions.h"

#include <math.h>

/* Repeats, strides, runs and jumps. */
static Dense drawn_indices(int64_t count, int64_t limit) {
    const Dense x = drawn((Dense){INGOT_INT64, 1, {count}});
    const int64_t halves = draw(2) ? 2 : draw(9), rarity = 1 + draw(400);
    for (int64_t i = 0, at = 0; i < count; i++, at += halves) {
        at = draw(rarity) ? at : 2 * draw(limit);
        ((int64_t *)x.data)[i] = at / 2 % limit;
    }
    return x;
}

static void grids_stay_within_their_memory(void **state) {
    (void)state;
    static const DType types[] = {INGOT_UINT8, INGOT_INT16, INGOT_INT32};
    ingot_kernel *kernels[ISA_COUNT] = RUNNABLE(gather_grid);
    for (int trial = 0; trial < 600; trial++) {
        const int64_t planes = 1 + draw(3), m = 1 + draw(5), n = 1 + draw(draw(2) ? 20 : 700);
        const int64_t r = 1 + draw(9), c = 1 + draw(draw(2) ? 40 : 700);
        const DType type = types[draw(3)];
        const KernelCall call = {.input_count = 3,
                                 .output_count = 1,
                                 .operands = {drawn((Dense){type, 3, {planes, m, n}}),
                                              drawn_indices(r, m), drawn_indices(c, n),
                                              drawn((Dense){type, 3, {planes, r, c}})}};
        const int64_t size = dtype_size(type);
        const int64_t *rows = call.operands[1].data, *columns = call.operands[2].data;
        uint8_t *x = call.operands[0].data, *y = call.operands[3].data;
        for (int64_t i = 0; i < planes * m * n * size; i++)
            x[i] = (uint8_t)draw(256);
        ingot_kernel *kernel = kernels[trial % ISA_COUNT];
        run_guarded(&(LibraryKernel){tile_gather_grid, kernel ? kernel : run_gather_grid}, &call);
        for (int64_t i = 0; i < planes * r * c; i++) {
            const int64_t source = (i / c / r * m + rows[i / c % r]) * n + columns[i % c];
            if (memcmp(y + i * size, x + source * size, (size_t)size) != 0)
                fail_msg("trial %d: element %d is wrong", trial, (int)i);
        }
        free_operands(&call);
    }
}

static double element(const Dense *x, int64_t i) {
    return x->dtype == INGOT_DOUBLE ? ((const double *)x->data)[i] : ((const float *)x->data)[i];
}

static Dense drawn_points(DType type, int64_t rows, int64_t columns) {
    const Dense x = drawn((Dense){type, 2, {rows, columns}});
    for (int64_t i = 0; type == INGOT_DOUBLE && i < rows * columns; i++)
        ((double *)x.data)[i] = (double)draw(2000) / 1000 - 1;
    return x;
}

static void distances_stay_within_their_memory(void **state) {
    (void)state;
    ingot_kernel *kernels[ISA_COUNT] = RUNNABLE(measure_distances);
    for (int trial = 0; trial < 150; trial++) {
        const int64_t m = 1 + draw(20), n = 1 + draw(150), k = 1 + draw(12);
        const DType type = draw(2) ? INGOT_FLOAT : INGOT_DOUBLE;
        const KernelCall call = {.input_count = 2,
                                 .output_count = 1,
                                 .operands = {drawn_points(type, m, k), drawn_points(type, k, n),
                                              drawn_points(type, m, n)}};
        const Dense *x = call.operands;
        ingot_kernel *kernel = kernels[trial % ISA_COUNT];
        run_guarded(&(LibraryKernel){tile_distances, kernel ? kernel : run_distances}, &call);
        for (int64_t i = 0; i < m * n; i++) {
            double sum = 0;
            for (int64_t j = 0; j < k; j++)
                sum += pow(element(x, i / n * k + j) - element(x + 1, j * n + i % n), 2);
            if (!(fabs(element(x + 2, i) - sum) <= sum * (type == INGOT_FLOAT ? 1e-5 : 1e-14)))
                fail_msg("trial %d: element %d is wrong", trial, (int)i);
        }
        free_operands(&call);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(grids_stay_within_their_memory),
                                       cmocka_unit_test(distances_stay_within_their_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
