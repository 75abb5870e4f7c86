/* K_REDUCE shares out the kept axes, so each result is one thread's, summed in one order. */
#include "kernels/builtin/core_step.h"
#include "tensor/cast.h"

#include <math.h>
#include <string.h>

static double identity_of(ScalarOp op, DType dtype) {
    double lowest = dtype == INGOT_BOOL ? 0 : -INFINITY;
    return op == S_ADD ? 0 : op == S_MUL ? 1 : op == S_MIN ? INFINITY : lowest;
}

/* Enough results to fill a block's worth of work, and long runs if they lie side by side. */
static int64_t results_per_item(const Operand *kept, int64_t reduced_elements) {
    int64_t fewest = 1;
    for (int axis = 0; axis < kept->rank; axis++)
        if (kept->shape[axis] > 1 && kept->strides[axis] == 1)
            fewest = REDUCE_COLUMNS / 2;
    return smaller(REDUCE_COLUMNS, larger(fewest, BLOCK_ELEMENTS / larger(reduced_elements, 1)));
}

const char *tile_reduce(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 2), "expected one input, one output, an operation and axes");
    const Operand *x = step->inputs, *y = step->outputs;
    int64_t op = step->params[0], axes = step->params[1];
    REQUIRE((op == S_ADD || op == S_MUL || op == S_MIN || op == S_MAX) &&
                scalar_op_accepts((ScalarOp)op, x->dtype) && x->dtype == y->dtype,
            "no such reduction for this type");
    REQUIRE(walkable(x) && walkable(y) && x->rank == y->rank, "the ranks differ or are too large");

    static const int64_t no_strides[WALK_AXES];
    int64_t reduced_shape[WALK_AXES];
    for (int axis = 0; axis < x->rank; axis++) {
        bool reduced = axes >> axis & 1;
        REQUIRE(y->shape[axis] == (reduced ? 1 : x->shape[axis]), "the output's shape is wrong");
        reduced_shape[axis] = reduced ? x->shape[axis] : 1;
    }
    const int64_t *strides = operand_elements(x) > 0 ? x->strides : no_strides;
    Operand kept = {x->dtype, x->rank, y->shape, strides};

    Reduce *r = step->tiling_data;
    walk_init(&r->reduced, &(Operand){x->dtype, x->rank, reduced_shape, strides});
    walk_plan(&r->reduced, INT64_MAX);
    walk_init(&r->kept, &kept);
    walk_add(&r->kept, y);
    walk_plan(&r->kept, results_per_item(&kept, r->reduced.elements));

    r->vector = x->dtype == INGOT_FLOAT ? (*PICK_ISA(vector_reductions))[op] : NULL;
    r->scalar = scalar_loop((ScalarOp)op, x->dtype);
    r->total_type = r->vector ? INGOT_DOUBLE : x->dtype;
    dtype_write_double(r->total_type, &r->identity, identity_of((ScalarOp)op, x->dtype));
    share_out(step, &r->kept,
              saturating_mul(r->reduced.elements, r->vector ? MOVE_COST / 2 : 8 * SCALAR_PENALTY));
    return NULL;
}

/* Combines the rows of `x` into `totals`, each of which has a slot of 8 bytes. */
static void accumulate(const Reduce *r, Grid x, int64_t rows, int64_t columns, double *totals) {
    const Grid slots = {(char *)totals, 0, sizeof *totals};
    if (r->vector)
        r->vector(x, rows, columns, totals);
    else
        r->scalar(&(Pass){.operands = {slots, slots, x}, .rows = rows, .columns = columns});
}

static void reduce_row(const Reduce *r, const Pass *kept, int64_t row, DType dtype) {
    const Grid x = kept->operands[0], y = kept->operands[1];
    double totals[REDUCE_COLUMNS];
    for (int64_t column = 0; column < kept->columns; column++)
        memcpy(&totals[column], &r->identity, sizeof *totals);

    WalkCursor cursor;
    walk_start(&cursor, &r->reduced, (void *[]){grid_at(x, row, 0)}, 0, INT64_MAX);
    while (walk_next(&cursor)) {
        const Grid reduced = cursor.pass.operands[0];
        for (int64_t i = 0; i < cursor.pass.rows; i++)
            accumulate(r, (Grid){grid_at(reduced, i, 0), reduced.column, x.column},
                       cursor.pass.columns, kept->columns, totals);
    }
    cast_elements((Elements){r->total_type, totals, sizeof *totals},
                  (Elements){dtype, grid_at(y, row, 0), y.column}, kept->columns, 0);
}

int32_t run_reduce(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Reduce *r = args->tiling->tiling_data;
    WalkCursor cursor;
    for (walk_start(&cursor, &r->kept, args->data, work->begin, work->end); walk_next(&cursor);)
        for (int64_t row = 0; row < cursor.pass.rows; row++)
            reduce_row(r, &cursor.pass, row, args->tiling->outputs->dtype);
    return INGOT_KERNEL_OK;
}
