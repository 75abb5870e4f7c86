#include "kernels/builtin/irregular/functions.h"

const char *tile_distances(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, 0) && step_dense(step), "distances have the wrong operands");
    const Operand *x = step->inputs, *y = step->outputs;
    REQUIRE(is_real(x->dtype) && x->rank == 2 && operand_is(y, x->dtype, 2) &&
                y->shape[0] == x->shape[0] && HAS_SHAPE(x + 1, x->dtype, x->shape[1], y->shape[1]),
            "distances have operands of the wrong type or shape");
    step->block_dim =
        ceil_div(y->shape[0], DISTANCE_ROWS) * ceil_div(y->shape[1], DISTANCE_COLUMNS);
    step->cost = saturating_mul(saturating_mul(operand_elements(y), x->shape[1]), 2);
    return NULL;
}

int32_t run_distances(const void *block, ingot_work *work) {
    return PICK_ISA(measure_distances)(block, work);
}
