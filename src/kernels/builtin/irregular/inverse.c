/* Inverses of matrices, by Gauss-Jordan elimination with partial pivoting. */
#include "kernels/builtin/irregular/functions.h"

#include <string.h>

const char *tile_inverse(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 0) && step_dense(step), "an inverse has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(operand_is(x, INGOT_DOUBLE, 3) && x->shape[1] == x->shape[2] &&
                HAS_SHAPE(step->outputs, INGOT_DOUBLE, x->shape[0], x->shape[1], x->shape[2]),
            "an inverse has operands of the wrong type or shape");
    step->block_dim = x->shape[0];
    step->scratch_bytes = x->shape[0] ? saturating_mul(x->shape[1], sizeof(int64_t)) : 0;
    step->cost = saturating_mul(saturating_mul(operand_elements(x), x->shape[1]), SCALAR_STEP_COST);
    return NULL;
}

int32_t run_inverse(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t n = args->tiling->inputs->shape[1];
    const double *x = args->data[0];
    double *y = args->data[1];
    Inversion *invert = PICK_ISA(invert_matrix);
    for (int64_t item = work->begin; item < work->end && n > 0; item++)
        invert(memmove(y + item * n * n, x + item * n * n, (size_t)(n * n) * sizeof *y), n,
               work->scratch);
    return INGOT_KERNEL_OK;
}
