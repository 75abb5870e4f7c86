#include "session/variants.h"

#include "base/memory.h"
#include "runtime/fork_guard.h"
#include "runtime/load/model.h"
#include "runtime/machine.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>

/* Each has a copy of the weights, so of a large model fewer are kept. */
enum { MOST_KEPT = 32, LEAST_KEPT = 4, WAIT_MS = 5 };
static const size_t most_bytes = (size_t)2 << 30;

typedef struct KeptVariant {
    struct KeptVariant *older;
    Digest key;
    Program *program; /* NULL while it is being compiled */
    uint64_t process; /* the fork_stamp under which that began; no thread goes on in a child */
} KeptVariant;

/* One lock for all sessions, so that a fork can wait for it. It is held only to change a list. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
DEFINE_FORK_GUARD(&lock)

/* NULL if there is none. */
static KeptVariant *unlink_variant(Variants *variants, Digest key) {
    KeptVariant **link = &variants->newest;
    while (*link && memcmp(&(*link)->key, &key, sizeof key) != 0)
        link = &(*link)->older;
    KeptVariant *found = *link;
    if (found)
        *link = found->older;
    return found;
}

static void link_as_newest(Variants *variants, KeptVariant *variant) {
    variant->older = variants->newest;
    variants->newest = variant;
}

Status variants_find(Variants *variants, Digest key, Listener listener, Program **out_program) {
    guard_against_fork();
    uint64_t process = fork_stamp();
    for (;; poll(NULL, 0, WAIT_MS)) {
        pthread_mutex_lock(&lock);
        KeptVariant *variant = unlink_variant(variants, key);
        bool must_wait = variant && !variant->program && variant->process == process;
        if (variant || (variant = memory_alloc(sizeof *variant))) {
            variant->key = key;
            variant->process = process;
            link_as_newest(variants, variant);
        }
        *out_program = variant && variant->program ? program_retain(variant->program) : NULL;
        pthread_mutex_unlock(&lock);
        if (!must_wait)
            return variant ? OK : out_of_memory();
        if (listener.on_progress &&
            listener.on_progress(listener.user, "waiting for another thread's compilation"))
            return fail(INGOT_ERROR_CANCELLED, "the compilation was cancelled");
    }
}

/* Moves those that are past the limits to `dropped`. */
static void trim(Variants *variants, Variants *dropped) {
    int count = 0;
    size_t bytes = 0;
    for (KeptVariant **link = &variants->newest, *variant; (variant = *link);) {
        if (variant->program) {
            count++;
            bytes += variant->program->model->contents.bytes.size;
        }
        if (variant->program && count > (bytes > most_bytes ? LEAST_KEPT : MOST_KEPT)) {
            *link = variant->older;
            link_as_newest(dropped, variant);
        } else {
            link = &variant->older;
        }
    }
}

void variants_finish(Variants *variants, Digest key, Program *program) {
    Variants dropped = {0};
    pthread_mutex_lock(&lock);
    KeptVariant *variant = unlink_variant(variants, key);
    if (variant) {
        if (program && !variant->program)
            variant->program = program_retain(program);
        link_as_newest(variant->program ? variants : &dropped, variant);
    }
    trim(variants, &dropped);
    pthread_mutex_unlock(&lock);
    variants_free(&dropped);
}

void variants_free(Variants *variants) {
    for (KeptVariant *variant; (variant = variants->newest);) {
        variants->newest = variant->older;
        if (variant->program)
            variant->program->retired = true;
        program_release(variant->program);
        memory_free(variant);
    }
}
