/* Turns generated C into a shared library, with a C compiler. */
#pragma once

#include "compiler/c_compiler.h"
#include "compiler/compilation.h"
#include "compiler/jobs.h"

/* Fails, without raising, if the compiler is missing or does not make a library. */
MUST_CHECK Status build_library(Compilation *compilation, Strings units, const Target *target,
                                Bytes *out_library);

/* Writes the units, the headers that they include and the compiler's flags into a folder. */
void write_sources(Arena *arena, const char *folder, Strings units, const Target *target);
const char *unit_name(Arena *arena, int index, const char *suffix);

/* compiler_command, with the flags that all code is compiled with. */
Strings compile_command_for(Arena *arena, const Target *target, bool with_extensions);

/* The workers and the time limit, as the environment sets them. */
JobOptions job_options(Arena *arena);
