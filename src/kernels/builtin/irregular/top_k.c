#include "kernels/builtin/irregular/top_k.h"

#include "kernels/builtin/irregular/sort.h"

/* Past these, filtering a contiguous lane is faster on a Zen 5. */
enum { LONGEST_INSERTED = 511, MOST_INSERTION_STEPS = 4096, FEWEST_LANES = 4 };

TopK top_k_geometry(const ingot_tiling *step) {
    const int64_t *shape = step->inputs->shape;
    TopK top = {shape[0], shape[1], shape[2], step->outputs->shape[1]};
    top.bundles_inner = top.inner >= smaller(top.outer, TOP_K_BUNDLE);
    bool is_short = top.n <= LONGEST_INSERTED && top.n * top.k <= MOST_INSERTION_STEPS;
    top.side_by_side = top.k <= MOST_INSERTED && top.n <= INT32_MAX &&
                       larger(top.outer, top.inner) >= FEWEST_LANES &&
                       (is_short || (top.bundles_inner && top.inner > 1));
    top.room = smaller(top.n, 3 * top.k + 2 * TOP_K_BUNDLE);
    return top;
}

const char *tile_top_k(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 1) && step_dense(step), "top-k has the wrong operands");
    const Operand *x = step->inputs, *y = step->outputs;
    REQUIRE(x->rank == 3 && dtype_is_arithmetic(x->dtype) && y->rank == 3 &&
                HAS_SHAPE(y, INGOT_INT64, x->shape[0], y->shape[1], x->shape[2]) &&
                y->shape[1] <= x->shape[1],
            "top-k has operands of the wrong type or shape");
    step->block_dim = 0;
    if (operand_elements(y) == 0)
        return NULL;
    TopK top = top_k_geometry(step);
    if (top.side_by_side) {
        step->block_dim = top.bundles_inner ? top.outer * ceil_div(top.inner, TOP_K_BUNDLE)
                                            : top.inner * ceil_div(top.outer, TOP_K_BUNDLE);
    } else {
        step->block_dim = top.outer * top.inner;
        step->scratch_bytes = saturating_mul(top.room + TOP_K_BUNDLE, 2 * sizeof(SortEntry));
    }
    step->cost = saturating_mul(operand_elements(x) + 16 * operand_elements(y), SCALAR_STEP_COST);
    return NULL;
}

int32_t run_top_k(const void *block, ingot_work *work) {
    return PICK_ISA(vector_top_k)(block, work);
}
