/* Turns generated C into a shared library, with the system's C compiler. */
#pragma once

#include "compiler/compilation.h"
#include "model/target.h"

/* Adds all that decides which compiler a target gets, and what that compiler is. */
void toolchain_identify(Arena *arena, const Target *target, Sha256 *hash);

/* Fails, without raising, if the compiler is missing or does not make a library. */
MUST_CHECK Status build_library(Compilation *compilation, Strings units, const Target *target,
                                Bytes *out_library);

/* Writes the units, the headers that they include and the compiler's flags into a folder. */
void write_sources(Arena *arena, const char *folder, Strings units, const Target *target);
