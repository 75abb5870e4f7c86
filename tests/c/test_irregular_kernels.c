/* What models cannot show of the irregular kernels: damaged tables, and any sharing of items. */
#include "kernels/builtin/irregular.h"
#include "kernels/builtin/ml.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define VECTOR(dtype, n)                                                                           \
    {                                                                                              \
        dtype, 1, (int64_t[]){n}, (int64_t[]) {                                                    \
            1                                                                                      \
        }                                                                                          \
    }
#define MATRIX(dtype, rows, columns)                                                               \
    {                                                                                              \
        dtype, 2, (int64_t[]){rows, columns}, (int64_t[]) {                                        \
            columns, 1                                                                             \
        }                                                                                          \
    }

/* Runs each work item by itself, last first. Returns the first failure. */
static int32_t run_items_apart(KernelId id, ingot_tiling *step, void *const *data) {
    const Builtin *kernel = builtin_find(id);
    step->block_dim = 1;
    assert_null(kernel->tile(step));
    size_t pointer_bytes = (size_t)(step->input_count + step->output_count) * sizeof *data;
    BuiltinArgs *args = malloc(sizeof *args + pointer_bytes);
    args->tiling = step;
    memcpy(args->data, data, pointer_bytes);
    void *scratch = aligned_alloc(64, (size_t)round_up(step->scratch_bytes + 1, 64));
    int32_t result = INGOT_KERNEL_OK;
    for (int64_t item = step->block_dim - 1; item >= 0 && !result; item--)
        result = kernel->run(args, &(ingot_work){item, item + 1, scratch});
    free(scratch);
    free(args);
    return result;
}

typedef struct {
    ForestNode nodes[5];
    ForestTree tree;
    int32_t first_targets[2];
} Stump;

static Stump sound_stump(void) {
    Stump stump = {.tree = {4, 1}, .first_targets = {0, 1}};
    for (uint32_t leaf = 0; leaf < 2; leaf++) {
        stump.nodes[2 + leaf] = (ForestNode){.children = 1 + leaf, .leaf = leaf};
        memcpy(&stump.nodes[2 + leaf].threshold, &(uint32_t){FOREST_LEAF_BITS}, sizeof(float));
    }
    stump.nodes[4] = (ForestNode){.children = 2, .threshold = 0.5f};
    return stump;
}

enum { MOST_ROWS = 8 };

static int32_t score(Stump stump, int64_t rows, float scores[MOST_ROWS][2]) {
    float features[MOST_ROWS] = {1}, weights[] = {10, 20};
    ingot_tensor_desc inputs[] = {MATRIX(INGOT_FLOAT, rows, 1), MATRIX(INGOT_INT32, 5, 4),
                                  MATRIX(INGOT_INT32, 1, 2), MATRIX(INGOT_FLOAT, 2, 1),
                                  VECTOR(INGOT_INT32, 2)};
    ingot_tensor_desc output = MATRIX(INGOT_FLOAT, rows, 2);
    ingot_tiling step = {"forest", inputs, &output, 5, 1, (int64_t[]){FOREST_SUM}, 1};
    return run_items_apart(
        K_FOREST, &step,
        (void *[]){features, stump.nodes, &stump.tree, weights, stump.first_targets, scores});
}

static void a_forest_refuses_tables_that_point_outside(void **state) {
    (void)state;
    for (int64_t rows = 1; rows <= MOST_ROWS; rows += MOST_ROWS - 1) {
        float scores[MOST_ROWS][2];
        assert_int_equal(score(sound_stump(), rows, scores), INGOT_KERNEL_OK);
        assert_true(scores[0][0] == 0 && scores[0][1] == 20);
        Stump damaged[6];
        for (size_t i = 0; i < COUNT(damaged); i++)
            damaged[i] = sound_stump();
        damaged[0].tree.root = 5;
        damaged[1].tree.depth = UINT32_MAX;
        damaged[2].nodes[4].feature = 1;
        damaged[3].nodes[4].children = UINT32_MAX;
        damaged[4].nodes[3].leaf = 2;
        damaged[5].first_targets[1] = -1;
        for (size_t i = 0; i < COUNT(damaged); i++)
            assert_int_equal(score(damaged[i], rows, scores), INGOT_KERNEL_INVALID);
    }
}

typedef struct {
    BinnedColumn column;
    BinnedTree tree;
    BinnedMove move;
    int64_t cut_count, weight_count;
} BinnedStump;

static int32_t score_binned(BinnedStump binned, float scores[2][2]) {
    Stump stump = sound_stump();
    float features[] = {1, 0}, weights[] = {10, 20};
    float cuts[BYTE_VALUES] = {0.5f}, binned_weights[BYTE_VALUES] = {10, 20};
    ingot_tensor_desc inputs[] = {MATRIX(INGOT_FLOAT, 2, 1),
                                  MATRIX(INGOT_INT32, 5, 4),
                                  MATRIX(INGOT_INT32, 1, 2),
                                  MATRIX(INGOT_FLOAT, 2, 1),
                                  VECTOR(INGOT_INT32, 2),
                                  MATRIX(INGOT_INT32, 1, 3),
                                  VECTOR(INGOT_FLOAT, binned.cut_count),
                                  MATRIX(INGOT_INT32, 1, 3),
                                  MATRIX(INGOT_INT32, 1, 2),
                                  VECTOR(INGOT_FLOAT, binned.weight_count)};
    ingot_tensor_desc output = MATRIX(INGOT_FLOAT, 2, 2);
    ingot_tiling step = {"forest", inputs, &output, 10, 1, (int64_t[]){1, 0}, 2};
    return run_items_apart(K_BINNED_FOREST, &step,
                           (void *[]){features, stump.nodes, &stump.tree, weights,
                                      stump.first_targets, &binned.column, cuts, &binned.tree,
                                      &binned.move, binned_weights, scores});
}

static void a_binned_forest_refuses_tables_that_point_outside(void **state) {
    (void)state;
    const BinnedStump sound = {{.levels = 1}, {1, 2, 1}, {.to = 1}, BYTE_VALUES, BYTE_VALUES};
    float scores[2][2];
    assert_int_equal(score_binned(sound, scores), INGOT_KERNEL_OK);
    assert_true(scores[0][0] == 0 && scores[0][1] == 20 && scores[1][1] == 10);
    BinnedStump damaged[7];
    for (size_t i = 0; i < COUNT(damaged); i++)
        damaged[i] = sound;
    damaged[0].column.feature = 1;
    damaged[1].column.levels = 9;
    damaged[2].tree.moves = 2;
    damaged[3].tree.first_target = 2;
    damaged[4].move.column = 1;
    damaged[5].cut_count--;
    damaged[6].weight_count--;
    for (size_t i = 0; i < COUNT(damaged); i++)
        assert_int_equal(score_binned(damaged[i], scores), INGOT_KERNEL_INVALID);
}

static void a_scatter_keeps_the_last_update_however_it_is_shared(void **state) {
    (void)state;
    enum { ROWS = 131, WIDTH = 64, UPDATES = 4 };
    static int32_t data[ROWS][WIDTH], updates[UPDATES][WIDTH], result[ROWS][WIDTH];
    int64_t targets[UPDATES] = {130, 0, 130, 65};
    for (int row = 0; row < ROWS; row++) {
        data[row][WIDTH - 1] = row;
        updates[row % UPDATES][WIDTH - 1] = -1 - row % UPDATES;
    }
    ingot_tensor_desc inputs[] = {MATRIX(INGOT_INT32, ROWS, WIDTH), VECTOR(INGOT_INT64, UPDATES),
                                  MATRIX(INGOT_INT32, UPDATES, WIDTH)};
    ingot_tiling step = {"scatter", inputs, inputs, 3, 1, (int64_t[]){SCATTER_REPLACE}, 1};
    void *operands[] = {data, targets, updates, result};
    assert_int_equal(run_items_apart(K_SCATTER, &step, operands), INGOT_KERNEL_OK);
    assert_true(step.block_dim > 1);
    for (int row = 0; row < ROWS; row++)
        assert_int_equal(result[row][WIDTH - 1], row == 0     ? -2
                                                 : row == 130 ? -3
                                                 : row == 65  ? -4
                                                              : row);
    targets[3] = ROWS;
    assert_int_equal(run_items_apart(K_SCATTER, &step, operands), INGOT_KERNEL_BAD_INDEX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forest_refuses_tables_that_point_outside),
        cmocka_unit_test(a_binned_forest_refuses_tables_that_point_outside),
        cmocka_unit_test(a_scatter_keeps_the_last_update_however_it_is_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
