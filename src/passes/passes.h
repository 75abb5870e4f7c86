/* Declares the function of each pass. */
#pragma once

#include "passes/pipeline.h"

#define PASS(name, function) void function(Module *module);
#define LOSSY_PASS(name, function) void function(Module *module, WeightFormat format);
#include "passes/list.h"
