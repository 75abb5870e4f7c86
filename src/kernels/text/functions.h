/* The functions behind kernels/text.h. Those that use the table of strings have one work item. */
#pragma once

#include "kernels/operands.h"
#include "kernels/text.h"

TilingFunction tile_string_concat, tile_string_split, tile_string_case, tile_string_rank,
    tile_string_parse, tile_string_format, tile_regex_match, tile_count_ngrams;
ingot_kernel run_string_concat, run_string_split, run_string_case, run_string_rank,
    run_string_parse, run_string_format, run_regex_match, run_count_ngrams;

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
