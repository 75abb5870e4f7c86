/* --skip-padding knows the inputs that hold tokens by their having the mask's sizes. */
#pragma once

#include "onnx/proto.h"

/* Many exporters give each input's open sizes names of their own, or none. Unless some input shares
 * the name of the mask's length, this declares the first two sizes of all to be the mask's, where
 * they are open. A run then checks that they are. */
void share_sizes_of_mask(Arena *arena, OnnxGraph *graph, const char *mask);
