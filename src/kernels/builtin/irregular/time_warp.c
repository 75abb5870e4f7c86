/* Dynamic time warping: the cheapest way through a matrix of costs, from corner to corner. */
#include "kernels/builtin/irregular/functions.h"

#include <math.h>

/* A step into a cell goes down a row, across a column, or both. */
enum { DOWN = 1, ACROSS = 2 };

const char *tile_time_warp(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 0) && step_dense(step), "a time warp has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(operand_is(x, INGOT_FLOAT, 2) && larger(x->shape[0], x->shape[1]) <= INT32_MAX &&
                HAS_SHAPE(step->outputs, INGOT_INT32, 2, x->shape[0] + x->shape[1]),
            "a time warp has operands of the wrong type or shape");
    step->block_dim = 1;
    step->scratch_bytes = x->shape[1] * (int64_t)sizeof(float) + operand_elements(x);
    step->cost = saturating_mul(operand_elements(x), SCALAR_STEP_COST);
    return NULL;
}

/* Notes the step by which each cell is reached. Any tie goes across, as in Whisper. */
static void choose_steps(const float *costs, int64_t rows, int64_t columns, float *totals,
                         uint8_t *steps) {
    for (int64_t j = 0; j < columns; j++)
        totals[j] = INFINITY;
    for (int64_t i = 0; i < rows; i++) {
        float corner = i ? INFINITY : 0, left = INFINITY;
        for (int64_t j = 0; j < columns; j++) {
            float above = totals[j];
            uint8_t taken = corner < above && corner < left  ? DOWN | ACROSS
                            : above < corner && above < left ? DOWN
                                                             : ACROSS;
            float before = taken == ACROSS ? left : taken == DOWN ? above : corner;
            steps[i * columns + j] = taken;
            totals[j] = left = before + costs[i * columns + j];
            corner = above;
        }
    }
}

int32_t run_time_warp(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    int64_t rows = args->tiling->inputs->shape[0], columns = args->tiling->inputs->shape[1];
    float *totals = work->scratch;
    uint8_t *steps = (uint8_t *)work->scratch + columns * (int64_t)sizeof(float);
    choose_steps(args->data[0], rows, columns, totals, steps);

    int32_t *path = args->data[1];
    int64_t room = rows + columns, i = rows - 1, j = columns - 1;
    for (int64_t at = room - 1; at >= 0; at--) {
        bool inside = i >= 0 && j >= 0;
        path[at] = inside ? (int32_t)i : -1;
        path[room + at] = inside ? (int32_t)j : -1;
        uint8_t taken = inside ? steps[i * columns + j] : 0;
        i -= (taken & DOWN) != 0;
        j -= (taken & ACROSS) != 0;
    }
    return INGOT_KERNEL_OK;
}
