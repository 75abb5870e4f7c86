/* What the runtime does for each kind of step. Loading, binding and running go through this table,
 * and test no kind themselves. What the file format says of a kind is in model/step_format.h. */
#pragma once

#include "runtime/bind/bound_kernel.h"

typedef struct {
    /* While loading: raises unless the model has the kernel that the step names. */
    void (*check)(ingot_model *model, const PlanStep *step);
    /* While a context is created: finds `run`, and makes what the class keeps. */
    void (*create)(ingot_context *context, BoundKernel *bound);
    /* When shapes have changed, and been measured: works out its items, scratch and cost. */
    Status (*tile)(ingot_context *context, BoundKernel *bound);
    /* Brings a block up to date with the operands' addresses and, if it is `stale`, their shapes.
     */
    Status (*refresh)(const ingot_context *context, const BoundKernel *bound, uint8_t *block,
                      bool stale);
    /* What `run` is called with. */
    const void *(*arguments)(const BoundKernel *bound, const uint8_t *block);
    /* The error for what `run` has returned. */
    Status (*failure)(const BoundKernel *bound, int32_t status, const ingot_fault *fault);
} StepClass;

extern const StepClass step_classes[];

static inline const StepClass *step_class(const PlanStep *step) {
    return &step_classes[step->kind];
}
