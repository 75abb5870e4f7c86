/* What a recurrent kernel computes. See Recurrent in ir/graph.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These two are stored in model files: append only. */
typedef enum {
    RECURRENCE_RNN,
    RECURRENCE_GRU,
    RECURRENCE_LSTM,
    RECURRENCE_GRU_LINEAR, /* linear_before_reset */
    RECURRENCE_COUNT
} Recurrence;

typedef enum {
    GATE_SIGMOID,
    GATE_TANH,
    GATE_RELU,
    GATE_AFFINE,
    GATE_LEAKY_RELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_HARD_SIGMOID,
    GATE_ELU,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS,
    GATE_FUNCTION_COUNT
} GateFunction;

typedef struct {
    GateFunction function;
    float alpha, beta;
} GateActivation;

typedef struct {
    Recurrence kind;
    int64_t steps, batch, hidden;
    bool reverse, input_forget, has_bias, has_peepholes, has_lengths;
    /* If set, `hidden` is a constant and the weights are laid out as packed_strip_floats says. */
    bool packed;
    float clip;
    GateActivation f, g, h;
} RecurrentProblem;

enum {
    SEQUENCES_PER_ITEM = 4,
    /* A thread takes up to this many of its sequences through each step together. */
    SEQUENCES_AT_ONCE = 32,
};

/* Room for two states and four gates in whole vectors, in an odd number of cache lines. */
enum { SEQUENCE_PARTS = 6, SEQUENCE_LINE = 16 };
static inline int64_t sequence_scratch_floats(int64_t hidden) {
    return ((hidden + SEQUENCE_LINE - 1) / SEQUENCE_LINE * SEQUENCE_PARTS + 1) * SEQUENCE_LINE;
}

#define BAD_SEQUENCE_LENGTH "a sequence length is negative, or more than the number of steps"

static inline int recurrence_gates(Recurrence kind) {
    return kind == RECURRENCE_RNN ? 1 : kind == RECURRENCE_LSTM ? 4 : 3;
}

/* The gates whose weights multiply the hidden state itself. A GRU's last multiplies it once reset.
 */
static inline int recurrence_direct_gates(Recurrence kind) {
    return kind == RECURRENCE_GRU ? 2 : recurrence_gates(kind);
}

/* Packed weights are strips one vector wide: those of the direct gates, then those of the rest. A
 * spare row keeps neighbouring strips out of each other's cache sets. */
static inline int64_t packed_strip_floats(int64_t hidden, int lanes) {
    return (hidden | 1) * lanes;
}

static inline bool lengths_are_valid(const int64_t *lengths, int64_t count, int64_t steps) {
    for (int64_t i = 0; i < count; i++)
        if (lengths[i] < 0 || lengths[i] > steps)
            return false;
    return true;
}
