/* Chooses which loop of a nest runs across the lanes of vectors. */
#pragma once

#include "model/target.h"
#include "planner/nest.h"

enum { NO_VECTOR_AXIS = -1 };

typedef struct {
    Nest *nest; /* reordered, so that the axis is the last parallel one or the last of all */
    int axis;
    int64_t cost; /* of an iteration of the original nest; see ingot_tiling */
} Vectorised;

Vectorised vectorise(Arena *arena, const Nest *nest, const Target *target);

/* Marks, by position, the expressions whose value changes along `axis`. */
const bool *find_varying(Arena *arena, const Nest *nest, int axis);
