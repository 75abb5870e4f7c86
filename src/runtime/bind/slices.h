/* The class of sliced steps; see runtime/step_class.h. Such a step is a chain of kernels that runs
 * on a few rows at a time, so that what one writes is still in cache for the next. All slices but
 * the tail have one shape, and each has its own argument blocks. Work item w of W runs slices w,
 * w + W and so on, and a windowed tensor has one block of memory per item. */
#pragma once

#include "runtime/bind/bound_kernel.h"

enum { MAX_SLICES = 65535 };

/* The members of `whole` describe the tensors uncut. */
void slices_create(ingot_context *context, BoundKernel *whole);
/* Also sets how far the windowed operands reach. */
MUST_CHECK Status slices_tile(ingot_context *context, BoundKernel *whole);
MUST_CHECK Status slices_refresh(const ingot_context *context, const BoundKernel *whole,
                                 uint8_t *block, bool stale);
const void *slices_arguments(const BoundKernel *whole, const uint8_t *block);
/* The error of the first slice that failed. */
MUST_CHECK Status slices_failure(const BoundKernel *whole, int32_t status,
                                 const ingot_fault *fault);
