/* A cast goes through a batch of doubles or of 64-bit integers, which hold any source exactly. So
 * each type needs one reader and one writer, and not a loop for every other type. */
#include "tensor/cast.h"

#include "tensor/small_float.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum { BATCH = 256 };

/* Sets out[i] to `value`, an expression of element `x`. */
#define READ_EACH(Type, value)                                                                     \
    for (int64_t i = 0; i < count; i++) {                                                          \
        Type x;                                                                                    \
        memcpy(&x, (const char *)from.data + i * from.step, sizeof x);                             \
        out[i] = value;                                                                            \
    }

/* Sets element i to `value`, an expression of in[i]. */
#define WRITE_EACH(Type, value)                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                          \
        Type x = (Type)(value);                                                                    \
        memcpy((char *)to.data + i * to.step, &x, sizeof x);                                       \
    }

static void read_floats(Elements from, int64_t count, double *out) {
    switch (dtype_size(from.dtype)) {
    case 8: READ_EACH(double, x) break;
    case 4: READ_EACH(float, x) break;
    case 2: READ_EACH(uint16_t, small_float_decode(from.dtype, x)) break;
    default: READ_EACH(uint8_t, small_float_decode(from.dtype, x))
    }
}

static void write_floats(Elements to, int64_t count, const double *in, unsigned flags) {
    switch (dtype_size(to.dtype)) {
    case 8: WRITE_EACH(double, in[i]) break;
    case 4: WRITE_EACH(float, in[i]) break;
    case 2: WRITE_EACH(uint16_t, small_float_encode(to.dtype, in[i], flags)) break;
    default: WRITE_EACH(uint8_t, small_float_encode(to.dtype, in[i], flags))
    }
}

/* Signed values come out in two's complement. */
static void read_integers(Elements from, int64_t count, uint64_t *out) {
    uint64_t mask = UINT64_MAX >> (64 - dtype_bits(from.dtype));
    uint64_t sign = dtype_kind(from.dtype) == KIND_SIGNED ? mask / 2 + 1 : 0;
    switch (from.dtype == INGOT_BOOL ? 0 : dtype_size(from.dtype)) {
    case 8: READ_EACH(uint64_t, x) break;
    case 4: READ_EACH(uint32_t, (x ^ sign) - sign) break;
    case 2: READ_EACH(uint16_t, (x ^ sign) - sign) break;
    case 1: READ_EACH(uint8_t, ((x & mask) ^ sign) - sign) break;
    default: READ_EACH(uint8_t, x != 0)
    }
}

static void write_integers(Elements to, int64_t count, const uint64_t *in) {
    uint64_t mask = UINT64_MAX >> (64 - dtype_bits(to.dtype));
    switch (to.dtype == INGOT_BOOL ? 0 : dtype_size(to.dtype)) {
    case 8: WRITE_EACH(uint64_t, in[i]) break;
    case 4: WRITE_EACH(uint32_t, in[i]) break;
    case 2: WRITE_EACH(uint16_t, in[i]) break;
    case 1: WRITE_EACH(uint8_t, in[i] & mask) break;
    default: WRITE_EACH(uint8_t, in[i] != 0)
    }
}

static void floats_to_integers(const double *in, int64_t count, DType to, uint64_t *out) {
    if (to == INGOT_BOOL) {
        for (int64_t i = 0; i < count; i++)
            out[i] = in[i] != 0;
        return;
    }
    bool is_signed = dtype_kind(to) == KIND_SIGNED;
    uint64_t highest = UINT64_MAX >> (64 - dtype_bits(to) + is_signed);
    int64_t lowest = is_signed ? -(int64_t)highest - 1 : 0;
    if (dtype_bits(to) < 8) {
        for (int64_t i = 0; i < count; i++) {
            bool fits = in[i] > (double)lowest - 1 && in[i] < (double)highest + 1;
            out[i] = fits ? (uint64_t)(int64_t)in[i] : 0;
        }
        return;
    }
    for (int64_t i = 0; i < count; i++)
        out[i] = in[i] >= (double)highest ? highest
                 : in[i] >= 0x1p63        ? (uint64_t)in[i]
                 : in[i] > (double)lowest ? (uint64_t)(int64_t)in[i]
                 : isnan(in[i])           ? 0
                                          : (uint64_t)lowest;
}

/* Keeps the bits that a double has no room for as one sticky bit, so that rounding the result to a
 * narrower float is the same as rounding the integer itself. */
static double sticky_double(uint64_t magnitude) {
    uint64_t excess = UINT64_MAX >> DBL_MANT_DIG;
    if (magnitude >> DBL_MANT_DIG && magnitude & excess)
        magnitude = (magnitude & ~excess) | (excess + 1);
    return (double)magnitude;
}

static void integers_to_floats(const uint64_t *in, int64_t count, DType from, DType to,
                               double *out) {
    bool is_signed = dtype_kind(from) == KIND_SIGNED;
    if (dtype_bits(from) < 64) {
        for (int64_t i = 0; i < count; i++)
            out[i] = (double)(int64_t)in[i];
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        bool negative = is_signed && (int64_t)in[i] < 0;
        uint64_t magnitude = negative ? -in[i] : in[i];
        double value = to == INGOT_DOUBLE ? (double)magnitude : sticky_double(magnitude);
        out[i] = negative ? -value : value;
    }
}

static Elements advanced(Elements elements, int64_t count) {
    elements.data = (char *)elements.data + count * elements.step;
    return elements;
}

static void cast_real(Elements from, Elements to, int64_t count, unsigned flags) {
    bool from_float = dtype_kind(from.dtype) == KIND_FLOAT;
    bool to_float = dtype_kind(to.dtype) == KIND_FLOAT;
    double floats[BATCH];
    uint64_t integers[BATCH];
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t n = smaller(BATCH, count - done);
        if (from_float) {
            read_floats(advanced(from, done), n, floats);
            if (!to_float)
                floats_to_integers(floats, n, to.dtype, integers);
        } else {
            read_integers(advanced(from, done), n, integers);
            if (to_float)
                integers_to_floats(integers, n, from.dtype, to.dtype, floats);
        }
        if (to_float)
            write_floats(advanced(to, done), n, floats, flags);
        else
            write_integers(advanced(to, done), n, integers);
    }
}

static Elements real_parts(Elements elements) {
    if (dtype_kind(elements.dtype) == KIND_COMPLEX)
        elements.dtype = elements.dtype == INGOT_COMPLEX128  ? INGOT_DOUBLE
                         : elements.dtype == INGOT_COMPLEX64 ? INGOT_FLOAT
                                                             : INGOT_FLOAT16;
    return elements;
}

static Elements imaginary_parts(Elements elements) {
    static const double zero = 0;
    if (dtype_kind(elements.dtype) != KIND_COMPLEX)
        return (Elements){INGOT_DOUBLE, (void *)&zero, 0};
    Elements parts = real_parts(elements);
    parts.data = (char *)parts.data + dtype_size(parts.dtype);
    return parts;
}

void cast_elements(Elements from, Elements to, int64_t count, unsigned flags) {
    assert(dtype_is_numeric(from.dtype) && dtype_is_numeric(to.dtype));
    cast_real(real_parts(from), real_parts(to), count, flags);
    if (dtype_kind(to.dtype) == KIND_COMPLEX && count > 0)
        cast_real(imaginary_parts(from), imaginary_parts(to), count, flags);
}

static void cast_one(DType from, const void *source, DType to, void *target) {
    /* Inside a graph a string is its number. */
    cast_elements((Elements){from == INGOT_STRING ? INGOT_INT64 : from, (void *)source},
                  (Elements){to == INGOT_STRING ? INGOT_INT64 : to, target}, 1, CAST_SATURATE);
}

double dtype_read_double(DType dtype, const void *element) {
    double value;
    cast_one(dtype, element, INGOT_DOUBLE, &value);
    return value;
}

int64_t dtype_read_int(DType dtype, const void *element) {
    int64_t value;
    cast_one(dtype, element, INGOT_INT64, &value);
    return value;
}

void dtype_write_double(DType dtype, void *element, double value) {
    cast_one(INGOT_DOUBLE, &value, dtype, element);
}

void dtype_write_int(DType dtype, void *element, int64_t value) {
    cast_one(INGOT_INT64, &value, dtype, element);
}
