/* What the files of the core kernels share. */
#pragma once

#include "kernels/builtin/panels.h"

/* In multiply-adds: moving an element, and the factor for a loop that is not vectorised. */
enum { MOVE_COST = 8, SCALAR_PENALTY = 8 };

static inline bool walkable(const Operand *operand) {
    return dtype_size(operand->dtype) > 0 && operand->rank <= WALK_AXES &&
           operand_elements(operand) < INT64_MAX;
}

static inline void share_out(ingot_tiling *step, const Walk *walk, int64_t cost_per_element) {
    step->block_dim = larger(walk->panels, 1);
    step->cost = saturating_mul(walk->elements, cost_per_element);
}

typedef struct {
    Walk kept;              /* the input, then the output */
    Walk reduced;           /* the input */
    ReduceFunction *vector; /* for float32, whose totals are doubles */
    PanelFunction *scalar;  /* for other types */
    DType total_type;
    uint64_t identity; /* its bytes */
} Reduce;

TilingFunction tile_reduce;
ingot_kernel run_reduce;
