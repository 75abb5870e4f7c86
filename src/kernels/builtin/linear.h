/* The built-in matmuls and convolutions. Outputs are dense. In the first two, operands are all
 * float32, float64 or one type of integer with 32 or 64 bits. */
#pragma once

#include "kernels/builtin/builtin.h"

enum {
    /* [batch..., M, K], [batch..., K, N] -> [batch..., M, N]. The first has a unit inner stride. */
    K_MATMUL = FIRST_KERNEL_OF(FAMILY_LINEAR),
    /* [N, in..., C], dense [taps..., C / groups, M] -> [N, out..., M]. The image has a unit inner
     * stride, and is dense if there are several groups.
     * Parameters: the groups; then each axis's stride, dilation and padding before. */
    K_CONV,
    /* The same from int8 or uint8 to int32, with two more inputs, which may be absent: one zero
     * point for the first operand, and [1, N] for the second. Each has its operand's type. */
    K_BYTE_MATMUL,
    K_BYTE_CONV,
};

extern const BuiltinFamily linear_kernels;
