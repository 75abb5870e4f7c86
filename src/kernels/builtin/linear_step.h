/* What the tiling functions of linear.c pass to the kernels that compute. */
#pragma once

#include "kernels/builtin/builtin.h"
#include "kernels/gemm/product.h"
#include "kernels/simd/per_isa.h"

typedef struct {
    DType dtype;
    Product product; /* without its pointers */
    Slide slide;     /* of rank 0 for a matmul */
    BatchAxis batch[INGOT_MAX_RANK];
    bool lanewise;
} LinearStep;

/* The float32 kernel of one instruction set. */
typedef struct {
    int lanes, registers;
    ingot_kernel *run;
} LinearFloat;
DECLARE_PER_ISA(const LinearFloat, linear_float);

/* The other types. A work item is a row of the output. */
int32_t linear_wide_run(const void *args, ingot_work *work);
