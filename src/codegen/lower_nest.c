/* Lowers the loops of a nest. */
#include "codegen/lower.h"

enum {
    /* Groups need a function this long, and a loop of this many vectors that is quick to compile.
     */
    GROUPED_FUNCTION_COST = 14,
    GROUPED_VECTORS = 16,
    MAX_GROUPED_COST = 64,
    /* A body this long hides the cost of masks, so it is not compiled again for its tail. */
    MIN_MASKED_COST = 24,
    PREFETCHED_ELEMENTS = 16, /* a cache line */
    /* A block of rows that share indices has about this many elements, to stay in cache. */
    BLOCK_ELEMENTS = 6000,
    FEWEST_SHARING_ROWS = 8,
};

typedef struct {
    NestIteration it;
    const int *depths; /* by position: the loops that it depends on; it stands outside the rest */
    int sharing_axis;  /* or NO_AXIS; its rows within a block are one more loop, the innermost */
    VectorOp *first_row, *end_row; /* of the current block */
} NestLowering;

static void lower_from(NestLowering *l, int depth);

/* Each expression is computed for all the iterations before the next one is. */
static void lower_exprs(const NestLowering *l, const NestIteration *iterations, int count,
                        int depth) {
    EACH (expr, l->it.nest->exprs)
        for (int i = 0; i < count && l->depths[(*expr)->position] == depth; i++)
            iterations[i].values[(*expr)->position] = lower_expr(&iterations[i], *expr);
}

static void lower_results(const NestIteration *it) {
    for (int i = 0; i < it->nest->stores.count; i++) {
        const Store *store = &it->nest->stores.items[i];
        VectorOp *value = it->values[store->value->position];
        if (it->reductions[i])
            accumulate(it, it->reductions[i]);
        else
            lower_store(it, store,
                        it->vector_axis == NO_AXIS ? value : as_vector(it->program, value));
    }
}

static void start_reductions(const NestIteration *it, int together) {
    for (int i = 0; i < it->nest->stores.count; i++)
        if (it->nest->stores.items[i].reduces)
            it->reductions[i] = start_reduction(it, &it->nest->stores.items[i], together);
}

static void finish_reductions(const NestIteration *it) {
    for (int i = 0; i < it->nest->stores.count; i++)
        if (it->reductions[i])
            finish_reduction(it, it->reductions[i]);
}

static void prefetch_next_row(const NestIteration *it) {
    VectorProgram *p = it->program;
    EACH (prefetch, it->site->prefetches) {
        Dim offset = prefetch->offset;
        VectorOp *pointer = tensor_pointer(p, prefetch->storage, &offset);
        VectorOp *start =
            emit_arithmetic(p, V_PLUS, it->positions[it->vector_axis], emit_size(p, offset));
        VectorOp *row = EMIT(p, V_PLUS, it->site->row, emit_number(p, it->site->together));
        EMIT(p, V_PREFETCH, pointer, emit_term(p, start, row, emit_size(p, prefetch->length)));
    }
    EACH (ahead, it->site->lookaheads)
        EMIT(p, V_PREFETCH, ahead->pointer,
             lower_operation(p, S_ADD, ahead->start, it->positions[it->vector_axis]));
}

/* Without AVX-512's tables, elementary functions are long chains. A CPU overlaps those of several
 * vectors best if they stand side by side. */
static bool has_long_chains(const NestLowering *l, int axis) {
    const Nest *nest = l->it.nest;
    int lanes = l->it.program->lanes;
    if (lanes == 16 || axis < nest->axis_count - 1 || nest->producer ||
        l->sharing_axis != NO_AXIS || nest_cost(nest) > MAX_GROUPED_COST ||
        dim_estimate(nest->axes[axis].extent) < GROUPED_VECTORS * lanes)
        return false;
    int64_t highest = 0;
    EACH (expr, nest->exprs) {
        if (l->depths[(*expr)->position] <= axis)
            continue;
        if (!has_vector_form(*expr) || is_wide((*expr)->dtype))
            return false;
        highest = larger(highest, expr_cost(*expr));
    }
    return highest >= GROUPED_FUNCTION_COST;
}

/* As lower_from, where only reduced loops are left. */
static void lower_group_from(const NestLowering *l, NestIteration *group, int depth) {
    VectorProgram *p = l->it.program;
    const Nest *nest = l->it.nest;
    lower_exprs(l, group, GROUP, depth);
    if (depth == nest->axis_count) {
        for (int i = 0; i < GROUP; i++) {
            if (i * p->lanes % PREFETCHED_ELEMENTS == 0)
                prefetch_next_row(&group[i]);
            lower_results(&group[i]);
        }
        return;
    }
    int reducing = depth == nest_parallel_axes(nest) ? GROUP : 0;
    for (int i = 0; i < reducing; i++)
        start_reductions(&group[i], GROUP);
    VectorOp *first = emit_number(p, 0), *end = emit_size(p, nest->axes[depth].extent);
    VectorOp *position = EMIT(p, V_LOOP, first, end, emit_number(p, 1));
    for (int i = 0; i < GROUP; i++)
        group[i].positions[depth] = position;
    lower_group_from(l, group, depth + 1);
    emit_end(p);
    for (int i = 0; i < reducing; i++)
        finish_reductions(&group[i]);
}

static void lower_group(const NestLowering *l, int axis, VectorOp *first) {
    VectorProgram *p = l->it.program;
    NestIteration group[GROUP];
    for (int i = 0; i < GROUP; i++) {
        group[i] = l->it;
        group[i].values = COPY(p->arena, VectorOp *, l->it.values, l->it.nest->exprs.count);
        group[i].reductions =
            COPY(p->arena, Reduction *, l->it.reductions, l->it.nest->stores.count);
        group[i].positions[axis] = emit_arithmetic(p, V_PLUS, first, emit_number(p, i * p->lanes));
        group[i].count = emit_number(p, p->lanes);
    }
    lower_group_from(l, group, axis + 1);
}

/* Where steps from `first` stop, if none may pass `end`. */
static VectorOp *end_of_steps(VectorProgram *p, VectorOp *first, VectorOp *end, int step) {
    VectorOp *rest = emit_arithmetic(p, V_REMAINDER, emit_arithmetic(p, V_MINUS, end, first),
                                     emit_number(p, step));
    VectorOp *stop = emit_arithmetic(p, V_MINUS, end, rest);
    return is_known(stop) ? stop : EMIT(p, V_COPY, stop);
}

static bool is_empty(const VectorOp *first, const VectorOp *end) {
    return is_known(first) && is_known(end) && first->size.constant >= end->size.constant;
}

/* Covers the last loop with whole registers of bytes, as far as they go. */
static VectorOp *lower_byte_vectors(NestLowering *l, int axis, VectorOp *first, VectorOp *end) {
    VectorProgram *p = l->it.program;
    VectorOp *stop = end_of_steps(p, first, end, BYTES_PER_LANE * p->lanes);
    Reduction **totals = l->it.reductions;
    const Nest *nest = l->it.nest;
    set_bytewise(p, true);
    l->it.reductions = NEW(p->arena, Reduction *, nest->stores.count);
    for (int i = 0; i < nest->stores.count; i++)
        l->it.reductions[i] = totals[i] ? start_partial_reduction(&l->it, totals[i]) : NULL;
    l->it.count = emit_number(p, p->lanes);
    l->it.positions[axis] = EMIT(p, V_LOOP, first, stop, l->it.count);
    prefetch_next_row(&l->it);
    lower_from(l, axis + 1);
    emit_end(p);
    set_bytewise(p, false);
    for (int i = 0; i < nest->stores.count; i++)
        if (totals[i])
            add_partial_reduction(&l->it, totals[i], l->it.reductions[i]);
    l->it.reductions = totals;
    return stop;
}

/* With `masked`, the last vector may be a part of one. */
static void lower_vectors(NestLowering *l, int axis, VectorOp *first, VectorOp *end, bool masked) {
    VectorProgram *p = l->it.program;
    if (is_empty(first, end))
        return;
    VectorOp *lanes = emit_number(p, p->lanes);
    bool once = is_empty(emit_arithmetic(p, V_PLUS, first, lanes), end);
    VectorOp *position = once ? first : EMIT(p, V_LOOP, first, end, lanes);
    VectorOp *count =
        masked ? emit_arithmetic(p, V_LESSER, emit_arithmetic(p, V_MINUS, end, position), lanes)
               : lanes;
    l->it.positions[axis] = position;
    l->it.count = is_known(count) ? count : EMIT(p, V_COPY, count);
    prefetch_next_row(&l->it);
    lower_from(l, axis + 1);
    if (!once)
        emit_end(p);
}

static void lower_vector_loop(NestLowering *l, int axis, VectorOp *first, VectorOp *end,
                              bool whole_vectors) {
    VectorProgram *p = l->it.program;
    const Nest *nest = l->it.nest;
    Dim extent = nest->axes[axis].extent, vectors;
    if (has_long_chains(l, axis) || reduces_in_groups(nest, axis, l->it.tile_axis, p->lanes)) {
        VectorOp *stop = end_of_steps(p, first, end, GROUP * p->lanes);
        lower_group(l, axis, EMIT(p, V_LOOP, first, stop, emit_number(p, GROUP * p->lanes)));
        emit_end(p);
        first = stop;
    } else if (axis == nest->axis_count - 1 && dim_highest(extent) >= BYTES_PER_LANE * p->lanes &&
               is_bytewise(p->arena, nest)) {
        first = lower_byte_vectors(l, axis, first, end);
    }
    bool has_tail = !whole_vectors || !dim_divide_exactly(extent, dim_of(p->lanes), &vectors);
    bool masks_are_cheap = p->lanes == 16 && axis == nest->axis_count - 1 &&
                           (!nest->axes[axis].reduced || dim_is_static(extent)) &&
                           nest_cost(nest) >= MIN_MASKED_COST && is_dense_along(nest, axis);
    bool masks_anyway = l->it.site->seldom && l->it.tile_axis != NO_AXIS;
    if (!has_tail || masks_anyway || (masks_are_cheap && dim_highest(extent) > p->lanes)) {
        lower_vectors(l, axis, first, end, has_tail);
        return;
    }
    VectorOp *tail = first;
    if (dim_highest(extent) >= p->lanes) {
        tail = end_of_steps(p, first, end, p->lanes);
        lower_vectors(l, axis, first, tail, false);
    }
    if (is_empty(tail, end))
        return;
    bool certain = is_known(tail) && is_known(end);
    if (!certain)
        EMIT(p, V_IF_LESS, tail, end);
    l->it.positions[axis] = tail;
    l->it.count = whole_vectors && dim_is_static(extent)
                      ? emit_number(p, extent.constant % p->lanes)
                      : EMIT(p, V_COPY, emit_arithmetic(p, V_MINUS, end, tail));
    lower_from(l, axis + 1);
    if (!certain)
        emit_end(p);
}

/* A short last loop is written out, so that its positions are constants. */
static void lower_scalar_loop(NestLowering *l, int axis, VectorOp *origin, VectorOp *first,
                              VectorOp *end, bool unrolled) {
    VectorProgram *p = l->it.program;
    for (int64_t i = 0; i < (unrolled ? end->size.constant : 1); i++) {
        VectorOp *step =
            unrolled ? emit_number(p, i) : EMIT(p, V_LOOP, first, end, emit_number(p, 1));
        if (axis == l->it.tile_axis)
            l->it.tile_column = step;
        l->it.positions[axis] = emit_arithmetic(p, V_PLUS, origin, step);
        lower_from(l, axis + 1);
    }
    if (!unrolled)
        emit_end(p);
}

static void lower_tile_loop(NestLowering *l, int axis, VectorOp *end) {
    NestIteration *it = &l->it;
    VectorProgram *p = it->program;
    const Nest *nest = it->nest;
    VectorOp *zero = emit_number(p, 0), *lanes = emit_number(p, p->lanes);
    bool once = dim_highest(nest->axes[axis].extent) <= p->lanes;
    VectorOp *first = it->positions[axis] = once ? zero : EMIT(p, V_LOOP, zero, end, lanes);
    VectorOp *columns =
        once ? end : EMIT(p, V_COPY, EMIT(p, V_LESSER, EMIT(p, V_MINUS, end, first), lanes));
    EACH (expr, nest->exprs)
        if (loads_by_tiles(*expr, it->vector_axis, axis, p->lanes))
            it->tiles[(*expr)->position] = lower_tile(it, *expr, columns);
    for (int i = 0; i < nest->stores.count; i++)
        if (stores_by_tiles(nest, &nest->stores.items[i], it->vector_axis, axis, p->lanes))
            it->store_tiles[i] = EMIT_VECTOR(p, V_TILE, INGOT_INT32, NULL);
    lower_scalar_loop(l, axis, first, zero, columns, is_unrolled(nest));
    it->positions[axis] = first;
    for (int i = 0; i < nest->stores.count; i++)
        if (it->store_tiles[i])
            lower_tile_store(it, &nest->stores.items[i], columns);
    if (!once)
        emit_end(p);
}

static void lower_blocks_of_rows(NestLowering *l, int axis, VectorOp *first, VectorOp *end) {
    VectorProgram *p = l->it.program;
    int64_t length = larger(dim_estimate(l->it.nest->axes[axis + 1].extent), 1);
    VectorOp *rows = emit_number(p, larger(BLOCK_ELEMENTS / length, FEWEST_SHARING_ROWS));
    l->first_row = EMIT(p, V_LOOP, first, end, rows);
    l->end_row = EMIT(p, V_COPY, EMIT(p, V_LESSER, EMIT(p, V_PLUS, l->first_row, rows), end));
    lower_from(l, axis + 1);
    emit_end(p);
}

static void lower_loop(NestLowering *l, int axis) {
    NestIteration *it = &l->it;
    VectorProgram *p = it->program;
    Dim extent = it->nest->axes[axis].extent;
    bool partial = axis == it->nest->row_axes && it->site->first;
    VectorOp *first = partial ? it->site->first : emit_number(p, 0);
    VectorOp *end = partial ? it->site->end : emit_size(p, extent);
    if (axis == it->vector_axis)
        lower_vector_loop(l, axis, first, end, !partial || it->site->whole_vectors);
    else if (axis == it->tile_axis)
        lower_tile_loop(l, axis, end);
    else if (axis == l->sharing_axis)
        lower_blocks_of_rows(l, axis, first, end);
    else
        lower_scalar_loop(l, axis, emit_number(p, 0), first, end,
                          !partial && axis == it->nest->axis_count - 1 && is_unrolled(it->nest));
}

/* Lowers what stands within `depth` loops. */
static void lower_from(NestLowering *l, int depth) {
    const Nest *nest = l->it.nest;
    lower_exprs(l, &l->it, 1, depth);
    if (depth == nest->axis_count && l->sharing_axis != NO_AXIS) {
        VectorProgram *p = l->it.program;
        l->it.positions[l->sharing_axis] =
            EMIT(p, V_LOOP, l->first_row, l->end_row, emit_number(p, 1));
        lower_from(l, depth + 1);
        emit_end(p);
        return;
    }
    if (depth >= nest->axis_count) {
        lower_results(&l->it);
        return;
    }
    bool reduces = depth == nest_parallel_axes(nest);
    if (reduces)
        start_reductions(&l->it, 1);
    lower_loop(l, depth);
    if (reduces)
        finish_reductions(&l->it);
}

static const int *find_depths(Arena *arena, const Nest *nest, int sharing_axis) {
    int *depths = NEW(arena, int, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = nest->exprs.items[i];
        depths[i] = nest->row_axes;
        for (int axis = nest->row_axes; expr->at.strides && axis < nest->axis_count; axis++)
            if (!dim_is(expr->at.strides[axis], 0))
                depths[i] =
                    (int)larger(depths[i], (axis == sharing_axis ? nest->axis_count : axis) + 1);
        for (int j = 0; j < expr->operand_count; j++)
            depths[i] = (int)larger(depths[i], depths[expr->operands[j]->position]);
    }
    return depths;
}

void locate_row(NestIteration *it) {
    VectorProgram *p = it->program;
    const Nest *nest = it->nest;
    for (int axis = 0; axis < nest->row_axes; axis++) {
        VectorOp *inner = emit_size(p, nest_extent(nest, axis + 1, nest->row_axes));
        VectorOp *position = emit_arithmetic(p, V_QUOTIENT, it->site->row, inner);
        if (axis > 0)
            position =
                emit_arithmetic(p, V_REMAINDER, position, emit_size(p, nest->axes[axis].extent));
        it->positions[axis] = EMIT(p, V_COPY, position);
    }
}

VectorOp *loop_over_segments(VectorProgram *p, NestSite *site, VectorOp *length) {
    VectorOp *zero = emit_number(p, 0), *one = emit_number(p, 1);
    VectorOp *beyond = EMIT(p, V_PLUS, site->end, EMIT(p, V_MINUS, length, one));
    VectorOp *end = EMIT(p, V_COPY, EMIT(p, V_QUOTIENT, beyond, length));
    VectorOp *segment = EMIT(p, V_LOOP, EMIT(p, V_QUOTIENT, site->first, length), end, one);
    VectorOp *start = EMIT(p, V_TIMES, segment, length);
    site->first = EMIT(p, V_COPY, EMIT(p, V_GREATER, EMIT(p, V_MINUS, site->first, start), zero));
    site->end = EMIT(p, V_COPY, EMIT(p, V_LESSER, EMIT(p, V_MINUS, site->end, start), length));
    return segment;
}

void declare_outputs(Kernel *k, const Nest *nest, const Region *region) {
    EACH (store, nest->stores) {
        Dim offset = store->at.offset;
        if (find_row_local(region, store->storage) < 0)
            kernel_write(k, kernel_pointer(k, store->storage, &offset));
    }
}

void lower_nest(VectorProgram *p, Vectorised vectorised, NestSite site) {
    const Nest *nest = vectorised.nest;
    Launch *launch = &p->kernel->launch;
    int sharing_axis =
        vectorised.sharing_axis >= nest->row_axes ? vectorised.sharing_axis : NO_AXIS;
    NestLowering l = {{p, nest, &site, vectorised.axis, vectorised.tile_axis, .count = site.rows,
                       .store_tiles = NEW(p->arena, VectorOp *, nest->stores.count),
                       .values = NEW(p->arena, VectorOp *, nest->exprs.count),
                       .tiles = NEW(p->arena, VectorOp *, nest->exprs.count),
                       .reductions = NEW(p->arena, Reduction *, nest->stores.count)},
                      find_depths(p->arena, nest, sharing_axis),
                      sharing_axis};
    EACH (origin, nest->sources)
        origins_add(p->arena, &launch->sources, *origin);
    if (!launch->slow_path && !site.seldom && nest->axis_count > nest->row_axes &&
        dim_estimate(nest_extent(nest, 0, nest->axis_count)) >= MIN_SLOW_ITERATIONS)
        launch->slow_path = scalar_work(p->kernel->generator->arena, vectorised, p->lanes);
    locate_row(&l.it);
    site.lookaheads = look_ahead(&l.it);
    lower_from(&l, nest->row_axes);
}
