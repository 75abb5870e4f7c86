/* Lets a loop change a carried tensor where it lies, so that an iteration takes time in proportion
 * to what it changes. An update is a concatenation that starts with the tensor or with its first
 * rows, a scatter into it, or an If or inner loop that only makes such updates. */
#pragma once

#include "planner/scheduler.h"

/* The plan for one result of a node. */
typedef struct Update {
    Storage *cell;
    bool overwrites; /* the loop does more to the cell than append */
} Update;

/* If a body makes `next` from its input `current` by updates alone, plans them all in `cell`. */
void plan_updates(Scheduler *s, const Value *current, const Value *next, Storage *cell);

/* Comes before node `position` of a graph is scheduled. If that overwrites a cell, it first copies
 * the values that are still to be read from there. */
void prepare_updates(Scheduler *s, const Graph *graph, int position);
