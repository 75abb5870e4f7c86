#include "kernels/attention/attention.h"
#include "kernels/builtin/sequence_kernels.h"
#include "kernels/pool/pool.h"
#include "kernels/recurrent/recurrent.h"

static const Builtin kernels[] = {
    KERNEL_AT(K_POOL) = {"pool", tile_pool, run_pool, sizeof(PoolPlan)},
    KERNEL_AT(K_ATTENTION) = {"attention", tile_attention, run_attention, sizeof(AttentionProblem)},
    KERNEL_AT(K_RECURRENT) = {"recurrent", tile_recurrent, run_recurrent, sizeof(RecurrentProblem)},
};

DEFINE_FAMILY(sequence_kernels, FAMILY_SEQUENCE, kernels);
