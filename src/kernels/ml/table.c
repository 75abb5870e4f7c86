#include "kernels/ml/functions.h"

static const Builtin kernels[] = {
    KERNEL_AT(K_FOREST) = {"forest", tile_forest, run_forest},
    KERNEL_AT(K_LOOKUP) = {"lookup", tile_lookup, run_lookup},
    KERNEL_AT(K_COUPLE_PAIRS) = {"couple_pairs", tile_couple_pairs, run_couple_pairs},
};

const BuiltinFamily ml_kernels = {kernels, COUNT(kernels)};
