/* The recurrence of linear attention. A work item is one head of one sequence, whose state stays
 * in the cache from token to token. */
#include "kernels/builtin/irregular/functions.h"

#include <string.h>

enum { QUERIES, KEYS, VALUES, FIRST_STATE, DECAY, RATES, OUTPUTS, LAST_STATE, ALL_STATES };

const char *tile_linear_attention(ingot_tiling *step) {
    REQUIRE(step_has(step, 6, 3, 0) && step_dense(step), "linear attention has the wrong operands");
    const Operand *in = step->inputs, *out = step->outputs;
    REQUIRE(operand_is(&in[QUERIES], INGOT_FLOAT, 5) && in[VALUES].rank == 4,
            "linear attention has operands of the wrong rank");
    const int64_t *q = in[QUERIES].shape;
    int64_t batch = q[0], tokens = q[1], heads = q[2], k = q[4], v = in[VALUES].shape[3];
    REQUIRE(HAS_SHAPE(&in[KEYS], INGOT_FLOAT, batch, tokens, heads, k) &&
                HAS_SHAPE(&in[VALUES], INGOT_FLOAT, batch, tokens, heads, v) &&
                HAS_SHAPE(&in[FIRST_STATE], INGOT_FLOAT, batch, heads, k, v) &&
                (!operand_present(&in[DECAY]) ||
                 has_shape(&in[DECAY], INGOT_FLOAT, 4, in[KEYS].shape)) &&
                (!operand_present(&in[RATES]) || has_shape(&in[RATES], INGOT_FLOAT, 3, q)) &&
                HAS_SHAPE(&out[0], INGOT_FLOAT, batch, tokens, heads, q[3], v) &&
                has_shape(&out[1], INGOT_FLOAT, 4, in[FIRST_STATE].shape) &&
                (HAS_SHAPE(&out[2], INGOT_FLOAT, batch, tokens, heads, k, v) ||
                 HAS_SHAPE(&out[2], INGOT_FLOAT, batch, 0, heads, k, v)),
            "linear attention has operands of the wrong type or shape");
    REQUIRE(k > 0 && v > 0, "linear attention needs heads that are not empty");
    step->block_dim = batch * heads;
    step->scratch_bytes = saturating_mul(v, sizeof(float));
    step->cost = saturating_mul(saturating_mul(operand_elements(&in[QUERIES]), v), 12);
    return NULL;
}

static void scale_row(float *row, float factor, int64_t count) {
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int j = 0; j < 8; j++)
            row[i + j] *= factor;
    for (; i < count; i++)
        row[i] *= factor;
}

/* Applies one token, numbered `at` among all tokens and heads, to its head's state. */
static void advance(const BuiltinArgs *args, int64_t at, float *state, float *update) {
    const Operand *in = args->tiling->inputs;
    int64_t readers = in[QUERIES].shape[3], k = in[KEYS].shape[3], v = in[VALUES].shape[3];
    const float *key = (const float *)args->data[KEYS] + at * k;
    const float *queries = (const float *)args->data[QUERIES] + at * readers * k;
    float *outputs = (float *)args->data[OUTPUTS] + at * readers * v;
    bool gated = operand_present(&in[DECAY]), delta = operand_present(&in[RATES]);
    memcpy(update, (const float *)args->data[VALUES] + at * v, (size_t)v * sizeof(float));
    for (int64_t i = 0; i < k; i++) {
        if (gated)
            scale_row(state + i * v, ((const float *)args->data[DECAY])[at * k + i], v);
        if (delta)
            add_scaled(update, state + i * v, -key[i], v);
    }
    if (delta)
        scale_row(update, ((const float *)args->data[RATES])[at], v);
    for (int64_t i = 0; i < readers * v; i++)
        outputs[i] = 0;
    for (int64_t i = 0; i < k; i++) {
        add_scaled(state + i * v, update, key[i], v);
        for (int64_t reader = 0; reader < readers; reader++)
            add_scaled(outputs + reader * v, state + i * v, queries[reader * k + i], v);
    }
}

int32_t run_linear_attention(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *in = args->tiling->inputs;
    int64_t tokens = in[KEYS].shape[1], heads = in[KEYS].shape[2];
    int64_t size = operand_span(&in[FIRST_STATE], 2, 4);
    size_t bytes = (size_t)size * sizeof(float);
    for (int64_t item = work->begin; item < work->end; item++) {
        float *state = (float *)args->data[LAST_STATE] + item * size;
        memmove(state, (const float *)args->data[FIRST_STATE] + item * size, bytes);
        for (int64_t token = 0; token < tokens; token++) {
            int64_t at = (item / heads * tokens + token) * heads + item % heads;
            advance(args, at, state, work->scratch);
            if (args->tiling->outputs[2].shape[1] > 0)
                memcpy((float *)args->data[ALL_STATES] + at * size, state, bytes);
        }
    }
    return INGOT_KERNEL_OK;
}
