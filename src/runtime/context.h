/* A context: one caller's bindings of a model. */
#pragma once

#include "runtime/bind/size_values.h"
#include "runtime/bind/slab.h"
#include "runtime/exec/string_table.h"
#include "runtime/exec/team.h"
#include "runtime/observe.h"

/* Where an input, output, constant or cell is now. */
typedef struct {
    uint8_t *address; /* never NULL */
    int64_t room;
    Slab own;
} Buffer;

/* Points it at its own memory. */
void buffer_use_own(Buffer *buffer);
/* Moves it, with its contents, to memory of its own that has room for `bytes`. */
MUST_CHECK Status buffer_grow(Buffer *buffer, int64_t bytes);

typedef struct {
    Buffer buffer;
    const PlanPort *plan;
    DType dtype;
    int32_t rank;
    uintptr_t misalignment; /* the bits that an address must not have */
    bool plain;             /* whether aligned data needs no conversion or check */
    int64_t elements;
    int64_t bytes; /* as the caller holds it */
    int64_t shape[INGOT_MAX_RANK];

    /* For the input of a state that does not grow in place: how long the others were after the last
     * run that replaced it. They cannot be cut back beyond that. */
    int64_t replaced_at;

    /* For outputs. */
    bool foreseen;        /* whether the inputs' shapes give its shape */
    bool callers;         /* whether this run's result goes to the caller's memory */
    Formula formula;      /* of its shape */
    const Buffer *source; /* where the steps leave it */
    Slab strings;
} BoundPort;

struct ingot_context {
    ingot_model *model;
    const Plan *plan;
    Arena arena;
    Arena *temporary; /* for use while stages and slices are created */
    SizeValues sizes;
    Buffer **buffers; /* by the plan's index; NULL for locals */
    BoundPort *inputs, *outputs;
    int given_inputs, given_outputs;  /* the caller's; those of the states follow */
    bool has_history;                 /* whether the states hold what a run has left */
    bool inputs_sized, outputs_sized; /* whether the ports' shapes are those of the last call */
    /* The last call was a run that ended well, with all sizes given by the inputs and its outputs
     * in place. With the same shapes, the next needs only new addresses. */
    bool steady;
    bool outputs_spill; /* see context_let_outputs_spill */
    bool mapped;        /* whether the model's file can change under it */
    bool real_time;     /* a steady run then makes no system call, not even to look at that file */
    struct BoundStage *stages;

    uint8_t *workspace;
    int64_t workspace_room;
    bool workspace_lent;
    Slab own_workspace;
    /* The workspace, and all other memory whose contents no later run needs. */
    LIST(Slab *) transient;

    int threads;
    const void *thread_group; /* contexts with the same one share their workers; see exec/pool.h */
    Team *team;               /* NULL until a run has needed threads */
    _Atomic bool cancelled;
    const _Atomic bool *stop; /* or NULL; a caller's flag, which cancels runs while it is set */

    ingot_services services;
    StringTable strings;
    _Atomic uint64_t seed;
    bool seed_is_given; /* then a forked child repeats its parent, as was asked for */
    uint64_t finished_runs;
    /* If set, a run that asks for its number takes the next of these, which contexts share. */
    _Atomic uint64_t *run_numbers;
    uint64_t run_number, numbered_runs;

    Map addresses;      /* from an entry of args formats to what the application has registered */
    Instance last_node; /* while stages are created: the state that a node's launches share */

    StepObserver *observer;
    void *observer_user;
};

/* What ingot_context_set_address has set. */
MUST_CHECK Status context_find_address(const ingot_context *context, ArgEntry entry,
                                       const void **out);
MUST_CHECK Status context_reserve_workspace(ingot_context *context, int64_t bytes);
