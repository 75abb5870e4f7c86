/* Numbers to text and back, with a point for decimals whatever the program's locale. */
#include "kernels/builtin/text/functions.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NUMBER = 1100 }; /* holds every digit of any float64 */

static bool is_wide_number(DType dtype) {
    return dtype == INGOT_DOUBLE || dtype == INGOT_INT64 || dtype == INGOT_UINT64;
}

typedef int32_t Conversion(const BuiltinArgs *args, ingot_work *work, int64_t index);

static int32_t convert_all(const BuiltinArgs *args, ingot_work *work, Conversion *convert) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return no_memory_for_text(work);
    locale_t previous = uselocale(plain);
    int32_t result = INGOT_KERNEL_OK;
    for (int64_t i = 0, n = operand_elements(args->tiling->outputs); i < n && !result; i++)
        result = convert(args, work, i);
    uselocale(previous);
    freelocale(plain);
    return result;
}

const char *tile_string_parse(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 1, 0);
    REQUIRE(!problem, problem);
    REQUIRE(step->inputs->dtype == INGOT_STRING && is_wide_number(step->outputs->dtype),
            "strings are read as 64-bit numbers");
    return NULL;
}

static bool read_to_end(const char *digits, const char *end) {
    return end != digits && end[strspn(end, " \t\r\n")] == '\0';
}

static int32_t parse_one(const BuiltinArgs *args, ingot_work *work, int64_t index) {
    static const char not_a_number[] = "a string that is cast to a number does not hold one";
    ingot_string text = text_at(work, args->data[0], index);
    DType dtype = args->tiling->outputs->dtype;
    int64_t *result = (int64_t *)args->data[1] + index;
    char digits[LONGEST_NUMBER + 1], *end;
    if (text.length == 0 || text.length > LONGEST_NUMBER)
        return kernel_invalid(work, not_a_number);
    memcpy(digits, text.text, (size_t)text.length);
    digits[text.length] = '\0';
    if (dtype != INGOT_DOUBLE) {
        errno = 0;
        *result =
            dtype == INGOT_INT64 ? strtoll(digits, &end, 10) : (int64_t)strtoull(digits, &end, 10);
        if (read_to_end(digits, end))
            return errno ? kernel_invalid(work,
                                          "a string holds an integer that needs more than 64 bits")
                         : INGOT_KERNEL_OK;
    }
    dtype_write_double(dtype, result, strtod(digits, &end));
    return read_to_end(digits, end) ? INGOT_KERNEL_OK : kernel_invalid(work, not_a_number);
}

int32_t run_string_parse(const void *block, ingot_work *work) {
    return convert_all(block, work, parse_one);
}

const char *tile_string_format(ingot_tiling *step) {
    const char *problem = tile_each_string(step, 1, 0);
    REQUIRE(!problem, problem);
    REQUIRE((is_wide_number(step->inputs->dtype) || step->inputs->dtype == INGOT_FLOAT) &&
                step->outputs->dtype == INGOT_STRING,
            "only float32 and 64-bit numbers are written as strings");
    return NULL;
}

/* A float32 gets the eight digits of ONNX's own example, and a float64 enough to read it back. */
static int format_real(char *text, size_t size, double value, bool wide) {
    if (!isfinite(value))
        return snprintf(text, size, "%s", isnan(value) ? "NaN" : value > 0 ? "INF" : "-INF");
    for (int digits = wide ? 15 : 8;; digits++) {
        int length = snprintf(text, size, "%.*g", digits, value);
        if (!wide || digits == 17 || strtod(text, NULL) == value)
            return length;
    }
}

/* Several times as fast as snprintf. */
static int format_integer(char *text, uint64_t bits, bool is_signed) {
    bool negative = is_signed && (int64_t)bits < 0;
    uint64_t magnitude = negative ? -bits : bits;
    int length = negative + 1;
    for (uint64_t rest = magnitude; rest >= 10; rest /= 10)
        length++;
    text[0] = '-';
    for (int i = length - 1; i >= negative; i--, magnitude /= 10)
        text[i] = (char)('0' + magnitude % 10);
    return length;
}

static int32_t format_one(const BuiltinArgs *args, ingot_work *work, int64_t index) {
    DType dtype = args->tiling->inputs->dtype;
    const void *element = (const char *)args->data[0] + index * dtype_size(dtype);
    char text[32];
    int length = dtype_is_integer(dtype)
                     ? format_integer(text, *(const uint64_t *)element, dtype == INGOT_INT64)
                     : format_real(text, sizeof text, dtype_read_double(dtype, element),
                                   dtype == INGOT_DOUBLE);
    return put_text(work, args->data[1], index, text, length) ? INGOT_KERNEL_OK
                                                              : no_memory_for_text(work);
}

int32_t run_string_format(const void *block, ingot_work *work) {
    return convert_all(block, work, format_one);
}
