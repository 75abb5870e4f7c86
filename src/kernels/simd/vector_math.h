/* Elementary functions of vectors.
 *
 * Each is within a few units in the last place everywhere, denormal results included, and treats
 * infinities, NaN and the sign of zero as C does. tools/fit_vector_math.py fits the coefficients,
 * and tests/c/test_vector_math.c holds the bounds. */
#pragma once

#include "kernels/simd/vector.h"

#ifdef VECTOR_AVX512
#include "kernels/simd/vector_math_tables.h"
#endif

#define V_INFINITY __builtin_inff()
#define V_NAN __builtin_nanf("")

typedef double vf64 __attribute__((vector_size(8 * LANES)));

/* Sets the sign of `magnitude`, which has none, to that of `x`. */
INLINE vf32 v_signed_as(vf32 magnitude, vf32 x) {
    return (vf32)((vi32)magnitude | ((vi32)x & INT32_MIN));
}

INLINE vf32 v_zero_where(vi32 mask, vf32 x) {
#if defined(VECTOR_AVX2) && !defined(__clang__)
    return __builtin_ia32_andnps256((vf32)mask, x); /* gcc would make a slower blend of it */
#else
    return (vf32)(~mask & (vi32)x);
#endif
}

INLINE vf32 v_clamp(vf32 x, float low, float high) {
    return v_max(v_splat(low), v_min(v_splat(high), x));
}

/* c[0] + c[1] x + ..., times a constant power of two. */
INLINE vf32 v_horner(vf32 x, const float *c, int count, float factor) {
    vf32 sum = v_splat(c[count - 1] * factor);
    UNROLL for (int i = count - 2; i >= 0; i--) sum = v_fma(sum, x, v_splat(c[i] * factor));
    return sum;
}
#define V_POLYNOMIAL(x, c) v_horner(x, c, sizeof(c) / sizeof(float), 1)

/* Single instructions are written as assembly where the compilers' builtins differ. */
#if defined(VECTOR_NEON)
#define V_INSTRUCTION(x, neon, avx2, avx512) __asm__(neon " %0.4s, %1.4s" : "=w"(x) : "w"(x))
#elif defined(VECTOR_AVX2)
#define V_INSTRUCTION(x, neon, avx2, avx512) __asm__(avx2 " %1, %0" : "=x"(x) : "x"(x))
#elif defined(VECTOR_AVX512)
#define V_INSTRUCTION(x, neon, avx2, avx512) __asm__(avx512 " %1, %0" : "=v"(x) : "v"(x))
#endif

INLINE vf32 v_sqrt(vf32 x) {
#if defined(V_INSTRUCTION)
    V_INSTRUCTION(x, "fsqrt", "vsqrtps", "vsqrtps");
#elif defined(VECTOR_SSE)
    __asm__("sqrtps %1, %0" : "=x"(x) : "x"(x));
#else
    UNROLL for (int i = 0; i < LANES; i++) x[i] = __builtin_sqrtf(x[i]);
#endif
    return x;
}

/* Ties go to even. */
INLINE vf32 v_round(vf32 x) {
#ifdef V_INSTRUCTION
    V_INSTRUCTION(x, "frintn", "vroundps $8,", "vrndscaleps $8,");
    return x;
#else
    vf32 size = v_abs(x);
    return v_select(size < 0x1p23f, v_signed_as(size + 0x1p23f - 0x1p23f, x), x);
#endif
}

INLINE vf32 v_floor(vf32 x) {
#ifdef V_INSTRUCTION
    V_INSTRUCTION(x, "frintm", "vroundps $9,", "vrndscaleps $9,");
    return x;
#else
    vf32 nearest = v_round(x);
    return nearest - v_select(nearest > x, v_splat(1), v_splat(0));
#endif
}

INLINE vf32 v_ceil(vf32 x) {
#ifdef V_INSTRUCTION
    V_INSTRUCTION(x, "frintp", "vroundps $10,", "vrndscaleps $10,");
    return x;
#else
    return -v_floor(-x);
#endif
}

/* 2^n, for an integer from -126 to 127. */
INLINE vf32 v_power_of_two(vf32 n) {
    return (vf32)((vu32)(n + (ROUNDER + 127)) << 23);
}

/* x 2^n with one rounding, for x near 1 and an integer n from -200 to 200. */
INLINE vf32 v_scale(vf32 x, vf32 n) {
#ifdef VECTOR_AVX512
    return __builtin_ia32_scalefps512_mask(x, n, x, ALL_LANES, CURRENT_ROUNDING);
#else
    vu32 both = (vu32)(n + (ROUNDER + 2 * 127)), half = both >> 1;
    return x * (vf32)(half << 23) * (vf32)((both - half) << 23);
#endif
}

/* x = n ln 2 + rest, with |rest| at most ln 2 / 2. */
typedef struct {
    vf32 n, rest;
    vf32 power; /* 2^(n + more): 0 if that exponent is -127, and infinite if it is 128 */
} Octaves;

INLINE Octaves v_octaves(vf32 x, int more) {
    const float rounder = ROUNDER + (float)(127 + more);
    vf32 rounded = v_fma(x, v_splat(1.44269504f), v_splat(rounder)), n = rounded - rounder;
    /* The first part of ln 2 is short, so its product is exact. */
    vf32 rest = v_fma(n, v_splat(-1.42860677e-6f), v_fma(n, v_splat(-0x1.62e4p-1f), x));
    return (Octaves){n, rest, (vf32)((vu32)rounded << 23)};
}

/* e^x times a constant power of two. */
INLINE vf32 v_exp_near_zero(vf32 x, float factor) {
    static const float c[] = {1.0f,        0.9999997f,   0.49999148f,
                              0.16667649f, 0.041898157f, 0.00828962f};
    return v_horner(x, c, 6, factor);
}

#ifdef VECTOR_AVX512
INLINE vf32 v_look_up(const float table[32], vi32 index) {
#ifdef __clang__
    return __builtin_ia32_vpermi2varps512(v_load(table), index, v_load(table + 16));
#else
    return __builtin_shuffle(v_load(table), v_load(table + 16), index);
#endif
}

/* A bit for each lane; set for NaN too. */
INLINE uint16_t v_not_below(vf32 x, float limit) {
    enum { NOT_LESS = 5 };
    return __builtin_ia32_cmpps512_mask(x, v_splat(limit), NOT_LESS, ALL_LANES, CURRENT_ROUNDING);
}
#endif

/* e^x for x up to 100, but 0 below -104. Those lanes never underflow, which would cost a
 * hundred cycles or more on x86. */
INLINE vf32 v_exp_unclamped(vf32 x) {
#ifdef VECTOR_AVX512
    /* In steps of 1/32 of an octave, for a short chain of dependent instructions. */
    vf32 rounded = v_fma(x, v_splat(1.44269504f), v_splat(ROUNDER / 32)),
         n = rounded - ROUNDER / 32;
    vf32 rest = v_fma(n, v_splat(1.90465430e-9f), v_fma(n, v_splat(-0.693147182f), x));
    vf32 step = v_look_up(octave_steps, (vi32)rounded);
    vf32 y = v_fma(step * rest, v_fma(rest, v_splat(0.5000044f), v_splat(1.0000149f)), step);
    return __builtin_ia32_scalefps512_mask(y, n, (vf32){0}, v_not_below(x, -104), CURRENT_ROUNDING);
#else
    vi32 dead = x < -104.0f;
    Octaves o = v_octaves(v_zero_where(dead, x), 0);
    return v_zero_where(dead, v_scale(v_exp_near_zero(o.rest, 1), o.n));
#endif
}

INLINE vf32 v_exp(vf32 x) {
    return v_exp_unclamped(v_min(v_splat(89), x));
}

/* 2^x for x up to 0, but 0 past -90.5: for the terms of a softmax, whose largest is 1. What it
 * drops is far below rounding, and what it keeps does not turn denormal in later products. */
INLINE vf32 v_exp2_weight(vf32 x) {
#ifdef VECTOR_AVX512
    static const float c[] = {1.0f,         0.6931513f,   0.2401646f,
                              0.055799514f, 0.009017481f, 0.0018669525f};
    vf32 rest; /* x - floor(x); the scaling takes the floor by itself */
    __asm__("vreduceps $9, %1, %0" : "=v"(rest) : "v"(x));
    return __builtin_ia32_scalefps512_mask(V_POLYNOMIAL(rest, c), x, (vf32){0},
                                           v_not_below(x, -90.5f), CURRENT_ROUNDING);
#else
    static const float c[] = {1.0f,         0.693147f,    0.24022247f,
                              0.055507112f, 0.009671294f, 0.0013269406f};
    /* The exponent's bits are 0 at -91, and the polynomial makes up for that bias. */
    vf32 held = v_max(v_splat(-91), x), biased = held + (ROUNDER + 91);
    vf32 rest = held - (biased - (ROUNDER + 91));
    return v_horner(rest, c, 6, 0x1p36f) * (vf32)((vu32)biased << 23);
#endif
}

INLINE vf32 v_expm1(vf32 x) {
    static const float c[] = {0.49999997f, 0.16666546f, 0.041667435f, 0.008366259f, 0.0013870646f};
    Octaves o = v_octaves(v_clamp(x, -18, 89), 0);
    vf32 near = v_fma(o.rest * o.rest, V_POLYNOMIAL(o.rest, c), o.rest);
    vf32 one = v_power_of_two(-v_min(v_splat(64), o.n));
    return v_signed_as(v_abs(v_scale(near + (1.0f - one), o.n)), x);
}

/* e^x for x up to 0. Half the range of exponents needs only one factor to scale by. */
INLINE vf32 v_exp_to_one(vf32 x) {
#ifdef VECTOR_AVX512
    return v_exp_unclamped(x);
#else
    Octaves o = v_octaves(v_max(v_splat(-105.5f), x), 25); /* whose power is 0 */
    return v_exp_near_zero(o.rest, 0x1p-25f) * o.power;
#endif
}

INLINE vf32 v_sigmoid(vf32 x) {
#ifdef VECTOR_AVX512
    vf32 small = v_exp_to_one((vf32)((vi32)x | INT32_MIN));
    return v_select(x < 0.0f, small, v_splat(1)) / (small + 1.0f);
#else
    /* Both parts of 1 / (1 + e^-x) are scaled, so that the lower one overflows only where the
     * result is 0. */
    const float one = 0x1p-24f;
    Octaves o = v_octaves(v_clamp(-x, -20, 105.5f), -24);
    return one / v_fma(v_exp_near_zero(o.rest, 1), o.power, v_splat(one));
#endif
}

/* x = mantissa 2^exponent, with a mantissa from 0.75 to 1.5. Zero and infinity have an infinite
 * exponent. For NaN and below zero, one of the two is NaN. */
typedef struct {
    vf32 mantissa, exponent;
} Decomposed;

INLINE Decomposed v_decompose(vf32 x) {
#ifdef VECTOR_AVX512
    vf32 mantissa, whole, part;
    __asm__("vgetmantps $15, %1, %0" : "=v"(mantissa) : "v"(x));
    __asm__("vgetexpps %1, %0" : "=v"(whole) : "v"(x));
    __asm__("vgetexpps %1, %0" : "=v"(part) : "v"(mantissa));
    return (Decomposed){mantissa, whole - part};
#else
    /* The bits of a denormal, read as an integer, are its multiple of 2^-149. */
    vi32 denormal = x < 0x1p-126f;
    vu32 bits = (vu32)v_select(denormal, __builtin_convertvector((vi32)x, vf32), x);
    vi32 shift = (vi32)(bits - (vu32)v_splat(0.75f)) >> 23;
    vf32 exponent = __builtin_convertvector(shift - (denormal & 149), vf32);
    exponent =
        v_select(x > 0.0f, exponent, v_select(x == 0.0f, v_splat(-V_INFINITY), v_splat(V_NAN)));
    return (Decomposed){(vf32)(bits - ((vu32)shift << 23)), v_select(x == V_INFINITY, x, exponent)};
#endif
}

INLINE vf32 v_log(vf32 x) {
    static const float c[] = {-0.5000006f,  0.3333355f,  -0.24993494f, 0.19977105f,
                              -0.16822086f, 0.14983045f, -0.12070035f, 0.05417337f};
    Decomposed d = v_decompose(x);
    vf32 f = d.mantissa - 1.0f;
    return v_fma(d.exponent, v_splat(0.693147181f), v_fma(f * f, V_POLYNOMIAL(f, c), f));
}

INLINE vf32 v_log1p(vf32 x) {
    vf32 sum = x + 1.0f;
    vf32 lost = (x - (sum - 1.0f)) / sum;
    return v_signed_as(v_abs(v_log(sum) + v_zero_where(lost != lost, lost)), x);
}

#ifdef VECTOR_AVX512
/* An odd function from a table of vector_math_tables.h. This beats a 512-bit division. */
INLINE vf32 v_odd_pieces(vf32 x, const float table[][32], int degree, float per_unit) {
    vf32 size = v_min(v_splat(31 / per_unit), v_abs(x));
    vi32 piece = (vi32)v_fma(size, v_splat(per_unit), v_splat(ROUNDER));
    vf32 sum = v_look_up(table[degree], piece);
    UNROLL for (int i = degree - 1; i >= 0; i--) sum = v_fma(sum, size, v_look_up(table[i], piece));
    return v_signed_as(sum, x);
}
#else
/* x P(x^2) / Q(x^2), for an odd function that is 1 from `end` on. */
INLINE vf32 v_odd_rational(vf32 x, const float *p, const float *q, int count, float end) {
    vf32 square = v_min(v_splat(end * end), x * x);
    return v_clamp(x * v_horner(square, p, count, 1) / v_horner(square, q, count, 1), -1, 1);
}
#endif

INLINE vf32 v_tanh(vf32 x) {
#ifdef VECTOR_AVX512
    return v_odd_pieces(x, tanh_pieces, 5, TANH_PIECES_PER_UNIT);
#else
    static const float p[] = {1.0f, 0.13403216f, 0.0035219085f, 2.1041926e-05f, 1.3956777e-08f};
    static const float q[] = {1.0f, 0.4673654f, 0.025977192f, 0.0003328651f, 8.022323e-07f};
    return v_odd_rational(x, p, q, 5, 8.7f);
#endif
}

INLINE vf32 v_erf(vf32 x) {
#ifdef VECTOR_AVX512
    return v_odd_pieces(x, erf_pieces, 4, ERF_PIECES_PER_UNIT);
#else
    static const float p[] = {1.1283792f,   0.172597f,     0.05052229f,
                              0.003044078f, 0.0002760451f, 2.2795891e-06f};
    static const float q[] = {1.0f,        0.48629478f,   0.1068669f,
                              0.01350924f, 0.0010019001f, 4.0016617e-05f};
    return v_odd_rational(x, p, q, 6, 3.9f);
#endif
}

/* Beyond the first, float32 cannot count an angle's half turns. Beyond the second, the C library
 * reduces it. */
#define LARGE_ANGLE 0x1p16f
#define HUGE_ANGLE 0x1p28f

/* sin(rest) for |rest| up to pi / 2, negated where the lowest bit of `odd` is set. */
INLINE vf32 v_sin_near_zero(vf32 rest, vu32 odd) {
    static const float c[] = {-0.16666658f, 0.00833303f, -0.00019806842f, 2.5994661e-06f};
    vf32 square = rest * rest, size = v_abs(v_fma(square * rest, V_POLYNOMIAL(square, c), rest));
    return v_signed_as(v_min(v_splat(1), size), (vf32)((vu32)rest ^ (odd << 31)));
}

/* sin(x - turns pi), likewise. */
INLINE vf32 v_sin_reduced(vf32 x, vf32 turns, vu32 odd) {
    vf64 n = __builtin_convertvector(turns, vf64);
    vf64 wide = __builtin_convertvector(x, vf64) - n * 0x1.921fb544p1 - n * 0x1.0b4611a626331p-33;
    return v_sin_near_zero(__builtin_convertvector(wide, vf32), odd);
}

/* Mends `y` where the angle is large. */
static __attribute__((noinline, unused)) vf32 v_large_angles(vf32 x, vf32 y, int cosine) {
    vi32 huge = ~(v_abs(x) <= HUGE_ANGLE);
    vf64 wide = __builtin_convertvector(v_zero_where(huge, x), vf64);
    vf64 whole = wide * 0x1.45f306dc9c883p-2 + 0.5 * cosine + 0x1.8p52 - 0x1.8p52;
    vf64 n = whole - 0.5 * cosine;
    wide = wide - n * 0x1.921fb5p1 - n * 0x1.110b46p-25 - n * 0x1.1a62633145c07p-53;
    vf32 mended = v_sin_near_zero(__builtin_convertvector(wide, vf32),
                                  (vu32) __builtin_convertvector(whole, vi32));
    y = v_select(v_abs(x) > LARGE_ANGLE, mended, y);
    if (v_any(huge))
        for (int i = 0; i < LANES; i++)
            if (huge[i])
                y[i] = cosine ? __builtin_cosf(x[i]) : __builtin_sinf(x[i]);
    return y;
}

INLINE vf32 v_sin(vf32 x) {
    vf32 rounded = v_fma(x, v_splat(0.318309886f), v_splat(ROUNDER));
    vf32 y = v_sin_reduced(x, rounded - ROUNDER, (vu32)rounded);
    return v_any(v_abs(x) > LARGE_ANGLE) ? v_large_angles(x, y, 0) : y;
}

INLINE vf32 v_cos(vf32 x) {
    vf32 rounded = v_fma(x, v_splat(0.318309886f), v_splat(0.5f)) + ROUNDER;
    vf32 y = v_sin_reduced(x, rounded - ROUNDER - 0.5f, (vu32)rounded);
    return v_any(v_abs(x) > LARGE_ANGLE) ? v_large_angles(x, y, 1) : y;
}

INLINE vf32 v_tan(vf32 x) {
    return v_sin(x) / v_cos(x);
}

/* e^|x| / 2, which overflows no sooner than it must. */
INLINE vf32 v_half_exp_of_size(vf32 x) {
    Octaves o = v_octaves(v_min(v_splat(90), v_abs(x)), 0);
    return v_scale(v_exp_near_zero(o.rest, 1), o.n - 1.0f);
}

INLINE vf32 v_cosh(vf32 x) {
    vf32 half = v_half_exp_of_size(x);
    return half + 0.25f / v_min(v_splat(0x1p20f), half);
}

INLINE vf32 v_sinh(vf32 x) {
    static const float c[] = {1.0f / 6, 1.0f / 120, 1.0f / 5040, 1.0f / 362880, 1.0f / 39916800};
    vf32 size = v_abs(x), square = x * x, half = v_half_exp_of_size(x);
    vf32 near = v_fma(square * size, V_POLYNOMIAL(square, c), size);
    return v_signed_as(v_select(size < 1.0f, near, half - 0.25f / v_min(v_splat(0x1p20f), half)),
                       x);
}

/* ln(1 + excess), or else ln 2x where x is so large that its square might overflow. */
INLINE vf32 v_log_of_area(vf32 x, vf32 excess) {
    vi32 large = x > 0x1p30f;
    return v_log1p(v_select(large, x, excess)) + v_zero_where(~large, v_splat(0.693147181f));
}

INLINE vf32 v_asinh(vf32 x) {
    vf32 size = v_abs(x), square = x * x;
    return v_signed_as(v_log_of_area(size, size + square / (1.0f + v_sqrt(1.0f + square))), x);
}

INLINE vf32 v_acosh(vf32 x) {
    vf32 above = v_select(x < 1.0f, v_splat(V_NAN), x - 1.0f);
    return v_log_of_area(x, above + v_sqrt(above * (above + 2.0f)));
}

INLINE vf32 v_atanh(vf32 x) {
    vf32 size = v_abs(x);
    return v_signed_as(0.5f * v_log1p(2.0f * (size / (1.0f - size))), x);
}

/* The angle of a point whose coordinates are not negative. */
INLINE vf32 v_angle(vf32 x, vf32 y) {
    static const float c[] = {-0.33333153f,  0.19993769f,  -0.14211024f, 0.10665893f,
                              -0.075519934f, 0.043209426f, -0.01636652f, 0.0029203598f};
    vf32 slope = v_min(x, y) / v_max(x, y), square = slope * slope;
    vf32 angle = v_fma(square * slope, V_POLYNOMIAL(square, c), slope);
    return v_select(y > x, 1.57079633f - angle, angle);
}

INLINE vf32 v_atan(vf32 x) {
    return v_signed_as(v_angle(v_splat(1), v_abs(x)), x);
}

INLINE vf32 v_asin(vf32 x) {
    return v_signed_as(v_angle(v_sqrt((1.0f - x) * (1.0f + x)), v_abs(x)), x);
}

INLINE vf32 v_acos(vf32 x) {
    vf32 angle = v_angle(v_abs(x), v_sqrt((1.0f - x) * (1.0f + x)));
    return v_select(x < 0.0f, 3.14159265f - angle, angle);
}

/* x^y for x that is not negative. The logarithm is taken in double precision, because y multiplies
 * its error. NaN for 0^0, 1^inf and their like. */
INLINE vf32 v_pow_of_size(vf32 x, vf32 y) {
    Decomposed d = v_decompose(x);
    vf64 m = __builtin_convertvector(d.mantissa, vf64);
    vf64 s = (m - 1.0) / (m + 1.0), square = s * s;
    vf64 series = square * (2.0 / 13) + 2.0 / 11; /* ln m = 2 atanh s */
    UNROLL for (int n = 9; n > 0; n -= 2) series = series * square + 2.0 / n;
    vf64 log2 = s * series * 1.4426950408889634 + __builtin_convertvector(d.exponent, vf64);
    vf64 power = log2 * __builtin_convertvector(y, vf64);

    vf32 rough = __builtin_convertvector(power, vf32);
    vi32 vanishes = rough < -151.0f, extreme = vanishes | (rough > 129.0f);
    vf32 n = v_zero_where(extreme, rough + ROUNDER - ROUNDER);
    vf64 rest = (power - __builtin_convertvector(n, vf64)) * 0.6931471805599453;
    vf32 result = v_scale(v_exp_near_zero(__builtin_convertvector(rest, vf32), 1), n);
    return v_select(extreme, v_zero_where(vanishes, v_splat(V_INFINITY)), result);
}

INLINE vf32 v_pow(vf32 x, vf32 y) {
    vf32 size = v_abs(x), half = y * 0.5f;
    vf32 result = v_select((size == 1.0f) & (y == y), size, v_pow_of_size(size, y));
    vi32 whole = v_round(y) == y, odd = whole & (v_round(half) != half);
    result = v_signed_as(result, (vf32)(odd & (vi32)x));
    result = v_select((x < 0.0f) & (size < V_INFINITY) & ~whole, v_splat(V_NAN), result);
    return v_select((x == 1.0f) | (y == 0.0f), v_splat(1), result);
}

static __attribute__((noinline, unused)) vf32 v_rem_by_lane(vf32 x, vf32 y) {
    for (int i = 0; i < LANES; i++)
        x[i] = __builtin_fmodf(x[i], y[i]);
    return x;
}

/* In doubles, a quotient below 2^28 truncates rightly, and the remainder is then exact. */
INLINE vf32 v_rem(vf32 x, vf32 y) {
    vf32 size = v_abs(x), divisor = v_abs(y);
    if (v_any(~((size < divisor * 0x1p28f) & (divisor < V_INFINITY))))
        return v_rem_by_lane(x, y);
    vf64 a = __builtin_convertvector(size, vf64), b = __builtin_convertvector(divisor, vf64);
    vf64 quotient = __builtin_convertvector(__builtin_convertvector(a / b, vi32), vf64);
    return v_signed_as(v_abs(__builtin_convertvector(a - quotient * b, vf32)), x);
}

INLINE vf32 v_mod(vf32 x, vf32 y) {
    vf32 rest = v_rem(x, y);
    return v_select(rest == 0.0f, v_signed_as((vf32){0}, y),
                    v_select((rest < 0.0f) != (y < 0.0f), rest + y, rest));
}
