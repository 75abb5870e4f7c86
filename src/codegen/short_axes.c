/* Lanes are given an axis by its likely size. If it turns out short, a fold or a transposition
 * costs as much for three elements as for a whole vector. Such loops get further versions, and the
 * sizes choose among them while running. */
#include "codegen/vectorise.h"

/* One whose strides can be changed in place. */
static Nest *simplified_copy(Arena *arena, const Nest *nest) {
    Nest *copy = nest_copy(arena, nest);
    nest_simplify(arena, copy);
    return copy;
}

/* Whether it stores one load. Merging can leave a nest with several stores of it, or none. */
static bool is_copy(const Nest *nest) {
    return nest->exprs.count == 1 && nest->exprs.items[0]->kind == E_LOAD && nest->stores.count > 0;
}

static Version version_of(Arena *arena, Dim condition, Vectorised nest) {
    return (Version){condition, COPY(arena, Vectorised, &nest, 1)};
}

/* Swaps the roles of the two axes of a transposition. The longer loop then stays outermost, so that
 * the cache lines of the shorter one are used up before they are evicted. */
static Version turn_tiles(Arena *arena, Vectorised usual, int lanes) {
    enum { CACHED_LINES = 256 };
    const Nest *nest = usual.nest;
    Dim length = nest->axes[usual.axis].extent, other = nest->axes[usual.tile_axis].extent;
    Vectorised turned = vectorise_along(arena, nest, usual.tile_axis, lanes);
    if (dim_is_static(length) || dim_is_static(other) || turned.tile_axis == NO_AXIS)
        return (Version){0};
    return version_of(arena, dim_less(length, dim_min(other, dim_of(CACHED_LINES))), turned);
}

/* Whether the last axis runs on into the one before, as far as that is up to a broadcast. */
static Dim runs_on(const Nest *nest, Affine at) {
    int last = nest->axis_count - 1;
    if (!at.strides)
        return dim_of(1);
    Dim outer = at.strides[last - 1], whole = dim_mul(at.strides[last], nest->axes[last].extent);
    return dim_is_static(at.strides[last]) ? dim_of(dim_same(outer, whole))
                                           : dim_equal(outer, whole);
}

/* Joins the last two axes where each operand is broadcast along both or neither. */
static Version join_axes(Arena *arena, Vectorised usual, int lanes) {
    Nest *nest = nest_copy(arena, usual.nest);
    int last = nest->axis_count - 1, order[MAX_AXES];
    Dim condition = dim_of(1);
    EACH (expr, nest->exprs)
        condition = dim_min(condition, runs_on(nest, (*expr)->at));
    EACH (store, nest->stores)
        condition = dim_min(condition, runs_on(nest, store->at));
    if (dim_is_static(condition))
        return (Version){0};
    nest->axes[last].extent = nest_extent(nest, last - 1, last + 1);
    for (int axis = 0; axis < last; axis++)
        order[axis] = axis < last - 1 ? axis : last;
    nest_reorder(arena, nest, order, last);
    return version_of(arena, condition, vectorise_along(arena, nest, last - 1, lanes));
}

static bool count_in_runs(const Nest *nest, Affine at, Dim run) {
    bool divides = dim_is(at.strides[nest->axis_count - 1], 1);
    for (int axis = 0; divides && axis < nest->axis_count - 1; axis++)
        divides = dim_divide_exactly(at.strides[axis], run, &at.strides[axis]);
    return divides;
}

static DType word_of(int64_t bytes) {
    return bytes == 2   ? INGOT_UINT16
           : bytes == 4 ? INGOT_INT32
           : bytes == 8 ? INGOT_INT64
                        : INGOT_UNDEFINED;
}

/* A transposition of runs that are no longer than a word, such as complex numbers or pixels, moves
 * each as one element. An open run is taken to be a pair, or four bytes. */
static Version widen_runs(Arena *arena, const Nest *original, const Target *target) {
    int last = original->axis_count - 1;
    if (last < 2 || !is_copy(original) || original->stores.count > 1)
        return (Version){0};
    Nest *nest = simplified_copy(arena, original);
    Expr *load = nest->exprs.items[0];
    Store *store = nest->stores.items;
    if (nest->axis_count <= last || load->dtype == INGOT_BOOL || load->storage == store->storage)
        return (Version){0};
    Dim run = nest->axes[last].extent;
    int64_t size = dtype_size(load->dtype);
    int64_t length = dim_is_static(run) ? run.constant : size == 1 ? 4 : 2;
    DType word = word_of(saturating_mul(length, size));
    if (word == INGOT_UNDEFINED || !count_in_runs(nest, load->at, run) ||
        !count_in_runs(nest, store->at, run))
        return (Version){0};
    bool transposes = false;
    for (int axis = 0; axis < last - 1; axis++)
        transposes |= dim_is(load->at.strides[axis], 1);
    load->dtype = word;
    nest->axis_count = last;
    return version_of(arena, transposes ? dim_equal(run, dim_of(length)) : dim_of(0),
                      vectorise(arena, nest, target));
}

/* The length of the rows that the lanes of a nest are folded over, or 0. */
static Dim folded_length(Vectorised v) {
    bool folds = v.axis != NO_AXIS && v.axis == nest_parallel_axes(v.nest);
    return folds ? v.nest->axes[v.axis].extent : dim_of(0);
}

/* Element i of the row in lane r is at i * lanes + r. */
static void interleave_rows(const Nest *nest, Affine *at, int lanes) {
    at->offset = dim_mul(at->offset, dim_of(lanes));
    for (int axis = 0; axis < nest->axis_count; axis++)
        at->strides[axis] = axis ? dim_mul(at->strides[axis], dim_of(lanes)) : dim_of(1);
}

/* Gives each lane a row. False if the rows are unevenly spaced, or not of this length or 1. */
static bool turn_rows(Arena *arena, const Region *region, Vectorised *v, Dim length, int lanes) {
    Nest *nest = simplified_copy(arena, v->nest);
    int rows = region->nests.count > 1 ? nest->row_axes : nest_parallel_axes(nest);
    if (rows == 0 || nest->row_axes > 1 || nest->axis_count > rows + 1 ||
        (nest->axis_count > rows && !dim_same(nest->axes[rows].extent, length)))
        return false;
    if (nest->axis_count > rows)
        nest->axes[rows].extent = dim_min(length, dim_of(short_row(nest, rows - 1, lanes) - 1));
    EACH (expr, nest->exprs) {
        if (find_row_local(region, (*expr)->storage) >= 0) {
            interleave_rows(nest, &(*expr)->at, lanes);
            (*expr)->size = dim_mul((*expr)->size, dim_of(lanes));
        }
    }
    EACH (store, nest->stores)
        if (find_row_local(region, store->storage) >= 0)
            interleave_rows(nest, &store->at, lanes);
    *v = vectorise_along(arena, nest, rows - 1, lanes);
    return true;
}

static Version turn_folds(Arena *arena, const Region *region, const Vectorised *usual, int lanes) {
    int count = region->nests.count;
    Dim length = dim_of(0);
    for (int i = 0; i < count && dim_is(length, 0); i++)
        length = folded_length(usual[i]);
    if (dim_is(length, 0) || (count == 1 && dim_is_static(length)))
        return (Version){0};
    Vectorised *turned = COPY(arena, Vectorised, usual, count);
    int64_t limit = 0, most = short_row(usual->nest, 0, lanes);
    for (int i = 0; i < count; i++) {
        if (!turn_rows(arena, region, &turned[i], length, lanes))
            return (Version){0};
        if (scalar_work(arena, turned[i], lanes))
            most = short_row(usual->nest, 0, lanes) / 3;
        /* Each fold that is spared pays for the tiles of another vector, or for two. */
        EACH (store, turned[i].nest->stores)
            limit += !store->reduces ? 0 : store->op == S_ADD ? lanes : 2 * lanes;
    }
    Dim fills_lanes = dim_less(dim_of(lanes / 2), turned->nest->axes[turned->axis].extent);
    return (Version){dim_mul(dim_less(length, dim_of(smaller(limit, most))), fills_lanes), turned};
}

static void divide_strides(const Nest *nest, Affine at, Dim one) {
    for (int axis = 0; axis < nest->axis_count; axis++) {
        Dim quotient;
        if (dim_divide_exactly(at.strides[axis], one, &quotient))
            at.strides[axis] = quotient;
    }
}

/* A copy whose runs, read or written, are single elements has longer ones along another axis. */
static Version drop_axis(Arena *arena, const Nest *original, int axis, const Target *target) {
    Dim extent = original->axes[axis].extent;
    if (!is_copy(original) || original->axis_count == 1 || dim_is_static(extent) ||
        !(dim_is(original->exprs.items[0]->at.strides[axis], 1) ||
          dim_is(original->stores.items->at.strides[axis], 1)))
        return (Version){0};
    Nest *nest = nest_copy(arena, original);
    nest->axes[axis].extent = dim_of(1);
    nest_simplify(arena, nest);
    divide_strides(nest, nest->exprs.items[0]->at, extent);
    EACH (store, nest->stores)
        divide_strides(nest, store->at, extent);
    nest_simplify(arena, nest);
    return version_of(arena, dim_equal(extent, dim_of(1)), vectorise(arena, nest, target));
}

/* A reduction down a few columns does better with its lanes along any long axis. */
static Version leave_columns(Arena *arena, Vectorised usual, const Target *target) {
    enum { FEW_COLUMNS = 3, MAX_COST = 12 };
    if (usual.axis == NO_AXIS || nest_cost(usual.nest) > MAX_COST)
        return (Version){0};
    Axis columns = usual.nest->axes[usual.axis];
    if (columns.reduced || dim_is_static(columns.extent))
        return (Version){0};
    Nest *nest = nest_copy(arena, usual.nest);
    Dim few = nest->axes[usual.axis].extent = dim_min(columns.extent, dim_of(FEW_COLUMNS));
    Vectorised again = vectorise(arena, nest, target);
    if (again.axis == NO_AXIS || dim_same(again.nest->axes[again.axis].extent, few))
        return (Version){0};
    return version_of(arena, dim_equal(columns.extent, few), again);
}

static void offer(Arena *arena, Versions *versions, Version version) {
    bool settled = versions->count && dim_is_static(versions->items[versions->count - 1].condition);
    if (!settled && !dim_is(version.condition, 0))
        PUSH(arena, *versions, version);
}

static Version rearrange_runs(Arena *arena, const Nest *nest, Vectorised usual,
                              const Target *target) {
    int last = nest->axis_count - 1;
    Version runs = widen_runs(arena, nest, target);
    if (!dim_is(runs.condition, 0))
        return runs;
    if (usual.tile_axis != NO_AXIS)
        return turn_tiles(arena, usual, target->lanes);
    if (last > 0 && usual.axis == last && !dim_is_static(usual.nest->axes[last].extent))
        return join_axes(arena, usual, target->lanes);
    return (Version){0};
}

Versions versions_for_short_axes(Arena *arena, const Region *region, Vectorised *usual,
                                 const Target *target) {
    const Nest *nest = region->nests.items[0];
    Versions versions = {0};
    if (region->nests.count > 1 || nest_parallel_axes(nest) < nest->axis_count) {
        offer(arena, &versions, turn_folds(arena, region, usual, target->lanes));
        if (region->nests.count == 1)
            offer(arena, &versions, leave_columns(arena, *usual, target));
    } else {
        for (int axis = 0; axis < nest->axis_count; axis++)
            offer(arena, &versions, drop_axis(arena, nest, axis, target));
        offer(arena, &versions, rearrange_runs(arena, nest, *usual, target));
    }
    offer(arena, &versions, (Version){dim_of(1), usual});
    return versions;
}
