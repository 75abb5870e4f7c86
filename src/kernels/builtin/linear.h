/* The built-in matmul and convolution. Operands are all float32, float64 or one type of integer
 * with 32 or 64 bits, and outputs are dense. */
#pragma once

#include "kernels/builtin/builtin.h"

enum {
    /* [batch..., M, K], [batch..., K, N] -> [batch..., M, N]. The first has a unit inner stride. */
    K_MATMUL = FIRST_KERNEL_OF(FAMILY_LINEAR),
    /* [N, in..., C], dense [taps..., C / groups, M] -> [N, out..., M]. The image has a unit inner
     * stride, and is dense if there are several groups.
     * Parameters: the groups; then each axis's stride, dilation and padding before. */
    K_CONV,
};

extern const BuiltinFamily linear_kernels;
