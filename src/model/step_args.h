/* The args formats of a plan's steps. */
#pragma once

#include "model/args_layout.h"
#include "model/plan.h"

ArgSignature step_signature(Arena *arena, const PlanStep *step);
/* A workspace is a SLOT_TENSOR here, and `tensor` indexes step_operand. */
ArgsLayout step_layout(Arena *arena, const PlanStep *step);

/* The args format of a super kernel that has its `members`. With GENERATED_ARGS_FORMAT, member i's
 * block comes right after member i - 1's and has 1 + inputs + outputs pointers. */
const char *super_kernel_format(Arena *arena, const PlanStep *step);
