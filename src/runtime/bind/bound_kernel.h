/* One kernel of the plan, with the shapes it is bound to and the means to fill its arguments. */
#pragma once

#include "kernels/library/library.h"
#include "model/args_layout.h"
#include "runtime/context.h"

typedef struct {
    uint8_t *const *base; /* where its buffer's address is kept; NULL for an absent input */
    int64_t offset, end;  /* in bytes from there: its first element, and past its furthest one */
    int64_t *shape, *strides;
} BoundOperand;

static inline uint8_t *operand_address(const BoundOperand *operand) {
    return operand->base ? *operand->base + operand->offset : NULL;
}

typedef struct BoundKernel {
    const PlanStep *step;
    ingot_kernel *run;
    int operand_count;
    BoundOperand *operands; /* the inputs, then the outputs; the caller sets each `base` */
    int64_t *params;
    ingot_tiling tiling;
    struct BoundKernel *members; /* of a super kernel or a sliced step */
    /* By SliceKind, for the args format. Outside a sliced step, both point at this kernel. */
    const struct BoundKernel *by_slice_kind[2];

    /* What its class keeps. */
    union {
        LibraryKernel tiled; /* built-in and library kernels */
        struct {
            struct CustomNode *node;
            struct NodeRecord *tiling_record; /* for the operator's `tile` */
        } custom;
        struct Slices *slices;
    };
    /* If set, new addresses go through the class's `refresh`. Otherwise they are written straight
     * into their slots. */
    bool needs_refresh;

    /* The argument block is a custom node's record, if there is one, and then the slots. */
    ArgsLayout layout;
    size_t slots_offset, slots_bytes;
} BoundKernel;

/* The kernel that a slot is about: in a super kernel, one of the members. */
static inline const BoundKernel *slot_owner(const BoundKernel *bound, const ArgSlot *slot) {
    return slot->entry.wrapped ? &bound->members[slot->entry.member] : bound;
}

void bound_kernel_create(ingot_context *context, BoundKernel *bound, const PlanStep *step);
/* Lays out its argument block, and returns the block's size. Members of a step need none. */
size_t bound_kernel_lay_out(ingot_context *context, BoundKernel *bound);

/* Takes shapes and parameters from the current sizes. */
MUST_CHECK Status bound_kernel_measure(const ingot_context *context, BoundKernel *bound);
/* Fills every slot. */
MUST_CHECK Status bound_kernel_fill(const ingot_context *context, const BoundKernel *bound,
                                    uint8_t *block);

/* Such as "Conv node 'stem'". */
const char *step_source(const PlanStep *step, int32_t index);
