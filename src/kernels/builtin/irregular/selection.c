/* Kernels that choose elements: the distinct and the true. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/builtin/irregular/sort.h"

const char *tile_unique(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 4, 1) && step_dense(step), "unique has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(x->rank == 2 && dtype_is_arithmetic(x->dtype), "unique needs a matrix of numbers");
    for (int i = 0; i < 3; i++)
        REQUIRE(HAS_SHAPE(&step->outputs[i], INGOT_INT64, x->shape[0]),
                "unique gives one int64 per row");
    REQUIRE(operand_is(&step->outputs[3], INGOT_INT64, 0), "a count is one int64");
    step->scratch_bytes = saturating_mul(x->shape[0], 2 * sizeof(SortEntry) + sizeof(uint64_t));
    step->cost = saturating_mul(operand_elements(x), 16 * SCALAR_STEP_COST);
    return NULL;
}

/* The entries have the keys of their rows' first column, if there is one. */
static bool rows_equal(const Operand *x, const void *data, SortEntry first, SortEntry second) {
    int64_t width = x->shape[1], a = first.index, b = second.index;
    if (first.key != second.key)
        return false;
    for (int64_t column = 1; column < width; column++) {
        uint64_t keys[2];
        read_sort_keys(x->dtype, data, a * width + column, (b - a) * width, 2, keys);
        if (keys[0] != keys[1])
            return false;
    }
    return true;
}

/* Renumbers the distinct rows by their first appearance. */
static void order_by_appearance(int64_t n, int64_t *first, int64_t *inverse,
                                uint64_t *new_numbers) {
    int64_t seen = 0;
    for (int64_t row = 0; row < n; row++)
        if (first[inverse[row]] == row)
            new_numbers[inverse[row]] = (uint64_t)seen++;
    for (int64_t row = n - 1; row >= 0; row--) {
        inverse[row] = (int64_t)new_numbers[inverse[row]];
        first[inverse[row]] = row;
    }
}

int32_t run_unique(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = args->tiling->inputs;
    int64_t n = x->shape[0], width = x->shape[1], distinct = 0;
    int64_t *first = args->data[1], *inverse = args->data[2], *counts = args->data[3];
    *(int64_t *)args->data[4] = 0;
    if (n == 0)
        return INGOT_KERNEL_OK;
    SortEntry *rows = work->scratch, *spare = rows + n;
    uint64_t *keys = (uint64_t *)(spare + n);
    for (int64_t i = 0; i < n; i++) {
        rows[i] = (SortEntry){.index = i};
        first[i] = counts[i] = 0;
    }
    for (int64_t column = width - 1; column >= 0; column--) {
        read_sort_keys(x->dtype, args->data[0], column, width, n, keys);
        for (int64_t i = 0; i < n; i++)
            rows[i].key = keys[rows[i].index];
        sort_entries(rows, spare, n);
    }
    for (int64_t i = 0; i < n; i++) {
        if (i == 0 || !rows_equal(x, args->data[0], rows[i - 1], rows[i]))
            first[distinct++] = rows[i].index;
        inverse[rows[i].index] = distinct - 1;
    }
    if (!args->tiling->params[0])
        order_by_appearance(n, first, inverse, keys);
    for (int64_t i = 0; i < n; i++)
        counts[inverse[i]]++;
    *(int64_t *)args->data[4] = distinct;
    return INGOT_KERNEL_OK;
}

const char *tile_true_positions(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 2, 0) && step_dense(step) &&
                operand_is(step->inputs, INGOT_BOOL, 1) &&
                HAS_SHAPE(&step->outputs[0], INGOT_INT64, step->inputs->shape[0]) &&
                operand_is(&step->outputs[1], INGOT_INT64, 0),
            "finding true elements has the wrong operands");
    step->cost = saturating_mul(step->inputs->shape[0], SCALAR_STEP_COST);
    return NULL;
}

int32_t run_true_positions(const void *block, ingot_work *work) {
    (void)work;
    const BuiltinArgs *args = block;
    const uint8_t *flags = args->data[0];
    int64_t *positions = args->data[1], n = args->tiling->inputs->shape[0], count = 0;
    for (int64_t i = 0; i < n;) {
        uint64_t eight = 1;
        if (i + 8 <= n)
            memcpy(&eight, flags + i, sizeof eight);
        if (!eight) {
            i += 8;
            continue;
        }
        for (int64_t end = smaller(i + 8, n); i < end; i++) {
            positions[count] = i;
            count += flags[i] != 0;
        }
    }
    *(int64_t *)args->data[2] = count;
    return INGOT_KERNEL_OK;
}
