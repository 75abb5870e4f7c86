/* Lays a region or an epilogue out as a program: its blocks, buffers, accesses and work items. */
#include "codegen/interpreted/interpreted.h"

_Static_assert(MAX_AXES < (int)INTERPRETER_AXES, "a nest and its spare axis fit a program");

/* Tuned on Zen 5. */
enum {
    BLOCK_ELEMENTS = 2048,
    SQUARE_COLUMNS = 128, /* of a block that is transposed, or reduced down its columns */
    GROUP_ELEMENTS = 4096,
    /* Costs, in vector instructions. */
    START_COST = 600,
    DISPATCH_COST = 30,
    ROW_COST = 2,
    FOLD_COST = 12,
    TRANSPOSING_COST = 8,
    STRIDED_COST = 2, /* for each element */
};

#define WORDS(Type) ((int)(sizeof(Type) / sizeof(int64_t)))
#define FIELD(start, Type, field) ((start)[offsetof(Type, field) / sizeof(int64_t)])

typedef struct {
    Generator *g;
    const Region *region; /* NULL for an epilogue */
    Launch launch;
} Encoder;

/* Blocks. */

typedef struct {
    BlockAxes axes;
    int64_t max_columns;
    double cost; /* of an iteration */
} Blocking;

static Dim stride_along(const Nest *nest, Affine at, int axis) {
    return axis < nest->axis_count ? at.strides[axis] : dim_of(0);
}

static bool is_strided(const Nest *nest, Affine at, BlockAxes axes) {
    Dim stride = stride_along(nest, at, axes.column);
    return dim_lowest(stride) < 0 || dim_highest(stride) > 1;
}

static int64_t likely_extent(const Nest *nest, int axis) {
    return axis < nest->axis_count ? larger(dim_estimate(nest->axes[axis].extent), 1) : 1;
}

static Blocking weigh_blocking(const Nest *nest, BlockAxes axes, int lanes) {
    int64_t strided = 0, transposed = 0, folds = 0;
    for (int i = 0; i < nest->exprs.count + nest->stores.count; i++) {
        const Store *store =
            i < nest->exprs.count ? NULL : &nest->stores.items[i - nest->exprs.count];
        const Expr *expr = store ? store->value : nest->exprs.items[i];
        Affine at = store ? store->at : expr->at;
        if (at.strides && is_strided(nest, at, axes)) {
            bool turns =
                dtype_size(expr->dtype) == 4 && dim_is(stride_along(nest, at, axes.row), 1);
            ++*(turns ? &transposed : &strided);
        }
        folds += store && store->reduces && dim_is(stride_along(nest, at, axes.column), 0);
    }
    bool reduces_rows = axes.row < nest->axis_count && nest->axes[axes.row].reduced;
    Blocking b = {axes, transposed || reduces_rows ? SQUARE_COLUMNS : BLOCK_ELEMENTS};
    int64_t columns = smaller(likely_extent(nest, axes.column), b.max_columns);
    int64_t rows = smaller(likely_extent(nest, axes.row), BLOCK_ELEMENTS / larger(columns, lanes));
    int64_t vectors = ceil_div(columns, lanes), passes = nest->exprs.count + nest->stores.count;
    int64_t per_row = vectors * nest_cost(nest) + passes * ROW_COST + folds * FOLD_COST +
                      strided * columns * STRIDED_COST;
    int64_t turning = transposed * vectors * round_up(rows, lanes) * TRANSPOSING_COST;
    b.cost = (double)(passes * DISPATCH_COST + rows * per_row + turning) / (double)(rows * columns);
    return b;
}

/* Chooses among the axes in the mask. On a tie the inner ones win, and those keep to the order of
 * memory. A block has rows unless its columns are sure to fill it: an open size may be small. */
static Blocking choose_blocking(const Nest *nest, uint32_t candidates, int lanes) {
    int none = nest->axis_count;
    Blocking best = weigh_blocking(nest, (BlockAxes){none, none}, lanes);
    for (int column = none - 1; column >= 0; column--) {
        if (!(candidates >> column & 1))
            continue;
        uint32_t rows = candidates & ((1U << none) - 1) & ~(1U << column);
        if (!rows || dim_lowest(nest->axes[column].extent) >= BLOCK_ELEMENTS)
            rows |= 1U << none;
        for (int row = none; row >= 0; row--) {
            if (!(rows >> row & 1))
                continue;
            Blocking b = weigh_blocking(nest, (BlockAxes){row, column}, lanes);
            if (b.cost < best.cost || best.axes.column == none)
                best = b;
        }
    }
    return best;
}

/* Buffers. */

static bool needs_buffer(const Nest *nest, const Draft *draft, BlockAxes axes) {
    if (draft->opcode != I_LOAD)
        return draft->opcode != I_STORE;
    return draft->size < 4 ||
           (draft->size == 4 && (!dim_is(stride_along(nest, draft->expr->at, axes.column), 1) ||
                                 (draft->expr->kind == E_PRODUCT && axes.column < nest->row_axes)));
}

/* Numbers the buffers so that no result shares one with its operands, and returns their count. */
static int assign_buffers(Arena *arena, const Nest *nest, Listing listing, BlockAxes axes,
                          int *buffers) {
    int *last_use = NEW(arena, int, listing.drafts.count);
    for (int i = 0; i < listing.drafts.count; i++)
        for (int j = 0; j < listing.drafts.items[i].operand_count; j++)
            last_use[listing.drafts.items[i].operands[j]] = i;
    int *busy_until = NEW(arena, int, listing.drafts.count), count = 0;
    for (int i = listing.first_of_body; i < listing.drafts.count; i++) {
        if (!needs_buffer(nest, &listing.drafts.items[i], axes))
            continue;
        while (buffers[i] < count && busy_until[buffers[i]] >= i)
            buffers[i]++;
        busy_until[buffers[i]] = last_use[i];
        count += buffers[i] == count;
    }
    return count;
}

/* Accesses. */

static int find_storage(Views views, const Storage *storage) {
    for (int i = 0; i < views.count; i++)
        if (views.items[i].storage == storage)
            return i;
    return -1;
}

static int tensor_number(const Encoder *e, const Storage *storage) {
    int input = find_storage(e->launch.inputs, storage);
    int output = find_storage(e->launch.outputs, storage),
        local = find_row_local(e->region, storage);
    int inputs = e->launch.inputs.count;
    return local >= 0    ? inputs + e->launch.outputs.count + local
           : output >= 0 ? inputs + output
                         : input;
}

static void add_operand(Encoder *e, Views *views, Storage *storage) {
    if (tensor_number(e, storage) < 0)
        PUSH(e->g->arena, *views, view_from(e->g->arena, storage, dim_of(0)));
}

static void add_operands(Encoder *e, const Nest *const *nests, int count) {
    for (int i = 0; i < count; i++)
        EACH (store, nests[i]->stores)
            add_operand(e, &e->launch.outputs, store->storage);
    for (int i = 0; i < count; i++) {
        EACH (expr, nests[i]->exprs)
            if ((*expr)->kind == E_LOAD)
                add_operand(e, &e->launch.inputs, (*expr)->storage);
        EACH (origin, nests[i]->sources)
            origins_add(e->g->arena, &e->launch.sources, *origin);
    }
}

static Dim *add_words(Encoder *e, int count) {
    for (int i = 0; i < count; i++)
        PUSH(e->g->arena, e->launch.params, dim_of(0));
    return e->launch.params.items + e->launch.params.count - count;
}

/* Returns its place among the parameters. */
static int add_access(Encoder *e, const Nest *nest, int tensor, Affine at) {
    int place = e->launch.params.count;
    Dim *access = add_words(e, WORDS(Access) + nest->axis_count + 1);
    FIELD(access, Access, tensor) = dim_of(tensor);
    FIELD(access, Access, offset) = at.offset;
    for (int axis = 0; axis < nest->axis_count; axis++)
        access[WORDS(Access) + axis] = at.strides[axis];
    return place;
}

/* Nests. */

static void encode_instruction(Encoder *e, const Nest *nest, const Draft *draft, int start,
                               int place, int64_t buffer) {
    const Expr *expr = draft->expr;
    int source = 0, destination = 0;
    if (draft->opcode == I_WRAP) {
        source = origins_add(e->g->arena, &e->launch.sources, expr->node->origin);
    } else if (expr) {
        int tensor = expr->kind == E_PRODUCT ? PRODUCT_TENSOR
                     : expr->storage         ? tensor_number(e, expr->storage)
                                             : 0;
        source = add_access(e, nest, tensor, expr->at) - start;
    }
    if (draft->store)
        destination =
            add_access(e, nest, tensor_number(e, draft->store->storage), draft->store->at) - start;
    Dim *words = e->launch.params.items + place;
    FIELD(words, Instruction, opcode) = dim_of(draft->opcode);
    for (int i = 0; i < 3 && draft->operand_count; i++)
        (&FIELD(words, Instruction, operands))[i] =
            dim_of(draft->operands[smaller(i, draft->operand_count - 1)]);
    FIELD(words, Instruction, buffer) = dim_of(buffer);
    FIELD(words, Instruction, source) = dim_of(source);
    FIELD(words, Instruction, destination) = dim_of(destination);
    FIELD(words, Instruction, size) = dim_of(draft->size);
    FIELD(words, Instruction, argument) = draft->argument;
}

static void encode_nest(Encoder *e, const Nest *nest, Blocking blocking) {
    enum { VECTOR_BYTES = 4 * INTERPRETER_LANES };
    Arena *arena = e->g->scratch;
    Listing listing = select_instructions(arena, nest, blocking.axes);
    int count = listing.drafts.count, *buffers = NEW(arena, int, count), widest = 4;
    int buffer_count = assign_buffers(arena, nest, listing, blocking.axes, buffers);
    EACH (draft, listing.drafts)
        widest = (int)larger(widest, draft->size);
    int64_t literals = round_up(count * (int64_t)sizeof(Grid), VECTOR_BYTES);
    int64_t blocks = literals + listing.first_start * VECTOR_BYTES;
    int64_t room = (INTERPRETER_BYTES - blocks) / larger(buffer_count, 1) / widest;
    int64_t capacity = smaller(room / INTERPRETER_LANES * INTERPRETER_LANES, BLOCK_ELEMENTS);
    if (capacity <= 0)
        arena_fail(arena, INGOT_ERROR_INTERNAL, "a loop is too large for the interpreter");

    int start = e->launch.params.count, code = start + WORDS(NestProgram) + nest->axis_count + 1;
    add_words(e, code - start + count * WORDS(Instruction));
    for (int i = 0; i < count; i++)
        encode_instruction(e, nest, &listing.drafts.items[i], start, code + i * WORDS(Instruction),
                           i < listing.first_start ? literals + i * VECTOR_BYTES
                                                   : blocks + buffers[i] * capacity * widest);
    Dim *words = e->launch.params.items + start;
    FIELD(words, NestProgram, words) = dim_of(e->launch.params.count - start);
    FIELD(words, NestProgram, axis_count) = dim_of(nest->axis_count + 1);
    FIELD(words, NestProgram, row_axes) = dim_of(nest->row_axes);
    FIELD(words, NestProgram, parallel_axes) = dim_of(nest_parallel_axes(nest));
    FIELD(words, NestProgram, row_axis) = dim_of(blocking.axes.row);
    FIELD(words, NestProgram, column_axis) = dim_of(blocking.axes.column);
    FIELD(words, NestProgram, capacity) = dim_of(capacity);
    FIELD(words, NestProgram, max_columns) = dim_of(smaller(blocking.max_columns, capacity));
    FIELD(words, NestProgram, first_start) = dim_of(listing.first_start);
    FIELD(words, NestProgram, first_of_body) = dim_of(listing.first_of_body);
    FIELD(words, NestProgram, instruction_count) = dim_of(count);
    for (int axis = 0; axis <= nest->axis_count; axis++)
        words[WORDS(NestProgram) + axis] =
            axis < nest->axis_count ? nest->axes[axis].extent : dim_of(1);
}

/* The mask of the axes that a group of rows spans. */
static uint32_t axes_within_group(const Nest *nest) {
    return UINT32_MAX << larger(nest->row_axes - 1, 0);
}

InterpreterCost interpreter_cost(const Nest *nest, int lanes) {
    int passes = nest->exprs.count + nest->stores.count;
    return (InterpreterCost){START_COST + passes * DISPATCH_COST,
                             choose_blocking(nest, axes_within_group(nest), lanes).cost};
}

/* A lone nest's rows are its outer axes, down to the first axis of its blocks or to one that has
 * little inside. Returns how many rows a block spans. */
static int64_t cut_into_rows(Nest *nest, Blocking blocking) {
    int axis = (int)smaller(blocking.axes.row, blocking.axes.column);
    axis = (int)smaller(axis, nest_parallel_axes(nest) - 1);
    while (axis > 0 && dim_highest(nest_extent(nest, axis, nest->axis_count)) < GROUP_ELEMENTS)
        axis--;
    nest->row_axes = axis + 1;
    if (axis == blocking.axes.column)
        return blocking.max_columns;
    return axis == blocking.axes.row && blocking.max_columns < BLOCK_ELEMENTS ? INTERPRETER_LANES
                                                                              : 1;
}

Launch interpreted_region(Generator *g, const Region *region) {
    const Nest *const *nests = (const Nest *const *)region->nests.items;
    const char *label = describe_nests(g->arena, nests, region->nests.count);
    label = arena_printf(g->arena, "%s" INTERPRETED_MARK, *label ? label : "copy");
    Encoder e = {g, region, {STEP_LIBRARY, L_INTERPRETER, .label = label}};
    add_operands(&e, nests, region->nests.count);
    add_words(&e, WORDS(RegionProgram));
    EACH (local, region->row_locals) {
        Dim elements = dim_of(0);
        dim_divide_exactly((*local)->elements, region->rows, &elements);
        *add_words(&e, 1) = dim_mul(elements, dim_of(dtype_size((*local)->dtype)));
    }
    Dim rows = region->rows, longest = dim_of(1), cost = dim_of(0);
    int64_t multiple = 1;
    EACH (each, region->nests) {
        Nest *nest = nest_copy(g->scratch, *each);
        Blocking blocking = choose_blocking(nest, axes_within_group(nest), g->target->lanes);
        if (region->nests.count == 1 && !region->row_locals.count) {
            multiple = cut_into_rows(nest, blocking);
            rows = nest_extent(nest, 0, nest->row_axes);
        }
        encode_nest(&e, nest, blocking);
        Dim iterations = nest_extent(nest, 0, nest->axis_count);
        longest = dim_max(longest, nest_extent(nest, nest->row_axes, nest->axis_count));
        cost = dim_add(
            cost, dim_mul(iterations, dim_of((int64_t)(blocking.cost * g->target->lanes) + 1)));
        e.launch.flops = dim_add(e.launch.flops, nest_flops(nest));
    }
    Dim groups = dim_div(dim_of(GROUP_ELEMENTS / multiple), longest);
    Dim *words = e.launch.params.items;
    FIELD(words, RegionProgram, rows) = rows;
    FIELD(words, RegionProgram, group_rows) = dim_mul(dim_max(groups, dim_of(1)), dim_of(multiple));
    FIELD(words, RegionProgram, cost) = cost;
    FIELD(words, RegionProgram, nest_count) = dim_of(region->nests.count);
    FIELD(words, RegionProgram, local_count) = dim_of(region->row_locals.count);
    return e.launch;
}

Launch interpreted_epilogue(Generator *g, const Nest *original) {
    Encoder e = {g};
    add_operands(&e, &original, 1);
    Nest *nest = nest_copy(g->scratch, original);
    Shape result = nest->producer->outputs->shape;
    nest_cut_rows(g->scratch, nest, shape_elements((Shape){result.rank - 1, result.dims}));
    /* A delivered block spans the last of the row axes, and the last axis of all. */
    int none = nest->axis_count, row = nest->row_axes ? nest->row_axes - 1 : none;
    BlockAxes axes = nest->row_axes < none ? (BlockAxes){row, none - 1} : (BlockAxes){none, row};
    encode_nest(&e, nest, (Blocking){axes, BLOCK_ELEMENTS});
    return e.launch;
}
