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
/* Replaces it by its inverse. `pivots` is room for n numbers. */
typedef void Inversion(double *matrix, int64_t n, int64_t *pivots);
DECLARE_PER_ISA(Inversion, invert_matrix);

/* One token of linear attention, for one head whose state is [k, v]. */
typedef struct {
    int64_t k, v, readers;
    const float *key, *value, *queries;
    const float *decay, *rate; /* [k] and one number; either may be NULL */
    float *state, *outputs;
} LinearToken;
typedef void LinearStep(const LinearToken *token);
DECLARE_PER_ISA(LinearStep, attend_linearly);

/* A work item of K_DISTANCES is at most this many points by this many others. */
enum { DISTANCE_ROWS = 6, DISTANCE_COLUMNS = 64 };
DECLARE_PER_ISA(ingot_kernel, measure_distances);

/* A work item of K_GATHER_GRID is a row of the result. Scratch memory has so many bytes for each
 * column, and for as many more as the widest vector holds. The indices have been checked. */
enum { GRID_BYTES_PER_COLUMN = 16, GRID_SPARE_COLUMNS = 16 };
DECLARE_PER_ISA(ingot_kernel, gather_grid);
