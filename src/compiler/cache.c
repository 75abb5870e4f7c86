#include "compiler/cache.h"

#include "base/file.h"
#include "base/hash.h"
#include "compiler/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    DEFAULT_LIMIT_MB = 4000,
    KEY_DIGITS = 2 * sizeof(Digest),
    DISK_BLOCK = 4096,
    /* Hashing a smaller file is quicker than remembering its digest. */
    REMEMBERED_SIZE = 1 << 20,
    /* A file changed this recently could change again without its timestamp moving. */
    SETTLING_SECONDS = 2,
};

static const int64_t megabyte = 1000000;

static const char *chosen_folder(Arena *arena) {
    const char *own = getenv("INGOT_CACHE_DIR"), *xdg = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (own && *own)
        return arena_printf(arena, "%s", own);
    if (xdg && *xdg == '/')
        return arena_printf(arena, "%s/ingot", xdg);
    return home && *home ? arena_printf(arena, "%s/.cache/ingot", home) : NULL;
}

static int64_t chosen_limit(Arena *arena) {
    const char *text = getenv("INGOT_CACHE_MB");
    if (!text || !*text)
        return DEFAULT_LIMIT_MB * megabyte;
    char *end;
    long long megabytes = strtoll(text, &end, 10);
    if (*end || megabytes < 0 || megabytes > INT32_MAX)
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "INGOT_CACHE_MB is '%s'; give a whole number of megabytes, or 0 for no cache",
                   text);
    return megabytes * megabyte;
}

static bool is_trusted_owner(const struct stat *about) {
    return about->st_uid == geteuid() || about->st_uid == 0;
}

Cache cache_open(Arena *arena) {
    Cache cache = {.arena = arena, .limit = chosen_limit(arena)};
    const char *folder = chosen_folder(arena);
    struct stat about;
    if (!cache.limit) {
        cache.why_off = "INGOT_CACHE_MB is 0";
    } else if (!folder) {
        cache.why_off = "neither INGOT_CACHE_DIR nor HOME is set";
    } else if (!make_folders(arena, folder, 0700) || stat(folder, &about) != 0) {
        cache.why_off =
            arena_printf(arena, "cannot make '%s': %s", folder, error_text(arena, errno));
    } else if (!S_ISDIR(about.st_mode)) {
        cache.why_off = arena_printf(arena, "'%s' is not a folder", folder);
    } else if (!is_trusted_owner(&about) || about.st_mode & (S_IWGRP | S_IWOTH)) {
        cache.distrusted = true;
        cache.why_off = arena_printf(arena,
                                     "other users can write to '%s'; make it yours alone "
                                     "(chmod go-w) or set INGOT_CACHE_DIR",
                                     folder);
    } else {
        cache.folder = folder;
    }
    return cache;
}

static const char *entry_path(const Cache *cache, Digest key, const char *suffix) {
    char digits[KEY_DIGITS + 1] = {0};
    for (size_t i = 0; i < KEY_DIGITS; i++)
        digits[i] = "0123456789abcdef"[key.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return arena_printf(cache->arena, "%s/%s%s", cache->folder, digits, suffix);
}

/* Empty if the entry is missing or someone else's. The caller unmaps it. */
static Bytes map_entry(const char *path) {
    struct stat about;
    Bytes bytes = {0};
    if (lstat(path, &about) == 0 && S_ISREG(about.st_mode) && is_trusted_owner(&about) &&
        !(about.st_mode & (S_IWGRP | S_IWOTH))) {
        ingot_error_free(file_map(path, &bytes));
        utimensat(AT_FDCWD, path, NULL, 0); /* marks it as recently used */
    }
    return bytes;
}

/* Seeded by the key, so that an entry under another's name is damaged too. */
static uint64_t checksum(Digest key, const void *data, size_t size) {
    return hash_bytes(data, size, hash_bytes(&key, sizeof key, 0));
}

Bytes cache_get(const Cache *cache, Digest key) {
    if (!cache->folder)
        return (Bytes){0};
    Bytes *entry = NEW(cache->arena, Bytes, 1);
    *entry = map_entry(entry_path(cache, key, ""));
    arena_defer(cache->arena, file_unmap_deferred, entry);
    uint64_t stored;
    if (entry->size < sizeof stored)
        return (Bytes){0};
    size_t size = entry->size - sizeof stored;
    memcpy(&stored, entry->data + size, sizeof stored);
    return stored == checksum(key, entry->data, size) ? (Bytes){entry->data, size} : (Bytes){0};
}

/* Listing the folder for every small entry would cost more than making the entry. Keys are random,
 * so this trims about a thousand times for each cacheful written. */
static void trim_sometimes(const Cache *cache, Digest key, size_t added) {
    uint64_t draw;
    memcpy(&draw, &key, sizeof draw);
    if (draw % (uint64_t)(cache->limit / 1024) < added + DISK_BLOCK)
        cache_trim(cache, cache->limit);
}

void cache_put(const Cache *cache, Digest key, Bytes contents) {
    if (!cache->folder)
        return;
    const char *path = entry_path(cache, key, "");
    char *temporary = NEW(cache->arena, char, strlen(path) + TEMPORARY_SUFFIX_BYTES);
    name_temporary(temporary, path);
    int descriptor = open(temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0644);
    if (descriptor < 0)
        return;
    /* Nothing is synced: the checksum catches what a crash loses. */
    uint64_t sum = checksum(key, contents.data, contents.size);
    bool written = write_all(descriptor, contents.data, contents.size) &&
                   write_all(descriptor, &sum, sizeof sum);
    if (close(descriptor) != 0 || !written || rename(temporary, path) != 0)
        unlink(temporary);
    trim_sometimes(cache, key, contents.size);
}

/* The loader checks a model's tables but not its weights, so each has an entry that covers all. */
typedef struct {
    uint64_t size, checksum;
} Seal;

static Seal seal_of(Digest key, const char *path) {
    Bytes model = map_entry(path);
    Seal seal = {model.size, model.size ? checksum(key, model.data, model.size) : 0};
    file_unmap(model);
    return seal;
}

const char *cache_find_model(const Cache *cache, Digest key) {
    Bytes stored = cache_get(cache, key);
    if (stored.size != sizeof(Seal))
        return NULL;
    const char *path = entry_path(cache, key, ".ingot");
    Seal seal = seal_of(key, path);
    return seal.size && memcmp(&seal, stored.data, sizeof seal) == 0 ? path : NULL;
}

const char *cache_model_path(const Cache *cache, Digest key) {
    return cache->folder && access(cache->folder, W_OK) == 0 ? entry_path(cache, key, ".ingot")
                                                             : NULL;
}

void cache_seal_model(const Cache *cache, Digest key) {
    const char *path = entry_path(cache, key, ".ingot");
    struct stat about;
    if (stat(path, &about) == 0)
        chmod(path, about.st_mode & 0644);
    Seal seal = seal_of(key, path);
    /* It could stay only by pushing out everything else, and then not even so. */
    if (seal.size > (uint64_t)cache->limit) {
        unlink(path);
        return;
    }
    cache_put(cache, key, (Bytes){(const uint8_t *)&seal, sizeof seal});
    trim_sometimes(cache, key, seal.size);
}

static Digest hash_file(Arena *arena, const char *path) {
    Bytes bytes;
    arena_check(arena, file_map(path, &bytes));
    Sha256 hash = {0};
    sha256_add(&hash, bytes.data, bytes.size);
    file_unmap(bytes);
    return sha256_finish(hash);
}

Digest file_identity(const char *path) {
    struct stat about;
    if (!path || stat(path, &about) != 0)
        return (Digest){0};
    const int64_t identity[] = {(int64_t)about.st_dev, (int64_t)about.st_ino, about.st_size,
                                about.st_mtim.tv_sec,  about.st_mtim.tv_nsec, about.st_ctim.tv_sec,
                                about.st_ctim.tv_nsec};
    Sha256 hash = {0};
    sha256_add_text(&hash, "file");
    sha256_add(&hash, identity, sizeof identity);
    return sha256_finish(hash);
}

bool file_is_unchanged(const char *path, Digest identity) {
    Digest now = file_identity(path);
    return memcmp(&now, &identity, sizeof now) == 0;
}

Digest cache_file_digest(const Cache *cache, const char *path) {
    Digest key = file_identity(path), digest;
    struct stat about;
    if (stat(path, &about) != 0 || about.st_size < REMEMBERED_SIZE ||
        time(NULL) - about.st_ctime <= SETTLING_SECONDS)
        return hash_file(cache->arena, path);
    Bytes remembered = cache_get(cache, key);
    if (remembered.size == sizeof digest) {
        memcpy(&digest, remembered.data, sizeof digest);
    } else {
        digest = hash_file(cache->arena, path);
        if (file_is_unchanged(path, key))
            cache_put(cache, key, (Bytes){digest.bytes, sizeof digest});
    }
    return digest;
}

typedef struct {
    const char *name;
    int64_t bytes;
    struct timespec used;
} Entry;

static int compare_use(const void *left, const void *right) {
    const struct timespec *a = &((const Entry *)left)->used, *b = &((const Entry *)right)->used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec < b->tv_sec ? -1 : 1;
    return (a->tv_nsec > b->tv_nsec) - (a->tv_nsec < b->tv_nsec);
}

static void close_listing(void *listing) {
    closedir(listing);
}

CacheUsage cache_trim(const Cache *cache, int64_t limit) {
    CacheUsage usage = {0};
    Arena *arena = arena_child(cache->arena);
    DIR *listing = cache->folder ? opendir(cache->folder) : NULL;
    if (!listing)
        return usage;
    arena_defer(arena, close_listing, listing);
    LIST(Entry) entries = {0};
    for (const struct dirent *found; (found = readdir(listing));) {
        struct stat about;
        /* The user may have named a folder that holds other things. */
        if (strspn(found->d_name, "0123456789abcdef") != KEY_DIGITS ||
            fstatat(dirfd(listing), found->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        int64_t bytes = round_up(larger(about.st_size, 1), DISK_BLOCK);
        PUSH(arena, entries, {arena_printf(arena, "%s", found->d_name), bytes, about.st_mtim});
        usage.files++;
        usage.bytes += bytes;
    }
    if (entries.count)
        qsort(entries.items, (size_t)entries.count, sizeof(Entry), compare_use);
    EACH (entry, entries) {
        if (usage.bytes > limit &&
            (unlinkat(dirfd(listing), entry->name, 0) == 0 || errno == ENOENT)) {
            usage.files--;
            usage.bytes -= entry->bytes;
        }
    }
    arena_release(arena);
    return usage;
}
