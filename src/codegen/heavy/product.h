/* What the emitters of matmul and convolution share: a kernel that calls templates/gemm.h. */
#pragma once

#include "codegen/kernel.h"

/* A Product of kernels/gemm/product.h, with symbolic sizes. */
typedef struct {
    Dim rows, columns, segments, segment_depth;
    int64_t groups;

    Dim a_stride;
    bool slides, joined; /* with `slides`, the kernel has declared `slide` */

    Dim depth_stride, column_stride;
    /* B's dense value [matrices..., depth, groups * columns], if it is constant. */
    const Value *weights;

    /* With `weights`, b_strides count matrices. */
    int batch_rank;
    Dim batch[MAX_RANK], a_strides[MAX_RANK], b_strides[MAX_RANK];
} ProductPlan;

/* Writes the rest of the kernel, and ends it. */
void emit_product(const HeavyJob *job, Kernel *k, const ProductPlan *plan);

/* As count_bands of kernels/gemm/product.h. */
Dim bands_in(Dim rows, int64_t least);

/* Copies [depth, columns] of a matrix into zeroed panels, and returns their end. */
float *pack_panels(const Target *target, const float *matrix, int64_t stride, int64_t depth,
                   int64_t columns, float *out);

/* A Sink of kernels/gemm/linear_base.h. Blocks are cut at multiples of `block_columns` within
 * each of the output's `groups`, which is a multiple of the vector width. */
const char *sink_for(const HeavyJob *job, Kernel *k, int64_t groups, int64_t block_columns);
