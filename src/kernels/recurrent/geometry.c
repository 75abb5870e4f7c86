#include "base/common.h"
#include "kernels/recurrent/recurrent.h"

#include <math.h>
#include <string.h>

static GateActivation activation(const RecurrentDescriptor *d, int i) {
    CONTRACT(d->activations[i].function >= 0 && d->activations[i].function < GATE_FUNCTION_COUNT);
    return (GateActivation){(GateFunction)d->activations[i].function,
                            float_from_param(d->activations[i].alpha),
                            float_from_param(d->activations[i].beta)};
}

static bool is_standard(const RecurrentProblem *p) {
    if (p->clip < INFINITY || p->has_peepholes || p->input_forget)
        return false;
    if (p->kind == RECURRENCE_RNN)
        return p->f.function == GATE_TANH;
    return p->f.function == GATE_SIGMOID && p->g.function == GATE_TANH &&
           (p->kind != RECURRENCE_LSTM || p->h.function == GATE_TANH);
}

void recurrent_geometry(const RecurrentDescriptor *d, ingot_tiling *tiling) {
    enum { CACHE_LINE_FLOATS = 16, MOST_GATES = 4 };
    CONTRACT(d->kind >= 0 && d->kind < RECURRENCE_COUNT && tiling->input_count == RC_ALL_HIDDEN);
    const int64_t *sizes = tiling->outputs->shape;
    RecurrentProblem *p = tiling->tiling_data;
    *p = (RecurrentProblem){.kind = (Recurrence)d->kind,
                            .steps = sizes[0],
                            .batch = sizes[1],
                            .hidden = sizes[2],
                            .reverse = d->reverse != 0,
                            .input_forget = d->input_forget != 0,
                            .has_bias = tiling->inputs[RC_BIAS].dtype != INGOT_UNDEFINED,
                            .has_peepholes = tiling->inputs[RC_PEEPHOLES].dtype != INGOT_UNDEFINED,
                            .has_lengths = tiling->inputs[RC_LENGTHS].dtype != INGOT_UNDEFINED,
                            .packed = (WeightPacking)d->packed,
                            .clip = float_from_param(d->clip),
                            .f = activation(d, 0),
                            .g = activation(d, 1),
                            .h = activation(d, 2)};
    p->standard = is_standard(p);

    /* One more cache line takes the last vector of products, and makes the number of lines odd, so
     * that rows fall into different cache sets. */
    int64_t state = round_up(p->hidden, CACHE_LINE_FLOATS);
    p->scratch.cell = state;
    p->scratch.products = 2 * state;
    p->scratch.rounded = (2 + MOST_GATES) * state;
    p->scratch.row =
        p->scratch.rounded + (p->packed == PACKED_BYTES ? 2 * state : 0) + CACHE_LINE_FLOATS;

    tiling->block_dim = p->hidden ? ceil_div(p->batch, SEQUENCES_PER_ITEM) : 0;
    tiling->scratch_bytes =
        p->scratch.row * smaller(p->batch, SEQUENCES_AT_ONCE) * (int64_t)sizeof(float);
    int64_t weights = saturating_mul(p->hidden, recurrence_gates(p->kind) * p->hidden);
    tiling->cost = saturating_mul(saturating_mul(p->steps, p->batch), saturating_mul(weights, 2));
}

int64_t recurrent_packed_floats(Recurrence kind, int64_t hidden, int lanes) {
    int64_t all = recurrence_gates(kind) * hidden, direct = recurrence_direct_gates(kind) * hidden;
    return (ceil_div(direct, lanes) + ceil_div(all - direct, lanes)) *
           recurrent_panel_floats(hidden, lanes);
}

void recurrent_pack(Recurrence kind, int64_t hidden, int lanes, const float *weights,
                    float *packed) {
    int64_t all = recurrence_gates(kind) * hidden, direct = recurrence_direct_gates(kind) * hidden;
    for (int64_t column = 0, count; column < all; column += count) {
        count = smaller(lanes, (column < direct ? direct : all) - column);
        for (int64_t row = 0; row < hidden; row++)
            memcpy(packed + row * lanes, weights + row * all + column,
                   (size_t)count * sizeof *packed);
        packed += recurrent_panel_floats(hidden, lanes);
    }
}

int64_t recurrent_packed_byte_floats(int64_t hidden, int lanes) {
    return round_up(ceil_div(recurrence_gates(RECURRENCE_LSTM) * hidden, lanes), BYTE_PANEL_UNIT) *
           recurrent_byte_panel_floats(hidden, lanes);
}

void recurrent_pack_bytes(int64_t hidden, int lanes, const float *centred, const float *scales,
                          float *packed) {
    static const int places[] = {0, 2, 1, 3};
    const int64_t columns = recurrence_gates(RECURRENCE_LSTM) * hidden;
    for (int64_t n = 0; n < columns; n++) {
        float *lane = packed + n / lanes * recurrent_byte_panel_floats(hidden, lanes) + n % lanes;
        int32_t zero = -UINT8_MAX;
        for (int64_t k = 0; k < hidden; k++)
            zero = (int32_t)larger(zero, -(int64_t)centred[k * columns + n]);
        for (int64_t k = 0; k < hidden; k++)
            ((uint8_t *)(lane + k / 4 * lanes))[places[k % 4]] =
                (uint8_t)((int32_t)centred[k * columns + n] + zero);
        lane += ceil_div(hidden, 4) * lanes;
        *lane = scales[n];
        memcpy(lane + lanes, &zero, sizeof zero);
    }
}
