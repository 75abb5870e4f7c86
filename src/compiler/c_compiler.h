/* Finds the C compiler for a target: the one that the environment names, the system's, or else the
 * zig of PyPI's ziglang package. */
#pragma once

#include "compiler/sha256.h"
#include "model/plan.h"
#include "target/target.h"

/* For a host that knows where ziglang is installed. Call it before the first compilation. */
void offer_zig(const char *path);

/* Adds all that decides which compiler a target gets, and what that compiler is. */
void toolchain_identify(Arena *arena, const Target *target, Sha256 *hash);

/* The beginnings of commands. They raise if the program is missing. Without the target's
 * extensions, the code runs on every CPU of the target's machine. */
Strings compiler_command(Arena *arena, const Target *target, bool with_extensions);
/* A program of binutils, unless the environment variable names another. */
Strings tool_command(Arena *arena, const Target *target, const char *tool, const char *variable);
/* `words` ends in NULL. */
void push_words(Arena *arena, Strings *list, const char *const *words);

/* NULL if the environment variable is unset or blank. */
const char *environment_setting(const char *name);
