/* Products as the kernels' geometry sees them, with likely values for sizes that are open. */
#pragma once

#include "kernels/attention/attention.h"
#include "kernels/conv/depthwise.h"
#include "kernels/winograd/winograd.h"
#include "passes/quantized.h"
#include "target/target.h"

ConvWindow likely_window(const Node *conv);

/* A matmul's may be repeated over its batch. The next two take only such a product. */
bool has_constant_weights(const Node *node);
GemmSizes likely_sizes(const Node *node);
WinogradProblem likely_winograd(const Node *conv);

/* Whether the depthwise kernel suits a product whose image has this type. */
bool suits_depthwise(const Node *product, DType image, const Target *target);

AttentionProducts attention_products(const Node *node, const Target *target);
