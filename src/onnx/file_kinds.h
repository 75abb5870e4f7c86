/* Files that people mistake for ONNX models or tensors, told by their contents. */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *name; /* such as "a TensorFlow Lite model" */
    /* How to get an ONNX model from it, and how a tensor. NULL where there is no way. */
    const char *to_model, *to_tensor;
} FileKind;

/* NULL if it is of no known kind. Signatures are short, so ask only about a file that could not be
 * read as what it should be. */
const FileKind *recognise_file(Bytes file);
