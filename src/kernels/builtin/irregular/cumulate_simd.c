#include "kernels/builtin/irregular/cumulate.h"

#include <math.h>
#include <stdlib.h>

enum { BLOCK = 16 };

static double log_add_exp(double a, double b) {
    if (a != a || b != b)
        return NAN;
    double high = a > b ? a : b, low = a > b ? b : a;
    return isinf(high) ? high : high + log1p(exp(low - high));
}

#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))

/* A few lanes go one by one, each with its total in a register. Blocks of a fixed length become
 * vector instructions.
 */
#define CUMULATOR(name, Type, Total, combine, identity)                                            \
    static void name##_lanes(const Type *x, Type *y, LaneStrip strip) {                            \
        const int64_t slab = strip.length * llabs(strip.step);                                     \
        for (int64_t r = 0; r < strip.repeats; r++, x += slab, y += slab)                          \
            for (int64_t first = strip.first; first < strip.first + strip.lanes; first++) {        \
                Total total = identity;                                                            \
                for (int64_t i = 0, at = first; i < strip.length; i++, at += strip.step) {         \
                    Total before = total;                                                          \
                    total = combine(before, x[at]);                                                \
                    y[at] = (Type)(strip.exclusive ? before : total);                              \
                }                                                                                  \
            }                                                                                      \
    }                                                                                              \
    static inline void name##_block(const Type *restrict x, Type *restrict y,                      \
                                    Total *restrict totals, int count, bool exclusive) {           \
        for (int i = 0; i < count && exclusive; i++)                                               \
            y[i] = (Type)totals[i];                                                                \
        for (int i = 0; i < count; i++)                                                            \
            totals[i] = combine(totals[i], x[i]);                                                  \
        for (int i = 0; i < count && !exclusive; i++)                                              \
            y[i] = (Type)totals[i];                                                                \
    }                                                                                              \
    static void name(const void *from, void *to, LaneStrip strip) {                                \
        const Type *x = from;                                                                      \
        Type *y = to;                                                                              \
        if (llabs(strip.step) <= FEW_LANES) {                                                      \
            name##_lanes(x, y, strip);                                                             \
            return;                                                                                \
        }                                                                                          \
        Total totals[STRIP];                                                                       \
        for (int64_t lane = 0; lane < strip.lanes; lane++)                                         \
            totals[lane] = identity;                                                               \
        for (int64_t i = 0, at = strip.first; i < strip.length; i++, at += strip.step) {           \
            int64_t lane = 0;                                                                      \
            for (; lane + BLOCK <= strip.lanes; lane += BLOCK)                                     \
                name##_block(x + at + lane, y + at + lane, totals + lane, BLOCK, strip.exclusive); \
            for (; lane + FEW_LANES <= strip.lanes; lane += FEW_LANES)                             \
                name##_block(x + at + lane, y + at + lane, totals + lane, FEW_LANES,               \
                             strip.exclusive);                                                     \
            for (; lane < strip.lanes; lane++)                                                     \
                name##_block(x + at + lane, y + at + lane, totals + lane, 1, strip.exclusive);     \
        }                                                                                          \
    }

CUMULATOR(sum_f32, float, float, SUM, 0)
CUMULATOR(sum_f64, double, double, SUM, 0)
CUMULATOR(sum_32, uint32_t, uint32_t, SUM, 0)
CUMULATOR(sum_64, uint64_t, uint64_t, SUM, 0)
CUMULATOR(product_f32, float, float, PRODUCT, 1)
CUMULATOR(product_f64, double, double, PRODUCT, 1)
CUMULATOR(product_32, uint32_t, uint32_t, PRODUCT, 1)
CUMULATOR(product_64, uint64_t, uint64_t, PRODUCT, 1)
CUMULATOR(log_sum_f32, float, double, log_add_exp, -INFINITY)
CUMULATOR(log_sum_f64, double, double, log_add_exp, -INFINITY)

Cumulator *PER_ISA(cumulator_for)(DType dtype, uint64_t cumulation) {
    static const struct {
        DType dtype;
        Cumulator *by_kind[CUMULATION_COUNT];
    } table[] = {
        {INGOT_FLOAT, {sum_f32, product_f32, log_sum_f32}},
        {INGOT_DOUBLE, {sum_f64, product_f64, log_sum_f64}},
        {INGOT_INT32, {sum_32, product_32}},
        {INGOT_UINT32, {sum_32, product_32}},
        {INGOT_INT64, {sum_64, product_64}},
        {INGOT_UINT64, {sum_64, product_64}},
    };
    for (size_t i = 0; i < COUNT(table); i++)
        if (table[i].dtype == dtype && cumulation < CUMULATION_COUNT)
            return table[i].by_kind[cumulation];
    return NULL;
}
