/* Judges and transforms the weights of Winograd's method, while compiling. */
#include "kernels/gemm/microkernel.h"
#include "kernels/winograd/winograd.h"

#include <math.h>

enum { COLUMNS_AT_ONCE = 64 };

/* The guard takes an output to be about as large as its window of inputs. That fails for a column
 * that ignores a tap or most channels. Whole numbers count things, and counts must be exact. */
static bool columns_suit(const float *weights, int64_t taps, int64_t channels, int64_t stride,
                         int64_t count) {
    int64_t used_channels[COLUMNS_AT_ONCE] = {0};
    uint32_t used_taps[COLUMNS_AT_ONCE] = {0};
    bool has_fraction[COLUMNS_AT_ONCE] = {0};
    for (int64_t k = 0; k < channels; k++)
        for (int64_t n = 0; n < count; n++) {
            uint32_t used = 0;
            for (int64_t tap = 0; tap < taps; tap++) {
                float w = weights[(tap * channels + k) * stride + n];
                if (!(fabsf(w) < 0x1p30F))
                    return false;
                used |= (uint32_t)(w != 0) << tap;
                has_fraction[n] |= w != (float)(int32_t)w;
            }
            used_taps[n] |= used;
            used_channels[n] += used != 0;
        }
    for (int64_t n = 0; n < count; n++)
        if (used_taps[n] && (!has_fraction[n] || used_taps[n] != (1U << taps) - 1 ||
                             2 * used_channels[n] < channels))
            return false;
    return true;
}

bool winograd_suits_weights(const float *weights, int64_t taps, int64_t channels, int64_t columns) {
    for (int64_t n = 0; n < columns; n += COLUMNS_AT_ONCE)
        if (!columns_suit(weights + n, taps, channels, columns,
                          smaller(columns - n, COLUMNS_AT_ONCE)))
            return false;
    return true;
}

#define ROOT_TWO 1.41421356237309505

/* By the outputs of a tile along one axis: what makes each point from the taps. With stride 1, row
 * p is [1, p, p²] over the product of p's distances from the other points. */
static const double from_taps[][WINOGRAD_MAX_POINTS][3] = {
    [1] = {{1}},
    [2] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
    [3] = {{1, 0, 0}, {0.5, 0, 0.5}, {0.5, 0, -0.5}, {0, 0, 1}, {0, 1, 0}, {0, 1, 0}, {0, 1, 0}},
    [4] = {{1, 0, 0},
           {-2.0 / 3, -ROOT_TWO / 3, -1.0 / 3},
           {-2.0 / 3, ROOT_TWO / 3, -1.0 / 3},
           {1.0 / 6, ROOT_TWO / 6, 1.0 / 3},
           {1.0 / 6, -ROOT_TWO / 6, 1.0 / 3},
           {0, 0, 1}},
};

/* Writes [point][channel][NR], with the channels rotated as the inputs' points have them. */
static void transform_columns(const WinogradPlan *plan, const float *weights, Span columns,
                              float *out) {
    const int height = plan->form->height, width = plan->form->width;
    const int64_t channels = plan->point_problem.k, stride = plan->point_problem.n;
    const int64_t nr = plan->product.nr;
    for (int64_t k = 0; k < channels; k++) {
        const float *taps = weights + (k + channels % plan->product.cpu.lanes) % channels * stride;
        for (int i = 0; i < points_of(height); i++)
            for (int64_t n = columns.begin; n < columns.end; n++) {
                double line[3] = {0};
                for (int tap = 0; tap < 3 * taps_of(height); tap++)
                    line[tap % 3] +=
                        from_taps[height][i][tap / 3] * taps[tap * channels * stride + n];
                for (int j = 0; j < points_of(width); j++) {
                    const double *by = from_taps[width][j];
                    out[((i * points_of(width) + j) * channels + k) * nr + n - columns.begin] =
                        (float)(by[0] * line[0] + by[1] * line[1] + by[2] * line[2]);
                }
            }
    }
}

void winograd_pack(const WinogradPlan *plan, const float *weights, float *room, void *out) {
    const GemmPlan *product = &plan->product;
    const int64_t channels = plan->point_problem.k, columns = plan->point_problem.n;
    const int64_t lanes = product->cpu.lanes;
    float *taps = out;
    for (int64_t n = 0; n < columns; n += lanes)
        for (int64_t k = 0; k < channels; k++)
            for (int64_t tap = 0; tap < plan->y.taps * plan->x.taps; tap++, taps += lanes)
                memcpy(taps, weights + (tap * channels + k) * columns + n,
                       (size_t)smaller(lanes, columns - n) * sizeof(float));

    char *panel = (char *)out + plan->taps_bytes;
    for (int64_t n = 0; !plan->on_the_fly && n < columns; n += product->nr) {
        const int64_t count = smaller(product->nr, columns - n);
        transform_columns(plan, weights, (Span){n, n + count}, room);
        for (int64_t point = 0; point < plan->points; point++) {
            MatrixB b = {.data = room + point * channels * product->nr,
                         .depth_stride = product->nr,
                         .column_stride = 1};
            product->microkernel->pack_b(product, &b, (Span){0, channels}, (Span){0, count}, panel,
                                         NULL);
            panel += panel_width(product, count) * product->column_bytes;
        }
    }
}
