#include "target/tuning.h"

#include "target/target.h"

enum { KB = 1024, MB = 1024 * KB };

/* The first were timed on a Skylake-X and a Zen 3. The second were timed on a Zen 5, whose
 * third-level cache is so fast that only a tensor that outgrows it gains. Slices of generated steps
 * were timed only there, so on every CPU they start where the memory alone is worth saving. */
/* clang-format off */
/*                                region   row      slice    block     weights   large     huge */
static const RowLimits slow_l3 = {96 * KB, 64 * KB, 32 * KB, 256 * KB, 128 * KB, 512 * KB, 16 * MB};
static const RowLimits fast_l3 = {96 * KB, 64 * KB, 32 * KB, 256 * KB, 128 * KB, 16 * MB,  16 * MB};
/* clang-format on */

/* The blocks were timed on a Skylake-X, a Zen 3 and a Zen 5, and the rates on a Zen 5. The rest
 * follows from the makers' figures for caches and execution units. */
const Tuning tunings[TUNING_COUNT] = {
    /* clang-format off */
    /*                        name            L2         MC   NC   KC   16, 8 bits FIP   streams  rows */
    [TUNING_SSE]          = {"SSE",           256 * KB,  72,  256, 256, 1.5, 1,    1,    true,    &slow_l3},
    [TUNING_HASWELL]      = {"Haswell",       256 * KB,  72,  256, 256, 1.3, 1.5,  1,    true,    &slow_l3},
    [TUNING_ZEN_3]        = {"Zen 3",         512 * KB,  144, 256, 384, 1.6, 2,    1,    true,    &slow_l3},
    [TUNING_ALDER_LAKE]   = {"Alder Lake",    1280 * KB, 240, 384, 512, 2,   4,    1,    true,    &slow_l3},
    [TUNING_SKYLAKE_X]    = {"Skylake-X",     1024 * KB, 240, 384, 512, 1,   1.3,  1,    true,    &slow_l3},
    [TUNING_CASCADE_LAKE] = {"Cascade Lake",  1024 * KB, 240, 384, 512, 2,   4,    1,    true,    &slow_l3},
    [TUNING_ZEN_5]        = {"Zen 5",         1024 * KB, 240, 384, 512, 2,   4,    1.35, false,   &fast_l3},
    [TUNING_NEOVERSE_N1]  = {"Neoverse N1",   512 * KB,  144, 256, 384, 1,   4,    1,    true,    &slow_l3},
    [TUNING_NEOVERSE_V1]  = {"Neoverse V1",   1024 * KB, 144, 256, 384, 2,   4,    1,    true,    &slow_l3},
    /* clang-format on */
};

const Tuning *target_tuning(const Target *target) {
    return &tunings[target ? target->tuning : TUNING_SSE];
}

Cpu target_cpu(const Target *target) {
    const Tuning *t = target_tuning(target);
    return (Cpu){.lanes = target->lanes,
                 .registers = target->registers,
                 .features = (int64_t)target->features,
                 .l2_bytes = t->l2_bytes,
                 .mc = t->mc,
                 .nc = t->nc,
                 .kc = t->kc,
                 .prefers_streams = t->prefers_streams};
}

Cpu cpu_of_machine(int lanes, int registers, uint64_t extensions) {
    const Target *native = native_target();
    return target_cpu(&(Target){.features = cpu_features() & extensions,
                                .lanes = lanes,
                                .registers = registers,
                                .tuning = native ? native->tuning : TUNING_SSE});
}
