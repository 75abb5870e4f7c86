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

#if LANES == 16 || defined(__aarch64__)
#define VECTOR_REGISTERS 32
#else
#define VECTOR_REGISTERS 16
#endif

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

/* Adding this rounds a small float to an integer, which lands in the low bits of the sum. */
#define ROUNDER 0x1.8p23f

typedef float vf32 __attribute__((vector_size(4 * LANES)));
/* Also the type of a comparison, whose lanes are all ones or all zeros. */
typedef int32_t vi32 __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu32 __attribute__((vector_size(4 * LANES)));
typedef float vf32_unaligned __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
typedef float f32_unaligned __attribute__((aligned(1)));

#ifdef VECTOR_AVX512
enum { ALL_LANES = 0xFFFF, CURRENT_ROUNDING = 4 };
#endif

INLINE int64_t at_most(int64_t a, int64_t b) {
    return a < b ? a : b;
}

INLINE int64_t at_least(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* How many of `size` elements are in the vector that starts at `first`, a multiple of LANES. */
INLINE int64_t lanes_from(int64_t first, int64_t size) {
    if (__builtin_constant_p(size) && size % LANES == 0)
        return LANES;
    return at_most(LANES, size - first);
}

INLINE vf32 v_splat(float x) {
    return x - (vf32){0}; /* adding would turn -0 into +0 */
}

INLINE vi32 v_splat_int(int32_t x) {
    return x + (vi32){0};
}

/* F(lane, x) for every lane, with commas between. */
#define FOUR_LANES(F, first, x) F(first, x), F(first + 1, x), F(first + 2, x), F(first + 3, x)
#if LANES == 16
#define EACH_LANE(F, x)                                                                            \
    FOUR_LANES(F, 0, x), FOUR_LANES(F, 4, x), FOUR_LANES(F, 8, x), FOUR_LANES(F, 12, x)
#elif LANES == 8
#define EACH_LANE(F, x) FOUR_LANES(F, 0, x), FOUR_LANES(F, 4, x)
#else
#define EACH_LANE(F, x) FOUR_LANES(F, 0, x)
#endif

#define SAME_LANE(i, unused) (i)

INLINE vi32 v_lane_numbers(void) {
    return (vi32){EACH_LANE(SAME_LANE, 0)};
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

/* Widens LANES unsigned bytes. */
INLINE vi32 v_load_bytes(const uint8_t *from) {
    typedef uint8_t Packed __attribute__((vector_size(LANES), aligned(1), may_alias));
#if (defined(VECTOR_AVX512) || defined(VECTOR_AVX2)) && !defined(__clang__)
    vi32 wide; /* gcc would move the bytes one at a time */
    __asm__("vpmovzxbd %1, %0" : "=v"(wide) : "m"(*(const Packed *)from));
    return wide;
#else
    return __builtin_convertvector(*(const Packed *)from, vi32);
#endif
}

/* Lane i of the result is lane `lanes[i]` of `x`, from 0 to LANES - 1. */
INLINE vf32 v_permute(vf32 x, vi32 lanes) {
#if !defined(__clang__)
    return __builtin_shuffle(x, lanes);
#elif defined(VECTOR_AVX512)
    return __builtin_ia32_permvarsf512(x, lanes);
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_permvarsf256(x, lanes);
#else
    vf32 permuted = x;
    UNROLL for (int i = 0; i < LANES; i++) permuted[i] = x[lanes[i] & (LANES - 1)];
    return permuted;
#endif
}

/* The first `count` lanes, 0 to LANES; the others are zero. Touches no memory beyond them. */
INLINE vf32 v_load_part(const float *from, int64_t count) {
    if (__builtin_constant_p(count) && count == LANES)
        return v_load(from);
#if defined(VECTOR_AVX512) && !defined(__clang__)
    /* Where it can do without the mask of its builtin, gcc reads a whole vector. */
    vf32 x;
    __asm__("vmovups %1, %0%{%2%}%{z%}"
            : "=v"(x)
            : "m"(*(const float(*)[])from), "Yk"((uint16_t)((1U << count) - 1)));
    return x;
#elif defined(VECTOR_AVX512)
    return __builtin_ia32_loadups512_mask(from, (vf32){0}, (uint16_t)((1U << count) - 1));
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_maskloadps256((const vf32 *)from, v_first(count));
#else
    if (count == LANES)
        return v_load(from);
    vf32 x = {0};
    UNROLL for (int i = 0; i < LANES - 1; i++) if (i < count) x[i] =
        ((const f32_unaligned *)from)[i];
    return x;
#endif
}

INLINE void v_store_part(float *to, vf32 x, int64_t count) {
#if defined(VECTOR_AVX512)
    if (__builtin_constant_p(count) && count == LANES)
        v_store(to, x);
    else
        __builtin_ia32_storeups512_mask(to, x, (uint16_t)((1U << count) - 1));
#else
    if (count == LANES) {
        v_store(to, x);
        return;
    }
#if defined(VECTOR_AVX2)
    /* AVX2 has a masked store, but it is slower than this on AMD. */
    typedef float Quad __attribute__((vector_size(16), aligned(1), may_alias));
    Quad rest = {x[0], x[1], x[2], x[3]};
    if (count & 4) {
        *(Quad *)to = rest;
        rest = (Quad){x[4], x[5], x[6], x[7]};
        to += 4;
    }
    UNROLL for (int i = 0; i < 3; i++) if (i < (count & 3))((f32_unaligned *)to)[i] = rest[i];
#else
    UNROLL for (int i = 0; i < LANES - 1; i++) if (i < count)((f32_unaligned *)to)[i] = x[i];
#endif
#endif
}

/* As v_load_part, with lanes `stride` elements apart. Gather instructions are no faster on the
 * many CPUs whose microcode guards them. */
INLINE vf32 v_load_strided(const f32_unaligned *from, int64_t stride, int64_t count) {
#define STRIDED_LANE(i, unused) ((i) < count ? from[(i)*stride] : 0.0f)
    if (__builtin_constant_p(count))
        return (vf32){EACH_LANE(STRIDED_LANE, 0)};
#undef STRIDED_LANE
        /* Repeating the last element takes no branches. */
#define STRIDED_LANE(i, unused) from[((i) < count ? (i) : count - 1) * stride]
    if (count <= 0)
        return (vf32){0};
    return (vf32)((vi32)(vf32){EACH_LANE(STRIDED_LANE, 0)} & v_first(count));
#undef STRIDED_LANE
}

INLINE void v_store_strided(float *to, int64_t stride, vf32 x, int64_t count) {
    if (__builtin_constant_p(count)) {
        UNROLL for (int i = 0; i < LANES; i++) if (i < count) to[i * stride] = x[i];
        return;
    }
    float lanes[LANES];
    v_store(lanes, x);
    for (int64_t i = 0; i < count; i++)
        to[i * stride] = lanes[i];
}

/* a * b + c, with one rounding where the target can. */
INLINE vf32 v_fma(vf32 a, vf32 b, vf32 c) {
#if defined(__clang__)
#pragma clang fp contract(on)
    return a * b + c;
#elif defined(VECTOR_AVX512)
    return __builtin_ia32_vfmaddps512_mask(a, b, c, ALL_LANES, CURRENT_ROUNDING);
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(VECTOR_NEON)
    return __builtin_aarch64_fmav4sf(a, b, c);
#else
    return a * b + c;
#endif
}

/* Each lane of `mask` is all ones or all zeros. */
INLINE vf32 v_select(vi32 mask, vf32 a, vf32 b) {
#if defined(VECTOR_AVX512) && !defined(__clang__)
    /* Spelled so, it is one blend after a comparison. */
    vi32 chosen = (mask != 0) & (vi32)a, others = (mask == 0) & (vi32)b;
    return (vf32)(chosen | others);
#else
    return (vf32)((mask & (vi32)a) | (~mask & (vi32)b));
#endif
}

/* Whether any lane of a comparison holds. */
INLINE int v_any(vi32 mask) {
#if defined(VECTOR_AVX512)
    return __builtin_ia32_cvtd2mask512(mask) != 0;
#elif defined(VECTOR_AVX2)
    return __builtin_ia32_movmskps256((vf32)mask) != 0;
#elif defined(VECTOR_SSE)
    return __builtin_ia32_movmskps((vf32)mask) != 0;
#else
    typedef uint64_t Pairs __attribute__((vector_size(4 * LANES)));
    uint64_t any = 0;
    UNROLL for (int i = 0; i < LANES / 2; i++) any |= ((Pairs)mask)[i];
    return any != 0;
#endif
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

/* `x`, but NaN where `from` is. */
INLINE vf32 v_keep_nan(vf32 from, vf32 x) {
#ifdef VECTOR_AVX512
#ifndef __clang__ /* gcc would compare twice, and blend in three steps */
    enum { UNORDERED = 3 };
    if (!__builtin_constant_p(from))
        return __builtin_ia32_blendmps_512_mask(
            x, from,
            __builtin_ia32_cmpps512_mask(from, from, UNORDERED, ALL_LANES, CURRENT_ROUNDING));
#endif
    return v_select(from == from, x, from);
#else
    return (vf32)((from != from) | (vi32)x); /* all ones are a NaN */
#endif
}

#if defined(VECTOR_AVX512) && !defined(__clang__)
/* The mask of an instruction. From v_keep_nan, gcc would make three times as many. */
INLINE uint16_t v_not_nan_bits(vf32 x) {
    enum { ORDERED = 7 };
    return __builtin_ia32_cmpps512_mask(x, x, ORDERED, ALL_LANES, CURRENT_ROUNDING);
}
#endif

/* These two give NaN if either operand is. A constant is cheapest as `a`. */
INLINE vf32 v_max(vf32 a, vf32 b) {
#if defined(VECTOR_NEON)
    __asm__("fmax %0.4s, %1.4s, %2.4s" : "=w"(a) : "w"(a), "w"(b));
    return a;
#else
#if defined(VECTOR_AVX512) && !defined(__clang__)
    if (!__builtin_constant_p(a[0]))
        return __builtin_ia32_maxps512_mask(a, b, a, v_not_nan_bits(a), CURRENT_ROUNDING);
#endif
    return v_keep_nan(a, v_greater_of(a, b));
#endif
}

INLINE vf32 v_min(vf32 a, vf32 b) {
#if defined(VECTOR_NEON)
    __asm__("fmin %0.4s, %1.4s, %2.4s" : "=w"(a) : "w"(a), "w"(b));
    return a;
#else
#if defined(VECTOR_AVX512) && !defined(__clang__)
    if (!__builtin_constant_p(a[0]))
        return __builtin_ia32_minps512_mask(a, b, a, v_not_nan_bits(a), CURRENT_ROUNDING);
#endif
    return v_keep_nan(a, v_lesser_of(a, b));
#endif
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

/* Lane i of the result is lane SOURCE(i, argument) of `a` followed by `b`. */
#ifdef __clang__
#define V_SHUFFLE(a, b, SOURCE, argument) __builtin_shufflevector(a, b, EACH_LANE(SOURCE, argument))
#else
#define V_SHUFFLE(a, b, SOURCE, argument)                                                          \
    __builtin_shuffle(a, b, (vi32){EACH_LANE(SOURCE, argument)})
#endif

#define SWAPPED_LANE(i, distance) (((i) ^ (distance)) % LANES)

/* Lane i of the result is lane i ^ distance of `x`, for a distance of 1, 2, 4 or 8. */
INLINE vf32 v_swap_lanes(vf32 x, int distance) {
    return distance == 1   ? V_SHUFFLE(x, x, SWAPPED_LANE, 1)
           : distance == 2 ? V_SHUFFLE(x, x, SWAPPED_LANE, 2)
           : distance == 4 ? V_SHUFFLE(x, x, SWAPPED_LANE, 4)
                           : V_SHUFFLE(x, x, SWAPPED_LANE, 8);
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

/* Interleaves single lanes, or pairs, from one half of each group of four lanes of two vectors. */
#define ZIPPED_LANE(i, half) (((i) & ~3) + (half)*2 + (i) % 4 / 2 + (i) % 2 * LANES)
#define ZIPPED_PAIR(i, half) (((i) & ~3) + (half)*2 + (i) % 2 + (i) % 4 / 2 * LANES)
/* The even or the odd groups of four lanes. */
#define UNZIPPED_QUAD(i, odd) ((i) / 4 * 8 + (odd)*4 + (i) % 4)

/* Transposes the 4 x 4 matrix that each group of four lanes holds. */
INLINE void v_transpose_quads(vf32 rows[4]) {
    vf32 a = V_SHUFFLE(rows[0], rows[1], ZIPPED_LANE, 0);
    vf32 b = V_SHUFFLE(rows[0], rows[1], ZIPPED_LANE, 1);
    vf32 c = V_SHUFFLE(rows[2], rows[3], ZIPPED_LANE, 0);
    vf32 d = V_SHUFFLE(rows[2], rows[3], ZIPPED_LANE, 1);
    rows[0] = V_SHUFFLE(a, c, ZIPPED_PAIR, 0);
    rows[1] = V_SHUFFLE(a, c, ZIPPED_PAIR, 1);
    rows[2] = V_SHUFFLE(b, d, ZIPPED_PAIR, 0);
    rows[3] = V_SHUFFLE(b, d, ZIPPED_PAIR, 1);
}

/* Transposes a LANES x LANES matrix. On x86 no step needs a vector of indices. */
INLINE void v_transpose(vf32 rows[LANES]) {
    UNROLL for (int i = 0; i < LANES; i += 4) v_transpose_quads(rows + i);
    UNROLL for (int round = 1; round <= LANES / 8; round++) {
        UNROLL for (int pair = 0; pair < LANES / 2; pair++) {
            int distance = 4 * round, i = pair + pair / distance * distance;
            vf32 a = rows[i], b = rows[i + distance];
            rows[i] = V_SHUFFLE(a, b, UNZIPPED_QUAD, 0);
            rows[i + distance] = V_SHUFFLE(a, b, UNZIPPED_QUAD, 1);
        }
    }
}

/* With v_join_quads, sums each of LANES vectors for far less than a v_fold each. Lane i of each
 * group of four is the sum of that group in rows[i]. */
INLINE vf32 v_sum_quads(const vf32 rows[4]) {
    vf32 a =
        V_SHUFFLE(rows[0], rows[1], ZIPPED_LANE, 0) + V_SHUFFLE(rows[0], rows[1], ZIPPED_LANE, 1);
    vf32 b =
        V_SHUFFLE(rows[2], rows[3], ZIPPED_LANE, 0) + V_SHUFFLE(rows[2], rows[3], ZIPPED_LANE, 1);
    return V_SHUFFLE(a, b, ZIPPED_PAIR, 0) + V_SHUFFLE(a, b, ZIPPED_PAIR, 1);
}

/* Group i of the result is the sum of the groups of quads[i], which it overwrites. */
INLINE vf32 v_join_quads(vf32 quads[LANES / 4]) {
    UNROLL for (int round = 1; round <= LANES / 8; round++) {
        UNROLL for (int i = 0; i < LANES / 4 >> round; i++) {
            vf32 a = quads[2 * i], b = quads[2 * i + 1];
            quads[i] = V_SHUFFLE(a, b, UNZIPPED_QUAD, 0) + V_SHUFFLE(a, b, UNZIPPED_QUAD, 1);
        }
    }
    return quads[0];
}
