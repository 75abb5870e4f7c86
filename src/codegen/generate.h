/* Writes the C source of a schedule's fused tasks. */
#pragma once

#include "codegen/loop_choice.h"
#include "planner/schedule.h"
#include "target/target.h"

/* What to plan for, given that choice. */
const BackEnd *back_end_for(LoopChoice loops);

/* Translation units to compile and link into one library. They include only the files of
 * `embedded_headers`, by their paths. Empty if nothing needed generating. */
Strings generate_code(Schedule *schedule, const Target *target, LoopChoice loops);

typedef struct {
    const char *path; /* such as "kernels/simd/vector.h" or "ingot/plugin.h" */
    const char *text;
    size_t size;
} EmbeddedHeader;

/* Ends with a NULL path. */
extern const EmbeddedHeader embedded_headers[];
