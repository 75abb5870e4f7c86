#include "kernels/irregular/functions.h"

#include <string.h>

static const char *tile_fresh_seed(ingot_tiling *step) {
    REQUIRE(step_has(step, 0, 1, 0) && operand_is(step->outputs, INGOT_INT64, 0),
            "a seed is one int64");
    return NULL;
}

static int32_t run_fresh_seed(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    uint64_t seed = work->services->fresh_seed(work->services);
    memcpy(args->data[0], &seed, sizeof seed);
    return INGOT_KERNEL_OK;
}

static const Builtin kernels[] = {
    KERNEL_AT(K_TOP_K) = {"top_k", tile_top_k, run_top_k},
    KERNEL_AT(K_UNIQUE) = {"unique", tile_unique, run_unique},
    KERNEL_AT(K_TRUE_POSITIONS) = {"true_positions", tile_true_positions, run_true_positions},
    KERNEL_AT(K_SUPPRESS) = {"suppress", tile_suppress, run_suppress},
    KERNEL_AT(K_CUMULATE) = {"cumulate", tile_cumulate, run_cumulate},
    KERNEL_AT(K_SCATTER) = {"scatter", tile_scatter, run_scatter},
    KERNEL_AT(K_DETERMINANT) = {"determinant", tile_determinant, run_determinant},
    KERNEL_AT(K_FRESH_SEED) = {"fresh_seed", tile_fresh_seed, run_fresh_seed, .impure = true},
    KERNEL_AT(K_FOURIER_TABLE) = {"fourier_table", tile_fourier_table, run_fourier_table},
    KERNEL_AT(K_FOURIER) = {"fourier", tile_fourier, run_fourier},
    KERNEL_AT(K_REGION_POOL) = {"region_pool", tile_region_pool, run_region_pool},
    KERNEL_AT(K_LINEAR_ATTENTION) = {"linear_attention", tile_linear_attention,
                                     run_linear_attention},
};

const BuiltinFamily irregular_kernels = {kernels, COUNT(kernels)};
