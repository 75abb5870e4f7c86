/* The register tiles of the fast inner product (fip.h), for terms of four bytes: a float, or two
 * int16. The file that includes this sets TILE_MAX_ROWS to 10 before all else. Besides what tiles.h
 * asks of it, it defines
 *
 *     fip_add          adds a term of A to one of B
 *     fip_accumulate   one multiply-add, which stays where it is written
 *     fip_walk         the FipWalk of a tile */
#pragma once

/* A step keeps three rows of B, three terms of A and two factors in registers beside the sums.
 * Wider tiles would be too short. */
#define TILE_HEIGHT(vectors) ((vectors) <= 2 ? TILE_MAX_ROWS : 0)

/* The rows are evenly spaced, so one register serves two of them, with an index for each. */
typedef struct {
    const char *starts[TILE_MAX_ROWS / 2];
    int64_t at[2];
} RowCursor;

INLINE vf32 splat_term(const RowCursor *a, int row, int k) {
    return (vf32)v_splat_quad(a->starts[row / 2] + a->at[row % 2] + 4 * k);
}

INLINE void advance(RowCursor *a, int terms) {
    UNROLL for (int i = 0; i < 2; i++) {
        a->at[i] += 4 * terms;
        OPAQUE(a->at[i]);
    }
}

/* The order gives adders and multipliers work in turn, and is 10% quicker than pairs first. */
INLINE void multiply_step(Tile *tile, int rows, int vectors, const RowCursor *a, const float *from,
                          uint32_t direct_rows) {
    vf32 b[FIP_STEP][TILE_MAX_VECTORS];
    FOR_UP_TO (k, FIP_STEP, FIP_STEP)
        FOR_EACH_VECTOR (v, vectors)
            b[k][v] = v_load(from + (k * vectors + v) * LANES);
    FOR_EACH_ROW (r, rows) {
        const vf32 a0 = splat_term(a, r, 0), a1 = splat_term(a, r, 1), a2 = splat_term(a, r, 2);
        if (direct_rows >> r & 1) {
            FOR_EACH_VECTOR (v, vectors) {
                tile->at[r][v] = fip_accumulate(tile->at[r][v], a0, b[0][v]);
                tile->at[r][v] = fip_accumulate(tile->at[r][v], a1, b[1][v]);
                tile->at[r][v] = fip_accumulate(tile->at[r][v], a2, b[2][v]);
            }
            continue;
        }
        FOR_EACH_VECTOR (v, vectors) {
            const vf32 factor = fip_add(a0, b[1][v]);
            tile->at[r][v] = fip_accumulate(tile->at[r][v], a2, b[2][v]);
            tile->at[r][v] = fip_accumulate(tile->at[r][v], factor, fip_add(a1, b[0][v]));
        }
    }
}

/* Takes `a` to the end of the steps, and returns where B then is. */
INLINE const float *multiply_steps(Tile *tile, int rows, int vectors, RowCursor *a, const float *b,
                                   Prefetch *prefetch, uint32_t direct_rows) {
    const uintptr_t step = prefetch->step * FIP_STEP;
    uintptr_t ahead = prefetch->next;
    for (; a->at[0]; advance(a, FIP_STEP), b += FIP_STEP * vectors * LANES, ahead += step) {
        prefetch_to_l2(ahead);
        /* Few rows mean few tiles to share the prefetching of a panel. */
        UNROLL for (int line = 1; line < FIP_STEP * vectors; line++) {
            if (step <= (uintptr_t)line * CACHE_LINE)
                break;
            prefetch_to_l2(ahead + (uintptr_t)line * CACHE_LINE);
        }
        if (direct_rows)
            OPAQUE(direct_rows); /* or each of its bits would take a register */
        multiply_step(tile, rows, vectors, a, b, direct_rows);
    }
    prefetch->next = ahead;
    return b;
}

INLINE void multiply_segments(Tile *tile, int rows, int vectors, Strip *strip, int64_t first,
                              const float *b) {
    const FipWalk walk = fip_walk(strip, first, rows);
    const char *const *starts = strip->a.starts + first;
    const int64_t bytes = 4 * FIP_STEP * walk.steps;
    RowCursor a = {.at = {-bytes, strip->plan->prepared_row_bytes - bytes}};
    FOR_EACH_ROW (r, (rows + 1) / 2)
        a.starts[r] = starts[2 * r] + strip->a.offset + bytes;
    if (__builtin_expect(walk.direct_rows != 0, 0))
        b = multiply_steps(tile, rows, vectors, &a, b, &strip->prefetch, walk.direct_rows);
    else
        b = multiply_steps(tile, rows, vectors, &a, b, &strip->prefetch, 0);
    for (; a.at[0] < 4 * walk.plain; advance(&a, 1), b += vectors * LANES)
        FOR_EACH_SUM (r, v, rows, vectors)
            tile->at[r][v] =
                fip_accumulate(tile->at[r][v], splat_term(&a, r, 0), v_load(b + v * LANES));
}

#include "kernels/gemm/microkernels/tiles.h"
