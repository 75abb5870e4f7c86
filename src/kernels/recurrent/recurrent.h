/* RNN, GRU and LSTM cells in float32; see Recurrent in ir/graph.h. A work item is a few sequences
 * of the batch, through all their steps. */
#pragma once

#include "kernels/library/library.h"
#include "kernels/simd/per_isa.h"

#include <stdbool.h>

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

/* The operands of L_RECURRENT: those of P_RECURRENT, dense. */
enum {
    RC_GATES,
    RC_WEIGHTS,
    RC_HIDDEN,
    RC_CELL,
    RC_BIAS,
    RC_PEEPHOLES,
    RC_LENGTHS,
    RC_ALL_HIDDEN,
    RC_LAST_HIDDEN,
    RC_LAST_CELL
};

/* The weights are as the model gave them, or from recurrent_pack or recurrent_pack_bytes. */
typedef enum { UNPACKED, PACKED_FLOATS, PACKED_BYTES } WeightPacking;

typedef struct {
    int64_t kind; /* a Recurrence */
    int64_t reverse, input_forget;
    int64_t clip; /* a float */
    struct {
        int64_t function;    /* a GateFunction */
        int64_t alpha, beta; /* floats */
    } activations[3];
    int64_t packed; /* a WeightPacking */
} RecurrentDescriptor;

enum {
    SEQUENCES_PER_ITEM = 4,
    /* A thread takes up to this many of its sequences through each step together. */
    SEQUENCES_AT_ONCE = 32,
};

/* The tiling data of the library's kernel, and of the built-in one. */
typedef struct {
    Recurrence kind;
    int64_t steps, batch, hidden;
    bool reverse, input_forget, has_bias, has_peepholes, has_lengths;
    WeightPacking packed;
    bool standard; /* ONNX's default activations, with no clip, peepholes or coupled gates */
    float clip;
    GateActivation f, g, h;
    /* Each sequence has a row of scratch memory that starts with its hidden state. In floats: */
    struct {
        int64_t cell;     /* the cell state, or a GRU's hidden state once reset */
        int64_t products; /* of the hidden state and the weights of each gate */
        int64_t rounded;  /* the hidden state again, for PACKED_BYTES */
        int64_t row;      /* the whole */
    } scratch;
} RecurrentProblem;

/* Reads the problem off the step's operands, whose shapes agree. Sets its tiling data, work items,
 * scratch memory and cost. */
void recurrent_geometry(const RecurrentDescriptor *d, ingot_tiling *tiling);

DECLARE_PER_ISA(const LibraryKernel, recurrent_kernel);

static inline int recurrence_gates(Recurrence kind) {
    return kind == RECURRENCE_RNN ? 1 : kind == RECURRENCE_LSTM ? 4 : 3;
}

/* The gates whose weights multiply the hidden state itself. A GRU's last takes it once reset. */
static inline int recurrence_direct_gates(Recurrence kind) {
    return kind == RECURRENCE_GRU ? 2 : recurrence_gates(kind);
}

/* Weights [hidden, gates * hidden] are packed into panels that are one vector wide:
 *
 *       the direct gates' columns      the last gate's, in a GRU
 *     [ panel 0 | panel 1 | ..|00 ]  [ panel n | ..|00 ]
 *
 *     a panel:  row 0 | row 1 | .. | row hidden - 1 | a spare row if `hidden` is even
 *
 * The spare row keeps neighbouring panels out of each other's cache sets. */
static inline int64_t recurrent_panel_floats(int64_t hidden, int lanes) {
    return (hidden | 1) * lanes;
}
int64_t recurrent_packed_floats(Recurrence kind, int64_t hidden, int lanes);
/* `packed` starts as zeros. */
void recurrent_pack(Recurrence kind, int64_t hidden, int lanes, const float *weights,
                    float *packed);

/* An LSTM's weights in bytes have panels too, in whole units. A lane holds the unsigned codes of
 * four depths, in the order 0, 2, 1, 3, so that a mask or a shift leaves two neighbours:
 *
 *     a panel:  depths 0 to 3 | depths 4 to 7 | .. | scales | int32 zero points | perhaps a spare
 */
enum { BYTE_PANEL_UNIT = 4 };
static inline int64_t recurrent_byte_panel_floats(int64_t hidden, int lanes) {
    return recurrent_panel_floats((hidden + 3) / 4 + 2, lanes);
}
int64_t recurrent_packed_byte_floats(int64_t hidden, int lanes);
/* The whole numbers in a column of `centred` lie within 255 of each other and of 0. */
void recurrent_pack_bytes(int64_t hidden, int lanes, const float *centred, const float *scales,
                          float *packed);

#define BAD_SEQUENCE_LENGTH "a sequence length is negative, or more than the number of steps"

static inline bool lengths_are_valid(const int64_t *lengths, int64_t count, int64_t steps) {
    for (int64_t i = 0; i < count; i++)
        if (lengths[i] < 0 || lengths[i] > steps)
            return false;
    return true;
}
