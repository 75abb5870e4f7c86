/* NumPy's .npz files: zip archives of .npy files, as np.savez and np.savez_compressed write them.
 */
#pragma once

#include "base/arena.h"

typedef struct {
    const char *name; /* its keyword in np.savez, or "arr_0", "arr_1"... */
    const char *path; /* such as "inputs.npz:mask", for messages */
    ingot_tensor tensor;
} NpzArray;
typedef LIST(NpzArray) NpzArrays;

/* Unpacks a raw deflate stream. False if it is damaged, or does not give exactly `size` bytes.
 * The libraries link no zlib, so a program that does passes this in. */
typedef bool Inflater(Arena *arena, Bytes packed, uint8_t *out, size_t size);

bool is_npz(Bytes file);

/* The arrays, in the order in which they were saved. They may point into `file`, and `path` is for
 * messages. All else is in `arena`, so a reader of many files can give each one a child.
 * Without an `inflater`, a compressed file is refused. */
NpzArrays npz_parse(Arena *arena, Bytes file, const char *path, Inflater *inflater);

/* NULL for an array that np.savez was handed without a keyword. */
const char *npz_keyword(const NpzArray *array);
