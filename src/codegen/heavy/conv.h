/* What the emitters of convolutions share. */
#pragma once

#include "codegen/kernel.h"

typedef struct {
    const HeavyJob *job;
    const Window *window;
    Strided image;
    const Dim *positions;
    int rank;
    int64_t groups, taps;
    Dim pixels; /* of the output, in all images */
    Dim group_inputs, group_outputs;
} Conv;

/* Begins a kernel with a label such as "conv 3x3" and `suffix`. */
Kernel *conv_begin(const Conv *conv, const char *suffix);
/* The initialiser of a SlideAxis. */
const char *conv_axis(Kernel *k, const Conv *conv, int axis);

/* False, having written nothing, if the method does not apply or would not pay. */
bool emit_winograd(const Conv *conv);
