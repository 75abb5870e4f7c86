/* The steps of recurrent cells, a hidden unit to a lane. */
#include "kernels/recurrent/recurrent.h"

#include "kernels/library/linked.h"
#include "kernels/recurrent/state_product.h"
#include "kernels/simd/vector_math.h"

static __attribute__((noinline)) vf32 activate_any(const GateActivation *a, vf32 x) {
    vf32 zero = {0};
    switch (a->function) {
    case GATE_SIGMOID: return v_sigmoid(x);
    case GATE_TANH: return v_tanh(x);
    case GATE_RELU: return v_max(zero, x);
    case GATE_AFFINE: return x * a->alpha + a->beta;
    case GATE_LEAKY_RELU: return v_select(x < 0.0f, x * a->alpha, x);
    case GATE_THRESHOLDED_RELU: return v_zero_where(x <= a->alpha, x);
    case GATE_SCALED_TANH: return v_tanh(x * a->beta) * a->alpha;
    case GATE_HARD_SIGMOID: return v_clamp(x * a->alpha + a->beta, 0, 1);
    case GATE_ELU: return v_select(x < 0.0f, v_expm1(x) * a->alpha, x);
    case GATE_SOFTSIGN: return x / (v_abs(x) + 1.0f);
    default: return v_max(zero, x) + v_log1p(v_exp(-v_abs(x)));
    }
}

/* One vector of one sequence's units during a step. */
typedef struct {
    const RecurrentProblem *p;
    bool standard;                  /* a constant; see RecurrentProblem */
    const float *inputs, *products; /* of the first gate */
    int64_t hidden, count;
} Units;

INLINE vf32 load_gate(const Units *u, const float *first, int gate) {
    return v_load_part(first + gate * u->hidden, u->count);
}

INLINE vf32 gate_sum(const Units *u, int gate) {
    return load_gate(u, u->inputs, gate) + load_gate(u, u->products, gate);
}

/* `usual` is what `a` is in a standard cell. */
INLINE vf32 activate(const Units *u, const GateActivation *a, GateFunction usual, vf32 x) {
    if (u->standard)
        return usual == GATE_SIGMOID ? v_sigmoid(x) : v_tanh(x);
    return activate_any(a, x);
}

INLINE vf32 clipped(const Units *u, vf32 x) {
    return !u->standard && u->p->clip < V_INFINITY ? v_clamp(x, -u->p->clip, u->p->clip) : x;
}

INLINE vf32 open_gate(const Units *u, vf32 sum) {
    return activate(u, &u->p->f, GATE_SIGMOID, clipped(u, sum));
}

INLINE vf32 candidate(const Units *u, vf32 sum) {
    return activate(u, &u->p->g, GATE_TANH, clipped(u, sum));
}

INLINE vf32 lstm_gate(const Units *u, int gate, const float *peepholes, vf32 cell) {
    vf32 sum = gate_sum(u, gate);
    return open_gate(u, peepholes ? v_fma(load_gate(u, peepholes, gate), cell, sum) : sum);
}

INLINE vf32 lstm_units(const Units *u, const float *peepholes, float *cell_state) {
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    vf32 cell = v_load(cell_state);
    vf32 input = lstm_gate(u, INPUT, peepholes, cell);
    vf32 forget =
        !u->standard && u->p->input_forget ? 1.0f - input : lstm_gate(u, FORGET, peepholes, cell);
    cell = v_fma(forget, cell, input * candidate(u, gate_sum(u, CANDIDATE)));
    v_store(cell_state, cell);
    return lstm_gate(u, OUTPUT, peepholes, cell) * activate(u, &u->p->h, GATE_TANH, cell);
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

INLINE vf32 gru_units(const Units *u, const float *bias, vf32 hidden) {
    vf32 recurrent = load_gate(u, u->products, GRU_CANDIDATE);
    if (bias)
        recurrent += v_load_part(bias, u->count);
    if (u->p->kind == RECURRENCE_GRU_LINEAR)
        recurrent *= open_gate(u, gate_sum(u, GRU_RESET));
    vf32 fresh = candidate(u, load_gate(u, u->inputs, GRU_CANDIDATE) + recurrent);
    vf32 update = open_gate(u, gate_sum(u, GRU_UPDATE));
    return v_fma(update, hidden, (1.0f - update) * fresh);
}

/* The elementwise parts of a step. */
typedef enum { UPDATE_RNN, UPDATE_GRU, UPDATE_LSTM, RESET_GRU } CellPart;

/* One sequence during a step. */
typedef struct {
    const float *inputs, *bias, *peepholes; /* the last two may be NULL */
    float *scratch, *out;
} Sequence;

INLINE void update_vector(const RecurrentProblem *p, Sequence s, CellPart part, bool standard,
                          int64_t unit, int64_t count) {
    float *hidden = s.scratch + unit, *cell = hidden + p->scratch.cell;
    const Units u = {p, standard, s.inputs + unit, hidden + p->scratch.products, p->hidden, count};
    if (part == RESET_GRU) {
        v_store(cell, open_gate(&u, gate_sum(&u, GRU_RESET)) * v_load(hidden));
        return;
    }
    vf32 next;
    if (part == UPDATE_LSTM)
        next = lstm_units(&u, !standard && s.peepholes ? s.peepholes + unit : NULL, cell);
    else if (part == UPDATE_GRU)
        next = gru_units(&u, s.bias ? s.bias + unit : NULL, v_load(hidden));
    else
        next = activate(&u, &p->f, GATE_TANH, clipped(&u, gate_sum(&u, 0)));
    v_store(hidden, next);
    v_store_part(s.out + unit, next, count);
}

INLINE void update_units(const RecurrentProblem *p, Sequence s, CellPart part, bool standard) {
    for (int64_t unit = 0; unit < p->hidden; unit += LANES)
        update_vector(p, s, part, standard, unit, lanes_from(unit, p->hidden));
}

/* Standard cells have loops of their own, with the activations inline. */
INLINE void update(const RecurrentProblem *p, Sequence s, CellPart part) {
    if (!p->standard)
        update_units(p, s, part, false);
    else if (part == UPDATE_LSTM)
        update_units(p, s, UPDATE_LSTM, true);
    else if (part == UPDATE_GRU)
        update_units(p, s, UPDATE_GRU, true);
    else if (part == RESET_GRU)
        update_units(p, s, RESET_GRU, true);
    else
        update_units(p, s, UPDATE_RNN, true);
}

/* The sequences that a thread has in hand. */
typedef struct {
    const RecurrentProblem *p;
    void *const *data;
    const int64_t *lengths; /* theirs, or NULL */
    int64_t first, count;
    float *scratch;
} Batch;

static void update_all(const Batch *batch, int64_t step, CellPart part) {
    const RecurrentProblem *p = batch->p;
    for (int64_t row = 0; row < batch->count; row++) {
        int64_t at = (step * p->batch + batch->first + row) * p->hidden;
        Sequence s = {(const float *)batch->data[RC_GATES] + at * recurrence_gates(p->kind),
                      p->has_bias ? batch->data[RC_BIAS] : NULL,
                      p->has_peepholes ? batch->data[RC_PEEPHOLES] : NULL,
                      batch->scratch + row * p->scratch.row,
                      (float *)batch->data[RC_ALL_HIDDEN] + at};
        if (part == RESET_GRU || !batch->lengths || step < batch->lengths[row])
            update(p, s, part);
        else
            __builtin_memset(s.out, 0, (size_t)p->hidden * sizeof *s.out);
    }
}

static void take_steps(const Batch *batch) {
    const RecurrentProblem *p = batch->p;
    const bool in_bytes = IS_LINKED(L_RECURRENT) && p->packed == PACKED_BYTES;
    const StateProduct direct = {
        .states = batch->scratch,
        .weights = batch->data[RC_WEIGHTS],
        .out = batch->scratch + p->scratch.products,
        .rounded = batch->scratch + p->scratch.rounded,
        .rows = batch->count,
        .depth = p->hidden,
        .columns = recurrence_direct_gates(p->kind) * p->hidden,
        .stride = p->scratch.row,
        .weight_row = p->packed ? LANES : recurrence_gates(p->kind) * p->hidden,
        .weight_panel = in_bytes    ? recurrent_byte_panel_floats(p->hidden, LANES)
                        : p->packed ? recurrent_panel_floats(p->hidden, LANES)
                                    : LANES,
        .padded = p->packed != UNPACKED,
    };
    StateProduct after_reset = direct;
    if (p->kind == RECURRENCE_GRU) {
        after_reset.states += p->scratch.cell;
        after_reset.weights +=
            p->packed ? (direct.columns + LANES - 1) / LANES * direct.weight_panel : direct.columns;
        after_reset.out += direct.columns;
        after_reset.columns = p->hidden;
    }
    const CellPart part = p->kind == RECURRENCE_LSTM  ? UPDATE_LSTM
                          : p->kind == RECURRENCE_RNN ? UPDATE_RNN
                                                      : UPDATE_GRU;
    for (int64_t i = 0; i < p->steps; i++) {
        int64_t step = p->reverse ? p->steps - 1 - i : i;
        (in_bytes ? PER_ISA(multiply_states_by_bytes) : PER_ISA(multiply_states))(&direct,
                                                                                  step & 1);
        if (p->kind == RECURRENCE_GRU) {
            update_all(batch, step, RESET_GRU);
            PER_ISA(multiply_states)(&after_reset, step & 1);
        }
        update_all(batch, step, part);
    }
}

/* A sequence of length 0 ends in a state of zeros, as in ONNX Runtime. */
static void load_states(const Batch *batch, int64_t offset, const float *from) {
    const int64_t hidden = batch->p->hidden;
    for (int64_t row = 0; row < batch->count; row++) {
        const float *state = from + (batch->first + row) * hidden;
        float *to = batch->scratch + row * batch->p->scratch.row + offset;
        bool empty = batch->lengths && batch->lengths[row] == 0;
        for (int64_t unit = 0; unit < hidden; unit += LANES)
            v_store(to + unit,
                    empty ? (vf32){0} : v_load_part(state + unit, lanes_from(unit, hidden)));
    }
}

static void store_states(const Batch *batch, int64_t offset, float *to) {
    const int64_t hidden = batch->p->hidden;
    for (int64_t row = 0; row < batch->count; row++) {
        const float *from = batch->scratch + row * batch->p->scratch.row + offset;
        float *state = to + (batch->first + row) * hidden;
        for (int64_t unit = 0; unit < hidden; unit += LANES)
            v_store_part(state + unit, v_load(from + unit), lanes_from(unit, hidden));
    }
}

static const char *tile(ingot_tiling *tiling) {
    recurrent_geometry(descriptor_of(tiling), tiling);
    return NULL;
}

static int32_t run(const void *arguments, ingot_work *work) {
    const BuiltinArgs *args = arguments;
    const RecurrentProblem *p = args->tiling->tiling_data;
    CONTRACT(work->begin < work->end && work->end <= args->tiling->block_dim);
    CONTRACT(args->tiling->output_count == (p->kind == RECURRENCE_LSTM ? 3 : 2));
    const int64_t end = at_most(work->end * SEQUENCES_PER_ITEM, p->batch);
    for (int64_t first = work->begin * SEQUENCES_PER_ITEM; first < end;
         first += SEQUENCES_AT_ONCE) {
        const int64_t *lengths =
            p->has_lengths ? (const int64_t *)args->data[RC_LENGTHS] + first : NULL;
        const Batch batch = {
            p, args->data, lengths, first, at_most(SEQUENCES_AT_ONCE, end - first), work->scratch};
        if (lengths && !lengths_are_valid(lengths, batch.count, p->steps)) {
            work->fault.message = BAD_SEQUENCE_LENGTH;
            return INGOT_KERNEL_INVALID;
        }
        load_states(&batch, 0, args->data[RC_HIDDEN]);
        if (p->kind == RECURRENCE_LSTM)
            load_states(&batch, p->scratch.cell, args->data[RC_CELL]);
        take_steps(&batch);
        store_states(&batch, 0, args->data[RC_LAST_HIDDEN]);
        if (p->kind == RECURRENCE_LSTM)
            store_states(&batch, p->scratch.cell, args->data[RC_LAST_CELL]);
    }
    return INGOT_KERNEL_OK;
}

const LibraryKernel PER_ISA(recurrent_kernel) = {tile, run, sizeof(RecurrentProblem)};
