/* The graph rewrites, in order. */
#pragma once

#include "ir/graph.h"
#include "target/target.h"

/* What the user lets float weights be rounded to. */
typedef enum { WEIGHTS_AS_GIVEN, WEIGHTS_FP16, WEIGHTS_INT8, WEIGHTS_INT4 } WeightFormat;

typedef enum { PRECISION_FLOAT32, PRECISION_FAST } Precision;

typedef struct {
    bool skip_all;
    Strings disabled; /* an unknown name raises an error that lists the known ones */
    /* If set, called on the imported module and after each pass. */
    void (*observe)(void *user, const char *pass, const Module *module);
    void *user;
    WeightFormat weights;
    Precision precision;
    Strings keep_float32;     /* nodes and operator types that `precision` leaves alone */
    const char *padding_mask; /* or NULL */
} PassOptions;

/* The passes that all targets share. */
void run_passes(Module *module, const PassOptions *options);

/* The others, on a copy. `target` is NULL for the built-in kernels. */
const Module *module_for_target(Arena *arena, const Module *common, const Target *target,
                                const PassOptions *options);
