/* Ways to steer the C compiler and the caches in a kernel's inner loops. None changes a result. */
#pragma once

#include "kernels/simd/vector.h"

#ifdef __clang__
#define NOT_INLINED static __attribute__((noinline))
#define NO_UNROLL _Pragma("nounroll")
#else
#define NOT_INLINED static __attribute__((noinline, noclone))
#define NO_UNROLL _Pragma("GCC unroll 1")
#endif

/* Hides a running offset or pointer from the compiler, which would otherwise compute all its values
 * ahead of an unrolled loop and spill them. */
#define OPAQUE(variable) __asm__("" : "+r"(variable))

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
/* Keeps a loaded vector in a register, where the compiler might load it again for each use. */
#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
/* Keeps the terms of an integer sum in order. Compilers regroup them, and run out of registers. */
#define IN_ORDER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define IN_REGISTER(vector) (void)(vector)
#define IN_ORDER(vector) (void)(vector)
#endif

/* sum + a * b in the register of `sum`. Given the choice, gcc moves sums from one to another. */
INLINE vf32 v_accumulate(vf32 sum, vf32 a, vf32 b) {
#if defined(VECTOR_AVX2) && !defined(__clang__)
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "xm"(b));
    return sum;
#else
    return v_fma(a, b, sum);
#endif
}

/* The same, and these stay in the order in which they are written. */
INLINE vf32 v_accumulate_in_order(vf32 sum, vf32 a, vf32 b) {
#ifdef VECTOR_AVX512
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return v_fma(a, b, sum);
#endif
}

enum { CACHE_LINE = 64 };

/* An address to prefetch may lie outside every object, so it is no pointer. */
INLINE void prefetch_to_l2(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2);
}

INLINE void prefetch_to_l1(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 3);
}
