/* ONNX's element types, and its stored tensors as constants. */
#pragma once

#include "ir/builder.h"
#include "onnx/external.h"
#include "onnx/proto.h"

/* Raises an error for a number that is not one of ONNX's types. */
DType dtype_from_onnx(Arena *arena, int64_t element_type);
/* As ONNX spells it: "float", "int64", "float8e4m3fn". */
const char *onnx_dtype_name(DType dtype);
/* Of ONNX's number for a type: the type, or INGOT_UNDEFINED. The numbers start at 1, with no gap.
 */
DType onnx_dtype_numbered(int64_t element_type);

/* Checks sizes that a file gives, and returns their product. */
int64_t checked_element_count(Arena *arena, Ints sizes);
Shape shape_of_ints(Arena *arena, Ints sizes);

/* An entry that says where external data lies, such as "location"; "" if there is none. */
const char *tensor_placement(const OnnxTensor *tensor, const char *key);

/* A P_CONSTANT. It borrows the file's bytes if they are in the graph's own encoding. */
Value *tensor_constant(Builder *b, ExternalFiles *files, OnnxTensor *tensor);
/* The same, but large packed tensors become recipes, which take no memory until they are used. */
Value *tensor_value(Builder *b, ExternalFiles *files, OnnxTensor *tensor);

/* The same bits as another type of the same width. */
Value *bit_cast(Builder *b, Value *x, DType dtype);
