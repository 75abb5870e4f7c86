#include "kernels/builtin/operands.h"

int64_t operand_span(const Operand *operand, int begin, int end) {
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++)
        product = saturating_mul(product, operand->shape[axis]);
    return product;
}

bool operand_dense(const Operand *operand) {
    int64_t stride = 1;
    for (int axis = operand->rank - 1; axis >= 0; axis--) {
        if (operand->shape[axis] != 1 && operand->strides[axis] != stride)
            return operand_elements(operand) == 0;
        stride = saturating_mul(stride, operand->shape[axis]);
    }
    return true;
}

bool has_shape(const Operand *operand, DType dtype, int rank, const int64_t *shape) {
    if (!operand_is(operand, dtype, rank))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (operand->shape[axis] != shape[axis])
            return false;
    return true;
}

bool operands_same_shape(const Operand *a, const Operand *b) {
    return has_shape(a, a->dtype, b->rank, b->shape);
}

static bool all_dense(const Operand *operands, int count) {
    for (int i = 0; i < count; i++)
        if (operand_present(&operands[i]) && !operand_dense(&operands[i]))
            return false;
    return true;
}

bool step_dense(const ingot_tiling *step) {
    return all_dense(step->inputs, step->input_count) &&
           all_dense(step->outputs, step->output_count);
}
