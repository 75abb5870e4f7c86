/* The first half of fusion: deciding which values get memory. Every other value is computed
 * inside the loops of whatever uses it. */
#pragma once

#include "planner/abilities.h"

typedef enum {
    RESIDES_NOWHERE,   /* unused, computed by its users, or a view of memory */
    RESIDES_IN_MEMORY, /* computed by a task at its place in the graph */
    RESIDES_IN_FILE,   /* computed while compiling */
} Residence;

typedef struct {
    Residence residence;
    /* Its layout if it is given memory or, for a view, if its source is. No strides for a view
     * that would need a copy. */
    Strided layout;
    /* If set, its memory is its place in this concatenation, which then need not copy it. */
    const Node *concat;
    Dim concat_start;
} Placement;

/* Indexed by value id. */
const Placement *place_values(Arena *arena, const Module *module, const BackEnd *back_end);
