/* The functions behind kernels/ml.h. */
#pragma once

#include "kernels/ml.h"
#include "kernels/operands.h"

TilingFunction tile_forest, tile_lookup, tile_couple_pairs;
ingot_kernel run_forest, run_lookup, run_couple_pairs;
