/* One row times packed weights. It is compiled into its caller, since small models are made of such
 * products and each takes less time than setting up a blocked one. Work items are panels. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/gemm/gemm_dot.h"

enum {
    ROW_SUMS = 8,    /* independent ones, to hide the latency of an addition */
    ROW_STREAMS = 4, /* memory serves several streams faster than one */
    ROW_PREFETCH_BYTES = 2048,
};

INLINE void row_by_panel(const float *a, const float *b, int64_t depth, int vectors, bool streams,
                         float *out) {
    const int ways = ROW_SUMS / vectors;
    vf32 sums[ROW_SUMS] = {0};
    int64_t k = 0;
    for (; k + ways <= depth; k += ways, b += ways * vectors * LANES)
        UNROLL for (int i = 0; i < ways * vectors; i++) {
            if (streams && i * LANES % 16 == 0)
                prefetch_near((uintptr_t)(b + i * LANES) + ROW_PREFETCH_BYTES);
            sums[i] = v_fma(v_splat(a[k + i / vectors]), v_load(b + i * LANES), sums[i]);
        }
    for (; k < depth; k++, b += vectors * LANES)
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[v] = v_fma(v_splat(a[k]), v_load(b + v * LANES), sums[v]);
        }
    UNROLL for (int half = ways / 2; half > 0; half /= 2) {
        UNROLL for (int i = 0; i < half * vectors; i++) {
            sums[i] += sums[i + half * vectors];
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        v_store(out + v * LANES, sums[v]);
    }
}

/* Runs through whole panels in several places at once. Where one place has run out, it repeats
 * the last panel, which is then in the cache. */
INLINE void row_by_streams(const float *a, const float *packed, int64_t depth, int vectors,
                           Range panels, Sink sink) {
    const int64_t width = vectors * LANES, part = parts_of(panels.end - panels.begin, ROW_STREAMS);
    for (int64_t first = panels.begin; first < panels.begin + part; first++) {
        const float *b[ROW_STREAMS];
        UNROLL for (int i = 0; i < ROW_STREAMS; i++) {
            b[i] = packed + at_most(first + i * part, panels.end - 1) * width * depth;
        }
        TileSums sums;
        tile_clear(&sums, ROW_STREAMS, vectors);
        for (int64_t k = 0; k < depth; k++)
            FOR_EACH_SUM (i, v, ROW_STREAMS, vectors) {
                const float *from = b[i] + k * width + v * LANES;
                if (v * LANES % 16 == 0)
                    prefetch_near((uintptr_t)from + ROW_PREFETCH_BYTES);
                sums.at[i][v] = v_fma(v_splat(a[k]), v_load(from), sums.at[i][v]);
            }
        vf32 room[ROW_STREAMS * TILE_MAX_VECTORS];
        tile_store(&sums, ROW_STREAMS, vectors, (float *)room, width);
        for (int64_t i = 0, panel = first; panel < panels.end; i++, panel += part)
            sink.epilogue(sink.args,
                          (Block){(float *)room + i * width, width, 0, 1, panel * width, width});
    }
}

SHARED void row_by_widest(const float *a, const float *packed, int64_t depth, Range panels,
                          Sink sink) {
    row_by_streams(a, packed, depth, TILE_MAX_VECTORS, panels, sink);
}

/* `depth` and `columns` must be constants. */
INLINE void row_product(const float *a, const float *packed, int64_t depth, int64_t columns,
                        Sink sink, const ingot_work *work) {
    const Panels panels = panels_of(columns, panel_vectors(columns, LANES, TILE_REGISTERS));
    const int64_t whole = columns / panels.width, rest = columns % panels.width;
    const bool streams = depth * columns > SMALL_WEIGHTS;
    vf32 room[TILE_MAX_VECTORS];
    float *sums = (float *)room;
    Range range = {work->begin, at_most(work->end, whole)};
    if (streams && panels.width == TILE_MAX_VECTORS * LANES)
        row_by_widest(a, packed, depth, range, sink);
    else if (streams)
        row_by_streams(a, packed, depth, (int)panels.width / LANES, range, sink);
    for (int64_t panel = range.begin; !streams && panel < range.end; panel++) {
        int64_t column = panel * panels.width;
        row_by_panel(a, packed + column * depth, depth, (int)panels.width / LANES, streams, sums);
        sink.epilogue(sink.args, (Block){sums, panels.width, 0, 1, column, panels.width});
    }
    if (rest && work->end > whole) {
        row_by_panel(a, packed + (columns - rest) * depth, depth, (int)panels.last_width / LANES,
                     streams, sums);
        sink.epilogue(sink.args, (Block){sums, panels.width, 0, 1, columns - rest, rest});
    }
}

/* The same for narrow weights, which are [columns][depth]. It is one work item. */
INLINE void row_dots(const float *a, const float *b, int64_t depth, int64_t columns, Sink sink) {
    const float *many[DOTS];
    UNROLL for (int i = 0; i < DOTS; i++) {
        many[i] = b + at_most(i, columns - 1) * depth;
    }
    vf32 sums[DOTS] = {0};
    add_dots(sums, a, many, depth);
    vf32 dots = columns == 1 ? v_splat(v_fold(sums[0], v_add)) : fold_dots(sums);
    sink.epilogue(sink.args, (Block){(const float *)&dots, LANES, 0, 1, 0, columns});
}
