#include "planner/nest.h"

#include "ir/custom.h"

#include <string.h>

bool affine_same(const Nest *nest, Affine a, Affine b) {
    for (int axis = 0; axis < nest->axis_count; axis++)
        if (!dim_same(a.strides[axis], b.strides[axis]))
            return false;
    return dim_same(a.offset, b.offset);
}

bool affine_steps_by_row(const Nest *nest, Affine at, Dim step) {
    for (int axis = nest->row_axes - 1; axis >= 0; axis--) {
        if (!dim_same(at.strides[axis], step))
            return false;
        step = dim_mul(step, nest->axes[axis].extent);
    }
    return true;
}

Dim nest_extent(const Nest *nest, int from, int to) {
    Dim extent = dim_of(1);
    for (int axis = from; axis < to; axis++)
        extent = dim_mul(extent, nest->axes[axis].extent);
    return extent;
}

int nest_parallel_axes(const Nest *nest) {
    int count = 0;
    while (count < nest->axis_count && !nest->axes[count].reduced)
        count++;
    return count;
}

int64_t expr_cost(const Expr *expr) {
    if (expr->kind == E_PRIMITIVE && expr->node->primitive == P_SCALAR)
        return scalar_ops[expr->node->op].cost;
    if (expr->kind == E_PRIMITIVE && expr->node->primitive == P_EXPRESSION)
        return operator_cost(expr->node->call.custom->instance->op);
    return expr->kind == E_LITERAL ? 0 : 1;
}

int64_t nest_cost(const Nest *nest) {
    int64_t cost = 2 * (int64_t)nest->stores.count;
    EACH (expr, nest->exprs)
        cost += expr_cost(*expr);
    return cost;
}

Dim nest_flops(const Nest *nest) {
    int64_t operations = 0;
    EACH (expr, nest->exprs)
        operations += (*expr)->kind == E_PRIMITIVE;
    EACH (store, nest->stores)
        operations += store->reduces;
    return dim_mul(nest_extent(nest, 0, nest->axis_count), dim_of(operations));
}

/* A new axis, whose step is `scale` steps of an old one. */
typedef struct {
    int from;
    Dim scale, extent;
} AxisSource;

static void remap_affine(Arena *arena, Affine *affine, const AxisSource *sources, int count) {
    if (!affine->strides)
        return;
    Dim *strides = NEW(arena, Dim, count);
    for (int i = 0; i < count; i++)
        strides[i] = dim_mul(affine->strides[sources[i].from], sources[i].scale);
    affine->strides = strides;
}

static void remap(Arena *arena, Nest *nest, const AxisSource *sources, int count) {
    EACH (expr, nest->exprs)
        remap_affine(arena, &(*expr)->at, sources, count);
    EACH (store, nest->stores)
        remap_affine(arena, &store->at, sources, count);
    Axis axes[MAX_AXES];
    for (int i = 0; i < count; i++)
        axes[i] = (Axis){sources[i].extent, nest->axes[sources[i].from].reduced};
    memcpy(nest->axes, axes, (size_t)count * sizeof *axes);
    nest->axis_count = count;
}

static AxisSource unchanged(const Nest *nest, int axis) {
    return (AxisSource){axis, dim_of(1), nest->axes[axis].extent};
}

void nest_reorder(Arena *arena, Nest *nest, const int *order, int count) {
    AxisSource sources[MAX_AXES];
    for (int i = 0; i < count; i++)
        sources[i] = unchanged(nest, order[i]);
    remap(arena, nest, sources, count);
}

bool nest_split(Arena *arena, Nest *nest, int axis, Dim inner) {
    Dim outer;
    if (nest->axis_count == MAX_AXES || !dim_divide_exactly(nest->axes[axis].extent, inner, &outer))
        return false;
    AxisSource sources[MAX_AXES];
    int count = 0;
    for (int old = 0; old < nest->axis_count; old++) {
        if (old == axis)
            sources[count++] = (AxisSource){old, inner, outer};
        sources[count++] = old == axis ? (AxisSource){old, dim_of(1), inner} : unchanged(nest, old);
    }
    remap(arena, nest, sources, count);
    return true;
}

static bool continues(Affine at, int outer, int inner, Dim inner_extent) {
    return !at.strides || dim_same(at.strides[outer], dim_mul(at.strides[inner], inner_extent));
}

static bool can_merge(const Nest *nest, int outer, int inner) {
    if (nest->axes[outer].reduced != nest->axes[inner].reduced ||
        (outer < nest->row_axes) != (inner < nest->row_axes))
        return false;
    Dim extent = nest->axes[inner].extent;
    EACH (expr, nest->exprs)
        if (!continues((*expr)->at, outer, inner, extent))
            return false;
    EACH (store, nest->stores)
        if (!continues(store->at, outer, inner, extent))
            return false;
    return true;
}

void nest_simplify(Arena *arena, Nest *nest) {
    AxisSource sources[MAX_AXES];
    int count = 0;
    int row_axes = 0;
    for (int reduced = 0; reduced < 2; reduced++) {
        for (int axis = 0; axis < nest->axis_count; axis++) {
            AxisSource source = unchanged(nest, axis);
            if (nest->axes[axis].reduced != reduced || dim_is(source.extent, 1))
                continue;
            if (count && can_merge(nest, sources[count - 1].from, axis))
                source.extent = dim_mul(source.extent, sources[--count].extent);
            sources[count++] = source;
            row_axes = axis < nest->row_axes ? count : row_axes;
        }
    }
    remap(arena, nest, sources, count);
    nest->row_axes = row_axes;
}

bool nest_cut_rows(Arena *arena, Nest *nest, Dim rows) {
    int axis = 0;
    for (; !dim_is(rows, 1); axis++) {
        if (axis == nest_parallel_axes(nest))
            return false;
        Dim extent = nest->axes[axis].extent;
        Dim quotient;
        if (dim_divide_exactly(rows, extent, &quotient))
            rows = quotient;
        else if (dim_divide_exactly(extent, rows, &quotient) &&
                 nest_split(arena, nest, axis, quotient))
            rows = dim_of(1);
        else
            return false;
    }
    nest->row_axes = axis;
    return true;
}

Nest *nest_copy(Arena *arena, const Nest *nest) {
    Nest *copy = COPY(arena, Nest, nest, 1);
    Expr **exprs = NEW(arena, Expr *, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        exprs[i] = COPY(arena, Expr, nest->exprs.items[i], 1);
        for (int j = 0; j < exprs[i]->operand_count; j++)
            exprs[i]->operands[j] = exprs[exprs[i]->operands[j]->position];
    }
    copy->exprs.items = exprs;
    copy->exprs.capacity = copy->exprs.count;
    copy->stores.items = COPY(arena, Store, nest->stores.items, nest->stores.count);
    copy->stores.capacity = copy->stores.count;
    EACH (store, copy->stores)
        store->value = exprs[store->value->position];
    copy->sources.capacity = copy->sources.count;
    return copy;
}

static void keep_strides(Arena *arena, const Nest *nest, Affine *at) {
    if (at->strides)
        at->strides = COPY(arena, Dim, at->strides, nest->axis_count);
}

Nest *nest_keep(Arena *arena, const Nest *nest, Arena *trial) {
    Nest *kept = nest ? nest_copy(arena, nest) : NULL;
    if (kept) {
        EACH (expr, kept->exprs)
            keep_strides(arena, kept, &(*expr)->at);
        EACH (store, kept->stores)
            keep_strides(arena, kept, &store->at);
        MOVE_LIST(arena, kept->sources);
    }
    arena_release(trial);
    return kept;
}
