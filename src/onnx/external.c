#include "onnx/external.h"

#include "onnx/order.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

struct ExternalFiles {
    Arena *arena;
    const char *model_path;
    Strings extra_roots;
    Strings roots; /* real paths, found on first use */
    Map opened;    /* from a location to its ExternalFile */
    Map counted;   /* the paths of those that have raised the limits */
};

ExternalFiles *external_files_create(Arena *arena, const char *model_path, Strings extra_roots,
                                     ExternalData opened) {
    ExternalFiles files = {arena, model_path, extra_roots, .opened = {arena}, .counted = {arena}};
    EACH (file, opened)
        *name_slot(&files.opened, file->location) = file;
    return COPY(arena, ExternalFiles, &files, 1);
}

static const char *folder_of(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : arena_printf(arena, "%.*s", (int)(slash - path), path);
}

/* NULL, with errno set, if there is no such file. */
static const char *real_path(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_printf(arena, "%s", resolved) : NULL;
}

static void add_root(ExternalFiles *files, const char *folder) {
    const char *real = real_path(files->arena, folder);
    if (real)
        PUSH(files->arena, files->roots, real);
}

/* In a Hugging Face cache, CACHE/models--NAME/snapshots/REVISION/ holds links to blobs that are
 * the repository's or the whole cache's. These roots are not resolved, so that a link named
 * "blobs" among the model's files opens nothing up. */
static void add_cache_blobs(ExternalFiles *files, const char *real_folder) {
    Arena *arena = files->arena;
    const char *marker, *end = real_folder;
    do {
        marker = strstr(end, "/models--");
        end = marker ? strchr(marker + 1, '/') : NULL;
        if (!end)
            return;
    } while (strncmp(end, "/snapshots/", strlen("/snapshots/")) != 0);
    PUSH(arena, files->roots,
         arena_printf(arena, "%.*s/blobs", (int)(end - real_folder), real_folder));
    PUSH(arena, files->roots,
         arena_printf(arena, "%.*s/blobs", (int)(marker - real_folder), real_folder));
}

static void find_roots(ExternalFiles *files) {
    add_root(files, folder_of(files->arena, files->model_path));
    if (files->roots.count)
        add_cache_blobs(files, files->roots.items[0]);
    const char *real_model = real_path(files->arena, files->model_path);
    if (real_model)
        add_root(files, folder_of(files->arena, real_model));
    EACH (root, files->extra_roots)
        add_root(files, *root);
}

static bool is_within_roots(const ExternalFiles *files, const char *real) {
    EACH (root, files->roots) {
        size_t length = strlen(*root);
        if (strncmp(real, *root, length) == 0 &&
            (real[length] == '/' || !real[length] || length == 1))
            return true;
    }
    return false;
}

static Status resolve(ExternalFiles *files, const char *location, const char **out_real) {
    Arena *arena = files->arena;
    if (!files->model_path)
        return fail(INGOT_ERROR_ARGUMENT,
                    "its data is in the file '%s', which a model given as bytes cannot reach; "
                    "open the model by its path",
                    location);
    if (location[0] == '/' || strstr(arena_printf(arena, "/%s/", location), "/../"))
        return fail(INGOT_ERROR_INVALID_MODEL,
                    "its data is said to be in '%s', but external data must lie within the "
                    "model's folder, with no absolute path and no '..'",
                    location);
    if (files->roots.count == 0)
        find_roots(files);
    const char *path = arena_printf(arena, "%s/%s", folder_of(arena, files->model_path), location);
    const char *real = real_path(arena, path);
    if (!real)
        return fail(INGOT_ERROR_IO,
                    "cannot open its external data '%s': %s; keep that file beside the model", path,
                    strerror(errno));
    if (!is_within_roots(files, real))
        return fail(INGOT_ERROR_INVALID_MODEL,
                    "its external data '%s' is a link to '%s', outside the model's folder; if you "
                    "trust it, allow that folder with --data-root",
                    path, real);
    *out_real = real;
    return OK;
}

const char *external_path(ExternalFiles *files, const char *location) {
    const char *real = NULL;
    ingot_error_free(resolve(files, location, &real));
    return real;
}

Bytes external_file(ExternalFiles *files, const Module *module, const char *location) {
    const ExternalFile *file = name_get(&files->opened, location);
    if (!file) {
        const char *real = NULL;
        arena_check(files->arena, resolve(files, location, &real));
        arena_fail(files->arena, INGOT_ERROR_IO,
                   "its external data '%s' was not there when the model was opened; open it again",
                   real);
    }
    /* Many locations can name one file, which still counts once. */
    void **counted = name_slot(&files->counted, file->path);
    if (!*counted) {
        arena_extend_limit(files->arena, MEMORY_PER_SOURCE_BYTE * file->bytes.size);
        ir_extend_fold_budget(module, file->bytes.size);
    }
    *counted = files;
    return file->bytes;
}
