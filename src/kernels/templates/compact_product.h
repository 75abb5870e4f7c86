/* A float32 matmul whose weights have 4, 8 or 16 bits. For a row or two they are widened in
 * registers, and for more rows into a slab that stays in cache. `format` must be a constant. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/templates/compact_sizes.h"
#include "kernels/templates/gemm_tile.h"
#include "kernels/templates/linear_base.h"
#include "kernels/templates/scalar.h"

enum {
    COMPACT_VECTORS = TILE_MAX_VECTORS,
    COMPACT_WIDTH = COMPACT_VECTORS * LANES,
    COMPACT_FEW_ROWS = 2,
    COMPACT_PREFETCH_BYTES = 2048,
};

typedef uint32_t Words __attribute__((vector_size(4 * LANES), may_alias));

INLINE vf32 v_load_float16(const void *from) {
    vf32 wide = {0};
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    typedef uint16_t Halves __attribute__((vector_size(2 * LANES), may_alias));
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "m"(*(const Halves *)from));
#else
    UNROLL for (int i = 0; i < LANES; i++) wide[i] = f32_from_f16(((const f16 *)from)[i]);
#endif
    return wide;
}

/* The weights of one depth, before any scale or zero point. */
INLINE vf32 widen_field(const Words *words, int field, CompactFormat format) {
    if (format == COMPACT_FLOAT16)
        return v_load_float16((const f16 *)words + field * LANES);
    if (format == COMPACT_BFLOAT16)
        return field ? (vf32)(*words & 0xFFFF0000) : (vf32)(*words << 16);
#ifdef VECTOR_AVX512 /* where a permutation reads only the low four bits of each lane */
    if (format == COMPACT_INT4)
        return v_permute((vf32){0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1},
                         (vi32)(*words >> 4 * field));
#endif
    int bits = compact_bits(format);
    return __builtin_convertvector((vi32)(*words << (32 - bits * (field + 1))) >> (32 - bits),
                                   vf32);
}

INLINE void sum_blocks(const CompactProduct *p, const float *a, float *out) {
    for (int64_t start = 0; start < p->depth; start += p->block) {
        int64_t end = at_most(start + p->block, p->depth);
        vf32 sum = {0};
        for (int64_t k = start; k < end; k += LANES)
            sum += v_load_part(a + k, at_most(LANES, end - k));
        *out++ = v_fold(sum, v_add);
    }
}

/* Scales and zero points are applied to each block's sums, not to its weights. */
INLINE void compact_row(const CompactProduct *p, const float *a, const float *block_sums,
                        const Words *w, float *out, CompactFormat format) {
    const int fields = 32 / compact_bits(format);
    const int parameters = compact_parameters(format, p->has_zero_points);
    vf32 totals[COMPACT_VECTORS] = {0};
    for (int64_t start = 0; start < p->depth; start += p->block) {
        const Words *scales = w;
        w += parameters * COMPACT_VECTORS;
        vf32 sums[2][COMPACT_VECTORS] = {0};
        int64_t end = at_most(start + p->block, p->depth);
        for (int64_t k = start; k < end; k += fields, w += COMPACT_VECTORS) {
            UNROLL for (int line = 0; line < COMPACT_WIDTH * 4; line += 64) {
                prefetch_near((uintptr_t)w + COMPACT_PREFETCH_BYTES + line);
            }
            UNROLL for (int i = 0; i < fields * COMPACT_VECTORS; i++) {
                int field = i / COMPACT_VECTORS, v = i % COMPACT_VECTORS;
                sums[field % 2][v] = v_fma(v_splat(a[k + field]), widen_field(w + v, field, format),
                                           sums[field % 2][v]);
            }
        }
        UNROLL for (int v = 0; v < COMPACT_VECTORS; v++) {
            vf32 sum = sums[0][v] + sums[1][v];
            if (parameters == 2)
                sum = v_fma(v_splat(-*block_sums), (vf32)scales[COMPACT_VECTORS + v], sum);
            totals[v] = parameters ? v_fma(sum, (vf32)scales[v], totals[v]) : sum;
        }
        block_sums++;
    }
    UNROLL for (int v = 0; v < COMPACT_VECTORS; v++) v_store(out + v * LANES, totals[v]);
}

/* A place in a panel. */
typedef struct {
    const Words *next, *scales;
    int64_t left_in_block;
} PanelCursor;

INLINE void widen_slab(const CompactProduct *p, PanelCursor *at, int64_t depth, float *slab,
                       CompactFormat format) {
    const int fields = 32 / compact_bits(format);
    const int parameters = compact_parameters(format, p->has_zero_points);
    PanelCursor c = *at;
    for (int64_t k = 0; k < depth; k += fields, c.left_in_block -= fields) {
        if (c.left_in_block == 0)
            c = (PanelCursor){c.next + parameters * COMPACT_VECTORS, c.next, p->block};
        UNROLL for (int v = 0; v < COMPACT_VECTORS; v++) {
            vf32 scale = parameters ? (vf32)c.scales[v] : v_splat(1);
            vf32 zero = parameters == 2 ? (vf32)c.scales[COMPACT_VECTORS + v] : v_splat(0);
            UNROLL for (int field = 0; field < fields; field++) {
                vf32 x = widen_field(c.next + v, field, format);
                v_store(slab + (k + field) * COMPACT_WIDTH + v * LANES,
                        parameters ? (x - zero) * scale : x);
            }
        }
        c.next += COMPACT_VECTORS;
    }
    *at = c;
}

typedef struct {
    const float *a, *slab;
    float *sums;
    int64_t a_stride, depth;
    bool first;
    uintptr_t ahead, enough; /* the weights to prefetch */
} SlabProduct;

INLINE void slab_tile(SlabProduct *s, int64_t row, int rows) {
    enum { LINES_PER_TILE = 24 };
    for (int i = 0; i < LINES_PER_TILE && s->ahead < s->enough; i++, s->ahead += 64)
        prefetch_far(s->ahead);
    TileSums sums;
    float *out = s->sums + row * COMPACT_WIDTH;
    if (s->first)
        tile_clear(&sums, rows, COMPACT_VECTORS);
    else
        tile_load(&sums, rows, COMPACT_VECTORS, out, COMPACT_WIDTH);
    tile_multiply(&sums, rows, COMPACT_VECTORS, s->a + row * s->a_stride, s->a_stride, s->slab,
                  COMPACT_WIDTH, s->depth);
    tile_store(&sums, rows, COMPACT_VECTORS, out, COMPACT_WIDTH);
}

SHARED void multiply_slab(SlabProduct s, int64_t rows) {
    const int tall = tile_rows_for(COMPACT_VECTORS);
    int64_t row = 0;
    for (; row + tall <= rows; row += tall)
        slab_tile(&s, row, tall);
    for (; row + 2 <= rows; row += 2)
        slab_tile(&s, row, 2);
    if (row < rows)
        slab_tile(&s, row, 1);
}

INLINE void compact_rows(const CompactProduct *p, Range rows, const Words *panel, float *sums,
                         float *slab, CompactFormat format) {
    PanelCursor at = {panel};
    for (int64_t k = 0; k < p->depth; k += COMPACT_SLAB_DEPTH) {
        int64_t depth = at_most(COMPACT_SLAB_DEPTH, p->depth - k);
        uintptr_t before = (uintptr_t)at.next;
        widen_slab(p, &at, depth, slab, format);
        uintptr_t after = (uintptr_t)at.next;
        multiply_slab((SlabProduct){p->a + rows.begin * p->a_stride + k, slab, sums, p->a_stride,
                                    depth, k == 0, after, after + (after - before)},
                      rows.end - rows.begin);
    }
}

INLINE void compact_product(const CompactProduct *p, Epilogue *epilogue, const void *args,
                            const ingot_work *work, CompactFormat format) {
    float *slab = work->scratch, *sums = slab + COMPACT_SLAB_DEPTH * COMPACT_MAX_PANEL;
    float *block_sums = sums + COMPACT_BLOCK_ROWS * COMPACT_MAX_PANEL;
    int64_t panel_vectors = compact_column_words(p, format) * COMPACT_VECTORS;
    bool few = p->rows <= COMPACT_FEW_ROWS;
    ItemGrid grid = {parts_of(p->rows, COMPACT_ITEM_ROWS), parts_of(p->columns, COMPACT_WIDTH),
                     p->rows >= p->columns};
    for (Range items = {work->begin, work->end}; items.begin < items.end;) {
        Rectangle part = take_rectangle(grid, &items);
        Range all = scaled(part.rows, COMPACT_ITEM_ROWS, p->rows);
        int64_t height =
            few ? 1 : even_part(all.end - all.begin, COMPACT_BLOCK_ROWS, COMPACT_ITEM_ROWS);
        for (int64_t row = all.begin; row < all.end; row += height) {
            Range rows = {row, at_most(row + height, all.end)};
            const float *a = p->a + row * p->a_stride;
            if (few && p->has_zero_points)
                sum_blocks(p, a, block_sums);
            for (int64_t i = part.columns.begin; i < part.columns.end; i++) {
                const Words *panel = (const Words *)p->weights + i * panel_vectors;
                if (few)
                    compact_row(p, a, block_sums, panel, sums, format);
                else
                    compact_rows(p, rows, panel, sums, slab, format);
                int64_t column = i * COMPACT_WIDTH;
                epilogue(args, (Block){sums, COMPACT_WIDTH, row, rows.end - row, column,
                                       at_most(COMPACT_WIDTH, p->columns - column)});
            }
        }
    }
}
