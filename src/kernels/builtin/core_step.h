/* What the files of the core kernels share. */
#pragma once

#include "kernels/builtin/walk.h"

/* In multiply-adds: moving an element, and the factor for a loop that is not vectorised. */
enum { MOVE_COST = 8, SCALAR_PENALTY = 8 };

/* The most in a block. A few operands of this size fit the first-level cache. */
enum { BLOCK_ELEMENTS = 4096, REDUCE_COLUMNS = 256 };

static inline bool walkable(const Operand *operand) {
    return dtype_size(operand->dtype) > 0 && operand->rank <= WALK_AXES &&
           operand_elements(operand) < INT64_MAX;
}

static inline void share_out(ingot_tiling *step, const Walk *walk, int64_t cost_per_element) {
    step->block_dim = larger(walk->blocks, 1);
    step->cost = saturating_mul(walk->elements, cost_per_element);
}

/* One element at a time, for every type that the operation accepts. */
BlockLoop *scalar_loop(ScalarOp op, DType dtype);
/* Likewise, for values of 8 and of 16 bytes. */
BlockLoop select_8, select_16;

/* Combines each column of float32, of REDUCE_COLUMNS at most, into its total. */
typedef void ReduceFunction(Grid x, int64_t rows, int64_t columns, double *totals);
typedef ReduceFunction *VectorReductions[SCALAR_OP_COUNT];
DECLARE_PER_ISA(const VectorReductions, vector_reductions);

typedef struct {
    Walk kept;              /* the input, then the output */
    Walk reduced;           /* the input */
    ReduceFunction *vector; /* for float32, whose totals are doubles */
    BlockLoop *scalar;      /* for other types */
    DType total_type;
    uint64_t identity; /* its bytes */
} Reduce;

TilingFunction tile_reduce;
ingot_kernel run_reduce;
