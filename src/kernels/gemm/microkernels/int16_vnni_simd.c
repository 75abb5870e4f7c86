/* The products of int16.h with vpdpwssd. */
#include "kernels/gemm/microkernels/int16.h"

#ifdef VNNI
enum { TILE_KR = 2, TILE_POST_OPS = FLOAT_POST_OPS };

#define tile_begin begin_int16
#define tile_end end_int16

INLINE vf32 tile_step(vf32 sum, const char *a, vf32 b) {
    return (vf32)v_dot_words((vu32)sum, (vi16)v_splat_quad(a), (vi16)b);
}

#include "kernels/gemm/microkernels/tiles.h"

static void multiply_by_dots(Strip *strip) {
    PER_ISA(multiply_int16)(strip, multiply_by_tiles);
}
#else
#define multiply_by_dots NULL
#endif

const Microkernel PER_ISA(int16_vnni) = {
    .label = "int16",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .features = CPU_AVX_VNNI | CPU_AVX512_VNNI,
    .shortcut = GEMM_IN_16_BITS,
    .kr = 2,
    .measure = PER_ISA(measure_int16),
    .pack_b = PER_ISA(pack_int16),
    .prepare_a = PER_ISA(prepare_int16),
    .multiply = multiply_by_dots,
};
