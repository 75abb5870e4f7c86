/* The user's cache of compiled code and models: a flat folder of files named by their keys.
 *
 * Entries appear by renaming, so any number of processes may share the folder. A damaged entry is
 * a miss, and a failure to store is ignored: the cache only ever saves time. The folder may hold
 * other files too, which are left alone. */
#pragma once

#include "base/arena.h"
#include "base/held.h"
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

/* Small entries, which carry their own checksum. A miss has NULL `data`. Generated code can hold a
 * model's scalars, so they are encrypted: only one who can work out the key can read them. */
Bytes cache_get(const Cache *cache, Digest key);
void cache_put(const Cache *cache, Digest key, Bytes contents);

/* Model files, which are loaded in place. The caller writes one atomically at its path and then
 * seals it by its header. The path is NULL if the cache cannot be written. Finding one checks only
 * that header, and the loader checks the rest by it. The caller releases what is found. */
bool cache_find_model(const Cache *cache, Digest key, Held *out_file);
const char *cache_model_path(const Cache *cache, Digest key);
void cache_seal_model(const Cache *cache, Digest key, Bytes file);

/* Waits, for some minutes at most, while another process has claimed this key, and then claims it
 * until `scope` is released. `on_wait` is called often meanwhile, and may raise through `scope`. */
void cache_claim(const Cache *cache, Arena *scope, Digest key,
                 void (*on_wait)(const void *user, Arena *scope), const void *user);

typedef struct {
    int64_t files, bytes;
} CacheUsage;

/* Removes the entries that were used longest ago, until at most `limit` bytes are left. */
CacheUsage cache_trim(const Cache *cache, int64_t limit);
