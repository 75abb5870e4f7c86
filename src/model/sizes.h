/* Evaluates a plan's size expressions. */
#pragma once

#include "model/plan.h"

/* How many of a, b and c it uses. */
static inline int size_operand_count(SizeOp op) {
    return op <= SIZE_VARIABLE ? 0 : op == SIZE_SELECT ? 3 : 2;
}

/* An operation from SIZE_DIV on. The one quotient that overflows saturates. */
int64_t size_op_apply(SizeOp op, int64_t a, int64_t b, int64_t c);

/* Sets values[id] from earlier values, unless it is a variable. False on overflow. */
bool size_evaluate(const Plan *plan, SizeId id, int64_t *values);

/* Such as "batch*384 + 1". Very long expressions are cut short. */
const char *size_text(Arena *arena, const Plan *plan, SizeId id);
