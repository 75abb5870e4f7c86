/* Reads an .npz file, and then every byte of the arrays that it is said to hold. */
#include "cli/inflate.h"

#include "base/hash.h"
#include "harness.h"

void try_input(Arena *arena, Bytes input) {
    NpzArrays arrays = npz_parse(arena, input, "input", zlib_inflater);
    EACH (array, arrays)
        hash_bytes(array->tensor.data, array->tensor.bytes, 0);
}
