#include "ir/heavy_calls.h"

#include "kernels/builtin/linear.h"
#include "kernels/builtin/sequence.h"
#include "kernels/pool/pool.h"

#include <string.h>

_Static_assert((int)POOL_MAX == POOLING_MAX && (int)POOL_SUM == POOLING_SUM &&
                   (int)POOL_MEAN == POOLING_MEAN && (int)POOL_MEAN_PADDED == POOLING_MEAN_PADDED &&
                   (int)MAX_WINDOW_RANK == POOL_AXES,
               "the kernels number these as the graph does");

BuiltinCall conv_call(Arena *arena, const Node *node) {
    const Window *window = node->product.window;
    BuiltinCall call = {node->input_count > 2 ? K_BYTE_CONV : K_CONV};
    PUSH(arena, call.params, dim_of(node->product.groups));
    for (int i = 0; i < window->rank; i++) {
        PUSH(arena, call.params, dim_of(window->strides[i]));
        PUSH(arena, call.params, dim_of(window->dilations[i]));
        PUSH(arena, call.params, window->pads_before[i]);
    }
    return call;
}

BuiltinCall pool_call(Arena *arena, const Node *node) {
    const Window *window = node->pool.window;
    BuiltinCall call = {K_POOL};
    PUSH(arena, call.params, dim_of(node->pool.kind));
    for (int axis = 0; axis < window->rank; axis++) {
        PUSH(arena, call.params, window->taps[axis]);
        PUSH(arena, call.params, dim_of(window->strides[axis]));
        PUSH(arena, call.params, dim_of(window->dilations[axis]));
        PUSH(arena, call.params, window->pads_before[axis]);
        PUSH(arena, call.params, window->pads_after[axis]);
    }
    return call;
}

BuiltinCall attention_call(Arena *arena, const Node *node) {
    BuiltinCall call = {K_ATTENTION};
    PUSH(arena, call.params, dim_of(float_to_param(node->attention.scale)));
    PUSH(arena, call.params, dim_of(float_to_param(node->attention.fill)));
    PUSH(arena, call.params, dim_of(node->attention.zero_nan_rows));
    PUSH(arena, call.params, dim_of(node->attention.bias_on_fill));
    PUSH(arena, call.params, dim_of(float_to_param(node->attention.cap)));
    PUSH(arena, call.params, dim_of(node->attention.zero_hidden_rows));
    return call;
}

Recurrence recurrence_of(const Recurrent *recurrent) {
    if (recurrent->cell == CELL_GRU)
        return recurrent->linear_before_reset ? RECURRENCE_GRU_LINEAR : RECURRENCE_GRU;
    return recurrent->cell == CELL_LSTM ? RECURRENCE_LSTM : RECURRENCE_RNN;
}

GateActivation gate_activation(Arena *arena, Activation activation) {
    static const char *const names[GATE_FUNCTION_COUNT] = {
        [GATE_SIGMOID] = "sigmoid",
        [GATE_TANH] = "tanh",
        [GATE_RELU] = "relu",
        [GATE_AFFINE] = "affine",
        [GATE_LEAKY_RELU] = "leakyrelu",
        [GATE_THRESHOLDED_RELU] = "thresholdedrelu",
        [GATE_SCALED_TANH] = "scaledtanh",
        [GATE_HARD_SIGMOID] = "hardsigmoid",
        [GATE_ELU] = "elu",
        [GATE_SOFTSIGN] = "softsign",
        [GATE_SOFTPLUS] = "softplus",
    };
    if (!activation.name)
        return (GateActivation){0};
    for (GateFunction function = 0; function < GATE_FUNCTION_COUNT; function++)
        if (strcmp(activation.name, names[function]) == 0)
            return (GateActivation){function, activation.alpha, activation.beta};
    arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "'%s' is not an activation of recurrent cells",
               activation.name);
}

BuiltinCall recurrent_call(Arena *arena, const Node *node) {
    const Recurrent *recurrent = node->recurrent;
    BuiltinCall call = {K_RECURRENT};
    PUSH(arena, call.params, dim_of(recurrence_of(recurrent)));
    PUSH(arena, call.params, dim_of(recurrent->reverse));
    PUSH(arena, call.params, dim_of(recurrent->input_forget));
    PUSH(arena, call.params, dim_of(float_to_param(recurrent->clip)));
    for (size_t i = 0; i < COUNT(recurrent->activations); i++) {
        GateActivation activation = gate_activation(arena, recurrent->activations[i]);
        PUSH(arena, call.params, dim_of(activation.function));
        PUSH(arena, call.params, dim_of(float_to_param(activation.alpha)));
        PUSH(arena, call.params, dim_of(float_to_param(activation.beta)));
    }
    return call;
}
