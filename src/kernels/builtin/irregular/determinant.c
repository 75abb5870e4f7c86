/* Determinants, by elimination with partial pivoting. */
#include "kernels/builtin/irregular/functions.h"

#include <string.h>

const char *tile_determinant(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 0) && step_dense(step), "a determinant has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(operand_is(x, INGOT_DOUBLE, 3) && x->shape[1] == x->shape[2] &&
                HAS_SHAPE(step->outputs, INGOT_DOUBLE, x->shape[0]),
            "a determinant has operands of the wrong type or shape");
    step->block_dim = x->shape[0];
    step->scratch_bytes = x->shape[0] ? saturating_mul(operand_span(x, 1, 3), sizeof(double)) : 0;
    step->cost =
        saturating_mul(saturating_mul(operand_elements(x), x->shape[1]), SCALAR_STEP_COST / 2);
    return NULL;
}

int32_t run_determinant(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = args->tiling->inputs->shape[1];
    const double *matrices = args->data[0];
    double *determinants = args->data[1];
    Elimination *eliminate = PICK_ISA(eliminate_rows);
    for (int64_t item = work->begin; item < work->end; item++) {
        if (n > 0)
            memcpy(work->scratch, matrices + item * n * n, (size_t)(n * n) * sizeof(double));
        determinants[item] = eliminate(work->scratch, n);
    }
    return INGOT_KERNEL_OK;
}
