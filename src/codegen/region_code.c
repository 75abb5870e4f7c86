/* Prints a region as one kernel, whose work items are its rows. */
#include "codegen/nest_code.h"

#include <inttypes.h>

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

/* Returns the bytes of scratch that they take. */
static Dim declare_row_locals(Kernel *k, const Region *region) {
    Dim scratch = dim_of(0);
    int64_t stack = 0;
    for (int i = 0; i < region->row_locals.count; i++) {
        const Storage *storage = region->row_locals.items[i];
        const char *type = dtype_suffix(storage->dtype);
        Dim elements = dim_of(0);
        dim_divide_exactly(storage->elements, region->rows, &elements);
        Dim bytes = dim_mul(elements, dim_of(dtype_size(storage->dtype)));
        if (dim_is_static(bytes) && bytes.constant > 0 && stack + bytes.constant <= STACK_BYTES) {
            stack += bytes.constant;
            kernel_line(k, "%s%s local%d[%" PRId64 "];",
                        bytes.constant >= CACHE_LINE ? "_Alignas(64) " : "", type, i,
                        elements.constant);
            continue;
        }
        kernel_line(k, "%s *const local%d = (void *)((char *)work->scratch + %s);", type, i,
                    kernel_size(k, scratch));
        Dim lines = dim_ceil_div(bytes, dim_of(CACHE_LINE));
        scratch = dim_add(scratch, dim_mul(lines, dim_of(CACHE_LINE)));
    }
    return scratch;
}

static void add_work(KernelWork *work, Vectorised nest) {
    Dim iterations = nest_extent(nest.nest, 0, nest.nest->axis_count);
    int64_t operations = 0;
    EACH (expr, nest.nest->exprs)
        operations += (*expr)->kind == E_PRIMITIVE;
    EACH (store, nest.nest->stores)
        operations += store->reduces;
    work->cost = dim_add(work->cost, dim_mul(iterations, dim_of(nest.cost)));
    work->flops = dim_add(work->flops, dim_mul(iterations, dim_of(operations)));
}

static void add_stream(Arena *arena, const Region *region, const Nest *nest, Storage *storage,
                       Affine at, Streams *streams) {
    Dim length = nest->axes[nest->row_axes].extent;
    if (storage->dtype != INGOT_FLOAT || find_row_local(region, storage) >= 0 ||
        dim_estimate(storage->elements) < STREAM_ELEMENTS ||
        !dim_is(at.strides[nest->row_axes], 1) || !affine_steps_by_row(nest, at, length))
        return;
    EACH (known, *streams)
        if (known->storage == storage)
            return;
    PUSH(arena, *streams, (Stream){storage, at.offset, length});
}

static bool has_one_loop(const Nest *nest) {
    return nest->row_axes > 0 && nest->axis_count == nest->row_axes + 1;
}

/* While later passes compute on a row in cache, memory would be idle, so they fetch the next row.
 * Each stream goes to the nest with the most work to hide it behind. */
static Streams *share_out_prefetches(Arena *arena, const Region *region) {
    Streams streams = {0};
    for (int i = 0; i < region->nests.count; i++) {
        const Nest *nest = region->nests.items[i];
        EACH (expr, nest->exprs)
            if (has_one_loop(nest) && (*expr)->kind == E_LOAD && !(*expr)->operand_count)
                add_stream(arena, region, nest, (*expr)->storage, (*expr)->at, &streams);
        EACH (store, nest->stores)
            if (has_one_loop(nest))
                add_stream(arena, region, nest, store->storage, store->at, &streams);
    }
    Streams *shares = NEW(arena, Streams, region->nests.count);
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

static KernelWork print_rows(Kernel *k, const Region *region) {
    KernelWork work = {.items = region->rows, .scratch_bytes = declare_row_locals(k, region)};
    if (!dim_is(region->rows, 1))
        kernel_line(k, "for (i64 row = work->begin, end = work->end; row < end; row++) {");
    const Streams *prefetched = share_out_prefetches(k->arena, region);
    for (int i = 0; i < region->nests.count; i++) {
        Vectorised nest = vectorise(k->arena, region->nests.items[i], k->generator->target);
        kernel_line(k, "{");
        print_nest(k, nest, (NestSite){.region = region, .prefetched = prefetched[i]});
        kernel_line(k, "}");
        add_work(&work, nest);
    }
    if (!dim_is(region->rows, 1))
        kernel_line(k, "}");
    return work;
}

/* An item is one position of the axes outside some axis, and a span of that axis. */
static KernelWork print_lone_nest(Kernel *k, Vectorised nest) {
    const Axis *axes = nest.nest->axes;
    int count = nest.nest->axis_count;
    int axis = nest.tile_axis == NO_AXIS ? nest_parallel_axes(nest.nest) - 1 : nest.axis;
    while (axis > 0 && dim_estimate(nest_extent(nest.nest, axis, count)) < ITEM_ITERATIONS)
        axis--;
    int64_t inner = larger(dim_estimate(nest_extent(nest.nest, axis + 1, count)), 1);
    int64_t span =
        round_up(ceil_div(ITEM_ITERATIONS, inner), axis == nest.axis ? ITEM_ALIGNMENT : 1);
    Dim spans = dim_ceil_div(axes[axis].extent, dim_of(span));
    nest.nest->row_axes = axis;

    const char *per_row = kernel_size(k, spans);
    kernel_line(k, "for (i64 item = work->begin, items = work->end; item < items; item++) {");
    kernel_line(k, "const i64 row = (u64)item / %s;", per_row);
    kernel_line(k, "const i64 first = (item - row * %s) * %" PRId64 ";", per_row, span);
    kernel_line(k, "const i64 end = min_i64(first + %" PRId64 ", %s);", span,
                kernel_size(k, axes[axis].extent));
    print_nest(k, nest, (NestSite){.first = "first", .end = "end", .whole_vectors = true});
    kernel_line(k, "}");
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
    if (is_worth_sharing_out(region))
        kernel_end(k, print_lone_nest(k, vectorise(g->arena, region->nests.items[0], g->target)));
    else
        kernel_end(k, print_rows(k, region));
}
