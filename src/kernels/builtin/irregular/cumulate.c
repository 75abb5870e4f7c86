/* Running sums and products. A work item is a strip of neighbouring lanes along the axis. */
#include "kernels/builtin/irregular/functions.h"

#include <math.h>

enum { STRIP = 256 };

typedef struct {
    int64_t first, step, length, lanes; /* in elements */
    bool exclusive;
} Strip;

typedef void Cumulator(const void *from, void *to, Strip strip);

static double log_add_exp(double a, double b) {
    if (a != a || b != b)
        return NAN;
    double high = a > b ? a : b, low = a > b ? b : a;
    return isinf(high) ? high : high + log1p(exp(low - high));
}

#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))

#define CUMULATOR(name, Type, Total, combine, identity)                                            \
    static void name(const void *from, void *to, Strip strip) {                                    \
        const Type *x = from;                                                                      \
        Type *y = to;                                                                              \
        Total totals[STRIP];                                                                       \
        for (int64_t lane = 0; lane < strip.lanes; lane++)                                         \
            totals[lane] = identity;                                                               \
        for (int64_t i = 0, at = strip.first; i < strip.length; i++, at += strip.step)             \
            for (int64_t lane = 0; lane < strip.lanes; lane++) {                                   \
                Total before = totals[lane];                                                       \
                totals[lane] = combine(before, x[at + lane]);                                      \
                y[at + lane] = (Type)(strip.exclusive ? before : totals[lane]);                    \
            }                                                                                      \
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

static Cumulator *find_cumulator(const ingot_tiling *step) {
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
        if (table[i].dtype == step->inputs->dtype && (uint64_t)step->params[0] < CUMULATION_COUNT)
            return table[i].by_kind[step->params[0]];
    return NULL;
}

const char *tile_cumulate(ingot_tiling *step) {
    REQUIRE(step_has(step, 1, 1, 3) && step_dense(step), "a cumulation has the wrong operands");
    const Operand *x = step->inputs;
    REQUIRE(find_cumulator(step) && x->rank == 3 && has_shape(step->outputs, x->dtype, 3, x->shape),
            "a cumulation has operands of the wrong type or shape");
    step->block_dim = operand_elements(x) ? x->shape[0] * ceil_div(x->shape[2], STRIP) : 0;
    step->cost = saturating_mul(operand_elements(x), 2 * SCALAR_STEP_COST);
    return NULL;
}

int32_t run_cumulate(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    int64_t length = step->inputs->shape[1], inner = step->inputs->shape[2];
    int64_t strips = ceil_div(inner, STRIP);
    bool reverse = step->params[2];
    Cumulator *cumulate = find_cumulator(step);
    for (int64_t item = work->begin; item < work->end; item++) {
        int64_t lane = item % strips * STRIP;
        Strip strip = {
            .first = (item / strips * length + (reverse ? length - 1 : 0)) * inner + lane,
            .step = reverse ? -inner : inner,
            .length = length,
            .lanes = smaller(STRIP, inner - lane),
            .exclusive = step->params[1],
        };
        cumulate(args->data[0], args->data[1], strip);
    }
    return INGOT_KERNEL_OK;
}
