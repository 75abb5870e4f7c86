/* The register tiles of the microkernels whose step in depth is: splat four bytes of each row of A,
 * load some vectors of B, and multiply each with each. The file that includes this defines
 *
 *     TILE_KR          the depth of a step
 *     TILE_POST_OPS    the kinds of post-op to apply in registers
 *     tile_begin       sets a tile's first sums, and returns where the steps of B start
 *     tile_step        one multiply-add
 *     tile_end         turns the sums into results
 *
 * and gets multiply_by_tiles. One with another kind of step defines TILE_HEIGHT, its MR for each
 * number of vectors, and multiply_segments, instead of TILE_KR and tile_step. */
#pragma once

#ifndef TILE_HEIGHT
#define TILE_HEIGHT TILE_ROWS

/* The hardware alone does not bring a wide panel from L2 in time. One line a step is enough. */
INLINE void multiply_step(Tile *tile, int rows, int vectors, const char *const *a, int64_t at,
                          const float *b, bool prefetches) {
    if (prefetches && vectors * LANES > 32)
        prefetch_to_l1((uintptr_t)b + 1024);
    FOR_EACH_SUM (r, v, rows, vectors)
        tile->at[r][v] = tile_step(tile->at[r][v], a[r] + at, v_load(b + v * LANES));
}

INLINE void multiply_segments(Tile *tile, int rows, int vectors, Strip *strip, int64_t first,
                              const float *b) {
    /* Few rows mean few tiles to share the prefetching of a panel. */
    const int lines = (vectors * VECTOR_BYTES + CACHE_LINE - 1) / CACHE_LINE;
    const int prefetches = rows <= 3 ? lines : (lines + 1) / 2;
    uintptr_t ahead = strip->prefetch.next, step = strip->prefetch.step / (unsigned)prefetches;
    /* Full tiles are nearly bound by the number of instructions, and wholly on a shared core. So
     * they take two steps to a prefetch, unless that would pass over lines of a wide panel. */
    const int64_t b_stride = strip->b_stride;
    const bool unrolled = rows >= TILE_ROWS(vectors) - 1 && b_stride == vectors * LANES &&
                          (vectors <= 2 || strip->prefetch.step <= CACHE_LINE / 2);
    const int64_t bytes = (int64_t)((uint64_t)(strip->a.depth + TILE_KR - 1) / TILE_KR * 4);
    const char *const *starts = strip->a.starts + first;
    int64_t segments = strip->a.segments;
    do {
        const char *a[TILE_MAX_ROWS];
        FOR_EACH_ROW (r, rows)
            a[r] = starts[r] + strip->a.offset + bytes;
        int64_t at = -bytes;
        for (; unrolled && at < -4;
             at += 8, b += 2 * vectors * LANES, ahead += 2 * prefetches * step) {
            prefetch_to_l2(ahead);
            multiply_step(tile, rows, vectors, a, at, b, true);
            multiply_step(tile, rows, vectors, a, at + 4, b + vectors * LANES, true);
        }
        for (; rows <= 4 && !step && at; at += 4, b += b_stride) /* bound by their loads */
            multiply_step(tile, rows, vectors, a, at, b, false);
        for (; at; at += 4, b += b_stride) {
            UNROLL for (int i = 0; i < prefetches; i++, ahead += step) {
                prefetch_to_l2(ahead);
            }
            multiply_step(tile, rows, vectors, a, at, b, false);
        }
        starts += strip->a.pitch;
    } while (--segments);
    strip->prefetch.next = ahead;
}
#endif

INLINE void prefetch_results(const Strip *strip, int64_t first, int rows, int vectors) {
    for (int i = 0; i < strip->result_streams; i++) {
        uintptr_t stride = strip->results[i].stride;
        uintptr_t row = strip->results[i].first + (uintptr_t)(strip->row + first) * stride +
                        (uintptr_t)strip->column * sizeof(float);
        NO_UNROLL for (int r = 0; r < rows; r++, row += stride) {
            UNROLL for (int line = 0; line < vectors * VECTOR_BYTES; line += CACHE_LINE) {
                prefetch_to_l2(row + (uintptr_t)line);
            }
        }
    }
}

/* Multiplies the strip's rows from `first` to `end`, a whole number of tiles. */
INLINE void multiply_tiles(Strip *strip, int64_t first, int64_t end, int rows, int vectors) {
    const int64_t last_lanes = strip->columns - (vectors - 1) * LANES;
    /* Post-ops take more code than the rest of a tile, so only the two usual heights have them. */
    const bool in_registers = rows >= TILE_HEIGHT(vectors) - 1 &&
                              sink_takes_tiles(strip->sink, TILE_POST_OPS, last_lanes);
    for (int64_t row = first; row < end; row += rows) {
        if (strip->sink)
            prefetch_results(strip, row, rows, vectors);
        float *sums = (float *)strip->sums + row * strip->sums_stride;
        Tile tile;
        const float *b = tile_begin(&tile, rows, vectors, strip, row);
        multiply_segments(&tile, rows, vectors, strip, row, b);
        tile_end(&tile, rows, vectors, strip, row);
        if (in_registers)
            apply_post_ops(&tile,
                           (TilePlace){strip->row + row, strip->column, rows, vectors,
                                       HAS_MASKS ? last_lanes : LANES},
                           TILE_POST_OPS, strip->sink->params, strip->sink->tensors);
        else
            tile_store(&tile, rows, vectors, sums, strip->sums_stride);
    }
    if (!in_registers)
        deliver_rows(strip, first, end - first);
}

typedef void TileFunction(Strip *strip, int64_t first, int64_t end);

#define HAS_TILE(rows, vectors) ((vectors) <= TILE_MAX_VECTORS && (rows) <= TILE_HEIGHT(vectors))
#define DEFINE_TILE(rows, vectors)                                                                 \
    NOT_INLINED void tiles_##rows##x##vectors(Strip *strip, int64_t first, int64_t end) {          \
        if (HAS_TILE(rows, vectors))                                                               \
            multiply_tiles(strip, first, end, rows, vectors);                                      \
    }
#define LIST_TILE(rows, vectors) HAS_TILE(rows, vectors) ? tiles_##rows##x##vectors : NULL,
#define EACH_HEIGHT(F, v)                                                                          \
    F(1, v) F(2, v) F(3, v) F(4, v) F(5, v) F(6, v) F(7, v) F(8, v) F(9, v) F(10, v)
#define EACH_TILE(F) EACH_HEIGHT(F, 1) EACH_HEIGHT(F, 2) EACH_HEIGHT(F, 3) EACH_HEIGHT(F, 4)

EACH_TILE(DEFINE_TILE)

/* The rows fall into tiles of two neighbouring heights, which leaves no thin remainder. */
static void multiply_by_tiles(Strip *strip) {
    static TileFunction *const functions[] = {EACH_TILE(LIST_TILE)};
    static const uint8_t tallest[] = {TILE_HEIGHT(1), TILE_HEIGHT(2), TILE_HEIGHT(3),
                                      TILE_HEIGHT(4)};
    const uint32_t vectors = (uint32_t)(strip->columns + LANES - 1) / LANES;
    const uint32_t rows = (uint32_t)strip->rows;
    CONTRACT(rows > 0 && vectors > 0 && HAS_TILE(1, vectors) && strip->a.depth > 0);
    TileFunction *const *of_height =
        functions + (vectors - 1) * (COUNT(functions) / COUNT(tallest));
    const uint32_t tiles = (rows + tallest[vectors - 1] - 1) / tallest[vectors - 1];
    const uint32_t height = rows / tiles, taller_rows = rows % tiles * (height + 1);
    if (taller_rows)
        of_height[height](strip, 0, taller_rows);
    of_height[height - 1](strip, taller_rows, rows);
}
