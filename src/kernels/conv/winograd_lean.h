/* The products of F(4x4, 3x3) for deep layers on small images. There, transformed weights would
 * take longer to fetch than a direct convolution takes to compute. So the weights stay nine taps,
 * and are transformed in registers for each few tiles. It needs the registers and broadcasting
 * operands of AVX-512.
 *
 * Weights are [vector of columns][channel][3][3][lane], with tap (i, j) scaled by √½ to the power
 * of i + j. That makes the interpolation points 0, ±1, ±2 and ∞, and the factors that remain are
 * applied to the sums. */
#pragma once

#include "kernels/conv/winograd.h"

enum {
    LEAN_POINTS = 6,
    LEAN_CHUNK = 32, /* channels whose weights stay in L1 for all points */
    LEAN_CHANNEL_FLOATS = 9 * LANES,
};

/* One row of points, for WINOGRAD_LEAN_TILES tiles and one vector of columns. */
typedef struct {
    const float *inputs, *weights;
    int64_t depth;
    float *products;
    int64_t product_stride, product_point_stride;
    bool resume;
    uintptr_t ahead, ahead_step;
} LeanRow;

/* Rows 0 and 5 are `outer`: each uses one row of taps as it is. */
INLINE void lean_row(LeanRow row, int index, bool outer, int64_t channels) {
    static const float points[LEAN_POINTS] = {0, 1, -1, 2, -2};
    static const float factors[LEAN_POINTS] = {1, -2.0F / 3, -2.0F / 3, 1.0F / 6, 1.0F / 6, 2};
    const int64_t stride = parts_of(channels, LANES) * LANES;
    const int64_t point_stride = winograd_point_stride(WINOGRAD_LEAN_BLOCK, stride);
    const float *inputs = row.inputs + index * LEAN_POINTS * point_stride;
    const float *weights = row.weights + (index == 5 ? 6 * LANES : 0);
    const vf32 point = v_splat(points[index]);
    vf32 sums[LEAN_POINTS][WINOGRAD_LEAN_TILES] = {0};
    for (const float *end = inputs + row.depth; inputs < end;
         inputs++, weights += LEAN_CHANNEL_FLOATS) {
        vf32 taps[3];
        UNROLL for (int j = 0; j < 3; j++) {
            taps[j] = v_load(weights + (outer ? j : 6 + j) * LANES);
            if (!outer) {
                taps[j] = v_fma(taps[j], point, v_load(weights + (3 + j) * LANES));
                taps[j] = v_fma(taps[j], point, v_load(weights + j * LANES));
            }
        }
        UNROLL for (int x = 0; x < LEAN_POINTS; x++) {
            vf32 weight = x == 0   ? taps[0]
                          : x == 1 ? taps[0] + taps[2] + taps[1]
                          : x == 2 ? taps[0] + taps[2] - taps[1]
                          : x == 3 ? plus_scaled(plus_scaled(taps[0], 4, taps[2]), 2, taps[1])
                          : x == 4 ? plus_scaled(plus_scaled(taps[0], 4, taps[2]), -2, taps[1])
                                   : taps[2];
            UNROLL for (int t = 0; t < WINOGRAD_LEAN_TILES; t++) {
                sums[x][t] =
                    v_fma(v_splat(inputs[x * point_stride + t * stride]), weight, sums[x][t]);
            }
            if (x % 3 == 0)
                prefetch_far(row.ahead += row.ahead_step);
        }
    }
    float *products = row.products + index * LEAN_POINTS * row.product_point_stride;
    UNROLL for (int x = 0; x < LEAN_POINTS; x++, products += row.product_point_stride) {
        vf32 factor = v_splat(factors[index] * factors[x]);
        UNROLL for (int t = 0; t < WINOGRAD_LEAN_TILES; t++) {
            float *to = products + t * row.product_stride;
            v_store(to, v_fma(factor, sums[x][t], row.resume ? v_load(to) : (vf32){0}));
        }
    }
}

/* A WinogradForm's `multiply`, once `channels` is a constant. */
INLINE void multiply_lean(const WinogradRun *run, int64_t tiles, Range columns, int64_t channels) {
    int64_t groups = parts_of(tiles, WINOGRAD_LEAN_TILES), stride = run->input_stride;
    /* Rows past the last tile are multiplied too, and must not hold slow subnormal numbers. */
    for (int point = 0; point < LEAN_POINTS * LEAN_POINTS; point++)
        for (int64_t i = tiles * stride; i < groups * WINOGRAD_LEAN_TILES * stride; i += LANES)
            v_store(run->inputs + point * run->input_point_stride + i, (vf32){0});
    LeanRow row = {.weights = run->w->weights + columns.begin * 9 * channels,
                   .product_stride = run->product_stride,
                   .product_point_stride = run->product_point_stride,
                   .ahead_step =
                       (uintptr_t)parts_of(LEAN_CHANNEL_FLOATS * 4, groups * LEAN_POINTS * 2)};
    for (int64_t n = 0; n < columns.end - columns.begin; n += LANES)
        for (int64_t k = 0; k < channels;
             k += LEAN_CHUNK, row.weights += row.depth * LEAN_CHANNEL_FLOATS) {
            row.depth = at_most(LEAN_CHUNK, channels - k);
            row.resume = k > 0;
            row.ahead =
                (uintptr_t)row.weights + 2 * LEAN_CHUNK * LEAN_CHANNEL_FLOATS * sizeof(float);
            for (int64_t tile = 0; tile < tiles; tile += WINOGRAD_LEAN_TILES) {
                row.inputs = run->inputs + tile * stride + k;
                row.products = run->products + tile * row.product_stride + n;
                NO_UNROLL for (int index = 0; index < LEAN_POINTS; index++) {
                    if (index % 5 == 0)
                        lean_row(row, index, true, channels);
                    else
                        lean_row(row, index, false, channels);
                    row.ahead += 2 * row.ahead_step * (uintptr_t)row.depth;
                }
            }
        }
}
