/* Decides which custom operators' expressions can be pasted into generated code. */
#pragma once

#include "base/map.h"
#include "compiler/compilation.h"

/* An expression that does not compile with math.h alone, as when it uses something from its own
 * file, becomes a call of its operator, with a warning. `verdicts` remembers those that were tried.
 */
void settle_expressions(Compilation *compilation, const Graph *graph, const Target *target,
                        Map *verdicts);
