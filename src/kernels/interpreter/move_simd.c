/* Copies, and the loads and stores of operations that cannot work in place. */
#include "kernels/interpreter/block.h"
#include "kernels/simd/hints.h"
#include "kernels/simd/vector_bits.h"

enum { MIN_TRANSPOSED_ROWS = 3, FEW_COLUMNS = 3, WORTH_A_CALL_BYTES = 32 };

/* The strides are in bytes. */
NOT_INLINED void transpose_square(char *to, i64 to_stride, const char *from, i64 from_stride) {
    vf32 rows[LANES];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = v_load((const f32 *)(from + i * from_stride));
    v_transpose(rows);
    UNROLL for (int i = 0; i < LANES; i++) v_store((f32 *)(to + i * to_stride), rows[i]);
}

/* The rows of `from` lie side by side, as the columns of `to` do. Where there is room, the last
 * square of each side overlaps its neighbour, so that no edge is left over. */
NOT_INLINED void transpose(Grid to, Grid from, i64 rows, i64 columns) {
    const i64 height = at_most(rows, LANES), width = at_most(columns, LANES);
    for (i64 r = 0; r < rows; r += LANES)
        for (i64 n = 0; n < columns; n += LANES) {
            const i64 row = at_most(r, rows - height), column = at_most(n, columns - width);
            char *first = grid_at(to, row, column);
            if (height == LANES && width == LANES) {
                transpose_square(first, to.row, grid_at(from, row, column), from.column);
                continue;
            }
            vi32 part[LANES];
            v_load_tile(part, grid_at(from, row, column), 32, from.column / 4, width, height);
            UNROLL for (int i = 0; i < LANES; i++) if (i < height)
                v_store_part((f32 *)(first + i * to.row), (vf32)part[i], width);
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

INLINE u32 read_lane(const char *from, i64 size) {
    u32 word = 0;
    u16 half = 0;
    if (size > 1)
        __builtin_memcpy(size == 4 ? (void *)&word : &half, from, (size_t)size);
    return size == 1 ? (u8)*from : word | half;
}

/* Little-endian elements of 4 bytes start with the bytes that a narrower one keeps. */
INLINE void move_element(char *to, i64 to_size, const char *from, i64 from_size) {
    if (to_size > from_size)
        __builtin_memcpy(to, &(u32){read_lane(from, from_size)}, sizeof(u32));
    else
        __builtin_memmove(to, from, (size_t)to_size);
}

INLINE void move_rows(Grid to, i64 to_size, Grid from, i64 from_size, i64 rows, i64 columns) {
    const bool contiguous = to.column == to_size && from.column == from_size;
    for (; rows > 0; rows--, to.data += to.row, from.data += from.row) {
        i64 n = 0;
        if (to_size == 4 && to.column == 4 && from.column == 0) {
            const vf32 same = (vf32)v_splat_int((i32)read_lane(from.data, from_size));
            for (; n + LANES < columns; n += LANES)
                v_store((f32 *)to.data + n, same);
            v_store_part((f32 *)to.data + n, same, columns - n);
            continue;
        } else if (contiguous && (to_size == 4 || from_size == 4)) {
            n = move_vectors(to.data, to_size, from.data, from_size, columns);
            if (to_size == from_size && n < columns) {
                v_store_part((f32 *)to.data + n, v_load_part((f32 *)from.data + n, columns - n),
                             columns - n);
                continue;
            }
        } else if (contiguous && columns * to_size >= WORTH_A_CALL_BYTES) {
            __builtin_memmove(to.data, from.data, (size_t)(columns * to_size));
            continue;
        }
        for (; n < columns; n++)
            move_element(to.data + n * to.column, to_size, from.data + n * from.column, from_size);
    }
}

void PER_ISA(move_block)(Grid to, i64 to_size, Grid from, i64 from_size, i64 rows, i64 columns) {
    if (is_one_row(to, columns) && is_one_row(from, columns))
        columns *= rows, rows = 1;
    const bool in_one_vector = to.column == 4 && from.column == 4 && columns > 1;
    if (columns <= FEW_COLUMNS ? rows > columns && !in_one_vector
                               : rows > FEW_COLUMNS && to.row == to_size && to.column != to_size) {
        const i64 width = columns;
        to = grid_turned(to), from = grid_turned(from), columns = rows, rows = width;
    }
    if (to_size == 4 && from_size == 4 && to.column == 4 && from.row == 4 && from.column > 4 &&
        rows >= MIN_TRANSPOSED_ROWS) {
        transpose(to, from, rows, columns);
        return;
    }
#define SIZES(to_bytes, from_bytes)                                                                \
    if (to_size == (to_bytes) && from_size == (from_bytes))                                        \
    move_rows(to, to_bytes, from, from_bytes, rows, columns)
    /* clang-format off */
    SIZES(4, 4); else SIZES(4, 1); else SIZES(4, 2); else SIZES(1, 4); else SIZES(2, 4);
    else SIZES(1, 1); else SIZES(2, 2); else SIZES(8, 8); else SIZES(16, 16);
    /* clang-format on */
}
