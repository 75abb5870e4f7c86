/* Prints the nest that takes a heavy kernel's result, a block at a time. */
#include "codegen/nest_code.h"

/* An inlined epilogue is compiled once for each register of a tile. */
enum { MAX_INLINED_COST = 40, INLINED_WEIGHT_PER_COST = 6 };

static const Nest *epilogue_of(const Kernel *k) {
    return k->generator->task->heavy->epilogue;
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

static void print_epilogue(Kernel *k, const Nest *nest) {
    kernel_include(k, "epilogue/epilogue.h");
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
        add_once(k->arena, streams, kernel_pointer(k, storage, &offset, false));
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
