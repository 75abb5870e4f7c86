/* How a heavy kernel hands over its results. */
#pragma once

#include <stdint.h>

/* A kernel sees its output as a matrix: the last axis gives the columns, and all other
 * axes together the rows. It computes a block of that matrix in cache and passes it on. The values
 * have the output's type, which for a product of bytes is int32. */
typedef struct {
    const void *values; /* a row may be read up to the end of the vector that holds its last one */
    int64_t stride;     /* between rows of `values` */
    int64_t row, rows;
    int64_t column, columns;
} Block;

/* An epilogue is an ingot_kernel with these arguments. It applies whatever was fused after the
 * heavy kernel, and stores the outcome. Each element of the output passes through exactly once. */
typedef struct {
    const int64_t *params;
    void *const *tensors; /* its inputs, then its outputs */
    Block block;
} EpilogueArgs;
