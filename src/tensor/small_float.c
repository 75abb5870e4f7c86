#include "tensor/small_float.h"

#include "tensor/cast.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The types laid out as IEEE 754's are: sign, exponent, mantissa. */
typedef enum {
    SPECIALS_IEEE,          /* infinity follows the largest value, and NaNs follow that */
    SPECIALS_NAN,           /* NaN follows the largest value */
    SPECIALS_UNSIGNED_ZERO, /* NaN takes the place of -0 */
    SPECIALS_NONE,
} Specials;

typedef struct {
    int bits, mantissa_bits, bias;
    unsigned largest, nan; /* codes; a type without NaN gives its largest value for one */
    Specials specials;
} Encoding;

static const Encoding encodings[] = {
    [INGOT_FLOAT16] = {16, 10, 15, 0x7BFF, 0x7E00, SPECIALS_IEEE},
    [INGOT_BFLOAT16] = {16, 7, 127, 0x7F7F, 0x7FC0, SPECIALS_IEEE},
    [INGOT_FLOAT8_E5M2] = {8, 2, 15, 0x7B, 0x7F, SPECIALS_IEEE},
    [INGOT_FLOAT8_E4M3FN] = {8, 3, 7, 0x7E, 0x7F, SPECIALS_NAN},
    [INGOT_FLOAT8_E5M2FNUZ] = {8, 2, 16, 0x7F, 0x80, SPECIALS_UNSIGNED_ZERO},
    [INGOT_FLOAT8_E4M3FNUZ] = {8, 3, 8, 0x7F, 0x80, SPECIALS_UNSIGNED_ZERO},
    [INGOT_FLOAT6_E3M2] = {6, 2, 3, 0x1F, 0x1F, SPECIALS_NONE},
    [INGOT_FLOAT6_E2M3] = {6, 3, 1, 0x1F, 0x1F, SPECIALS_NONE},
    [INGOT_FLOAT4_E2M1] = {4, 1, 1, 0x7, 0x7, SPECIALS_NONE},
    [INGOT_FLOAT4_E1M2] = {4, 2, 1, 0x7, 0x7, SPECIALS_NONE},
};

static const Encoding *encoding_of(DType dtype) {
    assert((size_t)dtype < COUNT(encodings) && encodings[dtype].bits);
    return &encodings[dtype];
}

enum { FRACTION_BITS = 52, DOUBLE_BIAS = 1023 };

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << FRACTION_BITS;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* |value| = significand * 2^(exponent - FRACTION_BITS). Zero and subnormal doubles come out as
 * tiny and infinity as huge, which is all that the encoders need to know of them. */
typedef struct {
    int exponent;
    uint64_t significand;
} Magnitude;

static const uint64_t leading_one = (uint64_t)1 << FRACTION_BITS;

static Magnitude magnitude_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (Magnitude){(int)(bits >> FRACTION_BITS & 0x7FF) - DOUBLE_BIAS,
                       leading_one | (bits & (leading_one - 1))};
}

static double decode_regular(const Encoding *e, unsigned code) {
    unsigned sign_bit = 1u << (e->bits - 1), magnitude = code & (sign_bit - 1);
    double sign = 1 - 2 * (int)(code >> (e->bits - 1) & 1); /* a branch would be unpredictable */
    if (e->specials == SPECIALS_UNSIGNED_ZERO && code == sign_bit)
        return NAN;
    if (magnitude > e->largest)
        return copysign(
            e->specials == SPECIALS_IEEE && magnitude == e->largest + 1 ? INFINITY : NAN, sign);
    int field = (int)larger(magnitude >> e->mantissa_bits, 1);
    unsigned significand = magnitude - ((unsigned)(field - 1) << e->mantissa_bits);
    return sign * significand * power_of_two(field - e->bias - e->mantissa_bits);
}

/* To nearest, ties to even. The result may lie beyond the type's largest code. */
static uint64_t nearest_code(const Encoding *e, Magnitude m) {
    int field = (int)larger(m.exponent + e->bias, 1);
    int dropped = FRACTION_BITS - e->mantissa_bits + (field - e->bias - m.exponent);
    if (dropped > FRACTION_BITS + 1)
        return 0;
    uint64_t almost_half = ((uint64_t)1 << (dropped - 1)) - 1, odd = m.significand >> dropped & 1;
    /* The leading one, and any carry, count into the exponent field. */
    return ((uint64_t)(field - 1) << e->mantissa_bits) +
           ((m.significand + almost_half + odd) >> dropped);
}

static unsigned encode_regular(const Encoding *e, double value, unsigned flags) {
    unsigned sign = (unsigned)(signbit(value) != 0) << (e->bits - 1);
    if (isnan(value))
        return e->nan;
    uint64_t code = nearest_code(e, magnitude_of(value));
    if (code == 0 && e->specials == SPECIALS_UNSIGNED_ZERO)
        return 0;
    if (code <= e->largest)
        return sign | (unsigned)code;
    bool saturate = e->specials == SPECIALS_NONE || (e->bits == 8 && flags & CAST_SATURATE);
    return sign | (saturate ? e->largest : e->largest + 1);
}

/* FLOAT8_E8M0 is a bare exponent. */
enum { SCALE_BIAS = 127, SCALE_LARGEST = 0xFE, SCALE_NAN = 0xFF };

static unsigned encode_scale(double value, unsigned flags) {
    if (!(value >= 0))
        return SCALE_NAN;
    Magnitude m = magnitude_of(value);
    bool up = flags & CAST_ROUND_UP     ? m.significand > leading_one
              : flags & CAST_ROUND_DOWN ? false
                                        : m.significand >= leading_one + leading_one / 2;
    int code = m.exponent + SCALE_BIAS + up;
    if (code >= 0 && code <= SCALE_LARGEST)
        return (unsigned)code;
    return !(flags & CAST_SATURATE) ? SCALE_NAN : code < 0 ? 0 : SCALE_LARGEST;
}

/* HIFLOAT8 trades mantissa for exponent as the exponent grows. After the sign, a prefix gives the
 * width of the exponent field, which holds a sign and a magnitude without its leading one. */
enum {
    HI_SIGN = 0x80,
    HI_NAN = 0x80,
    HI_INFINITY = 0x6F,
    HI_LARGEST = 0x6E,
    HI_MAX_EXPONENT = 15,
    HI_SUBNORMAL_BIAS = 23,
};

/* By the width of the exponent field. */
static const struct {
    unsigned prefix;
    int mantissa_bits;
} hi_bands[] = {{0x08, 3}, {0x10, 3}, {0x20, 3}, {0x40, 2}, {0x60, 1}};

static double decode_hifloat8(unsigned code) {
    unsigned magnitude = code & (HI_SIGN - 1);
    double sign = code & HI_SIGN ? -1 : 1;
    if (magnitude == 0)
        return code == HI_NAN ? NAN : 0;
    if (magnitude == HI_INFINITY)
        return sign * INFINITY;
    if (magnitude < hi_bands[0].prefix)
        return sign * power_of_two((int)magnitude - HI_SUBNORMAL_BIAS);
    int width = COUNT(hi_bands) - 1;
    while (magnitude < hi_bands[width].prefix)
        width--;
    int mantissa_bits = hi_bands[width].mantissa_bits, one = 1 << mantissa_bits;
    int field = (int)(magnitude - hi_bands[width].prefix) >> mantissa_bits, top = (1 << width) / 2;
    int exponent = field & top ? -field : top | field;
    return sign * (one + (int)magnitude % one) * power_of_two(exponent - mantissa_bits);
}

static int hi_exponent_width(int exponent) {
    return exponent ? 32 - __builtin_clz((unsigned)abs(exponent)) : 0;
}

/* To nearest, ties away from zero. */
static unsigned encode_hifloat8(double value, unsigned flags) {
    if (isnan(value))
        return HI_NAN;
    unsigned sign = signbit(value) ? HI_SIGN : 0;
    Magnitude m = magnitude_of(value);
    if (m.exponent < -HI_SUBNORMAL_BIAS)
        return 0;
    if (fabs(value) >= 1.25 * power_of_two(HI_MAX_EXPONENT))
        return sign | (flags & CAST_SATURATE ? HI_LARGEST : HI_INFINITY);

    int kept =
        m.exponent < -HI_MAX_EXPONENT ? 0 : hi_bands[hi_exponent_width(m.exponent)].mantissa_bits;
    unsigned rounded = (unsigned)((m.significand >> (FRACTION_BITS - kept - 1)) + 1) >> 1;
    int exponent = m.exponent + (rounded == 2u << kept);
    if (exponent < -HI_MAX_EXPONENT)
        return sign | (unsigned)larger(exponent + HI_SUBNORMAL_BIAS, 1);
    int width = hi_exponent_width(exponent);
    unsigned field = (unsigned)(exponent < 0 ? -exponent : exponent - (1 << width) / 2);
    return sign | hi_bands[width].prefix | field << hi_bands[width].mantissa_bits |
           rounded % (1u << kept);
}

double small_float_decode(DType dtype, unsigned code) {
    if (dtype == INGOT_FLOAT8_E8M0)
        return code == SCALE_NAN ? NAN : power_of_two((int)code - SCALE_BIAS);
    if (dtype == INGOT_HIFLOAT8)
        return decode_hifloat8(code);
    return decode_regular(encoding_of(dtype), code);
}

unsigned small_float_encode(DType dtype, double value, unsigned flags) {
    if (dtype == INGOT_FLOAT8_E8M0)
        return encode_scale(value, flags);
    if (dtype == INGOT_HIFLOAT8)
        return encode_hifloat8(value, flags);
    return encode_regular(encoding_of(dtype), value, flags);
}
