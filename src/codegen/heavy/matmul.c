#include "codegen/heavy.h"
#include "codegen/heavy/product.h"

/* The constant that B repeats over the batch, or B itself; NULL if there is none, or it is empty.
 */
static const Value *constant_weights(const Value *b) {
    int rank = b->shape.rank;
    if (b->node->primitive == P_BROADCAST) {
        const Value *source = b->node->inputs[0];
        if (dim_same(source->shape.dims[rank - 2], b->shape.dims[rank - 2]) &&
            dim_same(source->shape.dims[rank - 1], b->shape.dims[rank - 1]))
            b = source;
    }
    bool usable = b->constant && shape_is_static(b->shape) && !shape_is_empty(b->shape);
    return usable ? b : NULL;
}

/* Matrices that share a B and whose rows are evenly spaced are one matrix. */
static void join_matrices(ProductPlan *plan) {
    for (int i = plan->batch_rank - 1; i >= 0; i--, plan->batch_rank--) {
        if (dim_is(plan->batch[i], 1))
            continue;
        if (!dim_is(plan->b_strides[i], 0))
            return;
        if (dim_is(plan->rows, 1))
            plan->a_stride = plan->a_strides[i];
        else if (!dim_same(plan->a_strides[i], dim_mul(plan->rows, plan->a_stride)))
            return;
        plan->rows = dim_mul(plan->rows, plan->batch[i]);
    }
}

void emit_matmul(const HeavyJob *job) {
    Strided a = job->inputs[0].layout, b = job->inputs[1].layout;
    int m = a.shape.rank - 2, n = m + 1;
    ProductPlan plan = {.rows = a.shape.dims[m],
                        .columns = b.shape.dims[n],
                        .segments = dim_of(1),
                        .segment_depth = b.shape.dims[m],
                        .groups = 1,
                        .a_stride = a.strides[m],
                        .depth_stride = b.strides[m],
                        .column_stride = b.strides[n],
                        .weights = constant_weights(job->node->inputs[1]),
                        .batch_rank = m};
    int64_t matrices = 1;
    for (int i = m - 1; i >= 0; i--) {
        plan.batch[i] = a.shape.dims[i];
        plan.a_strides[i] = a.strides[i];
        plan.b_strides[i] = b.strides[i];
        if (plan.weights) {
            int64_t size = plan.weights->shape.dims[i].constant;
            plan.b_strides[i] = dim_of(size == 1 ? 0 : matrices);
            matrices *= size;
        }
    }
    join_matrices(&plan);
    emit_product(job, kernel_begin(job, "matmul"), &plan);
}
