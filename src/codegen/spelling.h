/* How operations are written in C, on scalars and on vectors.
 *
 * In a vectorised loop a float32 value is a vf32. A bool is a vi32 mask, and any other type that
 * fits is widened to a vi32. The remaining types are arrays with an element per lane. */
#pragma once

#include "planner/nest.h"

/* "vf32" or "vi32", or NULL for a type that is held in an array. */
const char *vector_type(DType dtype);

/* Patterns for an E_PRIMITIVE, in which $0, $1... stand for its operands. */
const char *scalar_pattern(Arena *arena, const Expr *expr);
/* NULL if it has to be computed lane by lane. */
const char *vector_pattern(const Expr *expr);
const char *fill_pattern(Arena *arena, const char *pattern, const char *const *operands);

const char *spell_literal(Arena *arena, DType dtype, uint64_t bits);
/* The value that a reduction starts from. */
const char *spell_identity(Arena *arena, ScalarOp op, DType dtype);
