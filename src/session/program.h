/* One compilation of a session's model, with a context for each caller that runs it at once.
 *
 * Nothing here takes a lock, so a short run pays one atomic exchange, and a fork finds none held.
 */
#pragma once

#include "base/status.h"

#include <stdatomic.h>

/* A context, and what a front remembers beside it. */
typedef struct Slot {
    atomic_bool busy;
    ingot_context *context;
    void *front; /* starts as NULL; `free_front` is called on any other value */
    void (*free_front)(void *front);
    struct Slot *_Atomic next;
} Slot;

/* Numbers a session's runs, so that a seeded random operator goes on from one to the next, whatever
 * program and context each has. */
typedef struct {
    _Atomic uint64_t next;
    _Atomic int64_t references;
} RunCounter;

/* NULL if memory is short. It has one reference. */
RunCounter *run_counter_create(void);
void run_counter_release(RunCounter *counter);

typedef struct {
    Slot first;
    RunCounter *runs;
    ingot_model *model;
    int threads;
    bool seeded;           /* by program_set_seed */
    _Atomic uint64_t seed; /* of its next context */
    bool stateful;         /* then it has only one context */
    atomic_bool retired;   /* its session has dropped it, and will not choose it again */
    _Atomic int64_t references;
} Program;

/* Shares the model and the counter. The program has one reference. */
MUST_CHECK Status program_create(ingot_model *model, int threads, RunCounter *runs,
                                 Program **out_program);
Program *program_retain(Program *program);
void program_release(Program *program);

/* From now on, random operators that have no seed of their own repeat in every new program. */
void program_set_seed(uint64_t seed);

/* The whole of program_take, for when the first slot will not do. */
MUST_CHECK Status program_take_any(Program *program, bool has_first, Slot **out_slot);

/* Gives the caller an idle slot, until slot_give_back. A stateful program refuses a second one. */
static inline MUST_CHECK Status program_take(Program *program, Slot **out_slot) {
    bool has_first = !atomic_exchange_explicit(&program->first.busy, true, memory_order_acquire);
    *out_slot = &program->first;
    return has_first && program->first.context ? OK
                                               : program_take_any(program, has_first, out_slot);
}

/* ingot_run, which fails with INGOT_ERROR_CANCELLED as soon as `stop` is set. That may be NULL. */
MUST_CHECK Status slot_run(Slot *slot, const ingot_tensor *inputs, size_t input_count,
                           ingot_tensor *outputs, size_t output_count, const atomic_bool *stop);

static inline void slot_give_back(Slot *slot) {
    atomic_store_explicit(&slot->busy, false, memory_order_release);
}
