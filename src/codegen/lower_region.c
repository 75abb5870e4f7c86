/* Lowers a region as one kernel, whose work items are its rows. */
#include "codegen/lower.h"

enum {
    /* Row locals up to this total go on the stack, where the C compiler can see through them. */
    STACK_BYTES = 16 << 10,
    CACHE_LINE = 64,
    /* A smaller tensor is probably in cache. */
    STREAM_ELEMENTS = 32 << 10,
    /* A lone nest is cut into items of about this many iterations... */
    ITEM_ITERATIONS = 4096,
    /* ...whose edges along a vectorised loop are multiples of this, on every target. */
    ITEM_ALIGNMENT = 16,
};

/* Each has room for whole vectors. Adds what they take of the scratch to `*scratch`. */
static VectorOp **place_row_locals(VectorProgram *p, const Region *region, Dim *scratch) {
    VectorOp **pointers = NEW(p->arena, VectorOp *, region->row_locals.count);
    int64_t stack = 0;
    for (int i = 0; i < region->row_locals.count; i++) {
        const Storage *storage = region->row_locals.items[i];
        Dim elements = dim_of(0);
        dim_divide_exactly(storage->elements, region->rows, &elements);
        elements = dim_mul(dim_ceil_div(elements, dim_of(p->lanes)), dim_of(p->lanes));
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

static KernelWork lower_rows(VectorProgram *p, const Region *region, const Target *target) {
    KernelWork work = {.items = region->rows};
    NestSite site = {.region = region,
                     .row_locals = place_row_locals(p, region, &work.scratch_bytes)};
    site.row = dim_is(region->rows, 1) ? emit_number(p, 0) : loop_over_items(p);
    const RowStreams *shares = share_out_prefetches(p->arena, region);
    for (int i = 0; i < region->nests.count; i++) {
        Vectorised nest = vectorise(p->arena, region->nests.items[i], target);
        site.prefetches = shares[i];
        lower_nest(p, nest, site);
        add_work(&work, nest);
    }
    if (!dim_is(region->rows, 1))
        emit_end(p);
    return work;
}

/* An item is one position of the axes outside some axis, and a span of that axis. */
static KernelWork lower_lone_nest(VectorProgram *p, Vectorised nest) {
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

    VectorOp *item = loop_over_items(p), *part = item, *length = emit_number(p, span);
    NestSite site = {.row = emit_number(p, 0), .whole_vectors = true};
    if (axis > 0) {
        site.row = EMIT(p, V_COPY, emit_arithmetic(p, V_QUOTIENT, item, emit_size(p, spans)));
        part = EMIT(p, V_REMAINDER, item, emit_size(p, spans));
    }
    site.first = EMIT(p, V_COPY, emit_arithmetic(p, V_TIMES, part, length));
    VectorOp *end = EMIT(p, V_PLUS, site.first, length);
    site.end = EMIT(p, V_COPY, EMIT(p, V_LESSER, end, emit_size(p, axes[axis].extent)));
    lower_nest(p, nest, site);
    emit_end(p);
    KernelWork work = {.items = dim_mul(nest_extent(nest.nest, 0, axis), spans)};
    add_work(&work, nest);
    return work;
}

static bool is_worth_sharing_out(const Region *region) {
    const Nest *nest = region->nests.items[0];
    return region->nests.count == 1 && nest_parallel_axes(nest) > 0 &&
           dim_highest(nest_extent(nest, 0, nest->axis_count)) > ITEM_ITERATIONS;
}

void emit_region(Generator *g, const Region *region) {
    const char *label =
        describe_nests(g->arena, (const Nest *const *)region->nests.items, region->nests.count);
    Kernel *k = kernel_create(g, *label ? label : "copy");
    EACH (nest, region->nests)
        declare_outputs(k, *nest, region);
    VectorProgram *p = vector_program(k);
    KernelWork work =
        is_worth_sharing_out(region)
            ? lower_lone_nest(p, vectorise(k->arena, region->nests.items[0], g->target))
            : lower_rows(p, region, g->target);
    print_program(p);
    kernel_end(k, work);
}
