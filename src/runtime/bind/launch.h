/* One kernel of the plan, with the shapes it is bound to and the means to fill its arguments. */
#pragma once

#include "kernels/builtin/builtin.h"
#include "model/args_layout.h"
#include "runtime/context.h"

typedef struct {
    uint8_t *const *base; /* where its buffer's address is kept; NULL for an absent input */
    int64_t offset, end;  /* in bytes from there: its first element, and past its furthest one */
    int64_t *shape, *strides;
} Operand;

static inline uint8_t *operand_address(const Operand *operand) {
    return operand->base ? *operand->base + operand->offset : NULL;
}

typedef struct Launch {
    const PlanStep *step;
    LibraryKernel tiled; /* of a built-in or library kernel; else zeros */
    ingot_kernel *kernel;
    int operand_count;
    Operand *operands; /* the inputs, then the outputs; the caller sets each `base` */
    int64_t *params;
    ingot_tiling tiling;
    struct Launch *members; /* of a super kernel or a sliced step */
    const struct Launch
        *slices[2];            /* by SliceKind; both itself unless it is part of a sliced step */
    struct CustomNode *custom; /* or NULL */
    void *tiling_record;       /* the NodeRecord for a custom operator's `tile` */

    /* Its block is a custom node's record, if it has one, and then the slots. */
    ArgsLayout layout;
    size_t slots_offset, block_bytes;
} Launch;

/* The launch that a slot is about. */
static inline const Launch *launch_for_slot(const Launch *launch, const ArgSlot *slot) {
    return slot->entry.wrapped ? &launch->members[slot->entry.member] : launch;
}

void launch_create(ingot_context *context, Launch *launch, const PlanStep *step);
/* For one that has a block of its own. */
void launch_lay_out(ingot_context *context, Launch *launch, Arena *temporary);
/* What its kernel is called with. */
const void *launch_arguments(const Launch *launch, const uint8_t *block);

/* Takes shapes and parameters from the current sizes. */
MUST_CHECK Status launch_measure(const ingot_context *context, Launch *launch);
/* Works out its items, scratch and cost from those. */
MUST_CHECK Status launch_tile(const ingot_context *context, Launch *launch);
/* Fills every slot. */
MUST_CHECK Status launch_fill(const ingot_context *context, const Launch *launch, uint8_t *block);

/* Such as "Conv node 'stem'". */
const char *step_source(const PlanStep *step, int32_t index);
/* The error for what a step's kernel returned. */
MUST_CHECK Status step_failure(const PlanStep *step, int32_t status, const ingot_fault *fault);
