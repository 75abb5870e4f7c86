/* Turns generated C into a shared library, with the system's C compiler. */
#pragma once

#include "compiler/compilation.h"
#include "compiler/jobs.h"
#include "target/target.h"

/* Adds all that decides which compiler a target gets, and what that compiler is. */
void toolchain_identify(Arena *arena, const Target *target, Sha256 *hash);

/* Fails, without raising, if the compiler is missing or does not make a library. */
MUST_CHECK Status build_library(Compilation *compilation, Strings units, const Target *target,
                                Bytes *out_library);

/* Writes the units, the headers that they include and the compiler's flags into a folder. */
void write_sources(Arena *arena, const char *folder, Strings units, const Target *target);
const char *unit_name(Arena *arena, int index, const char *suffix);

/* The beginnings of commands. They raise if the program is missing. */
Strings compiler_command(Arena *arena, const Target *target);
/* Without the target's extensions, the code runs on every CPU of the target's machine. */
Strings compile_command_for(Arena *arena, const Target *target, bool with_extensions);
/* A program of binutils, unless the environment variable names another. */
Strings tool_command(Arena *arena, const Target *target, const char *tool, const char *variable);
/* `words` ends in NULL. */
void push_words(Arena *arena, Strings *list, const char *const *words);

/* The workers and the time limit, as the environment sets them. */
JobOptions job_options(Arena *arena);
