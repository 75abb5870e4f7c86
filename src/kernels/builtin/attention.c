#include "kernels/attention/attention_problem.h"
#include "kernels/attention/attention_sizes.h"
#include "kernels/builtin/operands.h"
#include "kernels/builtin/sequence_kernels.h"

_Static_assert(ATTENTION_MAX_BATCH_RANK + 2 == INGOT_MAX_RANK, "a batch may have any rank");

/* Reads the strides of a batch of matrices. False unless it has the given type and sizes. */
static bool read_matrices(const AttentionProblem *p, const Operand *operand, DType dtype,
                          int64_t rows, int64_t columns, MatrixStrides *out) {
    int rank = p->batch_rank;
    if (!operand_is(operand, dtype, rank + 2) || operand->shape[rank] != rows ||
        operand->shape[rank + 1] != columns)
        return false;
    out->row = operand->strides[rank];
    out->column = columns > 1 && operand_elements(operand) ? operand->strides[rank + 1] : 1;
    for (int axis = 0; axis < rank; axis++) {
        if (operand->shape[axis] != p->batch[axis])
            return false;
        out->batch[axis] = operand->strides[axis];
    }
    return true;
}

static const char *read_problem(const ingot_tiling *step, AttentionProblem *p) {
    const Operand *q = &step->inputs[0], *k = q + 1, *v = q + 2, *bias = q + 3, *keep = q + 4;
    int rank = q->rank - 2;
    REQUIRE(rank >= 0 && q->rank <= INGOT_MAX_RANK && v->rank == q->rank, "needs matrices");
    *p = (AttentionProblem){.queries = q->shape[rank],
                            .keys = v->shape[rank],
                            .depth = q->shape[rank + 1],
                            .width = v->shape[rank + 1],
                            .batch_rank = rank,
                            .has_bias = operand_present(bias),
                            .has_keep = operand_present(keep),
                            .zero_nan_rows = step->params[ATTENTION_ZERO_NAN_ROWS] != 0,
                            .bias_on_fill =
                                operand_present(bias) && step->params[ATTENTION_BIAS_ON_FILL] != 0,
                            .scale = float_from_param(step->params[ATTENTION_SCALE]),
                            .fill = float_from_param(step->params[ATTENTION_FILL])};
    for (int axis = 0; axis < rank; axis++)
        p->batch[axis] = q->shape[axis];
    REQUIRE(read_matrices(p, q, INGOT_FLOAT, p->queries, p->depth, &p->q) &&
                read_matrices(p, k, INGOT_FLOAT, p->keys, p->depth, &p->k) &&
                read_matrices(p, v, INGOT_FLOAT, p->keys, p->width, &p->v) &&
                read_matrices(p, step->outputs, INGOT_FLOAT, p->queries, p->width, &p->out),
            "the queries, keys, values and result do not match");
    REQUIRE(p->q.column == 1 && p->k.column == 1 && p->v.column == 1 && p->out.column == 1,
            "needs a last stride of 1");
    REQUIRE(!p->has_bias || read_matrices(p, bias, INGOT_FLOAT, p->queries, p->keys, &p->bias),
            "the bias does not match the scores");
    REQUIRE(!p->has_keep || read_matrices(p, keep, INGOT_BOOL, p->queries, p->keys, &p->keep),
            "the mask does not match the scores");
    return NULL;
}

const char *tile_attention(ingot_tiling *step) {
    REQUIRE(step_has(step, 5, 1, ATTENTION_PARAMS), "needs five inputs and one output");
    AttentionProblem *p = step->tiling_data;
    const char *problem = read_problem(step, p);
    if (problem)
        return problem;
    step->block_dim = 0;
    if (operand_elements(step->outputs) == 0)
        return NULL;
    const int64_t limit = INT64_C(1) << 48;
    REQUIRE(p->keys < limit && p->depth < limit && p->width < limit, "is too large");
    int lanes = *PICK_ISA(attention_lanes);
    int64_t heads = operand_span(step->outputs, 0, p->batch_rank);
    int64_t keys = round_up(p->keys, KEY_PADDING);
    int64_t columns = round_up(p->depth, KEY_PADDING) + round_up(p->width, KEY_PADDING);
    REQUIRE(saturating_mul(keys, columns) < limit, "is too large");
    bool few = attention_takes_rows(p->queries, p->keys, lanes);
    int64_t floats = ROWS_TOGETHER * keys;
    floats += few ? 0 : keys * columns + (columns + BAND_EXTRA_ROWS) * BAND_VECTORS * lanes;
    step->block_dim = saturating_mul(heads, attention_items_per_head(p->queries, p->keys, lanes));
    step->scratch_bytes = floats * (int64_t)sizeof(float);
    step->cost = saturating_mul(saturating_mul(heads, p->queries), keys * columns);
    return NULL;
}

int32_t run_attention(const void *args, ingot_work *work) {
    return PICK_ISA(vector_attention)(args, work);
}
