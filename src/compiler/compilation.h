/* One run of the compiler, from ONNX bytes to a model file. */
#pragma once

#include "compiler/cache.h"
#include "compiler/options.h"
#include "compiler/source.h"
#include "model/write.h"

/* The general module, and then one for each gear. */
typedef LIST(const Module *) Modules;

typedef struct {
    Arena *arena;
    const ingot_compiler *compiler;
    Source *source;
    Cache cache;
    struct Registry *operators;
    Needs needs;          /* after a failure: the inputs that would have to be fixed */
    bool fell_back;       /* code was wanted, but the C compiler made none */
    bool adds_portable;   /* for the fuzzer: adds a variant on built-in kernels in any case */
    Strings *out_units;   /* if set, generated code goes here instead of to the C compiler */
    const char *batching; /* see ModelImage */
    int dumps;            /* the graphs that --dump-ir has written */
} Compilation;

/* `compiler` may be NULL. The thread has the default floating-point environment until the arena is
 * released. */
Compilation compilation_of(Arena *arena, const ingot_compiler *compiler, Source *source);
/* The same on the file at `path`, or if that is NULL on `bytes`. */
Compilation compilation_start(Arena *arena, const ingot_compiler *compiler, const char *path,
                              Bytes bytes);
void compilation_open_cache(Compilation *compilation);
Targets compilation_targets(const Compilation *compilation);

/* Runs every stage but the writing. */
ModelImage compile_image(Compilation *compilation);
void compile_to_file(Compilation *compilation, const char *output);

/* Finishes modules without the C compiler, and loads them from memory, for a stage that has to run
 * them. The caller frees the model, even if this raises. */
void load_interpreted(const Compilation *compilation, Arena *arena, Modules modules,
                      const Target *target, ingot_model **out_model);

/* Raises through `arena` if the caller cancels. */
void report_progress(const Compilation *compilation, Arena *arena, const char *format, ...)
    PRINTF_LIKE(3);

void report_warning(const Compilation *compilation, const char *format, ...) PRINTF_LIKE(2);

/* Takes over a failure of build_library, and returns its message. Raises one that is not the C
 * compiler's. */
const char *survive_toolchain(const Compilation *compilation, Status failure);

/* Puts the model's path before the message of a failure that is about the model. */
MUST_CHECK Status about_model(Status status, const char *path);

/* Whether a path, which may be NULL, says that its file is a compiled model. */
bool names_a_program(const char *path);

/* Raises for a compiled model that was not named as one. A compiled model is a program, so whatever
 * takes ONNX must not run one that only looks like a model. */
void refuse_disguised_program(Arena *arena, const Source *source);

/* The model file for the source, with every checksum checked: the source itself if it is compiled
 * already, or else from the cache or compiled afresh. Nothing in it runs. */
Bytes model_file_of(Compilation *compilation);

/* Loads that file. The model takes a compiled source's bytes from it. The caller frees the
 * model, even if this raises. */
void open_model(Compilation *compilation, const ingot_load_options *options,
                ingot_model **out_model);

/* A digest of Ingot's own sources, from the build. */
extern const char source_digest[];
