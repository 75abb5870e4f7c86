/* Reads a model file. Nothing here runs its code. */
#pragma once

#include "model/plan.h"

typedef struct {
    Plan plan;
    const char *target; /* its name; "" for built-in kernels alone, which run anywhere */
    uint32_t elf_machine;
    uint64_t features;
    Bytes library; /* the generated code, or empty */
    Bytes kernels; /* the kernel library, or empty */
} StoredVariant;

typedef struct {
    Bytes bytes;
    uint64_t hash;
} StoredBlob;

/* It points into the file's bytes. */
typedef struct {
    uint32_t version;
    LIST(StoredVariant) variants;                /* at least one */
    LIST(StoredBlob) blobs;                      /* those of equal content share their bytes */
    LIST(Bytes) plugins;                         /* libraries of custom operators */
    Bytes bulk_hashes;                           /* a uint64_t for each blob, or empty */
    Bytes operator_states;                       /* see model/partition.h; may be empty */
    const char *batching_obstacle;               /* NULL if it is proven that it may be batched */
    size_t plan_bytes, code_bytes, weight_bytes; /* what each takes in the file */
} ModelFile;

/* Whether the bytes begin as a model file does. */
bool is_model_file(Bytes bytes);

/* Checks everything but the blobs' contents, and raises what is wrong. */
ModelFile *model_read(Arena *arena, Bytes bytes);

/* Reads the blobs that a plan uses, by their quickest checksums, and raises if one is damaged. */
void model_check_weights(Arena *arena, const ModelFile *file, const Plan *plan);
/* Checks every blob by every checksum that it has. */
MUST_CHECK Status model_verify_blobs(const ModelFile *file);

/* The first variant that this CPU can run, or NULL. */
const StoredVariant *model_pick_variant(const ModelFile *file);
