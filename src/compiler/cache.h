/* The user's cache of compiled code and models: a flat folder of files named by their keys.
 *
 * Entries appear by renaming, so any number of processes may share the folder. A damaged entry is
 * a miss, and a failure to store is ignored: the cache only ever saves time. */
#pragma once

#include "base/arena.h"
#include "compiler/sha256.h"

typedef struct {
    Arena *arena;
    const char *folder;  /* NULL if the cache is off */
    const char *why_off; /* otherwise NULL */
    bool distrusted;     /* it is off because others could plant code in it */
    int64_t limit;       /* in bytes */
} Cache;

/* As INGOT_CACHE_DIR, XDG_CACHE_HOME, HOME and INGOT_CACHE_MB say. */
Cache cache_open(Arena *arena);

/* Small entries, which carry their own checksum. A miss has NULL `data`. */
Bytes cache_get(const Cache *cache, Digest key);
void cache_put(const Cache *cache, Digest key, Bytes contents);

/* Model files, which are loaded in place. The caller writes one atomically at its path and then
 * seals it. The path is NULL if the cache cannot be written. */
const char *cache_find_model(const Cache *cache, Digest key);
const char *cache_model_path(const Cache *cache, Digest key);
void cache_seal_model(const Cache *cache, Digest key);

/* Changes whenever the file at a path, which may be NULL, is replaced or written. */
Digest file_identity(const char *path);
bool file_is_unchanged(const char *path, Digest identity);

/* The digest of a file's contents. That of a large file is remembered until the file changes. */
Digest cache_file_digest(const Cache *cache, const char *path);

typedef struct {
    int64_t files, bytes;
} CacheUsage;

/* Removes the entries that were used longest ago, until at most `limit` bytes are left. */
CacheUsage cache_trim(const Cache *cache, int64_t limit);
