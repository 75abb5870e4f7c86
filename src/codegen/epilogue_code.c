/* Lowers the nest that takes a heavy kernel's result, a block at a time. */
#include "codegen/lower.h"

static Dim result_columns(const Nest *nest) {
    Shape result = nest->producer->outputs->shape;
    return result.dims[result.rank - 1];
}

/* Each row of the block is cut into segments of `length`, which are the rows of the nest. */
static void lower_segments(VectorProgram *p, Vectorised nest, NestSite site, Dim length) {
    VectorOp *width = emit_size(p, length), *segment = loop_over_segments(p, &site, width);
    VectorOp *per_row = emit_size(p, dim_div(result_columns(nest.nest), length));
    site.row = EMIT(p, V_COPY, emit_term(p, segment, site.row, per_row));
    site.whole_vectors = false;
    site.product_start = emit_term(p, site.product_start, segment, width);
    lower_nest(p, nest, site);
    emit_end(p);
}

static void print_epilogue(Kernel *k, const Nest *nest, BlockPromise blocks) {
    kernel_include(k, "epilogue/epilogue.h");
    declare_outputs(k, nest, NULL);
    VectorProgram *p = vector_program(k);
    VectorOp *zero = emit_number(p, 0), *rows = EMIT(p, V_BLOCK_ROWS, NULL);
    NestSite site = {.first = zero, .end = emit_number(p, blocks.columns)};
    if (!blocks.columns) {
        site.first = EMIT(p, V_BLOCK_COLUMN, NULL);
        site.end = EMIT(p, V_PLUS, site.first, EMIT(p, V_BLOCK_COLUMNS, NULL));
    }
    site.whole_vectors = blocks.aligned;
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
    print_epilogue(k, nest, blocks);
    return kernel_finish(k, (KernelWork){0});
}

const char *kernel_epilogue(Kernel *k) {
    const Nest *nest = k->generator->task->heavy->epilogue;
    k->text = &k->epilogue;
    print_epilogue(k, nest, (BlockPromise){.aligned = true});
    k->text = &k->body;
    const char *operations = describe_nests(k->arena, &nest, 1);
    if (*operations)
        k->launch.label = arena_printf(k->arena, "%s + %s", k->launch.label, operations);
    return OWN_NAME "_epilogue";
}
