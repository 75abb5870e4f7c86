/* A token's step of linear attention. The state's columns are independent, so a few vectors of them
 * go down all its rows with their sums in registers. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/vector.h"

enum { MOST_VECTORS = 4 };

/* Columns from `first` on. `vectors` is a constant, and `count` lanes of each are in use. */
INLINE void advance_columns(LinearToken t, int64_t first, int vectors, int64_t count) {
    vf32 update[MOST_VECTORS], sums[MOST_VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) {
        update[j] = v_load_part(t.value + first + j * LANES, count);
    }
    for (int64_t i = 0; t.rate && i < t.k; i++) {
        const float decay = t.decay ? t.decay[i] : 1, *row = t.state + i * t.v + first;
        UNROLL for (int j = 0; j < vectors; j++) {
            update[j] -= t.key[i] * (v_load_part(row + j * LANES, count) * decay);
        }
    }
    UNROLL for (int j = 0; j < vectors; j++) update[j] *= t.rate ? *t.rate : 1;
    for (int64_t i = 0; i < t.k; i++) {
        const float decay = t.decay ? t.decay[i] : 1, key = t.key[i];
        float *row = t.state + i * t.v + first;
        UNROLL for (int j = 0; j < vectors; j++) {
            vf32 kept = v_load_part(row + j * LANES, count) * decay;
            v_store_part(row + j * LANES, kept + key * update[j], count);
        }
    }
    for (int64_t reader = 0; reader < t.readers; reader++) {
        UNROLL for (int j = 0; j < vectors; j++) sums[j] = (vf32){0};
        for (int64_t i = 0; i < t.k; i++)
            UNROLL for (int j = 0; j < vectors; j++) {
                sums[j] += t.queries[reader * t.k + i] *
                           v_load_part(t.state + i * t.v + first + j * LANES, count);
            }
        UNROLL for (int j = 0; j < vectors; j++) {
            v_store_part(t.outputs + reader * t.v + first + j * LANES, sums[j], count);
        }
    }
}

void PER_ISA(attend_linearly)(const LinearToken *token) {
    int64_t first = 0;
    for (; first + MOST_VECTORS * LANES <= token->v; first += MOST_VECTORS * LANES)
        advance_columns(*token, first, MOST_VECTORS, LANES);
    for (; first < token->v; first += LANES)
        advance_columns(*token, first, 1, at_most(LANES, token->v - first));
}
