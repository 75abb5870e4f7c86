#include "kernels/builtin/core.h"

#include "kernels/builtin/core_step.h"

#include <string.h>

/* Elementwise kernels. The cases that networks spend their time in take the interpreter's vector
 * loops, whatever the layout, so an element's result does not depend on where it lies. */

enum { ROOM_LANES = 3 * BLOCK_ELEMENTS }; /* on the stack, for a block of each operand */

typedef union {
    float real;
    uint32_t bits;
} Lane;

typedef struct {
    Walk walk;
    int sizes[WALK_OPERANDS]; /* of an element of each; 0 if there is no such operand */
    BlockMove *move;
    BlockLoop *loop;   /* NULL for a copy, and for a cast that has none */
    bool in_lanes;     /* whether the loop takes its operands as program.h says */
    bool has_literals; /* for its operands b and c */
    Lane literals[2][INTERPRETER_LANES];
} Elementwise;

static const char *tile_map(ingot_tiling *step, Elementwise map, int64_t cost) {
    REQUIRE(walkable(step->outputs), "the output's type or shape is not supported");
    walk_init(&map.walk, step->outputs);
    map.sizes[0] = dtype_size(step->outputs->dtype);
    for (int i = 0; i < step->input_count; i++) {
        REQUIRE(operands_same_shape(&step->inputs[i], step->outputs), "the shapes differ");
        walk_add(&map.walk, &step->inputs[i]);
        map.sizes[i + 1] = dtype_size(step->inputs[i].dtype);
    }
    walk_plan(&map.walk, smaller(BLOCK_ELEMENTS, ROOM_LANES / map.walk.operands));
    map.move = PICK_ISA(move_block);
    share_out(step, &map.walk, MOVE_COST + cost);
    *(Elementwise *)step->tiling_data = map;
    return NULL;
}

static Elementwise by_vectors(Opcode opcode) {
    return (Elementwise){.loop = (*PICK_ISA(operations))[opcode].run, .in_lanes = true};
}

/* For a step whose tiling data starts with a walk over its one output and then its inputs. */
static void start_work(WalkCursor *cursor, const BuiltinArgs *args, const ingot_work *work) {
    int inputs = args->tiling->input_count;
    void *data[WALK_OPERANDS] = {args->data[inputs]};
    for (int i = 0; i < inputs; i++)
        data[i + 1] = args->data[i];
    walk_start(cursor, args->tiling->tiling_data, data, work->begin, work->end);
}

/* Gives each element of an input a lane in `room`. */
static Grid load_lanes(const Elementwise *map, const Pass *p, int input, Lane *room) {
    const Grid from = p->operands[input];
    const bool repeats = !from.column && (!from.row || p->columns > INTERPRETER_LANES);
    const int64_t columns = repeats ? INTERPRETER_LANES : p->columns;
    const Grid to = {(char *)room, from.row ? 4 * columns : 0, 4};
    map->move(to, 4, from, map->sizes[input], from.row ? p->rows : 1, columns);
    return (Grid){to.data, to.row, repeats ? 0 : 4};
}

static bool has_lanes(const Elementwise *map, const Pass *p, int operand) {
    return map->sizes[operand] == 4 && p->operands[operand].column == 4;
}

static void map_in_lanes(const Elementwise *map, Pass *p) {
    _Alignas(64) Lane room[ROOM_LANES];
    const int64_t pitch = round_up(p->rows * p->columns, INTERPRETER_LANES);
    for (int i = 1; i < WALK_OPERANDS; i++)
        if (!map->sizes[i])
            p->operands[i] =
                map->has_literals ? (Grid){(char *)map->literals[i - 2]} : p->operands[i - 1];
        else if (!has_lanes(map, p, i))
            p->operands[i] = load_lanes(map, p, i, room + i * pitch);
    if (has_lanes(map, p, 0)) {
        join_rows(p);
        map->loop(p);
        return;
    }
    const Grid result = p->result;
    const int64_t rows = p->rows, columns = p->columns;
    p->result = (Grid){(char *)room, 4 * columns, 4};
    join_rows(p);
    map->loop(p);
    map->move(result, map->sizes[0], p->result, 4, rows, columns);
}

static int32_t run_map(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Elementwise *map = args->tiling->tiling_data;
    WalkCursor cursor;
    Pass *p = &cursor.pass;
    for (start_work(&cursor, args, work); walk_next(&cursor);)
        if (map->in_lanes)
            map_in_lanes(map, p);
        else if (map->loop)
            map->loop(p);
        else
            map->move(p->result, map->sizes[0], p->a, map->sizes[1], p->rows, p->columns);
    return INGOT_KERNEL_OK;
}

static const char *tile_copy(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 0), "expected one input and one output");
    REQUIRE(dtype_size(step->inputs->dtype) == dtype_size(step->outputs->dtype),
            "the types differ in width");
    return tile_map(step, (Elementwise){0}, 0);
}

static const char *tile_scalar(ingot_tiling *step) {
    REQUIRE(step->param_count == 1 && (uint64_t)step->params[0] < SCALAR_OP_COUNT,
            "unknown scalar operation");
    ScalarOp op = (ScalarOp)step->params[0];
    const ScalarOpInfo *info = &scalar_ops[op];
    REQUIRE(step_has(step, info->operands, 1, 1), "wrong number of operands");
    DType dtype = step->inputs->dtype;
    bool alike = step->inputs[info->operands - 1].dtype == dtype;
    if (op == S_EQUAL && dtype == INGOT_STRING) /* equal strings have equal numbers */
        dtype = INGOT_INT64;
    REQUIRE(alike && scalar_op_accepts(op, dtype) &&
                step->outputs->dtype == (info->gives_bool ? INGOT_BOOL : dtype),
            "the operation does not take these types");
    if (dtype == INGOT_FLOAT && opcode_for(op, dtype) != I_LITERAL)
        return tile_map(step, by_vectors(opcode_for(op, dtype)), 2 * info->cost);
    return tile_map(step, (Elementwise){.loop = scalar_loop(op, dtype)},
                    SCALAR_PENALTY * (info->cost + 4));
}

static const char *tile_select(ingot_tiling *step) {
    REQUIRE(step_has(step, 3, 1, 0), "expected three inputs and one output");
    DType dtype = step->outputs->dtype;
    REQUIRE(step->inputs[0].dtype == INGOT_BOOL && step->inputs[1].dtype == dtype &&
                step->inputs[2].dtype == dtype,
            "expected a bool condition and values of one type");
    if (dtype_size(dtype) <= 4)
        return tile_map(step, by_vectors(I_SELECT), 2);
    return tile_map(step, (Elementwise){.loop = dtype_size(dtype) == 8 ? select_8 : select_16}, 2);
}

static const struct {
    DType from, to;
    Opcode opcode;
    Lane b, c;
} vector_casts[] = {
    {INGOT_FLOAT16, INGOT_FLOAT, I_FLOAT_OF_F16},
    {INGOT_BFLOAT16, INGOT_FLOAT, I_FLOAT_OF_BF16},
    {INGOT_BOOL, INGOT_FLOAT, I_SELECT, {1}, {0}},
    {INGOT_UINT8, INGOT_FLOAT, I_FLOAT_OF_INT},
    {INGOT_INT8, INGOT_FLOAT, I_FLOAT_OF_I8},
    {INGOT_INT32, INGOT_FLOAT, I_FLOAT_OF_INT},
    {INGOT_UINT8, INGOT_INT32, I_AND, {.bits = UINT8_MAX}},
    {INGOT_INT8, INGOT_INT32, I_EXTEND_SIGN, {.bits = UINT8_MAX}, {.bits = 128}},
    {INGOT_FLOAT, INGOT_FLOAT16, I_F16_OF_FLOAT},
    {INGOT_FLOAT, INGOT_BFLOAT16, I_BF16_OF_FLOAT},
    {INGOT_FLOAT, INGOT_UINT8, I_TRUNCATE, {0}, {UINT8_MAX}},
    {INGOT_FLOAT, INGOT_INT8, I_TRUNCATE, {INT8_MIN}, {INT8_MAX}},
};

static const char *tile_cast(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 1), "expected one input, one output and flags");
    DType from = step->inputs->dtype, to = step->outputs->dtype;
    if (from == to)
        return tile_map(step, (Elementwise){0}, 0);
    REQUIRE(dtype_is_numeric(from) && dtype_is_numeric(to), "only numbers can be cast");
    for (size_t i = 0; i < COUNT(vector_casts); i++)
        if (vector_casts[i].from == from && vector_casts[i].to == to) {
            Elementwise map = by_vectors(vector_casts[i].opcode);
            map.has_literals = true;
            for (int lane = 0; lane < INTERPRETER_LANES; lane++)
                map.literals[0][lane] = vector_casts[i].b,
                map.literals[1][lane] = vector_casts[i].c;
            return tile_map(step, map, 4);
        }
    return tile_map(step, (Elementwise){0}, 8 * SCALAR_PENALTY);
}

static int32_t run_cast(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    DType from = step->inputs->dtype, to = step->outputs->dtype;
    if (from == to || ((const Elementwise *)step->tiling_data)->loop)
        return run_map(block, work);
    WalkCursor cursor;
    const Pass *p = &cursor.pass;
    for (start_work(&cursor, args, work); walk_next(&cursor);)
        for (int64_t row = 0; row < p->rows; row++)
            cast_elements((Elements){from, grid_at(p->a, row, 0), p->a.column},
                          (Elements){to, grid_at(p->result, row, 0), p->result.column}, p->columns,
                          (unsigned)step->params[0]);
    return INGOT_KERNEL_OK;
}

/* Indices. */

static bool read_index(const char *element, int64_t limit, int64_t *out_index, ingot_work *work) {
    int64_t index;
    memcpy(&index, element, sizeof index);
    if (index < -limit || index >= limit) {
        kernel_bad_index(work, index, limit);
        return false;
    }
    *out_index = index < 0 ? index + limit : index;
    return true;
}

static const char *tile_wrap_index(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 1) && step->params[0] >= 0, "expected indices and a limit");
    REQUIRE(step->inputs->dtype == INGOT_INT64 && step->outputs->dtype == INGOT_INT64,
            "indices must be int64");
    return tile_map(step, (Elementwise){0}, 4 * SCALAR_PENALTY);
}

static int32_t run_wrap_index(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    WalkCursor cursor;
    const Pass *p = &cursor.pass;
    for (start_work(&cursor, args, work); walk_next(&cursor);)
        for (int64_t row = 0; row < p->rows; row++)
            for (int64_t column = 0, index; column < p->columns; column++) {
                if (!read_index(grid_at(p->a, row, column), args->tiling->params[0], &index, work))
                    return INGOT_KERNEL_BAD_INDEX;
                memcpy(grid_at(p->result, row, column), &index, sizeof index);
            }
    return INGOT_KERNEL_OK;
}

static const char *tile_iota(ingot_tiling *step) {
    REQUIRE(step_has(step, 0, 1, 0) && operand_is(step->outputs, INGOT_INT64, 1),
            "expected one int64 vector");
    step->cost = saturating_mul(step->outputs->shape[0], MOVE_COST);
    return NULL;
}

static int32_t run_iota(const void *block, ingot_work *work) {
    (void)work;
    const BuiltinArgs *args = block;
    const Operand *y = args->tiling->outputs;
    for (int64_t i = 0; i < y->shape[0]; i++)
        memcpy((char *)args->data[0] + i * y->strides[0] * (int64_t)sizeof i, &i, sizeof i);
    return INGOT_KERNEL_OK;
}

static const char *tile_sizes(ingot_tiling *step) {
    REQUIRE(step->input_count == 0 && step->output_count == 1, "expected one output alone");
    REQUIRE(dtype_is_numeric(step->outputs->dtype) && operand_dense(step->outputs) &&
                operand_elements(step->outputs) == step->param_count,
            "expected a dense output with one element per parameter");
    return NULL;
}

static int32_t run_sizes(const void *block, ingot_work *work) {
    (void)work;
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    DType dtype = step->outputs->dtype;
    cast_elements((Elements){INGOT_INT64, (void *)step->params, sizeof(int64_t)},
                  (Elements){dtype, args->data[0], dtype_size(dtype)}, step->param_count, 0);
    return INGOT_KERNEL_OK;
}

/* Gather walks the output. The data stands still along the axes that come from the indices, and
 * the indices along the others. */

static const char *tile_gather(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, 1), "expected data, indices, one output and an axis");
    const Operand *x = &step->inputs[0], *indices = &step->inputs[1], *y = step->outputs;
    int64_t axis = step->params[0];
    REQUIRE(walkable(y) && x->dtype == y->dtype && indices->dtype == INGOT_INT64,
            "expected int64 indices, and an output of the data's type");
    REQUIRE(axis >= 0 && axis < x->rank && y->rank == x->rank - 1 + indices->rank,
            "the axis or a rank is wrong");

    int64_t data_strides[WALK_AXES] = {0}, index_strides[WALK_AXES] = {0};
    for (int i = 0; i < y->rank; i++) {
        bool indexed = i >= axis && i < axis + indices->rank;
        const Operand *source = indexed ? indices : x;
        int64_t own = indexed ? i - axis : i < axis ? i : i + 1 - indices->rank;
        REQUIRE(y->shape[i] == source->shape[own], "the output's shape is wrong");
        if (operand_elements(source) > 0)
            (indexed ? index_strides : data_strides)[i] = source->strides[own];
    }
    Elementwise *map = step->tiling_data;
    walk_init(&map->walk, y);
    walk_add(&map->walk, &(Operand){x->dtype, y->rank, y->shape, data_strides});
    walk_add(&map->walk, &(Operand){INGOT_INT64, y->rank, y->shape, index_strides});
    walk_plan(&map->walk, BLOCK_ELEMENTS);
    map->move = PICK_ISA(move_block);
    share_out(step, &map->walk, 2 * MOVE_COST);
    return NULL;
}

static int32_t run_gather(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = args->tiling->inputs;
    const int64_t axis = args->tiling->params[0], size = dtype_size(x->dtype);
    const int64_t limit = x->shape[axis], stride = x->strides[axis];
    BlockMove *move = ((const Elementwise *)args->tiling->tiling_data)->move;
    WalkCursor cursor;
    for (start_work(&cursor, args, work); walk_next(&cursor);) {
        const Grid y = cursor.pass.result, data = cursor.pass.a, indices = cursor.pass.b;
        const int64_t rows = cursor.pass.rows, columns = cursor.pass.columns;
        const int64_t run = indices.column || columns < 8 ? 1 : columns; /* moved for one index */
        for (int64_t row = 0; row < rows; row++)
            for (int64_t column = 0, index; column < columns; column += run) {
                if (!read_index(grid_at(indices, row, column), limit, &index, work))
                    return INGOT_KERNEL_BAD_INDEX;
                char *to = grid_at(y, row, column);
                char *from = grid_at(data, row, column) + index * stride * size;
                if (run > 1 && (y.column != size || data.column != size))
                    move((Grid){to, 0, y.column}, size, (Grid){from, 0, data.column}, size, 1, run);
                else if (run * size == 4) /* the common size, without a call */
                    memcpy(to, from, 4);
                else
                    memcpy(to, from, (size_t)(run * size));
            }
    }
    return INGOT_KERNEL_OK;
}

static const Builtin kernels[] = {
    [K_COPY] = {"copy", tile_copy, run_map, sizeof(Elementwise)},
    [K_SCALAR] = {"scalar", tile_scalar, run_map, sizeof(Elementwise)},
    [K_SELECT] = {"select", tile_select, run_map, sizeof(Elementwise)},
    [K_CAST] = {"cast", tile_cast, run_cast, sizeof(Elementwise)},
    [K_WRAP_INDEX] = {"wrap_index", tile_wrap_index, run_wrap_index, sizeof(Elementwise)},
    [K_IOTA] = {"iota", tile_iota, run_iota},
    [K_SIZES] = {"sizes", tile_sizes, run_sizes},
    [K_REDUCE] = {"reduce", tile_reduce, run_reduce, sizeof(Reduce)},
    [K_GATHER] = {"gather", tile_gather, run_gather, sizeof(Elementwise)},
};

DEFINE_FAMILY(core_kernels, FAMILY_CORE, kernels);
