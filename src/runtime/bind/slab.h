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
} Slab;

/* Makes room for `bytes`, keeping the first `kept`. A failure changes nothing. */
MUST_CHECK Status slab_reserve(Slab *slab, int64_t bytes, int64_t kept);
/* Likewise, keeping nothing, for room that may stay mostly untouched and must then cost nothing. */
MUST_CHECK Status slab_reserve_sparse(Slab *slab, int64_t bytes);
void slab_release(Slab *slab);
/* Has it released when the arena is. */
void slab_release_with(Arena *arena, Slab *slab);
