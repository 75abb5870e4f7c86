#include "kernels/attention/attention.h"

#include "kernels/builtin/operands.h"
#include "kernels/builtin/sequence_kernels.h"

#define FIELD(name) (offsetof(AttentionDescriptor, name) / sizeof(int64_t))
_Static_assert(FIELD(scale) == ATTENTION_SCALE && FIELD(fill) == ATTENTION_FILL &&
                   FIELD(zero_nan_rows) == ATTENTION_ZERO_NAN_ROWS &&
                   FIELD(bias_on_fill) == ATTENTION_BIAS_ON_FILL && FIELD(cap) == ATTENTION_CAP &&
                   FIELD(zero_hidden_rows) == ATTENTION_ZERO_HIDDEN_ROWS,
               "the parameters are the descriptor");

/* Whether it has the result's batch axes, and then these two. */
static bool is_matrices(const Operand *operand, const Operand *result, DType dtype, int64_t rows,
                        int64_t columns) {
    int rank = result->rank - 2;
    return operand_is(operand, dtype, rank + 2) && operand->shape[rank] == rows &&
           operand->shape[rank + 1] == columns &&
           memcmp(operand->shape, result->shape, (size_t)rank * sizeof(int64_t)) == 0;
}

static bool has_dense_rows(const Operand *operand) {
    int last = operand->rank - 1;
    return operand->shape[last] <= 1 || operand->strides[last] == 1 || !operand_elements(operand);
}

const char *tile_attention(ingot_tiling *step) {
    REQUIRE(step_has(step, AT_RANGES, 1, ATTENTION_CAP) ||
                step_has(step, AT_RESULT, 1, ATTENTION_PARAMS),
            "has the wrong operands");
    const Operand *in = step->inputs, *y = step->outputs;
    int rank = y->rank - 2;
    REQUIRE(rank >= 0 && y->rank <= INGOT_MAX_RANK && in[AT_K].rank == y->rank, "needs matrices");
    int64_t queries = y->shape[rank], width = y->shape[rank + 1];
    int64_t keys = in[AT_K].shape[rank], depth = in[AT_K].shape[rank + 1];
    REQUIRE(is_matrices(&in[AT_Q], y, INGOT_FLOAT, queries, depth) &&
                is_matrices(&in[AT_K], y, INGOT_FLOAT, keys, depth) &&
                is_matrices(&in[AT_V], y, INGOT_FLOAT, keys, width) && y->dtype == INGOT_FLOAT,
            "the queries, keys, values and result do not match");
    REQUIRE(has_dense_rows(&in[AT_Q]) && has_dense_rows(&in[AT_K]) && has_dense_rows(&in[AT_V]) &&
                has_dense_rows(y),
            "needs a last stride of 1");
    REQUIRE(!operand_present(&in[AT_BIAS]) ||
                is_matrices(&in[AT_BIAS], y, INGOT_FLOAT, queries, keys),
            "the bias does not match the scores");
    REQUIRE(!operand_present(&in[AT_KEEP]) ||
                is_matrices(&in[AT_KEEP], y, INGOT_BOOL, queries, keys),
            "the mask does not match the scores");
    REQUIRE(step->input_count == AT_RANGES || !operand_present(&in[AT_RANGES]) ||
                is_matrices(&in[AT_RANGES], y, INGOT_INT64, queries, 2),
            "the ranges of keys do not match the queries");
    step->block_dim = 0;
    if (operand_elements(y) == 0)
        return NULL;
    const int64_t limit = INT64_C(1) << 48;
    REQUIRE(keys < limit && depth < limit && width < limit &&
                saturating_mul(keys, depth + width) < limit,
            "is too large");
    AttentionDescriptor descriptor = {0};
    memcpy(&descriptor, step->params, (size_t)step->param_count * sizeof(int64_t));
    attention_geometry(&descriptor, *PICK_ISA(attention_lanes), step);
    return NULL;
}

int32_t run_attention(const void *args, ingot_work *work) {
    return PICK_ISA(attention_kernel)->run(args, work);
}
