/* The graph rewrites, in order. */
#pragma once

#include "ir/graph.h"

typedef struct {
    bool skip_all;
    Strings disabled; /* an unknown name raises an error that lists the known ones */
    /* If set, called on the imported module and after each pass. */
    void (*observe)(void *user, const char *pass, const Module *module);
    void *user;
} PassOptions;

void run_passes(Module *module, const PassOptions *options);
