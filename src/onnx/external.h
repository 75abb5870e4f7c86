/* Tensors stored beside the model. The model is untrusted, so it may only name files that belong
 * with it. */
#pragma once

#include "base/map.h"
#include "model/plan.h"

typedef struct ExternalFiles ExternalFiles;

/* `model_path` is NULL for a model given as bytes. Symbolic links may lead into `extra_roots`. */
ExternalFiles *external_files_create(Arena *arena, const char *model_path, Strings extra_roots);

/* Where a location lies, or NULL if it is not one that a model may name. */
const char *external_path(Arena *arena, const char *model_path, const char *location);

/* The whole file at a location that the model gives. It stays mapped for the arena's life. */
Bytes external_file(ExternalFiles *files, const char *location);
