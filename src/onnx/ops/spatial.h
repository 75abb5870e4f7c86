/* What the operators on images share: ONNX's window attributes, and the way between its layout,
 * [N, C, sizes...], and the IR's, [N, sizes..., C]. */
#pragma once

#include "onnx/lower.h"

/* No stride, dilation, pad or tap count is larger, so their products cannot overflow. */
#define WINDOW_LIMIT (INT64_C(1) << 24)

typedef enum { PAD_EXPLICIT, PAD_VALID, PAD_SAME_UPPER, PAD_SAME_LOWER } AutoPad;

typedef struct {
    Window window;
    Dim positions[MAX_WINDOW_RANK];
} Sliding;

/* Checks that x is an image, and returns the sizes after its batch and channels. */
Shape spatial_shape(const Lowering *l, const Value *x);
/* A list of `count` values, each `lowest` if the attribute is absent, and never less. */
const int64_t *attr_per_axis(const Lowering *l, const char *name, int count, int64_t lowest);
AutoPad attr_auto_pad(const Lowering *l);
/* The attribute kernel_shape. */
Shape attr_taps(const Lowering *l, int rank);

/* The node's strides, dilations and explicit pads. */
Window attr_window(const Lowering *l, Shape taps);
/* From a window's first tap to its last, inclusive. */
Dim window_span(const Window *window, int axis);
/* Slides the node's window over these sizes, following auto_pad. */
Sliding slide_window(const Lowering *l, Shape sizes, Shape taps);
/* Likewise for a pool, which has ceil_mode, and whose window may be larger than its input. */
Sliding slide_pool(const Lowering *l, Shape sizes);
/* int64 [positions, taps]: where on the unpadded axis each tap lies. */
Value *tap_coordinates(Builder *b, const Sliding *sliding, int axis);
/* The same, shaped to broadcast to [positions..., taps...]. */
Value *spread_taps(Builder *b, const Sliding *sliding, int axis);

Value *channels_last(Builder *b, Value *x);
Value *channels_first(Builder *b, Value *x);
/* Shapes a vector to broadcast along one axis of a tensor of this rank. */
Value *along_axis(Builder *b, Value *vector, int axis, int rank);
/* Checks a tensor that holds one value for each of `count` channels. */
Value *per_channel(const Lowering *l, Value *x, Dim count, const char *what);

int64_t attr_groups(const Lowering *l, const char *name);
void require_whole_groups(Builder *b, Dim channels, int64_t groups);

/* ONNX's Conv without its bias, on ONNX's layouts. The result has its channels last. */
Value *convolve(const Lowering *l, Value *x, Value *weights);
