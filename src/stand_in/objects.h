/* What the handles of the interface point to, and what the files of this folder share. */
#pragma once

#include "base/memory.h"
#include "session/session.h"
#include "stand_in/functions.h"

/* Starts a function of the interface. The condition says that its pointers are not null. */
#define NOT_NULL(condition)                                                                        \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return fail(INGOT_ERROR_ARGUMENT, "%s was given a null pointer", __func__);            \
    } while (0)

/* Points `pointer` at a new, zeroed object, or returns the failure. */
#define CREATE(pointer)                                                                            \
    do {                                                                                           \
        if (!((pointer) = memory_alloc(sizeof *(pointer))))                                        \
            return out_of_memory();                                                                \
    } while (0)

/* Takes over a failure, and gives one that has this code whatever its kind. */
MUST_CHECK Status with_code(Status failure, OrtErrorCode code);

/* Text, in pairs.c. */

/* Starts zeroed. The keys differ. */
struct OrtKeyValuePairs {
    char **keys, **values;
    size_t count;
};

MUST_CHECK Status pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
MUST_CHECK Status pairs_set_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *added);
void pairs_clear(OrtKeyValuePairs *pairs);
/* Frees the old text, and puts a copy of the new one in its place. */
MUST_CHECK Status replace_text(char **place, const char *text);

/* Memory, in allocators.c. */

struct OrtMemoryInfo {
    OrtAllocatorType allocator_type;
    OrtMemType memory_type;
    int id;
};

extern const OrtMemoryInfo cpu_memory;
extern OrtAllocator default_allocator;

/* Both give what the program is to free with that allocator. */
MUST_CHECK Status allocate(OrtAllocator *allocator, size_t bytes, void **out_memory);
MUST_CHECK Status allocate_text(OrtAllocator *allocator, const char *text, char **out_copy);

/* Environments and options. */

typedef struct {
    OrtLoggingFunction function; /* NULL for standard error */
    void *user;
    int least_level;
    char id[64];
} Log;

void log_warning(const Log *log, const char *message);

struct OrtEnv {
    Log log;
    int threads; /* for the sessions that are to have none of their own */
};

struct OrtSessionOptions {
    int threads;
    bool uses_environments_threads, unoptimised, wants_profile, wants_optimised_model;
    int log_level;                   /* or -1 for the environment's */
    OrtLoggingFunction log_function; /* or NULL, likewise */
    void *log_user;
    atomic_bool load_is_cancelled;
    OrtKeyValuePairs entries, sizes;
};

struct OrtRunOptions {
    atomic_bool terminate;
    int log_level, log_verbosity;
    char *tag;
    OrtKeyValuePairs entries;
};

/* Sessions. */

struct OrtSession {
    Session *session;
    void *bytes; /* the model, if it was given in memory */
    Log log;
};

/* Logs a compilation's warnings, and ends it when a flag is set. */
typedef struct {
    const Log *log;
    const atomic_bool *stop; /* or NULL */
    int64_t speak_at_ns;     /* 0 until there is progress */
} Watcher;

Listener watcher_listener(Watcher *watcher);
