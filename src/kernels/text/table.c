#include "kernels/text/functions.h"

const char *tile_each_string(ingot_tiling *step, int inputs, int64_t params) {
    REQUIRE(step_has(step, inputs, 1, params) && step_dense(step) &&
                operands_same_shape(step->inputs, step->outputs),
            "a step on strings has the wrong operands");
    step->cost = saturating_mul(operand_elements(step->inputs), STRING_COST);
    return NULL;
}

int32_t utf8_next(ingot_string text, int64_t *position) {
    static const int32_t least_of_length[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.text + (*position)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    int32_t invalid = LAST_CODE_POINT + bytes[0];
    int more = bytes[0] >= 0xf0 ? 3 : bytes[0] >= 0xe0 ? 2 : 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || *position + more > text.length)
        return invalid;
    int32_t code = bytes[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return invalid;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < least_of_length[more] || code > LAST_CODE_POINT)
        return invalid;
    *position += more;
    return code;
}

static const Builtin kernels[] = {
    KERNEL_AT(K_STRING_CONCAT) = {"string_concat", tile_string_concat, run_string_concat},
    KERNEL_AT(K_STRING_SPLIT) = {"string_split", tile_string_split, run_string_split},
    KERNEL_AT(K_STRING_CASE) = {"string_case", tile_string_case, run_string_case},
    KERNEL_AT(K_STRING_RANK) = {"string_rank", tile_string_rank, run_string_rank},
    KERNEL_AT(K_STRING_PARSE) = {"string_parse", tile_string_parse, run_string_parse},
    KERNEL_AT(K_STRING_FORMAT) = {"string_format", tile_string_format, run_string_format},
    KERNEL_AT(K_REGEX_MATCH) = {"regex_match", tile_regex_match, run_regex_match},
    KERNEL_AT(K_COUNT_NGRAMS) = {"count_ngrams", tile_count_ngrams, run_count_ngrams},
};

const BuiltinFamily text_kernels = {kernels, COUNT(kernels)};
