/* The rewrites, one file each. See pipeline.c for their order. */
#pragma once

#include "passes/pipeline.h"

void fuse_attention(Module *module);
void sink_transposes(Module *module);
void fold_padding(Module *module);
void join_dequantized(Module *module);
void shorten_requantization(Module *module);
void mark_byte_products(Module *module);
void fold_scales(Module *module);
void compress_weights(Module *module, WeightFormat format);
void gather_before_widening(Module *module);
void round_activations(Module *module);
void invert_divisors(Module *module);
void pick_early(Module *module);
void merge_matmuls(Module *module);
void run_in_bands(Module *module);
void split_reductions(Module *module);
