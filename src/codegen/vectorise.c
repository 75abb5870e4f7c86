#include "codegen/vectorise.h"

#include "codegen/spelling.h"

/* Costs, in vector instructions. */
enum {
    FOLD_COST = 12,
    LOOP_COST = 2,
    PART_COST = 2,
    CONVERTING_MOVE_COST = 4,
    TRANSPOSING_COST = 6
};
enum { MAX_UNROLLED_EXTENT = 4, MAX_UNROLLED_COST = 32 };

const bool *find_varying(Arena *arena, const Nest *nest, int axis) {
    bool *varying = NEW(arena, bool, nest->exprs.count);
    for (int i = 0; axis != NO_AXIS && i < nest->exprs.count; i++) {
        const Expr *expr = nest->exprs.items[i];
        varying[i] = expr->at.strides && !dim_is(expr->at.strides[axis], 0);
        for (int j = 0; j < expr->operand_count; j++)
            varying[i] |= varying[expr->operands[j]->position];
    }
    return varying;
}

/* A symbolic stride that cannot exceed 1 belongs to a broadcast. */
static int64_t move_cost(DType dtype, Dim stride, int64_t lanes) {
    if (dtype == INGOT_FLOAT && dim_lowest(stride) >= 0 && dim_highest(stride) <= 1)
        return 1;
    return dim_is(stride, 1) ? CONVERTING_MOVE_COST : 2 * lanes;
}

bool loads_by_tiles(const Expr *expr, int vector_axis, int tile_axis) {
    return tile_axis != NO_AXIS && expr->kind == E_LOAD && expr->dtype == INGOT_FLOAT &&
           !expr->operand_count && dim_is(expr->at.strides[tile_axis], 1) &&
           dim_highest(expr->at.strides[vector_axis]) > 1;
}

/* An axis along which some load is contiguous although it is not along `axis`. */
static int find_tile_axis(const Nest *nest, int axis, int lanes) {
    if (nest_parallel_axes(nest) < nest->axis_count)
        return NO_AXIS;
    for (int other = nest->row_axes; other < nest->axis_count; other++)
        EACH (expr, nest->exprs)
            if (dim_highest(nest->axes[other].extent) >= lanes / 2 &&
                loads_by_tiles(*expr, axis, other))
                return other;
    return NO_AXIS;
}

static int64_t vector_cost(const Expr *expr, const bool *varying, int axis, int64_t lanes) {
    bool gathers = expr->operand_count && varying[expr->operands[0]->position];
    if (expr->kind == E_PRODUCT || (expr->kind == E_LOAD && !gathers))
        return move_cost(expr->dtype, expr->at.strides[axis], lanes);
    if (expr->kind == E_PRIMITIVE &&
        (expr->node->primitive == P_EXPRESSION || vector_pattern(expr)))
        return expr_cost(expr);
    return lanes * (expr_cost(expr) + 1);
}

/* The cost of an iteration of the original nest, or a negative number if the axis cannot serve. */
static double cost_along(Arena *arena, const Nest *nest, int axis, int target_lanes) {
    int64_t extent = larger(dim_estimate(nest->axes[axis].extent), 1);
    int64_t lanes = smaller(extent, target_lanes);
    const bool *varying = find_varying(arena, nest, axis);
    int tile_axis = find_tile_axis(nest, axis, target_lanes);
    int64_t per_vector = LOOP_COST + (extent < target_lanes ? PART_COST : 0);
    int64_t per_loop = 0;
    EACH (expr, nest->exprs)
        if (varying[(*expr)->position])
            per_vector += loads_by_tiles(*expr, axis, tile_axis)
                              ? TRANSPOSING_COST
                              : vector_cost(*expr, varying, axis, lanes);
    EACH (store, nest->stores) {
        if (store->reduces && store->value->dtype != INGOT_FLOAT)
            return -1;
        if (store->reduces && nest->axes[axis].reduced)
            per_loop += FOLD_COST;
        else
            per_vector += move_cost(store->value->dtype, store->at.strides[axis], lanes);
    }
    return ((double)ceil_div(extent, target_lanes) * (double)per_vector + (double)per_loop) /
           (double)extent;
}

bool is_unrolled(const Nest *nest) {
    return nest->axis_count > nest->row_axes && nest_cost(nest) <= MAX_UNROLLED_COST &&
           dim_is_static(nest->axes[nest->axis_count - 1].extent) &&
           nest->axes[nest->axis_count - 1].extent.constant <= MAX_UNROLLED_EXTENT;
}

/* Moves `first`, and then `second` if there is one, behind the other parallel axes. */
static void move_inward(Arena *arena, Nest *nest, int first, int second) {
    int order[MAX_AXES];
    int count = 0;
    int parallel = nest_parallel_axes(nest);
    for (int axis = 0; axis < parallel; axis++)
        if (axis != first && axis != second)
            order[count++] = axis;
    order[count++] = first;
    if (second != NO_AXIS)
        order[count++] = second;
    for (; count < nest->axis_count; count++)
        order[count] = count;
    nest_reorder(arena, nest, order, count);
}

Vectorised vectorise(Arena *arena, const Nest *nest, const Target *target) {
    int parallel = nest_parallel_axes(nest);
    int best = NO_AXIS;
    double least = (double)(nest_cost(nest) + (is_unrolled(nest) ? -1 : LOOP_COST));
    for (int axis = nest->axis_count - 1; axis >= nest->row_axes; axis--) {
        if (axis >= parallel && axis < nest->axis_count - 1)
            continue;
        double cost = cost_along(arena, nest, axis, target->lanes);
        if (cost >= 0 && cost < least) {
            least = cost;
            best = axis;
        }
    }
    /* An instruction takes about as long as a vector of multiply-adds. */
    Vectorised result = {nest_copy(arena, nest), best, NO_AXIS,
                         (int64_t)(least * target->lanes) + 1};
    if (best == NO_AXIS || best >= parallel)
        return result;
    int tile_axis = find_tile_axis(nest, best, target->lanes);
    move_inward(arena, result.nest, best, tile_axis);
    result.axis = parallel - (tile_axis == NO_AXIS ? 1 : 2);
    result.tile_axis = tile_axis == NO_AXIS ? NO_AXIS : parallel - 1;
    return result;
}
