/* The product of hidden states and weights of 8 bits, in integers. */
#include "kernels/recurrent/recurrent.h"
#include "kernels/recurrent/state_product.h"
#include "kernels/simd/bytes.h"
#include "kernels/simd/vector_bits.h"
#include "kernels/simd/vector_math.h"

enum { MOST_ROWS = VECTOR_REGISTERS / 8 };

/* A state as multiples of a scale of its own, so that it does not depend on its batch. */
typedef struct {
    float scale;
    uint32_t sum;
    int16_t multiples[];
} RoundedState;

/* The multiples are as large as 16 bits, and sums of 32, allow. A NaN or an infinity reaches the
 * products through the scale. */
static void round_state(const float *state, int64_t depth, RoundedState *out) {
    const float limit = (float)at_most(INT16_MAX, INT32_MAX / UINT8_MAX / depth);
    vf32 largest = {0};
    for (int64_t k = 0; k < depth; k += LANES)
        largest = v_max(v_abs(v_load_part(state + k, lanes_from(k, depth))), largest);
    out->scale = v_fold(largest, v_max) / limit;
    const float factor = 1 / out->scale;
    vu32 sums = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        vf32 scaled = v_load_part(state + k, lanes_from(k, depth)) * factor;
        vi32 multiples = v_truncate(v_round(scaled), -limit, limit);
        v_store_u16((uint16_t *)out->multiples + k, multiples, LANES);
        sums += (vu32)multiples;
    }
    out->sum = v_sum_integers(sums);
}

INLINE RoundedState *rounded_state(const StateProduct *p, int64_t row) {
    return (RoundedState *)(p->rounded + row * p->stride);
}

/* `rows` is a constant. Sums wrap until the zero points are taken off. */
INLINE void multiply(const StateProduct *p, int64_t row, int64_t panel, int rows) {
    vu32 sums[MOST_ROWS][BYTE_PANEL_UNIT] = {0};
    const int64_t apart = p->weight_panel;
    const float *from = p->weights + panel * apart;
    for (int64_t k = 0; k < p->depth; k += 4, from += LANES)
        UNROLL for (int n = 0; n < BYTE_PANEL_UNIT; n++) {
            const vu16 codes = (vu16)v_load(from + n * apart);
            const vi16 first = (vi16)(codes & UINT8_MAX), second = (vi16)(codes >> 8);
            UNROLL for (int r = 0; r < rows; r++) {
                const int16_t *multiples = rounded_state(p, row + r)->multiples + k;
                sums[r][n] = v_add_word_products(sums[r][n], first, (vi16)v_splat_quad(multiples));
                sums[r][n] =
                    v_add_word_products(sums[r][n], second, (vi16)v_splat_quad(multiples + 2));
            }
        }
    UNROLL for (int n = 0; n < BYTE_PANEL_UNIT; n++) {
        const vf32 scales = v_load(from + n * apart);
        const vu32 zeros = (vu32)v_load(from + n * apart + LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            const RoundedState *state = rounded_state(p, row + r);
            const vi32 exact = (vi32)(sums[r][n] - zeros * state->sum);
            v_store(p->out + (row + r) * p->stride + (panel + n) * LANES,
                    __builtin_convertvector(exact, vf32) * state->scale * scales);
        }
    }
}

void PER_ISA(multiply_states_by_bytes)(const StateProduct *p, bool backwards) {
    for (int64_t row = 0; row < p->rows; row++)
        round_state(p->states + row * p->stride, p->depth, rounded_state(p, row));
    const int64_t tiles = (p->columns + BYTE_PANEL_UNIT * LANES - 1) / (BYTE_PANEL_UNIT * LANES);
    for (int64_t i = 0; i < tiles; i++) {
        int64_t panel = (backwards ? tiles - 1 - i : i) * BYTE_PANEL_UNIT, row = 0;
        for (; row + MOST_ROWS <= p->rows; row += MOST_ROWS)
            multiply(p, row, panel, MOST_ROWS);
        for (; row < p->rows; row++)
            multiply(p, row, panel, 1);
    }
}
