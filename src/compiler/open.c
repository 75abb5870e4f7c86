/* Opening a model of either kind, with ONNX models compiled through the cache. */
#include "compiler/compilation.h"
#include "compiler/folder.h"
#include "compiler/plugins.h"
#include "compiler/toolchain.h"
#include "model/read.h"
#include "runtime/load/model.h"

#include <unistd.h>

typedef struct {
    const char *path;
    Digest identity;
} SourceFile;
typedef LIST(SourceFile) SourceFiles;

static SourceFiles source_files(const Compilation *compilation) {
    Arena *arena = compilation->arena, *parsing = arena_child(arena);
    Strings external = onnx_external_files(parsing, compilation->source, compilation->path,
                                           compilation->compiler->options.import.data_roots);
    SourceFiles files = {0};
    EACH (path, external)
        PUSH(arena, files, {arena_printf(arena, "%s", *path), file_identity(*path)});
    arena_release(parsing);
    if (compilation->path)
        PUSH(arena, files, {compilation->path, compilation->identity});
    return files;
}

/* If a file was replaced meanwhile, the key and the compiled model may be of different contents. */
static bool are_unchanged(const Compilation *compilation, SourceFiles files) {
    SourceFiles now = source_files(compilation); /* links may lead elsewhere now */
    bool same = now.count == files.count;
    for (int i = 0; same && i < files.count; i++)
        same = file_is_unchanged(now.items[i].path, files.items[i].identity);
    return same;
}

static Digest model_key(const Compilation *compilation, SourceFiles files) {
    Sha256 hash = compilation->compiler->options.fingerprint;
    sha256_add_text(&hash, "model");
    sha256_add_text(&hash, source_digest);
    Targets targets = compilation_targets(compilation);
    EACH (target, targets)
        toolchain_identify(compilation->arena, *target, &hash);
    EACH (file, files) {
        Digest digest = cache_file_digest(&compilation->cache, file->path);
        sha256_add(&hash, &digest, sizeof digest);
    }
    if (!compilation->path)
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

static bool try_writing(Writing *writing) {
    Status status = arena_try(writing->arena, write_image, writing);
    if (status && ingot_error_get_kind(status) == INGOT_ERROR_CANCELLED)
        arena_raise(writing->arena, status);
    return succeeded(status);
}

/* Whatever goes wrong with the cached copy, a fresh one either works or gives the true error. */
static void with_compiled_file(Compilation *compilation, ModelFileUser *use, void *user) {
    Arena *arena = compilation->arena;
    const CompileOptions *options = &compilation->compiler->options;
    compilation_open_cache(compilation);
    const Cache *cache = &compilation->cache;
    bool cached =
        cache->folder && !options->emit_c && !options->dump_ir && !process_has_operators(arena);
    SourceFiles files = cached ? source_files(compilation) : (SourceFiles){0};
    Digest key = cached ? model_key(compilation, files) : (Digest){0};
    const char *found = cached ? cache_find_model(cache, key) : NULL;
    if (found && succeeded(use(user, found)))
        return;

    ModelImage image = compile_image(compilation);
    /* A fallback is not kept: the next try should warn again, or find the compiler mended. */
    Writing writing = {arena, &image};
    if (cached && !compilation->fell_back && are_unchanged(compilation, files))
        writing.path = cache_model_path(cache, key);
    if (writing.path && try_writing(&writing)) {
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
