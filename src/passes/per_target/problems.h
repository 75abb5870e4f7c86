/* Products as the kernels' geometry sees them, with likely values for sizes that are open. */
#pragma once

#include "kernels/conv/depthwise.h"
#include "passes/quantized.h"
#include "target/target.h"

ConvWindow likely_window(const Node *conv);

/* Whether the depthwise kernel suits a product whose image has this type. */
bool suits_depthwise(const Node *product, DType image, const Target *target);
