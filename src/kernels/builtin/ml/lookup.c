/* Finds values among sorted keys. */
#include "kernels/builtin/ml/functions.h"
#include "kernels/simd/vector.h"

const char *tile_lookup(ingot_tiling *step) {
    REQUIRE(step_has(step, 2, 1, 0) && step_dense(step), "a lookup has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE((x->dtype == INGOT_INT64 || x->dtype == INGOT_DOUBLE || x->dtype == INGOT_STRING) &&
                operand_is(&step->inputs[1], x->dtype, 1) && step->outputs->dtype == INGOT_INT64 &&
                operands_same_shape(x, step->outputs),
            "a lookup has operands of the wrong type or shape");
    step->block_dim = operand_elements(x);
    step->cost = saturating_mul(step->block_dim, 200);
    return NULL;
}

enum { SEARCHES = 8 };

/* A few searches go side by side, since each step of one waits for a load. None branches on data.
 */
#define FIND_KEYS(name, Type)                                                                      \
    static inline void name##_together(const Type *keys, int64_t count, const Type *wanted,        \
                                       int searches, int64_t *found) {                             \
        int64_t low[SEARCHES] = {0};                                                               \
        for (int64_t left = count; left > 1; left -= left / 2)                                     \
            UNROLL for (int i = 0; i < searches; i++) {                                            \
                low[i] += keys[low[i] + left / 2] <= wanted[i] ? left / 2 : 0;                     \
            }                                                                                      \
        for (int i = 0; i < searches; i++) {                                                       \
            bool both_nan = wanted[i] != wanted[i] && keys[count - 1] != keys[count - 1];          \
            found[i] = both_nan ? count - 1 : keys[low[i]] == wanted[i] ? low[i] : count;          \
        }                                                                                          \
    }                                                                                              \
    static void name(const Type *keys, int64_t count, const Type *x, int64_t *found, int64_t n) {  \
        int64_t i = 0;                                                                             \
        for (; i + SEARCHES <= n; i += SEARCHES)                                                   \
            name##_together(keys, count, x + i, SEARCHES, found + i);                              \
        for (; i < n; i++)                                                                         \
            name##_together(keys, count, x + i, 1, found + i);                                     \
    }

FIND_KEYS(find_integers, int64_t)
FIND_KEYS(find_reals, double)

/* Categories are often numbered in a row, and so are a model's strings. */
static bool count_off(const int64_t *keys, int64_t count, const int64_t *x, int64_t *found,
                      int64_t n) {
    const uint64_t first = count ? (uint64_t)keys[0] : 0;
    if (count && (uint64_t)keys[count - 1] - first != (uint64_t)count - 1)
        return false;
    for (int64_t i = 0; i < n; i++)
        found[i] =
            (uint64_t)x[i] - first < (uint64_t)count ? (int64_t)((uint64_t)x[i] - first) : count;
    return true;
}

int32_t run_lookup(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const int64_t count = args->tiling->inputs[1].shape[0], n = work->end - work->begin;
    const void *x = (const int64_t *)args->data[0] + work->begin, *keys = args->data[1];
    int64_t *found = (int64_t *)args->data[2] + work->begin;
    if (args->tiling->inputs->dtype == INGOT_DOUBLE && count)
        find_reals(keys, count, x, found, n);
    else if (!count_off(keys, count, x, found, n))
        find_integers(keys, count, x, found, n);
    return INGOT_KERNEL_OK;
}
