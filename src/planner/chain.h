/* A chain: neighbouring tasks that treat the same rows independently, and can so run on a few of
 * them at a time. */
#pragma once

#include "planner/task.h"

/* One load, store or operand of a member. */
typedef struct {
    Storage *storage;
    int member;
    bool writes;
    Dim step;      /* in elements, from one row to the next; 0 if all rows share the tensor */
    Dim row_bytes; /* how much of it one row takes */
    bool own_row;  /* whether row i stays within [i * step, (i + 1) * step) */
} RowAccess;

typedef struct Chain {
    Arena *arena;
    Dim rows;
    /* The rows that a region or product is given: those of the slice in hand. */
    Dim slice;
    Dim slice_rows; /* of every slice but the tail */
    LIST(Task) members;
    LIST(RowAccess) accesses;
} Chain;

/* Adds a copy of the task that is cut along the chain's rows, and its accesses. If the task has no
 * such rows, returns false, and the chain is of no further use. */
bool chain_add(Chain *chain, const Task *task);

/* Adds the row counts that the task might be cut along, the finest first. */
void propose_chain_rows(Arena *arena, const Task *task, Dims *candidates);

static inline int launch_operand_count(const Launch *launch) {
    return launch->inputs.count + launch->outputs.count;
}

/* Counts the inputs, then the outputs. */
static inline View *launch_operand(const Launch *launch, int index) {
    return index < launch->inputs.count ? &launch->inputs.items[index]
                                        : &launch->outputs.items[index - launch->inputs.count];
}
