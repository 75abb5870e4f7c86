/* Winograd's transforms along one axis. F(m, 3) turns m + 2 inputs into as many points, and their
 * products with transformed weights into m outputs.
 *
 * F(4, 3) interpolates at 0, ±√½, ±√2 and ∞, which gives half the error of the usual 0, ±1, ±2.
 * F(2, 3) interpolates at 0, ±1 and ∞. An `m` of 1 stands for an axis that is left as it is.
 * An `m` of 3 has a stride of 2, and seven inputs: the outer taps are F(3, 2) on the even ones, and
 * the middle tap takes the odd ones as they are. The weights' transforms are in weights.c. */
#pragma once

#include "kernels/simd/hints.h"
#include "kernels/winograd/winograd.h"

#define ROOT_HALF 0.70710678118654752F
#define ROOT_TWO 1.41421356237309505F

INLINE vf32 plus_scaled(vf32 x, float scale, vf32 y) {
    return v_fma(v_splat(scale), y, x);
}

INLINE void inputs_to_points(int m, const vf32 *d, vf32 *p) {
    if (m == 4) {
        vf32 inner_even = plus_scaled(d[4], -2, d[2]), inner_odd = plus_scaled(d[3], -2, d[1]);
        vf32 outer_even = plus_scaled(d[4], -0.5F, d[2]),
             outer_odd = plus_scaled(d[3], -0.5F, d[1]);
        p[0] = plus_scaled(d[0] + d[4], -2.5F, d[2]);
        p[1] = plus_scaled(inner_even, ROOT_HALF, inner_odd);
        p[2] = plus_scaled(inner_even, -ROOT_HALF, inner_odd);
        p[3] = plus_scaled(outer_even, ROOT_TWO, outer_odd);
        p[4] = plus_scaled(outer_even, -ROOT_TWO, outer_odd);
        p[5] = plus_scaled(d[1] + d[5], -2.5F, d[3]);
    } else if (m > 1) {
        const int s = stride_of(m);
        p[0] = d[0] - d[2 * s];
        p[1] = d[s] + d[2 * s];
        p[2] = d[2 * s] - d[s];
        p[3] = d[3 * s] - d[s];
        if (m == 3)
            p[4] = d[1], p[5] = d[3], p[6] = d[5];
    } else {
        p[0] = d[0];
    }
}

INLINE void points_to_outputs(int m, const vf32 *p, vf32 *y) {
    if (m == 4) {
        vf32 inner_even = p[1] + p[2], inner_odd = (p[1] - p[2]) * ROOT_HALF;
        vf32 outer_even = p[3] + p[4], outer_odd = (p[3] - p[4]) * ROOT_TWO;
        y[0] = p[0] + inner_even + outer_even;
        y[1] = inner_odd + outer_odd;
        y[2] = plus_scaled(inner_even * 0.5F, 2, outer_even);
        y[3] = plus_scaled(plus_scaled(p[5], 0.5F, inner_odd), 2, outer_odd);
    } else if (m == 3) {
        vf32 even = p[1] + p[2];
        y[0] = p[0] + even + p[4];
        y[1] = p[1] - p[2] + p[5];
        y[2] = p[3] + even + p[6];
    } else if (m == 2) {
        y[0] = p[0] + p[1] + p[2];
        y[1] = p[1] - p[2] + p[3];
    } else {
        y[0] = p[0];
    }
}

/* Sums of squares over a tile's channels. Every window of the tile holds one of its central pixels,
 * of which there are two along an axis at most. */
typedef struct {
    vf32 central[4], others[2];
} Energies;

/* Which of the central pixels along an axis this one is, or -1. */
INLINE int central_index(int m, int pixel) {
    const int first = m == 1 ? 0 : m == 2 ? 1 : 2, second = m > 2 ? first + stride_of(m) : -1;
    return pixel == first ? 0 : pixel == second ? 1 : -1;
}

/* One tile, for one vector of channels at `channel`. `pixels` lists its inputs row by row. */
INLINE void tile_to_points(int height, int width, const float *const *pixels, int64_t channel,
                           float *points, int64_t point_stride, Energies *energies) {
    vf32 half[WINOGRAD_MAX_POINTS][WINOGRAD_MAX_POINTS];
    vf32 from[WINOGRAD_MAX_POINTS], to[WINOGRAD_MAX_POINTS];
    UNROLL for (int x = 0; x < points_of(width); x++) {
        UNROLL for (int y = 0; y < points_of(height); y++) {
            from[y] = v_load(pixels[y * points_of(width) + x] + channel);
            int i = central_index(height, y), j = central_index(width, x);
            vf32 *energy =
                i < 0 || j < 0 ? &energies->others[(x + y) % 2] : &energies->central[2 * i + j];
            *energy = v_fma(from[y], from[y], *energy);
        }
        inputs_to_points(height, from, to);
        UNROLL for (int y = 0; y < points_of(height); y++) {
            half[y][x] = to[y];
        }
    }
    UNROLL for (int y = 0; y < points_of(height); y++) {
        inputs_to_points(width, half[y], to);
        UNROLL for (int x = 0; x < points_of(width); x++) {
            v_store(points, to[x]);
            points += point_stride;
            OPAQUE(points);
        }
    }
}

INLINE void points_to_tile(int height, int width, const float *points, int64_t point_stride,
                           float *out, int64_t line_stride, int64_t pixel_stride) {
    vf32 half[WINOGRAD_MAX_POINTS][WINOGRAD_MAX_POINTS];
    vf32 from[WINOGRAD_MAX_POINTS], to[WINOGRAD_MAX_POINTS];
    UNROLL for (int y = 0; y < points_of(height); y++) {
        UNROLL for (int x = 0; x < points_of(width); x++) {
            from[x] = v_load(points);
            points += point_stride;
            OPAQUE(points);
        }
        points_to_outputs(width, from, to);
        UNROLL for (int x = 0; x < width; x++) {
            half[x][y] = to[x];
        }
    }
    UNROLL for (int x = 0; x < width; x++) {
        points_to_outputs(height, half[x], to);
        UNROLL for (int y = 0; y < height; y++) {
            v_store(out + y * line_stride + x * pixel_stride, to[y]);
        }
    }
}
