/* Walks the loops of a program a block at a time, and dispatches its instructions. */
#include "base/common.h"
#include "kernels/interpreter/block.h"
#include "kernels/simd/loops.h"

enum { CACHE_LINE = 64 };

#define move_block PER_ISA(move_block)

/* A nest while it runs over the box [low, high) of its loop variables. */
typedef struct {
    const NestProgram *nest;
    const Instruction *instructions;
    void *const *tensors;
    ingot_work *work;
    char *buffers;
    Grid *results; /* by instruction */
    const void *product;
    i64 product_offset, product_strides[INTERPRETER_AXES];
    i64 low[INTERPRETER_AXES], high[INTERPRETER_AXES];
    i64 at[INTERPRETER_AXES], rows, columns; /* the current block */
} Frame;

/* The current block of an access to elements of `size` bytes. */
INLINE Grid locate(const Frame *f, i64 word, i64 size, bool in_memory) {
    const Access *access = (const Access *)((const i64 *)f->nest + word);
    const bool is_product = access->tensor == PRODUCT_TENSOR;
    const i64 *strides = is_product ? f->product_strides : access->strides;
    i64 element = is_product ? f->product_offset : access->offset;
    for (i64 axis = 0; axis < f->nest->axis_count - 1; axis++)
        element += f->at[axis] * strides[axis];
    const void *start = is_product ? f->product : in_memory ? f->tensors[access->tensor] : NULL;
    return (Grid){(char *)((uintptr_t)start + (uintptr_t)(element * size)),
                  f->rows > 1 ? strides[f->nest->row_axis] * size : 0,
                  strides[f->nest->column_axis] * size};
}

/* Finds room for a result that differs from row to row, and from column to column, or does not. */
INLINE void place_result(const Frame *f, const Instruction *in, i64 size, bool by_row,
                         bool by_column, Pass *pass) {
    pass->rows = by_row ? f->rows : 1;
    pass->columns = by_column ? f->columns : size == 4 ? LANES : 1;
    if (in->destination && by_column) {
        pass->result = locate(f, in->destination, size, true);
        if (pass->result.column == size && (pass->result.row != 0) == by_row)
            return;
    }
    pass->result = (Grid){f->buffers + in->buffer, by_row ? pass->columns * size : 0, size};
}

INLINE Grid as_operand(const Pass *pass, bool by_column) {
    return (Grid){pass->result.data, pass->result.row, by_column ? pass->result.column : 0};
}

INLINE Grid compute(const Frame *f, const Instruction *in) {
    const Operation *operation = &PER_ISA(operations)[in->opcode];
    Pass p;
    p.a = f->results[in->operands[0]];
    p.b = f->results[in->operands[1]];
    p.c = f->results[in->operands[2]];
    const bool by_row = (p.a.row | p.b.row | p.c.row) && !operation->folds_rows;
    const bool by_column = (p.a.column | p.b.column | p.c.column) && !operation->folds_columns;
    place_result(f, in, operation->size, by_row, by_column, &p);
    if (operation->folds_rows)
        p.rows = f->rows;
    else if (operation->folds_columns)
        p.columns = f->columns;
    else
        join_rows(&p);
    operation->run(&p);
    return as_operand(&p, by_column);
}

INLINE Grid load(const Frame *f, const Instruction *in) {
    const Grid from = locate(f, in->source, in->size, true);
    if (in->size == 8 || (in->size == 4 && from.column == 4))
        return from;
    Pass p;
    place_result(f, in, 4, from.row, from.column, &p);
    move_block(p.result, 4, from, in->size, p.rows, p.columns);
    return as_operand(&p, from.column);
}

static void store(const Frame *f, const Instruction *in) {
    const Grid to = locate(f, in->destination, in->size, true), from = f->results[in->operands[0]];
    if (to.data != from.data || to.row != from.row || to.column != from.column)
        move_block(to, in->size, from, at_least(in->size, 4), to.row ? f->rows : 1,
                   to.column ? f->columns : 1);
}

static Grid gather(const Frame *f, const Instruction *in) {
    const Grid from = locate(f, in->source, in->size, true), index = f->results[in->operands[0]];
    const i64 size = at_least(in->size, 4), step = in->argument * in->size;
    Pass p;
    place_result(f, in, size, from.row | index.row, from.column | index.column, &p);
    for (i64 r = 0; r < p.rows; r++) {
        char *to = p.result.data + r * p.result.row, *row = from.data + r * from.row;
        const char *indices = index.data + r * index.row;
        const i64 run = index.column ? 1 : p.columns; /* the columns that share an index */
        for (i64 n = 0; n < p.columns; n += run) {
            char *first = row + n * from.column + AT(const i64, indices + n * index.column) * step;
            if (run == 1 && in->size == 4)
                AT(u32, to + n * 4) = AT(u32, first);
            else
                move_block((Grid){to + n * size, 0, size}, size, (Grid){first, 0, from.column},
                           in->size, 1, run);
        }
    }
    return as_operand(&p, from.column | index.column);
}

/* Runs I_INDEX or I_WRAP. False if an index is out of range. */
static bool make_indices(const Frame *f, const Instruction *in, Grid *out) {
    const bool wraps = in->opcode == I_WRAP;
    const Grid from = wraps ? f->results[in->operands[0]] : locate(f, in->source, 1, false);
    Pass p;
    place_result(f, in, 8, from.row, from.column, &p);
    for (i64 r = 0; r < p.rows; r++) {
        i64 *to = (i64 *)(p.result.data + r * p.result.row);
        for (i64 n = 0; n < p.columns; n++) {
            const i64 at = (i64)(uintptr_t)from.data + r * from.row + n * from.column;
            if (!wraps)
                to[n] = at;
            else if (!wrap_index(AT(i64, at), in->argument, &to[n], f->work, (i32)in->source))
                return false;
        }
    }
    *out = as_operand(&p, from.column);
    return true;
}

static bool run_block(const Frame *f, i64 first, i64 end) {
    for (i64 i = first; i < end; i++) {
        const Instruction *in = &f->instructions[i];
        if (in->opcode > I_WRAP)
            f->results[i] = compute(f, in);
        else if (in->opcode == I_LOAD)
            f->results[i] = load(f, in);
        else if (in->opcode == I_STORE)
            store(f, in);
        else if (in->opcode == I_GATHER)
            f->results[i] = gather(f, in);
        else if (!make_indices(f, in, &f->results[i]))
            return false;
    }
    return true;
}

/* Runs some instructions for each block of the box, which spans only the first `axes` axes. */
static bool run_box(Frame *f, i64 axes, i64 first, i64 end) {
    const NestProgram *nest = f->nest;
    const i64 y = nest->row_axis, x = nest->column_axis;
    for (i64 axis = 0; axis < nest->axis_count; axis++)
        if ((f->at[axis] = f->low[axis]) >= f->high[axis] && axis < axes)
            return true;
    const i64 height = y < axes ? f->high[y] : 1, width = x < axes ? f->high[x] : 1;
    const i64 columns = at_most(width - f->low[x], nest->max_columns);
    const i64 rows = (u32)nest->capacity / (u32)at_least(columns, LANES);
    for (i64 axis = 0; axis >= 0;) {
        f->rows = at_most(rows, height - f->at[y]);
        f->columns = at_most(columns, width - f->at[x]);
        if (!run_block(f, first, end))
            return false;
        for (axis = axes - 1; axis >= 0; axis--) {
            f->at[axis] += axis == x ? columns : axis == y ? rows : 1;
            if (f->at[axis] < f->high[axis])
                break;
            f->at[axis] = f->low[axis];
        }
    }
    return true;
}

/* Sets the box along the axes [first, end) to the position that is `number`-th among theirs. */
INLINE void select_position(Frame *f, i64 first, i64 end, i64 number) {
    for (i64 axis = end - 1; axis >= first; axis--) {
        const i64 extent = f->nest->extents[axis];
        f->low[axis] = axis == first ? number : number % extent;
        f->high[axis] = f->low[axis] + 1;
        number = axis == first ? 0 : number / extent;
    }
}

/* Sets the box to as many of the rows [row, end) as form one, and returns their number. */
INLINE i64 select_rows(Frame *f, i64 row, i64 end) {
    const i64 last = f->nest->row_axes - 1;
    if (last < 0)
        return 1;
    select_position(f, 0, last + 1, row);
    f->high[last] = at_most(f->low[last] + end - row, f->nest->extents[last]);
    return f->high[last] - f->low[last];
}

static void enter_nest(Frame *f, const NestProgram *nest, char *buffers) {
    f->nest = nest;
    f->instructions = (const Instruction *)(nest->extents + nest->axis_count);
    f->results = (Grid *)buffers;
    f->buffers = buffers;
    CONTRACT(nest->axis_count <= INTERPRETER_AXES && nest->max_columns <= nest->capacity);
    for (i64 axis = 0; axis < nest->axis_count; axis++)
        f->low[axis] = f->product_strides[axis] = 0, f->high[axis] = nest->extents[axis];
    for (i64 i = 0; i < nest->first_start; i++) {
        const Instruction *in = &f->instructions[i];
        f->results[i] = (Grid){buffers + in->buffer};
        AT(vi32, f->results[i].data) = v_splat_int((i32)in->argument);
        if (in->size == 8)
            AT(i64, f->results[i].data) = in->argument;
    }
}

static bool run_rows(const NestProgram *nest, void *const *tensors, i64 row, i64 end,
                     ingot_work *work) {
    _Alignas(64) char buffers[INTERPRETER_BYTES];
    Frame f;
    f.tensors = tensors;
    f.work = work;
    enter_nest(&f, nest, buffers);
    while (row < end) {
        row += select_rows(&f, row, end);
        if (nest->first_start < nest->first_of_body)
            run_box(&f, nest->parallel_axes, nest->first_start, nest->first_of_body);
        if (!run_box(&f, nest->axis_count - 1, nest->first_of_body, nest->instruction_count))
            return false;
    }
    return true;
}

/* The nest's other axes span a row of the heavy kernel's result. The last one is a segment of it,
 * such as one head of attention. */
int32_t PER_ISA(interpret_epilogue)(const void *arguments, ingot_work *work) {
    const EpilogueArgs *args = arguments;
    const NestProgram *nest = (const NestProgram *)args->params;
    const Block block = args->block;
    _Alignas(64) char buffers[INTERPRETER_BYTES];
    Frame f;
    f.tensors = args->tensors;
    f.work = work;
    f.product = block.values;
    enter_nest(&f, nest, buffers);
    /* The spare axis stands in for one that is missing. */
    const i64 spare = nest->axis_count - 1, y = nest->row_axes ? nest->row_axes - 1 : spare;
    const i64 x = nest->row_axes < spare ? spare - 1 : spare, length = nest->extents[x];
    f.product_strides[y] = block.stride;
    f.product_strides[x] = 1;
    for (i64 r = 0, rows; r < block.rows; r += rows) {
        rows = select_rows(&f, block.row + r, block.row + block.rows);
        for (i64 n = 0; n < block.columns; n += f.high[x] - f.low[x]) {
            select_position(&f, nest->row_axes, spare, block.column + n);
            f.high[x] = at_most(f.low[x] + block.columns - n, length);
            f.product_offset = (r - f.low[y]) * block.stride + n - f.low[x];
            run_box(&f, spare, nest->first_of_body, nest->instruction_count);
        }
    }
    return INGOT_KERNEL_OK;
}

/* Scratch memory holds the addresses of all tensors, and then each row local. */

static i64 table_room(const ingot_tiling *tiling) {
    const RegionProgram *region = descriptor_of(tiling);
    const i64 count = tiling->input_count + tiling->output_count + region->local_count;
    return round_up(count * (i64)sizeof(void *), CACHE_LINE);
}

static i64 local_room(const RegionProgram *region, i64 local) {
    return round_up(region->local_bytes[local] * at_most(region->group_rows, region->rows),
                    CACHE_LINE);
}

static const char *tile(ingot_tiling *tiling) {
    const RegionProgram *region = descriptor_of(tiling);
    tiling->block_dim = ceil_div(region->rows, region->group_rows);
    tiling->cost = region->cost;
    tiling->scratch_bytes = table_room(tiling);
    for (i64 i = 0; i < region->local_count; i++)
        tiling->scratch_bytes += local_room(region, i);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const RegionProgram *region = descriptor_of(args->tiling);
    const i64 operands = args->tiling->input_count + args->tiling->output_count;
    void **tensors = work->scratch;
    __builtin_memcpy(tensors, args->data, (size_t)operands * sizeof *tensors);
    for (i64 item = work->begin; item < work->end; item++) {
        const i64 row = item * region->group_rows;
        /* A row local is addressed as if it were whole, though only this group's rows exist. */
        uintptr_t room = (uintptr_t)work->scratch + (uintptr_t)table_room(args->tiling);
        for (i64 i = 0; i < region->local_count; room += (uintptr_t)local_room(region, i++))
            tensors[operands + i] = (void *)(room - (uintptr_t)(row * region->local_bytes[i]));
        const i64 *word = region->local_bytes + region->local_count;
        for (i64 i = 0; i < region->nest_count; i++, word += ((const NestProgram *)word)->words)
            if (!run_rows((const NestProgram *)word, tensors, row,
                          at_most(row + region->group_rows, region->rows), work))
                return INGOT_KERNEL_BAD_INDEX;
    }
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(interpreter_kernel) = {tile, run};
