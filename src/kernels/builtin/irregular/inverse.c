/* Inverses of matrices, by Gauss-Jordan elimination with partial pivoting. */
#include "kernels/builtin/irregular/functions.h"

#include <math.h>

const char *tile_inverse(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 0) && step_dense(step), "an inverse has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(operand_is(x, INGOT_DOUBLE, 3) && x->shape[1] == x->shape[2] &&
                HAS_SHAPE(step->outputs, INGOT_DOUBLE, x->shape[0], x->shape[1], x->shape[2]),
            "an inverse has operands of the wrong type or shape");
    step->block_dim = x->shape[0];
    step->scratch_bytes =
        x->shape[0] ? saturating_mul(operand_span(x, 1, 3), 2 * sizeof(double)) : 0;
    step->cost = saturating_mul(saturating_mul(operand_elements(x), x->shape[1]), SCALAR_STEP_COST);
    return NULL;
}

/* Turns the left half of n rows of 2n into the identity, by operations on whole rows. */
static void reduce_rows(double *rows, int64_t n) {
    int64_t width = 2 * n;
    double *end = rows + n * width;
    for (int64_t column = 0; column < n; column++) {
        double *top = rows + column * width, *pivot = top;
        for (double *row = top + width; row < end; row += width)
            if (fabs(row[column]) > fabs(pivot[column]))
                pivot = row;
        double divisor = pivot[column];
        for (int64_t j = column; j < width; j++) {
            double chosen = pivot[j];
            pivot[j] = top[j];
            top[j] = chosen / divisor;
        }
        for (double *row = rows; row < end; row += width) {
            double factor = row[column];
            for (int64_t j = column; row != top && j < width; j++)
                row[j] -= factor * top[j];
        }
    }
}

int32_t run_inverse(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = args->tiling->inputs->shape[1];
    const double *x = args->data[0];
    double *y = args->data[1], *rows = work->scratch;
    for (int64_t item = work->begin; item < work->end && n > 0; item++) {
        for (int64_t i = 0; i < n; i++) {
            for (int64_t j = 0; j < n; j++) {
                rows[2 * i * n + j] = x[(item * n + i) * n + j];
                rows[(2 * i + 1) * n + j] = i == j;
            }
        }
        reduce_rows(rows, n);
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j < n; j++)
                y[(item * n + i) * n + j] = rows[(2 * i + 1) * n + j];
    }
    return INGOT_KERNEL_OK;
}
