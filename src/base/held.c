#include "base/held.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The handler of SIGBUS walks these without a lock, so they are reused and never freed. */
typedef struct Mapping {
    struct Mapping *next;
    atomic_bool taken, cut;
    _Atomic uintptr_t start; /* 0 while it is not in use */
    _Atomic size_t size;
    int descriptor; /* or -1 */
    struct stat about;
    char *path;
} Mapping;

static Mapping *_Atomic mappings;
static struct sigaction previous_action;

static void pass_on(int number, siginfo_t *info, void *context) {
    bool sent = info->si_code <= 0; /* otherwise it comes again when the handler returns */
    if (previous_action.sa_handler == SIG_IGN && sent)
        return;
    if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (previous_action.sa_flags & SA_SIGINFO) {
        previous_action.sa_sigaction(number, info, context);
    } else {
        previous_action.sa_handler(number);
    }
}

/* `cp` empties a file before it writes, and a thread may be reading the file just then. */
static void on_bus_error(int number, siginfo_t *info, void *context) {
    for (Mapping *mapping = mappings; mapping && info->si_code > 0; mapping = mapping->next) {
        uintptr_t start = mapping->start;
        if (!start || (uintptr_t)info->si_addr - start >= mapping->size)
            continue;
        mapping->cut = true;
        if (mmap((void *)start, mapping->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                 -1, 0) != MAP_FAILED)
            return;
    }
    pass_on(number, info, context);
}

static void stop_catching_bus_errors(void) {
    struct sigaction current;
    if (sigaction(SIGBUS, NULL, &current) == 0 && current.sa_sigaction == on_bus_error)
        sigaction(SIGBUS, &previous_action, NULL);
}

static void catch_bus_errors(void) {
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGBUS, &action, &previous_action);
    atexit(
        stop_catching_bus_errors); /* also if this library is unloaded, with the handler's code */
}

static Mapping *take_mapping(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_bus_errors);
    Mapping *mapping = mappings;
    while (mapping && atomic_exchange(&mapping->taken, true))
        mapping = mapping->next;
    if (mapping || !(mapping = memory_alloc(sizeof *mapping)))
        return mapping;
    mapping->taken = true;
    mapping->next = mappings;
    while (!atomic_compare_exchange_weak(&mappings, &mapping->next, mapping)) {
    }
    return mapping;
}

/* Keeps the descriptor, if it succeeds. */
static Status map(int descriptor, const char *path, const struct stat *about, Held *held) {
    Bytes bytes;
    TRY(descriptor_map(descriptor, (size_t)about->st_size, path, &bytes));
    char *name = memory_alloc(strlen(path) + 1);
    Mapping *mapping = name ? take_mapping() : NULL;
    if (!mapping) {
        memory_free(name);
        file_unmap(bytes);
        return out_of_memory();
    }
    lseek(descriptor, about->st_size + 1, SEEK_SET); /* see held_stop_watching */
    mapping->descriptor = descriptor;
    mapping->about = *about;
    mapping->path = strcpy(name, path);
    mapping->cut = false;
    mapping->size = bytes.size;
    mapping->start = (uintptr_t)bytes.data;
    *held = (Held){bytes, .mapping = mapping};
    return OK;
}

/* A file that shrinks meanwhile gives what it still has. */
static Status read_whole(int descriptor, const char *path, size_t size, Held *held) {
    uint8_t *copy = memory_alloc_large(size);
    if (!copy)
        return out_of_memory();
    size_t done = 0;
    for (ssize_t got = -1; done < size && got; done += got < 0 ? 0 : (size_t)got)
        if ((got = read(descriptor, copy + done, size - done)) < 0 && errno != EINTR) {
            Status failure = io_failure("read", path);
            memory_free(copy);
            return failure;
        }
    *held = (Held){{copy, done}, copy};
    return OK;
}

Status held_open(const char *path, size_t copy_limit, Held *out_held) {
    *out_held = (Held){0};
    int descriptor;
    struct stat about;
    TRY(file_open_regular(path, &descriptor, &about));
    Status status = (size_t)about.st_size > copy_limit
                        ? map(descriptor, path, &about, out_held)
                        : read_whole(descriptor, path, (size_t)about.st_size, out_held);
    if (!out_held->mapping)
        close(descriptor);
    return status;
}

Status held_copy(Bytes bytes, Held *out_held) {
    uint8_t *copy = memory_alloc_large(bytes.size);
    if (copy && bytes.size)
        memcpy(copy, bytes.data, bytes.size);
    *out_held = (Held){{copy, copy ? bytes.size : 0}, copy};
    return copy ? OK : out_of_memory();
}

Status held_copy_if_borrowed(Held *held) {
    return held->copy || held->mapping ? OK : held_copy(held->bytes, held);
}

static bool is_the_file(const Mapping *mapping, const struct stat *about) {
    return about->st_dev == mapping->about.st_dev && about->st_ino == mapping->about.st_ino;
}

/* A program that closes all descriptors may since have opened another file, or even this one, under
 * the same number. Ours stands just past the end, where no reader would. */
void held_stop_watching(Held *held) {
    Mapping *mapping = held->mapping;
    struct stat about;
    if (!mapping || mapping->descriptor < 0)
        return;
    if (fstat(mapping->descriptor, &about) == 0 && is_the_file(mapping, &about) &&
        lseek(mapping->descriptor, 0, SEEK_CUR) == mapping->about.st_size + 1)
        close(mapping->descriptor);
    mapping->descriptor = -1;
}

void held_release(Held *held) {
    Mapping *mapping = held->mapping;
    if (mapping) {
        held_stop_watching(held);
        mapping->start = 0;
        file_unmap(held->bytes);
        memory_free(mapping->path);
        mapping->taken = false;
    }
    memory_free(held->copy);
    *held = (Held){0};
}

bool held_was_cut(const Held *held) {
    return held->mapping->cut;
}

static int64_t stamp_of(const struct stat *about) {
    return (int64_t)((uint64_t)about->st_mtim.tv_sec * 1000000000 +
                     (uint64_t)about->st_mtim.tv_nsec);
}

int64_t held_first_stamp(const Held *held) {
    return stamp_of(&held->mapping->about);
}

int64_t held_stamp(const Held *held) {
    const Mapping *mapping = held->mapping;
    struct stat about;
    if ((fstat(mapping->descriptor, &about) == 0 && is_the_file(mapping, &about)) ||
        (stat(mapping->path, &about) == 0 && is_the_file(mapping, &about)))
        return about.st_size == mapping->about.st_size ? stamp_of(&about) : 0;
    return held_first_stamp(held);
}

void held_rest(const Held *held) {
    if (held->mapping)
        madvise((void *)held->bytes.data, held->bytes.size, MADV_DONTNEED);
}
