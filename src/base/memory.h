/* Every heap allocation goes through here, so that tests can make any of them fail. */
#pragma once

#include "base/common.h"

enum { MEMORY_ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

/* Zeroed memory, or NULL. */
void *memory_alloc(size_t bytes);
/* Uninitialised memory aligned to MEMORY_ALIGNMENT, or NULL. */
void *memory_alloc_aligned(size_t bytes);
/* The same for what is filled at once and kept, such as weights: in huge pages where it can be. */
void *memory_alloc_large(size_t bytes);
void memory_free(void *memory);

/* For tests: lets `count` more allocations succeed and fails the next. Negative: fail none.
 * Returns what was left of the previous count. */
int64_t memory_fail_after(int64_t count);
