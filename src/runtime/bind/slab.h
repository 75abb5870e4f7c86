/* A block of memory that grows on demand, and can give back the pages that it no longer needs. */
#pragma once

#include "base/arena.h"

/* Kernels may read this far past the end of any memory that the runtime provides. */
enum { SLACK_BYTES = 64 };

/* Starts zeroed. */
typedef struct {
    uint8_t *data; /* aligned to 64 bytes */
    int64_t capacity;
    void *allocation;
    int64_t used;     /* the most bytes that the current run has needed */
    int64_t resident; /* the most that an earlier run has, since pages were last given back */
} Slab;

/* Makes room for `bytes`, keeping the first `kept`. A failure changes nothing. */
MUST_CHECK Status slab_reserve(Slab *slab, int64_t bytes, int64_t kept);
/* Likewise, keeping nothing, for room that may stay mostly untouched and must then cost nothing. */
MUST_CHECK Status slab_reserve_sparse(Slab *slab, int64_t bytes);
void slab_release(Slab *slab);
/* Has it released when the arena is. */
void slab_release_with(Arena *arena, Slab *slab);

/* slab_reserve does this too. */
static inline void slab_note_use(Slab *slab, int64_t bytes) {
    slab->used = larger(slab->used, bytes);
}

static inline void slab_begin_run(Slab *slab) {
    slab->resident = larger(slab->resident, slab->used);
    slab->used = 0;
}

/* If the run has needed far less than an earlier one, gives the other pages back to the system.
 * The slab stays where it is, so nothing has to be bound again. */
void slab_trim(Slab *slab);
