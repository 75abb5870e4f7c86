/* Opening a model of either kind, with ONNX models compiled through the cache. */
#include "compiler/compilation.h"
#include "compiler/folder.h"
#include "compiler/keys.h"
#include "compiler/plugins.h"
#include "runtime/load/model.h"

#include <string.h>
#include <unistd.h>

bool names_a_program(const char *path) {
    const char *suffix = path ? strrchr(path, '.') : NULL;
    return suffix && strcmp(suffix, ".ingot") == 0;
}

void refuse_disguised_program(Arena *arena, const Source *source) {
    if (!source->compiled || names_a_program(source->path))
        return;
    arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
               "%s is not ONNX but compiled already, and a compiled model can run code; if you "
               "trust it, %s",
               source->path ? arena_printf(arena, "'%s'", source->path) : "the model",
               source->path ? "give it a name that ends in .ingot"
                            : "use ingot.load with compiled=True, or ingot_model_load_memory in C");
}

/* Takes over a model file, if it succeeds. `fresh` says that it was made just now. */
typedef Status ModelFileUser(void *user, Held *file, bool fresh);

typedef struct {
    Arena *arena;
    const ModelImage *image;
    const char *path;
} Writing;

static void write_image(void *state) {
    const Writing *writing = state;
    model_write(writing->arena, writing->image, writing->path);
}

static bool succeeded(Status status) {
    ingot_error_free(status);
    return !status;
}

static bool try_writing(Writing *writing) {
    Status status = arena_try(writing->arena, write_image, writing);
    if (status && ingot_error_get_kind(status) == INGOT_ERROR_CANCELLED)
        arena_raise(writing->arena, status);
    return succeeded(status);
}

/* Whatever goes wrong with the cached copy, a fresh one either works or gives the true error. */
static bool use_cached(const Compilation *compilation, BuildKey key, ModelFileUser *use,
                       void *user) {
    Held *file = held_in(compilation->arena);
    bool used =
        cache_find_model(&compilation->cache, key.entry, file) && succeeded(use(user, file, false));
    held_release(file);
    return used;
}

static bool store_and_use(const Compilation *compilation, BuildKey key, ModelImage image,
                          ModelFileUser *use, void *user) {
    const Cache *cache = &compilation->cache;
    image.owner_only = compilation->source->owner_only;
    Writing writing = {compilation->arena, &image, cache_model_path(cache, key.entry)};
    Held *file = held_in(compilation->arena);
    if (!writing.path || !try_writing(&writing) ||
        !succeeded(held_open(writing.path, LARGEST_COPIED_MODEL, file)))
        return false;
    cache_seal_model(cache, key.entry, file->bytes);
    publish_key(compilation, key);
    if (succeeded(use(user, file, true)))
        return true;
    unlink(writing.path);
    return false;
}

/* Nothing that the caller gave in memory is written to the cache. */
static bool may_be_cached(const Compilation *compilation) {
    const CompileOptions *options = &compilation->compiler->options;
    return compilation->cache.folder && compilation->source->path && !options->has_callers_data &&
           !options->emit_c && !options->dump_ir && !options->import.probes.count &&
           !process_has_operators(compilation->arena);
}

static void with_compiled_file(Compilation *compilation, ModelFileUser *use, void *user) {
    Arena *arena = compilation->arena;
    compilation_open_cache(compilation);
    bool cached = may_be_cached(compilation);
    BuildKey key = cached ? model_key(compilation) : (BuildKey){0};
    if (cached && use_cached(compilation, key, use, user))
        return;
    Arena *claim = arena_child(arena);
    if (cached)
        claim_entry(compilation, claim, key);
    if (!cached || !use_cached(compilation, key, use, user)) {
        ModelImage image = compile_image(compilation);
        /* A model that fell back to built-in kernels is not cached, so the next opening warns
         * again, or finds the C compiler working. */
        if (!cached || compilation->fell_back ||
            !store_and_use(compilation, key, image, use, user)) {
            Held *file = held_in(arena);
            model_write_memory(arena, &image, file);
            arena_check(arena, use(user, file, true));
        }
    }
    arena_release(claim);
}

static void refuse_options(const Compilation *compilation) {
    const char *option = compilation->compiler->options.first_set;
    if (option)
        arena_fail(compilation->arena, INGOT_ERROR_ARGUMENT,
                   "option '%s' is for ONNX models, and this one is compiled already", option);
}

typedef struct {
    Arena *arena;
    Bytes bytes;
    Held *kept;
} Reading;

static void verify(void *state) {
    const Reading *reading = state;
    Arena *arena = arena_child(reading->arena);
    arena_check(arena, model_verify_blobs(model_read(arena, reading->bytes)));
    arena_release(arena);
}

static Status keep_file(void *user, Held *file, bool fresh) {
    Reading *reading = user;
    reading->bytes = file->bytes;
    if (!fresh)
        TRY(arena_try(reading->arena, verify, reading));
    *reading->kept = *file;
    *file = (Held){0};
    return OK;
}

Bytes model_file_of(Compilation *compilation) {
    Reading reading = {compilation->arena, .kept = held_in(compilation->arena)};
    if (!compilation->source->compiled) {
        with_compiled_file(compilation, keep_file, &reading);
        return reading.bytes;
    }
    refuse_options(compilation);
    arena_check(reading.arena, held_copy_if_borrowed(&compilation->source->files.items[0].held));
    reading.bytes = compilation->source->files.items[0].held.bytes;
    verify(&reading);
    return reading.bytes;
}

typedef struct {
    const char *name;
    ingot_model **out_model;
} Loading;

static Status load_file(void *user, Held *file, bool fresh) {
    const Loading *loading = user;
    ingot_load_options options = {sizeof options, .skip_weight_check = fresh};
    return model_adopt(file, loading->name, &options, loading->out_model);
}

void open_model(Compilation *compilation, const ingot_load_options *options,
                ingot_model **out_model) {
    Arena *arena = compilation->arena;
    Source *source = compilation->source;
    if (source->compiled) {
        refuse_options(compilation);
        Held *file = &source->files.items[0].held;
        arena_check(arena, held_copy_if_borrowed(file));
        arena_check(arena, model_adopt(file, source->path, options, out_model));
        return;
    }
    arena_check(arena, options_read(options, &(ingot_load_options){0}, sizeof *options));
    const char *name = source->path ? arena_printf(arena, "%s, as compiled", source->path) : NULL;
    with_compiled_file(compilation, load_file, &(Loading){name, out_model});
}

typedef struct {
    const ingot_compiler *compiler;
    const char *path;
    Bytes source;
    const ingot_load_options *options;
    ingot_model *model;
    Arena arena;
} Opening;

static void open_requested(void *state) {
    Opening *opening = state;
    Compilation compilation =
        compilation_start(&opening->arena, opening->compiler, opening->path, opening->source);
    refuse_disguised_program(&opening->arena, compilation.source);
    open_model(&compilation, opening->options, &opening->model);
}

static Status serve(Opening *opening, ingot_model **out_model) {
    Status status = arena_try(&opening->arena, open_requested, opening);
    arena_release(&opening->arena);
    if (status)
        ingot_model_free(opening->model);
    *out_model = status ? NULL : opening->model;
    return about_model(status, opening->path);
}

ingot_error *ingot_model_open(const ingot_compiler *compiler, const char *path,
                              const ingot_load_options *options, ingot_model **out_model) {
    if (!path || !out_model)
        return fail(INGOT_ERROR_ARGUMENT,
                    "ingot_model_open needs a path and a place for the model");
    return serve(&(Opening){compiler, .path = path, .options = options}, out_model);
}

ingot_error *ingot_model_open_memory(const ingot_compiler *compiler, const void *data, size_t bytes,
                                     const ingot_load_options *options, ingot_model **out_model) {
    if ((!data && bytes) || !out_model)
        return fail(INGOT_ERROR_ARGUMENT,
                    "ingot_model_open_memory needs data and a place for the model");
    return serve(&(Opening){compiler, .source = {data, bytes}, .options = options}, out_model);
}
