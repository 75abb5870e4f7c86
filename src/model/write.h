/* Writes a model file. */
#pragma once

#include "base/held.h"
#include "model/plan.h"
#include "target/target.h"

/* One way to run the model. The loader takes the first whose target the CPU meets. */
typedef struct {
    const Plan *plan;
    const Target *target; /* NULL for built-in kernels alone, which run anywhere */
    Bytes library;        /* the generated code, or empty */
    Bytes kernels;        /* the kernel library, or empty */
} Variant;

typedef struct {
    LIST(Variant) variants;
    Blobs blobs;           /* shared by the variants; blobs of equal content are stored once */
    LIST(Bytes) plugins;   /* libraries of custom operators */
    Bytes operator_states; /* see model/partition.h; may be empty */
    const char *batching;  /* what prevents it, "" if nothing does, or NULL if that is not known */
    bool owner_only;       /* no other user may read the file */
    /* If set, it is called often while the image is written, and may raise. */
    void (*on_progress)(void *user);
    /* If set, it is called once all blobs are made and before the file appears. It may raise. */
    void (*on_blobs_made)(void *user);
    void *user;
} ModelImage;

/* Atomic: whatever is raised, a file already at `path` is untouched. */
void model_write(Arena *arena, const ModelImage *image, const char *path);
/* The same bytes, in memory. The caller releases them, even if this raises. */
void model_write_memory(Arena *arena, const ModelImage *image, Held *out_file);
