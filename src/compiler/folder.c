#include "compiler/folder.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *error_text(Arena *arena, int number) {
    char buffer[128];
    return arena_printf(arena, "%s", strerror_r(number, buffer, sizeof buffer));
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    (void)about, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_tree(void *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *temporary_folder(Arena *arena) {
    const char *parent = getenv("TMPDIR");
    if (!parent || parent[0] != '/')
        parent = "/tmp";
    char *path = arena_printf(arena, "%s/ingot-XXXXXX", parent);
    if (!mkdtemp(path))
        arena_fail(arena, INGOT_ERROR_IO,
                   "cannot make a temporary folder in '%s': %s; set TMPDIR to a writable folder",
                   parent, error_text(arena, errno));
    arena_defer(arena, remove_tree, path);
    return path;
}

bool make_folders(Arena *arena, const char *path, unsigned mode) {
    char *prefix = arena_printf(arena, "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(prefix, F_OK) != 0 && mkdir(prefix, mode) != 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

static bool write_file(const char *path, const char *text) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return false;
    bool written = write_all(descriptor, text, strlen(text));
    return close(descriptor) == 0 && written;
}

void write_into(Arena *arena, const char *folder, const char *name, const char *text) {
    const char *path = arena_printf(arena, "%s/%s", folder, name);
    const char *parent = arena_printf(arena, "%.*s", (int)(strrchr(path, '/') - path), path);
    if (!make_folders(arena, parent, 0777) || !write_file(path, text))
        arena_fail(arena, INGOT_ERROR_IO, "cannot write '%s': %s", path, error_text(arena, errno));
}

Bytes map_in(Arena *arena, const char *path) {
    Bytes *bytes = NEW(arena, Bytes, 1);
    arena_check(arena, file_map(path, bytes));
    arena_defer(arena, file_unmap_deferred, bytes);
    return *bytes;
}

static void release_held(void *held) {
    held_release(held);
}

Held *held_in(Arena *arena) {
    Held *held = NEW(arena, Held, 1);
    arena_defer(arena, release_held, held);
    return held;
}
