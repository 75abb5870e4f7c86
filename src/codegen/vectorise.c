#include "codegen/vectorise.h"

#include "codegen/vector_ir.h"

/* Costs, in vector instructions. */
enum {
    FOLD_COST = 12, /* of float32; other types are folded a lane at a time */
    LOOP_COST = 2,
    PART_COST = 2,
    CONVERTING_MOVE_COST = 2,
    TRANSPOSING_COST = 6,
    LANE_MOVE_COST = 2,
};
enum { MAX_UNROLLED_EXTENT = 4, MAX_UNROLLED_COST = 32 };

/* Marks, by position, the expressions whose value changes along `axis`. */
static const bool *find_varying(Arena *arena, const Nest *nest, int axis) {
    bool *varying = NEW(arena, bool, nest->exprs.count);
    for (int i = 0; axis != NO_AXIS && i < nest->exprs.count; i++) {
        const Expr *expr = nest->exprs.items[i];
        varying[i] = expr->at.strides && !dim_is(expr->at.strides[axis], 0);
        for (int j = 0; j < expr->operand_count; j++)
            varying[i] |= varying[expr->operands[j]->position];
    }
    return varying;
}

DType cast_goes_through(DType from, DType to, bool vectors) {
    if (dtype_is_half(from) || dtype_is_half(to))
        return from == INGOT_FLOAT || to == INGOT_FLOAT ? INGOT_UNDEFINED : INGOT_FLOAT;
    if (!vectors || from == INGOT_BOOL || to == INGOT_BOOL || has_vector_conversion(from, to))
        return INGOT_UNDEFINED;
    if (dtype_is_integer(from) && dtype_is_integer(to))
        return from == INGOT_INT64 ? INGOT_INT32 : INGOT_INT64;
    if (from == INGOT_UINT32)
        return INGOT_INT64;
    return from == INGOT_FLOAT ? INGOT_DOUBLE : INGOT_UNDEFINED;
}

static bool has_vector_cast(DType from, DType to) {
    DType via = from == to ? INGOT_UNDEFINED : cast_goes_through(from, to, true);
    if (via != INGOT_UNDEFINED)
        return has_vector_cast(from, via) && has_vector_cast(via, to);
    return from == to || from == INGOT_BOOL || to == INGOT_BOOL || has_vector_conversion(from, to);
}

bool has_vector_form(const Expr *expr) {
    if (expr->kind != E_PRIMITIVE)
        return true;
    DType operand = expr->operands[0]->dtype;
    if (expr->node->primitive == P_CAST)
        return has_vector_cast(operand, expr->dtype);
    return expr->node->primitive != P_SCALAR || has_vector_operation(expr->node->op, operand);
}

bool is_interleaved(DType dtype, Dim stride, int lanes) {
    return !is_wide(dtype) && dim_is_static(stride) && stride.constant > 1 &&
           stride.constant <= lanes / 2;
}

/* A symbolic stride that cannot exceed 1 belongs to a broadcast. */
static bool is_dense(Dim stride) {
    return dim_lowest(stride) >= 0 && dim_highest(stride) <= 1;
}

bool loads_by_tiles(const Expr *expr, int vector_axis, int tile_axis, int lanes) {
    return tile_axis != NO_AXIS && expr->kind == E_LOAD && !is_wide(expr->dtype) &&
           !expr->operand_count && dim_is(expr->at.strides[tile_axis], 1) &&
           dim_highest(expr->at.strides[vector_axis]) > 1 &&
           !is_interleaved(expr->dtype, expr->at.strides[vector_axis], lanes);
}

bool is_dense_along(const Nest *nest, int axis) {
    EACH (each, nest->exprs) {
        const Expr *expr = *each;
        if (!has_vector_form(expr) || expr->kind == E_WRAP_INDEX ||
            (expr->kind == E_LOAD && !is_dense(expr->at.strides[axis])))
            return false;
    }
    EACH (store, nest->stores)
        if (!is_dense(store->at.strides[axis]))
            return false;
    return true;
}

/* An axis along which some load is contiguous although it is not along `axis`. In a reduction that
 * can only be the last, and it pays only for rows that are shorter than a vector. */
static int find_tile_axis(const Nest *nest, int axis, int lanes) {
    int last = nest->axis_count - 1;
    bool reduces = nest->axes[last].reduced;
    if (reduces && (axis == last || dim_highest(nest->axes[last].extent) >= lanes))
        return NO_AXIS;
    for (int other = reduces ? last : nest->row_axes; other <= last; other++)
        EACH (expr, nest->exprs)
            if (dim_highest(nest->axes[other].extent) >= lanes / 2 &&
                loads_by_tiles(*expr, axis, other, lanes))
                return other;
    return NO_AXIS;
}

static int64_t move_cost(DType dtype, Dim stride, int64_t lanes) {
    if (!is_dense(stride))
        return LANE_MOVE_COST * lanes;
    return dtype_size(dtype) == 4 ? 1 : CONVERTING_MOVE_COST;
}

static bool gathers(const Expr *expr, const bool *varying) {
    return expr->kind == E_LOAD && expr->operand_count && varying[expr->operands[0]->position];
}

/* `lanes` of the target's are in use. */
static int64_t vector_cost(const Expr *expr, const bool *varying, int axis, int64_t lanes,
                           int target_lanes) {
    if (gathers(expr, varying))
        return (LANE_MOVE_COST + 1) * lanes;
    if (expr->kind == E_PRODUCT || expr->kind == E_LOAD) {
        Dim stride = expr->at.strides[axis];
        return lanes == target_lanes && is_interleaved(expr->dtype, stride, target_lanes)
                   ? 2 * stride.constant
                   : move_cost(expr->dtype, stride, lanes);
    }
    if (!has_vector_form(expr))
        return lanes * (expr_cost(expr) + 1);
    bool wide = is_wide(expr->dtype) || (expr->operand_count && is_wide(expr->operands[0]->dtype));
    return expr_cost(expr) * (expr->kind == E_WRAP_INDEX ? 8 : wide ? 2 : 1);
}

/* The cost of an iteration of the original nest. */
static double cost_along(Arena *arena, const Nest *nest, int axis, int target_lanes) {
    int64_t extent = larger(dim_estimate(nest->axes[axis].extent), 1);
    int64_t lanes = smaller(extent, target_lanes);
    const bool *varying = find_varying(arena, nest, axis);
    int tile_axis = find_tile_axis(nest, axis, target_lanes);
    int64_t per_vector = LOOP_COST + (extent < target_lanes ? PART_COST : 0);
    int64_t per_loop = 0;
    EACH (expr, nest->exprs)
        if (varying[(*expr)->position])
            per_vector += loads_by_tiles(*expr, axis, tile_axis, target_lanes)
                              ? TRANSPOSING_COST
                              : vector_cost(*expr, varying, axis, lanes, target_lanes);
    EACH (store, nest->stores) {
        DType dtype = store->value->dtype;
        if (store->reduces && nest->axes[axis].reduced)
            per_loop += dtype == INGOT_FLOAT ? FOLD_COST : (LANE_MOVE_COST + 1) * target_lanes;
        else
            per_vector += move_cost(dtype, store->at.strides[axis], lanes);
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
        if (cost < least) {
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
    bool moves_tile_axis = tile_axis != NO_AXIS && tile_axis < parallel;
    move_inward(arena, result.nest, best, moves_tile_axis ? tile_axis : NO_AXIS);
    result.axis = parallel - 1 - moves_tile_axis;
    result.tile_axis = tile_axis == NO_AXIS ? NO_AXIS : nest->axis_count - 1;
    return result;
}

const char *scalar_work(Arena *arena, Vectorised vectorised, int lanes) {
    const Nest *nest = vectorised.nest;
    int axis = vectorised.axis;
    const bool *varying = find_varying(arena, nest, axis);
    bool scatters = false;
    EACH (each, nest->exprs) {
        const Expr *expr = *each;
        if (axis != NO_AXIS && !varying[expr->position])
            continue;
        if (!has_vector_form(expr))
            return arena_printf(arena, "%s of %s is computed an element at a time",
                                expr->node->primitive == P_CAST ? "a cast"
                                                                : scalar_ops[expr->node->op].name,
                                dtype_name(expr->operands[0]->dtype));
        if (axis != NO_AXIS && expr->kind == E_LOAD)
            scatters |= gathers(expr, varying) ||
                        !(is_dense(expr->at.strides[axis]) ||
                          is_interleaved(expr->dtype, expr->at.strides[axis], lanes) ||
                          loads_by_tiles(expr, axis, vectorised.tile_axis, lanes));
    }
    if (axis == NO_AXIS)
        return "its loops are too short, or its elements too scattered, for vectors";
    EACH (store, nest->stores)
        scatters |= !store->reduces && !is_dense(store->at.strides[axis]);
    return scatters ? "scattered elements are moved one at a time" : NULL;
}
