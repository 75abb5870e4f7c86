#include "kernels/recurrent/state_product.h"

#include "kernels/simd/vector.h"

enum {
    MOST_ROWS = 8,
    MOST_PANELS = 8,
    /* A multiple of every tile's width. Its weights stay in cache while the rows take turns. */
    BLOCK_PANELS = 24,
};

/* The microkernel. `rows` and `panels` are constants, and the last panel has `count` columns. */
INLINE void multiply(const StateProduct *p, int64_t row, int64_t panel, int rows, int panels,
                     int64_t count) {
    vf32 sums[MOST_ROWS][MOST_PANELS], weights[MOST_PANELS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int n = 0; n < panels; n++) sums[r][n] = (vf32){0};
    }
    const int64_t stride = p->stride;
    const float *from = p->weights + panel * p->weight_panel, *states = p->states + row * stride;
    for (int64_t k = 0; k < p->depth; k++, from += p->weight_row) {
        UNROLL for (int n = 0; n < panels; n++) {
            weights[n] = v_load_part(from + n * p->weight_panel, n == panels - 1 ? count : LANES);
        }
        UNROLL for (int r = 0; r < rows; r++) {
            vf32 state = v_splat(states[r * stride + k]);
            UNROLL for (int n = 0; n < panels; n++) {
                sums[r][n] = v_fma(state, weights[n], sums[r][n]);
            }
        }
    }
    float *out = p->out + row * stride + panel * LANES;
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int n = 0; n < panels; n++) v_store(out + r * stride + n * LANES, sums[r][n]);
    }
}

/* Multiplies `rows` rows by a block of panels, in tiles that are at most `widest` panels wide. */
INLINE void multiply_block(const StateProduct *p, int64_t row, int rows, int widest, int64_t first,
                           bool backwards) {
    int64_t whole = (p->columns + (p->padded ? LANES - 1 : 0)) / LANES;
    const int64_t panels = at_most(BLOCK_PANELS, whole - first);
    const int64_t tiles = (panels + widest - 1) / widest;
    for (int64_t i = 0; i < tiles; i++) {
        const int64_t start = (backwards ? tiles - 1 - i : i) * widest;
        UNROLL for (int width = 1; width <= widest; width++) {
            if (at_most(panels - start, widest) == width)
                multiply(p, row, first + start, rows, width, LANES);
        }
    }
    if (panels < BLOCK_PANELS && whole * LANES < p->columns)
        multiply(p, row, whole, rows, 1, p->columns - whole * LANES);
}

#define DEFINE_MULTIPLY_ROWS(rows, widest)                                                         \
    static __attribute__((noinline)) void multiply_##rows(const StateProduct *p, int64_t row,      \
                                                          int64_t first, bool backwards) {         \
        multiply_block(p, row, rows, widest, first, backwards);                                    \
    }
DEFINE_MULTIPLY_ROWS(8, 3)
DEFINE_MULTIPLY_ROWS(4, VECTOR_REGISTERS == 32 ? 4 : 3)
DEFINE_MULTIPLY_ROWS(2, 4)
DEFINE_MULTIPLY_ROWS(1, 8)

void PER_ISA(multiply_states)(const StateProduct *p, bool backwards) {
    int64_t blocks = (p->columns + BLOCK_PANELS * LANES - 1) / (BLOCK_PANELS * LANES);
    for (int64_t i = 0; i < blocks; i++) {
        int64_t first = (backwards ? blocks - 1 - i : i) * BLOCK_PANELS, row = 0;
        for (; VECTOR_REGISTERS == 32 && row + 8 <= p->rows; row += 8)
            multiply_8(p, row, first, backwards);
        for (; row + 4 <= p->rows; row += 4)
            multiply_4(p, row, first, backwards);
        if (p->rows & 2)
            multiply_2(p, row, first, backwards);
        if (p->rows & 1)
            multiply_1(p, p->rows - 1, first, backwards);
    }
}
