/* Visits the elements of strided operands of one shape, a two-dimensional panel at a time.
 * Axes are merged where all operands allow and ordered for locality. Each panel is a work item,
 * and their edges depend on shapes and strides alone. */
#pragma once

#include "kernels/builtin/operands.h"

enum { WALK_OPERANDS = 4, WALK_AXES = INGOT_MAX_RANK };

typedef struct {
    int64_t length;
    int64_t step[WALK_OPERANDS]; /* in bytes */
} WalkAxis;

typedef struct {
    WalkAxis axes[WALK_AXES]; /* once planned: the columns, the rows, then the rest outwards */
    int rank, operands;
    int64_t panel_columns, panel_rows;
    int64_t elements, panels;
} Walk;

/* Elements need not be aligned. */
typedef struct {
    char *data[WALK_OPERANDS];
    WalkAxis columns, rows;
} Panel;

typedef void PanelFunction(const Panel *panel);

/* The first operand gives the shape, and its memory is visited in order. */
void walk_init(Walk *walk, const Operand *first);
/* Only the strides and the type of further operands are read. */
void walk_add(Walk *walk, const Operand *operand);
/* Cuts the walk into panels of at most `panel_elements`. */
void walk_plan(Walk *walk, int64_t panel_elements);

typedef struct {
    Panel panel;
    const Walk *walk;
    char *origin[WALK_OPERANDS];
    int64_t position[WALK_AXES]; /* of the next panel's first element */
    int64_t left;
} WalkCursor;

/* Starts before panel `begin`. `data` has the address of each operand. */
void walk_start(WalkCursor *cursor, const Walk *walk, void *const *data, int64_t begin,
                int64_t end);
/* Sets cursor->panel, or returns false after the last one. */
bool walk_next(WalkCursor *cursor);

static inline char *panel_row(const Panel *panel, int operand, int64_t row) {
    return panel->data[operand] + row * panel->rows.step[operand];
}

static inline char *panel_at(const Panel *panel, int operand, int64_t row, int64_t column) {
    return panel_row(panel, operand, row) + column * panel->columns.step[operand];
}

/* With its sides exchanged, if the columns are too few to pay for a loop. */
static inline Panel panel_oriented(const Panel *panel) {
    Panel oriented = *panel;
    if (panel->columns.length < 4 && panel->rows.length > panel->columns.length) {
        oriented.columns = panel->rows;
        oriented.rows = panel->columns;
    }
    return oriented;
}
