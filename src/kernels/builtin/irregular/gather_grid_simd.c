#include "kernels/builtin/irregular/gather_grid.h"
#include "kernels/simd/vector_bits.h"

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

/* Vectors run over into the rows that follow, where there are enough. `bits` is a constant. */
INLINE void gather_rows(const Grid *grid, const ingot_work *work, int bits) {
    const int64_t bytes = bits / 8, length = grid->column_count * bytes, step = LANES * bytes;
    const int64_t line = grid->width * bytes, *row = grid->rows + work->begin % grid->row_count;
    const int64_t readable = grid->input_elements * bytes - line - step;
    const int64_t written = (length + step - 1) / step * step;
    const Shuffle *const shuffles = work->scratch;
    int64_t plane = work->begin / grid->row_count * grid->height, previous = -1;
    char *to = grid->result + work->begin * length, *const end = grid->result + work->end * length;
    for (; to < end; to += length) {
        const int64_t start = (plane + *row) * line;
        const char *from = grid->input + start;
        if (start == previous) {
            __builtin_memcpy(to, to - length, (size_t)length);
        } else if (start <= readable && end - to >= written) {
            const Shuffle *s = shuffles;
            for (char *at = to; at < to + length; at += step)
                v_store_any(at, bits, 1, shuffled(from, s++, bits), LANES);
        } else {
            for (int64_t i = 0; i < grid->column_count; i++)
                __builtin_memcpy(to + i * bytes, from + grid->columns[i] * bytes, (size_t)bytes);
        }
        previous = start;
        if (++row == grid->rows + grid->row_count)
            row = grid->rows, plane += grid->height;
    }
}

void PER_ISA(gather_grid)(const Grid *grid, const ingot_work *work) {
    Shuffle *shuffle = work->scratch;
    for (int64_t first = 0; first < grid->column_count; first += LANES)
        plan_shuffle(grid->columns + first, lanes_from(first, grid->column_count), shuffle++);
    if (grid->element_bytes == 1)
        gather_rows(grid, work, 8);
    else if (grid->element_bytes == 2)
        gather_rows(grid, work, 16);
    else
        gather_rows(grid, work, 32);
}
