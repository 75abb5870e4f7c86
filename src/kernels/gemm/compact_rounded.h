/* Multiplies 4-bit weights as integers, where the activations may be rounded to 8 bits. Each group
 * of 32 activations has its own step, so a large one costs only its neighbours their precision. */
#pragma once

#include "kernels/gemm/byte_vector.h"
#include "kernels/gemm/compact_widen.h"

enum {
    GROUP_QUADS = COMPACT_GROUP / 4,
    GROUP_BYTES = COMPACT_GROUP / 8 * COMPACT_STEP_BYTES,
    ROUNDED_VECTORS = TILE_REGISTERS / 16, /* whose codes fill half of the registers */
    CODE_OFFSET = 8,
};

/* A NaN or an infinity reaches the products through the step. */
INLINE void round_group(const float *a, RoundedGroup *out) {
    vf32 largest = v_abs(v_load(a)), sum = {0};
    UNROLL for (int i = LANES; i < COMPACT_GROUP; i += LANES) {
        largest = v_max(largest, v_abs(v_load(a + i)));
    }
    float step = v_fold(largest, v_max) * (1.0F / INT8_MAX);
    vf32 factor = v_splat(1 / step);
    UNROLL for (int i = 0; i < COMPACT_GROUP; i += LANES) {
        vi32 multiples = v_truncate(v_round(v_load(a + i) * factor), -INT8_MAX, INT8_MAX);
        v_store_i8(out->multiples + i, multiples, LANES);
        sum += __builtin_convertvector(multiples, vf32);
    }
    out->step = step;
    out->sum = step * v_fold(sum, v_add);
}

/* Writes [group][row]. */
SHARED void round_rows(const float *a, int64_t stride, int64_t rows, int64_t depth,
                       RoundedGroup *out) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t group = 0; group < depth / COMPACT_GROUP; group++)
            round_group(a + row * stride + group * COMPACT_GROUP, out + group * rows + row);
}

/* Sixteen products of a code and a byte fit in 16 bits. */
INLINE vf32 dot_group(const vu8 codes[GROUP_QUADS], const vu8 quads[GROUP_QUADS]) {
#ifdef DOT_INSTRUCTION
    vu32 sums = {0};
    UNROLL for (int q = 0; q < GROUP_QUADS; q++) sums = v_dot_bytes(sums, codes[q], quads[q]);
#else
    vu16 pairs = v_pair_products(codes[0], quads[0]);
    UNROLL for (int q = 1; q < GROUP_QUADS; q++) {
        pairs += v_pair_products(codes[q], quads[q]);
        IN_ORDER(pairs);
    }
    vu32 sums = v_join_pairs(pairs);
#endif
    return __builtin_convertvector((vi32)sums, vf32);
}

/* Adds one group's share to ROUNDED_VECTORS vectors of each row's sums, from `first` on. */
INLINE void multiply_group(const RoundedGroup *a, int64_t rows, const uint8_t *block,
                           const uint8_t *steps, int first, float *sums, CompactFormat format) {
    vu8 codes[ROUNDED_VECTORS][GROUP_QUADS];
    vf32 scales[ROUNDED_VECTORS], offsets[ROUNDED_VECTORS];
    UNROLL for (int v = 0; v < ROUNDED_VECTORS; v++) {
        UNROLL for (int q = 0; q < GROUP_QUADS; q++) {
            vu32 words = load_words(steps + q / 2 * COMPACT_STEP_BYTES, first + v);
            codes[v][q] = (vu8)(words >> q % 2 * 4 & 0x0F0F0F0F);
        }
        scales[v] = widen_scales(block, first + v, format);
        offsets[v] = (float)-CODE_OFFSET - widen_zero_points(block, first + v, format);
    }
    sums += first * LANES;
    NO_UNROLL for (const RoundedGroup *end = a + rows; a < end; a++, sums += COMPACT_WIDTH) {
        vu8 quads[GROUP_QUADS];
        UNROLL for (int q = 0; q < GROUP_QUADS; q++) quads[q] = v_splat_quad(a->multiples + 4 * q);
        vf32 shift = offsets[0] * a->sum;
        UNROLL for (int v = 0; v < ROUNDED_VECTORS; v++) {
            if (format.zero_points)
                shift = offsets[v] * a->sum;
            vf32 sum = v_fma(dot_group(codes[v], quads), v_splat(a->step), shift);
            v_store(sums + v * LANES, v_fma(sum, scales[v], v_load(sums + v * LANES)));
        }
    }
}

INLINE void rounded_rows(const CompactProduct *p, const RoundedGroup *a, int64_t rows,
                         const uint8_t *w, float *sums, CompactFormat format) {
    const int64_t header = compact_header_bytes(format) * COMPACT_WIDTH;
    const int64_t depth = p->depth, length = p->block;
    for (int64_t i = 0; i < rows * COMPACT_WIDTH; i += LANES)
        v_store(sums + i, (vf32){0});
    for (int64_t start = 0; start < depth; start += length) {
        const uint8_t *block = w;
        prefetch_weights(w, header);
        w += header;
        for (int64_t k = start; k < at_most(start + length, depth); k += COMPACT_GROUP) {
            NO_UNROLL for (int v = 0; v < COMPACT_VECTORS; v += ROUNDED_VECTORS) {
                const int64_t share = GROUP_BYTES / COMPACT_VECTORS;
                prefetch_weights(w + v * share, ROUNDED_VECTORS * share);
                multiply_group(a, rows, block, w, v, sums, format);
            }
            a += rows, w += GROUP_BYTES;
        }
    }
}
