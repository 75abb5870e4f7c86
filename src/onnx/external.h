/* Tensors stored beside the model. The model is untrusted, so it may only name files that belong
 * with it. */
#pragma once

#include "base/map.h"
#include "onnx/import.h"

typedef struct ExternalFiles ExternalFiles;

/* `model_path` is NULL for a model given as bytes. Symbolic links may lead into `extra_roots`. */
ExternalFiles *external_files_create(Arena *arena, const char *model_path, Strings extra_roots,
                                     ExternalData opened);

/* The real path of a location, or NULL if there is no such file that the model may read. */
const char *external_path(ExternalFiles *files, const char *location);

/* The whole file at a location that the model gives, from among those `opened`. It raises the
 * module's limits by its size. */
Bytes external_file(ExternalFiles *files, const Module *module, const char *location);
