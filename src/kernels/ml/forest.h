#pragma once

#include "kernels/ml.h"

const char *tile_forest(ingot_tiling *step);
ingot_kernel run_forest;
