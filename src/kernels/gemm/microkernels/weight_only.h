/* Float32 products whose B stays in 4, 8 or 16 bits, and stands for (code - zero point) * scale.
 *
 * Every panel is as wide as the widest register tile. It is a series of blocks along the depth. A
 * block starts with a scale for each column and then a zero point for each, unless they are absent.
 * Then come 32-bit words [step][column], each with the codes of neighbouring depths, the first in
 * its lowest bits. Two formats differ:
 *
 * - With float16, a vector of words holds the halves of its first depth, and then those of its
 *   second.
 * - With GEMM_A_IN_BYTES, code_offset is added to each code. With 4 bits, the first four depths
 *   are then in the low halves of the word's bytes.
 *
 * With GEMM_BY_FIP, the prefix holds what fip.h needs. */
#pragma once

#include "kernels/gemm/microkernel.h"
#include "kernels/simd/bytes.h"
#include "kernels/simd/vector_bits.h"

enum {
    PANEL_VECTORS = TILE_MAX_VECTORS,
    PANEL_WIDTH = PANEL_VECTORS * LANES,
    STEP_BYTES = 4 * PANEL_WIDTH, /* a word for each column */
};

Measure PER_ISA(measure_weight_only);
PackB PER_ISA(pack_weight_only);

INLINE int code_bits(int64_t type) {
    return type == INGOT_INT4 ? 4 : type == INGOT_INT8 ? 8 : 16;
}

/* What makes a code unsigned. */
INLINE int code_offset(int bits) {
    return 1 << (bits - 1);
}

INLINE int64_t parameter_bytes(int64_t type) {
    return type == INGOT_UNDEFINED ? 0 : element_bytes(type);
}

/* For each column. */
INLINE int64_t block_header_bytes(const GemmProblem *p) {
    return parameter_bytes(p->b_scale_type) + parameter_bytes(p->b_zero_type);
}

INLINE vu32 load_words(const char *step, int vector) {
    return (vu32)v_load((const float *)step + vector * LANES);
}

INLINE void prefetch_weights(const char *from, int64_t bytes) {
    enum { DISTANCE = 4096 };
    UNROLL for (int line = 0; line < bytes; line += CACHE_LINE) {
        prefetch_to_l1((uintptr_t)from + DISTANCE + (uintptr_t)line);
    }
}

/* One vector of an array of scales, zero points or halves. */
INLINE vf32 load_parameters(const char *array, int vector, int64_t type, float absent) {
    switch (type) {
    case INGOT_UNDEFINED: return v_splat(absent);
    case INGOT_INT8:
        return __builtin_convertvector(v_widen_bytes(array + vector * LANES, LANES, true), vf32);
    case INGOT_FLOAT16:
        return v_f32_from_f16(v_load_f16((const f16 *)array + vector * LANES, LANES));
    case INGOT_BFLOAT16:
        return v_f32_from_bf16(v_unpack_16(v_load_f16((const f16 *)array + vector * LANES, LANES)));
    default: return v_load((const float *)array + vector * LANES);
    }
}

INLINE vf32 load_scales(const GemmProblem *p, const char *block, int vector) {
    return load_parameters(block, vector, p->b_scale_type, 1);
}

INLINE vf32 load_zeros(const GemmProblem *p, const char *block, int vector) {
    return load_parameters(block + PANEL_WIDTH * parameter_bytes(p->b_scale_type), vector,
                           p->b_zero_type, 0);
}

/* The codes of one of a step's depths. `type` must be a constant. */
INLINE vf32 widen_field(const char *step, int vector, int field, int type) {
    if (type == INGOT_FLOAT16)
        return load_parameters(step, 2 * vector + field, type, 0);
    vu32 words = load_words(step, vector);
    if (type == INGOT_BFLOAT16)
        return field ? (vf32)(words & 0xFFFF0000) : (vf32)(words << 16);
#ifdef VECTOR_AVX512 /* where a permutation reads only the low four bits of each lane */
    if (type == INGOT_INT4)
        return v_permute((vf32){0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1},
                         (vi32)(words >> 4 * field));
#endif
    int bits = code_bits(type);
    return __builtin_convertvector((vi32)(words << (32 - bits * (field + 1))) >> (32 - bits), vf32);
}

/* A place in a panel. */
typedef struct {
    const char *next;
    int64_t left_in_block;
    vf32 scales[PANEL_VECTORS], zeros[PANEL_VECTORS];
} PanelCursor;

/* Stores one vector of weights of a slab's depth `k`. */
typedef void StoreWeights(void *slab, int64_t k, int vector, vf32 weights);

/* Widens some vectors of a panel's next `depth` rows to the float32 that they stand for. */
INLINE void widen_slab(const GemmProblem *p, PanelCursor *at, int64_t depth, int first, int vectors,
                       int type, StoreWeights *store, void *slab) {
    const int fields = 32 / code_bits(type);
    PanelCursor c = *at;
    for (int64_t k = 0; k < depth; k += fields, c.left_in_block -= fields, c.next += STEP_BYTES) {
        if (c.left_in_block == 0) {
            FOR_EACH_VECTOR (v, vectors) {
                c.scales[v] = load_scales(p, c.next, first + v);
                c.zeros[v] = load_zeros(p, c.next, first + v);
            }
            c.next += block_header_bytes(p) * PANEL_WIDTH;
            c.left_in_block = p->b_block;
        }
        prefetch_weights(c.next + first * VECTOR_BYTES, vectors * VECTOR_BYTES);
        FOR_EACH_VECTOR (v, vectors)
            UNROLL for (int field = 0; field < fields; field++) {
                vf32 w = widen_field(c.next, first + v, field, type);
                store(slab, k + field, v,
                      code_bits(type) == 16 ? w : (w - c.zeros[v]) * c.scales[v]);
            }
    }
    *at = c;
}
