/* Mapped reading and atomic writing. Errors name the file. */
#pragma once

#include "base/status.h"

#include <sys/stat.h>

/* "cannot ACTION 'PATH'", and what errno says. */
MUST_CHECK Status io_failure(const char *action, const char *path);

/* Opens a regular file for reading. */
MUST_CHECK Status file_open_regular(const char *path, int *out_descriptor, struct stat *out_about);
MUST_CHECK Status descriptor_map(int descriptor, size_t size, const char *path, Bytes *out_bytes);

/* Maps a whole regular file read-only. An empty file gives empty bytes. */
MUST_CHECK Status file_map(const char *path, Bytes *out_bytes);
void file_unmap(Bytes bytes);
/* The same for arena_defer, on a pointer to the Bytes. */
void file_unmap_deferred(void *bytes);

/* Writes all of `data` to a descriptor, through short and interrupted writes. Sets errno. */
bool write_all(int descriptor, const void *data, size_t size);

/* Writes a name beside `path` that no file has, not even one that a killed process left. */
enum { TEMPORARY_SUFFIX_BYTES = 48 };
void name_temporary(char *out, const char *path);
/* Whether this is what that adds to a path. */
bool is_temporary_suffix(const char *suffix);

/* A file that appears at its path whole or not at all, with the permissions of any that it
 * replaces. */
typedef struct {
    int descriptor; /* open for reading and writing; -1 once committed or abandoned */
    char *path;
    char *temporary_path; /* where it gets its first name */
    bool named;           /* whether that name exists yet */
} AtomicFile;

MUST_CHECK Status atomic_file_open(const char *path, AtomicFile *out_file);
MUST_CHECK Status atomic_file_write(AtomicFile *file, const void *data, size_t size);
/* Ends the file's life whether or not it succeeds. */
MUST_CHECK Status atomic_file_commit(AtomicFile *file);
/* Does nothing after a commit or a failed open. */
void atomic_file_abandon(AtomicFile *file);

MUST_CHECK Status file_write_atomically(const char *path, const void *data, size_t size);
