#include "kernels/builtin/sequence_kernels.h"
#include "kernels/pool/pool.h"

static void store_block(const void *block_of_args, Block block) {
    const BuiltinArgs *args = block_of_args;
    const PoolProblem *p = args->tiling->tiling_data;
    float *out = (float *)args->data[1] + block.row * p->channels + block.column;
    for (int64_t row = 0; row < block.rows; row++)
        for (int64_t c = 0; c < block.columns; c += LANES)
            v_store_part(out + row * p->channels + c, v_load(block.values + row * block.stride + c),
                         lanes_from(c, block.columns));
}

int32_t PER_ISA(vector_pool)(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const PoolProblem p = *(const PoolProblem *)args->tiling->tiling_data;
    pool(&p, args->data[0], store_block, args, work->begin, work->end, work->scratch);
    return INGOT_KERNEL_OK;
}
