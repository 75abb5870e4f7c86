/* RNN, GRU and LSTM. The input of all steps is projected by one matmul per direction, which leaves
 * only the recurrence itself to ir_recurrent. */
#include "onnx/ops/standard.h"

#include <math.h>
#include <strings.h>

enum { IN_X, IN_W, IN_R, IN_BIAS, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };
enum {
    IN_W_SCALE = IN_PEEPHOLES + 1,
    IN_W_ZERO,
    IN_R_SCALE,
    IN_R_ZERO
}; /* DynamicQuantizeLSTM's */
typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } Direction;

static const struct {
    int gates, activation_count;
    const char *activations[3];
} cells[] = {
    [CELL_RNN] = {1, 1, {"tanh"}},
    [CELL_GRU] = {3, 2, {"sigmoid", "tanh"}},
    [CELL_LSTM] = {4, 3, {"sigmoid", "tanh", "tanh"}},
};

static const struct {
    Activation defaults;
    int parameters;
} known_activations[] = {
    {{"relu"}, 0},
    {{"tanh"}, 0},
    {{"sigmoid"}, 0},
    {{"softsign"}, 0},
    {{"softplus"}, 0},
    {{"leakyrelu", 0.01f}, 1},
    {{"thresholdedrelu", 1}, 1},
    {{"elu", 1}, 1},
    {{"affine", 1, 0}, 2},
    {{"scaledtanh", 1, 1}, 2},
    {{"hardsigmoid", 0.2f, 0.5f}, 2},
};

/* Each activation consumes the next alpha and beta only if it has such a parameter. */
typedef struct {
    Floats alphas, betas;
} ActivationParameters;

static void take_next(Floats *list, float *parameter) {
    if (list->count == 0)
        return;
    *parameter = *list->items++;
    list->count--;
}

static Activation find_activation(Builder *b, const char *name, ActivationParameters *left) {
    for (size_t i = 0; i < COUNT(known_activations); i++) {
        Activation activation = known_activations[i].defaults;
        if (strcasecmp(name, activation.name) != 0)
            continue;
        if (known_activations[i].parameters >= 1)
            take_next(&left->alphas, &activation.alpha);
        if (known_activations[i].parameters >= 2)
            take_next(&left->betas, &activation.beta);
        return activation;
    }
    ir_invalid(b, "'%s' is not an activation that ONNX defines for recurrent cells", name);
}

static void read_cells(const Lowering *l, Direction direction, int count, Recurrent *out) {
    CellKind cell = l->def->variant;
    int per_cell = cells[cell].activation_count;
    Texts names = attr_texts(l, "activations");
    if (names.count != 0 && names.count < count * per_cell)
        ir_invalid(l->b, "'activations' has %d names but needs %d", names.count, count * per_cell);
    ActivationParameters left = {attr_floats(l, "activation_alpha"),
                                 attr_floats(l, "activation_beta")};
    float clip = attr_float(l, "clip", INFINITY);
    if (!(clip >= 0))
        ir_invalid(l->b, "'clip' is %g, but must not be negative", clip);
    for (int d = 0; d < count; d++) {
        out[d] = (Recurrent){
            .cell = cell,
            .reverse = direction == REVERSE || d == 1,
            .linear_before_reset = cell == CELL_GRU && attr_int(l, "linear_before_reset", 0),
            .input_forget = cell == CELL_LSTM && attr_int(l, "input_forget", 0),
            .quantized = l->def->domain != NULL,
            .clip = clip,
        };
        for (int i = 0; i < per_cell; i++) {
            const char *name = names.count ? (const char *)names.items[d * per_cell + i].data
                                           : cells[cell].activations[i];
            out[d].activations[i] = find_activation(l->b, name, &left);
        }
    }
}

/* Checks the node's inputs, puts the batch on axis 1 and fills in the states. */
static void read_inputs(const Lowering *l, Dim directions, bool batch_first, Value **in) {
    Builder *b = l->b;
    CellKind cell = l->def->variant;
    require_rank(l, in[IN_X], 3, 3, "the input");
    require_rank(l, in[IN_R], 3, 3, "the recurrent weights");
    if (batch_first)
        in[IN_X] = ir_move_axis(b, in[IN_X], 0, 1);
    Dim batch = in[IN_X]->shape.dims[1], hidden = in[IN_R]->shape.dims[2];
    if (has_attr(l, "hidden_size"))
        hidden = ir_require_equal(b, hidden, dim_of(attr_int(l, "hidden_size", 0)),
                                  "the recurrent weights' width and 'hidden_size'");
    Dim gates = dim_mul(hidden, dim_of(cells[cell].gates));
    in[IN_R] = with_shape(l, in[IN_R], SHAPE(directions, gates, hidden), "the recurrent weights");
    require_rank(l, in[IN_W], 3, 3, "the weights");
    in[IN_W] =
        with_shape(l, in[IN_W], SHAPE(directions, gates, in[IN_W]->shape.dims[2]), "the weights");
    if (in[IN_BIAS])
        in[IN_BIAS] =
            with_shape(l, in[IN_BIAS], SHAPE(directions, dim_add(gates, gates)), "the bias");
    if (in[IN_PEEPHOLES])
        in[IN_PEEPHOLES] = with_shape(
            l, in[IN_PEEPHOLES], SHAPE(directions, dim_mul(hidden, dim_of(3))), "the peepholes");
    if (in[IN_LENGTHS]) {
        require_type(l, in[IN_LENGTHS], INTEGERS, "the sequence lengths");
        in[IN_LENGTHS] = ir_cast(
            b, with_shape(l, in[IN_LENGTHS], SHAPE(batch), "the sequence lengths"), INGOT_INT64);
    }
    Shape state = SHAPE(directions, batch, hidden);
    for (int i = IN_HIDDEN; i <= (cell == CELL_LSTM ? IN_CELL : IN_HIDDEN); i++) {
        if (!in[i]) {
            in[i] = filled(b, in[IN_X]->dtype, state, 0);
            continue;
        }
        require_rank(l, in[i], 3, 3, "the initial state");
        in[i] = with_shape(l, batch_first ? ir_move_axis(b, in[i], 0, 1) : in[i], state,
                           "the initial state");
    }
}

/* A scale or zero point as [directions, 1 or gates]. */
static Value *by_direction(const Lowering *l, int input, const char *what) {
    Value *x = required_input(l, input, what);
    require_rank(l, x, 1, 2, what);
    const Dim *weights = l->inputs[IN_R]->shape.dims;
    return x->shape.rank == 2 ? with_shape(l, x, SHAPE(weights[0], weights[2]), what)
                              : ir_unsqueeze(l->b, with_shape(l, x, SHAPE(weights[0]), what), 1);
}

static Value *integer_projection(const Lowering *l, Value *x, Value *weights, int direction) {
    Value *scale = pick(l->b, by_direction(l, IN_W_SCALE, "the weights' scale"), 0, direction);
    Value *zero = pick(l->b, by_direction(l, IN_W_ZERO, "the weights' zero point"), 0, direction);
    return standard(l, (Standard){"DynamicQuantizeMatMul", OPERANDS(x, weights, scale, zero),
                                  .domain = MICROSOFT_DOMAIN});
}

/* Of one direction's recurrent weights [hidden, gates]. */
static Value *dequantized(const Lowering *l, Value *codes, int direction) {
    Builder *b = l->b;
    Value *scale = pick(b, by_direction(l, IN_R_SCALE, "the recurrent scale"), 0, direction);
    Value *zero = pick(b, by_direction(l, IN_R_ZERO, "the recurrent zero point"), 0, direction);
    return ir_mul(b, ir_sub(b, as_real(b, codes), as_real(b, zero)), scale);
}

static Values run_direction(const Lowering *l, Value *const *in, int d,
                            const Recurrent *recurrent) {
    Builder *b = l->b;
    const bool quantized = recurrent->quantized;
    Value *w = ir_move_axis(b, pick(b, in[IN_W], 0, d), 0, 1);
    Value *r = ir_move_axis(b, pick(b, in[IN_R], 0, d), 0, 1);
    Value *operands[RECURRENT_INPUTS] = {
        [RECURRENT_GATES] =
            quantized ? integer_projection(l, in[IN_X], w, d) : ir_matmul(b, in[IN_X], w),
        [RECURRENT_WEIGHTS] = quantized ? dequantized(l, r, d) : r,
        [RECURRENT_HIDDEN] = pick(b, in[IN_HIDDEN], 0, d),
        [RECURRENT_CELL] = in[IN_CELL] ? pick(b, in[IN_CELL], 0, d) : NULL,
        [RECURRENT_PEEPHOLES] = in[IN_PEEPHOLES] ? pick(b, in[IN_PEEPHOLES], 0, d) : NULL,
        [RECURRENT_LENGTHS] = in[IN_LENGTHS],
    };
    if (in[IN_BIAS]) {
        Dim gates = in[IN_R]->shape.dims[1], hidden = in[IN_R]->shape.dims[2];
        Value *both = pick(b, in[IN_BIAS], 0, d);
        Value *state_bias = slice_range(b, both, 0, gates, gates);
        if (recurrent->linear_before_reset) { /* the hidden gate's bias is reset too */
            Dim others = dim_sub(gates, hidden);
            operands[RECURRENT_BIAS] = slice_range(b, state_bias, 0, others, hidden);
            state_bias = slice_range(b, state_bias, 0, dim_of(0), others);
            state_bias = ir_pad(b, state_bias, 0, dim_of(0), hidden, ir_like(b, both, 0));
        }
        Value *bias = ir_add(b, slice_range(b, both, 0, dim_of(0), gates), state_bias);
        operands[RECURRENT_GATES] = ir_add(b, operands[RECURRENT_GATES], bias);
    }
    return ir_recurrent(b, operands, recurrent);
}

static Value *run_directions(Lowering *l, Value **in) {
    Builder *b = l->b;
    Direction direction =
        attr_choice(l, "direction", CHOICES("forward", "reverse", "bidirectional"));
    int count = direction == BIDIRECTIONAL ? 2 : 1;
    bool batch_first = attr_int(l, "layout", 0);
    Recurrent recurrents[2];
    read_cells(l, direction, count, recurrents);
    read_inputs(l, dim_of(count), batch_first, in);

    Values results[2];
    for (int d = 0; d < count; d++)
        results[d] = run_direction(l, in, d, &recurrents[d]);
    for (int i = 0; i < l->def->outputs; i++) {
        int axis = i == 0 ? 1 : 0; /* of the directions; the batch follows it */
        Value *parts[2];
        for (int d = 0; d < count; d++)
            parts[d] = ir_unsqueeze(b, results[d].items[i], axis);
        Value *joined = ir_concat(b, parts, count, axis);
        l->outputs[i] = batch_first ? ir_move_axis(b, joined, axis + 1, 0) : joined;
    }
    return l->outputs[0];
}

static Value *lower_recurrent(Lowering *l) {
    Value *in[IN_PEEPHOLES + 1] = {0};
    for (int i = 0; i < l->input_count; i++)
        in[i] = l->inputs[i];
    return run_directions(l, in);
}

/* Its weights are 8-bit, and transposed. ONNX Runtime rounds the hidden state to 8 bits at each
 * step, by a range that depends on how its threads divide the batch. Here a state keeps up to 16,
 * and has a scale of its own. */
static Value *lower_quantized_lstm(Lowering *l) {
    Value **in = COPY(l->arena, Value *, l->inputs, IN_PEEPHOLES + 1);
    for (int i = IN_W; i <= IN_R; i++) {
        require_rank(l, in[i], 3, 3, "the weights");
        if (in[i]->dtype != INGOT_INT8 && in[i]->dtype != INGOT_UINT8)
            ir_invalid(l->b, "the weights must be int8 or uint8");
        in[i] = ir_move_axis(l->b, in[i], 1, 2);
    }
    if (required_input(l, IN_R_ZERO, "the recurrent zero point")->dtype != in[IN_R]->dtype)
        ir_invalid(l->b, "the recurrent zero point must have the type of its weights");
    return run_directions(l, in);
}

const OpDef recurrent_ops[] = {
    {"RNN", 1, {3, 6}, FLOATS, lower_recurrent, .variant = CELL_RNN, .outputs = 2},
    {"GRU", 1, {3, 6}, FLOATS, lower_recurrent, .variant = CELL_GRU, .outputs = 2},
    {"LSTM", 1, {3, 8}, FLOATS, lower_recurrent, .variant = CELL_LSTM, .outputs = 3},
    {"DynamicQuantizeLSTM",
     1,
     {3, 12},
     FLOATS,
     lower_quantized_lstm,
     .variant = CELL_LSTM,
     .outputs = 3,
     .domain = MICROSOFT_DOMAIN,
     .note = "The hidden state keeps more than the 8 bits that ONNX Runtime rounds it to."},
    {0},
};
