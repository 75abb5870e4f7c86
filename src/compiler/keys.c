#include "compiler/keys.h"

#include "base/map.h"
#include "compiler/c_compiler.h"

#include <string.h>

/* Hashing a smaller file is quicker than remembering its digest. */
enum { REMEMBERED_SIZE = 1 << 20 };

typedef struct {
    Arena *arena;
    Targets targets;
} Search;

static void find_compilers(void *state) {
    const Search *search = state;
    EACH (target, search->targets)
        compiler_command(search->arena, *target, true);
}

static bool has_compilers(Arena *arena, Targets targets) {
    Status missing = arena_try(arena, find_compilers, &(Search){arena, targets});
    if (missing && ingot_error_get_kind(missing) == INGOT_ERROR_MEMORY)
        arena_raise(arena, missing);
    ingot_error_free(missing);
    return !missing;
}

BuildKey build_key(const Compilation *compilation, Digest work, Targets targets) {
    Sha256 hash = {0};
    sha256_add(&hash, &work, sizeof work);
    EACH (target, targets) {
        sha256_add_text(&hash, (*target)->name);
        sha256_add_text(&hash, target_tuning(*target)->name);
    }
    BuildKey key = {sha256_finish(hash)};
    sha256_add_text(&hash, "compilers");
    EACH (target, targets)
        toolchain_identify(compilation->arena, *target, &hash);
    key.entry = sha256_finish(hash);
    if (!has_compilers(compilation->arena, targets)) {
        Bytes published = cache_get(&compilation->cache, key.work);
        if (published.size == sizeof key.entry)
            memcpy(&key.entry, published.data, sizeof key.entry);
    }
    return key;
}

void publish_key(const Compilation *compilation, BuildKey key) {
    cache_put(&compilation->cache, key.work, (Bytes){key.entry.bytes, sizeof key.entry});
}

static Digest digest_of(Bytes bytes) {
    Sha256 hash = {0};
    sha256_add(&hash, bytes.data, bytes.size);
    return sha256_finish(hash);
}

/* SHA-256 is slow, so a large file's digest is remembered. The file's identity keeps a forged file
 * from passing for another, and its checksum shows the writes that leave no time stamp. */
static Digest file_digest(const Compilation *compilation, const SourceFile *file) {
    if (file->held.bytes.size < REMEMBERED_SIZE)
        return digest_of(file->held.bytes);
    Sha256 hash = {0};
    sha256_add_text(&hash, "file");
    sha256_add(&hash, &file->identity, sizeof file->identity);
    sha256_add(&hash, &file->checksum, sizeof file->checksum);
    Digest key = sha256_finish(hash), digest;
    Bytes remembered = cache_get(&compilation->cache, key);
    if (remembered.size == sizeof digest)
        return *(Digest *)memcpy(&digest, remembered.data, sizeof digest);
    digest = digest_of(file->held.bytes);
    source_file_check(compilation->arena, file);
    cache_put(&compilation->cache, key, (Bytes){digest.bytes, sizeof digest});
    return digest;
}

BuildKey model_key(const Compilation *compilation) {
    const Source *source = compilation->source;
    Sha256 hash = compilation->compiler->options.fingerprint;
    sha256_add_text(&hash, "model");
    sha256_add_text(&hash, source_digest);
    Map digests = {.arena = compilation->arena};
    EACH (file, source->files) {
        Digest *digest = NEW(compilation->arena, Digest, 1);
        *digest = file_digest(compilation, file);
        *map_slot(&digests, file->path, strlen(file->path)) = digest;
        sha256_add(&hash, digest, sizeof *digest);
    }
    /* A location may be a symbolic link, so the key records which contents each one leads to. */
    EACH (external, source->external) {
        sha256_add_text(&hash, external->location);
        sha256_add(&hash, map_get(&digests, external->path, strlen(external->path)),
                   sizeof(Digest));
    }
    return build_key(compilation, sha256_finish(hash), compilation_targets(compilation));
}

static void report_waiting(const void *compilation, Arena *scope) {
    report_progress(compilation, scope, "waiting for another process that compiles the same");
}

void claim_entry(const Compilation *compilation, Arena *scope, BuildKey key) {
    cache_claim(&compilation->cache, scope, key.entry, report_waiting, compilation);
}
