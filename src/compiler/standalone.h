/* Compiles a model into a static library that holds the runtime too. */
#pragma once

#include "codegen/generate.h"
#include "compiler/compilation.h"

/* Writes libNAME.a, NAME.h and ingot/runtime.h into `folder`. `name` is a C identifier. */
void compile_standalone(Compilation *compilation, const char *folder, const char *name);

/* The runtime's own source files, by their paths under src/. Ends with a NULL path. */
extern const EmbeddedHeader embedded_runtime[];
