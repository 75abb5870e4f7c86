/* Estimates times from sizes and the target's tuning, so that a choice never depends on a clock.
 * The unit is the time of one multiply-add in a large float32 product. */
#pragma once

#include "passes/precision/layers.h"

/* What a layer's time depends on, where that may be known only while running. */
enum {
    LAYER_INPUT_ROWS, /* rows or pixels; of an attention, the scores */
    LAYER_RESULTS,
    LAYER_MULTIPLY_ADDS,
    LAYER_SIZES
};

void layer_sizes(const Node *node, Dim sizes[LAYER_SIZES]);

/* Infinite for a format that the layer does not offer. */
double layer_time(const Layer *layer, Format format, const int64_t sizes[LAYER_SIZES],
                  const Target *target);

/* Of the graph's nodes that are no layers. */
Dim time_between_layers(const Graph *graph);
