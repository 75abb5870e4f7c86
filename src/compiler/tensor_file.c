#include "compiler/tensor_file.h"

#include "compiler/folder.h"
#include "onnx/file_kinds.h"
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

ingot_tensor parse_tensor_file(Arena *arena, Bytes file, const char *path) {
    Reading reading = {arena, file};
    if (is_npy(reading.bytes))
        return npy_parse(arena, reading.bytes, path);
    /* ONNX's tensors have no signature, so other kinds are looked for only once reading fails. */
    const char *suffix = strrchr(path, '.');
    bool named_npy = suffix && strcasecmp(suffix, ".npy") == 0;
    Status status = named_npy ? NULL : arena_try(arena, read_proto, &reading);
    const FileKind *kind = named_npy || status ? recognise_file(reading.bytes) : NULL;
    if (kind) {
        ingot_error_free(status);
        arena_fail(arena, INGOT_ERROR_INPUT, "'%s' is %s, not a .npy file or an ONNX tensor%s%s",
                   path, kind->name, kind->to_tensor ? "; " : "",
                   kind->to_tensor ? kind->to_tensor : "");
    }
    arena_check(arena, status_in(status, "'%s' is neither a .npy file nor an ONNX tensor", path));
    return named_npy ? npy_parse(arena, reading.bytes, path) : reading.tensor;
}

ingot_tensor read_tensor_file(Arena *arena, const char *path) {
    return parse_tensor_file(arena, map_in(arena, path), path);
}
