/* Files named *_simd.c are compiled once per instruction set. Each defines its entry
 * points as PER_ISA(name), and callers take PICK_ISA(name). */
#pragma once

#include "target/target.h"

#define JOIN_VARIANT_(name, variant) name##_##variant
#define JOIN_VARIANT(name, variant) JOIN_VARIANT_(name, variant)
#define PER_ISA(name) JOIN_VARIANT(name, KERNEL_ISA)

/* `Type` is a function type, or the const type of a table. */
#if defined(__x86_64__) && !defined(ONE_ISA)
#define DECLARE_PER_ISA(Type, name) extern Type name##_baseline, name##_avx2, name##_avx512
#define PICK_ISA(name)                                                                             \
    (cpu_features() & CPU_X86_V4   ? &name##_avx512                                                \
     : cpu_features() & CPU_X86_V3 ? &name##_avx2                                                  \
                                   : &name##_baseline)
#else
#define DECLARE_PER_ISA(Type, name) extern Type name##_baseline
#define PICK_ISA(name) (&name##_baseline)
#endif
