/* Pastes a custom operator's C expression into generated code. */
#pragma once

#include "codegen/kernel.h"

/* The pattern (see c_forms.h) of a P_EXPRESSION, on scalars or on vectors. */
const char *expression_pattern(Kernel *k, const Node *node, bool vectors);
