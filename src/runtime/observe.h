/* Per-step timing, for the profiler. */
#pragma once

#include "model/plan.h"

typedef struct {
    const PlanStep *step;     /* lives as long as the model */
    int stage, index;         /* its place, where a sliced step is followed by its members */
    int64_t start_ns, end_ns; /* on the monotonic clock */
    int64_t flops;
    int threads;
} StepTiming;

typedef void StepObserver(void *user, const StepTiming *timing);

/* `observer` is called on the running thread after each step that is not skipped. Since a loop may
 * have none, it also hears of each jump back, with only `end_ns` set. NULL ends it. */
void context_observe(ingot_context *context, StepObserver *observer, void *user);

/* An output that outgrows the caller's memory then goes to the context's, and the run succeeds. */
void context_let_outputs_spill(ingot_context *context);

/* The plan that the model runs. */
const Plan *model_plan(const ingot_model *model);
/* The most threads that a run uses. */
int context_thread_count(const ingot_context *context);
