/* Running sums and products. A work item is a strip of neighbouring lanes along the axis. Each lane
 * is combined in order. */
#pragma once

#include "kernels/builtin/irregular/functions.h"

enum { STRIP = 1024, FEW_LANES = 4 };

/* In elements. A strip that is all of FEW_LANES or fewer stands for `repeats` of them, one after
 * another. */
typedef struct {
    int64_t first, step, length, lanes, repeats;
    bool exclusive;
} LaneStrip;

typedef void Cumulator(const void *from, void *to, LaneStrip strip);

/* NULL if the type has no such cumulation. */
typedef Cumulator *CumulatorFinder(DType dtype, uint64_t cumulation);
DECLARE_PER_ISA(CumulatorFinder, cumulator_for);
