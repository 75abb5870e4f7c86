/* Runs modules on the samples while they are being compiled, and measures their error. Nothing
 * reaches the disk. */
#pragma once

#include "compiler/compilation.h"

/* The samples take turns: the first calibrates, the second only checks, and so on. Both kinds
 * must keep to the budget, so both decide where the search stops. */
static inline bool calibrates(int sample) {
    return sample % 2 == 0;
}

/* A float output, as the float32 model gives it. */
typedef struct {
    const char *name;
    size_t port;
    ingot_tensor *by_sample;
} Reference;
typedef LIST(Reference) References;

typedef struct {
    Arena *arena; /* releasing it ends the trial */
    const Compilation *compilation;
    const char *activity;
    ingot_model *model;
    ingot_context *context;
    ingot_tensor *inputs; /* a row for each sample */
    ingot_tensor *outputs;
    size_t input_count, output_count;
    int32_t *formats; /* feeds the switches, if the model has them; see with_switches */
} Trial;

/* Raises if a sample's names or types do not suit the model. */
Trial *open_trial(const Compilation *compilation, Modules modules, const Target *target,
                  const char *activity);

/* Fills the trial's outputs, or raises with the sample's name. */
void run_sample(Trial *trial, int sample);

/* The model's float outputs. Raises if there are none. */
References find_references(Arena *arena, const Trial *trial);
void keep_references(Arena *arena, References references, const Trial *trial, int sample);

/* Runs a sample, and returns the largest relative RMS error of any output. It is infinite if the
 * run refuses its data, or if a shape, a NaN or an infinity differs. `worst` is NULL, or has a
 * number for each reference that is raised to its error. */
double sample_error(Trial *trial, References references, int sample, double *worst);
