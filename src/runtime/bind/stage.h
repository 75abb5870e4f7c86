/* A stage of the plan as one context has bound it. Binding redoes only what has changed. */
#pragma once

#include "runtime/bind/bound_kernel.h"
#include "runtime/bind/placement.h"

/* A slot of an argument block that holds a tensor's address. */
typedef struct {
    uint8_t *slot;
    const BoundOperand *operand;
} Patch;

/* How long locals live. */
typedef enum {
    BY_PLAN,   /* as claimed, and so through the whole of a sliced step */
    BY_MEMBER, /* from first use to last, while no sliced step interleaves its members */
} Lifetimes;

/* A stage's use of one buffer. */
typedef struct {
    Buffer *buffer;   /* NULL for a local */
    uint8_t *address; /* what its patched slots now hold */
    int64_t needed;   /* in bytes, by its claims and its operands */
    LIST(Patch) patches;
    LIST(const BoundOperand *) operands;
    LIST(SizeId) claims;
    int64_t claimed;
    Placed *placed[2]; /* for a local, by Lifetimes */
    bool window;       /* a local that is as large as its operands need */
} BufferUse;

typedef struct {
    TeamJob job; /* no items: skipped */
    int64_t flops;
    Variables depends;
    BoundKernel *kernel;
    int members; /* of a sliced step: the steps after it, which run in its place or not at all */
    uint8_t *block;
    bool stale; /* its shapes have changed since its block was refreshed */
} BoundStep;

typedef struct BoundStage {
    const PlanStage *plan;
    bool bound;
    Formula formula;
    int64_t *bound_with; /* the values of its variables */
    LIST(BoundStep) steps;
    LIST(BoundStep *) refreshing; /* those whose kernels have `needs_refresh` */

    LIST(BufferUse *) movable; /* inputs, outputs and cells */
    LIST(BufferUse *) constants, locals;
    BufferPlacer placers[2]; /* by Lifetimes; the second only if it has sliced steps */
    Lifetimes lifetimes;
    int64_t local_bytes;
    int64_t workspace_bytes; /* the locals, and then each thread's scratch */
    uint8_t *workspace;      /* the one that the argument blocks point into, or NULL */
    int threads;             /* the most that any of its steps uses */

    /* The exit, with the values that the stage was bound with. */
    int64_t *assigned, *read_offsets;
    Formula condition;
} BoundStage;

void stages_create(ingot_context *context);

/* Binds it to the current sizes. This allocates no tensors. */
MUST_CHECK Status stage_size(ingot_context *context, BoundStage *stage);
/* Then finds memory for it, and patches the addresses that have changed. */
MUST_CHECK Status stage_attach(ingot_context *context, BoundStage *stage);
