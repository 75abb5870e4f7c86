/* Checks and measurements of a step's operands, for the `tile` functions of built-in kernels. */
#pragma once

#include "kernels/builtin/builtin.h"

typedef ingot_tensor_desc Operand;

/* In a `tile` function: refuses the step unless `condition` holds. */
#define REQUIRE(condition, problem)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return problem;                                                                        \
    } while (0)

static inline bool step_has(const ingot_tiling *step, int inputs, int outputs, int64_t params) {
    return step->input_count == inputs && step->output_count == outputs &&
           step->param_count == params;
}

static inline bool operand_present(const Operand *operand) {
    return operand->dtype != INGOT_UNDEFINED;
}

static inline bool operand_is(const Operand *operand, DType dtype, int rank) {
    return operand->dtype == dtype && operand->rank == rank;
}

/* The product of the sizes of axes `begin` to `end` - 1. It saturates at INT64_MAX. */
int64_t operand_span(const Operand *operand, int begin, int end);

static inline int64_t operand_elements(const Operand *operand) {
    return operand_span(operand, 0, operand->rank);
}

/* Row-major without gaps. The stride of an axis of length 1 does not matter, nor any if empty. */
bool operand_dense(const Operand *operand);
bool has_shape(const Operand *operand, DType dtype, int rank, const int64_t *shape);
#define HAS_SHAPE(operand, dtype, ...)                                                             \
    has_shape(operand, dtype, COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
bool operands_same_shape(const Operand *a, const Operand *b);
/* Whether every operand of the step that is present is dense. */
bool step_dense(const ingot_tiling *step);

/* In a `run` function: `return kernel_invalid(work, "...")`. */
static inline int32_t kernel_invalid(ingot_work *work, const char *message) {
    work->fault.message = message;
    return INGOT_KERNEL_INVALID;
}

static inline int32_t kernel_bad_index(ingot_work *work, int64_t index, int64_t limit) {
    work->fault.index = index;
    work->fault.limit = limit;
    return INGOT_KERNEL_BAD_INDEX;
}
