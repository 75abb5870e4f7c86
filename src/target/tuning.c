#include "target/tuning.h"

#include "target/target.h"

enum { KB = 1024 };

/* The blocks were timed on a Skylake-X, a Zen 3 and a Zen 5, and the rates on a Zen 5. The rest
 * follows from the makers' figures for caches and execution units.
 *
 * Bands were timed on a Zen 5, whose third-level cache is fast enough that they pay only for
 * tensors that outgrow it. The other rows have the size that Ingot's AVX2 kernels were tuned with.
 */
const Tuning tunings[TUNING_COUNT] = {
    /* clang-format off */
    /*                        name            L2         MC   NC   KC   16, 8 bits streams  bands */
    [TUNING_SSE]          = {"SSE",           256 * KB,  72,  256, 256, 1.5, 1,    true,    512 * KB},
    [TUNING_HASWELL]      = {"Haswell",       256 * KB,  72,  256, 256, 1.3, 1.5,  true,    512 * KB},
    [TUNING_ZEN_3]        = {"Zen 3",         512 * KB,  144, 256, 384, 1.6, 2,    true,    512 * KB},
    [TUNING_ALDER_LAKE]   = {"Alder Lake",    1280 * KB, 240, 384, 512, 2,   4,    true,    512 * KB},
    [TUNING_SKYLAKE_X]    = {"Skylake-X",     1024 * KB, 240, 384, 512, 1,   1.3,  true,    512 * KB},
    [TUNING_CASCADE_LAKE] = {"Cascade Lake",  1024 * KB, 240, 384, 512, 2,   4,    true,    512 * KB},
    [TUNING_ZEN_5]        = {"Zen 5",         1024 * KB, 240, 384, 512, 2,   4,    false,   16384 * KB},
    [TUNING_NEOVERSE_N1]  = {"Neoverse N1",   512 * KB,  144, 256, 384, 1,   4,    true,    512 * KB},
    [TUNING_NEOVERSE_V1]  = {"Neoverse V1",   1024 * KB, 144, 256, 384, 2,   4,    true,    512 * KB},
    /* clang-format on */
};

Cpu target_cpu(const Target *target) {
    const Tuning *t = &tunings[target->tuning];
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
