#include "runtime/bind/slices.h"

#include "runtime/bind/custom_node.h"
#include "runtime/step_class.h"

typedef struct {
    uint8_t *first;   /* the address in slice 0 that the blocks were filled with */
    uint8_t *current; /* in the slice being filled */
    int64_t stride;   /* in bytes, between slices or between the blocks of a window */
} Cursor;

typedef struct {
    BoundKernel *whole;
    BoundKernel shaped[2]; /* by SliceKind */
    Cursor *cursors;       /* by operand */
    size_t block_offset;
} Member;

typedef struct {
    int32_t status; /* of the last slice that it ran, and only then are the others set */
    int64_t slice;
    const BoundKernel *kernel;
    ingot_fault fault;
} SliceOutcome;

typedef struct Slices {
    LIST(Member) members;
    int64_t count, window;
    size_t slice_bytes; /* of one slice's blocks */
    Slab blocks;
    SliceOutcome *outcomes; /* by work item */
} Slices;

static ingot_kernel run_slices;

void slices_create(ingot_context *context, BoundKernel *whole) {
    Arena *arena = &context->arena;
    int count = whole->step->members.count;
    whole->run = run_slices;
    whole->needs_refresh = true;
    Slices *slices = whole->slices = NEW(arena, Slices, 1);
    *slices = (Slices){{NEW(arena, Member, count), count, count},
                       .outcomes = NEW(arena, SliceOutcome, context->threads)};
    slab_release_with(arena, &slices->blocks);
    for (int i = 0; i < count; i++) {
        Member *member = &slices->members.items[i];
        member->whole = &whole->members[i];
        member->cursors = NEW(arena, Cursor, member->whole->operand_count);
        size_t block_bytes = 0;
        for (BoundKernel *bound = member->shaped; bound < member->shaped + 2; bound++) {
            bound_kernel_create(context, bound, member->whole->step);
            block_bytes = bound_kernel_lay_out(context, bound);
            bound->by_slice_kind[SLICE_NON_TAIL] = &member->shaped[SLICE_NON_TAIL];
            bound->by_slice_kind[SLICE_TAIL] = &member->shaped[SLICE_TAIL];
            if (bound->step->kind == STEP_CUSTOM) /* all slices of a node share its state */
                bound->custom.node->node.state = member->whole->custom.node->node.state;
            for (int k = 0; k < bound->operand_count; k++)
                if (step_operand(bound->step, k)->dtype != INGOT_UNDEFINED)
                    bound->operands[k].base = &member->cursors[k].current;
        }
        member->block_offset = slices->slice_bytes;
        slices->slice_bytes += block_bytes;
    }
}

static Status inconsistent(const char *problem) {
    return fail(INGOT_ERROR_INVALID_MODEL, "the plan is inconsistent: %s", problem);
}

static Status tile_slice(ingot_context *context, BoundKernel *bound, int64_t rows,
                         int64_t slice_rows) {
    TRY(bound_kernel_measure(context, bound));
    for (int i = 0; i < bound->operand_count; i++) {
        const PlanOperand *plan = step_operand(bound->step, i);
        BoundOperand *operand = &bound->operands[i];
        operand->offset = 0;
        if (!plan->cut)
            continue;
        if (operand->shape[plan->cut_axis] != rows)
            return inconsistent("the tensors of a sliced step differ in their rows");
        operand->shape[plan->cut_axis] = slice_rows;
    }
    return step_class(bound->step)->tile(context, bound);
}

/* The whole tensor has been measured, so none of these products overflows. */
static Status set_strides(const Slices *slices, Member *member, int64_t rows, int64_t slice_rows) {
    for (int i = 0; i < member->whole->operand_count; i++) {
        const PlanOperand *plan = step_operand(member->whole->step, i);
        BoundOperand *operand = &member->whole->operands[i];
        bool advances = plan->cut && operand->end && slices->count > 1;
        int64_t row_bytes =
            advances ? operand->strides[plan->cut_axis] * dtype_size(plan->dtype) : 0;
        member->cursors[i].stride = row_bytes * slice_rows;
        if (plan->cut != OPERAND_WINDOWED || !advances)
            continue;
        if (row_bytes < 0)
            return inconsistent("a window runs backwards");
        /* The tail is never the larger slice. */
        int64_t block = round_up(row_bytes * slice_rows, SLACK_BYTES) + SLACK_BYTES;
        member->cursors[i].stride = block;
        operand->end += (slices->window - 1) * block - (rows - slice_rows) * row_bytes;
    }
    return OK;
}

Status slices_tile(ingot_context *context, BoundKernel *whole) {
    Slices *slices = whole->slices;
    ingot_tiling *tiling = &whole->tiling;
    int64_t rows = context->sizes.values[whole->step->rows];
    int64_t slice_rows = smaller(context->sizes.values[whole->step->slice_rows], rows);
    tiling->block_dim = tiling->scratch_bytes = tiling->cost = 0;
    if (rows == 0)
        return OK;
    if (slice_rows < 1 || ceil_div(rows, slice_rows) > MAX_SLICES)
        return inconsistent("a sliced step needs from 1 to 65535 slices");
    slices->count = ceil_div(rows, slice_rows);
    const int64_t lengths[] = {
        [SLICE_NON_TAIL] = slice_rows, [SLICE_TAIL] = rows - (slices->count - 1) * slice_rows};
    EACH (member, slices->members) {
        for (size_t kind = 0; kind < COUNT(lengths); kind++) {
            BoundKernel *bound = &member->shaped[kind];
            TRY(tile_slice(context, bound, rows, lengths[kind]));
            tiling->scratch_bytes = larger(tiling->scratch_bytes, bound->tiling.scratch_bytes);
        }
        int64_t cost = smaller(larger(member->shaped->tiling.cost, 0), INT32_MAX);
        tiling->cost += cost * slices->count;
    }
    tiling->block_dim = slices->window =
        threads_worth(slices->count, tiling->cost, context->threads);
    EACH (member, slices->members)
        TRY(set_strides(slices, member, rows, slice_rows));
    return slab_reserve(&slices->blocks, slices->count * (int64_t)slices->slice_bytes, 0);
}

static const BoundKernel *kernel_of(const Slices *slices, const Member *member, int64_t slice) {
    return &member->shaped[slice == slices->count - 1 ? SLICE_TAIL : SLICE_NON_TAIL];
}

static uint8_t *block_of(const Slices *slices, const Member *member, int64_t slice) {
    return slices->blocks.data + (size_t)slice * slices->slice_bytes + member->block_offset;
}

static Status fill_blocks(const ingot_context *context, const Slices *slices, Member *member,
                          bool stale) {
    for (int64_t slice = 0; slice < slices->count; slice++) {
        const BoundKernel *bound = kernel_of(slices, member, slice);
        for (int i = 0; i < bound->operand_count; i++) {
            Cursor *cursor = &member->cursors[i];
            bool windowed = step_operand(bound->step, i)->cut == OPERAND_WINDOWED;
            if (cursor->first)
                cursor->current =
                    cursor->first + (windowed ? slice % slices->window : slice) * cursor->stride;
        }
        uint8_t *block = block_of(slices, member, slice);
        TRY(step_class(bound->step)->refresh(context, bound, block, stale));
    }
    return OK;
}

Status slices_refresh(const ingot_context *context, const BoundKernel *whole, uint8_t *block,
                      bool stale) {
    (void)block;
    const Slices *slices = whole->slices;
    EACH (member, slices->members) {
        bool moved = stale;
        for (int i = 0; i < member->whole->operand_count; i++) {
            uint8_t *address = operand_address(&member->whole->operands[i]);
            moved |= member->cursors[i].first != address;
            member->cursors[i].first = address;
        }
        if (moved)
            TRY(fill_blocks(context, slices, member, stale));
    }
    return OK;
}

static int32_t run_slice(const Slices *slices, int64_t slice, const ingot_work *lane,
                         SliceOutcome *outcome) {
    EACH (member, slices->members) {
        const BoundKernel *bound = kernel_of(slices, member, slice);
        ingot_work work = {0, bound->tiling.block_dim, lane->scratch, lane->services};
        const void *args =
            step_class(bound->step)->arguments(bound, block_of(slices, member, slice));
        int32_t status = work.end > 0 ? bound->run(args, &work) : INGOT_KERNEL_OK;
        if (status) {
            *outcome = (SliceOutcome){status, slice, bound, work.fault};
            return status;
        }
    }
    return INGOT_KERNEL_OK;
}

static int32_t run_slices(const void *args, ingot_work *work) {
    const Slices *slices = args;
    int32_t failure = INGOT_KERNEL_OK;
    for (int64_t item = work->begin; item < work->end; item++) {
        SliceOutcome *outcome = &slices->outcomes[item];
        int32_t status = outcome->status = INGOT_KERNEL_OK;
        for (int64_t slice = item; slice < slices->count && !status; slice += slices->window)
            status = run_slice(slices, slice, work, outcome);
        failure = status ? status : failure;
    }
    return failure;
}

const void *slices_arguments(const BoundKernel *whole, const uint8_t *block) {
    (void)block;
    return whole->slices;
}

Status slices_failure(const BoundKernel *whole, int32_t status, const ingot_fault *fault) {
    (void)status, (void)fault;
    const Slices *slices = whole->slices;
    const SliceOutcome *first = slices->outcomes;
    for (const SliceOutcome *outcome = first; outcome < slices->outcomes + slices->window;
         outcome++)
        if (outcome->status && (!first->status || outcome->slice < first->slice))
            first = outcome;
    return step_class(first->kernel->step)->failure(first->kernel, first->status, &first->fault);
}
