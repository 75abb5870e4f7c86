/* Declares the function of each pass. */
#pragma once

#include "passes/pipeline.h"

#define PASS(name, function) void function(Module *module);
#define LOSSY_PASS(name, function, option)                                                         \
    void function(Module *module, const PassOptions *options);
#define TARGET_PASS(name, function) void function(Module *module, const Target *target);
#include "passes/list.h"

/* Has the model compute only the tokens at which this input is 1, or refuses it. */
void skip_padding(Module *module, const char *mask_name);

/* The last for every target, which cannot be disabled. */
void choose_kernels(Module *module, const Target *target);
