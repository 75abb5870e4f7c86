#include "kernels/pool/pool.h"
#include "kernels/builtin/operands.h"
#include "kernels/builtin/sequence_kernels.h"

#include "tensor/cast.h"

#include <math.h>

static bool axis_is_valid(PoolAxis axis) {
    const int64_t limit = INT64_C(1) << 60;
    return axis.taps >= 0 && axis.stride > 0 && axis.dilation > 0 && axis.pad_before >= 0 &&
           axis.pad_after >= 0 && axis.pad_before < limit && axis.pad_after < limit &&
           axis.size < limit && saturating_mul(axis.positions, axis.stride) < limit &&
           saturating_mul(axis.taps, axis.dilation) < limit;
}

const char *tile_pool(ingot_tiling *step) {
    REQUIRE(step->input_count == 1 && step->output_count == 1, "needs one input and one output");
    const Operand *x = &step->inputs[0], *y = &step->outputs[0];
    int rank = x->rank - 2;
    REQUIRE(rank >= 0 && rank <= POOL_AXES && step->param_count == 1 + rank * POOL_AXIS_PARAMS,
            "the window does not suit the input");
    REQUIRE(x->dtype == INGOT_FLOAT || x->dtype == INGOT_DOUBLE || x->dtype == INGOT_INT8 ||
                x->dtype == INGOT_UINT8,
            "needs float32, float64, int8 or uint8");
    REQUIRE(operand_is(y, x->dtype, x->rank) && step_dense(step) && x->shape[0] == y->shape[0] &&
                x->shape[rank + 1] == y->shape[rank + 1],
            "the output does not suit the input");
    REQUIRE(step->params[0] >= 0 && step->params[0] <= POOLING_MEAN_PADDED, "unknown kind of pool");

    PoolPlan *plan = step->tiling_data;
    PoolProblem *p = &plan->problem;
    *p = (PoolProblem){step->params[0],
                       x->shape[0],
                       x->shape[rank + 1],
                       {UNUSED_POOL_AXIS, UNUSED_POOL_AXIS, UNUSED_POOL_AXIS, UNUSED_POOL_AXIS}};
    step->cost = operand_elements(y);
    for (int i = 0; i < rank; i++) {
        const int64_t *params = step->params + 1 + i * POOL_AXIS_PARAMS;
        PoolAxis axis = {x->shape[i + 1],       y->shape[i + 1],       params[POOL_TAPS],
                         params[POOL_STRIDE],   params[POOL_DILATION], params[POOL_PAD_BEFORE],
                         params[POOL_PAD_AFTER]};
        REQUIRE(axis_is_valid(axis), "the window's sizes are out of range");
        p->axes[POOL_AXES - rank + i] = axis;
        step->cost = saturating_mul(step->cost, axis.taps);
    }
    step->block_dim = operand_elements(y) ? operand_span(y, 0, rank + 1) : 0;
    step->cost = saturating_mul(step->cost, 64);
    step->scratch_bytes = saturating_mul(p->channels, sizeof(double));
    if (x->dtype == INGOT_FLOAT)
        pool_geometry(plan, *PICK_ISA(pool_lanes), step);
    return NULL;
}

/* In two steps, so that only the rare case is a branch. */
static inline double greater_or_nan(double so_far, double value) {
    if (__builtin_expect(value != value, 0))
        return value;
    return value > so_far ? value : so_far;
}

/* Takes the taps of one input line into the results. `first` and `step` count elements. */
#define DEFINE_ACCUMULATE(name, Type)                                                              \
    static void name(const PoolProblem *p, double *results, const void *x, int64_t first,          \
                     int64_t taps, int64_t step) {                                                 \
        const bool is_max = p->kind == POOLING_MAX;                                                \
        for (int64_t c = 0; c < p->channels; c++) {                                                \
            double result = results[c];                                                            \
            for (int64_t tap = 0; tap < taps; tap++) {                                             \
                double value = ((const Type *)x)[first + c + tap * step];                          \
                result = is_max ? greater_or_nan(result, value) : result + value;                  \
            }                                                                                      \
            results[c] = result;                                                                   \
        }                                                                                          \
    }
DEFINE_ACCUMULATE(accumulate_f64, double)
DEFINE_ACCUMULATE(accumulate_i8, int8_t)
DEFINE_ACCUMULATE(accumulate_u8, uint8_t)

/* The types other than float32, a pixel at a time. */
static void pool_in_doubles(const BuiltinArgs *args, int64_t pixel, double *scratch) {
    enum { LAST = POOL_AXES - 1 };
    const PoolProblem *p = &((const PoolPlan *)args->tiling->tiling_data)->problem;
    const PoolAxis *axis = &p->axes[LAST];
    const DType dtype = args->tiling->inputs[0].dtype;
    const int64_t step = smaller(axis->dilation, axis->size) * p->channels;
    PoolSpan spans[POOL_AXES];
    int64_t image = pool_line(p, pixel / axis->positions, spans), tap[POOL_AXES] = {0};
    spans[LAST] = pool_span(p, LAST, pixel % axis->positions);
    double *results =
        dtype == INGOT_DOUBLE ? (double *)args->data[1] + pixel * p->channels : scratch;
    for (int64_t c = 0; c < p->channels; c++)
        results[c] = p->kind == POOLING_MAX ? -INFINITY : 0;
    for (tap[0] = 0; tap[0] < spans[0].count; tap[0]++)
        for (tap[1] = 0; tap[1] < spans[1].count; tap[1]++)
            for (tap[2] = 0; tap[2] < spans[2].count; tap[2]++)
                (dtype == INGOT_DOUBLE ? accumulate_f64
                 : dtype == INGOT_INT8 ? accumulate_i8
                                       : accumulate_u8)(
                    p, results, args->data[0], pool_pixel(p, image, spans, tap) * p->channels,
                    spans[LAST].count, step);
    double divisor = pool_divisor(p, spans);
    for (int64_t c = 0; divisor != 1 && c < p->channels; c++)
        results[c] /= divisor;
    if (dtype != INGOT_DOUBLE)
        cast_elements((Elements){INGOT_DOUBLE, results, sizeof *results},
                      (Elements){dtype, (char *)args->data[1] + pixel * p->channels, 1},
                      p->channels, 0);
}

int32_t run_pool(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    if (args->tiling->inputs[0].dtype == INGOT_FLOAT)
        return PICK_ISA(vector_pool)(block, work);
    for (int64_t pixel = work->begin; pixel < work->end; pixel++)
        pool_in_doubles(args, pixel, work->scratch);
    return INGOT_KERNEL_OK;
}
