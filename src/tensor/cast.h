/* Casts among all numeric types, with one rounding. */
#pragma once

#include "tensor/dtype.h"

/* A float becomes an integer by truncating and saturating, with 0 for NaN. An integer narrower than
 * a byte gets 0 for any float outside its range, as in ml_dtypes and so in ONNX's reference.
 * Integers wrap. A complex number gives its real part. The flags are stored in model files. */
enum {
    CAST_SATURATE = 1 << 0,   /* to an 8-bit float, overflow gives the largest finite value */
    CAST_ROUND_UP = 1 << 1,   /* to FLOAT8_E8M0 */
    CAST_ROUND_DOWN = 1 << 2, /* likewise */
};

/* Elements a fixed number of bytes apart, at any alignment. */
typedef struct {
    DType dtype;
    void *data;
    int64_t step;
} Elements;

void cast_elements(Elements from, Elements to, int64_t count, unsigned flags);
