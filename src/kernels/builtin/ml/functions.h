/* The functions behind kernels/builtin/ml.h. */
#pragma once

#include "kernels/builtin/ml.h"
#include "kernels/builtin/operands.h"

#define KERNEL(id, name, ...)                                                                      \
    TilingFunction tile_##name;                                                                    \
    ingot_kernel run_##name;
#include "kernels/builtin/ml/list.h"
#undef KERNEL
