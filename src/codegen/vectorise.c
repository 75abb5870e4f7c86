#include "codegen/vectorise.h"

#include "codegen/vector_ir.h"

/* Costs, in vector instructions. */
enum {
    FOLD_COST = 12,
    LOOP_COST = 2,
    PART_COST = 2,
    CONVERTING_MOVE_COST = 2,
    TRANSPOSING_COST = 6,
    LANE_MOVE_COST = 2,
    COLLIDING_LOAD_COST = 2,
    COLLIDING_STORE_COST = 4,
};
enum { MAX_INTERLEAVED_COLUMNS = 7 }; /* of v_store_interleaved */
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
    if (from == INGOT_DOUBLE && to == INGOT_FLOAT16)
        return INGOT_UNDEFINED;
    /* An integer that float32 rounds is far too large for float16 in any case. */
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
    return dim_is_static(stride) && stride.constant > 1 &&
           stride.constant <= lanes / (is_wide(dtype) ? 4 : 2);
}

bool is_dense(Dim stride) {
    return dim_lowest(stride) >= 0 && dim_highest(stride) <= 1;
}

bool loads_by_tiles(const Expr *expr, int vector_axis, int tile_axis, int lanes) {
    if (tile_axis == NO_AXIS || expr->kind != E_LOAD || expr->operand_count)
        return false;
    Dim stride = expr->at.strides[vector_axis];
    return dim_is(expr->at.strides[tile_axis], 1) && dim_highest(stride) > 1 &&
           !(is_interleaved(expr->dtype, stride, lanes) &&
             stride.constant <= MAX_INTERLEAVED_COLUMNS);
}

bool stores_interleaved(const Nest *nest, const Store *store, int vector_axis, int tile_axis,
                        int lanes) {
    Dim columns = nest->axes[tile_axis].extent;
    return dim_is_static(columns) && columns.constant <= smaller(MAX_INTERLEAVED_COLUMNS, lanes) &&
           dim_same(store->at.strides[vector_axis], columns);
}

bool stores_by_tiles(const Nest *nest, const Store *store, int vector_axis, int tile_axis,
                     int lanes) {
    return tile_axis != NO_AXIS && !store->reduces && !is_wide(store->value->dtype) &&
           dim_is(store->at.strides[tile_axis], 1) && !is_dense(store->at.strides[vector_axis]) &&
           (dim_highest(nest->axes[tile_axis].extent) >= lanes / 2 ||
            stores_interleaved(nest, store, vector_axis, tile_axis, lanes));
}

bool gathers_from_a_row(const Expr *load, int vector_axis) {
    return !is_wide(load->dtype) && dim_is(load->size, 1) &&
           dim_is(load->at.strides[vector_axis], 0);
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

static bool has_bytewise_form(const Expr *expr, int axis) {
    if (dtype_size(expr->dtype) > 1)
        return false;
    if (expr->kind != E_PRIMITIVE)
        return expr->kind == E_LOAD && dim_is(expr->at.strides[axis], 1);
    Primitive primitive = expr->node->primitive;
    return primitive == P_SCALAR ? expr_cost(expr) == 1 && has_vector_form(expr)
                                 : primitive == P_CAST || primitive == P_SELECT;
}

bool is_bytewise(Arena *arena, const Nest *nest) {
    int last = nest->axis_count - 1;
    const bool *varying = find_varying(arena, nest, last);
    EACH (expr, nest->exprs)
        if (varying[(*expr)->position] && !has_bytewise_form(*expr, last))
            return false;
    EACH (store, nest->stores)
        if (dtype_size(store->value->dtype) > 1 ||
            !((store->reduces && nest->axes[last].reduced) || dim_is(store->at.strides[last], 1)))
            return false;
    return true;
}

/* An axis along which a load or a store is contiguous although it is not along `axis`. In a
 * reduction that can only be the last, and it pays only for short rows. */
static int find_tile_axis(const Nest *nest, int axis, int lanes) {
    int last = nest->axis_count - 1;
    bool reduces = nest->axes[last].reduced;
    if (reduces &&
        (axis == last || dim_highest(nest->axes[last].extent) >= short_row(nest, axis, lanes)))
        return NO_AXIS;
    for (int other = reduces ? last : nest->row_axes; other <= last; other++) {
        EACH (expr, nest->exprs)
            if (dim_highest(nest->axes[other].extent) >=
                    lanes / (is_wide((*expr)->dtype) ? 4 : 2) &&
                loads_by_tiles(*expr, axis, other, lanes))
                return other;
        EACH (store, nest->stores)
            if (stores_by_tiles(nest, store, axis, other, lanes))
                return other;
    }
    return NO_AXIS;
}

static int64_t move_cost(DType dtype, Dim stride, int64_t lanes) {
    if (!is_dense(stride))
        return LANE_MOVE_COST * lanes;
    return dtype_size(dtype) == 4 ? 1 : CONVERTING_MOVE_COST;
}

/* Lanes that each write a cache line of their own evict one another's before those are full. */
static int64_t store_cost(DType dtype, Dim stride, int64_t lanes) {
    bool far_apart = dim_estimate(stride) >= CACHE_LINE / dtype_size(dtype);
    return move_cost(dtype, stride, lanes) + (far_apart ? lanes : 0);
}

/* A tile's columns that lie this far apart share a few sets of the cache. */
static bool collides(DType dtype, Affine at, int tile_axis) {
    enum { COLLIDING_BYTES = 1024 };
    if (tile_axis == NO_AXIS || !at.strides || !dim_is_static(at.strides[tile_axis]))
        return false;
    int64_t stride = at.strides[tile_axis].constant;
    return stride && stride % (COLLIDING_BYTES / dtype_size(dtype)) == 0;
}

static bool gathers(const Expr *expr, const bool *varying) {
    return expr->kind == E_LOAD && expr->operand_count && varying[expr->operands[0]->position];
}

/* `lanes` of the target's are in use. */
static int64_t vector_cost(const Expr *expr, const bool *varying, int axis, int64_t lanes,
                           int target_lanes) {
    if (gathers(expr, varying))
        return gathers_from_a_row(expr, axis) ? lanes : (LANE_MOVE_COST + 1) * lanes;
    if (expr->kind == E_PRODUCT || expr->kind == E_LOAD) {
        Dim stride = expr->at.strides[axis];
        return lanes == target_lanes && is_interleaved(expr->dtype, stride, target_lanes)
                   ? (is_wide(expr->dtype) ? 6 : 2) * stride.constant
                   : move_cost(expr->dtype, stride, lanes);
    }
    if (!has_vector_form(expr))
        return lanes * (expr_cost(expr) + 1);
    bool wide = is_wide(expr->dtype) || (expr->operand_count && is_wide(expr->operands[0]->dtype));
    return expr_cost(expr) * (expr->kind == E_WRAP_INDEX ? 8 : wide ? 2 : 1);
}

/* For each of its columns. A whole square is transposed, however few they are. */
static int64_t tile_cost(const Nest *nest, int tile_axis, int lanes) {
    return TRANSPOSING_COST *
           ceil_div(lanes, 2 * larger(dim_estimate(nest->axes[tile_axis].extent), 1));
}

/* A nest that is likely to be tiny takes time only if its open sizes turn out larger. */
static int64_t extent_that_matters(const Nest *nest, int axis, int lanes) {
    Dim extent = nest->axes[axis].extent;
    bool tiny = dim_estimate(nest_extent(nest, 0, nest->axis_count)) < GROUP * lanes;
    return larger(dim_estimate(extent), tiny ? smaller(dim_highest(extent), GROUP * lanes) : 0);
}

/* The cost of an iteration of the original nest. */
static double cost_along(Arena *arena, const Nest *nest, int axis, int target_lanes) {
    int64_t extent = larger(extent_that_matters(nest, axis, target_lanes), 1);
    int64_t lanes = smaller(extent, target_lanes);
    const bool *varying = find_varying(arena, nest, axis);
    int tile_axis = find_tile_axis(nest, axis, target_lanes);
    int64_t per_vector = LOOP_COST + (extent < target_lanes ? PART_COST : 0);
    int64_t per_loop = 0;
    EACH (expr, nest->exprs)
        if (varying[(*expr)->position])
            per_vector +=
                loads_by_tiles(*expr, axis, tile_axis, target_lanes)
                    ? tile_cost(nest, tile_axis, target_lanes) +
                          is_wide((*expr)->dtype) * TRANSPOSING_COST
                    : vector_cost(*expr, varying, axis, lanes, target_lanes) +
                          COLLIDING_LOAD_COST * collides((*expr)->dtype, (*expr)->at, tile_axis);
    EACH (store, nest->stores) {
        DType dtype = store->value->dtype;
        if (store->reduces && nest->axes[axis].reduced)
            per_loop += FOLD_COST * (1 + is_wide(dtype));
        else if (stores_by_tiles(nest, store, axis, tile_axis, target_lanes))
            per_vector += TRANSPOSING_COST;
        else
            per_vector += store_cost(dtype, store->at.strides[axis], lanes) +
                          COLLIDING_STORE_COST * collides(dtype, store->at, tile_axis);
    }
    return ((double)ceil_div(extent, target_lanes) * (double)per_vector + (double)per_loop) /
           (double)extent;
}

bool reduces_in_groups(const Nest *nest, int axis, int tile_axis, int lanes) {
    if (axis + 1 != nest_parallel_axes(nest) || axis + 1 == nest->axis_count ||
        tile_axis != NO_AXIS || dim_estimate(nest->axes[axis].extent) < 2 * GROUP * lanes ||
        nest_cost(nest) > MAX_UNROLLED_COST || is_unrolled(nest))
        return false;
    EACH (expr, nest->exprs)
        if (!has_vector_form(*expr) ||
            ((*expr)->at.strides && !is_dense((*expr)->at.strides[axis])) ||
            ((*expr)->kind == E_LOAD && (*expr)->operand_count &&
             dim_is((*expr)->at.strides[axis], 0)))
            return false;
    return true;
}

bool is_unrolled(const Nest *nest) {
    return nest->axis_count > nest->row_axes && nest_cost(nest) <= MAX_UNROLLED_COST &&
           dim_is_static(nest->axes[nest->axis_count - 1].extent) &&
           nest->axes[nest->axis_count - 1].extent.constant <= MAX_UNROLLED_EXTENT;
}

/* Whether the axis only repeats the values a few times, as in an upsampling. */
static bool only_repeats(const Nest *nest, int axis) {
    EACH (expr, nest->exprs)
        if ((*expr)->at.strides && !dim_is((*expr)->at.strides[axis], 0))
            return false;
    return axis >= nest->row_axes && dim_highest(nest->axes[axis].extent) <= MAX_UNROLLED_EXTENT &&
           nest_parallel_axes(nest) == nest->axis_count;
}

/* Whether the axis takes what lies between the lanes of a load, while that is in cache. */
static bool reads_between_lanes(const Vectorised *v, int axis) {
    const Nest *nest = v->nest;
    if (nest->producer || axis < nest->row_axes || v->tile_axis != NO_AXIS ||
        nest_parallel_axes(nest) < nest->axis_count)
        return false;
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD && dim_is((*expr)->at.strides[axis], 1) &&
            dim_same((*expr)->at.strides[v->axis], nest->axes[axis].extent))
            return true;
    return false;
}

/* From the outermost loops to the innermost. */
typedef enum { OUTER_LOOP, VECTOR_LOOP, REPEATING_LOOP, TILE_LOOP, REDUCED_LOOP } LoopRole;

static LoopRole role_of(const Vectorised *v, int axis) {
    return v->nest->axes[axis].reduced                                   ? REDUCED_LOOP
           : axis == v->tile_axis                                        ? TILE_LOOP
           : axis == v->axis                                             ? VECTOR_LOOP
           : only_repeats(v->nest, axis) || reads_between_lanes(v, axis) ? REPEATING_LOOP
                                                                         : OUTER_LOOP;
}

static void order_loops(Arena *arena, Vectorised *v) {
    int order[MAX_AXES], count = 0, outer = 0;
    for (LoopRole role = OUTER_LOOP; role <= REDUCED_LOOP; role++) {
        for (int axis = 0; axis < v->nest->axis_count; axis++)
            if (role_of(v, axis) == role)
                order[count++] = axis;
        outer = role == OUTER_LOOP ? count : outer;
    }
    nest_reorder(arena, v->nest, order, count);
    v->axis = outer;
    v->tile_axis = v->tile_axis == NO_AXIS ? NO_AXIS : count - 1;
}

static int find_sharing_axis(Arena *arena, const Vectorised *v) {
    const Nest *nest = v->nest;
    int outer = v->axis - 1;
    if (v->axis < nest->axis_count - 1 || outer < nest->row_axes)
        return NO_AXIS;
    const bool *by_lane = find_varying(arena, nest, v->axis);
    const bool *by_row = find_varying(arena, nest, outer);
    EACH (expr, nest->exprs)
        if (gathers(*expr, by_lane) && !by_row[(*expr)->operands[0]->position])
            return outer;
    return NO_AXIS;
}

/* A scalar loop that reads along an outer axis, as a pixel shuffle does, would fetch each cache
 * line once for each element. So that axis moves in, as far as leaves a run to write at a time. */
static void read_lines_whole(Arena *arena, Nest *nest) {
    enum { WRITTEN_RUN = 32 };
    int count = nest->axis_count, from = NO_AXIS, to = count - 1, order[MAX_AXES];
    if (nest->producer || nest_parallel_axes(nest) < count)
        return;
    while (to > nest->row_axes && dim_estimate(nest_extent(nest, to + 1, count)) < WRITTEN_RUN)
        to--;
    EACH (expr, nest->exprs)
        for (int axis = nest->row_axes; (*expr)->kind == E_LOAD && axis < to; axis++)
            if (dim_is((*expr)->at.strides[axis], 1) &&
                dim_estimate((*expr)->at.strides[count - 1]) > 1)
                from = axis;
    if (from == NO_AXIS)
        return;
    for (int i = 0; i < count; i++)
        order[i] = i == to ? from : i + (i >= from && i < to);
    nest_reorder(arena, nest, order, count);
}

static double scalar_cost(const Nest *nest) {
    return (double)(nest_cost(nest) + (is_unrolled(nest) ? -1 : LOOP_COST));
}

Vectorised vectorise_along(Arena *arena, const Nest *nest, int axis, int lanes) {
    double cost = axis == NO_AXIS ? scalar_cost(nest) : cost_along(arena, nest, axis, lanes);
    /* An instruction takes about as long as a vector of multiply-adds. */
    Vectorised result = {nest_copy(arena, nest), axis, NO_AXIS, NO_AXIS,
                         (int64_t)(cost * lanes) + 1};
    if (axis == NO_AXIS)
        read_lines_whole(arena, result.nest);
    if (axis == NO_AXIS || nest->axes[axis].reduced)
        return result;
    result.tile_axis = find_tile_axis(nest, axis, lanes);
    if (axis < nest->row_axes)
        return result;
    order_loops(arena, &result);
    result.sharing_axis = find_sharing_axis(arena, &result);
    return result;
}

Vectorised vectorise(Arena *arena, const Nest *nest, const Target *target) {
    int best = NO_AXIS;
    double least = scalar_cost(nest);
    for (int axis = nest->axis_count - 1; axis >= nest->row_axes; axis--) {
        if (nest->axes[axis].reduced && axis < nest->axis_count - 1)
            continue;
        double cost = cost_along(arena, nest, axis, target->lanes);
        if (cost < least) {
            least = cost;
            best = axis;
        }
    }
    return vectorise_along(arena, nest, best, target->lanes);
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
        if (axis != NO_AXIS && gathers(expr, varying))
            return gathers_from_a_row(expr, axis)
                       ? "elements are gathered one at a time where they lie far apart"
                       : "elements are gathered one at a time";
        if (axis != NO_AXIS && expr->kind == E_LOAD)
            scatters |= !(is_dense(expr->at.strides[axis]) ||
                          is_interleaved(expr->dtype, expr->at.strides[axis], lanes) ||
                          loads_by_tiles(expr, axis, vectorised.tile_axis, lanes));
    }
    if (axis == NO_AXIS)
        return "its loops are too short, or its elements too scattered, for vectors";
    EACH (store, nest->stores)
        scatters |= !is_dense(store->at.strides[axis]) &&
                    !stores_by_tiles(nest, store, axis, vectorised.tile_axis, lanes);
    return scatters ? "scattered elements are moved one at a time" : NULL;
}
