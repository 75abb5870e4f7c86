#include "kernels/attention/attention.h"
#include "kernels/builtin/sequence_kernels.h"

const int PER_ISA(attention_lanes) = LANES;

int32_t PER_ISA(vector_attention)(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    void *const *at = args->data;
    const AttentionProblem p = *(const AttentionProblem *)args->tiling->tiling_data;
    attention(&p, (AttentionData){at[0], at[1], at[2], at[3], at[4], at[5]}, work->begin, work->end,
              work->scratch);
    return INGOT_KERNEL_OK;
}
