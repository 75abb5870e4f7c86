/* The products of F(4x4, 3x3) for many channels on a small image. Transformed weights would
 * take longer to fetch than a direct convolution takes to compute. So the weights stay nine taps,
 * and are transformed in registers for each few tiles. Each point's constant factor is applied to
 * its sums instead. It needs the registers and broadcasting operands of AVX-512. */
#include "kernels/winograd/block.h"

enum {
    POINTS = 6,
    TILES = ON_THE_FLY_TILES,
    CHUNK = 32, /* channels whose weights stay in L1 for all points */
    CHANNEL_FLOATS = 9 * LANES,
    POINT_STRIDE = TILES * LANES,
};

/* One row of points, for TILES tiles and one vector of columns. */
typedef struct {
    const float *inputs, *weights;
    int64_t depth;
    float *products;
    int64_t product_stride, product_point_stride;
    bool accumulates;
    Prefetch prefetch;
} PointRow;

/* Rows 0 and 5 are `outer`: each uses one row of taps as it is. */
INLINE void multiply_point_row(PointRow row, int index, bool outer) {
    static const float points[POINTS] = {0, ROOT_HALF, -ROOT_HALF, ROOT_TWO, -ROOT_TWO};
    static const float factors[POINTS] = {1, -2.0F / 3, -2.0F / 3, 1.0F / 6, 1.0F / 6, 1};
    const float *inputs = row.inputs + index * POINTS * POINT_STRIDE;
    const float *weights = row.weights + (index == 5 ? 6 * LANES : 0);
    const vf32 point = v_splat(points[index]);
    vf32 sums[POINTS][TILES] = {0};
    for (int64_t k = 0; k < row.depth; k += LANES, inputs += POINTS * POINTS * POINT_STRIDE - LANES)
        NO_UNROLL for (const float *end = inputs + LANES; inputs < end;
                       inputs++, weights += CHANNEL_FLOATS) {
            vf32 taps[3];
            UNROLL for (int j = 0; j < 3; j++) {
                taps[j] = v_load(weights + (outer ? j : 6 + j) * LANES);
                if (!outer) {
                    taps[j] = v_fma(taps[j], point, v_load(weights + (3 + j) * LANES));
                    taps[j] = v_fma(taps[j], point, v_load(weights + j * LANES));
                }
            }
            UNROLL for (int x = 0; x < POINTS; x++) {
                vf32 even = plus_scaled(taps[0], x < 3 ? 0.5F : 2, taps[2]);
                vf32 weight = x == 0   ? taps[0]
                              : x == 5 ? taps[2]
                                       : plus_scaled(even, points[x], taps[1]);
                UNROLL for (int t = 0; t < TILES; t++) {
                    sums[x][t] =
                        v_fma(v_splat(inputs[x * POINT_STRIDE + t * LANES]), weight, sums[x][t]);
                }
                if (x % 3 == 0)
                    prefetch_to_l2(row.prefetch.next += row.prefetch.step);
            }
        }
    float *products = row.products + index * POINTS * row.product_point_stride;
    UNROLL for (int x = 0; x < POINTS; x++, products += row.product_point_stride) {
        vf32 factor = v_splat(factors[index] * factors[x]);
        UNROLL for (int t = 0; t < TILES; t++) {
            float *to = products + t * row.product_stride;
            v_store(to, v_fma(factor, sums[x][t], row.accumulates ? v_load(to) : (vf32){0}));
        }
    }
}

void PER_ISA(multiply_on_the_fly)(const WinogradBlock *block, Span columns) {
    const WinogradPlan *plan = block->plan;
    const int64_t tiles = span_length(block->tiles), channels = plan->point_problem.k;
    CONTRACT(LANES == 16 && channels % LANES == 0 && plan->inputs.point == POINT_STRIDE);
    if (LANES < 16)
        return;
    const float *inputs = scratch_floats(block, plan->offsets.inputs);
    PointRow row = {.weights = (const float *)block->weights + columns.begin * 9 * channels,
                    .product_stride = plan->strip_columns,
                    .product_point_stride = plan->product_point_stride,
                    .prefetch.step = (uintptr_t)ceil_div(CHANNEL_FLOATS * 4,
                                                         ceil_div(tiles, TILES) * POINTS * 2)};
    for (int64_t n = 0; n < span_length(columns); n += LANES)
        for (int64_t k = 0; k < channels; k += CHUNK, row.weights += row.depth * CHANNEL_FLOATS) {
            row.depth = smaller(CHUNK, channels - k);
            row.accumulates = k > 0;
            row.prefetch.next = (uintptr_t)row.weights + 2 * CHUNK * CHANNEL_FLOATS * sizeof(float);
            for (int64_t tile = 0; tile < tiles; tile += TILES) {
                row.inputs = inputs + tile * plan->inputs.tile + k / LANES * plan->inputs.vector;
                row.products =
                    scratch_floats(block, plan->offsets.products) + tile * row.product_stride + n;
                NO_UNROLL for (int index = 0; index < POINTS; index++) {
                    if (index % 5 == 0)
                        multiply_point_row(row, index, true);
                    else
                        multiply_point_row(row, index, false);
                    row.prefetch.next += 2 * row.prefetch.step * (uintptr_t)row.depth;
                }
            }
        }
}
