/* Balances the rows of A, and measures them for the guard, as fip.h says. */
#include "kernels/gemm/dots.h"
#include "kernels/gemm/microkernels/fip.h"

#include <math.h>

#if LANES == 16
#define LARGE_ELEMENT 0.5F /* of its row's root mean square */
#define LARGEST_PAIR                                                                               \
    4.0F /* times a balanced row's length, which is about the size of its results */

INLINE vf32 copy_vector(const float *from, const float *scales, int64_t count, float *to,
                        vf32 squares) {
    const vf32 x = v_load_part(from, count) * v_load_part(scales, count);
    v_store(to, x);
    return v_fma(x, x, squares);
}

/* Copies the rows times the depths' scales. Lane i of the result has row i's sum of squares. */
INLINE vf32 copy_rows(RowsOfA a, const int64_t rows[DOTS], const float *scales,
                      float *const to[DOTS]) {
    vf32 sums[DOTS] = {0};
    for (int64_t s = 0, at = 0; s < a.segments; s++, at += a.depth) {
        const float *from[DOTS];
        UNROLL for (int i = 0; i < DOTS; i++) {
            from[i] = segment_of(a, rows[i], s);
        }
        /* This is the first to touch the rows, which tend to be evenly spaced. */
        const uintptr_t ahead = 2 * DOTS * ((uintptr_t)from[1] - (uintptr_t)from[0]);
        int64_t k = 0;
        for (; k + LANES <= a.depth; k += LANES)
            UNROLL for (int i = 0; i < DOTS; i++) {
                sums[i] = copy_vector(from[i] + k, scales + at + k, LANES, to[i] + at + k, sums[i]);
                prefetch_to_l2((uintptr_t)(from[i] + k) + ahead);
            }
        if (k < a.depth)
            UNROLL for (int i = 0; i < DOTS; i++) {
                sums[i] =
                    copy_vector(from[i] + k, scales + at + k, a.depth - k, to[i] + at + k, sums[i]);
            }
    }
    return fold_dots(sums);
}

/* Scales a copied row. Its correction, and its elements of at least `large`, are summed by lane. */
INLINE void scale_row(float *row, int64_t padded, float factor, float large, vf32 *out_pairs,
                      vf32 *out_count) {
    vf32 pairs[FIP_STEP] = {0};
    vi32 count = {0};
    for (int64_t k = 0; k < padded; k += FIP_UNIT)
        UNROLL for (int v = 0; v < FIP_STEP; v++) {
            float *at = row + k + v * LANES;
            const vf32 x = v_load(at) * factor;
            pairs[v] = v_fma(x, v_load(at + 1), pairs[v]);
            count -= v_abs(x) >= large;
            v_store(at, x);
        }
    *out_pairs = -fip_select_pairs(pairs[0], pairs[1], pairs[2]);
    *out_count = __builtin_convertvector(count, vf32);
}

void PER_ISA(prepare_fip)(Strip *block, void *out) {
    const int64_t depth = block->plan->problem->k, pitch = block->plan->prepared_row_bytes;
    const int64_t padded = fip_row_bytes(depth) / (int64_t)sizeof(float);
    /* About that of a column, and a square root of 2 more, since factors are rounded down. */
    const float wanted_length = sqrtf(3 * (float)depth);
    const float large_share = LARGE_ELEMENT / sqrtf((float)depth);
    float fewest = INFINITY;
    for (int64_t first = 0; first < block->rows; first += DOTS) {
        const int64_t count = smaller(block->rows - first, DOTS);
        int64_t rows[DOTS];
        float *to[DOTS], factors[DOTS];
        UNROLL for (int i = 0; i < DOTS; i++) {
            rows[i] = first + smaller(i, count - 1);
            to[i] = (float *)((char *)out + rows[i] * pitch);
            UNROLL for (int k = -FIP_UNIT; k < 0; k += LANES) {
                v_store(to[i] + padded + k, (vf32){0});
            }
        }
        const vf32 squares = copy_rows(block->source, rows, block->prefix, to);
        vf32 pairs[DOTS] = {0}, pair_sizes[DOTS] = {0}, large[DOTS] = {0};
        for (int i = 0; i < count; i++) {
            const float length = sqrtf(squares[i]);
            const bool is_ordinary = length > 0x1p-50F && length < 0x1p50F;
            /* Extreme rows are only moved away from the end of the range. */
            factors[i] = is_ordinary  ? power_of_two_below(v_splat(wanted_length / length))[0]
                         : length < 1 ? 0x1p32F
                                      : 0x1p-32F;
            scale_row(to[i], padded, factors[i],
                      is_ordinary ? length * factors[i] * large_share : NAN, &pairs[i], &large[i]);
            pair_sizes[i] = v_abs(pairs[i]);
        }
        const vf32 corrections = fold_dots(pairs), peaks = fold_four(pair_sizes, v_greater_of);
        const vf32 counts = v_select(peaks * peaks <= LARGEST_PAIR * LARGEST_PAIR * squares,
                                     fold_dots(large), (vf32){0});
        for (int i = 0; i < count; i++) {
            *(FipRow *)(to[i] + padded) = (FipRow){1 / factors[i], corrections[i], counts[i]};
            fewest = counts[i] < fewest ? counts[i] : fewest;
        }
    }
    *(float *)block->scratch = fewest;
}
#endif
