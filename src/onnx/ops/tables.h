/* Constants made from attributes, and searches among them. */
#pragma once

#include "onnx/lower.h"

Value *text_constant(Builder *b, const char *text);

/* A list attribute as a vector; NULL if it is absent or empty. */
Value *attr_float_vector(const Lowering *l, const char *name);
Value *attr_int_vector(const Lowering *l, const char *name);
Value *attr_text_vector(const Lowering *l, const char *name);
Shape attr_shape(const Lowering *l, const char *name);
/* Whichever of two list attributes the node has, of strings or of integers. */
Value *attr_labels(const Lowering *l, const char *strings, const char *integers);

/* For each element of x, its position among the constant `keys`, or their number if it is absent.
 * Of equal keys the last counts, and NaN equals NaN. */
Value *find_among(const Lowering *l, Value *x, Value *keys);
