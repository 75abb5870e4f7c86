/* Places buffers in one workspace, so that those whose lifetimes overlap do not. */
#pragma once

#include "base/arena.h"

typedef struct Placed {
    uint32_t first_step, last_step; /* both included */
    int64_t bytes;
    int64_t offset; /* the result, a multiple of 64 */

    /* The placer's own. */
    int64_t start, end; /* what it takes, with its padding; `end` is 0 until it is placed */
    LIST(struct Placed *) neighbours;
    bool stacked;
} Placed;

typedef struct {
    int count;
    Placed **by_time, **by_size, **scratch;
} BufferPlacer;

/* Lifetimes are fixed from here on. The buffers must stay where they are. */
BufferPlacer placer_create(Arena *arena, Placed *buffers, int count);

/* Sets every offset from the current byte sizes, none of which is negative. Returns the size of the
 * workspace, or -1 if that overflows. */
int64_t placer_place(const BufferPlacer *placer);
