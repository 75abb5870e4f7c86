#include "runtime/bind/slab.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

static const int64_t largest_slab = INT64_C(1) << 46;

/* Pages that are given back have to be faulted in again for the next large run, so the saving must
 * be large, both in bytes and beside what is kept. */
enum { SMALLEST_TRIM = 16 << 20, TRIM_RATIO = 8 };

static bool allocate(int64_t capacity, int advice, Slab *out) {
    bool huge = capacity >= HUGE_PAGE;
    uint8_t *memory = memory_alloc_aligned((size_t)capacity + SLACK_BYTES + (huge ? HUGE_PAGE : 0));
    if (!memory)
        return false;
    *out = (Slab){memory, capacity, memory};
    if (huge) {
        out->data += -(uintptr_t)memory % HUGE_PAGE;
        madvise(out->data, (size_t)(capacity / HUGE_PAGE * HUGE_PAGE), advice);
    }
    return true;
}

static Status grow(Slab *slab, int64_t bytes, int64_t kept, int advice) {
    /* Growing by half keeps a loop that appends linear, and untouched pages cost nothing. */
    int64_t generous = slab->capacity + slab->capacity / 2;
    Slab grown;
    if (bytes > largest_slab || !((generous > bytes && allocate(generous, advice, &grown)) ||
                                  allocate(bytes, advice, &grown)))
        return fail(INGOT_ERROR_MEMORY, "out of memory: cannot allocate %" PRId64 " bytes", bytes);
    if (kept > 0)
        memcpy(grown.data, slab->data, (size_t)kept);
    grown.used = slab->used;
    slab_release(slab);
    *slab = grown;
    return OK;
}

Status slab_reserve(Slab *slab, int64_t bytes, int64_t kept) {
    if (!slab->data || bytes > slab->capacity)
        TRY(grow(slab, bytes, kept, MADV_HUGEPAGE));
    slab_note_use(slab, bytes);
    return OK;
}

Status slab_reserve_sparse(Slab *slab, int64_t bytes) {
    return slab->data && bytes <= slab->capacity ? OK : grow(slab, bytes, 0, MADV_NOHUGEPAGE);
}

void slab_trim(Slab *slab) {
    int64_t resident = smaller(slab->resident, slab->capacity);
    if (resident - slab->used < SMALLEST_TRIM || resident / TRIM_RATIO < slab->used)
        return;
    /* A slab of this size starts at a huge page. */
    int64_t kept = round_up(slab->used, HUGE_PAGE), end = slab->capacity / HUGE_PAGE * HUGE_PAGE;
    madvise(slab->data + kept, (size_t)(end - kept), MADV_DONTNEED);
    slab->resident = 0;
}

void slab_release(Slab *slab) {
    memory_free(slab->allocation);
    *slab = (Slab){0};
}

static void release(void *slab) {
    slab_release(slab);
}

void slab_release_with(Arena *arena, Slab *slab) {
    arena_defer(arena, release, slab);
}
