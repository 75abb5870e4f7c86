/* Reads the panels of compact_sizes.h. Every type and format must be a constant. */
#pragma once

#include "kernels/gemm/compact_sizes.h"
#include "kernels/gemm/gemm_tile.h"
#include "kernels/gemm/linear_base.h"
#include "kernels/simd/scalar.h"
#include "kernels/simd/vector_bits.h"
#include "kernels/simd/vector_math.h"

enum {
    COMPACT_VECTORS = TILE_MAX_VECTORS,
    COMPACT_WIDTH = COMPACT_VECTORS * LANES,
    COMPACT_STEP_BYTES = 4 * COMPACT_WIDTH, /* a word for each column */
    COMPACT_PREFETCH_BYTES = 4096,
};

typedef uint16_t LaneHalves __attribute__((vector_size(2 * LANES), aligned(1), may_alias));

INLINE vu32 v_load_halves(const void *from) {
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    vu32 wide; /* gcc would widen in several steps */
    __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "m"(*(const LaneHalves *)from));
    return wide;
#else
    return __builtin_convertvector(*(const LaneHalves *)from, vu32);
#endif
}

INLINE vf32 v_load_float16(const void *from) {
    vf32 wide;
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "m"(*(const LaneHalves *)from));
#elif defined(VECTOR_NEON)
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(wide) : "w"(*(const LaneHalves *)from));
#else
    enum { SIGN = 0x8000, LEAST_NORMAL = 0x400, INFINITE = 0x7C00, EXTRA_BIAS = (127 - 15) << 23 };
    vu32 bits = v_load_halves(from);
    vi32 size = (vi32)bits & (SIGN - 1);
    vi32 normal = (size << 13) + EXTRA_BIAS + ((size >= INFINITE) & EXTRA_BIAS);
    vf32 tiny = __builtin_convertvector(size, vf32) * 0x1p-24F;
    wide = (vf32)((vu32)v_select(size < LEAST_NORMAL, tiny, (vf32)normal) | (bits & SIGN) << 16);
#endif
    return wide;
}

INLINE vu32 load_words(const uint8_t *step, int vector) {
    return (vu32)v_load((const float *)(const void *)step + vector * LANES);
}

INLINE void prefetch_weights(const uint8_t *from, int64_t bytes) {
    UNROLL for (int line = 0; line < bytes; line += 64) {
        prefetch_near((uintptr_t)from + COMPACT_PREFETCH_BYTES + line);
    }
}

/* One vector of an array of any type but COMPACT_INT4. */
INLINE vf32 widen_vector(const uint8_t *array, int vector, CompactType type) {
    const void *from = array + vector * LANES * compact_bits(type) / 8;
    switch (type) {
    case COMPACT_INT8: return __builtin_convertvector(v_load_i8(from, LANES), vf32);
    case COMPACT_FLOAT16: return v_load_float16(from);
    case COMPACT_BFLOAT16: return (vf32)(v_load_halves(from) << 16);
    default: return v_load(from);
    }
}

INLINE vf32 widen_scales(const uint8_t *block, int vector, CompactFormat format) {
    return format.scales ? widen_vector(block, vector, format.scales) : v_splat(1);
}

INLINE vf32 widen_zero_points(const uint8_t *block, int vector, CompactFormat format) {
    block += COMPACT_WIDTH * compact_bits(format.scales) / 8;
    return format.zero_points ? widen_vector(block, vector, format.zero_points) : v_splat(0);
}

/* The codes of one of a step's depths. */
INLINE vf32 widen_field(const uint8_t *step, int vector, int field, CompactType type) {
    if (type == COMPACT_FLOAT16)
        return widen_vector(step, 2 * vector + field, type);
    vu32 words = load_words(step, vector);
    if (type == COMPACT_BFLOAT16)
        return field ? (vf32)(words & 0xFFFF0000) : (vf32)(words << 16);
#ifdef VECTOR_AVX512 /* where a permutation reads only the low four bits of each lane */
    if (type == COMPACT_INT4)
        return v_permute((vf32){0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1},
                         (vi32)(words >> 4 * field));
#endif
    int bits = compact_bits(type);
    return __builtin_convertvector((vi32)(words << (32 - bits * (field + 1))) >> (32 - bits), vf32);
}
