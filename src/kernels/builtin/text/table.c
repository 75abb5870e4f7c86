#include "kernels/builtin/text/functions.h"

const char *tile_each_string(ingot_tiling *step, int inputs, int64_t params) {
    REQUIRE(step_has(step, inputs, 1, params) && step_dense(step) &&
                operands_same_shape(step->inputs, step->outputs),
            "a step on strings has the wrong operands");
    step->cost = saturating_mul(operand_elements(step->inputs), STRING_COST);
    return NULL;
}

static const Builtin kernels[] = {
#define KERNEL(id, name, ...) {#name, tile_##name, run_##name, __VA_ARGS__},
#include "kernels/builtin/text/list.h"
#undef KERNEL
};

DEFINE_FAMILY(text_kernels, FAMILY_TEXT, kernels);
