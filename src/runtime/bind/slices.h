/* The class of sliced steps; see runtime/step_class.h. Such a step is a chain of kernels that runs
 * on a few rows at a time, so that what one writes is still in cache for the next. All slices but
 * the tail have one shape, and each has its own argument blocks. The slices depend on shapes alone,
 * and run in one of three ways:
 *
 * - Slice by slice. Each of the step's work items runs whole slices, and a windowed tensor has one
 *   block of memory for each item.
 * - Member by member, if generated steps have too few slices to keep the threads busy. Each member
 *   is then a step whose items are those of all slices, and a window has a block for each slice.
 * - If there is only one slice, the members are ordinary steps. */
#pragma once

#include "runtime/bind/bound_kernel.h"

enum { MAX_SLICES = 65535 };

/* The members of `whole` describe the tensors uncut. */
void slices_create(ingot_context *context, BoundKernel *whole);
/* Also sets how far the windows reach. The step has items only if it runs slice by slice. */
MUST_CHECK Status slices_tile(ingot_context *context, BoundKernel *whole);
/* False if the member is an ordinary step. Otherwise its tiling is set, and so are the kernel and
 * arguments of `job` if it has items. */
bool slices_run_member(const BoundKernel *whole, int index, TeamJob *job);
/* Must be called before each time that the step runs. */
MUST_CHECK Status slices_refresh(const ingot_context *context, const BoundKernel *whole,
                                 uint8_t *block, bool stale);
const void *slices_arguments(const BoundKernel *whole, const uint8_t *block);
/* The error of the first slice that failed. */
MUST_CHECK Status slices_failure(const BoundKernel *whole, int32_t status,
                                 const ingot_fault *fault);
