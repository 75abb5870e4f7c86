/* Chooses which loop of a nest runs across the lanes of vectors. */
#pragma once

#include "planner/region.h"
#include "target/target.h"

enum { NO_AXIS = -1, CACHE_LINE = 64, GROUP = 4 /* vectors that some loops take side by side */ };

typedef struct {
    Nest *nest; /* reordered, so that only reduced, repeating and tile axes follow `axis` */
    int axis;
    /* If set, the last axis. What is contiguous along it is loaded and stored in square tiles,
     * which are transposed. */
    int tile_axis;
    /* If set, the axis before `axis`. Its rows gather at the same indices, so a few of them are
     * taken at each vector, and what follows from the indices is worked out once. */
    int sharing_axis;
    int64_t cost; /* of an iteration of the original nest; see ingot_tiling */
} Vectorised;

Vectorised vectorise(Arena *arena, const Nest *nest, const Target *target);
/* With the lanes along this axis, whatever that costs. */
Vectorised vectorise_along(Arena *arena, const Nest *nest, int axis, int lanes);

/* A region's nests, for the sizes at which `condition` holds. */
typedef struct {
    Dim condition;
    Vectorised *nests;
} Version;
typedef LIST(Version) Versions;

/* short_axes.c: what replaces the usual nests where the axis of their lanes turns out short. The
 * lanes of several nests then run along the region's rows, in its row locals too. The first whose
 * condition holds is taken. That of the last, and of no other, is a constant: 1. */
Versions versions_for_short_axes(Arena *arena, const Region *region, Vectorised *usual,
                                 const Target *target);

/* What the nest does an element at a time, in a user's words, or NULL. */
const char *scalar_work(Arena *arena, Vectorised vectorised, int lanes);

/* The rules that the costs and the lowering share. */

bool has_vector_form(const Expr *expr);
/* The type that a cast passes through without changing its result, or INGOT_UNDEFINED. */
DType cast_goes_through(DType from, DType to, bool vectors);
/* Reductions take rows that are shorter than this by tiles. In a region's row one fold waits for
 * another, so there it pays for longer. */
static inline int64_t short_row(const Nest *nest, int axis, int lanes) {
    return axis < nest->row_axes ? 3 * lanes : lanes;
}
/* Whether it is 0 or 1. Which, a broadcast may show only while running. */
bool is_dense(Dim stride);
/* Whether lanes this far apart are picked out of whole vectors. */
bool is_interleaved(DType dtype, Dim stride, int lanes);
bool loads_by_tiles(const Expr *expr, int vector_axis, int tile_axis, int lanes);
bool stores_by_tiles(const Nest *nest, const Store *store, int vector_axis, int tile_axis,
                     int lanes);
/* Whether its tile is a few columns with no gap between the rows, as a pixel's colours are. */
bool stores_interleaved(const Nest *nest, const Store *store, int vector_axis, int tile_axis,
                        int lanes);
/* Whether all lanes of a gather pick from one contiguous row. */
bool gathers_from_a_row(const Expr *load, int vector_axis);
/* Whether all that changes along the axis is loaded and stored in order, and computed in vectors.
 */
bool is_dense_along(const Nest *nest, int axis);
/* Whether all that changes along the last axis is bytes in order, on which no operation needs wider
 * lanes. */
bool is_bytewise(Arena *arena, const Nest *nest);
/* Whether it reduces down columns that are wide enough for groups, which then share its scalar work
 * and read whole runs of memory. */
bool reduces_in_groups(const Nest *nest, int axis, int tile_axis, int lanes);
/* Whether the last loop is short enough to write out if it stays scalar. */
bool is_unrolled(const Nest *nest);
