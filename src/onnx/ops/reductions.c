#include "onnx/ops/formulas.h"

#include <math.h>

typedef enum { PLAIN, MEAN, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP } Reduction;

static uint32_t reduced_axes(const Lowering *l) {
    int rank = l->inputs[0]->shape.rank;
    Ints axes = unordered_axes(l, 1, rank);
    if (axes.count == 0)
        return attr_int(l, "noop_with_empty_axes", 0) ? 0 : axes_from(0, rank);
    uint32_t mask = 0;
    EACH (axis, axes)
        mask |= 1u << normal_axis(l, *axis, rank);
    return mask;
}

static Value *log_sum_exp(Builder *b, Value *x, uint32_t axes) {
    Value *peak = ir_reduce(b, S_MAX, x, axes);
    /* An infinite maximum is not subtracted, since that would give NaN. */
    peak = zero_unless(b, ir_binary(b, S_LESS, ir_unary(b, S_ABS, peak), ir_like(b, x, INFINITY)),
                       peak);
    Value *sum = ir_reduce(b, S_ADD, ir_unary(b, S_EXP, ir_sub(b, x, peak)), axes);
    return ir_add(b, ir_unary(b, S_LOG, sum), peak);
}

static Value *reduce(const Lowering *l, uint32_t axes) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    switch ((Reduction)l->def->variant) {
    case PLAIN: return ir_reduce(b, l->def->scalar, x, axes);
    case MEAN: return ir_mean(b, x, axes);
    case L1: return ir_reduce(b, S_ADD, ir_unary(b, S_ABS, x), axes);
    case SUM_SQUARE: return ir_reduce(b, S_ADD, ir_mul(b, x, x), axes);
    default: break;
    }
    if (dtype_kind(x->dtype) != KIND_FLOAT)
        x = ir_cast(b, x, INGOT_DOUBLE);
    switch (l->def->variant) {
    case L2: return ir_unary(b, S_SQRT, ir_reduce(b, S_ADD, ir_mul(b, x, x), axes));
    case LOG_SUM: return ir_unary(b, S_LOG, ir_reduce(b, S_ADD, x, axes));
    default: return log_sum_exp(b, x, axes);
    }
}

static Value *lower_reduction(Lowering *l) {
    uint32_t axes = reduced_axes(l);
    Value *y = ir_cast(l->b, reduce(l, axes), l->inputs[0]->dtype);
    if (attr_int(l, "keepdims", 1))
        return y;
    Dims kept = {0};
    for (int axis = 0; axis < y->shape.rank; axis++)
        if (!(axes >> axis & 1))
            PUSH(l->arena, kept, y->shape.dims[axis]);
    return ir_reshape(l->b, y, (Shape){kept.count, kept.items});
}

const OpDef reduction_ops[] = {
    {"ReduceSum", 1, {1, 2}, NUMBERS, lower_reduction, S_ADD},
    {"ReduceProd", 1, {1, 2}, NUMBERS, lower_reduction, S_MUL},
    {"ReduceMin", 1, {1, 2}, NUMBERS | BOOLS, lower_reduction, S_MIN},
    {"ReduceMax", 1, {1, 2}, NUMBERS | BOOLS, lower_reduction, S_MAX},
    {"ReduceMean", 1, {1, 2}, NUMBERS, lower_reduction, .variant = MEAN},
    {"ReduceL1", 1, {1, 2}, NUMBERS, lower_reduction, .variant = L1},
    {"ReduceL2", 1, {1, 2}, NUMBERS, lower_reduction, .variant = L2},
    {"ReduceSumSquare", 1, {1, 2}, NUMBERS, lower_reduction, .variant = SUM_SQUARE},
    {"ReduceLogSum", 1, {1, 2}, NUMBERS, lower_reduction, .variant = LOG_SUM},
    {"ReduceLogSumExp", 1, {1, 2}, NUMBERS, lower_reduction, .variant = LOG_SUM_EXP},
    {0},
};
