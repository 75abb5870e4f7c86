#include "runtime/region.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };
static const int64_t largest_region = INT64_C(1) << 46;

static bool allocate(int64_t capacity, Region *out) {
    bool huge = capacity >= HUGE_PAGE;
    uint8_t *memory = memory_alloc_aligned((size_t)capacity + SLACK_BYTES + (huge ? HUGE_PAGE : 0));
    if (!memory)
        return false;
    *out = (Region){memory, capacity, memory};
    if (huge) {
        out->data += -(uintptr_t)memory % HUGE_PAGE;
        madvise(out->data, (size_t)(capacity / HUGE_PAGE * HUGE_PAGE), MADV_HUGEPAGE);
    }
    return true;
}

Status region_reserve(Region *region, int64_t bytes, int64_t kept) {
    if (region->data && bytes <= region->capacity)
        return OK;
    /* Growing by half keeps a loop that appends linear, and untouched pages cost nothing. */
    int64_t generous = region->capacity + region->capacity / 2;
    Region grown;
    if (bytes > largest_region ||
        !((generous > bytes && allocate(generous, &grown)) || allocate(bytes, &grown)))
        return fail(INGOT_ERROR_MEMORY, "out of memory: cannot allocate %" PRId64 " bytes", bytes);
    if (kept > 0)
        memcpy(grown.data, region->data, (size_t)kept);
    region_release(region);
    *region = grown;
    return OK;
}

void region_release(Region *region) {
    memory_free(region->allocation);
    *region = (Region){0};
}

static void release(void *region) {
    region_release(region);
}

void region_release_with(Arena *arena, Region *region) {
    arena_defer(arena, release, region);
}
