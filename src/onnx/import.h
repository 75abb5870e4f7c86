/* Reads an ONNX model and lowers it to primitives. */
#pragma once

#include "ir/graph.h"

typedef struct {
    const char *input;
    int rank;
    const int64_t *sizes; /* -1 leaves a size as the model has it */
} FixedShape;

typedef struct {
    const char *name;
    int64_t size;
} FixedDim;

typedef struct {
    const char *input;
    ingot_tensor value;
} FixedValue;

typedef struct {
    LIST(FixedShape) shapes;
    LIST(FixedDim) dims;
    LIST(FixedValue) values;
    Strings outputs; /* any tensors of the main graph; empty for the model's own outputs */
} ImportOptions;

/* `onnx` must outlive the arena, since weights are used in place. External data is found beside
 * `path`, which is NULL for a model given as bytes. Raises all of a model's problems at once. */
Module *onnx_import(Arena *arena, Bytes onnx, const char *path, const ImportOptions *options);
