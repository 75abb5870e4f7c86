/* One run of the compiler, from ONNX bytes to a model file. */
#pragma once

#include "compiler/cache.h"
#include "compiler/options.h"
#include "model/write.h"

typedef struct {
    Arena *arena;
    const ingot_compiler *compiler;
    const char *path; /* NULL for a model given as bytes */
    Bytes source;
    Digest identity; /* of the file at `path`, before it was mapped */
    Cache cache;
    Needs needs;        /* after a failure: the inputs that would have to be fixed */
    bool fell_back;     /* code was wanted, but the C compiler made none */
    Strings *out_units; /* if set, generated code goes here instead of to the C compiler */
} Compilation;

/* Maps `path` if there is one. `compiler` may be NULL. The thread has the default floating-point
 * environment until the arena is released. */
Compilation compilation_start(Arena *arena, const ingot_compiler *compiler, const char *path,
                              Bytes source);
void compilation_open_cache(Compilation *compilation);
Targets compilation_targets(const Compilation *compilation);

/* Runs every stage but the writing. */
ModelImage compile_image(Compilation *compilation);
void compile_to_file(Compilation *compilation, const char *output);

/* Raises through `arena` if the caller cancels. */
void report_progress(const Compilation *compilation, Arena *arena, const char *format, ...)
    PRINTF_LIKE(3);

void report_warning(const Compilation *compilation, const char *format, ...) PRINTF_LIKE(2);

/* Takes over a failure of build_library, and returns its message. Raises one that is not the C
 * compiler's. */
const char *survive_toolchain(const Compilation *compilation, Status failure);

/* Puts the model's path before the message of a failure that is about the model. */
MUST_CHECK Status about_model(Status status, const char *path);

/* Calls `use` with the path of a model file for the source, while that file is sure to exist: the
 * source's own if it is compiled already, which may be NULL, or else a cached or temporary one. */
typedef Status ModelFileUser(void *user, const char *path);
void with_model_file(Compilation *compilation, ModelFileUser *use, void *user);

/* The caller frees the model, even if this raises. */
void open_model(Compilation *compilation, const ingot_load_options *options,
                ingot_model **out_model);

/* A digest of Ingot's own sources, from the build. */
extern const char source_digest[];
