/* Memory that only grows. */
#pragma once

#include "base/arena.h"

/* Kernels may read this far past the end of any memory that the runtime provides. */
enum { SLACK_BYTES = 64 };

/* Starts zeroed. */
typedef struct {
    uint8_t *data; /* aligned to 64 bytes */
    int64_t capacity;
    void *allocation;
} Region;

/* Makes room for `bytes`, keeping the first `kept`. A failure changes nothing. */
MUST_CHECK Status region_reserve(Region *region, int64_t bytes, int64_t kept);
void region_release(Region *region);
/* Has it released when the arena is. */
void region_release_with(Arena *arena, Region *region);
