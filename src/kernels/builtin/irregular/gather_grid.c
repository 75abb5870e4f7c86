#include "kernels/builtin/irregular/functions.h"

enum { INPUT, ROWS, COLUMNS };

const char *tile_gather_grid(ingot_tiling *step) {
    REQUIRE(step_has(step, 3, 1, 0) && step_dense(step), "a grid has the wrong operands");
    const Operand *x = step->inputs, *y = step->outputs;
    REQUIRE(x->rank == 3 && dtype_size(x->dtype) <= 4 && operand_is(y, x->dtype, 3) &&
                y->shape[0] == x->shape[0] && HAS_SHAPE(x + ROWS, INGOT_INT64, y->shape[1]) &&
                HAS_SHAPE(x + COLUMNS, INGOT_INT64, y->shape[2]),
            "a grid has operands of the wrong type or shape");
    step->block_dim = operand_elements(y) ? y->shape[0] * y->shape[1] : 0;
    if (step->block_dim)
        step->scratch_bytes =
            saturating_mul(y->shape[2] + GRID_SPARE_COLUMNS, GRID_BYTES_PER_COLUMN);
    step->cost = saturating_mul(operand_elements(y), 4);
    return NULL;
}

int32_t run_gather_grid(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = args->tiling->inputs, *y = args->tiling->outputs;
    for (int axis = ROWS; axis <= COLUMNS; axis++) {
        const int64_t *indices = args->data[axis];
        for (int64_t i = 0; i < y->shape[axis]; i++)
            if (indices[i] < 0 || indices[i] >= x->shape[axis])
                return kernel_bad_index(work, indices[i], x->shape[axis]);
    }
    return PICK_ISA(gather_grid)(block, work);
}
