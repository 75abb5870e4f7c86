/* Finds out what this CPU can do. */
#include "target/target.h"

#include <elf.h>
#include <stdatomic.h>
#include <stdlib.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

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
        return X86_LEVEL_2;
    uint64_t features = X86_LEVEL_3 | (newer & AVX_VNNI_BIT ? CPU_AVX_VNNI : 0);
    if (!has_all(wide, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL) ||
        !has_all(saved_registers(), SAVES_ZMM))
        return features;
    return features | CPU_X86_V4 | (wide_more & bit_AVX512VNNI ? CPU_AVX512_VNNI : 0);
}

uint16_t cpu_elf_machine(void) {
    return EM_X86_64;
}

bool cpu_is_amd(void) {
    uint32_t vendor = 0, unused;
    __get_cpuid(0, &unused, &vendor, &unused, &unused);
    return vendor == signature_AMD_ebx;
}

#elif defined(__aarch64__)

static uint64_t detect_features(void) {
    enum { I8MM_BIT = 1 << 13, BF16_BIT = 1 << 14 }; /* which glibc 2.28 does not name */
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_NEON_DOT : 0) |
           (getauxval(AT_HWCAP2) & BF16_BIT ? CPU_NEON_BF16 : 0) |
           (getauxval(AT_HWCAP2) & I8MM_BIT ? CPU_NEON_I8MM : 0);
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

#ifndef __x86_64__
bool cpu_is_amd(void) {
    return false;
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
