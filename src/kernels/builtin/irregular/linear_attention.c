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
    step->cost = saturating_mul(saturating_mul(operand_elements(&in[QUERIES]), v), 12);
    return NULL;
}

/* The token numbered `at` among all tokens and heads. */
static LinearToken token_at(const BuiltinArgs *args, int64_t at, float *state) {
    const Operand *in = args->tiling->inputs;
    const float *const *data = (const float *const *)args->data;
    int64_t readers = in[QUERIES].shape[3], k = in[KEYS].shape[3], v = in[VALUES].shape[3];
    return (LinearToken){
        k,
        v,
        readers,
        .key = data[KEYS] + at * k,
        .value = data[VALUES] + at * v,
        .queries = data[QUERIES] + at * readers * k,
        .decay = operand_present(&in[DECAY]) ? data[DECAY] + at * k : NULL,
        .rate = operand_present(&in[RATES]) ? data[RATES] + at : NULL,
        .state = state,
        .outputs = (float *)args->data[OUTPUTS] + at * readers * v,
    };
}

int32_t run_linear_attention(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const Operand *in = args->tiling->inputs;
    int64_t tokens = in[KEYS].shape[1], heads = in[KEYS].shape[2];
    int64_t size = operand_span(&in[FIRST_STATE], 2, 4);
    size_t bytes = (size_t)size * sizeof(float);
    LinearStep *advance = PICK_ISA(attend_linearly);
    for (int64_t item = work->begin; item < work->end; item++) {
        float *state = (float *)args->data[LAST_STATE] + item * size;
        memmove(state, (const float *)args->data[FIRST_STATE] + item * size, bytes);
        for (int64_t token = 0; token < tokens; token++) {
            int64_t at = (item / heads * tokens + token) * heads + item % heads;
            LinearToken next = token_at(args, at, state);
            advance(&next);
            if (args->tiling->outputs[2].shape[1] > 0)
                memcpy((float *)args->data[ALL_STATES] + at * size, state, bytes);
        }
    }
    return INGOT_KERNEL_OK;
}
