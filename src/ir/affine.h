/* Tensors of indices that count along their axes. */
#pragma once

#include "ir/graph.h"

/* The elements first + slopes[0] * i + slopes[1] * j + ..., of which `last` is the largest. */
typedef struct {
    Dim first, last, slopes[MAX_RANK];
} AffineForm;
/* Whether an int64 tensor has that form, with nothing in it negative. */
bool affine_form(const Value *value, AffineForm *out);
