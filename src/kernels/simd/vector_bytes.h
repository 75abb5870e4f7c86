/* Vectors that fill a register with bytes, for loops that need nothing wider. A bool is a mask. */
#pragma once

#include "kernels/simd/vector_bits.h"

typedef u8 bu8 __attribute__((vector_size(4 * LANES)));
typedef i8 bi8 __attribute__((vector_size(4 * LANES)));
typedef u8 bu8_unaligned __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

INLINE bu8 b_load(const void *from) {
    return *(const bu8_unaligned *)from;
}

INLINE void b_store(void *to, bu8 x) {
    *(bu8_unaligned *)to = x;
}

INLINE bu8 b_splat(u8 x) {
    return x + (bu8){0};
}

/* One byte of each four, widened. */

INLINE vi32 v_quarter_u8(bu8 x, int which) {
    return (vi32)((vu32)x >> 8 * which & UINT8_MAX);
}

INLINE vi32 v_quarter_i8(bi8 x, int which) {
    return (vi32)((vu32)x << (24 - 8 * which)) >> 24;
}
