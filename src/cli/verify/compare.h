/* How a tensor differs from what it should be. Numbers of different types compare by value. */
#pragma once

#include "base/arena.h"

/* A float agrees within `relative` of its own size plus `absolute` of the tensor's largest. */
typedef struct {
    double relative, absolute;
} Tolerance;

/* NULL if they agree. */
const char *find_difference(Arena *arena, const ingot_tensor *got, const ingot_tensor *wanted,
                            Tolerance tolerance);

/* Such as "unchanged" or "relative RMS error 0.002, largest error 0.01 in values up to 4". */
const char *describe_error(Arena *arena, const ingot_tensor *got, const ingot_tensor *wanted);

/* The two halves of a complex number count as elements. */
double number_at(const ingot_tensor *tensor, int64_t index);
