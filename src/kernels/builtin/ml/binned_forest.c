/* Tree ensembles on binned features. Binning has a fixed cost for each block of rows, so a block
 * with few rows walks the trees instead. Both ways add the same numbers in the same order. */
#include "kernels/builtin/ml/forest.h"

enum { FEWEST_ROWS, NEGATED_WIDTH, PARAM_COUNT };
enum { NEGATED_ROWS = 8 * WALKS }; /* that are copied to scratch memory at a time */

static int64_t rows_per_item(const ingot_tiling *step) {
    return step->inputs[FEATURES].shape[0] < step->params[FEWEST_ROWS] ? WALKS : MOST_BINNED_ROWS;
}

static bool is_table(const Operand *operand, size_t row_bytes) {
    return operand_is(operand, INGOT_INT32, 2) && (size_t)operand->shape[1] == row_bytes / 4;
}

const char *tile_binned_forest(ingot_tiling *step) {
    REQUIRE(step_has(step, BINNED_INPUTS, 1, PARAM_COUNT) && step_dense(step) &&
                step->params[FEWEST_ROWS] > 0,
            "a forest has the wrong operands");
    const char *problem = tile_walks(step);
    REQUIRE(!problem, problem);
    const Operand *in = step->inputs;
    int64_t rows = in[FEATURES].shape[0], negated = step->params[NEGATED_WIDTH];
    REQUIRE(in[FEATURES].dtype == INGOT_FLOAT && negated >= 0 && negated <= in[FEATURES].shape[1] &&
                is_table(&in[COLUMNS], sizeof(BinnedColumn)) &&
                is_table(&in[BINNED_TREES], sizeof(BinnedTree)) &&
                is_table(&in[MOVES], sizeof(BinnedMove)) && operand_is(&in[CUTS], INGOT_FLOAT, 1) &&
                operand_is(&in[BINNED_WEIGHTS], INGOT_FLOAT, 1) &&
                in[WEIGHTS].shape[1] <= step->outputs->shape[1],
            "a forest has operands of the wrong type or shape");
    step->block_dim = ceil_div(rows, rows_per_item(step));
    step->scratch_bytes = saturating_mul(negated, smaller(rows, NEGATED_ROWS) * 2 * 4);
    if (rows_per_item(step) == MOST_BINNED_ROWS) {
        int64_t row_bytes = in[COLUMNS].shape[0] + 4 * step->outputs->shape[1];
        step->scratch_bytes =
            larger(step->scratch_bytes, saturating_mul(row_bytes, PICK_ISA(binned_scorer)->rows));
        step->cost /= 8;
    }
    return NULL;
}

/* Blocks of a fixed length become vector instructions. */
static void copy_negated(float *restrict to, const float *restrict from, int64_t count) {
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int j = 0; j < 4; j++)
            to[i + j] = -from[i + j];
    for (; i < count; i++)
        to[i] = -from[i];
}

static bool walk_rows(const BuiltinArgs *args, int64_t begin, int64_t end, float *scratch) {
    Forest forest = forest_of(args, FOREST_SUM);
    int64_t width = args->tiling->params[NEGATED_WIDTH];
    if (!width)
        return walk_forest(forest, false, begin, end);
    Forest copy = forest;
    copy.features = (const char *)scratch;
    copy.width = 2 * (uint64_t)width;
    copy.row_bytes = 2 * width * (int64_t)sizeof(float);
    for (int64_t first = begin; first < end; first += NEGATED_ROWS) {
        int64_t count = smaller(NEGATED_ROWS, end - first);
        for (int64_t row = 0; row < count; row++) {
            const float *x = (const float *)(forest.features + (first + row) * forest.row_bytes);
            float *both = scratch + row * 2 * width;
            memcpy(both, x, (size_t)width * sizeof *x);
            copy_negated(both + width, x, width);
        }
        copy.scores = (float *)forest.scores + (uint64_t)first * forest.targets;
        if (!walk_forest(copy, false, 0, count))
            return false;
    }
    return true;
}

int32_t run_binned_forest(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    const BinnedScorer *scorer = PICK_ISA(binned_scorer);
    int64_t row = work->begin * rows_per_item(step);
    int64_t end = smaller(work->end * rows_per_item(step), step->inputs[FEATURES].shape[0]);
    for (; row < end; row += scorer->rows) {
        int64_t count = smaller(scorer->rows, end - row);
        if (count < step->params[FEWEST_ROWS])
            return walk_rows(args, row, end, work->scratch) ? INGOT_KERNEL_OK
                                                            : forest_is_damaged(work);
        if (!scorer->score(args, row, count, work->scratch))
            return forest_is_damaged(work);
    }
    return INGOT_KERNEL_OK;
}
