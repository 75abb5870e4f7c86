/* The files of kernels/per_cpu/ are compiled once per instruction set. Each defines its entry
 * points as PER_CPU(name), and callers take PICK_CPU(name). */
#pragma once

#include "model/target.h"

#define JOIN_VARIANT_(name, variant) name##_##variant
#define JOIN_VARIANT(name, variant) JOIN_VARIANT_(name, variant)
#define PER_CPU(name) JOIN_VARIANT(name, CPU_VARIANT)

/* `Type` is a function type, or the const type of a table. */
#if defined(__x86_64__) && !defined(ONE_CPU_VARIANT)
#define DECLARE_PER_CPU(Type, name) extern Type name##_baseline, name##_avx2, name##_avx512
#define PICK_CPU(name)                                                                             \
    (cpu_features() & CPU_X86_V4   ? &name##_avx512                                                \
     : cpu_features() & CPU_X86_V3 ? &name##_avx2                                                  \
                                   : &name##_baseline)
#else
#define DECLARE_PER_CPU(Type, name) extern Type name##_baseline
#define PICK_CPU(name) (&name##_baseline)
#endif
