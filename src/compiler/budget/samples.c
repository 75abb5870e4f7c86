#include "compiler/budget/samples.h"

#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Hidden files are left out, such as the "._" twins that macOS makes. */
static bool names_a_sample(const char *name) {
    const char *suffix = strrchr(name, '.');
    return *name != '.' && suffix && strcasecmp(suffix, ".npz") == 0;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void close_folder(void *folder) {
    closedir(folder);
}

Strings sample_files(Arena *arena, const char *path) {
    Strings files = {0};
    DIR *folder = opendir(path);
    if (!folder && errno == ENOTDIR) {
        PUSH(arena, files, path);
        return files;
    }
    if (!folder)
        arena_raise(arena, io_failure("read the samples in", path));
    arena_defer(arena, close_folder, folder);
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (names_a_sample(entry->d_name))
            PUSH(arena, files, arena_printf(arena, "%s%s%s", path, slash, entry->d_name));
    if (!files.count)
        arena_fail(arena, INGOT_ERROR_INPUT,
                   "'%s' holds no .npz files; write each sample with np.savez(FILE, NAME=array)",
                   path);
    qsort(files.items, (size_t)files.count, sizeof *files.items, compare_paths);
    return files;
}
