#include "compiler/tensor_file.h"

#include "compiler/folder.h"
#include "onnx/import.h"
#include "tensor/npy.h"

#include <string.h>
#include <strings.h>

typedef struct {
    Arena *arena;
    Bytes bytes;
    ingot_tensor tensor;
} Reading;

static void read_proto(void *state) {
    Reading *reading = state;
    reading->tensor = onnx_read_tensor(reading->arena, reading->bytes);
}

ingot_tensor read_tensor_file(Arena *arena, const char *path) {
    Reading reading = {arena, map_in(arena, path)};
    const char *suffix = strrchr(path, '.');
    bool is_archive = reading.bytes.size >= 4 && memcmp(reading.bytes.data, "PK\3\4", 4) == 0;
    if (is_archive)
        arena_fail(arena, INGOT_ERROR_INPUT,
                   "'%s' is an archive, such as .npz; unzip it and name its .npy files", path);
    if (is_npy(reading.bytes) || (suffix && strcasecmp(suffix, ".npy") == 0))
        return npy_parse(arena, reading.bytes, path);
    arena_check(arena, status_in(arena_try(arena, read_proto, &reading),
                                 "'%s' is neither a .npy file nor an ONNX tensor", path));
    return reading.tensor;
}
