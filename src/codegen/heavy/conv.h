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

Conv conv_describe(const HeavyJob *job);
/* The elements between neighbouring pixels of the image. */
Dim conv_pixel_step(const Conv *conv);
/* Whether the image is already the matrix A, with rows that far apart. */
bool conv_is_pointwise(const Conv *conv);
/* Declares `slide`. */
void conv_write_slide(Kernel *k, const Conv *conv);

/* Begins a kernel with a label such as "conv 3x3" and `suffix`. */
Kernel *conv_begin(const Conv *conv, const char *suffix);
/* The initialiser of a SlideAxis. */
const char *conv_axis(Kernel *k, const Conv *conv, int axis);

/* False, having written nothing, if the method does not apply or would not pay. */
bool emit_winograd(const Conv *conv);
