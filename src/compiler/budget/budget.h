/* --max-error: gives each layer the quickest format that keeps the outputs' error within bounds. */
#pragma once

#include "compiler/compilation.h"

/* Raises unless the options of a budget are complete, and go with the others. */
void check_budget_options(Arena *arena, const CompileOptions *options);

/* Takes modules whose pass "precision" has run, and reports what it chose. */
Modules meet_budget(Compilation *compilation, Modules modules);
