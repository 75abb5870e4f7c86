/* A model with its inputs, ready to run. All of it goes with the arena. */
#pragma once

#include "cli/feeds.h"

#define THREADS_FLAG                                                                               \
    {                                                                                              \
        "threads", "N",                                                                            \
            "the most threads to use; by default, the physical cores of one NUMA node", 'j'        \
    }

typedef struct {
    Arena *arena;
    ingot_model *model;
    ingot_context *context;
    size_t input_count, output_count;
    ingot_tensor *inputs, *outputs;
    void **lent;      /* the memory of each output, or NULL for the context's */
    bool state_grows; /* then it is reset before each repeated run, so that all do the same work */
} Harness;

/* Opens the command's model on its --input files. With `invent`, other inputs get seeded values. */
Harness open_harness(Invocation *call, bool invent);

/* Opens the model alone, with other options than the command's. */
Harness open_variant(Invocation *call, Arena *arena, const CompileOptions *options);

/* Runs once, leaving the outputs in the context's memory. */
void run_harness(Harness *harness);
/* Runs once and gives the outputs memory of their own where it can, as a program would. Later runs
 * are by repeat_run. */
void warm_up(Harness *harness);
void repeat_run(Harness *harness, int64_t count);
