/* The pairs of ports that --state names. They become the last of the model's inputs and outputs. */
#pragma once

#include "onnx/importer.h"

/* Moves the paired inputs to the end. Removes their outputs, and returns them in the same order. */
OnnxValueInfos take_state_outputs(Arena *arena, OnnxGraph *graph, const ImportOptions *options);

/* Requires that each state's output, among the module's `outputs`, can be its next input. */
void check_states(Builder *b, Values outputs);
