/* Gathers along two axes at once, as in resizing or padding planes. Every row takes the same
 * columns, so how to shuffle them is worked out once, which loops cannot do. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/vector_bits.h"

enum { MIN_COPIED = 256 }; /* bytes that pay for a call of memcpy */

typedef struct {
    const char *input;
    const int64_t *rows, *columns;
    char *result;
    int64_t height, width; /* of a plane of the input */
    int64_t row_count, column_count, input_elements, element_bytes;
} Grid;

/* A vector of results, as lanes of the fewest vectors of the row that hold them all. */
typedef struct {
    vi32 lanes; /* counted through those pieces */
    int64_t pieces, starts[LANES];
} Shuffle;
_Static_assert(sizeof(Shuffle) <= GRID_BYTES_PER_COLUMN * LANES, "the shuffles fit in scratch");

static void plan_shuffle(const int64_t *columns, int64_t count, Shuffle *s) {
    s->lanes = (vi32){0};
    s->pieces = 0;
    for (int64_t covered = 0;; covered = s->starts[s->pieces++] + LANES) {
        int64_t start = INT64_MAX;
        for (int64_t i = 0; i < count; i++)
            start = columns[i] < covered ? start : at_most(start, columns[i]);
        if (start == INT64_MAX)
            return;
        for (int64_t i = 0; i < count; i++)
            if (columns[i] >= start && columns[i] < start + LANES)
                s->lanes[i] = (int32_t)(s->pieces * LANES + columns[i] - start);
        s->starts[s->pieces] = start;
    }
}

INLINE vi32 shuffled(const char *row, const Shuffle *s, int bits) {
    const vi32 lanes = s->lanes;
    vf32 results = v_permute((vf32)v_load_bits(row, bits, s->starts[0], LANES), lanes);
    for (int i = 1; __builtin_expect(i < s->pieces, 0); i++) {
        vf32 piece = v_permute((vf32)v_load_bits(row, bits, s->starts[i], LANES), lanes);
        results = v_select(lanes >= i * LANES, piece, results);
    }
    return (vi32)results;
}

/* Whole vectors of columns that follow each other, as between the margins of a padded row. */
typedef struct {
    int64_t first, end;
} Run;

/* The longest that is worth a call of memcpy, or else an empty one. */
static Run longest_run(const Grid *grid) {
    const int64_t count = grid->column_count;
    Run longest = {0};
    for (int64_t start = 0, end = 1; start < count; start = end++) {
        while (end < count && grid->columns[end] == grid->columns[end - 1] + 1)
            end++;
        const Run run = {round_up(start, LANES), end - end % LANES};
        if (run.end - run.first >
            at_least(longest.end - longest.first, MIN_COPIED / grid->element_bytes))
            longest = run;
    }
    return longest;
}

/* Where a row's last vector starts. It overlaps the one before, if there is one. */
INLINE int64_t last_vector(const Grid *grid) {
    return at_least(grid->column_count - LANES, 0);
}

/* Into a row, and into its `twin` unless that is NULL. */
INLINE void shuffle_into(char *to, char *twin, int64_t at, const char *from, const Shuffle *s,
                         int bits) {
    const vi32 results = shuffled(from, s, bits);
    v_store_any(to + at * (bits / 8), bits, 1, results, LANES);
    if (twin)
        v_store_any(twin + at * (bits / 8), bits, 1, results, LANES);
}

/* Vectors may run over into the rows that follow, where there are enough. Two rows that are the
 * same, as in an enlarged image, are written together. `bits` is a constant. */
INLINE void gather_rows(const Grid *grid, Run run, const ingot_work *work, int bits) {
    const int64_t bytes = bits / 8, length = grid->column_count * bytes, last = last_vector(grid);
    const int64_t line = grid->width * bytes, written = (last + LANES) * bytes;
    const int64_t readable = (grid->input_elements - LANES) * bytes - line;
    const int64_t *row = grid->rows + work->begin % grid->row_count;
    const int64_t *const rows_end = grid->rows + grid->row_count;
    const Shuffle *const shuffles = work->scratch;
    int64_t plane = work->begin / grid->row_count * grid->height;
    char *to = grid->result + work->begin * length, *const end = grid->result + work->end * length;
    for (; to < end; to += length) {
        const int64_t start = (plane + *row) * line;
        const char *from = grid->input + start;
        if (__builtin_expect(start <= readable && end - to >= written, 1)) {
            const bool repeats = row + 1 < rows_end && row[1] == *row && run.first == run.end;
            char *twin = repeats && end - to >= length + written ? to + length : NULL;
            const Shuffle *s = shuffles;
            int64_t at = 0;
            if (__builtin_expect(run.first < run.end, 0)) {
                for (; at < run.first; at += LANES)
                    shuffle_into(to, NULL, at, from, s++, bits);
                __builtin_memcpy(to + at * bytes, from + grid->columns[at] * bytes,
                                 (size_t)((run.end - at) * bytes));
                at = run.end;
            }
            for (; at < last; at += LANES)
                shuffle_into(to, twin, at, from, s++, bits);
            shuffle_into(to, twin, last, from, s, bits);
            if (twin)
                to = twin, row++;
        } else {
            for (int64_t i = 0; i < grid->column_count; i++)
                __builtin_memcpy(to + i * bytes, from + grid->columns[i] * bytes, (size_t)bytes);
        }
        if (++row == rows_end)
            row = grid->rows, plane += grid->height;
    }
}

int32_t PER_ISA(gather_grid)(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *x = args->tiling->inputs, *y = args->tiling->outputs;
    const Grid *grid = &(Grid){.input = args->data[0],
                               .rows = args->data[1],
                               .columns = args->data[2],
                               .result = args->data[3],
                               .height = x->shape[1],
                               .width = x->shape[2],
                               .row_count = y->shape[1],
                               .column_count = y->shape[2],
                               .input_elements = operand_elements(x),
                               .element_bytes = dtype_size(x->dtype)};
    const Run run = longest_run(grid);
    const int64_t last = last_vector(grid);
    Shuffle *s = work->scratch;
    for (int64_t at = 0; at < last; at += LANES)
        if (at < run.first || at >= run.end)
            plan_shuffle(grid->columns + at, LANES, s++);
    plan_shuffle(grid->columns + last, grid->column_count - last, s);
    if (grid->element_bytes == 1)
        gather_rows(grid, run, work, 8);
    else if (grid->element_bytes == 2)
        gather_rows(grid, run, work, 16);
    else
        gather_rows(grid, run, work, 32);
    return INGOT_KERNEL_OK;
}
