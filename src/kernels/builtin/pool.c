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

    PoolProblem *p = step->tiling_data;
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
        pool_geometry(p, step);
    return NULL;
}

#define DEFINE_ACCUMULATE(name, Type)                                                              \
    static void name(Pooling kind, double *results, const void *x, int64_t first, int64_t count) { \
        const Type *values = (const Type *)x + first;                                              \
        for (int64_t c = 0; c < count; c++) {                                                      \
            double value = values[c];                                                              \
            if (kind != POOLING_MAX)                                                               \
                results[c] += value;                                                               \
            else                                                                                   \
                results[c] = value > results[c] || value != value ? value : results[c];            \
        }                                                                                          \
    }
DEFINE_ACCUMULATE(accumulate_f64, double)
DEFINE_ACCUMULATE(accumulate_i8, int8_t)
DEFINE_ACCUMULATE(accumulate_u8, uint8_t)

/* The types other than float32, a pixel at a time. */
static void pool_in_doubles(const BuiltinArgs *args, int64_t pixel, double *results) {
    const PoolProblem *p = args->tiling->tiling_data;
    DType dtype = args->tiling->inputs[0].dtype;
    int64_t positions = p->axes[POOL_AXES - 1].positions, tap[POOL_AXES];
    PoolSpan spans[POOL_AXES];
    int64_t image = pool_line(p, pixel / positions, spans);
    spans[POOL_AXES - 1] = pool_span(p, POOL_AXES - 1, pixel % positions);
    for (int64_t c = 0; c < p->channels; c++)
        results[c] = p->kind == POOLING_MAX ? -INFINITY : 0;
    EACH_POOL_TAP(tap, spans) {
        (dtype == INGOT_DOUBLE ? accumulate_f64
         : dtype == INGOT_INT8 ? accumulate_i8
                               : accumulate_u8)((Pooling)p->kind, results, args->data[0],
                                                pool_pixel(p, image, spans, tap) * p->channels,
                                                p->channels);
    }
    double divisor = pool_divisor(p, spans);
    for (int64_t c = 0; c < p->channels; c++)
        results[c] /= divisor;
    int size = dtype_size(dtype);
    cast_elements((Elements){INGOT_DOUBLE, results, sizeof *results},
                  (Elements){dtype, (char *)args->data[1] + pixel * p->channels * size, size},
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
