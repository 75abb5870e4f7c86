/* --input-layout: an input whose axes arrive in another order than the model's. */
#pragma once

#include "ir/builder.h"
#include "onnx/import.h"
#include "onnx/proto.h"

/* NAME=FORMAT, for a model that takes NCHW or NCDHW, or NAME=FORMAT:MODEL_FORMAT. */
InputLayout parse_input_layout(Arena *arena, const char *text);

/* The input that `option` names, which must have no value in the model. */
OnnxValueInfo *find_fed_input(Arena *arena, OnnxGraph *graph, const char *option, const char *name);

/* Reorders the axes that the graph declares for the input, so that its port and the other options
 * see the caller's order. */
void declare_input_layout(Arena *arena, OnnxGraph *graph, const InputLayout *layout);

/* A view of the caller's tensor, as the model's nodes expect it. */
Value *in_model_order(Builder *b, Value *input, const InputLayout *layout);
