/* Checks of data, for operators whose result is not defined on every value. */
#include "kernels/builtin/irregular/functions.h"

#include <string.h>

enum { BLOCK = 1 << 14 };

const char *tile_check_values(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 1) && step_dense(step), "a check has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(dtype_is_integer(x->dtype) && has_shape(step->outputs, x->dtype, x->rank, x->shape),
            "a check has operands of the wrong type or shape");
    REQUIRE(step->params[0] == RULE_DIVISOR ||
                (step->params[0] == RULE_POSITION && x->dtype == INGOT_INT64),
            "a check has an unknown rule");
    step->cost = operand_elements(x);
    step->block_dim = step->cost / BLOCK + (step->cost % BLOCK != 0);
    return NULL;
}

#define COUNT_WHERE(type, test)                                                                    \
    for (int64_t i = 0; i < count; i++)                                                            \
    found += ((const type *)x)[i] test

static int64_t count_faults(ValueRule rule, const void *x, int64_t width, int64_t count) {
    int64_t found = 0;
    if (rule == RULE_POSITION)
        COUNT_WHERE(int64_t, < 0);
    else if (width == 8)
        COUNT_WHERE(int64_t, == 0);
    else if (width == 4)
        COUNT_WHERE(int32_t, == 0);
    else if (width == 2)
        COUNT_WHERE(int16_t, == 0);
    else
        COUNT_WHERE(int8_t, == 0);
    return found;
}

int32_t run_check_values(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *operand = args->tiling->inputs;
    ValueRule rule = (ValueRule)args->tiling->params[0];
    int64_t width = dtype_size(operand->dtype), first = work->begin * BLOCK;
    int64_t count = smaller(work->end * BLOCK, operand_elements(operand)) - first;
    const char *x = (const char *)args->data[0] + first * width;
    if (count_faults(rule, x, width, count))
        return kernel_invalid(work, rule == RULE_DIVISOR
                                        ? "an integer is divided by zero"
                                        : "an index is negative, and so out of range: this "
                                          "operator does not count from the end");
    memcpy((char *)args->data[1] + first * width, x, (size_t)(count * width));
    return INGOT_KERNEL_OK;
}
