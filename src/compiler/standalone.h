/* Compiles a model into a static library that holds the runtime too. */
#pragma once

#include "codegen/generate.h"
#include "compiler/compilation.h"

/* Writes libNAME.a, NAME.h and ingot/runtime.h into `folder`. `name` is a C identifier. */
void compile_standalone(Compilation *compilation, const char *folder, const char *name);

/* The runtime's own source files, by their paths under src/, as CMakeLists.txt sorts them. Each
 * list ends with a NULL path. */
extern const EmbeddedHeader embedded_runtime[];        /* every header, and all but the kernels */
extern const EmbeddedHeader embedded_kernels[];        /* the built-in ones */
extern const EmbeddedHeader embedded_vector_kernels[]; /* their parts that are built for each CPU */
extern const EmbeddedHeader embedded_overrides[];      /* src/standalone/ */
