/* The pairs of ports that --state names. They become the last of the model's inputs and outputs. */
#pragma once

#include "onnx/importer.h"

/* Moves the paired inputs to the end. Removes their outputs, and returns them in the same order. */
OnnxValueInfos take_state_outputs(Arena *arena, OnnxGraph *graph, const ImportOptions *options);

/* Requires that each state's output, among the module's `outputs`, can be its next input. */
void check_states(Builder *b, Values outputs);

/* A branch's `result` for an output of its If. If that output is a state's next value, an empty
 * constant stands for the state as it is: a merged decoder gives one for a cache that it only
 * reads.
 */
const Item *state_for_placeholder(const Lowering *l, int output, const Item *result);
