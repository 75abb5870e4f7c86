#include "codegen/vectorise.h"

#include "codegen/spelling.h"

/* Costs, in vector instructions. */
enum { FOLD_COST = 12, LOOP_COST = 2, PART_COST = 2, CONVERTING_MOVE_COST = 4 };

const bool *find_varying(Arena *arena, const Nest *nest, int axis) {
    bool *varying = NEW(arena, bool, nest->exprs.count);
    for (int i = 0; axis != NO_VECTOR_AXIS && i < nest->exprs.count; i++) {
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

static int64_t vector_cost(const Expr *expr, const bool *varying, int axis, int64_t lanes) {
    bool gathers = expr->operand_count && varying[expr->operands[0]->position];
    if (expr->kind == E_PRODUCT || (expr->kind == E_LOAD && !gathers))
        return move_cost(expr->dtype, expr->at.strides[axis], lanes);
    if (expr->kind == E_PRIMITIVE && vector_pattern(expr))
        return expr_cost(expr);
    return lanes * (expr_cost(expr) + 1);
}

/* The cost of an iteration of the original nest, or a negative number if the axis cannot serve. */
static double cost_along(Arena *arena, const Nest *nest, int axis, int target_lanes) {
    int64_t extent = larger(dim_estimate(nest->axes[axis].extent), 1);
    int64_t lanes = smaller(extent, target_lanes);
    const bool *varying = find_varying(arena, nest, axis);
    int64_t per_vector = LOOP_COST + (extent < target_lanes ? PART_COST : 0);
    int64_t per_loop = 0;
    EACH (expr, nest->exprs)
        per_vector += varying[(*expr)->position] ? vector_cost(*expr, varying, axis, lanes) : 0;
    EACH (store, nest->stores) {
        if (store->reduces && store->value->dtype != INGOT_FLOAT)
            return -1;
        if (store->reduces && nest->axes[axis].reduced)
            per_loop += FOLD_COST;
        else
            per_vector += move_cost(store->value->dtype, store->at.strides[axis], lanes);
    }
    return (double)(ceil_div(extent, target_lanes) * per_vector + per_loop) / (double)extent;
}

Vectorised vectorise(Arena *arena, const Nest *nest, const Target *target) {
    int parallel = nest_parallel_axes(nest);
    int best = NO_VECTOR_AXIS;
    double least = (double)(nest_cost(nest) + LOOP_COST);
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
    Vectorised result = {nest_copy(arena, nest), best, (int64_t)(least * target->lanes) + 1};
    if (best == NO_VECTOR_AXIS || best >= parallel - 1)
        return result;
    int order[MAX_AXES];
    for (int axis = 0; axis < nest->axis_count; axis++)
        order[axis] = axis + (axis >= best && axis < parallel);
    order[parallel - 1] = best;
    nest_reorder(arena, result.nest, order, nest->axis_count);
    result.axis = parallel - 1;
    return result;
}
