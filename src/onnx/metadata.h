/* A model's metadata is one list of keys and values. It holds the fields of the ONNX message, as
 * "onnx.version" and the like, and the entries that the model's author chose. */
#pragma once

#include "base/arena.h"

/* The field that a key stands for, such as "version", or NULL for an author's entry. */
const char *metadata_field(const char *key);

/* The key under which an author's entry is kept: its own, unless that would pass for a field's. */
const char *metadata_stored_key(Arena *arena, const char *authors_key);
/* The inverse, for a key that stands for no field. */
const char *metadata_authors_key(const char *stored_key);
