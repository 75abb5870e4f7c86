#include "target/target.h"

#include <elf.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

enum {
    LEVEL_2 = CPU_X86_V2,
    LEVEL_3 = LEVEL_2 | CPU_X86_V3,
    LEVEL_4 = LEVEL_3 | CPU_X86_V4,
};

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
    {"x86-64-split16", EM_X86_64, 0, 16, 32, FLAGS(V1_FLAGS, "-DLANES=16")},
    {"x86-64", EM_X86_64, 0, 4, 16, FLAGS(V1_FLAGS)},
    {"x86-64-v2", EM_X86_64, LEVEL_2, 4, 16, FLAGS(V2_FLAGS)},
    {"x86-64-v3", EM_X86_64, LEVEL_3, 8, 16, FLAGS(V3_FLAGS)},
    {"x86-64-v3-vnni", EM_X86_64, LEVEL_3 | CPU_AVX_VNNI, 8, 16, FLAGS(V3_FLAGS, "-DAVX_VNNI")},
    {"x86-64-v4", EM_X86_64, LEVEL_4, 16, 32, FLAGS(V4_FLAGS)},
    {"x86-64-v4-vnni", EM_X86_64, LEVEL_4 | CPU_AVX512_VNNI, 16, 32,
     FLAGS(V4_FLAGS, "-mavx512vnni")},
    {"aarch64", EM_AARCH64, 0, 4, 32, FLAGS("-march=armv8-a")},
    {"aarch64-dotprod", EM_AARCH64, CPU_NEON_DOT, 4, 32, FLAGS("-march=armv8.2-a+dotprod")},
};

static const struct {
    const char *alias, *name;
} aliases[] = {
    {"x86_64", "x86-64"},    {"amd64", "x86-64"},      {"x86-64-v1", "x86-64"},
    {"sse2", "x86-64"},      {"sse4.2", "x86-64-v2"},  {"avx2", "x86-64-v3"},
    {"avx512", "x86-64-v4"}, {"avx-512", "x86-64-v4"}, {"arm64", "aarch64"},
    {"neon", "aarch64"},
};

static const Target *named_target(const char *name) {
    for (size_t i = 0; i < COUNT(aliases); i++)
        if (strcasecmp(name, aliases[i].alias) == 0)
            name = aliases[i].name;
    for (size_t i = 0; i < COUNT(targets); i++)
        if (strcasecmp(name, targets[i].name) == 0)
            return &targets[i];
    return NULL;
}

static const Target *native_target(void) {
    for (size_t i = COUNT(targets); i-- > 0;)
        if (cpu_meets(targets[i].elf_machine, targets[i].features))
            return &targets[i];
    return NULL;
}

Status target_find(const char *name, const Target **out_target) {
    bool native = strcasecmp(name, "native") == 0;
    *out_target = native ? native_target() : named_target(name);
    if (*out_target)
        return OK;
    if (native)
        return fail(INGOT_ERROR_UNSUPPORTED,
                    "no code can be generated for this kind of CPU; use --no-codegen");
    char known[256] = "native";
    for (size_t i = TEST_TARGETS, length = strlen(known); i < COUNT(targets);
         i++, length = strlen(known))
        snprintf(known + length, sizeof known - length, ", %s", targets[i].name);
    return fail(INGOT_ERROR_ARGUMENT, "unknown target '%s'; the targets are %s", name, known);
}

const Target *target_of_library(const Target *target) {
    while (target > targets && target[-1].elf_machine == target->elf_machine &&
           target[-1].lanes == target->lanes)
        target--;
    return target;
}

int target_rank(const Target *target) {
    return (int)(target - targets);
}

#if defined(__x86_64__)

static bool has_all(uint32_t word, uint32_t bits) {
    return (word & bits) == bits;
}

/* The register sets that the operating system saves when it switches threads. Volatile, or the
 * compiler may run it ahead of the test that the CPU has the instruction. */
static uint32_t saved_registers(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static uint64_t detect_features(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xE6, AVX_VNNI_BIT = 1 << 4 };
    uint32_t basic = 0, extended = 0, wide = 0, wide_more = 0, newer = 0, unused;
    __get_cpuid(1, &unused, &unused, &basic, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &extended, &unused);
    uint32_t last_subleaf = 0;
    __get_cpuid_count(7, 0, &last_subleaf, &wide, &wide_more, &unused);
    if (last_subleaf >= 1)
        __get_cpuid_count(7, 1, &newer, &unused, &unused, &unused);

    if (!has_all(basic,
                 bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
        !has_all(extended, bit_LAHF_LM))
        return 0;
    if (!has_all(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
        !has_all(wide, bit_AVX2 | bit_BMI | bit_BMI2) || !has_all(extended, bit_LZCNT) ||
        !has_all(saved_registers(), SAVES_YMM))
        return LEVEL_2;
    uint64_t features = LEVEL_3 | (newer & AVX_VNNI_BIT ? CPU_AVX_VNNI : 0);
    if (!has_all(wide, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) ||
        !has_all(saved_registers(), SAVES_ZMM))
        return features;
    return features | CPU_X86_V4 | (wide_more & bit_AVX512VNNI ? CPU_AVX512_VNNI : 0);
}

uint16_t cpu_elf_machine(void) {
    return EM_X86_64;
}

#elif defined(__aarch64__)

static uint64_t detect_features(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_NEON_DOT : 0;
}

uint16_t cpu_elf_machine(void) {
    return EM_AARCH64;
}

#else

static uint64_t detect_features(void) {
    return 0;
}

uint16_t cpu_elf_machine(void) {
    return EM_NONE;
}

#endif

uint64_t cpu_features(void) {
    static const uint64_t known = UINT64_C(1) << 63;
    static _Atomic uint64_t cached;
    uint64_t features = atomic_load_explicit(&cached, memory_order_relaxed);
    if (!features) {
        const char *cap_name = getenv("INGOT_MAX_TARGET");
        const Target *cap = cap_name ? named_target(cap_name) : NULL;
        features = (detect_features() & (cap ? cap->features : UINT64_MAX)) | known;
        atomic_store_explicit(&cached, features, memory_order_relaxed);
    }
    return features & ~known;
}

bool cpu_meets(uint16_t elf_machine, uint64_t features) {
    return elf_machine == cpu_elf_machine() && (features & ~cpu_features()) == 0;
}
