#include "kernels/builtin/ml/functions.h"

static const Builtin kernels[] = {
#define KERNEL(id, name, ...) {#name, tile_##name, run_##name, __VA_ARGS__},
#include "kernels/builtin/ml/list.h"
#undef KERNEL
};

DEFINE_FAMILY(ml_kernels, FAMILY_ML, kernels);
