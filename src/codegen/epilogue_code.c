/* Lowers the nest that takes a heavy kernel's result, a block at a time. */
#include "codegen/lower.h"

/* An inlined epilogue is compiled once for each register of a tile. */
enum { MAX_INLINED_COST = 40, INLINED_WEIGHT_PER_COST = 6 };

static const Nest *epilogue_of(const Kernel *k) {
    return k->generator->task->heavy->epilogue;
}

static Dim result_columns(const Nest *nest) {
    Shape result = nest->producer->outputs->shape;
    return result.dims[result.rank - 1];
}

/* Whether it is worth printing for each vector of a register tile. */
static bool suits_registers(Arena *arena, const Nest *nest, const Target *target) {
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

/* Each row of the block is cut into segments of `length`, which are the rows of the nest. */
static void lower_segments(VectorProgram *p, Vectorised nest, NestSite site, Dim length) {
    VectorOp *width = emit_size(p, length), *zero = emit_number(p, 0), *one = emit_number(p, 1);
    VectorOp *first = EMIT(p, V_QUOTIENT, site.first, width);
    VectorOp *last = EMIT(p, V_QUOTIENT, EMIT(p, V_MINUS, site.end, one), width);
    VectorOp *end = EMIT(p, V_COPY, EMIT(p, V_PLUS, last, one));
    VectorOp *segment = EMIT(p, V_LOOP, first, end, one);
    VectorOp *start = EMIT(p, V_TIMES, segment, width);
    VectorOp *per_row = emit_size(p, dim_div(result_columns(nest.nest), length));
    site.row = EMIT(p, V_COPY, emit_term(p, segment, site.row, per_row));
    site.first = EMIT(p, V_COPY, EMIT(p, V_GREATER, EMIT(p, V_MINUS, site.first, start), zero));
    site.end = EMIT(p, V_COPY, EMIT(p, V_LESSER, EMIT(p, V_MINUS, site.end, start), width));
    site.whole_vectors = false;
    site.product_start = EMIT(p, V_PLUS, site.product_start, start);
    lower_nest(p, nest, site);
    emit_end(p);
}

static void print_epilogue(Kernel *k, const Nest *nest) {
    kernel_include(k, "epilogue/epilogue.h");
    declare_outputs(k, nest, NULL);
    VectorProgram *p = vector_program(k);
    VectorOp *zero = emit_number(p, 0), *rows = EMIT(p, V_BLOCK_ROWS, NULL);
    NestSite site = {.first = zero, .end = emit_number(p, k->block_columns)};
    if (!k->block_columns) {
        site.first = EMIT(p, V_BLOCK_COLUMN, NULL);
        site.end = EMIT(p, V_PLUS, site.first, EMIT(p, V_BLOCK_COLUMNS, NULL));
    }
    site.whole_vectors = k->aligned_blocks;
    site.product = EMIT_SCALAR(p, V_BLOCK_VALUES, nest->producer->outputs->dtype, NULL);

    VectorOp *row = EMIT(p, V_LOOP, zero, rows, emit_number(p, 1));
    VectorOp *row_start = EMIT(p, V_TIMES, row, EMIT(p, V_BLOCK_STRIDE, NULL));
    site.row = EMIT(p, V_PLUS, EMIT(p, V_BLOCK_ROW, NULL), row);
    site.product_start = emit_arithmetic(p, V_MINUS, row_start, site.first);
    Vectorised vectorised = vectorise(k->arena, nest, k->generator->target);
    Dim length = nest_extent(nest, nest->row_axes, nest->axis_count);
    if (dim_same(length, result_columns(nest)))
        lower_nest(p, vectorised, site);
    else
        lower_segments(p, vectorised, site, length);
    emit_end(p);
    print_program(p);
}

Launch generate_epilogue(Generator *g, const Nest *nest, BlockPromise blocks) {
    Kernel *k = kernel_create(g, "epilogue");
    k->is_epilogue = true;
    k->aligned_blocks = blocks.aligned;
    k->block_columns = blocks.columns;
    print_epilogue(k, nest);
    return kernel_finish(k, (KernelWork){0});
}

const char *kernel_epilogue(Kernel *k) {
    if (k->epilogue.length == 0) {
        const Nest *nest = epilogue_of(k);
        int depth = k->depth;
        k->text = &k->epilogue;
        k->depth = 1;
        print_epilogue(k, nest);
        k->text = &k->body;
        k->depth = depth;
        const char *operations = describe_nests(k->arena, &nest, 1);
        if (*operations)
            k->launch.label = arena_printf(k->arena, "%s + %s", k->launch.label, operations);
    }
    return OWN_NAME "_epilogue";
}

void kernel_align_blocks(Kernel *k, int64_t columns) {
    k->aligned_blocks = true;
    k->block_columns = k->inlined_epilogue ? 0 : columns;
}

bool kernel_inline_epilogue(Kernel *k, bool repeats) {
    const Nest *nest = epilogue_of(k);
    if (!suits_registers(k->arena, nest, k->generator->target))
        return false;
    EACH (expr, nest->exprs) /* the result may take the place of such an operand */
        if (repeats && (*expr)->kind == E_LOAD &&
            dim_same((*expr)->storage->elements, nest_extent(nest, 0, nest->axis_count)))
            return false;
    kernel_weigh(k, INLINED_WEIGHT_PER_COST * nest_cost(nest));
    k->inlined_epilogue = true;
    return true;
}

static void add_stream(Kernel *k, Strings *streams, const Nest *nest, Storage *storage,
                       Dim offset) {
    if (storage->dtype == INGOT_FLOAT &&
        dim_same(storage->elements, nest_extent(nest, 0, nest->axis_count)))
        add_once(k->arena, streams, kernel_read(k, kernel_pointer(k, storage, &offset)));
}

Strings kernel_epilogue_streams(Kernel *k) {
    const Nest *nest = epilogue_of(k);
    Strings streams = {0};
    kernel_epilogue(k); /* declares the outputs */
    EACH (store, nest->stores)
        add_stream(k, &streams, nest, store->storage, store->at.offset);
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD)
            add_stream(k, &streams, nest, (*expr)->storage, (*expr)->at.offset);
    return streams;
}
