#include "runtime/step_class.h"

#include "kernels/builtin/builtin.h"
#include "model/step_format.h"
#include "runtime/bind/custom_step.h"
#include "runtime/bind/slices.h"
#include "runtime/load/plugins.h"

#include <inttypes.h>
#include <string.h>

/* Built-in and library kernels have a tiling function. */

static void check_builtin(ingot_model *model, const PlanStep *step) {
    if (!builtin_find(step->kernel))
        arena_fail(&model->arena, INGOT_ERROR_UNSUPPORTED,
                   "it needs built-in kernel %u, which this release does not have; upgrade Ingot",
                   step->kernel);
}

static void check_library(ingot_model *model, const PlanStep *step) {
    if (!model->library || step->kernel >= model->library->kernel_count)
        arena_fail(&model->arena, INGOT_ERROR_INVALID_MODEL, "its kernel library lacks kernel %u",
                   step->kernel);
}

static void create_tiled(ingot_context *context, BoundKernel *bound, LibraryKernel kernel) {
    bound->tiled = kernel;
    bound->run = kernel.run;
    bound->tiling.tiling_data = arena_alloc(&context->arena, kernel.tiling_bytes, 1);
}

static void create_builtin(ingot_context *context, BoundKernel *bound) {
    const Builtin *builtin = builtin_find(bound->step->kernel);
    bound->tiling.op_type = builtin->name;
    create_tiled(context, bound,
                 (LibraryKernel){builtin->tile, builtin->run, builtin->tiling_bytes});
}

static void create_library(ingot_context *context, BoundKernel *bound) {
    create_tiled(context, bound, *context->model->library->kernels[bound->step->kernel]);
}

static Status call_tiling_function(ingot_context *context, BoundKernel *bound) {
    (void)context;
    ingot_tiling *tiling = &bound->tiling;
    tiling->block_dim = 1;
    tiling->tiling_key = tiling->scratch_bytes = tiling->cost = 0;
    memset(tiling->tiling_data, 0, bound->tiled.tiling_bytes);
    const char *problem = bound->tiled.tile(tiling);
    return problem ? fail(INGOT_ERROR_RUN, "%s: %s", step_source(bound->step, 0), problem) : OK;
}

/* Generated code has its tiling in the plan. */

static void check_generated(ingot_model *model, const PlanStep *step) {
    if (!model->generated || step->kernel >= model->generated->kernel_count)
        arena_fail(&model->arena, INGOT_ERROR_INVALID_MODEL, "its generated code lacks kernel %u",
                   step->kernel);
}

static void create_generated(ingot_context *context, BoundKernel *bound) {
    const ingot_generated_table *table = context->model->generated;
    /* A super kernel calls its members itself, so the loader has not checked their numbers. */
    if (bound->step->kernel < table->kernel_count)
        bound->run = table->kernels[bound->step->kernel];
    bound->tiling.tiling_data = bound->params;
}

static Status read_planned_tiling(ingot_context *context, BoundKernel *bound) {
    const int64_t *values = context->sizes.values;
    bound->tiling.block_dim = values[bound->step->items];
    bound->tiling.scratch_bytes = values[bound->step->scratch_bytes];
    bound->tiling.cost = values[bound->step->cost];
    return OK;
}

static void check_custom(ingot_model *model, const PlanStep *step) {
    plugins_check_step(&model->arena, model->operators, step);
}

static void check_members(ingot_model *model, const PlanStep *step) {
    EACH (member, step->members)
        step_class(member)->check(model, member);
}

/* What most classes share. */

static Status fill_again(const ingot_context *context, const BoundKernel *bound, uint8_t *block,
                         bool stale) {
    (void)stale;
    return bound_kernel_fill(context, bound, block);
}

static const void *whole_block(const BoundKernel *bound, const uint8_t *block) {
    (void)bound;
    return block;
}

static Status describe_fault(const BoundKernel *bound, int32_t status, const ingot_fault *fault) {
    const char *source = step_source(bound->step, fault->source);
    if (status == INGOT_KERNEL_BAD_INDEX)
        return fail(INGOT_ERROR_RUN, "%s: index %" PRId64 " is out of range for size %" PRId64,
                    source, fault->index, fault->limit);
    const char *fallback = status == INGOT_KERNEL_INVALID   ? "it refused its data"
                           : status == INGOT_KERNEL_TIMEOUT ? "it ran out of time"
                                                            : "it failed";
    return fail(INGOT_ERROR_RUN, "%s: %s", source, fault->message ? fault->message : fallback);
}

/* A standalone library leaves out the classes that its model does without. */
#ifndef LINKED_STEPS
#define LINKED_STEPS UINT32_MAX /* their KIND_BITs */
#endif
#define IF_LINKED(kind, function) ((LINKED_STEPS)&KIND_BIT(kind) ? (function) : NULL)
#define OPTIONAL_CLASS(kind, a, b, c, d, e, f)                                                     \
    [kind] = {IF_LINKED(kind, a), IF_LINKED(kind, b), IF_LINKED(kind, c),                          \
              IF_LINKED(kind, d), IF_LINKED(kind, e), IF_LINKED(kind, f)}

const StepClass step_classes[] = {
    [STEP_BUILTIN] = {check_builtin, create_builtin, call_tiling_function, fill_again, whole_block,
                      describe_fault},
    [STEP_LIBRARY] = {check_library, create_library, call_tiling_function, fill_again, whole_block,
                      describe_fault},
    [STEP_GENERATED] = {check_generated, create_generated, read_planned_tiling, fill_again,
                        whole_block, describe_fault},
    OPTIONAL_CLASS(STEP_CUSTOM, check_custom, custom_step_create, custom_step_tile,
                   custom_step_refresh, custom_step_arguments, describe_fault),
    OPTIONAL_CLASS(STEP_SLICED, check_members, slices_create, slices_tile, slices_refresh,
                   slices_arguments, slices_failure),
};
_Static_assert(COUNT(step_classes) == COUNT(step_formats), "every kind of step has a class");
