#include "cli/verify/compare.h"

#include "cli/feeds.h"
#include "cli/output.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const void *element_at(const ingot_tensor *tensor, DType dtype, int64_t index) {
    return (const uint8_t *)tensor->data + index * dtype_size(dtype);
}

double number_at(const ingot_tensor *tensor, int64_t index) {
    DType dtype = tensor->dtype == INGOT_COMPLEX64    ? INGOT_FLOAT
                  : tensor->dtype == INGOT_COMPLEX128 ? INGOT_DOUBLE
                                                      : tensor->dtype;
    if (dtype == INGOT_FLOAT)
        return ((const float *)tensor->data)[index];
    return dtype_read_double(dtype, element_at(tensor, dtype, index));
}

static bool is_inexact(const ingot_tensor *tensor) {
    return dtype_kind(tensor->dtype) == KIND_FLOAT || dtype_kind(tensor->dtype) == KIND_COMPLEX;
}

static int64_t number_count(const ingot_tensor *tensor) {
    return element_count(tensor) * (dtype_kind(tensor->dtype) == KIND_COMPLEX ? 2 : 1);
}

static bool is_same_number(double a, double b) {
    return a == b || (isnan(a) && isnan(b));
}

/* For integers, booleans and strings. */
static bool is_equal(const ingot_tensor *a, const ingot_tensor *b, int64_t index) {
    if (a->dtype != INGOT_STRING)
        return dtype_read_int(a->dtype, element_at(a, a->dtype, index)) ==
               dtype_read_int(b->dtype, element_at(b, b->dtype, index));
    ingot_string x = ((const ingot_string *)a->data)[index],
                 y = ((const ingot_string *)b->data)[index];
    return x.length == y.length && (!x.length || !memcmp(x.text, y.text, (size_t)x.length));
}

/* NULL if their elements can be compared. */
static const char *find_misfit(Arena *arena, const ingot_tensor *got, const ingot_tensor *wanted) {
    bool fits = got->rank == wanted->rank && is_inexact(got) == is_inexact(wanted) &&
                number_count(got) == number_count(wanted) &&
                (got->dtype == INGOT_STRING) == (wanted->dtype == INGOT_STRING);
    for (int axis = 0; fits && axis < got->rank; axis++)
        fits = got->shape[axis] == wanted->shape[axis];
    return fits ? NULL
                : arena_printf(arena, "it is %s instead of %s", tensor_text(arena, got),
                               tensor_text(arena, wanted));
}

static double largest_finite(const ingot_tensor *tensor) {
    double largest = 0;
    for (int64_t i = 0, count = number_count(tensor); i < count; i++) {
        double size = fabs(number_at(tensor, i));
        if (size > largest && isfinite(size))
            largest = size;
    }
    return largest;
}

static bool is_close(double a, double b, double relative, double absolute) {
    return isfinite(b) ? fabs(a - b) <= relative * fabs(b) + absolute : is_same_number(a, b);
}

const char *find_difference(Arena *arena, const ingot_tensor *got, const ingot_tensor *wanted,
                            Tolerance tolerance) {
    const char *misfit = find_misfit(arena, got, wanted);
    if (misfit)
        return misfit;
    bool inexact = is_inexact(got);
    double absolute = inexact ? tolerance.absolute * largest_finite(wanted) : 0;
    int64_t count = number_count(got), wrong = 0, first = 0;
    for (int64_t i = 0; i < count; i++) {
        bool agrees = inexact ? is_close(number_at(got, i), number_at(wanted, i),
                                         tolerance.relative, absolute)
                              : is_equal(got, wanted, i);
        if (!agrees && !wrong++)
            first = i;
    }
    if (!wrong)
        return NULL;
    const char *how =
        arena_printf(arena, "%" PRId64 " of %" PRId64 " elements differ, first number %" PRId64,
                     wrong, count, first);
    return got->dtype == INGOT_STRING
               ? how
               : arena_printf(arena, "%s: %.9g instead of %.9g", how, number_at(got, first),
                              number_at(wanted, first));
}

static const char *describe_changes(Arena *arena, const ingot_tensor *got,
                                    const ingot_tensor *wanted) {
    int64_t count = element_count(got), changed = 0;
    for (int64_t i = 0; i < count; i++)
        changed += !is_equal(got, wanted, i);
    return changed
               ? arena_printf(arena, "%" PRId64 " of %" PRId64 " elements change", changed, count)
               : "unchanged";
}

const char *describe_error(Arena *arena, const ingot_tensor *got, const ingot_tensor *wanted) {
    const char *misfit = find_misfit(arena, got, wanted);
    if (misfit || !is_inexact(got))
        return misfit ? misfit : describe_changes(arena, got, wanted);
    double error_squares = 0, squares = 0, worst = 0;
    for (int64_t i = 0, count = number_count(got); i < count; i++) {
        double a = number_at(got, i), b = number_at(wanted, i), error = fabs(a - b);
        if (!isfinite(b) && is_same_number(a, b))
            continue;
        if (!isfinite(error))
            return arena_printf(arena, "element %" PRId64 " is %.9g instead of %.9g", i, a, b);
        error_squares += error * error, squares += b * b;
        worst = error > worst ? error : worst;
    }
    if (worst == 0)
        return "unchanged";
    return arena_printf(arena, "relative RMS error %.3g, largest error %.3g in values up to %.3g",
                        sqrt(error_squares / squares), worst, largest_finite(wanted));
}
