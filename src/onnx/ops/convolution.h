/* What ordinary and transposed convolutions share. */
#pragma once

#include "onnx/ops/spatial.h"

/* The kernel's sizes, which are static, checked against the attribute kernel_shape. */
Shape taps_of_weights(const Lowering *l, const Value *x, const Value *weights);
/* Gives x the weights' channel count, which is static where x's may be symbolic. */
Value *with_channels(const Lowering *l, Value *x, Dim channels);

Value *lower_conv_transpose(Lowering *l);
