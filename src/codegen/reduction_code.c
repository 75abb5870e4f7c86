/* Prints the accumulators of a nest. Store s accumulates in a<s>_0, a<s>_1... */
#include "codegen/nest_printer.h"
#include "codegen/spelling.h"

/* Taking turns among accumulators hides the latency of adding, and keeps long sums accurate. */
enum { ACCUMULATORS = 4, MIN_VECTORS_TO_TAKE_TURNS = 8 };
/* A longer sum is made of blocks of this many vectors, since rounding errors add up. */
enum { VECTORS_PER_BLOCK = 4096 };

bool accumulates(const NestPrinter *p, const Store *store) {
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

void start_reductions(const NestPrinter *p) {
    for_accumulators(p, start_accumulating);
}

void continue_reductions(const NestPrinter *p) {
    for_accumulators(p, accumulate);
}

void finish_reductions(const NestPrinter *p) {
    for_accumulators(p, finish_accumulating);
}
