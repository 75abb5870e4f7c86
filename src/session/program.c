#include "session/program.h"

#include "base/hash.h"
#include "base/memory.h"
#include "runtime/context.h"

static atomic_bool process_is_seeded;
static _Atomic uint64_t process_seed;

void program_set_seed(uint64_t seed) {
    process_seed = seed;
    process_is_seeded = true;
}

RunCounter *run_counter_create(void) {
    RunCounter *counter = memory_alloc(sizeof *counter);
    if (counter)
        counter->references = 1;
    return counter;
}

void run_counter_release(RunCounter *counter) {
    if (counter && atomic_fetch_sub(&counter->references, 1) == 1)
        memory_free(counter);
}

Status program_create(ingot_model *model, int threads, RunCounter *runs, Program **out_program) {
    Program *program = *out_program = memory_alloc(sizeof *program);
    if (!program)
        return out_of_memory();
    model->references++;
    program->model = model;
    runs->references++;
    program->runs = runs;
    program->threads = threads;
    program->seeded = process_is_seeded;
    program->seed = process_seed;
    program->stateful = model->plan->states.count > 0;
    program->references = 1;
    return OK;
}

Program *program_retain(Program *program) {
    program->references++;
    return program;
}

void program_release(Program *program) {
    if (!program || atomic_fetch_sub(&program->references, 1) > 1)
        return;
    for (Slot *slot = &program->first, *next; slot; slot = next) {
        next = slot->next;
        if (slot->front)
            slot->free_front(slot->front);
        ingot_context_free(slot->context);
        if (slot != &program->first)
            memory_free(slot);
    }
    ingot_model_free(program->model);
    run_counter_release(program->runs);
    memory_free(program);
}

/* The list only grows, and at its end, so the slots in use are the same few from run to run. */
static Slot *take_later_slot(Slot *slot) {
    do {
        if (!slot->next) {
            Slot *added = memory_alloc(sizeof *added), *none = NULL;
            if (!added)
                return NULL;
            if (!atomic_compare_exchange_strong(&slot->next, &none, added))
                memory_free(added);
        }
        slot = slot->next;
    } while (slot->busy || atomic_exchange(&slot->busy, true));
    return slot;
}

static Status create_context(Program *program, Slot *slot) {
    ingot_context_options options = {sizeof options, program->threads};
    TRY(ingot_context_create(program->model, &options, &slot->context));
    slot->context->real_time = false; /* a session allocates its results anyway */
    slot->context->run_numbers = &program->runs->next;
    if (program->seeded) {
        uint64_t seed = program->seed++;
        slot->context->seed = hash_bytes(&seed, sizeof seed, 0);
        slot->context->seed_is_given = true;
    }
    return OK;
}

Status program_take_any(Program *program, bool has_first, Slot **out_slot) {
    if (!has_first && program->stateful)
        return fail(INGOT_ERROR_ARGUMENT,
                    "this session has state, and is running already; give each thread its own, "
                    "such as copy.copy(session)");
    Slot *slot = *out_slot = has_first ? &program->first : take_later_slot(&program->first);
    if (!slot)
        return out_of_memory();
    Status status = slot->context ? OK : create_context(program, slot);
    if (status)
        slot_give_back(slot);
    return status;
}

Status slot_run(Slot *slot, const ingot_tensor *inputs, size_t input_count, ingot_tensor *outputs,
                size_t output_count, const atomic_bool *stop) {
    if (stop && *stop) /* a model may have no step to stop at */
        return fail(INGOT_ERROR_CANCELLED, "the run was cancelled before it began");
    slot->context->stop = stop;
    Status status = ingot_run(slot->context, inputs, input_count, outputs, output_count);
    slot->context->stop = NULL;
    return status;
}
