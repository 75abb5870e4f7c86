/* Kernels that choose elements: the best, the distinct and the true. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/builtin/irregular/sort.h"

enum { KEY_BATCH = 256, FEWEST_SPARE_CANDIDATES = 8, SHORT_LANE = 64, FEW_BEST = 8 };

/* Candidates collect until there are this many. They are then sorted and cut back to k, and the
 * last of those is the bar for later ones, which few of them clear. */
static int64_t candidate_room(int64_t n, int64_t k) {
    return smaller(n, k + larger(2 * k, FEWEST_SPARE_CANDIDATES));
}

const char *tile_top_k(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 1) && step_dense(step), "top-k has the wrong operands");
    const Operand *x = step->inputs, *y = step->outputs;
    REQUIRE(x->rank == 3 && dtype_is_arithmetic(x->dtype) && y->rank == 3 &&
                HAS_SHAPE(y, INGOT_INT64, x->shape[0], y->shape[1], x->shape[2]) &&
                y->shape[1] <= x->shape[1],
            "top-k has operands of the wrong type or shape");
    bool empty = operand_elements(y) == 0;
    step->block_dim = empty ? 0 : x->shape[0] * x->shape[2];
    step->scratch_bytes =
        empty ? 0 : saturating_mul(candidate_room(x->shape[1], y->shape[1]), 2 * sizeof(SortEntry));
    step->cost = saturating_mul(operand_elements(x), 4 * SCALAR_STEP_COST);
    return NULL;
}

/* One pass for each of a few, with no branch on a key. That suits choices among experts. */
static void pick_least(uint64_t *keys, int64_t n, int64_t k, int64_t *indices, int64_t stride) {
    uint64_t taken = 0;
    for (int64_t rank = 0; rank < k; rank++) {
        int64_t best = __builtin_ctzll(~taken);
        uint64_t least = keys[best];
        for (int64_t i = best + 1; i < n; i++) {
            best = keys[i] < least ? i : best;
            least = keys[i] < least ? keys[i] : least;
        }
        indices[rank * stride] = best;
        taken |= UINT64_C(1) << best;
        keys[best] = UINT64_MAX;
    }
}

int32_t run_top_k(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = args->tiling->inputs;
    int64_t n = x->shape[1], inner = x->shape[2], k = args->tiling->outputs->shape[1];
    int64_t room = candidate_room(n, k), *indices = args->data[1];
    uint64_t flip = args->tiling->params[0] ? UINT64_MAX : 0;
    SortEntry *best = work->scratch, *spare = best + room;
    for (int64_t item = work->begin; item < work->end; item++) {
        int64_t outer = item / inner, lane = item % inner, count = 0;
        uint64_t keys[KEY_BATCH], bar = UINT64_MAX;
        if (n <= SHORT_LANE && k <= FEW_BEST) {
            read_sort_keys(x->dtype, args->data[0], outer * n * inner + lane, inner, n, keys);
            for (int64_t i = 0; i < n; i++)
                keys[i] ^= flip;
            pick_least(keys, n, k, indices + outer * k * inner + lane, inner);
            continue;
        }
        for (int64_t first = 0; first < n; first += KEY_BATCH) {
            int64_t batch = smaller(KEY_BATCH, n - first);
            read_sort_keys(x->dtype, args->data[0], (outer * n + first) * inner + lane, inner,
                           batch, keys);
            for (int64_t i = 0; i < batch; i++) {
                if (__builtin_expect((keys[i] ^ flip) >= bar && count >= k, 1))
                    continue;
                if (count == room) {
                    sort_entries(best, spare, count);
                    count = k;
                    bar = best[k - 1].key;
                }
                best[count++] = (SortEntry){keys[i] ^ flip, first + i};
            }
        }
        sort_entries(best, spare, count);
        for (int64_t i = 0; i < k; i++)
            indices[(outer * k + i) * inner + lane] = best[i].index;
    }
    return INGOT_KERNEL_OK;
}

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

static bool rows_equal(const Operand *x, const void *data, int64_t a, int64_t b) {
    int64_t width = x->shape[1];
    for (int64_t column = 0; column < width; column++) {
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
        rows[i].index = i;
        first[i] = counts[i] = 0;
    }
    for (int64_t column = width - 1; column >= 0; column--) {
        read_sort_keys(x->dtype, args->data[0], column, width, n, keys);
        for (int64_t i = 0; i < n; i++)
            rows[i].key = keys[rows[i].index];
        sort_entries(rows, spare, n);
    }
    for (int64_t i = 0; i < n; i++) {
        if (i == 0 || !rows_equal(x, args->data[0], rows[i - 1].index, rows[i].index))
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
