/* The products of int16.h with vpdpwssd. */
#include "kernels/gemm/microkernels/int16.h"

#ifdef VNNI
enum { TILE_KR = 2, TILE_POST_OPS = FLOAT_POST_OPS };

INLINE vf32 tile_step(vf32 sum, const char *a, vf32 b) {
    return (vf32)v_dot_words((vu32)sum, (vi16)v_splat_quad(a), (vi16)b);
}

#include "kernels/gemm/microkernels/tiles.h"

static void multiply(Strip *strip) {
    PER_ISA(multiply_int16)(strip, multiply_by_tiles);
}
#else
#define multiply NULL
#endif

const Microkernel PER_ISA(int16_vnni) = {"int16",
                                         TYPE(FLOAT),
                                         TYPE(FLOAT),
                                         CPU_AVX_VNNI | CPU_AVX512_VNNI,
                                         2,
                                         PER_ISA(suits_int16),
                                         PER_ISA(measure_int16),
                                         PER_ISA(pack_int16),
                                         PER_ISA(prepare_int16),
                                         multiply};
