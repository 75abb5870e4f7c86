#include "compiler/cache.h"
#include "cli/cli.h"
#include "cli/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static void manage_cache(Invocation *call) {
    Arena *arena = call->arena;
    const char *action = call->operands.count ? call->operands.items[0] : "show";
    bool clear = strcmp(action, "clear") == 0;
    if (strcmp(action, "clear") != 0 && strcmp(action, "show") != 0)
        usage_error(call, "the cache cannot '%s'; write show or clear", action);
    Cache cache = cache_open(arena);
    if (!cache.folder) {
        printf("The cache is off: %s\n", plain(arena, cache.why_off));
        return;
    }
    CacheUsage usage = cache_trim(&cache, clear ? 0 : INT64_MAX);
    if (clear && usage.files)
        arena_fail(arena, INGOT_ERROR_IO, "cannot remove %" PRId64 " files from '%s'", usage.files,
                   cache.folder);
    printf("folder  %s\nfiles   %" PRId64 "\nsize    %s, of at most %s\n",
           plain(arena, cache.folder), usage.files, bytes_text(arena, usage.bytes),
           bytes_text(arena, cache.limit));
}

const Command cache_command = {
    "cache",
    "[show | clear]",
    0,
    1,
    .summary = "Show or clear the cache of compiled code",
    .examples = "ingot cache\n"
                "ingot cache clear\n"
                "INGOT_CACHE_DIR=/data/cache INGOT_CACHE_MB=500 ingot cache\n",
    .flags = (const Flag[]){{0}},
    .run = manage_cache,
};
