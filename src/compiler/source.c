#include "compiler/source.h"

#include "base/hash.h"
#include "onnx/order.h"
#include "runtime/load/model.h"

#include <sys/stat.h>

Digest file_identity(const char *path) {
    struct stat about;
    if (stat(path, &about) != 0)
        return (Digest){0};
    const int64_t identity[] = {(int64_t)about.st_dev, (int64_t)about.st_ino, about.st_size,
                                about.st_mtim.tv_sec,  about.st_mtim.tv_nsec, about.st_ctim.tv_sec,
                                about.st_ctim.tv_nsec};
    Sha256 hash = {0};
    sha256_add(&hash, identity, sizeof identity);
    return sha256_finish(hash);
}

static void release_files(void *state) {
    Source *source = state;
    EACH (file, source->files)
        held_release(&file->held);
}

/* Returns its number. */
static int add_file(Arena *arena, Source *source, const char *path, size_t *copy_budget) {
    PUSH(arena, source->files, {arena_printf(arena, "%s", path), .identity = file_identity(path)});
    Held *held = &source->files.items[source->files.count - 1].held;
    arena_check(arena, held_open(path, *copy_budget, held));
    *copy_budget -= held->mapping ? 0 : held->bytes.size;
    struct stat about;
    source->owner_only |= stat(path, &about) != 0 || !(about.st_mode & S_IROTH);
    return source->files.count - 1;
}

/* A model may have more files than a process may have descriptors, so checksums alone watch them.
 */
static void note_contents(SourceFile *file) {
    held_stop_watching(&file->held);
    file->checksum = hash_bulk(file->held.bytes.data, file->held.bytes.size);
    held_rest(&file->held);
}

static void add_external_data(Arena *arena, Source *source, Strings roots, size_t copy_budget) {
    Arena *parsing = arena_child(arena);
    ExternalData named = onnx_external_files(parsing, source->bytes, source->path, roots);
    Map by_path = {.arena = parsing}; /* many locations can name one file */
    EACH (external, named) {
        int **number = (int **)name_slot(&by_path, external->path);
        if (!*number) {
            *number = NEW(parsing, int, 1);
            **number = add_file(arena, source, external->path, &copy_budget);
            note_contents(&source->files.items[**number]);
        }
        const SourceFile *file = &source->files.items[**number];
        PUSH(arena, source->external,
             {arena_printf(arena, "%s", external->location), file->path, file->held.bytes});
    }
    arena_release(parsing);
}

Source *source_open(Arena *arena, const char *path, Bytes bytes, Strings data_roots) {
    Source *source = NEW(arena, Source, 1);
    arena_defer(arena, release_files, source);
    size_t copy_budget = LARGEST_COPIED_MODEL;
    if (path)
        add_file(arena, source, path, &copy_budget);
    else
        PUSH(arena, source->files, {.held = {bytes}});
    source->path = source->files.items[0].path;
    source->bytes = source->files.items[0].held.bytes;
    source->compiled = is_model_file(source->bytes);
    if (path && !source->compiled) {
        note_contents(source->files.items);
        add_external_data(arena, source, data_roots, copy_budget);
        held_rest(&source->files.items[0].held);
    }
    return source;
}

static void check_contents(Arena *arena, const SourceFile *file) {
    if (hash_bulk(file->held.bytes.data, file->held.bytes.size) != file->checksum)
        arena_fail(arena, INGOT_ERROR_IO,
                   "'%s' has changed since it was opened; open the model again, and next time "
                   "replace it by renaming a new file over it",
                   file->path);
}

void source_file_check(Arena *arena, const SourceFile *file) {
    if (file->held.mapping)
        check_contents(arena, file);
    held_rest(&file->held);
}

void source_check(Arena *arena, const Source *source) {
    EACH (file, source->files)
        source_file_check(arena, file);
}

void source_own(Arena *arena, Source *source) {
    Map copies = {.arena = arena}; /* from a file's path to it */
    EACH (file, source->files) {
        if (!file->held.mapping)
            continue;
        Held copy;
        arena_check(arena, held_copy(file->held.bytes, &copy));
        held_release(&file->held);
        file->held = copy;
        check_contents(arena, file);
        *name_slot(&copies, file->path) = file;
    }
    source->bytes = source->files.items[0].held.bytes;
    EACH (external, source->external) {
        const SourceFile *file = name_get(&copies, external->path);
        if (file)
            external->bytes = file->held.bytes;
    }
}
