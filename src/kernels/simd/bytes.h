/* Vectors of bytes and 16-bit integers, and their dot products. */
#pragma once

#include "kernels/simd/hints.h"
#include "kernels/simd/neon_opcode.h"

#include <stdbool.h>

enum { VECTOR_BYTES = 4 * LANES };

typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8_unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));

#if defined(VECTOR_AVX512)
#define BYTE_INSTRUCTIONS 1
#define PAIRS_OF_ONES "v"(v_splat_int(0x10001))
#elif defined(VECTOR_AVX2)
#define BYTE_INSTRUCTIONS 1
#define PAIRS_OF_ONES "m"(pairs_of_ones) /* no register is free for them */
static const vi16 pairs_of_ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
#endif

/* A zero point, which may be absent. */
INLINE int32_t byte_or_zero(const void *byte, bool is_signed) {
    return !byte ? 0 : is_signed ? *(const int8_t *)byte : *(const uint8_t *)byte;
}

INLINE vu8 v_splat_byte(int32_t x) {
    return (uint8_t)x + (vu8){0};
}

/* Four bytes, in every lane. */
INLINE vu8 v_splat_quad(const void *from) {
    typedef int32_t Quad __attribute__((aligned(1), may_alias));
    return (vu8)v_splat_int(*(const Quad *)from);
}

/* `count` bytes, one to a lane. These two touch no memory beyond them. */
INLINE vi32 v_widen_bytes(const void *from, int64_t count, bool is_signed) {
    vi32 wide;
#if defined(VECTOR_AVX512) && !defined(__clang__)
    if (is_signed)
        __asm__("vpmovsxbd %1, %0%{%2%}%{z%}"
                : "=v"(wide)
                : "m"(*(const char(*)[])from), "Yk"((uint16_t)((1U << count) - 1)));
    else
        __asm__("vpmovzxbd %1, %0%{%2%}%{z%}"
                : "=v"(wide)
                : "m"(*(const char(*)[])from), "Yk"((uint16_t)((1U << count) - 1)));
    return wide;
#else
    uint8_t part[LANES] = {0};
    if (count < LANES)
        from = __builtin_memcpy(part, from, (size_t)count);
    wide = v_load_bytes(from);
    return is_signed ? (vi32)((vu32)wide << 24) >> 24 : wide;
#endif
}

INLINE void v_store_low_bytes(void *to, vi32 x, int64_t count) {
#if defined(VECTOR_AVX512)
    __builtin_ia32_pmovdb512mem_mask(to, x, (uint16_t)((1U << count) - 1));
#else
    typedef uint8_t Low __attribute__((vector_size(LANES)));
#if defined(VECTOR_AVX2)
    typedef char Chars __attribute__((vector_size(32)));
    typedef uint64_t Pairs __attribute__((vector_size(32)));
    vi32 quads = (vi32)__builtin_ia32_pshufb256((Chars)x, (Chars)v_splat_int(0x0C080400));
    Low bytes = (Low)((Pairs)v_permute((vf32)quads, (vi32){0, 4}))[0];
#else
    Low bytes = __builtin_convertvector(x, Low);
#endif
    __builtin_memcpy(to, &bytes, (size_t)count);
#endif
}

/* Stores up to four vectors as bytes: round(x) + zero, saturated to 0 .. 255, with 0 for NaN, and
 * then plus `flip`, which is 0 or 128. `vectors` must be a constant. */
INLINE void v_store_rounded_bytes(void *to, const vf32 *x, int vectors, int64_t last_lanes,
                                  int32_t zero, int32_t flip) {
#ifdef VECTOR_AVX512 /* packing saturates, and works within 128 bits */
    vi32 whole[4], words[2], bytes;
    UNROLL for (int v = 0; v < 4; v++) {
        if (v < vectors) /* NaN and what is too low become INT32_MIN */
            __asm__("vcvtps2dq %1, %0" : "=v"(whole[v]) : "v"(v_lesser_of(v_splat(1024), x[v])));
        else
            whole[v] = whole[v - 1];
    }
    UNROLL for (int i = 0; i < 2; i++) {
        if (2 * i < vectors)
            __asm__("vpackssdw %2, %1, %0\n\tvpaddsw %3, %0, %0"
                    : "=&v"(words[i])
                    : "v"(whole[2 * i]), "v"(whole[2 * i + 1]), "v"((vi16){0} + (int16_t)zero));
        else
            words[i] = words[0];
    }
    __asm__("vpackuswb %2, %1, %0" : "=v"(bytes) : "v"(words[0]), "v"(words[1]));
    const vi32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    typedef char Chars __attribute__((vector_size(64)));
    __builtin_ia32_storedquqi512_mask(to, (Chars)v_permute((vf32)bytes, order) ^ (char)flip,
                                      UINT64_MAX >> (64 - (vectors - 1) * LANES - last_lanes));
#else
    const vf32 lowest = v_splat((float)-zero), highest = lowest + UINT8_MAX;
    UNROLL for (int v = 0; v < 4; v++) {
        if (v >= vectors)
            continue;
        const vf32 rounded = v_lesser_of(v_greater_of(x[v], lowest), highest) + ROUNDER;
        v_store_low_bytes((char *)to + v * LANES, (vi32)rounded + (zero + flip),
                          v == vectors - 1 ? last_lanes : LANES);
    }
#endif
}

/* The low halves of the lanes of `a`, and then of `b`. */
INLINE vi16 v_low_halves(vi32 a, vi32 b) {
#define TWO_LOW_HALVES(i, unused) 4 * (i), 4 * (i) + 2
#ifdef __clang__
    return __builtin_shufflevector((vi16)a, (vi16)b, EACH_LANE(TWO_LOW_HALVES, 0));
#else
    return __builtin_shuffle((vi16)a, (vi16)b, (vi16){EACH_LANE(TWO_LOW_HALVES, 0)});
#endif
#undef TWO_LOW_HALVES
}

/* The sum of each two neighbouring products, which must fit in 16 bits. */
INLINE vu16 v_pair_products(vu8 unsigned_bytes, vu8 signed_bytes) {
#if defined(BYTE_INSTRUCTIONS) || (defined(VECTOR_SSE) && defined(__SSSE3__))
    vu16 pairs;
#ifdef BYTE_INSTRUCTIONS
    __asm__("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
    __asm__("pmaddubsw %2, %0" : "=x"(pairs) : "0"(unsigned_bytes), "x"(signed_bytes));
#endif
    return pairs;
#else
    vu16 u = (vu16)unsigned_bytes, s = (vu16)signed_bytes;
    return (u & 255) * (vu16)((vi16)(s << 8) >> 8) + (u >> 8) * (vu16)((vi16)s >> 8);
#endif
}

/* The same, straight from memory. Compilers would load the bytes once for all rows, and spill. */
INLINE vu16 v_pair_products_at(vu8 unsigned_bytes, const vu8_unaligned *signed_bytes) {
#ifdef BYTE_INSTRUCTIONS
    vu16 pairs;
    __asm__ volatile("vpmaddubsw %2, %1, %0"
                     : "=v"(pairs)
                     : "v"(unsigned_bytes), "m"(*signed_bytes));
    return pairs;
#else
    return v_pair_products(unsigned_bytes, *signed_bytes);
#endif
}

/* The sum of the two signed halves of each lane. */
INLINE vu32 v_join_pairs(vu16 pairs) {
#ifdef BYTE_INSTRUCTIONS
    vu32 sums;
    __asm__("vpmaddwd %2, %1, %0" : "=v"(sums) : "v"(pairs), PAIRS_OF_ONES);
    return sums;
#else
    return (vu32)(((vi32)((vu32)pairs << 16) >> 16) + ((vi32)pairs >> 16));
#endif
}

/* Adds to each lane the products of its four unsigned and four signed bytes. The sums of
 * neighbouring products must fit in 16 bits. */
INLINE vu32 v_add_pair_products(vu32 sums, vu8 unsigned_bytes, vu8 signed_bytes) {
#ifdef BYTE_INSTRUCTIONS
    vu32 products; /* as one statement, which compilers cannot spread over more registers */
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products)
            : "v"(unsigned_bytes), "v"(signed_bytes), PAIRS_OF_ONES);
    return sums;
#else
    return sums + v_join_pairs(v_pair_products(unsigned_bytes, signed_bytes));
#endif
}

/* Adds to each lane the products of its two pairs of 16-bit integers. */
INLINE vu32 v_add_word_products(vu32 sums, vi16 a, vi16 b) {
#if defined(BYTE_INSTRUCTIONS)
    vu32 products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products)
            : "v"(a), "v"(b));
    return sums;
#elif defined(VECTOR_SSE)
    return sums + (vu32)__builtin_ia32_pmaddwd128(a, b);
#else
    vi32 low = ((vi32)((vu32)a << 16) >> 16) * ((vi32)((vu32)b << 16) >> 16);
    return sums + (vu32)low + (vu32)(((vi32)a >> 16) * ((vi32)b >> 16));
#endif
}

/* The dot product instructions are extensions, so they are written in assembly, and run only where
 * the table of microkernels has seen DOT_FEATURE. */
#if defined(VECTOR_AVX512)
#define DOT_FEATURE CPU_AVX512_VNNI
#define VNNI(name, opcode, sums, a, b) __asm__(name " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#elif defined(VECTOR_AVX2) && !defined(__clang__) && __GNUC__ < 11
#define DOT_FEATURE CPU_AVX_VNNI
/* The assemblers that come with gcc 10 predate AVX-VNNI. This finds each operand's register number,
 * and spells the instruction in bytes: VEX.256.66.0F38.W0 opcode /r. */
#define VNNI(name, opcode, sums, a, b)                                                             \
    __asm__ inline(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"                                \
                   ".ifc %0,%%ymm\\n\n.Lsums = \\n\n.endif\n"                                      \
                   ".ifc %1,%%ymm\\n\n.La = \\n\n.endif\n"                                         \
                   ".ifc %2,%%ymm\\n\n.Lb = \\n\n.endif\n"                                         \
                   ".endr\n"                                                                       \
                   ".byte 0xC4, 0xE2 - .Lsums / 8 * 128 - .Lb / 8 * 32, 0x7D - .La * 8, " opcode   \
                   "\n.byte 0xC0 + (.Lsums & 7) * 8 + (.Lb & 7)"                                   \
                   : "+x"(sums)                                                                    \
                   : "x"(a), "x"(b))
#elif defined(VECTOR_AVX2)
#define DOT_FEATURE CPU_AVX_VNNI
#define VNNI(name, opcode, sums, a, b)                                                             \
    __asm__("%{vex%} " name " %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b))
#elif defined(VECTOR_NEON)
#define DOT_FEATURE CPU_NEON_DOT
#endif

/* All the extensions that this instruction set's microkernels can use. */
#if defined(VECTOR_NEON)
#define EXTENSIONS (CPU_NEON_DOT | CPU_NEON_BF16 | CPU_NEON_I8MM)
#elif defined(DOT_FEATURE)
#define EXTENSIONS DOT_FEATURE
#else
#define EXTENSIONS 0
#endif

/* Whether the first operand of v_dot_bytes is signed. The second always is. */
#ifdef VECTOR_NEON
enum { DOT_IS_SIGNED = 1 };
#else
enum { DOT_IS_SIGNED = 0 };
#endif

#ifdef DOT_FEATURE
/* Adds to each lane the products of its four bytes of `a` and four of `b`. */
INLINE vu32 v_dot_bytes(vu32 sums, vu8 a, vu8 b) {
#ifdef VECTOR_NEON
    NEON_OPCODE(0x4E809400, sums, a, b); /* sdot */
#else
    VNNI("vpdpbusd", "0x50", sums, a, b);
#endif
    return sums;
}
#endif

#ifdef VNNI
/* As v_add_word_products. */
INLINE vu32 v_dot_words(vu32 sums, vi16 a, vi16 b) {
    VNNI("vpdpwssd", "0x52", sums, a, b);
    return sums;
}
#endif

INLINE uint32_t v_sum_integers(vu32 x) {
    UNROLL for (int round = 0; round < 4; round++) {
        if (1 << round < LANES)
            x += (vu32)v_swap_lanes((vf32)x, 1 << round);
    }
    return x[0];
}
