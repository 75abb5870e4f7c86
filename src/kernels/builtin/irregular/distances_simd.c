/* Squared distances, in register tiles as for a product. Each gap is taken before it is squared:
 * |x|^2 + |y|^2 - 2xy would cancel for near points. Everything is moved as floats, two to a double.
 */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/tile.h"
#include "kernels/simd/vector_wide_math.h"

typedef struct {
    const float *points, *others;
    float *results;
    int64_t depth, stride; /* the latter between rows of `others`, and of `results` */
} Distances;

INLINE vf32 add_square(vf32 sum, const float *point, vf32 others, bool wide) {
    if (!wide) {
        vf32 gaps = *point - others;
        return v_fma(gaps, gaps, sum);
    }
    hf64 gaps = *(const f64 *)point - (hf64)others;
    return (vf32)h_fma(gaps, gaps, (hf64)sum);
}

/* `wide`, `rows` and `vectors` are constants. Each vector has `count` floats. */
INLINE void measure_tile(Distances d, bool wide, int rows, int vectors, int64_t count) {
    Tile tile;
    tile_clear(&tile, rows, vectors);
    for (int64_t k = 0; k < d.depth; k += 1 + wide, d.others += d.stride) {
        vf32 others[TILE_MAX_VECTORS];
        FOR_EACH_VECTOR (v, vectors)
            others[v] = v_load_part(d.others + v * LANES, count);
        FOR_EACH_SUM (r, v, rows, vectors)
            tile.at[r][v] = add_square(tile.at[r][v], d.points + r * d.depth + k, others[v], wide);
    }
    FOR_EACH_SUM (r, v, rows, vectors)
        v_store_part(d.results + r * d.stride + v * LANES, tile.at[r][v], count);
}

INLINE void measure_rows(Distances d, bool wide, int rows, int64_t floats) {
    enum { WIDTH = TILE_MAX_VECTORS * LANES };
    for (; floats >= WIDTH; floats -= WIDTH, d.others += WIDTH, d.results += WIDTH)
        measure_tile(d, wide, rows, TILE_MAX_VECTORS, LANES);
    for (; floats > 0; floats -= LANES, d.others += LANES, d.results += LANES)
        measure_tile(d, wide, rows, 1, at_most(floats, LANES));
}

INLINE void measure_item(const BuiltinArgs *args, int64_t item, bool wide) {
    const int64_t *sizes = args->tiling->outputs->shape, words = 1 + wide;
    const int64_t blocks = ceil_div(sizes[0], DISTANCE_ROWS), row = item % blocks * DISTANCE_ROWS;
    const int64_t column = item / blocks * DISTANCE_COLUMNS;
    const int64_t floats = at_most(DISTANCE_COLUMNS, sizes[1] - column) * words;
    const int64_t depth = args->tiling->inputs->shape[1] * words, stride = sizes[1] * words;
    Distances d = {(const float *)args->data[0] + row * depth,
                   (const float *)args->data[1] + column * words,
                   (float *)args->data[2] + row * stride + column * words, depth, stride};
    if (row + DISTANCE_ROWS <= sizes[0])
        measure_rows(d, wide, DISTANCE_ROWS, floats);
    else
        for (int64_t r = row; r < sizes[0]; r++, d.points += depth, d.results += stride)
            measure_rows(d, wide, 1, floats);
}

int32_t PER_ISA(measure_distances)(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    for (int64_t item = work->begin; item < work->end; item++)
        if (args->tiling->outputs->dtype == INGOT_DOUBLE)
            measure_item(args, item, true);
        else
            measure_item(args, item, false);
    return INGOT_KERNEL_OK;
}
