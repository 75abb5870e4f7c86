/* A stage of the plan as one context has bound it. Binding redoes only what has changed. */
#pragma once

#include "runtime/bind/launch.h"
#include "runtime/bind/placement.h"

/* A slot of an argument block that holds a tensor's address. */
typedef struct {
    uint8_t *slot;
    const Operand *operand;
} Patch;

/* A stage's use of one buffer. */
typedef struct {
    Buffer *buffer;   /* NULL for a local */
    uint8_t *address; /* that the patches hold */
    int64_t needed;   /* by its claim and its operands */
    LIST(Patch) patches;
    LIST(const Operand *) operands;
    LIST(SizeId) claims;
    int64_t claimed;
    Placed *placed; /* for a local */
    bool window;    /* a local that is as large as its operands need */
} Use;

typedef struct {
    Job job; /* no items: skipped */
    int64_t flops;
    Variables depends;
    Launch launch;
    uint8_t *block;
    struct Slices *slices; /* for a sliced step */
    bool stale;            /* for one that refreshes itself: its shapes have changed */
} Step;

typedef struct Stage {
    const PlanStage *plan;
    bool bound;
    Formula formula;
    int64_t *bound_with; /* the values of its variables */
    LIST(Step) steps;
    LIST(Step *) refreshing; /* those that have more to do than patches when addresses change */

    LIST(Use *) movable; /* inputs, outputs and cells */
    LIST(Use *) constants, locals;
    Placer placer;
    int64_t local_bytes;
    int64_t workspace_bytes; /* the locals, and then each thread's scratch */
    uint8_t *workspace;      /* that the blocks point into, or NULL */
    int threads;             /* that its widest step uses */

    /* The exit, with the values that the stage was bound with. */
    int64_t *assigned, *read_offsets;
    Formula condition;
} Stage;

void stages_create(ingot_context *context);

/* Binds it to the current sizes. This allocates no tensors. */
MUST_CHECK Status stage_size(ingot_context *context, Stage *stage);
/* Then finds memory for it, and patches the addresses that have changed. */
MUST_CHECK Status stage_attach(ingot_context *context, Stage *stage);
