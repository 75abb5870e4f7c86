/* The functions behind kernels/builtin/irregular.h. */
#pragma once

#include "kernels/builtin/irregular.h"
#include "kernels/builtin/operands.h"
#include "kernels/simd/per_isa.h"

#define KERNEL(id, name, ...)                                                                      \
    TilingFunction tile_##name;                                                                    \
    ingot_kernel run_##name;
#include "kernels/builtin/irregular/list.h"
#undef KERNEL

/* What one step of a scalar loop costs, in the unit of ingot_tiling.cost. */
enum { SCALAR_STEP_COST = 16 };

static inline bool is_real(DType dtype) {
    return dtype == INGOT_FLOAT || dtype == INGOT_DOUBLE;
}

/* Overwrites a matrix [n, n], and returns its determinant. */
typedef double Elimination(double *matrix, int64_t n);
DECLARE_PER_ISA(Elimination, eliminate_rows);

/* y += factor * x. Blocks of a fixed length become vector instructions. */
static inline void add_scaled(float *restrict y, const float *restrict x, float factor,
                              int64_t count) {
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int j = 0; j < 8; j++)
            y[i + j] += factor * x[i + j];
    for (; i < count; i++)
        y[i] += factor * x[i];
}
