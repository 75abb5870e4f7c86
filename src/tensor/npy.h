/* NumPy's .npy files. */
#pragma once

#include "base/arena.h"
#include "tensor/dtype.h"

bool is_npy(Bytes file);

/* Reads versions 1 to 3, in either element order and byte order. Text becomes ingot_string.
 * Raw elements, which is how NumPy saves types that it does not know, become unsigned integers of
 * their width. The result may point into `file`, and `path` is for messages. */
ingot_tensor npy_parse(Arena *arena, Bytes file, const char *path);
/* Whether its elements are raw, so that the file does not say what they mean. */
bool npy_is_raw(Arena *arena, Bytes file, const char *path);

/* Atomic. Types that NumPy lacks are written as raw elements. */
void npy_write(Arena *arena, const ingot_tensor *tensor, const char *path);
