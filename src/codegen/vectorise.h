/* Chooses which loop of a nest runs across the lanes of vectors. */
#pragma once

#include "planner/nest.h"
#include "target/target.h"

enum { NO_AXIS = -1 };

typedef struct {
    Nest *nest; /* reordered, so that only reduced axes or the tile axis follow `axis` */
    int axis;
    /* If set, the last axis. Loads that are contiguous along it are transposed in square tiles. */
    int tile_axis;
    int64_t cost; /* of an iteration of the original nest; see ingot_tiling */
} Vectorised;

Vectorised vectorise(Arena *arena, const Nest *nest, const Target *target);

bool loads_by_tiles(const Expr *expr, int vector_axis, int tile_axis);
/* Whether the last loop is short enough to write out if it stays scalar. */
bool is_unrolled(const Nest *nest);

/* Marks, by position, the expressions whose value changes along `axis`. */
const bool *find_varying(Arena *arena, const Nest *nest, int axis);
