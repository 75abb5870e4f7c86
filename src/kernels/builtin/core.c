#include "kernels/builtin/core.h"

#include "kernels/builtin/core_step.h"

#include <string.h>

/* Elementwise kernels. */

typedef struct {
    Walk walk;
    PanelFunction *function;
} ElementwiseTiling;

static const char *tile_map(ingot_tiling *step, PanelFunction *function, int64_t cost) {
    ElementwiseTiling *map = step->tiling_data;
    REQUIRE(walkable(step->outputs), "the output's type or shape is not supported");
    walk_init(&map->walk, step->outputs);
    for (int i = 0; i < step->input_count; i++) {
        REQUIRE(operands_same_shape(&step->inputs[i], step->outputs), "the shapes differ");
        walk_add(&map->walk, &step->inputs[i]);
    }
    walk_plan(&map->walk, PANEL_ELEMENTS);
    map->function = function;
    share_out(step, &map->walk, MOVE_COST + cost);
    return NULL;
}

/* For a step whose tiling data starts with a walk over its one output and then its inputs. */
static void start_work(WalkCursor *cursor, const BuiltinArgs *args, const ingot_work *work) {
    int inputs = args->tiling->input_count;
    void *data[WALK_OPERANDS] = {args->data[inputs]};
    for (int i = 0; i < inputs; i++)
        data[i + 1] = args->data[i];
    walk_start(cursor, args->tiling->tiling_data, data, work->begin, work->end);
}

static int32_t run_map(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ElementwiseTiling *map = args->tiling->tiling_data;
    WalkCursor cursor;
    for (start_work(&cursor, args, work); walk_next(&cursor);)
        map->function(&cursor.panel);
    return INGOT_KERNEL_OK;
}

static PanelFunction *best_copy(int width) {
    return width == 4 ? PICK_ISA(vector_panels)->copy32 : copy_panel(width);
}

static const char *tile_copy(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 0), "expected one input and one output");
    int width = dtype_size(step->outputs->dtype);
    REQUIRE(dtype_size(step->inputs->dtype) == width, "the types differ in width");
    return tile_map(step, best_copy(width), 0);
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
    PanelFunction *vector = dtype == INGOT_FLOAT ? PICK_ISA(vector_panels)->float32[op] : NULL;
    return vector ? tile_map(step, vector, 2 * info->cost)
                  : tile_map(step, scalar_panel(op, dtype), SCALAR_PENALTY * (info->cost + 4));
}

static const char *tile_select(ingot_tiling *step) {
    REQUIRE(step_has(step, 3, 1, 0), "expected three inputs and one output");
    DType dtype = step->outputs->dtype;
    REQUIRE(step->inputs[0].dtype == INGOT_BOOL && step->inputs[1].dtype == dtype &&
                step->inputs[2].dtype == dtype,
            "expected a bool condition and values of one type");
    int width = dtype_size(dtype);
    return tile_map(step, width == 4 ? PICK_ISA(vector_panels)->select32 : select_panel(width), 2);
}

static const char *tile_cast(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 1), "expected one input, one output and flags");
    DType from = step->inputs->dtype, to = step->outputs->dtype;
    if (from == to)
        return tile_map(step, best_copy(dtype_size(to)), 0);
    REQUIRE(dtype_is_numeric(from) && dtype_is_numeric(to), "only numbers can be cast");
    const VectorCast *cast = PICK_ISA(vector_panels)->casts;
    while (cast->function && (cast->from != from || cast->to != to))
        cast++;
    return tile_map(step, cast->function, cast->function ? 4 : 8 * SCALAR_PENALTY);
}

static int32_t run_cast(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    if (((const ElementwiseTiling *)step->tiling_data)->function)
        return run_map(block, work);
    WalkCursor cursor;
    const Panel *p = &cursor.panel;
    for (start_work(&cursor, args, work); walk_next(&cursor);)
        for (int64_t row = 0; row < p->rows.length; row++)
            cast_elements(
                (Elements){step->inputs->dtype, panel_row(p, 1, row), p->columns.step[1]},
                (Elements){step->outputs->dtype, panel_row(p, 0, row), p->columns.step[0]},
                p->columns.length, (unsigned)step->params[0]);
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
    return tile_map(step, NULL, 4 * SCALAR_PENALTY);
}

static int32_t run_wrap_index(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    WalkCursor cursor;
    const Panel *p = &cursor.panel;
    for (start_work(&cursor, args, work); walk_next(&cursor);)
        for (int64_t row = 0; row < p->rows.length; row++)
            for (int64_t column = 0, index; column < p->columns.length; column++) {
                if (!read_index(panel_at(p, 1, row, column), args->tiling->params[0], &index, work))
                    return INGOT_KERNEL_BAD_INDEX;
                memcpy(panel_at(p, 0, row, column), &index, sizeof index);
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

enum { GATHER_OUTPUT, GATHER_DATA, GATHER_INDICES };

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
    ElementwiseTiling *map = step->tiling_data;
    walk_init(&map->walk, y);
    walk_add(&map->walk, &(Operand){x->dtype, y->rank, y->shape, data_strides});
    walk_add(&map->walk, &(Operand){INGOT_INT64, y->rank, y->shape, index_strides});
    walk_plan(&map->walk, PANEL_ELEMENTS);
    map->function = best_copy(dtype_size(y->dtype));
    share_out(step, &map->walk, 2 * MOVE_COST);
    return NULL;
}

typedef struct {
    int64_t limit, stride, width; /* of the indexed axis, and of an element in bytes */
    PanelFunction *copy;
} Gathering;

/* For a panel with one index per row. */
static bool gather_rows(const Panel *p, const Gathering *g, ingot_work *work) {
    Panel one = {.columns = p->columns, .rows.length = 1};
    for (int64_t row = 0, index; row < p->rows.length; row++) {
        if (!read_index(panel_row(p, GATHER_INDICES, row), g->limit, &index, work))
            return false;
        one.data[GATHER_OUTPUT] = panel_row(p, GATHER_OUTPUT, row);
        one.data[GATHER_DATA] = panel_row(p, GATHER_DATA, row) + index * g->stride * g->width;
        g->copy(&one);
    }
    return true;
}

static bool gather_elements(const Panel *p, const Gathering *g, ingot_work *work) {
    for (int64_t row = 0; row < p->rows.length; row++)
        for (int64_t column = 0, index; column < p->columns.length; column++) {
            if (!read_index(panel_at(p, GATHER_INDICES, row, column), g->limit, &index, work))
                return false;
            char *to = panel_at(p, GATHER_OUTPUT, row, column);
            const char *from = panel_at(p, GATHER_DATA, row, column) + index * g->stride * g->width;
            if (g->width == 4) /* the common width, without a call */
                memcpy(to, from, 4);
            else
                memcpy(to, from, (size_t)g->width);
        }
    return true;
}

static int32_t run_gather(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = args->tiling->inputs;
    int64_t axis = args->tiling->params[0];
    const ElementwiseTiling *map = args->tiling->tiling_data;
    Gathering g = {x->shape[axis], x->strides[axis], dtype_size(x->dtype), map->function};
    WalkCursor cursor;
    const Panel *p = &cursor.panel;
    for (start_work(&cursor, args, work); walk_next(&cursor);) {
        bool by_row = p->columns.step[GATHER_INDICES] == 0 && p->columns.length >= 8;
        if (!(by_row ? gather_rows : gather_elements)(p, &g, work))
            return INGOT_KERNEL_BAD_INDEX;
    }
    return INGOT_KERNEL_OK;
}

static const Builtin kernels[] = {
    [K_COPY] = {"copy", tile_copy, run_map, sizeof(ElementwiseTiling)},
    [K_SCALAR] = {"scalar", tile_scalar, run_map, sizeof(ElementwiseTiling)},
    [K_SELECT] = {"select", tile_select, run_map, sizeof(ElementwiseTiling)},
    [K_CAST] = {"cast", tile_cast, run_cast, sizeof(ElementwiseTiling)},
    [K_WRAP_INDEX] = {"wrap_index", tile_wrap_index, run_wrap_index, sizeof(ElementwiseTiling)},
    [K_IOTA] = {"iota", tile_iota, run_iota},
    [K_SIZES] = {"sizes", tile_sizes, run_sizes},
    [K_REDUCE] = {"reduce", tile_reduce, run_reduce, sizeof(Reduce)},
    [K_GATHER] = {"gather", tile_gather, run_gather, sizeof(ElementwiseTiling)},
};

DEFINE_FAMILY(core_kernels, FAMILY_CORE, kernels);
