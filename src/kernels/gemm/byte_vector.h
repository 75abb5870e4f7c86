/* Vectors of bytes, and their dot products. */
#pragma once

#include "kernels/gemm/linear_base.h"

enum { VECTOR_BYTES = 4 * LANES };

typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8_unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Quad32 __attribute__((aligned(1), may_alias));

#if defined(VECTOR_AVX512)
#define BYTE_INSTRUCTIONS 1
#define PAIRS_OF_ONES "v"(v_splat_int(0x10001))
#elif defined(VECTOR_AVX2)
#define BYTE_INSTRUCTIONS 1
#define PAIRS_OF_ONES "m"(pairs_of_ones) /* no register is free for them */
static const vi16 pairs_of_ones = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
#endif

/* The instruction that adds four products of bytes to each 32-bit lane, where there is one. Define
 * DOT_STAND_IN to test the code around it on a CPU that has none. */
#if defined(VECTOR_AVX512) && defined(__AVX512VNNI__)
#define DOT_INSTRUCTION(sums, u, s) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(u), "v"(s))
#elif defined(VECTOR_AVX2) && defined(AVX_VNNI) && !defined(__clang__) && __GNUC__ < 11
/* The assemblers that come with gcc 10 predate AVX-VNNI. This finds each operand's register number,
 * and spells the instruction in bytes: VEX.256.66.0F38.W0 50 /r. */
#define DOT_INSTRUCTION(sums, u, s)                                                                \
    __asm__ inline(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"                                \
                   ".ifc %0,%%ymm\\n\n.Lsums = \\n\n.endif\n"                                      \
                   ".ifc %1,%%ymm\\n\n.Lu = \\n\n.endif\n"                                         \
                   ".ifc %2,%%ymm\\n\n.Ls = \\n\n.endif\n"                                         \
                   ".endr\n"                                                                       \
                   ".byte 0xC4, 0xE2 - .Lsums / 8 * 128 - .Ls / 8 * 32, 0x7D - .Lu * 8, 0x50\n"    \
                   ".byte 0xC0 + (.Lsums & 7) * 8 + (.Ls & 7)"                                     \
                   : "+x"(sums)                                                                    \
                   : "x"(u), "x"(s))
#elif defined(VECTOR_AVX2) && defined(AVX_VNNI)
#define DOT_INSTRUCTION(sums, u, s)                                                                \
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(u), "x"(s))
#elif defined(VECTOR_NEON) && defined(__ARM_FEATURE_DOTPROD)
#define DOT_INSTRUCTION(sums, u, s)                                                                \
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s))
#define DOT_IS_SIGNED 1 /* it takes the "unsigned" bytes as signed too */
#elif defined(DOT_STAND_IN)
#define DOT_INSTRUCTION(sums, u, s)                                                                \
    UNROLL for (int shift = 0; shift < 32; shift += 8)(sums) +=                                    \
        ((vu32)(u) >> shift & 255) * (vu32)((vi32)((vu32)(s) << (24 - shift)) >> 24)
#endif

/* Keeps a sum in its register and its terms in their order. Compilers would regroup integer sums,
 * and run out of registers. */
#ifdef BYTE_INSTRUCTIONS
#define IN_ORDER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define IN_ORDER(vector) (void)(vector)
#endif

INLINE vu8 v_splat_byte(int32_t x) {
    return (uint8_t)x + (vu8){0};
}

INLINE vu8 v_splat_quad(const void *from) {
    return (vu8)v_splat_int(*(const Quad32 *)from);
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

/* Adds to each lane the products of its four unsigned and four signed bytes. Without a
 * DOT_INSTRUCTION, the sums of neighbouring products must fit in 16 bits. */
INLINE vu32 v_dot_bytes(vu32 sums, vu8 unsigned_bytes, vu8 signed_bytes) {
#if defined(DOT_INSTRUCTION)
    DOT_INSTRUCTION(sums, unsigned_bytes, signed_bytes);
    return sums;
#elif defined(BYTE_INSTRUCTIONS)
    vu32 products; /* as one statement, which compilers cannot spread over more registers */
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products)
            : "v"(unsigned_bytes), "v"(signed_bytes), PAIRS_OF_ONES);
    return sums;
#else
    return sums + v_join_pairs(v_pair_products(unsigned_bytes, signed_bytes));
#endif
}

INLINE bool v_any_negative(vi16 x) {
#if defined(VECTOR_AVX512)
    return __builtin_ia32_cvtw2mask512(x);
#elif defined(VECTOR_AVX2)
    typedef char Chars __attribute__((vector_size(VECTOR_BYTES)));
    return (uint32_t)__builtin_ia32_pmovmskb256((Chars)x) & 0xAAAAAAAA;
#else
    return v_any((vi32)(x >> 15) != 0);
#endif
}

/* A quarter of each byte, rounded up. */
INLINE vu8 v_quarters_up(vu8 x) {
#ifdef BYTE_INSTRUCTIONS
    vu8 quarters;
    __asm__("vpavgb %2, %1, %0\n\tvpavgb %2, %0, %0" : "=&v"(quarters) : "v"(x), "v"((vu8){0}));
    return quarters;
#else
    return (x >> 2) - (vu8)((x & 3) != 0);
#endif
}

/* A bit for each lane that is negative. */
INLINE uint32_t v_sign_bits(vi32 x) {
#if defined(VECTOR_AVX512)
    return __builtin_ia32_cvtd2mask512(x);
#elif defined(VECTOR_AVX2)
    return (uint32_t)__builtin_ia32_movmskps256((vf32)x);
#elif defined(VECTOR_SSE)
    return (uint32_t)__builtin_ia32_movmskps((vf32)x);
#else
    uint32_t bits = 0;
    UNROLL for (int i = 0; i < LANES; i++) bits |= (uint32_t)x[i] >> 31 << i;
    return bits;
#endif
}

INLINE uint32_t v_sum_integers(vu32 x) {
    UNROLL for (int round = 0; round < 4; round++) {
        if (1 << round < LANES)
            x += (vu32)v_swap_lanes((vf32)x, 1 << round);
    }
    return x[0];
}
