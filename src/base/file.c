#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

Status io_failure(const char *action, const char *path) {
    char buffer[128];
    return fail(INGOT_ERROR_IO, "cannot %s '%s': %s", action, path,
                strerror_r(errno, buffer, sizeof buffer));
}

Status file_open_regular(const char *path, int *out_descriptor, struct stat *out_about) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = *out_descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    *out_about = (struct stat){0};
    if (descriptor < 0)
        return io_failure("open", path);
    Status status = fstat(descriptor, out_about) == 0 ? OK : io_failure("read", path);
    if (!status && !S_ISREG(out_about->st_mode))
        status = fail(INGOT_ERROR_IO, "cannot read '%s': it is %s", path,
                      S_ISDIR(out_about->st_mode) ? "a folder; name a file" : "not a regular file");
    if (status)
        close(descriptor);
    return status;
}

Status descriptor_map(int descriptor, size_t size, const char *path, Bytes *out_bytes) {
    *out_bytes = (Bytes){0};
    if (size == 0)
        return OK;
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return io_failure("map", path);
    /* The advice may be ignored. It lets an uncached file be read into huge pages. */
    if (size >= HUGE_PAGE)
        madvise(data, size, MADV_HUGEPAGE);
    *out_bytes = (Bytes){data, size};
    return OK;
}

Status file_map(const char *path, Bytes *out_bytes) {
    *out_bytes = (Bytes){0};
    int descriptor;
    struct stat about;
    TRY(file_open_regular(path, &descriptor, &about));
    Status status = descriptor_map(descriptor, (size_t)about.st_size, path, out_bytes);
    close(descriptor);
    return status;
}

void file_unmap(Bytes bytes) {
    if (bytes.size)
        munmap((void *)bytes.data, bytes.size);
}

void file_unmap_deferred(void *bytes) {
    file_unmap(*(Bytes *)bytes);
}

bool write_all(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const uint8_t *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

/* A file without a name vanishes if the process is killed. Not every file system has them, and
 * naming one later goes through /proc. */
static int open_unnamed(char *path) {
    if (access("/proc/self/fd", X_OK) != 0)
        return -1;
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
    const char *folder = !slash ? "." : slash == path ? "/" : path;
    int descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (slash)
        *slash = '/';
    return descriptor;
}

void name_temporary(char *out, const char *path) {
    static _Atomic unsigned serial;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now); /* process numbers repeat in containers */
    snprintf(out, strlen(path) + TEMPORARY_SUFFIX_BYTES, "%s.%x-%x-%lx.tmp", path,
             (unsigned)getpid(), serial++, (unsigned long)now.tv_nsec);
}

bool is_temporary_suffix(const char *suffix) {
    size_t numbers = *suffix == '.' ? strspn(suffix + 1, "0123456789abcdef-") : 0;
    return numbers && strcmp(suffix + 1 + numbers, ".tmp") == 0;
}

Status atomic_file_open(const char *path, AtomicFile *out_file) {
    *out_file = (AtomicFile){.descriptor = -1};
    struct stat about;
    bool replaces = stat(path, &about) == 0;
    if (replaces && !S_ISREG(about.st_mode))
        return fail(INGOT_ERROR_IO, "cannot write '%s': it is %s; name a regular file", path,
                    S_ISDIR(about.st_mode) ? "a folder" : "a device or pipe");
    size_t room = strlen(path) + TEMPORARY_SUFFIX_BYTES;
    char *paths = memory_alloc(2 * room);
    if (!paths)
        return out_of_memory();
    AtomicFile file = {.path = paths, .temporary_path = paths + room};
    snprintf(file.path, room, "%s", path);
    name_temporary(file.temporary_path, path);
    file.descriptor = open_unnamed(file.path);
    if (file.descriptor < 0) {
        file.descriptor = open(file.temporary_path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
        file.named = true;
    }
    if (file.descriptor < 0) {
        Status status = io_failure("write", path);
        memory_free(paths);
        return status;
    }
    if (replaces)
        fchmod(file.descriptor, about.st_mode & 0777);
    *out_file = file;
    return OK;
}

Status atomic_file_write(AtomicFile *file, const void *data, size_t size) {
    return write_all(file->descriptor, data, size) ? OK : io_failure("write", file->path);
}

static bool publish(AtomicFile *file) {
    if (fdatasync(file->descriptor) != 0)
        return false;
    if (!file->named) {
        char source[32];
        snprintf(source, sizeof source, "/proc/self/fd/%d", file->descriptor);
        if (linkat(AT_FDCWD, source, AT_FDCWD, file->temporary_path, AT_SYMLINK_FOLLOW) != 0)
            return false;
    }
    file->named = rename(file->temporary_path, file->path) != 0;
    return !file->named;
}

Status atomic_file_commit(AtomicFile *file) {
    Status status = publish(file) ? OK : io_failure("write", file->path);
    atomic_file_abandon(file);
    return status;
}

void atomic_file_abandon(AtomicFile *file) {
    if (file->descriptor < 0)
        return;
    close(file->descriptor);
    if (file->named)
        unlink(file->temporary_path);
    memory_free(file->path);
    *file = (AtomicFile){.descriptor = -1};
}

Status file_write_atomically(const char *path, const void *data, size_t size) {
    AtomicFile file;
    TRY(atomic_file_open(path, &file));
    Status status = atomic_file_write(&file, data, size);
    if (!status)
        return atomic_file_commit(&file);
    atomic_file_abandon(&file);
    return status;
}
