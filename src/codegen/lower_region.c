/* Lowers a region as one kernel, whose work items are its rows, or a few at a time. */
#include "codegen/lower.h"

enum {
    /* Row locals up to this total go on the stack, where the C compiler can see through them. */
    STACK_BYTES = 16 << 10,
    /* A smaller tensor is probably in cache. */
    STREAM_ELEMENTS = 32 << 10,
    /* A lone nest is cut into items of about this many iterations... */
    ITEM_ITERATIONS = 4096,
    /* ...whose edges along a vectorised loop are multiples of this, on every target. */
    ITEM_ALIGNMENT = 16,
    /* A block of rows stays in the first-level cache. Its prefetches come in bursts, which is too
     * uneven for a tensor that no cache holds. */
    BLOCK_ELEMENTS = 2048,
    FEWEST_BLOCK_ROWS = 4,
    UNCACHED_ELEMENTS = 4 << 20,
};

/* Each has room for whole vectors of `rows` rows. Those off the stack add to `*scratch`. */
static VectorOp **place_row_locals(VectorProgram *p, const Region *region, int64_t rows,
                                   Dim *scratch) {
    VectorOp **pointers = NEW(p->arena, VectorOp *, region->row_locals.count);
    int64_t stack = 0;
    for (int i = 0; i < region->row_locals.count; i++) {
        const Storage *storage = region->row_locals.items[i];
        Dim elements = dim_of(0);
        dim_divide_exactly(storage->elements, region->rows, &elements);
        elements = dim_mul(dim_ceil_div(dim_mul(elements, dim_of(rows)), dim_of(p->lanes)),
                           dim_of(p->lanes));
        Dim bytes = dim_mul(elements, dim_of(dtype_size(storage->dtype)));
        if (dim_is_static(bytes) && bytes.constant > 0 && stack + bytes.constant <= STACK_BYTES) {
            stack += bytes.constant;
            pointers[i] = EMIT_SCALAR(p, V_ARRAY, storage->dtype, emit_size(p, elements));
            continue;
        }
        pointers[i] = EMIT_SCALAR(p, V_SCRATCH, storage->dtype, emit_size(p, *scratch));
        Dim lines = dim_ceil_div(bytes, dim_of(CACHE_LINE));
        *scratch = dim_add(*scratch, dim_mul(lines, dim_of(CACHE_LINE)));
    }
    return pointers;
}

static VectorOp *loop_over_items(VectorProgram *p) {
    VectorOp *end = EMIT(p, V_COPY, EMIT(p, V_END_ITEM, NULL));
    VectorOp *first = EMIT(p, V_FIRST_ITEM, NULL);
    return EMIT(p, V_LOOP, first, end, emit_number(p, 1));
}

static void add_work(KernelWork *work, Vectorised nest) {
    Dim iterations = nest_extent(nest.nest, 0, nest.nest->axis_count);
    work->cost = dim_add(work->cost, dim_mul(iterations, dim_of(nest.cost)));
    work->flops = dim_add(work->flops, nest_flops(nest.nest));
}

static void add_stream(Arena *arena, const Region *region, const Nest *nest, Storage *storage,
                       Affine at, RowStreams *streams) {
    Dim length = nest->axes[nest->row_axes].extent;
    if (storage->dtype != INGOT_FLOAT || find_row_local(region, storage) >= 0 ||
        dim_estimate(storage->elements) < STREAM_ELEMENTS ||
        !dim_is(at.strides[nest->row_axes], 1) || !affine_steps_by_row(nest, at, length))
        return;
    EACH (known, *streams)
        if (known->storage == storage)
            return;
    PUSH(arena, *streams, (RowStream){storage, at.offset, length});
}

/* While later passes compute on a row in cache, memory would be idle, so they fetch the next row.
 * Each stream goes to the nest with the most work to hide it behind. */
static RowStreams *share_out_prefetches(Arena *arena, const Region *region) {
    RowStreams streams = {0};
    for (int i = 0; i < region->nests.count; i++) {
        const Nest *nest = region->nests.items[i];
        EACH (expr, nest->exprs)
            if (has_one_loop(nest) && (*expr)->kind == E_LOAD && !(*expr)->operand_count)
                add_stream(arena, region, nest, (*expr)->storage, (*expr)->at, &streams);
        EACH (store, nest->stores)
            if (has_one_loop(nest))
                add_stream(arena, region, nest, store->storage, store->at, &streams);
    }
    RowStreams *shares = NEW(arena, RowStreams, region->nests.count);
    EACH (stream, streams) {
        int host = -1;
        int64_t most = -1;
        for (int i = 0; i < region->nests.count; i++) {
            const Nest *nest = region->nests.items[i];
            int64_t work = nest_cost(nest) / (1 + shares[i].count);
            if (has_one_loop(nest) && dim_same(nest->axes[nest->row_axes].extent, stream->length) &&
                work > most) {
                most = work;
                host = i;
            }
        }
        PUSH(arena, shares[host], *stream);
    }
    return shares;
}

/* Each pass over a row waits for the result of the one before, which for a short row takes as
 * long as the pass. So each goes over a block of rows, whose waits overlap. */
static int64_t rows_in_a_block(const Region *region, const Vectorised *nests, int lanes) {
    int64_t longest = 1;
    bool waits = false;
    for (int i = 0; i < region->nests.count; i++) {
        const Nest *nest = nests[i].nest;
        longest = larger(longest, dim_highest(nest_extent(nest, nest->row_axes, nest->axis_count)));
        EACH (expr, nest->exprs)
            if ((*expr)->kind == E_WRAP_INDEX)
                return 1; /* a gather looks one row ahead */
        waits |= i + 1 < region->nests.count && nest_parallel_axes(nest) < nest->axis_count;
    }
    int64_t rows = smaller(smaller(BLOCK_ELEMENTS / longest, lanes), dim_highest(region->rows));
    bool cached = dim_estimate(region->rows) < UNCACHED_ELEMENTS / longest;
    return waits && cached && rows >= FEWEST_BLOCK_ROWS ? rows : 1;
}

/* What is computed once for each row takes a lane. */
static void lower_block(VectorProgram *p, Vectorised nest, NestSite site) {
    Nest *lone = nest_copy(p->arena, nest.nest);
    nest_simplify(p->arena, lone);
    if (lone->axis_count == 1 && lone->row_axes == 1) {
        lower_nest(p, vectorise_along(p->arena, lone, 0, p->lanes), site);
        return;
    }
    site.place = EMIT(p, V_LOOP, emit_number(p, 0), site.rows, emit_number(p, 1));
    site.row = EMIT(p, V_COPY, EMIT(p, V_PLUS, site.row, site.place));
    site.rows = NULL;
    lower_nest(p, nest, site);
    emit_end(p);
}

static KernelWork lower_rows(VectorProgram *p, const Region *region, const Vectorised *nests,
                             NestSite site) {
    bool turned = nests->axis != NO_AXIS && nests->axis < nests->nest->row_axes;
    int64_t together = turned ? p->lanes : rows_in_a_block(region, nests, p->lanes);
    KernelWork work = {.items = dim_ceil_div(region->rows, dim_of(together))};
    site.region = region;
    site.together = together;
    site.row_locals = place_row_locals(p, region, together, &work.scratch_bytes);
    site.row = dim_is(region->rows, 1) ? emit_number(p, 0) : loop_over_items(p);
    if (together > 1) {
        VectorOp *most = emit_number(p, together);
        site.row = EMIT(p, V_TIMES, site.row, most);
        VectorOp *left = EMIT(p, V_MINUS, emit_size(p, region->rows), site.row);
        site.rows = EMIT(p, V_COPY, EMIT(p, V_LESSER, left, most));
    }
    const RowStreams *shares = share_out_prefetches(p->arena, region);
    for (int i = 0; i < region->nests.count; i++) {
        site.prefetches = shares[i];
        (site.rows && !turned ? lower_block : lower_nest)(p, nests[i], site);
        add_work(&work, nests[i]);
    }
    if (!dim_is(region->rows, 1))
        emit_end(p);
    return work;
}

/* An item is one position of the axes outside some axis, and a span of that axis. Spans that
 * follow each other are one loop, since open sizes may leave little in each. */
static KernelWork lower_lone_nest(VectorProgram *p, Vectorised nest, NestSite site) {
    const Axis *axes = nest.nest->axes;
    int count = nest.nest->axis_count;
    int axis = nest_parallel_axes(nest.nest) - 1;
    if (nest.axis != NO_AXIS && nest.axis < axis)
        axis = nest.axis;
    while (axis > 0 && dim_estimate(nest_extent(nest.nest, axis, count)) < ITEM_ITERATIONS)
        axis--;
    int64_t inner = larger(dim_estimate(nest_extent(nest.nest, axis + 1, count)), 1);
    int64_t alignment = axis != nest.axis ? 1
                        : reduces_in_groups(nest.nest, axis, nest.tile_axis, p->lanes)
                            ? GROUP * ITEM_ALIGNMENT
                            : ITEM_ALIGNMENT;
    int64_t span = round_up(ceil_div(ITEM_ITERATIONS, inner), alignment);
    Dim spans = dim_ceil_div(axes[axis].extent, dim_of(span));
    nest.nest->row_axes = axis;

    site.first = EMIT(p, V_FIRST_ITEM, NULL);
    site.end = EMIT(p, V_END_ITEM, NULL);
    site.row = axis > 0 ? loop_over_segments(p, &site, emit_size(p, spans)) : emit_number(p, 0);
    site.first = EMIT(p, V_COPY, emit_arithmetic(p, V_TIMES, site.first, emit_number(p, span)));
    VectorOp *end = emit_arithmetic(p, V_TIMES, site.end, emit_number(p, span));
    site.end = EMIT(p, V_COPY, EMIT(p, V_LESSER, end, emit_size(p, axes[axis].extent)));
    site.whole_vectors = true;
    lower_nest(p, nest, site);
    if (axis > 0)
        emit_end(p);
    KernelWork work = {.items = dim_mul(nest_extent(nest.nest, 0, axis), spans)};
    add_work(&work, nest);
    return work;
}

static KernelWork lower_version(VectorProgram *p, const Region *region, const Vectorised *nests,
                                bool seldom) {
    const Nest *nest = nests->nest;
    bool worth_cutting = region->nests.count == 1 && nest_parallel_axes(nest) > 0 &&
                         dim_highest(nest_extent(nest, 0, nest->axis_count)) > ITEM_ITERATIONS;
    NestSite site = {.seldom = seldom};
    return worth_cutting ? lower_lone_nest(p, *nests, site) : lower_rows(p, region, nests, site);
}

static KernelWork lower_versions(VectorProgram *p, const Region *region, const Version *version) {
    if (dim_is_static(version->condition))
        return lower_version(p, region, version->nests, false);
    EMIT(p, V_IF_LESS, emit_size(p, version->condition), emit_number(p, 1));
    KernelWork work = lower_versions(p, region, version + 1);
    EMIT(p, V_ELSE, NULL);
    KernelWork instead = lower_version(p, region, version->nests, true);
    emit_end(p);
    work.items = dim_select(version->condition, instead.items, work.items);
    work.scratch_bytes = dim_select(version->condition, instead.scratch_bytes, work.scratch_bytes);
    return work;
}

void emit_region(Generator *g, const Region *region) {
    const char *label =
        describe_nests(g->arena, (const Nest *const *)region->nests.items, region->nests.count);
    Kernel *k = kernel_create(g, *label ? label : "copy");
    k->launch.takes_any_byte = true;
    EACH (nest, region->nests)
        declare_outputs(k, *nest, region);
    VectorProgram *p = vector_program(k);
    Vectorised *usual = NEW(p->arena, Vectorised, region->nests.count);
    for (int i = 0; i < region->nests.count; i++)
        usual[i] = vectorise(p->arena, region->nests.items[i], g->target);
    Versions versions = versions_for_short_axes(p->arena, region, usual, g->target);
    KernelWork work = lower_versions(p, region, versions.items);
    print_program(p);
    kernel_end(k, work);
}
