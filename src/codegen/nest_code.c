#include "codegen/nest_code.h"

#include "codegen/nest_printer.h"
#include "codegen/spelling.h"
#include "ir/custom.h"

#include <string.h>

/* Taking turns among accumulators hides the latency of adding, and keeps long sums accurate. */
enum { ACCUMULATORS = 4, MIN_VECTORS_TO_TAKE_TURNS = 8 };
/* A longer sum is made of blocks of this many vectors, since rounding errors add up. */
enum { VECTORS_PER_BLOCK = 4096 };
/* An inlined epilogue is compiled once for each register of a tile. */
enum { MAX_INLINED_COST = 40 };

/* Reductions. Store s accumulates in a<s>_0, a<s>_1... */

static bool accumulates(const NestPrinter *p, const Store *store) {
    return store->reduces && nest_parallel_axes(p->nest) < p->nest->axis_count;
}

static bool reduces_across_lanes(const NestPrinter *p) {
    return p->vector_axis != NO_AXIS && p->nest->axes[p->vector_axis].reduced;
}

static int64_t vectors_reduced(const NestPrinter *p, int64_t (*measure)(Dim)) {
    if (p->vector_axis == NO_AXIS)
        return 0;
    const Nest *nest = p->nest;
    int64_t steps = measure(nest_extent(nest, nest_parallel_axes(nest), nest->axis_count));
    return reduces_across_lanes(p) ? steps / p->k->generator->target->lanes : steps;
}

static int accumulator_count(const NestPrinter *p) {
    return vectors_reduced(p, dim_estimate) >= MIN_VECTORS_TO_TAKE_TURNS ? ACCUMULATORS : 1;
}

static bool sums_in_blocks(const NestPrinter *p, const Store *store) {
    return store->op == S_ADD && vectors_reduced(p, dim_highest) > VECTORS_PER_BLOCK;
}

/* A lone accumulator would lose the small terms of a long float32 sum. */
static DType scalar_accumulator_type(const Store *store) {
    DType dtype = store->value->dtype;
    return dtype == INGOT_FLOAT && store->op == S_ADD ? INGOT_DOUBLE : dtype;
}

static void start_accumulating(const NestPrinter *p, const Store *store, int s) {
    const char *identity = spell_identity(p->arena, store->op, store->value->dtype);
    if (p->vector_axis == NO_AXIS) {
        kernel_line(p->k, "%s a%d_0 = %s;", dtype_suffix(scalar_accumulator_type(store)), s,
                    identity);
        return;
    }
    for (int i = 0; i < accumulator_count(p); i++)
        kernel_line(p->k, "vf32 a%d_%d = v_splat(%s);", s, i, identity);
    if (sums_in_blocks(p, store)) {
        kernel_line(p->k, "vf32 blocks%d = v_splat(0);", s);
        kernel_line(p->k, "i64 left%d = %d;", s, VECTORS_PER_BLOCK);
    }
}

static void close_full_block(const NestPrinter *p, int s) {
    kernel_line(p->k, "if (__builtin_expect(--left%d == 0, 0)) {", s);
    kernel_line(p->k, "left%d = %d;", s, VECTORS_PER_BLOCK);
    for (int i = 0; i < accumulator_count(p); i++)
        kernel_line(p->k, "blocks%d += a%d_%d, a%d_%d = v_splat(0);", s, s, i, s, i);
    kernel_line(p->k, "}");
}

static void accumulate(const NestPrinter *p, const Store *store, int s) {
    const char *op = scalar_ops[store->op].name;
    if (p->vector_axis == NO_AXIS) {
        kernel_line(p->k, "a%d_0 = %s_%s(a%d_0, %s);", s, op,
                    dtype_suffix(scalar_accumulator_type(store)), s, scalar_of(p, store->value));
        return;
    }
    const char *value = vector_of(p, store->value);
    if (reduces_across_lanes(p))
        value = arena_printf(p->arena, "v_pad(%s, n, %s)", value,
                             spell_identity(p->arena, store->op, INGOT_FLOAT));
    int last = accumulator_count(p) - 1;
    kernel_line(p->k, "const vf32 next%d = v_%s(%s, a%d_0);", s, op, value, s);
    for (int i = 0; i < last; i++)
        kernel_line(p->k, "a%d_%d = a%d_%d;", s, i, s, i + 1);
    kernel_line(p->k, "a%d_%d = next%d;", s, last, s);
    if (sums_in_blocks(p, store))
        close_full_block(p, s);
}

static void finish_accumulating(const NestPrinter *p, const Store *store, int s) {
    const char *op = scalar_ops[store->op].name;
    for (int count = accumulator_count(p) / 2; count > 0; count /= 2)
        for (int i = 0; i < count; i++)
            kernel_line(p->k, "a%d_%d = v_%s(a%d_%d, a%d_%d);", s, i, op, s, i, s, i + count);
    if (sums_in_blocks(p, store))
        kernel_line(p->k, "a%d_0 += blocks%d;", s, s);
    const char *total = arena_printf(p->arena, "a%d_0", s);
    if (p->vector_axis == NO_AXIS)
        print_scalar_store(p, store, total);
    else if (reduces_across_lanes(p))
        print_scalar_store(p, store, arena_printf(p->arena, "v_fold(%s, v_%s)", total, op));
    else
        print_vector_store(p, store, total);
}

static void for_accumulators(const NestPrinter *p,
                             void (*print)(const NestPrinter *, const Store *, int)) {
    for (int s = 0; s < p->nest->stores.count; s++)
        if (accumulates(p, &p->nest->stores.items[s]))
            print(p, &p->nest->stores.items[s], s);
}

/* Loops. */

static void print_from(const NestPrinter *p, int depth);

static void print_prefetches(const NestPrinter *p, int axis) {
    EACH (stream, p->site.prefetched) {
        Dim offset = stream->offset;
        const char *pointer = kernel_pointer(p->k, stream->storage, &offset, false);
        kernel_line(p->k, "prefetch(%s, (row + 1) * %s + i%d + %s);", pointer,
                    kernel_size(p->k, stream->length), axis, kernel_size(p->k, offset));
    }
}

static void print_vector_loop(const NestPrinter *p, int axis, const char *first, const char *end,
                              bool whole_vectors) {
    Dim extent = p->nest->axes[axis].extent;
    int lanes = p->k->generator->target->lanes;
    Dim vectors;
    kernel_line(p->k, "i64 i%d = %s;", axis, first);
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
    EACH (expr, nest->exprs)
        if (p->depths[(*expr)->position] == depth)
            print_expr(p, *expr);
    if (depth == nest->axis_count) {
        for_accumulators(p, accumulate);
        EACH (store, nest->stores)
            if (!accumulates(p, store))
                print_store(p, store);
    } else if (depth == nest_parallel_axes(nest)) {
        for_accumulators(p, start_accumulating);
        print_loop(p, depth);
        for_accumulators(p, finish_accumulating);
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

/* Each row of the block is cut into segments, which are the rows of the nest. */
static NestSite open_segments(Kernel *k, Dim columns, Dim length) {
    const char *width = kernel_size(k, length);
    kernel_line(k, "for (i64 r = 0; r < block.rows; r++)");
    kernel_line(
        k, "for (i64 s = (u64)block.column / %s; s * %s < block.column + block.columns; s++) {",
        width, width);
    kernel_line(k, "const i64 row = (block.row + r) * (%s / %s) + s;", kernel_size(k, columns),
                width);
    kernel_line(k, "const i64 shift = block.column - s * %s;", width);
    kernel_line(k, "const i64 first = max_i64(shift, 0), end = min_i64(shift + block.columns, %s);",
                width);
    return (NestSite){.first = "first", .end = "end"};
}

static NestSite open_rows(Kernel *k) {
    kernel_line(k, "for (i64 r = 0; r < block.rows; r++) {");
    kernel_line(k, "const i64 row = block.row + r, shift = block.column;");
    return (NestSite){.first = "block.column",
                      .end = "block.column + block.columns",
                      .whole_vectors = k->aligned_blocks};
}

static Dim result_columns(const Nest *nest) {
    Shape result = nest->producer->outputs->shape;
    return result.dims[result.rank - 1];
}

bool epilogue_suits_registers(Arena *arena, const Nest *nest, const Target *target) {
    int last = nest->axis_count - 1;
    if (nest->row_axes > 1 || nest->row_axes != last ||
        !dim_same(nest->axes[last].extent, result_columns(nest)))
        return false;
    EACH (store, nest->stores)
        if (!dim_is(store->at.strides[last], 1))
            return false;
    Vectorised vectorised = vectorise(arena, nest, target);
    return vectorised.axis == last && vectorised.cost <= MAX_INLINED_COST;
}

void print_epilogue(Kernel *k, const Nest *nest) {
    kernel_include(k, "epilogue.h");
    declare_outputs(k, nest, NULL);
    if (k->block_columns)
        kernel_line(k, "block.column = 0, block.columns = %s;",
                    kernel_size(k, dim_of(k->block_columns)));
    Dim columns = result_columns(nest),
        length = nest_extent(nest, nest->row_axes, nest->axis_count);
    NestSite site = dim_same(length, columns) ? open_rows(k) : open_segments(k, columns, length);
    print_nest(k, vectorise(k->arena, nest, k->generator->target), site);
    kernel_line(k, "}");
}

static const char *operation_name(const Expr *expr) {
    if (expr->kind == E_LOAD && expr->operand_count)
        return "gather";
    if (expr->kind != E_PRIMITIVE)
        return NULL;
    Primitive primitive = expr->node->primitive;
    if (primitive == P_EXPRESSION)
        return expr->node->call.custom->plan.type;
    return primitive == P_SCALAR ? scalar_ops[expr->node->op].name : primitive_name(primitive);
}

static void mention(Text *text, Map *seen, const char *prefix, const char *name) {
    const char *word = arena_printf(text->arena, "%s%s", prefix, name);
    void **slot = map_slot(seen, word, strlen(word));
    if (!*slot)
        text_printf(text, "%s%s", text->length ? " + " : "", word);
    *slot = seen;
}

const char *describe_nests(Arena *arena, const Nest *const *nests, int count) {
    Text text = {arena};
    Map seen = {arena};
    for (int i = 0; i < count; i++) {
        EACH (expr, nests[i]->exprs)
            if (operation_name(*expr))
                mention(&text, &seen, "", operation_name(*expr));
        EACH (store, nests[i]->stores)
            if (store->reduces)
                mention(&text, &seen, "reduce ", scalar_ops[store->op].name);
    }
    return text_string(&text);
}
