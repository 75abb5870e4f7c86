#include "compiler/cache.h"

#include "base/file.h"
#include "base/hash.h"
#include "compiler/folder.h"
#include "runtime/load/model.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEFAULT_LIMIT_MB = 4000,
    KEY_DIGITS = 2 * sizeof(Digest),
    DISK_BLOCK = 4096,
    CLAIM_POLL_MS = 20,
    /* The wait has a limit, since the process that holds the claim may have been stopped. */
    LONGEST_WAIT_MS = 300 * 1000,
};

/* A prefix tells these files from those of other programs, which also name theirs by digests. */
static const char entry_prefix[] = "ingot-cache-";
static const char model_suffix[] = ".ingot", claim_suffix[] = ".lock";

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

typedef enum { FOR_NAME, FOR_CHECKSUM, FOR_CIPHER } Purpose;

static Digest derived(Digest key, Purpose purpose, uint64_t number) {
    Sha256 hash = {0};
    sha256_add(&hash, &purpose, sizeof purpose);
    sha256_add(&hash, &key, sizeof key);
    sha256_add(&hash, &number, sizeof number);
    return sha256_finish(hash);
}

/* The name is a hash of the key, since the key also decrypts the entry. */
static const char *entry_path(const Cache *cache, Digest key, const char *suffix) {
    Digest name = derived(key, FOR_NAME, 0);
    char digits[KEY_DIGITS + 1] = {0};
    for (size_t i = 0; i < KEY_DIGITS; i++)
        digits[i] = "0123456789abcdef"[name.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return arena_printf(cache->arena, "%s/%s%s%s", cache->folder, entry_prefix, digits, suffix);
}

static const char *after(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : text;
}

/* Whether entry_path could have given this name, with or without what name_temporary adds. */
static bool is_entry_name(const char *name) {
    const char *digits = after(name, entry_prefix);
    if (digits == name || strspn(digits, "0123456789abcdef") != KEY_DIGITS)
        return false;
    const char *rest = after(digits + KEY_DIGITS, model_suffix);
    return !*rest || strcmp(rest, claim_suffix) == 0 || is_temporary_suffix(rest);
}

/* False if the entry is missing or someone else's. */
static bool hold_entry(const char *path, Held *out_held) {
    struct stat about;
    if (lstat(path, &about) != 0 || !S_ISREG(about.st_mode) || !is_trusted_owner(&about) ||
        about.st_mode & (S_IWGRP | S_IWOTH))
        return false;
    /* Marks it as recently used, but not as written, which would alarm those who have it mapped. */
    utimensat(AT_FDCWD, path, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}},
              0);
    Status status = held_open(path, LARGEST_COPIED_MODEL, out_held);
    ingot_error_free(status);
    return !status;
}

/* SHA-256 in counter mode, which is its own inverse. Each encryption has a nonce of its own. */
static void apply_cipher(Digest key, uint64_t nonce, uint8_t *data, size_t size) {
    Digest stream = derived(key, FOR_CIPHER, nonce), pad = {0};
    for (size_t i = 0; i < size; i++) {
        if (i % sizeof pad == 0)
            pad = derived(stream, FOR_CIPHER, i / sizeof pad);
        data[i] ^= pad.bytes[i % sizeof pad];
    }
}

/* Depends on the key, so that an entry under another's name is damaged too. It is the nonce. */
static uint64_t checksum(Digest key, const void *data, size_t size) {
    uint64_t sum;
    memcpy(&sum, derived(key, FOR_CHECKSUM, hash_bytes(data, size, 0)).bytes, sizeof sum);
    return sum;
}

Bytes cache_get(const Cache *cache, Digest key) {
    if (!cache->folder)
        return (Bytes){0};
    Held *entry = held_in(cache->arena);
    uint64_t stored;
    if (!hold_entry(entry_path(cache, key, ""), entry) || entry->bytes.size < sizeof stored)
        return (Bytes){0};
    size_t size = entry->bytes.size - sizeof stored;
    memcpy(&stored, entry->bytes.data + size, sizeof stored);
    uint8_t *contents = COPY(cache->arena, uint8_t, entry->bytes.data, size);
    held_release(entry);
    apply_cipher(key, stored, contents, size);
    return stored == checksum(key, contents, size) ? (Bytes){contents, size} : (Bytes){0};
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
    uint64_t sum = checksum(key, contents.data, contents.size);
    uint8_t *encrypted = COPY(cache->arena, uint8_t, contents.data, contents.size);
    apply_cipher(key, sum, encrypted, contents.size);
    int descriptor = open(temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0644);
    if (descriptor < 0)
        return;
    /* Nothing is synced: the checksum catches what a crash loses. */
    bool written =
        write_all(descriptor, encrypted, contents.size) && write_all(descriptor, &sum, sizeof sum);
    if (close(descriptor) != 0 || !written || rename(temporary, path) != 0)
        unlink(temporary);
    trim_sometimes(cache, key, contents.size);
}

bool cache_find_model(const Cache *cache, Digest key, Held *out_file) {
    Bytes seal = cache_get(cache, key);
    return seal.size == sizeof(FileHeader) &&
           hold_entry(entry_path(cache, key, model_suffix), out_file) &&
           out_file->bytes.size >= seal.size &&
           memcmp(out_file->bytes.data, seal.data, seal.size) == 0;
}

const char *cache_model_path(const Cache *cache, Digest key) {
    bool writable = cache->folder && access(cache->folder, W_OK) == 0;
    return writable ? entry_path(cache, key, model_suffix) : NULL;
}

void cache_seal_model(const Cache *cache, Digest key, Bytes file) {
    const char *path = entry_path(cache, key, model_suffix);
    /* A model larger than the whole cache is not kept, since it would evict every other entry. */
    if (file.size > (uint64_t)cache->limit || file.size < sizeof(FileHeader)) {
        unlink(path);
        return;
    }
    struct stat about;
    if (stat(path, &about) == 0)
        chmod(path, about.st_mode & 0644);
    cache_put(cache, key, (Bytes){file.data, sizeof(FileHeader)});
    trim_sometimes(cache, key, file.size);
}

typedef struct {
    const char *path;
    int descriptor;
    bool held;
} Claim;

static void end_claim(void *state) {
    const Claim *claim = state;
    if (claim->held)
        unlink(claim->path);
    close(claim->descriptor);
}

/* A record lock ends with its process, and unlike flock's it does not pass to a forked child. */
void cache_claim(const Cache *cache, Arena *scope, Digest key,
                 void (*on_wait)(const void *user, Arena *scope), const void *user) {
    if (!cache->folder)
        return;
    Claim *claim = NEW(scope, Claim, 1);
    claim->path = entry_path(cache, key, claim_suffix);
    claim->descriptor =
        open(claim->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (claim->descriptor < 0)
        return;
    arena_defer(scope, end_claim, claim);
    for (int waited = 0; fcntl(claim->descriptor, F_SETLK, &(struct flock){F_WRLCK}) != 0;
         waited += CLAIM_POLL_MS) {
        if ((errno != EAGAIN && errno != EACCES) || waited > LONGEST_WAIT_MS)
            return;
        on_wait(user, scope);
        poll(NULL, 0, CLAIM_POLL_MS);
    }
    /* A process deletes its lock file when it finishes. Holding the lock of a deleted file would
     * only make the other waiters take turns, so it is released. */
    struct stat about;
    claim->held = fstat(claim->descriptor, &about) == 0 && about.st_nlink > 0;
    if (!claim->held)
        fcntl(claim->descriptor, F_SETLK, &(struct flock){F_UNLCK});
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
        if (!is_entry_name(found->d_name) ||
            fstatat(dirfd(listing), found->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(about.st_mode))
            continue;
        int64_t bytes = round_up(larger(about.st_size, 1), DISK_BLOCK);
        PUSH(arena, entries, {arena_printf(arena, "%s", found->d_name), bytes, about.st_atim});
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
