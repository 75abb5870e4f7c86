/* What `ingot convert` and ingot.convert do: unpack, cast, change the format, and pack. */
#pragma once

#include "tensor/layout.h"

/* As the user gave them. Zero or NULL stands for not given. */
typedef struct {
    const char *from_format, *to_format; /* default: ND */
    const char *from_dtype;              /* of an input that holds bare codes */
    const char *to_dtype;
    const Extents *shape; /* in the plain format; needed when the input's own does not tell it */
    int64_t c0;
    bool unpack, pack; /* the input, or the result, is bytes of densely packed elements */
} Conversion;

/* The result lives in the arena or is the input. Raises INGOT_ERROR_ARGUMENT. */
ingot_tensor convert_tensor(Arena *arena, ingot_tensor input, const Conversion *conversion);
