#include "base/common.h"
#include "kernels/pool/pool.h"

void pool_geometry(const PoolProblem *p, ingot_tiling *tiling) {
    enum { COST_PER_TAP = 4 };
    int64_t items = saturating_mul(p->images, ceil_div(p->channels, POOL_ITEM_CHANNELS));
    int64_t cost = saturating_mul(saturating_mul(p->images, p->channels), COST_PER_TAP);
    for (int i = 0; i < POOL_AXES; i++) {
        const PoolAxis *axis = &p->axes[i];
        items = saturating_mul(
            items, ceil_div(axis->positions, i == POOL_AXES - 1 ? POOL_ITEM_PIXELS : 1));
        cost = saturating_mul(cost, saturating_mul(axis->positions, axis->taps));
    }
    tiling->block_dim = items;
    tiling->cost = cost;
    tiling->scratch_bytes = POOL_ITEM_PIXELS * POOL_ITEM_CHANNELS * sizeof(float);
}
