/* Elementary functions of doubles, a register at a time. They keep the promises of vector_math.h.
 * The series are Taylor's, cut where a term falls below the last place. */
#pragma once

#include "kernels/simd/vector_wide.h"

/* Adding this rounds a small double to an integer, which lands in the low bits of the sum. */
#define WIDE_ROUNDER 0x1.8p52
/* ln 2 in two parts. The first is short, so that its products with exponents are exact. */
#define LN2_HIGH 0x1.62e42fep-1
#define LN2_LOW 0x1.f473de6af278fp-30

/* A long function is compiled once, and pays for its call. */
#define OUTLINED static __attribute__((noinline, unused, const))

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2) || defined(VECTOR_NEON)
enum { FMA_ROUNDS_ONCE = true };
#else
enum { FMA_ROUNDS_ONCE = false };
#endif

INLINE hf64 h_fma(hf64 a, hf64 b, hf64 c) {
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    __asm__("vfmadd213pd %2, %1, %0" : "+v"(a) : "v"(b), "v"(c));
    return a;
#elif defined(VECTOR_NEON)
    __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    return a * b + c;
#endif
}

INLINE hf64 h_horner(hf64 x, const f64 *c, int count) {
    hf64 sum = h_splat(c[count - 1]);
    UNROLL for (int i = count - 2; i >= 0; i--) sum = h_fma(sum, x, h_splat(c[i]));
    return sum;
}
#define H_POLYNOMIAL(x, c) h_horner(x, c, sizeof(c) / sizeof(f64))

INLINE hf64 h_abs(hf64 x) {
    return (hf64)((hi64)x & INT64_MAX);
}

INLINE hf64 h_signed_as(hf64 magnitude, hf64 x) {
    return (hf64)((hi64)magnitude | ((hi64)x & INT64_MIN));
}

/* These two give NaN if either operand is. */
INLINE hf64 h_min(hf64 a, hf64 b) {
    return h_select((a < b) | (a != a), a, b);
}

INLINE hf64 h_max(hf64 a, hf64 b) {
    return h_select((a > b) | (a != a), a, b);
}

INLINE hf64 h_clamp(hf64 x, f64 low, f64 high) {
    return h_select(x < low, h_splat(low), h_select(x > high, h_splat(high), x));
}

INLINE hf64 h_sqrt(hf64 x) {
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    __asm__("vsqrtpd %1, %0" : "=v"(x) : "v"(x));
#elif defined(VECTOR_NEON)
    __asm__("fsqrt %0.2d, %1.2d" : "=w"(x) : "w"(x));
#else
    UNROLL for (int i = 0; i < HALF_LANES; i++) x[i] = __builtin_sqrt(x[i]);
#endif
    return x;
}

/* Ties go to even. */
INLINE hf64 h_round(hf64 x) {
    hf64 size = h_abs(x);
    return h_select(size < 0x1p52, h_signed_as(size + 0x1p52 - 0x1p52, x), x);
}

INLINE hf64 h_floor(hf64 x) {
    hf64 nearest = h_round(x);
    return nearest - h_select(nearest > x, h_splat(1), h_splat(0));
}

INLINE hf64 h_ceil(hf64 x) {
    return -h_floor(-x);
}

/* 2^n, for an integer from -1022 to 1023. */
INLINE hf64 h_power_of_two(hf64 n) {
    return (hf64)((hu64)(n + (WIDE_ROUNDER + 1023)) << 52);
}

/* x 2^n with one rounding, for x near 1 and an integer n from -2000 to 2000. */
INLINE hf64 h_scale(hf64 x, hf64 n) {
    hf64 half = n * 0.5 + WIDE_ROUNDER - WIDE_ROUNDER;
    return x * h_power_of_two(half) * h_power_of_two(n - half);
}

/* e^x = 2^n (1 + the result). */
INLINE hf64 h_exp_octaves(hf64 x, hf64 *out_n) {
    static const f64 c[] = {1.0 / 2,       1.0 / 6,        1.0 / 24,        1.0 / 120,
                            1.0 / 720,     1.0 / 5040,     1.0 / 40320,     1.0 / 362880,
                            1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    hf64 n = h_fma(x, h_splat(0x1.71547652b82fep0), h_splat(WIDE_ROUNDER)) - WIDE_ROUNDER;
    hf64 rest = h_fma(n, h_splat(-LN2_LOW), h_fma(n, h_splat(-LN2_HIGH), x));
    *out_n = n;
    return h_fma(rest * rest, H_POLYNOMIAL(rest, c), rest);
}

OUTLINED hf64 h_exp(hf64 x) {
    /* Lanes that vanish never underflow, which would be slow. */
    hi64 vanishes = (hi64)(x < -746.0);
    hf64 n, near = h_exp_octaves(h_select(vanishes, h_splat(0), h_clamp(x, -746, 710)), &n);
    return h_select(vanishes, h_splat(0), h_scale(near + 1.0, n));
}

OUTLINED hf64 h_expm1(hf64 x) {
    hf64 n, near = h_exp_octaves(h_clamp(x, -40, 710), &n);
    hf64 one = h_power_of_two(-h_clamp(n, -100, 100));
    return h_signed_as(h_abs(h_scale(near + (1.0 - one), n)), x);
}

OUTLINED hf64 h_tanh(hf64 x) {
    hf64 n, near = h_exp_octaves(h_clamp(2.0 * h_abs(x), 0, 40), &n), power = h_power_of_two(n);
    hf64 grown = h_fma(near, power, power - 1.0);
    return h_signed_as(grown / (grown + 2.0), x);
}

INLINE hf64 h_sigmoid(hf64 x) {
    hf64 small = h_exp(-h_abs(x));
    return h_select(x < 0.0, small, h_splat(1)) / (small + 1.0);
}

OUTLINED hf64 h_log(hf64 x) {
    static const f64 c[] = {2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                            2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
    /* x = mantissa 2^exponent, with a mantissa within a factor of the root of 2 from 1. */
    hi64 denormal = (hi64)(x < 0x1p-1022);
    hu64 bits = (hu64)(x * h_select(denormal, h_splat(0x1p54), h_splat(1)));
    hu64 biased = (bits + (hu64)h_splat(1) - (hu64)h_splat(0x1.6a09e667f3bcdp-1)) >> 52;
    hf64 exponent = (hf64)(biased | (hu64)h_splat(0x1p52)) -
                    h_select(denormal, h_splat(0x1p52 + 1023 + 54), h_splat(0x1p52 + 1023));
    hf64 f = (hf64)(bits - ((biased - 1023) << 52)) - 1.0;
    /* ln(1 + f) = 2 atanh s, and 2 s = f - s f. */
    hf64 s = f / (f + 2.0), square = s * s;
    hf64 near = f - s * (f - square * H_POLYNOMIAL(square, c));
    hf64 y = h_fma(exponent, h_splat(LN2_HIGH), h_fma(exponent, h_splat(LN2_LOW), near));
    hf64 outside = h_select(x == 0.0, h_splat(-__builtin_inf()), h_splat(__builtin_nan("")));
    return h_select(x == __builtin_inf(), x, h_select(x > 0.0, y, outside));
}

INLINE hf64 h_log1p(hf64 x) {
    hf64 sum = x + 1.0, lost = (x - (sum - 1.0)) / sum;
    return h_signed_as(h_abs(h_log(sum) + h_select(lost == lost, lost, h_splat(0))), x);
}

/* Beyond this, the C library reduces the argument. */
#define LARGE_WIDE_ANGLE (FMA_ROUNDS_ONCE ? 0x1p40 : 0x1p20)

OUTLINED hf64 h_sine_or_cosine(hf64 x, int cosine) {
    static const f64 c[] = {-1.0 / 6,
                            1.0 / 120,
                            -1.0 / 5040,
                            1.0 / 362880,
                            -1.0 / 39916800,
                            1.0 / 6227020800,
                            -1.0 / 1307674368000,
                            1.0 / 355687428096000,
                            -1.0 / 121645100408832000.0,
                            1.0 / 51090942171709440000.0};
    hf64 rounded = x * 0x1.45f306dc9c883p-2 + 0.5 * cosine + WIDE_ROUNDER;
    hf64 turns = rounded - WIDE_ROUNDER - 0.5 * cosine;
    /* Pi in parts, whose products are exact but for the last. */
    hf64 rest = x - turns * 0x1.921fb544p1 - turns * 0x1.0b4611a6p-33 - turns * 0x1.3198a2ep-68 -
                turns * 0x1.b839a252049c1p-103;
    if (FMA_ROUNDS_ONCE) { /* then the parts may be long */
        rest = h_fma(turns, h_splat(-0x1.921fb54442d18p1), x);
        rest = h_fma(turns, h_splat(-0x1.1a62633145c07p-53), rest);
        rest = h_fma(turns, h_splat(0x1.f1976b7ed8fbcp-109), rest);
    }
    hf64 square = rest * rest, size = h_abs(h_fma(square * rest, H_POLYNOMIAL(square, c), rest));
    hf64 y = h_signed_as(h_clamp(size, 0, 1), (hf64)((hu64)rest ^ (hu64)rounded << 63));
    if (v_any((vi32)(h_abs(x) > LARGE_WIDE_ANGLE)))
        for (int i = 0; i < HALF_LANES; i++)
            if (__builtin_fabs(x[i]) > LARGE_WIDE_ANGLE)
                y[i] = cosine ? __builtin_cos(x[i]) : __builtin_sin(x[i]);
    return y;
}

#define h_sin(x) h_sine_or_cosine(x, 0)
#define h_cos(x) h_sine_or_cosine(x, 1)

/* A quotient below 2^52 is right or one too large, and one fused step then gives the exact rest. */
OUTLINED hf64 h_rem(hf64 x, hf64 y) {
    hf64 size = h_abs(x), divisor = h_abs(y), quotient = h_floor(size / divisor);
    if (!FMA_ROUNDS_ONCE || v_any(~(vi32)((quotient < 0x1p52) & (divisor < __builtin_inf())))) {
        for (int i = 0; i < HALF_LANES; i++)
            x[i] = __builtin_fmod(x[i], y[i]);
        return x;
    }
    hf64 rest = h_fma(-quotient, divisor, size);
    return h_signed_as(h_abs(h_select(rest < 0.0, rest + divisor, rest)), x);
}
