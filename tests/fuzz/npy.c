/* Reads a .npy file, and then every byte of the tensor that it is said to hold. */
#include "tensor/npy.h"

#include "base/hash.h"
#include "harness.h"

void try_input(Arena *arena, Bytes input) {
    ingot_tensor tensor = npy_parse(arena, input, "input");
    size_t count = 1;
    for (int axis = 0; axis < tensor.rank; axis++) {
        expect(tensor.shape[axis] >= 0, "a size is negative");
        count *= (size_t)tensor.shape[axis];
    }
    bool is_text = tensor.dtype == INGOT_STRING;
    size_t width = is_text ? sizeof(ingot_string) : (size_t)dtype_size(tensor.dtype);
    expect(tensor.bytes == count * width, "the shape and the bytes disagree");
    hash_bytes(tensor.data, tensor.bytes, 0);
    const ingot_string *strings = tensor.data;
    for (size_t i = 0; is_text && i < count; i++)
        hash_bytes(strings[i].text, (size_t)strings[i].length, 0);
}
