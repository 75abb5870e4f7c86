/* Lowers a store that reduces to accumulators. */
#include "codegen/lower.h"

#include <math.h>

/* Taking turns among accumulators hides the latency of adding, and keeps long sums accurate. */
enum { ACCUMULATORS = 4, MIN_VECTORS_TO_TAKE_TURNS = 8 };
/* A longer float32 sum is made of blocks of this many vectors, since rounding errors add up. */
enum { VECTORS_PER_BLOCK = 4096 };

struct Reduction {
    const Store *store;
    VectorOp *identity;
    int count;
    VectorOp *accumulators[ACCUMULATORS];
    VectorOp *blocks, *left; /* the sum of full blocks and the room in this one, or NULL */
};

static bool reduces_across_lanes(const NestIteration *it) {
    return it->vector_axis != NO_AXIS && it->nest->axes[it->vector_axis].reduced;
}

static int64_t vectors_reduced(const NestIteration *it, int64_t (*measure)(Dim)) {
    const Nest *nest = it->nest;
    int64_t steps = measure(nest_extent(nest, nest_parallel_axes(nest), nest->axis_count));
    return reduces_across_lanes(it) ? steps / it->program->lanes : steps;
}

static VectorOp *accumulator(VectorProgram *p, VectorOp *first) {
    return emit_instruction(p, (VectorOp){V_ACCUMULATOR, first->dtype, first->vector, {first}});
}

static void combine_into(VectorProgram *p, VectorOp *total, ScalarOp op, VectorOp *value) {
    EMIT(p, V_ASSIGN, total, lower_operation(p, op, total, value));
}

Reduction *start_reduction(const NestIteration *it, const Store *store, int together) {
    VectorProgram *p = it->program;
    ScalarOp op = store->op;
    DType dtype = store->value->dtype;
    bool sums_floats = dtype == INGOT_FLOAT && op == S_ADD;
    double identity = op == S_MUL ? 1 : op == S_MIN ? INFINITY : op == S_MAX ? -INFINITY : 0;
    Reduction r = {store, .count = 1};
    if (it->vector_axis == NO_AXIS) {
        /* A lone accumulator would lose the small terms of a long float32 sum. */
        r.identity = emit_literal(p, sums_floats ? INGOT_DOUBLE : dtype, identity);
    } else {
        r.identity = as_vector(p, emit_literal(p, dtype, identity));
        if (vectors_reduced(it, dim_estimate) >= MIN_VECTORS_TO_TAKE_TURNS)
            r.count = ACCUMULATORS >> (is_wide(dtype) + (together > 1));
        if (sums_floats && vectors_reduced(it, dim_highest) > VECTORS_PER_BLOCK) {
            r.blocks = accumulator(p, r.identity);
            r.left = accumulator(p, emit_number(p, VECTORS_PER_BLOCK));
        }
    }
    for (int i = 0; i < r.count; i++)
        r.accumulators[i] = accumulator(p, r.identity);
    return COPY(p->arena, Reduction, &r, 1);
}

static void close_block_if_full(VectorProgram *p, const Reduction *r) {
    VectorOp *one = emit_number(p, 1);
    EMIT(p, V_ASSIGN, r->left, EMIT(p, V_MINUS, r->left, one));
    EMIT(p, V_RARELY_IF_LESS, r->left, one);
    EMIT(p, V_ASSIGN, r->left, emit_number(p, VECTORS_PER_BLOCK));
    for (int i = 0; i < r->count; i++) {
        combine_into(p, r->blocks, S_ADD, r->accumulators[i]);
        EMIT(p, V_ASSIGN, r->accumulators[i], r->identity);
    }
    emit_end(p);
}

void accumulate(const NestIteration *it, const Reduction *r) {
    VectorProgram *p = it->program;
    VectorOp *value = lower_cast(p, it->values[r->store->value->position], r->identity->dtype);
    if (reduces_across_lanes(it) && !is_number(it->count, p->lanes))
        value = lower_select(p, EMIT_VECTOR(p, V_FIRST, INGOT_BOOL, it->count), value, r->identity);
    VectorOp *next = lower_operation(p, r->store->op, value, r->accumulators[0]);
    for (int i = 0; i < r->count; i++)
        EMIT(p, V_ASSIGN, r->accumulators[i], i + 1 < r->count ? r->accumulators[i + 1] : next);
    if (r->blocks)
        close_block_if_full(p, r);
}

static VectorOp *join_accumulators(VectorProgram *p, const Reduction *r) {
    for (int count = r->count / 2; count > 0; count /= 2)
        for (int i = 0; i < count; i++)
            combine_into(p, r->accumulators[i], r->store->op, r->accumulators[i + count]);
    return r->accumulators[0];
}

Reduction *start_partial_reduction(const NestIteration *it, const Reduction *total) {
    VectorProgram *p = it->program;
    VectorOp *identity = as_vector(p, total->identity->operands[0]);
    Reduction r = {total->store, identity, total->count};
    for (int i = 0; i < r.count; i++)
        r.accumulators[i] = accumulator(p, identity);
    return COPY(p->arena, Reduction, &r, 1);
}

void add_partial_reduction(const NestIteration *it, const Reduction *total,
                           const Reduction *partial) {
    VectorProgram *p = it->program;
    set_bytewise(p, true);
    VectorOp *bytes = join_accumulators(p, partial);
    set_bytewise(p, false);
    for (int i = 0; i < BYTES_PER_LANE; i++)
        combine_into(p, total->accumulators[i % total->count], total->store->op,
                     EMIT_VECTOR(p, V_QUARTER, bytes->dtype, bytes, emit_number(p, i)));
}

static VectorOp *fold(VectorProgram *p, ScalarOp op, VectorOp *vector) {
    DType dtype = vector->dtype;
    if (dtype == INGOT_FLOAT)
        return emit_instruction(p, (VectorOp){V_FOLD, dtype, false, {vector}, op});
    for (int distance = p->lanes / 2; distance > 0; distance /= 2)
        vector = lower_operation(
            p, op, vector, EMIT_VECTOR(p, V_SWAP_LANES, dtype, vector, emit_number(p, distance)));
    VectorOp *lanes = spill(p, vector);
    return EMIT_SCALAR(p, V_LOAD, dtype,
                       EMIT_SCALAR(p, V_ELEMENT, dtype, lanes, emit_number(p, 0)));
}

void finish_reduction(const NestIteration *it, const Reduction *r) {
    VectorProgram *p = it->program;
    ScalarOp op = r->store->op;
    VectorOp *total = join_accumulators(p, r);
    if (r->blocks)
        total = lower_operation(p, S_ADD, total, r->blocks);
    if (reduces_across_lanes(it))
        total = fold(p, op, total);
    lower_store(it, r->store, lower_cast(p, total, r->store->value->dtype));
}
