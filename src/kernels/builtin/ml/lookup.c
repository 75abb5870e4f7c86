/* Finds values among sorted keys. */
#include "kernels/builtin/ml/functions.h"

#include <math.h>

const char *tile_lookup(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, 0) && step_dense(step), "a lookup has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE((x->dtype == INGOT_INT64 || x->dtype == INGOT_DOUBLE || x->dtype == INGOT_STRING) &&
                operand_is(&step->inputs[1], x->dtype, 1) && step->outputs->dtype == INGOT_INT64 &&
                operands_same_shape(x, step->outputs),
            "a lookup has operands of the wrong type or shape");
    step->block_dim = operand_elements(x);
    step->cost = saturating_mul(step->block_dim, 200);
    return NULL;
}

/* The search halves its range without a branch on the data. It is skipped past the last key, where
 * every string is that is no constant of the model. */
#define FIND_KEY(name, Type)                                                                       \
    static int64_t name(const Type *keys, int64_t count, Type wanted) {                            \
        if (count == 0 || wanted > keys[count - 1])                                                \
            return count;                                                                          \
        int64_t low = 0;                                                                           \
        for (int64_t left = count; left > 1; left -= left / 2)                                     \
            low += keys[low + left / 2] <= wanted ? left / 2 : 0;                                  \
        return keys[low] == wanted ? low : count;                                                  \
    }

FIND_KEY(find_integer, int64_t)
FIND_KEY(find_real, double)

int32_t run_lookup(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t count = args->tiling->inputs[1].shape[0], *positions = args->data[2];
    if (args->tiling->inputs->dtype != INGOT_DOUBLE) {
        for (int64_t i = work->begin; i < work->end; i++)
            positions[i] = find_integer(args->data[1], count, ((const int64_t *)args->data[0])[i]);
        return INGOT_KERNEL_OK;
    }
    const double *x = args->data[0], *keys = args->data[1];
    int64_t place_of_nan = count > 0 && isnan(keys[count - 1]) ? count - 1 : count;
    for (int64_t i = work->begin; i < work->end; i++)
        positions[i] = isnan(x[i]) ? place_of_nan : find_real(keys, count, x[i]);
    return INGOT_KERNEL_OK;
}
