/* The functions behind kernels/ml.h. */
#pragma once

#include "kernels/ml.h"
#include "kernels/operands.h"

#define KERNEL(id, name, ...)                                                                      \
    TilingFunction tile_##name;                                                                    \
    ingot_kernel run_##name;
#include "kernels/ml/list.h"
#undef KERNEL
