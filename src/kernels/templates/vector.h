/* Vectors of 32-bit lanes, as wide as the target has them.
 *
 * Built on the vector extensions of gcc and clang. It calls the compilers' builtins directly,
 * because including immintrin.h would double the time to compile a model. Define LANES to force a
 * width that the target lacks: the compiler then splits each vector. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

#if LANES == 16 && defined(__AVX512F__)
#define VECTOR_AVX512 1
#elif LANES == 8 && defined(__AVX2__)
#define VECTOR_AVX2 1
#elif LANES == 4 && defined(__SSE2__)
#define VECTOR_SSE 1
#elif LANES == 4 && defined(__aarch64__)
#define VECTOR_NEON 1
#endif

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

typedef float vf32 __attribute__((vector_size(4 * LANES)));
/* Also the type of a comparison, whose lanes are all ones or all zeros. */
typedef int32_t vi32 __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu32 __attribute__((vector_size(4 * LANES)));
typedef float vf32_unaligned __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

#ifdef VECTOR_AVX512
enum { ALL_LANES = 0xFFFF, CURRENT_ROUNDING = 4 };
#endif

INLINE vf32 v_splat(float x) {
    return x - (vf32){0}; /* adding would turn -0 into +0 */
}

INLINE vi32 v_splat_int(int32_t x) {
    return x + (vi32){0};
}

INLINE vi32 v_lane_numbers(void) {
#if LANES == 16
    return (vi32){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif LANES == 8
    return (vi32){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (vi32){0, 1, 2, 3};
#endif
}

/* A mask of the first `count` lanes. */
INLINE vi32 v_first(int64_t count) {
    return v_lane_numbers() < (int32_t)count;
}

INLINE vf32 v_load(const float *from) {
    return *(const vf32_unaligned *)from;
}

INLINE void v_store(float *to, vf32 x) {
    *(vf32_unaligned *)to = x;
}

/* The first `count` lanes, 0 to LANES; the others are zero. Touches no memory beyond them. */
INLINE vf32 v_load_part(const float *from, int64_t count) {
    if (__builtin_constant_p(count) && count == LANES)
        return v_load(from);
#if defined(VECTOR_AVX512)
    return __builtin_ia32_loadups512_mask(from, (vf32){0}, (uint16_t)((1U << count) - 1));
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_maskloadps256((const vf32 *)from, v_first(count));
#else
    vf32 x = {0};
    UNROLL for (int i = 0; i < LANES; i++) if (i < count) x[i] = from[i];
    return x;
#endif
}

INLINE void v_store_part(float *to, vf32 x, int64_t count) {
    if (__builtin_constant_p(count) && count == LANES) {
        v_store(to, x);
        return;
    }
#if defined(VECTOR_AVX512)
    __builtin_ia32_storeups512_mask(to, x, (uint16_t)((1U << count) - 1));
#else
    /* AVX2 has a masked store, but it is slower than this on AMD. */
    UNROLL for (int i = 0; i < LANES; i++) if (i < count) to[i] = x[i];
#endif
}

/* a * b + c, with one rounding where the target can. */
INLINE vf32 v_fma(vf32 a, vf32 b, vf32 c) {
#if defined(VECTOR_AVX512)
    return __builtin_ia32_vfmaddps512_mask(a, b, c, ALL_LANES, CURRENT_ROUNDING);
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(VECTOR_NEON) && !defined(__clang__)
    return __builtin_aarch64_fmav4sf(a, b, c);
#elif defined(VECTOR_NEON)
#pragma clang fp contract(fast)
    return a * b + c;
#else
    return a * b + c;
#endif
}

INLINE vf32 v_select(vi32 mask, vf32 a, vf32 b) {
    return (vf32)((mask & (vi32)a) | (~mask & (vi32)b));
}

/* a > b ? a : b, so `b` if either is NaN. One instruction on x86. */
INLINE vf32 v_greater_of(vf32 a, vf32 b) {
#if defined(VECTOR_AVX512) && !defined(__clang__)
    return __builtin_ia32_maxps512_mask(a, b, a, ALL_LANES, CURRENT_ROUNDING);
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_maxps256(a, b);
#elif defined(VECTOR_SSE)
    return __builtin_ia32_maxps(a, b);
#else
    return v_select(a > b, a, b);
#endif
}

/* a < b ? a : b, likewise. */
INLINE vf32 v_lesser_of(vf32 a, vf32 b) {
#if defined(VECTOR_AVX512) && !defined(__clang__)
    return __builtin_ia32_minps512_mask(a, b, a, ALL_LANES, CURRENT_ROUNDING);
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_minps256(a, b);
#elif defined(VECTOR_SSE)
    return __builtin_ia32_minps(a, b);
#else
    return v_select(a < b, a, b);
#endif
}

/* These two give NaN if either operand is. */
INLINE vf32 v_max(vf32 a, vf32 b) {
    return v_select(a == a, v_greater_of(a, b), a);
}

INLINE vf32 v_min(vf32 a, vf32 b) {
    return v_select(a == a, v_lesser_of(a, b), a);
}

INLINE vf32 v_add(vf32 a, vf32 b) {
    return a + b;
}

INLINE vf32 v_mul(vf32 a, vf32 b) {
    return a * b;
}

INLINE vf32 v_abs(vf32 x) {
    return (vf32)((vi32)x & INT32_MAX);
}

/* Lane i of the result is lane i ^ distance of `x`. */
INLINE vf32 v_swap_lanes(vf32 x, int distance) {
#ifdef __clang__
    vf32 swapped;
    UNROLL for (int i = 0; i < LANES; i++) swapped[i] = x[i ^ distance];
    return swapped;
#else
    return __builtin_shuffle(x, v_lane_numbers() ^ distance);
#endif
}

/* Combines all lanes with v_add, v_mul, v_max or v_min. */
INLINE float v_fold(vf32 x, vf32 (*combine)(vf32, vf32)) {
    if (LANES > 8)
        x = combine(x, v_swap_lanes(x, LANES / 2));
    if (LANES > 4)
        x = combine(x, v_swap_lanes(x, 4));
    x = combine(x, v_swap_lanes(x, 2));
    return combine(x, v_swap_lanes(x, 1))[0];
}
