/* What the executor needs from the CPU and the operating system. */
#pragma once

#include "runtime/topology.h"

/* The calling thread's affinity. Empty if the system will not say. */
CpuSet allowed_cpus(void);

/* The cores that the calling thread's affinity and the process's cgroup quota allow; at least 1. */
int usable_cores(void);
/* The physical cores of one NUMA node, within that affinity and quota. A second hardware thread
 * shares its core's vector units, and a second node reads the weights across a slower link. */
int default_threads(void);

/* The tightest CPU quota, in whole cores, from the cgroup at `root``path` up to `root`; or 0. */
int cgroup_core_limit(const char *root, const char *path);

/* On the monotonic clock. */
int64_t now_ns(void);

/* Changes in the child of a fork that follows the first call. */
uint64_t fork_stamp(void);

/* A float mode is the thread's floating-point control register: its rounding, its handling of
 * denormals and its traps, with the flags that have been raised. Kernels compute on unused lanes
 * too, so they run with traps off. */
#if defined(__x86_64__)

static inline uint64_t float_mode(void) {
    return __builtin_ia32_stmxcsr();
}

static inline void set_float_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

static inline uint64_t without_traps(uint64_t mode) {
    return mode | 0x1F80;
}

static inline void spin_pause(void) {
    __builtin_ia32_pause();
}

#elif defined(__aarch64__)

static inline uint64_t float_mode(void) {
    uint64_t control, flags;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(flags));
    return flags << 32 | control;
}

static inline void set_float_mode(uint64_t mode) {
    uint64_t control = (uint32_t)mode;
    if ((uint32_t)float_mode() != control) /* writing it drains the pipeline */
        __asm__ volatile("msr fpcr, %0" : : "r"(control));
    __asm__ volatile("msr fpsr, %0" : : "r"(mode >> 32));
}

static inline uint64_t without_traps(uint64_t mode) {
    return mode & ~UINT64_C(0x9F00);
}

static inline void spin_pause(void) {
    __asm__ volatile("isb");
}

#else

#include <fenv.h>

static inline uint64_t float_mode(void) {
    return (uint64_t)fegetround();
}

static inline void set_float_mode(uint64_t mode) {
    fesetround((int)mode);
}

static inline uint64_t without_traps(uint64_t mode) {
    return mode;
}

static inline void spin_pause(void) {}

#endif

static inline void enter_float_mode(uint64_t mode) {
    if (float_mode() != mode)
        set_float_mode(mode);
}
