/* RNN, GRU and LSTM cells in float32. A work item is a few sequences of the batch. */
#pragma once

#include "kernels/recurrent/recurrent_product.h"
#include "kernels/simd/vector_math.h"

typedef struct {
    const float *gates, *weights, *first_hidden, *first_cell, *bias, *peepholes;
    const int64_t *lengths;
    float *all_hidden, *last_hidden, *last_cell;
} RecurrentData;

INLINE vf32 activate(GateActivation a, vf32 x) {
    vf32 zero = {0};
    switch (a.function) {
    case GATE_SIGMOID: return v_sigmoid(x);
    case GATE_TANH: return v_tanh(x);
    case GATE_RELU: return v_max(zero, x);
    case GATE_AFFINE: return x * a.alpha + a.beta;
    case GATE_LEAKY_RELU: return v_select(x < 0.0f, x * a.alpha, x);
    case GATE_THRESHOLDED_RELU: return v_zero_where(x <= a.alpha, x);
    case GATE_SCALED_TANH: return v_tanh(x * a.beta) * a.alpha;
    case GATE_HARD_SIGMOID: return v_clamp(x * a.alpha + a.beta, 0, 1);
    case GATE_ELU: return v_select(x < 0.0f, v_expm1(x) * a.alpha, x);
    case GATE_SOFTSIGN: return x / (v_abs(x) + 1.0f);
    default: return v_max(zero, x) + v_log1p(v_exp(-v_abs(x)));
    }
}

/* `activate`, or a function that calls it: one copy is enough where the choice is not constant. */
typedef vf32 Activator(GateActivation a, vf32 x);

/* One vector of one sequence's units during a step. */
typedef struct {
    const RecurrentProblem *p;
    Activator *activator;
    const float *inputs, *products; /* of the first gate */
    int64_t count;
} Units;

INLINE vf32 units_gate(const Units *u, const float *first, int gate) {
    return v_load_part(first + gate * u->p->hidden, u->count);
}

INLINE vf32 units_sum(const Units *u, int gate) {
    return units_gate(u, u->inputs, gate) + units_gate(u, u->products, gate);
}

INLINE vf32 units_open(const Units *u, GateActivation a, vf32 x) {
    float clip = u->p->clip;
    return u->activator(a, clip < V_INFINITY ? v_clamp(x, -clip, clip) : x);
}

INLINE vf32 lstm_gate(const Units *u, int gate, const float *peepholes, vf32 cell) {
    vf32 sum = units_sum(u, gate);
    if (u->p->has_peepholes)
        sum = v_fma(units_gate(u, peepholes, gate), cell, sum);
    return units_open(u, u->p->f, sum);
}

INLINE vf32 lstm_units(const Units *u, const float *peepholes, float *cell_state) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    vf32 cell = v_load(cell_state);
    vf32 input = lstm_gate(u, INPUT, peepholes, cell);
    vf32 forget = u->p->input_forget ? 1.0f - input : lstm_gate(u, FORGET, peepholes, cell);
    cell = v_fma(forget, cell, input * units_open(u, u->p->g, units_sum(u, CANDIDATE)));
    v_store(cell_state, cell);
    return lstm_gate(u, OUTPUT, peepholes, cell) * u->activator(u->p->h, cell);
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

INLINE vf32 gru_units(const Units *u, const float *bias, vf32 hidden) {
    vf32 recurrent = units_gate(u, u->products, GRU_CANDIDATE);
    if (u->p->has_bias)
        recurrent += v_load_part(bias, u->count);
    if (u->p->kind == RECURRENCE_GRU_LINEAR)
        recurrent *= units_open(u, u->p->f, units_sum(u, GRU_RESET));
    vf32 candidate = units_open(u, u->p->g, units_gate(u, u->inputs, GRU_CANDIDATE) + recurrent);
    vf32 update = units_open(u, u->p->f, units_sum(u, GRU_UPDATE));
    return v_fma(update, hidden, (1.0f - update) * candidate);
}

/* The sequences that a thread has in hand. Each has a row of scratch with these three parts. */
typedef struct {
    int64_t first, count, stride;
    float *hidden;
    float *cell; /* or a GRU's hidden state once reset */
    float *products;
} Sequences;

INLINE Units units_at(const RecurrentProblem *p, const RecurrentData *data, Activator *activator,
                      const Sequences *s, int64_t step, int64_t row, int64_t unit) {
    int64_t position = step * p->batch + s->first + row;
    return (Units){p, activator,
                   data->gates + position * recurrence_gates(p->kind) * p->hidden + unit,
                   s->products + row * s->stride + unit, lanes_from(unit, p->hidden)};
}

INLINE void recurrent_products(const RecurrentProblem *p, const RecurrentData *data,
                               Activator *activator, const Sequences *s, int64_t step) {
    int64_t direct = recurrence_direct_gates(p->kind) * p->hidden;
    StateProduct product = {
        .states = s->hidden,
        .weights = data->weights,
        .out = s->products,
        .depth = p->hidden,
        .columns = direct,
        .stride = s->stride,
        .weight_row = p->packed ? LANES : recurrence_gates(p->kind) * p->hidden,
        .weight_strip = p->packed ? packed_strip_floats(p->hidden, LANES) : LANES,
        .packed = p->packed,
    };
    state_product(&product, s->count, p->batch, step & 1);
    if (p->kind != RECURRENCE_GRU)
        return;
    for (int64_t row = 0; row < s->count; row++)
        for (int64_t unit = 0; unit < p->hidden; unit += LANES) {
            Units u = units_at(p, data, activator, s, step, row, unit);
            int64_t at = row * s->stride + unit;
            vf32 reset = units_open(&u, p->f, units_sum(&u, GRU_RESET));
            v_store(s->cell + at, reset * v_load(s->hidden + at));
        }
    product.states = s->cell;
    product.weights += p->packed ? (direct + LANES - 1) / LANES * product.weight_strip : direct;
    product.out += direct;
    product.columns = p->hidden;
    state_product(&product, s->count, p->batch, step & 1);
}

INLINE void recurrent_step(const RecurrentProblem *p, const RecurrentData *data,
                           Activator *activator, const Sequences *s, int64_t step) {
    recurrent_products(p, data, activator, s, step);
    for (int64_t row = 0; row < s->count; row++) {
        float *out = data->all_hidden + (step * p->batch + s->first + row) * p->hidden;
        if (p->has_lengths && step >= data->lengths[s->first + row]) {
            __builtin_memset(out, 0, (size_t)p->hidden * sizeof *out);
            continue;
        }
        for (int64_t unit = 0; unit < p->hidden; unit += LANES) {
            Units u = units_at(p, data, activator, s, step, row, unit);
            int64_t at = row * s->stride + unit;
            vf32 hidden;
            if (p->kind == RECURRENCE_LSTM)
                hidden =
                    lstm_units(&u, p->has_peepholes ? data->peepholes + unit : NULL, s->cell + at);
            else if (p->kind == RECURRENCE_RNN)
                hidden = units_open(&u, p->f, units_sum(&u, 0));
            else
                hidden =
                    gru_units(&u, p->has_bias ? data->bias + unit : NULL, v_load(s->hidden + at));
            v_store(s->hidden + at, hidden);
            v_store_part(out + unit, hidden, u.count);
        }
    }
}

/* A sequence of length 0 ends in a state of zeros, as in ONNX Runtime. */
INLINE void load_states(const RecurrentProblem *p, const RecurrentData *data, const Sequences *s,
                        float *to, const float *from) {
    for (int64_t row = 0; row < s->count; row++) {
        bool empty = p->has_lengths && data->lengths[s->first + row] == 0;
        for (int64_t unit = 0; unit < p->hidden; unit += LANES) {
            vf32 x = v_load_part(from + (s->first + row) * p->hidden + unit,
                                 lanes_from(unit, p->hidden));
            v_store(to + row * s->stride + unit, empty ? (vf32){0} : x);
        }
    }
}

INLINE void store_states(const RecurrentProblem *p, const Sequences *s, float *to,
                         const float *from) {
    for (int64_t row = 0; row < s->count; row++)
        for (int64_t unit = 0; unit < p->hidden; unit += LANES)
            v_store_part(to + (s->first + row) * p->hidden + unit,
                         v_load(from + row * s->stride + unit), lanes_from(unit, p->hidden));
}

/* False for BAD_SEQUENCE_LENGTH. */
INLINE bool recurrent(const RecurrentProblem *p, const RecurrentData *data, Activator *activator,
                      int64_t begin, int64_t end, float *scratch) {
    int64_t padded = (p->hidden + LANES - 1) / LANES * LANES;
    int64_t last = at_most(end * SEQUENCES_PER_ITEM, p->batch);
    Sequences s = {.stride = sequence_scratch_floats(p->hidden),
                   .hidden = scratch,
                   .cell = scratch + padded,
                   .products = scratch + 2 * padded};
    for (s.first = begin * SEQUENCES_PER_ITEM; s.first < last; s.first += SEQUENCES_AT_ONCE) {
        s.count =
            p->batch <= SEQUENCES_PER_ITEM ? p->batch : at_most(SEQUENCES_AT_ONCE, last - s.first);
        if (p->has_lengths && !lengths_are_valid(data->lengths + s.first, s.count, p->steps))
            return false;
        load_states(p, data, &s, s.hidden, data->first_hidden);
        if (p->kind == RECURRENCE_LSTM)
            load_states(p, data, &s, s.cell, data->first_cell);
        for (int64_t i = 0; i < p->steps; i++)
            recurrent_step(p, data, activator, &s, p->reverse ? p->steps - 1 - i : i);
        store_states(p, &s, data->last_hidden, s.hidden);
        if (p->kind == RECURRENCE_LSTM)
            store_states(p, &s, data->last_cell, s.cell);
    }
    return true;
}
