#include "runtime/bind/slices.h"

#include "model/schema.h"
#include "model/step_format.h"
#include "runtime/bind/custom_node.h"
#include "runtime/step_class.h"

#include <stdatomic.h>
#include <string.h>

/* With fewer slices for each thread, they would wait too long for the last one. */
enum { LEAST_SLICES_PER_THREAD = 16 };

typedef struct {
    uint8_t *first;   /* the address in slice 0 that the blocks were filled with */
    uint8_t *current; /* in the slice being filled */
    int64_t stride;   /* in bytes, between slices or between the blocks of a window */
} Cursor;

typedef struct {
    const struct Slices *slices;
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
    bool generated; /* whether all members are generated code or kernels of its library */
    bool by_member; /* whether each member runs on all slices before the next */
    Formula formula;
    int64_t count, window;
    _Atomic int64_t *next; /* the first slice that no work item has taken */
    size_t slice_bytes;    /* of one slice's blocks */
    Slab blocks;
    SliceOutcome *outcomes; /* by work item */
} Slices;

static ingot_kernel run_slices;

void slices_create(ingot_context *context, BoundKernel *whole) {
    whole->run = run_slices;
    whole->needs_refresh = true;
    whole->slices = NEW(&context->arena, Slices, 1);
    slab_release_with(&context->arena, &whole->slices->blocks);
}

static size_t create_member(ingot_context *context, Member *member) {
    member->cursors = NEW(&context->arena, Cursor, member->whole->operand_count);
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
    return block_bytes;
}

typedef struct {
    ingot_context *context;
    BoundKernel *whole;
} SlicedStep;

/* Most chains of open size never see enough rows for a second slice, so this waits for one. */
static void create_members(void *state) {
    ingot_context *context = ((SlicedStep *)state)->context;
    BoundKernel *whole = ((SlicedStep *)state)->whole;
    Arena *arena = &context->arena;
    Slices *slices = whole->slices;
    const int count = whole->step->members.count;
    Member *members = NEW(arena, Member, count);
    slices->slice_bytes = 0;
    slices->generated = true;
    for (int i = 0; i < count; i++) {
        members[i] = (Member){slices, &whole->members[i], .block_offset = slices->slice_bytes};
        slices->slice_bytes += create_member(context, &members[i]);
        slices->generated &= step_format(members[i].whole->step)->embedded;
    }
    arena_release(context->temporary);
    slices->formula = size_values_gather(arena, &context->sizes, &step_type, whole->step);
    slices->next = NEW(arena, _Atomic int64_t, 1);
    slices->outcomes = NEW(arena, SliceOutcome, context->threads);
    slices->members = (__typeof__(slices->members)){members, count, count};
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
        bool advances = plan->cut && operand->end;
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

static Status tile_members(ingot_context *context, Slices *slices, int64_t rows,
                           int64_t slice_rows) {
    const int64_t lengths[] = {
        [SLICE_NON_TAIL] = slice_rows, [SLICE_TAIL] = rows - (slices->count - 1) * slice_rows};
    EACH (member, slices->members) {
        /* The others are checked against a damaged file, so their shapes must stay as measured. */
        const bool takes_slice_sizes = step_format(member->whole->step)->embedded;
        for (size_t kind = 0; kind < COUNT(lengths); kind++) {
            if (takes_slice_sizes)
                TRY(size_values_evaluate_slice(&context->sizes, &slices->formula, lengths[kind]));
            TRY(tile_slice(context, &member->shaped[kind], rows, lengths[kind]));
        }
        if (takes_slice_sizes)
            TRY(size_values_evaluate(&context->sizes, &slices->formula));
    }
    return OK;
}

/* What the member is as a step of its own, whose items are those of all slices. */
static void sum_up(const Slices *slices, const Member *member) {
    const ingot_tiling *usual = &member->shaped[SLICE_NON_TAIL].tiling;
    const ingot_tiling *tail = &member->shaped[SLICE_TAIL].tiling;
    ingot_tiling *sum = &member->whole->tiling;
    sum->block_dim =
        saturating_add(saturating_mul(usual->block_dim, slices->count - 1), tail->block_dim);
    sum->scratch_bytes = larger(usual->scratch_bytes, tail->scratch_bytes);
    sum->cost = smaller(larger(usual->cost, 0), INT32_MAX) * slices->count;
}

Status slices_tile(ingot_context *context, BoundKernel *whole) {
    Slices *slices = whole->slices;
    ingot_tiling *tiling = &whole->tiling;
    int64_t rows = context->sizes.values[whole->step->rows];
    int64_t slice_rows = context->sizes.values[whole->step->slice_rows];
    tiling->block_dim = tiling->scratch_bytes = tiling->cost = 0;
    slices->count = rows != 0;
    if (rows == 0 || (rows > 0 && rows <= slice_rows))
        return OK;
    if (rows < 0 || slice_rows < 1 || ceil_div(rows, slice_rows) > MAX_SLICES)
        return inconsistent("a sliced step needs from 1 to 65535 slices");
    if (!slices->members.count)
        TRY(arena_try(&context->arena, create_members, &(SlicedStep){context, whole}));
    slices->count = ceil_div(rows, slice_rows);
    TRY(tile_members(context, slices, rows, slice_rows));
    EACH (member, slices->members) {
        sum_up(slices, member);
        tiling->scratch_bytes = larger(tiling->scratch_bytes, member->whole->tiling.scratch_bytes);
        tiling->cost += member->whole->tiling.cost;
    }
    const int threads = threads_worth(INT64_MAX, tiling->cost, context->threads);
    slices->by_member =
        slices->generated && threads > 1 && slices->count < LEAST_SLICES_PER_THREAD * threads;
    slices->window = slices->by_member ? slices->count : smaller(slices->count, threads);
    tiling->block_dim = slices->by_member ? 0 : slices->window;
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
    if (slices->count < 2)
        return OK;
    atomic_store_explicit(slices->next, 0, memory_order_relaxed);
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

static int32_t run_items(const Member *member, int64_t slice, ingot_work *work) {
    const BoundKernel *bound = kernel_of(member->slices, member, slice);
    const uint8_t *block = block_of(member->slices, member, slice);
    if (work->begin >= work->end)
        return INGOT_KERNEL_OK;
    return bound->run(step_class(bound->step)->arguments(bound, block), work);
}

/* Member by member. */

static int32_t run_member(const void *args, ingot_work *work) {
    const Member *member = args;
    const int64_t each = member->shaped[SLICE_NON_TAIL].tiling.block_dim;
    const int64_t last = member->slices->count - 1;
    int32_t status = INGOT_KERNEL_OK;
    /* No part `resumes`: to a kernel, each slice is another step. */
    for (int64_t item = work->begin; item < work->end && !status;) {
        const int64_t slice = each > 0 ? smaller(item / each, last) : last, first = slice * each;
        const int64_t end = slice == last ? work->end : smaller(work->end, first + each);
        ingot_work part = {item - first, end - first, work->scratch, work->services};
        status = run_items(member, slice, &part);
        work->fault = part.fault;
        item = end;
    }
    return status;
}

bool slices_run_member(const BoundKernel *whole, int index, TeamJob *job) {
    const Slices *slices = whole->slices;
    if (slices->count == 1)
        return false;
    if (slices->count && slices->by_member) {
        job->kernel = run_member;
        job->args = &slices->members.items[index];
    } else {
        whole->members[index].tiling.block_dim = 0;
    }
    return true;
}

/* Slice by slice. */

/* Points a slice's block at the windows of the work item that has taken it. */
static void move_windows(const Member *member, int64_t slice, int64_t item) {
    const BoundKernel *bound = kernel_of(member->slices, member, slice);
    EACH (slot, bound->layout.slots) {
        if (slot->kind != SLOT_TENSOR ||
            step_operand(bound->step, slot->tensor)->cut != OPERAND_WINDOWED)
            continue;
        const Cursor *cursor = &member->cursors[slot->tensor];
        uint8_t *address = cursor->first + item * cursor->stride;
        memcpy(block_of(member->slices, member, slice) + slot->offset, &address, sizeof address);
    }
}

static int32_t run_slice(const Slices *slices, int64_t slice, int64_t item,
                         const ingot_work *lane) {
    EACH (member, slices->members) {
        const BoundKernel *bound = kernel_of(slices, member, slice);
        if (slices->generated)
            move_windows(member, slice, item);
        ingot_work work = {0, bound->tiling.block_dim, lane->scratch, lane->services};
        int32_t status = run_items(member, slice, &work);
        if (status) {
            slices->outcomes[item] = (SliceOutcome){status, slice, bound, work.fault};
            return status;
        }
    }
    return INGOT_KERNEL_OK;
}

/* Slices of generated steps go to whichever thread is free, since cores may differ in speed. Others
 * cannot: a custom operator may have copied its addresses anywhere. */
static int64_t take_slice(const Slices *slices, int64_t planned) {
    return slices->generated ? atomic_fetch_add_explicit(slices->next, 1, memory_order_relaxed)
                             : planned;
}

static int32_t run_slices(const void *args, ingot_work *work) {
    const Slices *slices = args;
    int32_t failure = INGOT_KERNEL_OK;
    for (int64_t item = work->begin; item < work->end; item++) {
        int32_t status = slices->outcomes[item].status = INGOT_KERNEL_OK;
        for (int64_t slice = take_slice(slices, item); slice < slices->count && !status;
             slice = take_slice(slices, slice + slices->window))
            status = run_slice(slices, slice, item, work);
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
