#include "kernels/builtin/walk.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { COLUMNS, ROWS };

/* The width of a block that some operand crosses against its grain. */
enum { CROSSED_COLUMNS = 64 };

void walk_init(Walk *walk, const Operand *first) {
    assert(first->rank <= WALK_AXES);
    *walk = (Walk){.rank = first->rank, .elements = operand_elements(first)};
    for (int axis = 0; axis < first->rank; axis++)
        walk->axes[axis].length = first->shape[axis];
    walk_add(walk, first);
}

void walk_add(Walk *walk, const Operand *operand) {
    assert(walk->operands < WALK_OPERANDS && operand->rank == walk->rank);
    /* Strides that reach no element have not been checked, and may be anything. */
    if (walk->elements > 0 && operand_elements(operand) > 0)
        for (int axis = 0; axis < walk->rank; axis++)
            if (walk->axes[axis].length > 1)
                walk->axes[axis].step[walk->operands] =
                    operand->strides[axis] * dtype_size(operand->dtype);
    walk->operands++;
}

static void move_axis_inwards(Walk *walk, int from, int to) {
    WalkAxis axis = walk->axes[from];
    memmove(&walk->axes[to + 1], &walk->axes[to], (size_t)(from - to) * sizeof axis);
    walk->axes[to] = axis;
}

/* An axis along which the first operand does not move goes last. */
static uint64_t distance(const WalkAxis *axis, int operand) {
    return (uint64_t)llabs(axis->step[operand]) - 1;
}

static void sort_axes(Walk *walk) {
    for (int from = 1; from < walk->rank; from++) {
        int to = from;
        while (to > 0 && distance(&walk->axes[from], 0) <= distance(&walk->axes[to - 1], 0))
            to--;
        move_axis_inwards(walk, from, to);
    }
}

static bool continues(const WalkAxis *inner, const WalkAxis *outer) {
    for (int i = 0; i < WALK_OPERANDS; i++)
        if (outer->step[i] != inner->step[i] * inner->length)
            return false;
    return true;
}

static void merge_axes(Walk *walk) {
    int rank = 0;
    for (int i = 0; i < walk->rank; i++) {
        const WalkAxis *axis = &walk->axes[i];
        WalkAxis *inner = rank > 0 ? &walk->axes[rank - 1] : NULL;
        if (axis->length == 1)
            continue;
        if (inner && continues(inner, axis))
            inner->length = saturating_mul(inner->length, axis->length);
        else
            walk->axes[rank++] = *axis;
    }
    while (rank <= ROWS)
        walk->axes[rank++] = (WalkAxis){.length = 1};
    walk->rank = rank;
}

/* The axis along which some operand is closer packed than along the columns, or COLUMNS. */
static int crossing_axis(const Walk *walk) {
    for (int operand = 1; operand < walk->operands; operand++) {
        if (walk->axes[COLUMNS].step[operand] == 0)
            continue;
        int closest = COLUMNS;
        for (int axis = ROWS; axis < walk->rank; axis++)
            if (distance(&walk->axes[axis], operand) < distance(&walk->axes[closest], operand))
                closest = axis;
        if (closest != COLUMNS)
            return closest;
    }
    return COLUMNS;
}

static int64_t block_extent(const Walk *walk, int axis) {
    return axis == COLUMNS ? walk->block_columns : axis == ROWS ? walk->block_rows : 1;
}

static int64_t blocks_along(const Walk *walk, int axis) {
    return ceil_div(walk->axes[axis].length, block_extent(walk, axis));
}

void walk_plan(Walk *walk, int64_t block_elements) {
    if (walk->elements == 0)
        return;
    sort_axes(walk);
    merge_axes(walk);
    int64_t columns = smaller(walk->axes[COLUMNS].length, block_elements);
    int crossing = crossing_axis(walk);
    if (crossing != COLUMNS) {
        move_axis_inwards(walk, crossing, ROWS);
        columns =
            smaller(columns, larger(CROSSED_COLUMNS, block_elements / walk->axes[ROWS].length));
    }
    walk->block_columns = columns;
    walk->block_rows = smaller(walk->axes[ROWS].length, block_elements / columns);
    walk->blocks = 1;
    for (int axis = 0; axis < walk->rank; axis++)
        walk->blocks = saturating_mul(walk->blocks, blocks_along(walk, axis));
}

void walk_start(WalkCursor *cursor, const Walk *walk, void *const *data, int64_t begin,
                int64_t end) {
    cursor->walk = walk;
    cursor->left = smaller(end, walk->blocks) - begin;
    if (cursor->left <= 0)
        return;
    for (int i = 0; i < walk->operands; i++)
        cursor->origin[i] = data[i];
    cursor->pass = (Pass){0};
    memset(cursor->position, 0, sizeof cursor->position);
    for (int axis = 0; begin > 0; axis++) {
        int64_t blocks = blocks_along(walk, axis);
        cursor->position[axis] = begin % blocks * block_extent(walk, axis);
        begin /= blocks;
    }
}

bool walk_next(WalkCursor *cursor) {
    if (cursor->left-- <= 0)
        return false;
    const Walk *walk = cursor->walk;
    int64_t *position = cursor->position;
    Pass *pass = &cursor->pass;
    for (int i = 0; i < walk->operands; i++) {
        char *first = cursor->origin[i];
        for (int axis = 0; axis < walk->rank; axis++)
            first += position[axis] * walk->axes[axis].step[i];
        pass->operands[i] = (Grid){first, walk->axes[ROWS].step[i], walk->axes[COLUMNS].step[i]};
    }
    pass->columns = smaller(walk->block_columns, walk->axes[COLUMNS].length - position[COLUMNS]);
    pass->rows = smaller(walk->block_rows, walk->axes[ROWS].length - position[ROWS]);

    for (int axis = 0; axis < walk->rank; axis++) {
        position[axis] += block_extent(walk, axis);
        if (position[axis] < walk->axes[axis].length)
            break;
        position[axis] = 0;
    }
    return true;
}
