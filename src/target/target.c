#include "target/target.h"

#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define FLAGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The levels are spelled out, because gcc 10 does not know -march=x86-64-v2 and above. */
#define V1_FLAGS "-march=x86-64"
#define V2_FLAGS V1_FLAGS, "-msse4.2", "-mpopcnt", "-mcx16", "-msahf"
#define V3_FLAGS V2_FLAGS, "-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mlzcnt", "-mmovbe"
#define V4_FLAGS                                                                                   \
    V3_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512cd", "-mavx512dq", "-mavx512vl",                 \
        "-mprefer-vector-width=512"

enum { TEST_TARGETS = 1 };

/* Each machine's targets go from worst to best. */
static const Target targets[] = {
    /* For testing the 16-lane code on any machine: the compiler splits each vector. */
    {"x86-64-split16", EM_X86_64, 0, 16, 32, FLAGS(V1_FLAGS, "-DLANES=16"), TUNING_ZEN_5},
    {"x86-64", EM_X86_64, 0, 4, 16, FLAGS(V1_FLAGS), TUNING_SSE},
    {"x86-64-v2", EM_X86_64, X86_LEVEL_2, 4, 16, FLAGS(V2_FLAGS), TUNING_SSE},
    {"x86-64-v3", EM_X86_64, X86_LEVEL_3, 8, 16, FLAGS(V3_FLAGS), TUNING_ZEN_3},
    {"x86-64-v3-vnni", EM_X86_64, X86_LEVEL_3 | CPU_AVX_VNNI, 8, 16, FLAGS(V3_FLAGS),
     TUNING_ALDER_LAKE},
    {"x86-64-v4", EM_X86_64, X86_LEVEL_4, 16, 32, FLAGS(V4_FLAGS), TUNING_SKYLAKE_X},
    {"x86-64-v4-vnni", EM_X86_64, X86_LEVEL_4 | CPU_AVX512_VNNI, 16, 32, FLAGS(V4_FLAGS),
     TUNING_CASCADE_LAKE},
    {"aarch64", EM_AARCH64, 0, 4, 32, FLAGS("-march=armv8-a"), TUNING_NEOVERSE_N1},
    {"aarch64-dotprod", EM_AARCH64, CPU_NEON_DOT, 4, 32, FLAGS("-march=armv8.2-a"),
     TUNING_NEOVERSE_N1},
    {"aarch64-i8mm", EM_AARCH64, CPU_NEON_DOT | CPU_NEON_BF16 | CPU_NEON_I8MM, 4, 32,
     FLAGS("-march=armv8.2-a"), TUNING_NEOVERSE_V1},
};

/* The rows of the two makers' CPUs that run one target. */
static const struct {
    TuningId amd, other;
} makers[] = {{TUNING_ZEN_3, TUNING_HASWELL}, {TUNING_ZEN_5, TUNING_CASCADE_LAKE}};

static const struct {
    const char *alias, *name;
} aliases[] = {
    {"x86_64", "x86-64"},    {"amd64", "x86-64"},      {"x86-64-v1", "x86-64"},
    {"sse2", "x86-64"},      {"sse4.2", "x86-64-v2"},  {"avx2", "x86-64-v3"},
    {"avx512", "x86-64-v4"}, {"avx-512", "x86-64-v4"}, {"arm64", "aarch64"},
    {"neon", "aarch64"},
};

const Target *named_target(const char *name) {
    for (size_t i = 0; i < COUNT(aliases); i++)
        if (strcasecmp(name, aliases[i].alias) == 0)
            name = aliases[i].name;
    for (size_t i = 0; i < COUNT(targets); i++)
        if (strcasecmp(name, targets[i].name) == 0)
            return &targets[i];
    return NULL;
}

static Target native;

static void find_native(void) {
    for (size_t i = 0; i < COUNT(targets); i++)
        if (cpu_meets(targets[i].elf_machine, targets[i].features))
            native = targets[i];
    for (size_t i = 0; i < COUNT(makers); i++)
        if (native.tuning == makers[i].amd || native.tuning == makers[i].other)
            native.tuning = cpu_is_amd() ? makers[i].amd : makers[i].other;
}

const Target *native_target(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_native);
    return native.name ? &native : NULL;
}

Status target_find(const char *name, const Target **out_target) {
    bool is_native = strcasecmp(name, "native") == 0;
    *out_target = is_native ? native_target() : named_target(name);
    if (*out_target)
        return OK;
    if (is_native)
        return fail(INGOT_ERROR_UNSUPPORTED,
                    "no code can be generated for this kind of CPU; use --no-codegen");
    char known[256] = "native";
    for (size_t i = TEST_TARGETS, length = strlen(known); i < COUNT(targets);
         i++, length = strlen(known))
        snprintf(known + length, sizeof known - length, ", %s", targets[i].name);
    return fail(INGOT_ERROR_ARGUMENT, "unknown target '%s'; the targets are %s", name, known);
}

const Target *target_of_library(const Target *target) {
    target = named_target(target->name);
    while (target > targets && target[-1].elf_machine == target->elf_machine &&
           target[-1].lanes == target->lanes)
        target--;
    return target;
}

int target_rank(const Target *target) {
    return (int)(named_target(target->name) - targets);
}
