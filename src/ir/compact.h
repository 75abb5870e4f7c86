/* Float32 products whose constant weights are widened from fewer bits. */
#pragma once

#include "ir/builder.h"

/* Node.rounding: whether the activations may be rounded to 8 bits, in short groups, so that 4-bit
 * weights can be multiplied as integers. A model grants it, the `activations` pass takes it up, and
 * only generated code acts on it. */
enum { ROUNDING_FORBIDDEN, ROUNDING_GRANTED, ROUNDING_CHOSEN };

/* `product`, which may have been reshaped, with this mark. Anything else is returned as it is. */
Value *ir_with_rounding(Builder *b, Value *product, int rounding);

/* Whether a node is a matmul or convolution that is worth running on narrow weights. */
bool suits_compact_weights(const Node *node);

/* Whether it also has such weights. Passes leave those as they are, so that generated code can keep
 * them small. */
bool has_compact_weights(const Node *node);
