#include "base/memory.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

static _Atomic int64_t allocations_until_failure = -1;

static bool must_fail(void) {
    return atomic_load_explicit(&allocations_until_failure, memory_order_relaxed) >= 0 &&
           atomic_fetch_sub(&allocations_until_failure, 1) == 0;
}

int64_t memory_fail_after(int64_t count) {
    return atomic_exchange(&allocations_until_failure, count);
}

void *memory_alloc(size_t bytes) {
    return must_fail() ? NULL : calloc(1, bytes ? bytes : 1);
}

void *memory_alloc_aligned(size_t bytes) {
    void *memory = NULL;
    if (must_fail() || posix_memalign(&memory, MEMORY_ALIGNMENT, bytes ? bytes : 1) != 0)
        return NULL;
    return memory;
}

void *memory_alloc_large(size_t bytes) {
    if (bytes < HUGE_PAGE)
        return memory_alloc_aligned(bytes);
    void *memory = NULL;
    if (must_fail() || posix_memalign(&memory, HUGE_PAGE, bytes) != 0)
        return NULL;
    madvise(memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void memory_free(void *memory) {
    free(memory);
}
