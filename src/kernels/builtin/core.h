/* The built-in kernels of the regular primitives. Inputs and outputs may have any strides, so
 * views cost nothing. Unless said otherwise, all operands have one shape. */
#pragma once

#include "kernels/builtin/builtin.h"
#include "tensor/cast.h"

enum {
    /* x -> y, of any types of one width. */
    K_COPY = FIRST_KERNEL_OF(FAMILY_CORE),
    /* a [, b] -> y. Parameter: the ScalarOp. */
    K_SCALAR,
    /* condition, a, b -> y. */
    K_SELECT,
    /* x -> y. Parameter: CAST_ flags. */
    K_CAST,
    /* int64 index -> the same, counted from the end if negative. Parameter: the limit.
     * Fails with INGOT_KERNEL_BAD_INDEX outside [-limit, limit). */
    K_WRAP_INDEX,
    /* -> int64 [n], holding 0 to n - 1. */
    K_IOTA,
    /* -> a dense integer or bool tensor. Parameters: its elements. */
    K_SIZES,
    /* x -> y, whose reduced axes have length 1. Parameters: the ScalarOp; a bit mask of axes. */
    K_REDUCE,
    /* data, int64 indices -> y, as ONNX's Gather. Parameter: the axis. Checks as K_WRAP_INDEX. */
    K_GATHER,
};

extern const BuiltinFamily core_kernels;
