/* A model as it was when it was opened: its own bytes, and those of its external data. */
#pragma once

#include "base/held.h"
#include "compiler/sha256.h"
#include "onnx/import.h"

typedef struct {
    const char *path; /* NULL for a model given as bytes */
    Held held;
    Digest identity;   /* file_identity, from before it was read */
    uint64_t checksum; /* hash_bulk, unless the model is compiled or given as bytes */
} SourceFile;

typedef struct {
    const char *path;       /* NULL for a model given as bytes, which are borrowed */
    Bytes bytes;            /* of the first file */
    bool compiled;          /* it is a .ingot file, whatever its name */
    bool owner_only;        /* some of it is not for other users to read */
    LIST(SourceFile) files; /* the model, and then its external data */
    ExternalData external;  /* the latter, as the importer takes them */
} Source;

/* Small files are copied and large ones mapped. All lasts as long as the arena. */
Source *source_open(Arena *arena, const char *path, Bytes bytes, Strings data_roots);

/* Raises if a mapped file no longer holds what it did. */
void source_check(Arena *arena, const Source *source);
void source_file_check(Arena *arena, const SourceFile *file);
/* Copies the mapped files too, so that source_check cannot fail. */
void source_own(Arena *arena, Source *source);

/* Changes whenever the file at a path is replaced or written, unless that is through a mapping. */
Digest file_identity(const char *path);
