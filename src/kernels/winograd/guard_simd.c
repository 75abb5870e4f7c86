/* Keeps an output of Winograd's method from depending on inputs outside its window.
 *
 * Each output's rounding error follows the largest input of its tile. While every window holds
 * something nearly as large, that error is like a direct convolution's. Otherwise, as beside a
 * masked region or a no-data value, the tile is computed directly. So is one that holds a NaN, an
 * infinity, or values that the transforms could take out of range. */
#include "kernels/winograd/block.h"

#define WEAKEST_WINDOW 0x1p-7F /* its largest magnitude, as a share of the tile's */
#define LEAST_PEAK 0x1p-30F
#define GREATEST_PEAK 0x1p30F

/* NaN if any channel is. */
static float peak_of(const float *pixel, int64_t channels) {
    vf32 peak = v_abs(v_load(pixel + channels - LANES));
    for (int64_t k = 0; k + LANES < channels; k += LANES)
        peak = v_max(peak, v_abs(v_load(pixel + k)));
    return v_fold(peak, v_max);
}

bool PER_ISA(needs_direct_tile)(const WinogradPlan *plan, const TileInputs *tile) {
    const int64_t across = points_of(plan->form->width), stride = plan->x.stride;
    float peaks[MAX_TILE_PIXELS], greatest = 0;
    for (int64_t i = 0; i < plan->points; i++) {
        peaks[i] = peak_of(tile->pixels[i], plan->point_problem.k);
        if (!(peaks[i] <= GREATEST_PEAK))
            return true;
        greatest = peaks[i] > greatest ? peaks[i] : greatest;
    }
    if (greatest < LEAST_PEAK)
        return greatest > 0;
    uint64_t strong = 0, window = 0;
    for (int64_t i = 0; i < plan->points; i++)
        strong |= (uint64_t)(peaks[i] >= greatest * WEAKEST_WINDOW) << i;
    for (int64_t y = 0; y < plan->y.taps; y++)
        window |= UINT64_C(7) << y * across;
    for (int64_t y = 0; y < tile->height; y++)
        for (int64_t x = 0; x < tile->width; x++)
            if (!(strong & window << (y * across + x * stride)))
                return true;
    return false;
}

void PER_ISA(convolve_tile)(const WinogradBlock *block, const TileInputs *tile, Span columns,
                            TileOutputs out) {
    const WinogradPlan *plan = block->plan;
    const int64_t across = points_of(plan->form->width), taps = plan->y.taps * plan->x.taps;
    const int64_t rows = tile->height * tile->width, channels = plan->point_problem.k;
    const char *starts[9][16];
    vf32 sums[16];
    for (int64_t tap = 0; tap < taps; tap++)
        for (int64_t i = 0; i < rows; i++)
            starts[tap][i] = (const char *)tile->pixels[(i / tile->width + tap / 3) * across +
                                                        i % tile->width * plan->x.stride + tap % 3];
    Strip strip = {.plan = &plan->product,
                   .rows = rows,
                   .columns = LANES,
                   .b_stride = taps * LANES,
                   .sums = sums,
                   .sums_stride = LANES,
                   .prefetch = {(uintptr_t)sums}};
    for (int64_t n = columns.begin; n < columns.end; n += LANES) {
        for (int64_t tap = 0; tap < taps; tap++) {
            strip.a = (RowsOfA){starts[tap], 0, 0, 1, channels};
            strip.panel = (const float *)block->weights + n * channels * taps + tap * LANES;
            strip.accumulates = tap > 0;
            PER_ISA(multiply_f32)(&strip);
        }
        for (int64_t i = 0; i < rows; i++)
            v_store(out.first + i / tile->width * out.line_stride +
                        i % tile->width * out.pixel_stride + (n - columns.begin),
                    sums[i]);
    }
}
