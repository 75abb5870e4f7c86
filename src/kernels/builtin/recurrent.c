#include "kernels/recurrent/recurrent.h"

#include "kernels/builtin/operands.h"
#include "kernels/builtin/sequence_kernels.h"

#include <math.h>

#define FIELD(name) (offsetof(RecurrentDescriptor, name) / sizeof(int64_t))
_Static_assert(FIELD(kind) == RECURRENT_KIND && FIELD(reverse) == RECURRENT_REVERSE &&
                   FIELD(input_forget) == RECURRENT_INPUT_FORGET && FIELD(clip) == RECURRENT_CLIP &&
                   FIELD(activations) == RECURRENT_ACTIVATIONS && FIELD(packed) == RECURRENT_PARAMS,
               "the parameters are the start of the descriptor");

static const char *check_operands(const ingot_tiling *step, const RecurrentProblem *p) {
    const Operand *in = step->inputs, *out = step->outputs;
    DType dtype = in[RC_GATES].dtype;
    int64_t t = p->steps, b = p->batch, h = p->hidden,
            all = saturating_mul(h, recurrence_gates(p->kind));
    bool lstm = p->kind == RECURRENCE_LSTM;
    REQUIRE(dtype == INGOT_FLOAT || dtype == INGOT_DOUBLE, "needs float32 or float64");
    REQUIRE(step->output_count == 2 + lstm && step_dense(step), "needs dense operands");
    REQUIRE(HAS_SHAPE(&in[RC_GATES], dtype, t, b, all) &&
                HAS_SHAPE(&in[RC_WEIGHTS], dtype, h, all) &&
                HAS_SHAPE(&in[RC_HIDDEN], dtype, b, h) &&
                (!lstm || HAS_SHAPE(&in[RC_CELL], dtype, b, h)) &&
                (!p->has_bias || HAS_SHAPE(&in[RC_BIAS], dtype, h)) &&
                (!p->has_peepholes || HAS_SHAPE(&in[RC_PEEPHOLES], dtype, 3 * h)) &&
                (!p->has_lengths || HAS_SHAPE(&in[RC_LENGTHS], INGOT_INT64, b)),
            "the inputs do not match");
    REQUIRE(HAS_SHAPE(&out[0], dtype, t, b, h) && HAS_SHAPE(&out[1], dtype, b, h) &&
                (!lstm || HAS_SHAPE(&out[2], dtype, b, h)),
            "the outputs do not match the inputs");
    return NULL;
}

const char *tile_recurrent(ingot_tiling *step) {
    REQUIRE(step->input_count == RC_LENGTHS + 1 && step->param_count == RECURRENT_PARAMS &&
                step->output_count > 0 && step->outputs->rank == 3,
            "has the wrong operands");
    REQUIRE(step->outputs->shape[2] < INT64_C(1) << 32, "is too large");
    RecurrentDescriptor d = {0};
    memcpy(&d, step->params, RECURRENT_PARAMS * sizeof(int64_t));
    REQUIRE(d.kind >= 0 && d.kind < RECURRENCE_COUNT, "unknown cell");
    for (size_t i = 0; i < COUNT(d.activations); i++)
        REQUIRE(d.activations[i].function >= 0 && d.activations[i].function < GATE_FUNCTION_COUNT,
                "unknown activation");
    recurrent_geometry(&d, step);
    const RecurrentProblem *p = step->tiling_data;
    if (step->inputs[RC_GATES].dtype == INGOT_DOUBLE) { /* a work item is one sequence */
        step->block_dim = p->hidden ? p->batch : 0;
        step->scratch_bytes = p->scratch.row * (int64_t)sizeof(double);
        step->cost = saturating_mul(step->cost, 16);
    }
    return check_operands(step, p);
}

/* The rest is float64, a sequence at a time. */

static double activate(GateActivation a, double x) {
    switch (a.function) {
    case GATE_SIGMOID: return 1 / (1 + exp(-x));
    case GATE_TANH: return tanh(x);
    case GATE_RELU: return x < 0 ? 0 : x;
    case GATE_AFFINE: return a.alpha * x + a.beta;
    case GATE_LEAKY_RELU: return x < 0 ? a.alpha * x : x;
    case GATE_THRESHOLDED_RELU: return x <= a.alpha ? 0 : x;
    case GATE_SCALED_TANH: return a.alpha * tanh(a.beta * x);
    case GATE_HARD_SIGMOID: x = a.alpha * x + a.beta; return x < 0 ? 0 : x > 1 ? 1 : x;
    case GATE_ELU: return x < 0 ? a.alpha * expm1(x) : x;
    case GATE_SOFTSIGN: return x / (1 + fabs(x));
    default: return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
}

static double open_gate(const RecurrentProblem *p, GateActivation a, double x) {
    return activate(a, x < -p->clip ? -p->clip : x > p->clip ? p->clip : x);
}

/* Fills the products of gates `first` to `end` - 1. */
static void multiply(const RecurrentProblem *p, const double *state, const double *weights,
                     double *products, int first, int end) {
    int64_t h = p->hidden;
    memset(products + first * h, 0, (size_t)((end - first) * h) * sizeof *products);
    for (int64_t k = 0; k < h; k++, weights += recurrence_gates(p->kind) * h)
        for (int64_t j = first * h; j < end * h; j++)
            products[j] += state[k] * weights[j];
}

static double lstm_unit(const RecurrentProblem *p, const double *x, const double *products,
                        const double *peepholes, double *cell) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    double sums[4];
    for (int gate = 0; gate < 4; gate++)
        sums[gate] = x[gate * p->hidden] + products[gate * p->hidden];
    if (peepholes) {
        sums[INPUT] += peepholes[INPUT * p->hidden] * *cell;
        sums[FORGET] += peepholes[FORGET * p->hidden] * *cell;
    }
    double input = open_gate(p, p->f, sums[INPUT]);
    double forget = p->input_forget ? 1 - input : open_gate(p, p->f, sums[FORGET]);
    *cell = forget * *cell + input * open_gate(p, p->g, sums[CANDIDATE]);
    if (peepholes)
        sums[OUTPUT] += peepholes[OUTPUT * p->hidden] * *cell;
    return open_gate(p, p->f, sums[OUTPUT]) * activate(p->h, *cell);
}

static double gru_unit(const RecurrentProblem *p, const double *x, const double *products,
                       double bias, double hidden) {
    int64_t h = p->hidden;
    double update = open_gate(p, p->f, x[0] + products[0]), recurrent = products[2 * h] + bias;
    if (p->kind == RECURRENCE_GRU_LINEAR)
        recurrent *= open_gate(p, p->f, x[h] + products[h]);
    return update * hidden + (1 - update) * open_gate(p, p->g, x[2 * h] + recurrent);
}

static void step_doubles(const BuiltinArgs *args, const double *x, double *state) {
    const RecurrentProblem *p = args->tiling->tiling_data;
    const double *bias = args->data[RC_BIAS], *peepholes = args->data[RC_PEEPHOLES];
    int64_t h = p->hidden;
    double *hidden = state, *cell = state + h, *products = state + 2 * h;
    multiply(p, hidden, args->data[RC_WEIGHTS], products, 0, recurrence_direct_gates(p->kind));
    if (p->kind == RECURRENCE_GRU) {
        for (int64_t j = 0; j < h; j++)
            cell[j] = hidden[j] * open_gate(p, p->f, x[h + j] + products[h + j]);
        multiply(p, cell, args->data[RC_WEIGHTS], products, 2, 3);
    }
    for (int64_t j = 0; j < h; j++) {
        if (p->kind == RECURRENCE_LSTM)
            hidden[j] = lstm_unit(p, x + j, products + j, p->has_peepholes ? peepholes + j : NULL,
                                  cell + j);
        else if (p->kind == RECURRENCE_RNN)
            hidden[j] = open_gate(p, p->f, x[j] + products[j]);
        else
            hidden[j] = gru_unit(p, x + j, products + j, p->has_bias ? bias[j] : 0, hidden[j]);
    }
}

static void sequence_of_doubles(const BuiltinArgs *args, int64_t row, int64_t length,
                                double *state) {
    const RecurrentProblem *p = args->tiling->tiling_data;
    int64_t h = p->hidden;
    size_t bytes = (size_t)h * sizeof *state;
    int states = p->kind == RECURRENCE_LSTM ? 2 : 1;
    memset(state, 0, 2 * bytes);
    for (int i = 0; i < states && (length || !p->has_lengths); i++)
        memcpy(state + i * h, (const double *)args->data[RC_HIDDEN + i] + row * h, bytes);
    for (int64_t i = 0; i < p->steps; i++) {
        int64_t step = p->reverse ? p->steps - 1 - i : i, at = (step * p->batch + row) * h;
        double *out = (double *)args->data[RC_ALL_HIDDEN] + at;
        if (step < length) {
            step_doubles(
                args, (const double *)args->data[RC_GATES] + at * recurrence_gates(p->kind), state);
            memcpy(out, state, bytes);
        } else {
            memset(out, 0, bytes);
        }
    }
    for (int i = 0; i < states; i++)
        memcpy((double *)args->data[RC_LAST_HIDDEN + i] + row * h, state + i * h, bytes);
}

int32_t run_recurrent(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    if (args->tiling->inputs[RC_GATES].dtype == INGOT_FLOAT)
        return PICK_ISA(recurrent_kernel)->run(block, work);
    const RecurrentProblem *p = args->tiling->tiling_data;
    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t length = p->has_lengths ? ((const int64_t *)args->data[RC_LENGTHS])[row] : p->steps;
        if (!lengths_are_valid(&length, 1, p->steps))
            return kernel_invalid(work, BAD_SEQUENCE_LENGTH);
        sequence_of_doubles(args, row, length, work->scratch);
    }
    return INGOT_KERNEL_OK;
}
