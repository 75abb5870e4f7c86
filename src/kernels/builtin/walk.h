/* Visits the elements of strided operands of one shape, a two-dimensional block at a time.
 * Axes are merged where all operands allow and ordered for locality. Each block is a work item,
 * and their edges depend on shapes and strides alone. */
#pragma once

#include "kernels/builtin/operands.h"
#include "kernels/interpreter/block.h"

enum { WALK_OPERANDS = 4, WALK_AXES = INGOT_MAX_RANK };

typedef struct {
    int64_t length;
    int64_t step[WALK_OPERANDS]; /* in bytes */
} WalkAxis;

typedef struct {
    WalkAxis axes[WALK_AXES]; /* once planned: the columns, the rows, then the rest outwards */
    int rank, operands;
    int64_t block_columns, block_rows;
    int64_t elements, blocks;
} Walk;

/* The first operand gives the shape, and its memory is visited in order. */
void walk_init(Walk *walk, const Operand *first);
/* Only the strides and the type of further operands are read. */
void walk_add(Walk *walk, const Operand *operand);
/* Cuts the walk into blocks of at most `block_elements`. */
void walk_plan(Walk *walk, int64_t block_elements);

typedef struct {
    Pass pass; /* its operands are in the order of the walk's */
    const Walk *walk;
    char *origin[WALK_OPERANDS];
    int64_t position[WALK_AXES]; /* of the next block's first element */
    int64_t left;
} WalkCursor;

/* Starts before block `begin`. `data` has the address of each operand. */
void walk_start(WalkCursor *cursor, const Walk *walk, void *const *data, int64_t begin,
                int64_t end);
/* Sets cursor->pass, or returns false after the last one. */
bool walk_next(WalkCursor *cursor);
