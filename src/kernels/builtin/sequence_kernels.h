/* The parts of the kernels of sequence.h. Their tiling data is their family's problem. */
#pragma once

#include "kernels/builtin/sequence.h"

TilingFunction tile_pool, tile_attention, tile_recurrent;
ingot_kernel run_pool, run_attention, run_recurrent;
