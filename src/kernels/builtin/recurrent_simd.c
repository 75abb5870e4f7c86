#include "kernels/builtin/operands.h"
#include "kernels/builtin/sequence_kernels.h"
#include "kernels/recurrent/recurrent.h"

static __attribute__((noinline)) vf32 activate_any(GateActivation a, vf32 x) {
    return activate(a, x);
}

int32_t PER_ISA(vector_recurrent)(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    void *const *at = args->data;
    RecurrentProblem p = *(const RecurrentProblem *)args->tiling->tiling_data;
    p.packed = false; /* as a constant */
    const RecurrentData data = {
        at[0], at[1], at[2], at[3], at[4],
        at[5], at[6], at[7], at[8], p.kind == RECURRENCE_LSTM ? at[9] : NULL};
    if (!recurrent(&p, &data, activate_any, work->begin, work->end, work->scratch))
        return kernel_invalid(work, BAD_SEQUENCE_LENGTH);
    return INGOT_KERNEL_OK;
}
