#include "kernels/builtin/irregular/functions.h"

#include <string.h>

const char *tile_fresh_seed(ingot_tiling *step) {
    REQUIRE(step_has(step, 0, 1, 0) && operand_is(step->outputs, INGOT_INT64, 0),
            "a seed is one int64");
    return NULL;
}

int32_t run_fresh_seed(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    uint64_t seed = work->services->fresh_seed(work->services);
    memcpy(args->data[0], &seed, sizeof seed);
    return INGOT_KERNEL_OK;
}

const char *tile_run_number(ingot_tiling *step) {
    return tile_fresh_seed(step);
}

int32_t run_run_number(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    uint64_t number = work->services->run_number(work->services);
    memcpy(args->data[0], &number, sizeof number);
    return INGOT_KERNEL_OK;
}

static const Builtin kernels[] = {
#define KERNEL(id, name, ...) {#name, tile_##name, run_##name, __VA_ARGS__},
#include "kernels/builtin/irregular/list.h"
#undef KERNEL
};

DEFINE_FAMILY(irregular_kernels, FAMILY_IRREGULAR, kernels);
