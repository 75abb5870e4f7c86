/* Runs a float32 matmul or convolution of constant weights on bytes.
 *
 * Each channel of the input is multiplied by a gain, and the weights that meet it are divided by
 * the same, so that neither operand has a channel that dwarfs the others. The weights then get a
 * scale for each column. The input's scale is found while running: for each row of a matmul, and
 * for each image of a convolution, whose windows overlap. So nothing is clipped, however unlike the
 * samples an input is, and no sample affects another in its batch. */
#pragma once

#include "passes/rewrite.h"

/* What calibration has seen of one channel of a layer's input. */
typedef struct {
    double lowest, highest, sum, squares, count;
} ChannelStatistics;

typedef struct Int8Layer Int8Layer;

bool suits_int8(const Node *node);

/* A Summary (ir/probe.h) of a layer's input, and the way to add its result to the statistics. */
Value *summarise_channels(Builder *b, Value *x);
void add_channel_summary(ChannelStatistics *channels, const ingot_tensor *summary, int64_t pixels);

/* NULL if the input was empty or all zeros, or if anything is too large or not finite. */
const Int8Layer *calibrate_int8(Arena *arena, const Module *module, const Node *product,
                                const ChannelStatistics *channels);

/* The product's result for the input `x`. The graph borrows the layer's numbers. */
Value *build_int8(Builder *b, const Node *product, const Int8Layer *layer, Value *x);
