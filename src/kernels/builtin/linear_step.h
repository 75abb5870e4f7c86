/* What the tiling functions of linear.c pass to the kernels that compute. */
#pragma once

#include "kernels/conv/depthwise.h"
#include "kernels/gemm/gemm.h"

typedef struct {
    bool is_depthwise;
    int64_t columns, element_bytes; /* of the output */
    union {
        struct {
            GemmProblem product;
            GemmPlan product_plan;
        };
        struct {
            DepthwiseProblem depthwise;
            DepthwisePlan depthwise_plan;
        };
    };
} LinearStep;

DECLARE_PER_ISA(ingot_kernel, run_linear_step);
