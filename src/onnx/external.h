/* Tensors stored beside the model. The model is untrusted, so it may only name files that belong
 * with it. */
#pragma once

#include "base/map.h"
#include "ir/graph.h"

typedef struct ExternalFiles ExternalFiles;

/* `model_path` is NULL for a model given as bytes. Symbolic links may lead into `extra_roots`. */
ExternalFiles *external_files_create(Arena *arena, const char *model_path, Strings extra_roots);

/* The real path of a location, or NULL if there is no such file that the model may read. */
const char *external_path(ExternalFiles *files, const char *location);

/* The whole file at a location that the model gives. It stays mapped for the arena's life, and
 * raises the module's limits by its size. */
Bytes external_file(ExternalFiles *files, const Module *module, const char *location);
