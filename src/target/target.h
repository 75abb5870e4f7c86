/* The kinds of CPU that code is generated for. */
#pragma once

#include "base/status.h"
#include "target/tuning.h"

/* Stored in model files: append only. */
enum {
    CPU_X86_V2 = 1 << 0,
    CPU_X86_V3 = 1 << 1, /* AVX2, FMA, F16C, BMI */
    CPU_X86_V4 = 1 << 2, /* AVX-512 F, BW, CD, DQ, VL */
    CPU_AVX_VNNI = 1 << 3,
    CPU_AVX512_VNNI = 1 << 4,
    CPU_NEON_DOT = 1 << 5,
    CPU_NEON_BF16 = 1 << 6,
    CPU_NEON_I8MM = 1 << 7,
};

enum {
    X86_LEVEL_2 = CPU_X86_V2,
    X86_LEVEL_3 = X86_LEVEL_2 | CPU_X86_V3,
    X86_LEVEL_4 = X86_LEVEL_3 | CPU_X86_V4,
};

typedef struct {
    const char *name;
    uint16_t elf_machine;
    uint64_t features;
    int lanes;                   /* floats in a vector */
    int registers;               /* vector registers */
    const char *const *cc_flags; /* ends in NULL */
    TuningId tuning;
} Target;

/* "native" is the best target that this CPU runs. An unknown name's error lists the known ones. */
MUST_CHECK Status target_find(const char *name, const Target **out_target);

/* By its name or an alias, or NULL. */
const Target *named_target(const char *name);
/* Unlike the target of the same name, it is tuned for this CPU. NULL if there is none. */
const Target *native_target(void);

Cpu target_cpu(const Target *target);
/* Without a target, that of the built-in kernels. */
const Tuning *target_tuning(const Target *target);

/* The target that the kernel library of `target` is built for: the same without the extensions,
 * which the library reaches through its table of microkernels. */
const Target *target_of_library(const Target *target);

/* Of two targets that one CPU runs, the faster has the higher rank. */
int target_rank(const Target *target);

/* detect.c */

/* What this CPU and its operating system support. The environment variable INGOT_MAX_TARGET, read
 * once, hides all that the target it names does not have. */
uint64_t cpu_features(void);
uint16_t cpu_elf_machine(void);
bool cpu_is_amd(void);
bool cpu_meets(uint16_t elf_machine, uint64_t features);
