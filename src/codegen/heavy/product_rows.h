/* For templates that treat a matmul and a convolution alike, by copying windows into rows. */
#pragma once

#include "codegen/kernel.h"

typedef struct {
    Kernel *kernel;
    bool slides;
    const char *spacing; /* the initialiser of the product's `slide` or `a_stride` */
} ProductRows;

/* Begins a kernel whose label is "matmul" or such as "conv 3x3", and then `suffix`. */
ProductRows begin_product(const HeavyJob *job, const char *suffix);
