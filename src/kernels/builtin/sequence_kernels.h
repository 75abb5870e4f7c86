/* The parts of the kernels of sequence.h. Their tiling data is their template's problem. */
#pragma once

#include "kernels/builtin/sequence.h"
#include "kernels/simd/per_isa.h"

TilingFunction tile_pool, tile_attention, tile_recurrent;
ingot_kernel run_pool, run_attention, run_recurrent;

/* For float32. */
DECLARE_PER_ISA(ingot_kernel, vector_attention);
DECLARE_PER_ISA(ingot_kernel, vector_recurrent);
DECLARE_PER_ISA(const int, attention_lanes);
