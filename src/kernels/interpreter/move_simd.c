/* The interpreter's loads and stores, where it cannot work in place. */
#include "kernels/interpreter/block.h"

enum { MIN_TRANSPOSED_ROWS = 3 };

/* The rows of `from` lie side by side, as the columns of `to` do. */
static void transpose(Grid to, Grid from, i64 rows, i64 columns) {
    for (i64 n = 0; n < columns; n += LANES) {
        for (i64 r = 0; r < rows; r += LANES) {
            const i64 width = lanes_from(n, columns), height = lanes_from(r, rows);
            vi32 square[LANES];
            v_load_tile_32(square, (f32 *)(from.data + n * from.column) + r, from.column / 4, width,
                           height);
            for (i64 i = 0; i < height; i++)
                v_store_part((f32 *)(to.data + (r + i) * to.row) + n, (vf32)square[i], width);
        }
    }
}

/* Moves the whole vectors of a row that is contiguous at both ends, and returns their elements. */
INLINE i64 move_vectors(char *to, i64 to_size, const char *from, i64 from_size, i64 count) {
    i64 n = 0;
    for (; n + LANES <= count; n += LANES, to += to_size * LANES)
        v_store_any(to, 8 * (int)to_size, 1, v_load_bits(from, 8 * (int)from_size, n, LANES),
                    LANES);
    return n;
}

INLINE u64 read_element(const char *from, i64 size) {
    return size == 1   ? AT(const u8, from)
           : size == 2 ? AT(const u16, from)
           : size == 4 ? AT(const u32, from)
                       : AT(const u64, from);
}

INLINE void move_rows(Grid to, i64 to_size, Grid from, i64 from_size, i64 rows, i64 columns) {
    for (; rows > 0; rows--, to.data += to.row, from.data += from.row) {
        i64 n = 0;
        if (to_size == 4 && to.column == 4 && from.column == 0) {
            const vf32 same = (vf32)v_splat_int((i32)read_element(from.data, from_size));
            for (; n < columns; n += LANES)
                v_store_part((f32 *)to.data + n, same, lanes_from(n, columns));
        } else if (to_size < 8 && to.column == to_size && from.column == from_size) {
            n = move_vectors(to.data, to_size, from.data, from_size, columns);
            if (to_size == 4 && from_size == 4 && n < columns) {
                v_store_part((f32 *)to.data + n, v_load_part((f32 *)from.data + n, columns - n),
                             columns - n);
                continue;
            }
        }
        for (; n < columns; n++) {
            const u64 element = read_element(from.data + n * from.column, from_size);
            __builtin_memcpy(to.data + n * to.column, &element, (size_t)to_size);
        }
    }
}

static Grid turned(Grid grid) {
    return (Grid){grid.data, grid.column, grid.row};
}

void PER_ISA(move_block)(Grid to, i64 to_size, Grid from, i64 from_size, i64 rows, i64 columns) {
    if (to.row == columns * to.column && from.row == columns * from.column)
        columns *= rows, rows = 1;
    if (rows > 1 && (columns == 1 || (to.row == to_size && to.column != to_size))) {
        const i64 width = columns;
        to = turned(to), from = turned(from), columns = rows, rows = width;
    }
    if (to_size == 4 && from_size == 4 && to.column == 4 && from.row == 4 && from.column > 4 &&
        rows >= MIN_TRANSPOSED_ROWS)
        transpose(to, from, rows, columns);
    else if (to_size == 1)
        move_rows(to, 1, from, 4, rows, columns);
    else if (to_size == 2)
        move_rows(to, 2, from, 4, rows, columns);
    else if (from_size == 1)
        move_rows(to, 4, from, 1, rows, columns);
    else if (from_size == 2)
        move_rows(to, 4, from, 2, rows, columns);
    else if (from_size == 4)
        move_rows(to, 4, from, 4, rows, columns);
    else
        move_rows(to, 8, from, 8, rows, columns);
}
