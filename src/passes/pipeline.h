/* The graph rewrites, in order. */
#pragma once

#include "ir/graph.h"

/* What the user lets float weights be rounded to. */
typedef enum { WEIGHTS_AS_GIVEN, WEIGHTS_FP16, WEIGHTS_INT8, WEIGHTS_INT4 } WeightFormat;

typedef struct {
    bool skip_all;
    Strings disabled; /* an unknown name raises an error that lists the known ones */
    /* If set, called on the imported module and after each pass. */
    void (*observe)(void *user, const char *pass, const Module *module);
    void *user;
    WeightFormat weights;
    const char *padding_mask; /* or NULL */
} PassOptions;

void run_passes(Module *module, const PassOptions *options);
