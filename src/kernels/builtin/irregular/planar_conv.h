/* Convolutions with too few channels to fill a vector. Their lanes run along a line instead. */
#pragma once

#include "kernels/builtin/irregular/functions.h"

/* Part of a line of every output of one group. */
typedef struct {
    const float *input, *weights; /* the latter are [taps][outputs] */
    const int64_t *offsets;       /* from `input` to what each tap meets for the first result */
    float *result;
    int64_t taps, outputs, length, plane; /* `plane` is the distance between outputs */
} PlanarLine;

typedef void LineConvolver(const PlanarLine *line);
DECLARE_PER_ISA(LineConvolver, convolve_line);
