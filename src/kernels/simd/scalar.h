/* The meaning of each scalar operation, shared by built-in kernels and generated code.
 * kernels/builtin/scalar_ops.h states the rules. No argument leads to undefined behaviour. */
#pragma once

#include "kernels/simd/types.h"

/* clang-format off */
#define SCALAR_1(name, T, value) static inline T name##_##T(T a) { return (T)(value); }
#define SCALAR_2(name, T, value) static inline T name##_##T(T a, T b) { return (T)(value); }
#define SCALAR_TEST(name, T, value) static inline b8 name##_##T(T a, T b) { return value; }

#define SCALAR_ORDER(T)                                                                            \
    SCALAR_TEST(equal, T, a == b)                                                                  \
    SCALAR_TEST(less, T, a < b)                                                                    \
    SCALAR_TEST(less_equal, T, a <= b)

#define SCALAR_BITS(T)                                                                             \
    SCALAR_2(min, T, a < b ? a : b)                                                                \
    SCALAR_2(max, T, a > b ? a : b)                                                                \
    SCALAR_2(and, T, a & b)                                                                        \
    SCALAR_2(or, T, a | b)                                                                         \
    SCALAR_2(xor, T, a ^ b)

/* `f` is libm's suffix for the type. */
#define SCALAR_LIBM(name, T, f) SCALAR_1(name, T, __builtin_##name##f(a))
#define SCALAR_FLOAT(T, f)                                                                         \
    SCALAR_ORDER(T)                                                                                \
    SCALAR_2(add, T, a + b)                                                                        \
    SCALAR_2(sub, T, a - b)                                                                        \
    SCALAR_2(mul, T, a * b)                                                                        \
    SCALAR_2(div, T, a / b)                                                                        \
    SCALAR_2(rem, T, __builtin_fmod##f(a, b))                                                      \
    SCALAR_2(pow, T, __builtin_pow##f(a, b))                                                       \
    SCALAR_2(min, T, a != a ? a : a < b ? a : b)                                                   \
    SCALAR_2(max, T, a != a ? a : a > b ? a : b)                                                   \
    SCALAR_1(neg, T, -a)                                                                           \
    SCALAR_1(abs, T, __builtin_fabs##f(a))                                                         \
    SCALAR_1(round, T, __builtin_rint##f(a))                                                       \
    SCALAR_1(sigmoid, T, 1 / (1 + __builtin_exp##f(-a)))                                           \
    SCALAR_LIBM(floor, T, f) SCALAR_LIBM(ceil, T, f)  SCALAR_LIBM(sqrt, T, f)                      \
    SCALAR_LIBM(exp, T, f)   SCALAR_LIBM(expm1, T, f) SCALAR_LIBM(erf, T, f)                       \
    SCALAR_LIBM(log, T, f)   SCALAR_LIBM(log1p, T, f)                                              \
    SCALAR_LIBM(sin, T, f)   SCALAR_LIBM(cos, T, f)   SCALAR_LIBM(tan, T, f)                       \
    SCALAR_LIBM(asin, T, f)  SCALAR_LIBM(acos, T, f)  SCALAR_LIBM(atan, T, f)                      \
    SCALAR_LIBM(sinh, T, f)  SCALAR_LIBM(cosh, T, f)  SCALAR_LIBM(tanh, T, f)                      \
    SCALAR_LIBM(asinh, T, f) SCALAR_LIBM(acosh, T, f) SCALAR_LIBM(atanh, T, f)                     \
    static inline T mod_##T(T a, T b) {                                                            \
        T r = rem_##T(a, b);                                                                       \
        return r == 0 ? __builtin_copysign##f(0, b) : (r < 0) != (b < 0) ? r + b : r;              \
    }

/* `U` is an unsigned type that holds T and is not promoted to int, so arithmetic in it wraps. */
#define SCALAR_INTEGER(T, U, lowest, highest)                                                      \
    SCALAR_ORDER(T)                                                                                \
    SCALAR_BITS(T)                                                                                 \
    SCALAR_2(add, T, (U)a + (U)b)                                                                  \
    SCALAR_2(sub, T, (U)a - (U)b)                                                                  \
    SCALAR_2(mul, T, (U)a * (U)b)                                                                  \
    SCALAR_1(neg, T, -(U)a)                                                                        \
    SCALAR_1(not, T, ~a)                                                                           \
    SCALAR_2(shift_left, T, (U)b < 8 * sizeof(T) ? (U)a << b : 0)                                  \
    static inline T power_##T(T a, U b) {                                                          \
        U result = 1;                                                                              \
        for (U square = (U)a; b; b >>= 1, square *= square)                                        \
            result *= b & 1 ? square : 1;                                                          \
        return (T)result;                                                                          \
    }                                                                                              \
    SCALAR_TRUNCATE(T, f32, lowest, highest)                                                       \
    SCALAR_TRUNCATE(T, f64, lowest, highest)

#define SCALAR_TRUNCATE(T, F, lowest, highest)                                                     \
    static inline T T##_from_##F(F a) {                                                            \
        return a >= (F)highest ? highest : a > (F)lowest ? (T)a : a == a ? lowest : 0;             \
    }

/* Doubles divide sooner than wide integers do, and near enough to truncate. `b` is not 0 or -1. */
static inline i64 quotient_of(i64 a, i64 b) {
    const bool exact = (u64)a + (UINT64_C(1) << 52) < UINT64_C(1) << 53;
    return exact && !__builtin_constant_p(b) ? (i64)((f64)a / (f64)b) : a / b;
}

#define SCALAR_SIGNED(T, U, lowest, highest)                                                       \
    SCALAR_INTEGER(T, U, lowest, highest)                                                          \
    SCALAR_1(abs, T, a < 0 ? neg_##T(a) : a)                                                       \
    SCALAR_2(div, T, b == 0 ? 0 : b == -1 ? neg_##T(a) : quotient_of(a, b))                        \
    SCALAR_2(rem, T, b == 0 || b == -1 ? 0 : a - quotient_of(a, b) * b)                            \
    SCALAR_2(pow, T, b >= 0 || a == 1 || a == -1 ? power_##T(a, (U)b) : 0)                         \
    SCALAR_2(shift_right, T, (U)b < 8 * sizeof(T) ? a >> b : -(a < 0))                             \
    static inline T mod_##T(T a, T b) {                                                            \
        T r = rem_##T(a, b);                                                                       \
        return r != 0 && (r < 0) != (b < 0) ? (T)(r + b) : r;                                      \
    }

#define SCALAR_UNSIGNED(T, U, highest)                                                             \
    SCALAR_INTEGER(T, U, 0, highest)                                                               \
    SCALAR_1(abs, T, a)                                                                            \
    SCALAR_2(div, T, b == 0 ? 0 : a / b)                                                           \
    SCALAR_2(rem, T, b == 0 ? 0 : a % b)                                                           \
    SCALAR_2(mod, T, rem_##T(a, b))                                                                \
    SCALAR_2(pow, T, power_##T(a, b))                                                              \
    SCALAR_2(shift_right, T, b < 8 * sizeof(T) ? a >> b : 0)

SCALAR_FLOAT(f32, f)
SCALAR_FLOAT(f64, )
SCALAR_SIGNED(i8, u32, INT8_MIN, INT8_MAX)
SCALAR_SIGNED(i16, u32, INT16_MIN, INT16_MAX)
SCALAR_SIGNED(i32, u32, INT32_MIN, INT32_MAX)
SCALAR_SIGNED(i64, u64, INT64_MIN, INT64_MAX)
SCALAR_UNSIGNED(u8, u32, UINT8_MAX)
SCALAR_UNSIGNED(u16, u32, UINT16_MAX)
SCALAR_UNSIGNED(u32, u32, UINT32_MAX)
SCALAR_UNSIGNED(u64, u64, UINT64_MAX)
SCALAR_BITS(b8)
SCALAR_TEST(equal, b8, a == b)
SCALAR_1(not, b8, !a)

static inline u32 bits_of_f32(f32 a) { return (union { f32 value; u32 bits; }){.value = a}.bits; }
static inline f32 f32_of_bits(u32 a) { return (union { f32 value; u32 bits; }){.bits = a}.value; }
/* clang-format on */

static inline f32 f32_from_bf16(bf16 a) {
    return f32_of_bits((u32)a << 16);
}

static inline bf16 bf16_from_f32(f32 a) {
    u32 bits = bits_of_f32(a);
    u32 rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (bf16)((a == a ? rounded : bits | 0x400000) >> 16);
}

/* These two avoid subnormal float32 values, so they hold when the caller flushes those to zero. */
static inline f32 f32_from_f16(f16 a) {
    u32 magnitude = a & 0x7FFFu;
    u32 normal = (magnitude << 13) + ((magnitude >= 0x7C00 ? 255u - 31 : 127u - 15) << 23);
    u32 subnormal = bits_of_f32((f32)(i32)magnitude * 0x1p-24f);
    return f32_of_bits((a & 0x8000u) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

static inline f16 f16_from_f32(f32 a) {
    u32 magnitude = bits_of_f32(a) & 0x7FFFFFFF;
    u32 normal = (magnitude - ((127u - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    /* The last place of 0.5 is that of a subnormal half, so the addition does the rounding. */
    u32 subnormal = bits_of_f32(f32_of_bits(magnitude) + 0.5f) - bits_of_f32(0.5f);
    u32 code = magnitude < bits_of_f32(0x1p-14f)  ? subnormal
               : magnitude < bits_of_f32(0x1p16f) ? normal
               : a == a                           ? 0x7C00
                                                  : 0x7E00;
    return (f16)((bits_of_f32(a) >> 16 & 0x8000) | code);
}

/* The bits that float32 has no room for become one sticky bit, so that only the last step rounds.
 */
static inline f16 f16_from_f64(f64 a) {
    union {
        f64 value;
        u64 bits;
    } x = {a};
    x.bits = (x.bits | ((x.bits & F32_EXCESS_BITS) + F32_EXCESS_BITS)) & ~F32_EXCESS_BITS;
    return f16_from_f32((f32)x.value);
}
