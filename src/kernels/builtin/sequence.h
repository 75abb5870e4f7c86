/* The built-in kernels of pooling, attention and recurrent cells. A parameter that is a float holds
 * its bits. */
#pragma once

#include "kernels/builtin/builtin.h"

enum {
    /* x [N, in..., C] -> y [N, out..., C], dense, of float32, float64, int8 or uint8.
     * Parameters: the Pooling; then POOL_AXIS_PARAMS for each axis of the window. */
    K_POOL = FIRST_KERNEL_OF(FAMILY_SEQUENCE),
    /* The operands of P_ATTENTION. All but the masks and ranges have a last stride of 1. The ranges
     * and the parameters from ATTENTION_CAP on may be left out together. */
    K_ATTENTION,
    /* The operands of P_RECURRENT, dense, of float32 or float64. */
    K_RECURRENT,
};

enum { POOL_TAPS, POOL_STRIDE, POOL_DILATION, POOL_PAD_BEFORE, POOL_PAD_AFTER, POOL_AXIS_PARAMS };

enum {
    ATTENTION_SCALE,
    ATTENTION_FILL,
    ATTENTION_ZERO_NAN_ROWS,
    ATTENTION_BIAS_ON_FILL,
    ATTENTION_CAP,
    ATTENTION_ZERO_HIDDEN_ROWS,
    ATTENTION_PARAMS
};

enum {
    RECURRENT_KIND, /* a Recurrence */
    RECURRENT_REVERSE,
    RECURRENT_INPUT_FORGET,
    RECURRENT_CLIP,
    RECURRENT_ACTIVATIONS, /* three times: the GateFunction, alpha, beta */
    RECURRENT_PARAMS = RECURRENT_ACTIVATIONS + 9
};

extern const BuiltinFamily sequence_kernels;
