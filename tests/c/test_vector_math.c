/* Checks vector.h and vector_math.h against libm. It needs no library but that, so that
 * tests/kernels/test_vector_math.py can build it for every target. The argument is the distance
 * between the floats to try: 1 tries them all. */
#include "kernels/simd/vector_math.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double exp_of_minus_size(double x) {
    return exp(-fabs(x));
}

static vf32 v_falling(vf32 x) {
    return v_exp_to_one(-v_abs(x));
}

/* Name, oracle, bound in units in the last place, and the largest size of a result. */
#define FUNCTIONS(F)                                                                               \
    F(exp, exp, 3, INFINITY)                                                                       \
    F(falling, exp_of_minus_size, 3, 1)                                                            \
    F(expm1, expm1, 3, INFINITY)                                                                   \
    F(log, log, 3, INFINITY)                                                                       \
    F(log1p, log1p, 3.5, INFINITY)                                                                 \
    F(tanh, tanh, 7, 1)                                                                            \
    F(erf, erf, 8, 1)                                                                              \
    F(sigmoid, sigmoid, 4.5, 1)                                                                    \
    F(sin, sin, 3, 1)                                                                              \
    F(cos, cos, 3, 1)                                                                              \
    F(asin, asin, 4.5, 2)                                                                          \
    F(acos, acos, 4.5, 4)                                                                          \
    F(atan, atan, 3, 2)                                                                            \
    F(tan, tan, 5, INFINITY)                                                                       \
    F(sinh, sinh, 4, INFINITY)                                                                     \
    F(cosh, cosh, 4, INFINITY)                                                                     \
    F(asinh, asinh, 4.5, INFINITY)                                                                 \
    F(acosh, acosh, 4.5, INFINITY)                                                                 \
    F(atanh, atanh, 4.5, INFINITY)                                                                 \
    F(sqrt, sqrt, 0.5, INFINITY)                                                                   \
    F(floor, floor, 0, INFINITY)                                                                   \
    F(ceil, ceil, 0, INFINITY)                                                                     \
    F(round, nearbyint, 0, INFINITY)

#define WRAP(name, exact, bound, largest)                                                          \
    static vf32 call_##name(vf32 x) {                                                              \
        return v_##name(x);                                                                        \
    }
FUNCTIONS(WRAP)

typedef struct {
    const char *name;
    vf32 (*vector)(vf32);
    double (*exact)(double);
    double bound, largest;
} Function;
#define ROW(name, exact, bound, largest) {#name, call_##name, exact, bound, largest},
static const Function functions[] = {FUNCTIONS(ROW)};

static const float special[] = {0,      1,     0.5f,    1.5f,    2,         2.5f,       3,
                                88.72f, 88.8f, 103,     104.5f,  1e4f,      8388607.5f, 16777215,
                                1e-40f, 1e30f, FLT_MIN, FLT_MAX, 0x1p-149f, INFINITY,   NAN};
enum { SPECIALS = 2 * sizeof special / sizeof *special };

static float special_value(int i) {
    return i % 2 ? -special[i / 2] : special[i / 2];
}

/* Infinite where the kind or the sign of the result is wrong. */
static double error_in_ulp(float got, double exact) {
    if (isnan(exact) || isnan(got))
        return isnan(exact) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(exact))
        return INFINITY;
    if (isinf((float)exact) || isinf(got) || exact == 0)
        return got == (float)exact ? 0 : INFINITY;
    return ldexp(fabs(got - exact), 23 - ilogb(fmax(fabs(exact), FLT_MIN)));
}

static double worst_of(const Function *f, vf32 x) {
    vf32 y = f->vector(x);
    double worst = 0;
    for (int i = 0; i < LANES; i++)
        worst =
            fmax(worst, fabsf(y[i]) > f->largest ? INFINITY : error_in_ulp(y[i], f->exact(x[i])));
    return worst;
}

static bool report(const char *name, double worst, double bound) {
    printf("%-8s %5.2f ULP at %d lanes%s\n", name, worst, LANES, worst > bound ? ": too much" : "");
    return worst <= bound;
}

/* Tries every `step`-th float. */
static bool function_is_accurate(const Function *f, uint32_t step) {
    double worst = 0;
    for (int i = 0; i < SPECIALS; i++)
        worst = fmax(worst, worst_of(f, v_splat(special_value(i))));
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += (uint64_t)step * LANES)
        worst = fmax(worst, worst_of(f, (vf32)((vu32)v_lane_numbers() * step + (uint32_t)bits)));
    return report(f->name, worst, f->bound);
}

static double pow_error(float x, float y) {
    return error_in_ulp(v_pow(v_splat(x), v_splat(y))[0], pow((double)x, (double)y));
}

static bool pow_is_accurate(uint32_t step) {
    double worst = 0;
    for (int i = 0; i < SPECIALS * SPECIALS; i++)
        worst = fmax(worst, pow_error(special_value(i / SPECIALS), special_value(i % SPECIALS)));
    for (uint32_t bits = 1, n = 0; bits < 0x7F800000; bits += step, n++) {
        float x;
        memcpy(&x, &bits, sizeof x);
        float y = ((float)(n % 2749) / 10 - 147) / log2f(x); /* spans all finite results */
        worst = fmax(worst, fmax(pow_error(x, y), pow_error(-x, truncf(y))));
    }
    return report("pow", worst, 3.5);
}

static double rem_error(float x, float y) {
    return error_in_ulp(v_rem(v_splat(x), v_splat(y))[0], fmod((double)x, (double)y));
}

static bool remainders_are_exact(uint32_t step) {
    double worst = 0;
    for (int i = 0; i < SPECIALS * SPECIALS; i++)
        worst = fmax(worst, rem_error(special_value(i / SPECIALS), special_value(i % SPECIALS)));
    for (uint32_t bits = 1, n = 0; bits < 0x7F800000; bits += step, n++) {
        float y;
        memcpy(&y, &bits, sizeof y);
        float multiple = y * (float)(n * 2654435761U >> n % 32);
        worst = fmax(worst, fmax(rem_error(multiple, y), rem_error(-nextafterf(multiple, 0), y)));
    }
    return report("rem", worst, 0);
}

static bool weights_are_accurate(void) {
    double worst = isnan(v_exp2_weight(v_splat(NAN))[0]) ? 0 : INFINITY;
    for (int i = 0; i < 100000; i++) {
        float x = i ? -(float)i / 997 : -INFINITY;
        worst = fmax(worst,
                     error_in_ulp(v_exp2_weight(v_splat(x))[0], x < -90.5F ? 0 : exp2((double)x)));
    }
    return report("weight", worst, 3);
}

static bool lanes_move_rightly(void) {
    vf32 numbers = __builtin_convertvector(v_lane_numbers(), vf32), rows[LANES];
    bool right = v_fold(numbers, v_add) == LANES * (LANES - 1) / 2.0F;
    right &= !v_any(v_permute(numbers, LANES - 1 - v_lane_numbers()) != LANES - 1 - numbers);
    for (int i = 0; i < LANES; i++) {
        rows[i] = numbers + (float)(100 * i);
        vf32 holed = v_select(v_lane_numbers() == i, v_splat(NAN), numbers);
        right &=
            v_any(holed != holed) && isnan(v_fold(holed, v_max)) && isnan(v_fold(holed, v_min));
    }
    v_transpose(rows);
    for (int i = 0; i < LANES; i++)
        right &= !v_any(rows[i] != numbers * 100 + (float)i);
    for (volatile int count = 0; count <= LANES; count++) {
        float dense[LANES] = {0}, spread[3 * LANES] = {0};
        vf32 all = numbers + 1, part = v_select(v_first(count), all, v_splat(0));
        v_store_part(dense, all, count);
        v_store_strided(spread, 3, all, count);
        right &= !v_any(v_load(dense) != part) && !v_any(v_load_strided(spread, 3, LANES) != part);
        v_store(dense, all);
        right &= !v_any(v_load_part(dense, count) != part);
        right &= !v_any(v_load_strided(dense, 1, count) != part);
    }
    if (!right)
        printf("lanes are misplaced at %d lanes\n", LANES);
    return right;
}

int main(int argc, char **argv) {
    uint32_t step = argc > 1 ? (uint32_t)atoi(argv[1]) : 40009;
    bool right = lanes_move_rightly();
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        right &= function_is_accurate(&functions[i], step);
    right &= pow_is_accurate(step);
    right &= remainders_are_exact(step);
    right &= weights_are_accurate();
    return !right;
}
