/* The second half of fusion: joining nests that follow each other into regions.
 *
 * Nests whose loops match become one nest. Nests that agree on leading axes share a loop over
 * those rows, so that a norm or a softmax makes its several passes over a row while that is in
 * cache. Only neighbours in the order of execution join, so a region is always convex. */
#pragma once

#include "planner/nest.h"

typedef struct Region {
    Dim rows;
    LIST(Nest *) nests;
    /* What only this region touches, and each row only its own part of. One row's worth exists. */
    LIST(Storage *) row_locals;
} Region;

/* Its position among the row locals, or -1. `region` may be NULL. */
int find_row_local(const Region *region, const Storage *storage);

/* Replaces all nest tasks by region tasks. */
void form_regions(Schedule *schedule);

/* Fails with an internal error if a nest or a region breaks a rule. */
void verify_nests(const Schedule *schedule);

/* One nest that does the work of both, or NULL if their loops or dependences forbid it or it would
 * save no memory traffic. On success, tensors that the two alone used are gone. */
Nest *merge_nests(Arena *arena, const Nest *first, const Nest *second);

/* Whether one nest overwrites a result of control flow that the other touches. */
bool nests_conflict(const Nest *a, const Nest *b);
