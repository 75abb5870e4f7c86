/* Float32 dot products with vectors along the depth, four at a time. */
#pragma once

#include "kernels/simd/hints.h"

#include <stdbool.h>

enum { DOTS = 4, DOTS_PREFETCH_BYTES = 4096 };

typedef vf32 Join(vf32 a, vf32 b);

/* Joins pairs of lanes `distance` apart: those of `a` into the lower lane, and of `b` the upper.
 */
INLINE vf32 merge_lanes(vf32 a, vf32 b, int distance, Join *join) {
    vi32 upper = (v_lane_numbers() & distance) != 0;
    return join(v_select(upper, b, a), v_swap_lanes(v_select(upper, a, b), distance));
}

/* Lane i of the result joins all lanes of x[i]. */
INLINE vf32 fold_four(const vf32 x[DOTS], Join *join) {
    vf32 y =
        merge_lanes(merge_lanes(x[0], x[1], 1, join), merge_lanes(x[2], x[3], 1, join), 2, join);
    if (LANES > 4)
        y = join(y, v_swap_lanes(y, 4));
    if (LANES > 8)
        y = join(y, v_swap_lanes(y, LANES / 2));
    return y;
}

INLINE vf32 fold_dots(const vf32 sums[DOTS]) {
    return fold_four(sums, v_add);
}

/* With `streams`, the many come from afar, and more follow them. */
INLINE void add_dots(vf32 sums[DOTS], const float *one, const float *const many[DOTS],
                     int64_t depth, bool streams) {
    int64_t k = 0;
    for (; k + LANES <= depth; k += LANES) {
        vf32 x = v_load(one + k);
        UNROLL for (int i = 0; i < DOTS; i++) {
            if (streams)
                prefetch_to_l1((uintptr_t)(many[i] + k) + DOTS_PREFETCH_BYTES);
            sums[i] = v_fma(x, v_load(many[i] + k), sums[i]);
        }
    }
    if (k < depth) {
        vf32 x = v_load_part(one + k, depth - k);
        UNROLL for (int i = 0; i < DOTS; i++) {
            sums[i] = v_fma(x, v_load_part(many[i] + k, depth - k), sums[i]);
        }
    }
}
