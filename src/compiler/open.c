/* Opening a model of either kind, with ONNX models compiled through the cache. */
#include "compiler/compilation.h"
#include "compiler/folder.h"
#include "compiler/plugins.h"
#include "compiler/toolchain.h"
#include "model/read.h"
#include "runtime/model.h"

#include <unistd.h>

static void add_file(const Compilation *compilation, const char *path, Sha256 *hash) {
    Digest digest = cache_file_digest(&compilation->cache, path);
    sha256_add(hash, &digest, sizeof digest);
}

static Digest model_key(const Compilation *compilation) {
    Sha256 hash = compilation->compiler->options.fingerprint;
    sha256_add_text(&hash, "model");
    sha256_add_text(&hash, source_digest);
    Targets targets = compilation_targets(compilation);
    EACH (target, targets)
        toolchain_identify(compilation->arena, *target, &hash);

    Arena *parsing = arena_child(compilation->arena);
    Strings external = onnx_external_files(parsing, compilation->source, compilation->path,
                                           compilation->compiler->options.import.data_roots);
    EACH (path, external)
        add_file(compilation, *path, &hash);
    arena_release(parsing);
    if (compilation->path)
        add_file(compilation, compilation->path, &hash);
    else
        sha256_add_field(&hash, compilation->source.data, compilation->source.size);
    return sha256_finish(hash);
}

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

/* Whatever goes wrong with the cached copy, a fresh one either works or gives the true error. */
static void with_compiled_file(Compilation *compilation, ModelFileUser *use, void *user) {
    Arena *arena = compilation->arena;
    const CompileOptions *options = &compilation->compiler->options;
    compilation_open_cache(compilation);
    const Cache *cache = &compilation->cache;
    bool cached =
        cache->folder && !options->emit_c && !options->dump_ir && !process_has_operators(arena);
    Digest key = cached ? model_key(compilation) : (Digest){0};
    const char *found = cached ? cache_find_model(cache, key) : NULL;
    if (found && succeeded(use(user, found)))
        return;

    ModelImage image = compile_image(compilation);
    /* A fallback is not kept: the next try should warn again, or find the compiler mended. */
    Writing writing = {arena, &image};
    if (cached && !compilation->fell_back)
        writing.path = cache_model_path(cache, key);
    if (writing.path && succeeded(arena_try(arena, write_image, &writing))) {
        if (succeeded(use(user, writing.path))) {
            cache_seal_model(cache, key);
            return;
        }
        unlink(writing.path);
    }
    writing.path = arena_printf(arena, "%s/model.ingot", temporary_folder(arena));
    write_image(&writing);
    arena_check(arena, use(user, writing.path));
}

typedef struct {
    const ingot_load_options *options;
    ingot_model **out_model;
    Bytes source;
} Loading;

static Status load_file(void *user, const char *path) {
    const Loading *loading = user;
    if (path)
        return ingot_model_load(path, loading->options, loading->out_model);
    return ingot_model_load_memory(loading->source.data, loading->source.size, loading->options,
                                   loading->out_model);
}

void with_model_file(Compilation *compilation, ModelFileUser *use, void *user) {
    const char *option = compilation->compiler->options.first_set;
    if (!is_model_file(compilation->source))
        with_compiled_file(compilation, use, user);
    else if (option)
        arena_fail(compilation->arena, INGOT_ERROR_ARGUMENT,
                   "option '%s' is for ONNX models, and this one is compiled already", option);
    else
        arena_check(compilation->arena, use(user, compilation->path));
}

void open_model(Compilation *compilation, const ingot_load_options *options,
                ingot_model **out_model) {
    ingot_load_options own = {0};
    arena_check(compilation->arena, options_read(options, &own, sizeof own));
    own.size = sizeof own;
    own.refuse_code = own.refuse_code && is_model_file(compilation->source);
    Loading loading = {&own, out_model, compilation->source};
    with_model_file(compilation, load_file, &loading);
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
