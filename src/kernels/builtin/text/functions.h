/* The functions behind kernels/builtin/text.h. Those that use the table of strings have one work
 * item. */
#pragma once

#include "kernels/builtin/operands.h"
#include "kernels/builtin/text.h"

#define KERNEL(id, name, ...)                                                                      \
    TilingFunction tile_##name;                                                                    \
    ingot_kernel run_##name;
#include "kernels/builtin/text/list.h"
#undef KERNEL

/* In the unit of ingot_tiling.cost. */
enum { STRING_COST = 1000 };

/* Checks a step with one output, whose first input has the same shape. */
const char *tile_each_string(ingot_tiling *step, int inputs, int64_t params);

static inline ingot_string text_at(const ingot_work *work, const void *strings, int64_t index) {
    return work->services->string_text(work->services, ((const int64_t *)strings)[index]);
}

/* False if memory ran out. */
static inline bool put_text(const ingot_work *work, void *strings, int64_t index, const char *text,
                            int64_t length) {
    int64_t number = work->services->string_number(work->services, text, length);
    ((int64_t *)strings)[index] = number;
    return number >= 0;
}

static inline int32_t no_memory_for_text(ingot_work *work) {
    return kernel_invalid(work, "there is not enough memory for a string");
}
