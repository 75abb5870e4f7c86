/* Short names for the element types, which are also the suffixes of their functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef float f32;
typedef double f64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef uint8_t b8;    /* 0 or 1 */
typedef uint16_t f16;  /* bits */
typedef uint16_t bf16; /* bits */

/* Those of a float64's mantissa that a float32 lacks. */
#define F32_EXCESS_BITS ((UINT64_C(1) << 29) - 1)
