/* Tensors that users hand over in files. */
#pragma once

#include "base/arena.h"

/* Reads a NumPy .npy file or an ONNX TensorProto, told apart by content. */
ingot_tensor read_tensor_file(Arena *arena, const char *path);
/* The same for its bytes, into which the result may point. */
ingot_tensor parse_tensor_file(Arena *arena, Bytes file, const char *path);
