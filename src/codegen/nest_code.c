#include "codegen/nest_code.h"

#include "codegen/nest_printer.h"

/* Groups need a function this long, and a loop of this many vectors that is quick to compile. */
enum { GROUPED_FUNCTION_COST = 14, GROUPED_VECTORS = 16, MAX_GROUPED_COST = 64 };

static void print_from(const NestPrinter *p, int depth);

static void print_exprs(const NestPrinter *p, int depth) {
    EACH (expr, p->nest->exprs)
        if (p->depths[(*expr)->position] == depth)
            print_expr(p, *expr);
}

static void print_results(const NestPrinter *p) {
    continue_reductions(p);
    EACH (store, p->nest->stores)
        if (!accumulates(p, store))
            print_store(p, store);
}

static void print_prefetches(const NestPrinter *p, int axis) {
    EACH (stream, p->site.prefetched) {
        Dim offset = stream->offset;
        const char *pointer = kernel_pointer(p->k, stream->storage, &offset, false);
        kernel_line(p->k, "prefetch(%s, (row + 1) * %s + i%d + %s);", pointer,
                    kernel_size(p->k, stream->length), axis, kernel_size(p->k, offset));
    }
}

/* Without AVX-512's tables, elementary functions are long chains. A CPU overlaps those of several
 * vectors best if they stand side by side. */
static bool suits_groups(const NestPrinter *p, int axis) {
    int lanes = p->k->generator->target->lanes;
    if (lanes == 16 || axis < p->nest->axis_count - 1 || p->nest->producer ||
        nest_cost(p->nest) > MAX_GROUPED_COST ||
        dim_estimate(p->nest->axes[axis].extent) < GROUPED_VECTORS * lanes)
        return false;
    int64_t highest = 0;
    EACH (expr, p->nest->exprs) {
        if (p->depths[(*expr)->position] <= axis)
            continue;
        if (!has_vector_form(p, *expr))
            return false;
        highest = larger(highest, expr_cost(*expr));
    }
    EACH (store, p->nest->stores)
        if (store->value->dtype != INGOT_FLOAT)
            return false;
    return highest >= GROUPED_FUNCTION_COST;
}

static void print_group_loop(NestPrinter p, int axis, const char *end) {
    p.grouped = true;
    kernel_line(p.k, "for (; i%d + GROUP * LANES <= %s; i%d += GROUP * LANES) {", axis, end, axis);
    kernel_line(p.k, "const i64 n = LANES, group = i%d;", axis);
    print_exprs(&p, axis + 1);
    kernel_line(p.k, "EACH_OF_GROUP(i%d) {", axis);
    if (p.site.prefetched.count) {
        kernel_line(p.k, "if (u * LANES %% 16 == 0) {");
        print_prefetches(&p, axis);
        kernel_line(p.k, "}");
    }
    print_results(&p);
    kernel_line(p.k, "}");
    kernel_line(p.k, "}");
}

static void print_vector_loop(const NestPrinter *p, int axis, const char *first, const char *end,
                              bool whole_vectors) {
    Dim extent = p->nest->axes[axis].extent;
    int lanes = p->k->generator->target->lanes;
    Dim vectors;
    kernel_line(p->k, "i64 i%d = %s;", axis, first);
    if (suits_groups(p, axis))
        print_group_loop(*p, axis, end);
    if (dim_highest(extent) >= lanes) {
        kernel_line(p->k, "for (; i%d + LANES <= %s; i%d += LANES) {", axis, end, axis);
        kernel_line(p->k, "const i64 n = LANES;");
        print_prefetches(p, axis);
        print_from(p, axis + 1);
        kernel_line(p->k, "}");
    }
    if (whole_vectors && dim_divide_exactly(extent, dim_of(lanes), &vectors))
        return;
    kernel_line(p->k, "if (i%d < %s) {", axis, end);
    if (whole_vectors && dim_is_static(extent))
        kernel_line(p->k, "const i64 n = %d;", (int)(extent.constant % lanes));
    else
        kernel_line(p->k, "const i64 n = %s - i%d;", end, axis);
    print_from(p, axis + 1);
    kernel_line(p->k, "}");
}

static void print_tile_loop(const NestPrinter *p, int axis, const char *end) {
    kernel_line(p->k, "for (i64 i%d = 0; i%d < %s;) {", axis, axis, end);
    kernel_line(p->k, "const i64 m = min_i64(%s - i%d, LANES);", end, axis);
    EACH (expr, p->nest->exprs)
        if (loads_by_tiles(*expr, p->vector_axis, axis))
            print_tile_load(p, *expr);
    kernel_line(p->k, "for (i64 t = 0; t < m; t++, i%d++) {", axis);
    print_from(p, axis + 1);
    kernel_line(p->k, "}");
    kernel_line(p->k, "}");
}

static void print_loop(const NestPrinter *p, int axis) {
    bool partial = axis == p->nest->row_axes && p->site.first;
    const char *first = partial ? p->site.first : "0";
    const char *end = partial ? p->site.end : kernel_size(p->k, p->nest->axes[axis].extent);
    if (axis == p->vector_axis) {
        print_vector_loop(p, axis, first, end, !partial || p->site.whole_vectors);
        return;
    }
    if (axis == p->tile_axis) {
        print_tile_loop(p, axis, end);
        return;
    }
    bool unrolled = !partial && axis == p->nest->axis_count - 1 && is_unrolled(p->nest);
    kernel_line(p->k, "%sfor (i64 i%d = %s; i%d < %s; i%d++) {", unrolled ? "UNROLL " : "", axis,
                first, axis, end, axis);
    print_from(p, axis + 1);
    kernel_line(p->k, "}");
}

/* Prints what stands within `depth` loops. */
static void print_from(const NestPrinter *p, int depth) {
    const Nest *nest = p->nest;
    print_exprs(p, depth);
    if (depth == nest->axis_count) {
        print_results(p);
    } else if (depth == nest_parallel_axes(nest)) {
        start_reductions(p);
        print_loop(p, depth);
        finish_reductions(p);
    } else {
        print_loop(p, depth);
    }
}

static const int *find_depths(Arena *arena, const Nest *nest) {
    int *depths = NEW(arena, int, nest->exprs.count);
    for (int i = 0; i < nest->exprs.count; i++) {
        const Expr *expr = nest->exprs.items[i];
        depths[i] = nest->row_axes;
        for (int axis = nest->row_axes; expr->at.strides && axis < nest->axis_count; axis++)
            if (!dim_is(expr->at.strides[axis], 0))
                depths[i] = axis + 1;
        for (int j = 0; j < expr->operand_count; j++)
            depths[i] = (int)larger(depths[i], depths[expr->operands[j]->position]);
    }
    return depths;
}

static void print_row_position(Kernel *k, const Nest *nest) {
    for (int axis = 0; axis < nest->row_axes; axis++) {
        const char *inner = kernel_size(k, nest_extent(nest, axis + 1, nest->row_axes));
        if (axis == 0)
            kernel_line(k, "const i64 i0 = (u64)row / %s;", inner);
        else
            kernel_line(k, "const i64 i%d = (u64)row / %s %% %s;", axis, inner,
                        kernel_size(k, nest->axes[axis].extent));
    }
}

void declare_outputs(Kernel *k, const Nest *nest, const Region *region) {
    EACH (store, nest->stores) {
        Dim offset = store->at.offset;
        if (find_row_local(region, store->storage) < 0)
            kernel_pointer(k, store->storage, &offset, true);
    }
}

void print_nest(Kernel *k, Vectorised nest, NestSite site) {
    NestPrinter p = {.k = k,
                     .arena = k->arena,
                     .nest = nest.nest,
                     .site = site,
                     .vector_axis = nest.axis,
                     .tile_axis = nest.tile_axis,
                     .varying = find_varying(k->arena, nest.nest, nest.axis),
                     .depths = find_depths(k->arena, nest.nest)};
    EACH (origin, p.nest->sources)
        origins_add(k->arena, &k->launch.sources, *origin);
    print_row_position(k, p.nest);
    print_from(&p, p.nest->row_axes);
}
