/* Element types: one table of names, widths and kinds. */
#pragma once

#include "base/common.h"
#include "ingot/runtime.h"

typedef ingot_dtype DType;
enum { DTYPE_ID_LIMIT = INGOT_FLOAT8_E5M2FNUZ + 1 };

typedef enum {
    KIND_OTHER,
    KIND_BOOL,
    KIND_SIGNED,
    KIND_UNSIGNED,
    KIND_FLOAT,
    KIND_COMPLEX,
    KIND_STRING,
} DTypeKind;

/* As users write it: "float32", "int64", "bool", "float8_e4m3fn". */
const char *dtype_name(DType dtype);
/* In any letter case, with or without "DT_", or the id in decimal. INGOT_UNDEFINED if unknown. */
DType dtype_from_name(const char *name);
DTypeKind dtype_kind(DType dtype);
/* Bits per element when densely packed; 0 if the type has no size. */
int dtype_bits(DType dtype);
/* The bytes of `count` densely packed elements; a string counts as its ingot_string.
 * -1 for a negative count, a type without a size, or overflow. */
int64_t dtype_packed_bytes(DType dtype, int64_t count);

/* Bytes per element inside a graph; 0 for a type that graphs cannot hold. There, types narrower
 * than a byte take a whole one, and a string is its 8-byte number in the table of strings. */
int dtype_size(DType dtype);

/* Whether arithmetic is defined on it: bool, the 8- to 64-bit integers, float32 and float64.
 * Other types are only moved and cast. */
bool dtype_is_arithmetic(DType dtype);
/* Signed or unsigned, of any width; bool is not one. */
bool dtype_is_integer(DType dtype);
/* Whether it is float16 or bfloat16. */
bool dtype_is_half(DType dtype);
/* Whether it is int8 or uint8. */
static inline bool dtype_is_byte(DType dtype) {
    return dtype == INGOT_INT8 || dtype == INGOT_UINT8;
}
/* Whether it can be cast: bool, and every integer, float and complex type. */
bool dtype_is_numeric(DType dtype);

/* The suffix of its functions in kernels/simd/scalar.h, which is also its typedef:
 * "f32", "f64", "f16", "bf16", "i8" to "i64", "u8" to "u64", and "b8" for bool. NULL otherwise. */
const char *dtype_suffix(DType dtype);

/* One element, for every numeric type. Writing rounds as a cast with CAST_SATURATE does. */
double dtype_read_double(DType dtype, const void *element);
int64_t dtype_read_int(DType dtype, const void *element);
void dtype_write_double(DType dtype, void *element, double value);
void dtype_write_int(DType dtype, void *element, int64_t value);
