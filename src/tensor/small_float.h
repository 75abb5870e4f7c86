/* The codes of floats of 16 bits or fewer. */
#pragma once

#include "tensor/dtype.h"

/* Bits above the type's width are ignored. */
double small_float_decode(DType dtype, unsigned code);
/* `flags` are those of tensor/cast.h. */
unsigned small_float_encode(DType dtype, double value, unsigned flags);
