/* Scatter. A work item owns a band of the result's rows and applies, in order, the updates that
 * fall in it, so repeated targets give the same result at any thread count. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/scalar.h"

#include <string.h>

enum { DATA, TARGETS, UPDATES, RESULT };

/* Every band reads all the targets, which is cheap beside this many bytes of rows per target. */
enum { BAND_BYTES_PER_TARGET = 64, MOST_BANDS = 64 };

enum { BLOCK = 8 };

typedef struct {
    void *result;
    const void *updates;
    const int64_t *targets;
    int64_t count, width, begin, end;
    size_t row_bytes;
} Band;

typedef void Scatterer(Band band);

static inline void copy_rows(Band band, size_t row_bytes) {
    for (int64_t i = 0; i < band.count; i++)
        if (band.targets[i] >= band.begin && band.targets[i] < band.end)
            memcpy((char *)band.result + (size_t)band.targets[i] * row_bytes,
                   (const char *)band.updates + (size_t)i * row_bytes, row_bytes);
}

/* A constant size turns the copy of a single element into a load and a store. */
static void replace_rows(Band band) {
    switch (band.row_bytes) {
    case 1: copy_rows(band, 1); break;
    case 2: copy_rows(band, 2); break;
    case 4: copy_rows(band, 4); break;
    case 8: copy_rows(band, 8); break;
    default: copy_rows(band, band.row_bytes);
    }
}

/* Each gives NaN if either operand is. Spelled as two selections, they need no branch on which is
 * larger, and in a block of fixed length they become vector instructions. */
#define EXTREME(name, T, comparison)                                                               \
    static inline T name##_##T(T a, T b) {                                                         \
        T chosen = a comparison b ? a : b;                                                         \
        return a != a ? a : chosen;                                                                \
    }

#define SCATTERER(op, T)                                                                           \
    static inline void apply_##op##_##T(T *restrict row, const T *restrict update, int count) {    \
        for (int j = 0; j < count; j++)                                                            \
            row[j] = op##_##T(row[j], update[j]);                                                  \
    }                                                                                              \
    static void scatter_##op##_##T(Band band) {                                                    \
        for (int64_t i = 0; i < band.count; i++) {                                                 \
            if (band.targets[i] < band.begin || band.targets[i] >= band.end)                       \
                continue;                                                                          \
            T *row = (T *)band.result + band.targets[i] * band.width;                              \
            const T *update = (const T *)band.updates + i * band.width;                            \
            int64_t j = 0;                                                                         \
            for (; j + BLOCK <= band.width; j += BLOCK)                                            \
                apply_##op##_##T(row + j, update + j, BLOCK);                                      \
            for (; j < band.width; j++)                                                            \
                apply_##op##_##T(row + j, update + j, 1);                                          \
        }                                                                                          \
    }

#define SCATTERED_TYPES(X)                                                                         \
    X(INGOT_FLOAT, f32)                                                                            \
    X(INGOT_DOUBLE, f64)                                                                           \
    X(INGOT_INT32, i32) X(INGOT_UINT32, u32) X(INGOT_INT64, i64) X(INGOT_UINT64, u64)

#define DEFINE_SCATTERERS(dtype, T)                                                                \
    EXTREME(larger, T, >)                                                                          \
    EXTREME(smaller, T, <)                                                                         \
    SCATTERER(add, T) SCATTERER(mul, T) SCATTERER(larger, T) SCATTERER(smaller, T)
SCATTERED_TYPES(DEFINE_SCATTERERS)

#define TABLE_ROW(dtype, T)                                                                        \
    {dtype, {NULL, scatter_add_##T, scatter_mul_##T, scatter_larger_##T, scatter_smaller_##T}},
static const struct {
    DType dtype;
    Scatterer *by_mode[SCATTER_MODE_COUNT];
} scatterers[] = {SCATTERED_TYPES(TABLE_ROW)};

static Scatterer *find_scatterer(const ingot_tiling *step) {
    uint64_t mode = (uint64_t)step->params[0];
    if (mode == SCATTER_REPLACE)
        return replace_rows;
    for (size_t i = 0; i < COUNT(scatterers); i++)
        if (scatterers[i].dtype == step->inputs[DATA].dtype && mode < SCATTER_MODE_COUNT)
            return scatterers[i].by_mode[mode];
    return NULL;
}

const char *tile_scatter(ingot_tiling *step) {
    REQUIRE(step_has(step, 3, 1, 1) && step_dense(step), "a scatter has the wrong operands");
    const Operand *data = &step->inputs[DATA], *targets = &step->inputs[TARGETS];
    REQUIRE(find_scatterer(step) && data->rank == 2 && dtype_size(data->dtype) > 0 &&
                operand_is(targets, INGOT_INT64, 1) &&
                HAS_SHAPE(&step->inputs[UPDATES], data->dtype, targets->shape[0], data->shape[1]) &&
                has_shape(step->outputs, data->dtype, 2, data->shape),
            "a scatter has operands of the wrong type or shape");
    int64_t moved = operand_elements(data) + operand_elements(&step->inputs[UPDATES]);
    int64_t bands =
        moved * dtype_size(data->dtype) / BAND_BYTES_PER_TARGET / (targets->shape[0] + 1);
    step->block_dim = larger(1, smaller(bands, smaller(data->shape[0], MOST_BANDS)));
    step->cost = saturating_mul(moved, 8);
    return NULL;
}

int32_t run_scatter(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    const Operand *data = &step->inputs[DATA];
    int64_t rows = data->shape[0], rows_per_band = ceil_div(rows, step->block_dim);
    Band band = {
        .result = args->data[RESULT],
        .updates = args->data[UPDATES],
        .targets = args->data[TARGETS],
        .count = step->inputs[TARGETS].shape[0],
        .width = data->shape[1],
        .begin = smaller(work->begin * rows_per_band, rows),
        .end = smaller(work->end * rows_per_band, rows),
        .row_bytes = (size_t)data->shape[1] * (size_t)dtype_size(data->dtype),
    };
    for (int64_t i = 0; i < band.count && work->begin == 0; i++)
        if (band.targets[i] < 0 || band.targets[i] >= rows)
            return kernel_bad_index(work, band.targets[i], rows);
    if (band.begin == band.end || band.width == 0)
        return INGOT_KERNEL_OK;
    size_t offset = (size_t)band.begin * band.row_bytes;
    if (band.result != args->data[DATA])
        memcpy((char *)band.result + offset, (const char *)args->data[DATA] + offset,
               (size_t)(band.end - band.begin) * band.row_bytes);
    find_scatterer(step)(band);
    return INGOT_KERNEL_OK;
}
