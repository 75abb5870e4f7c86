/* Pools over regions of interest. A work item is one row of one region's bins. Channels are last,
 * so each pixel that a bin touches is one contiguous pass. */
#include "kernels/builtin/irregular/functions.h"
#include "kernels/simd/vector.h"

#include <math.h>
#include <string.h>

enum { IMAGES, REGIONS, IMAGE_NUMBERS, RESULT };
enum { MOST_SAMPLES = 1 << 14, FARTHEST_PIXEL = 1 << 30 };

/* One bin of the result, and the image that it is taken from. */
typedef struct {
    char *channels;
    const char *image;
    int64_t channel_count, width, pixel_bytes;
    bool wide, started;
} Bin;

/* One axis of a region. */
typedef struct {
    double start, bin_size;
    int64_t samples, size;
} RegionAxis;

/* The two pixels that a sample lies between. */
typedef struct {
    int64_t pixels[2];
    double weights[2];
} Sample;

static void add_pixel(Bin *bin, int64_t y, int64_t x, double weight) {
    const void *pixel = bin->image + (y * bin->width + x) * bin->pixel_bytes;
    const int64_t count = bin->channel_count, floats = bin->wide ? 0 : count;
    float *sums = (float *)bin->channels;
    for (int64_t c = 0; c < floats; c += LANES) {
        int64_t lanes = lanes_from(c, count);
        vf32 term = (float)weight * v_load_part((const float *)pixel + c, lanes);
        v_store_part(sums + c, v_load_part(sums + c, lanes) + term, lanes);
    }
    for (int64_t c = 0; bin->wide && c < count; c++)
        ((double *)bin->channels)[c] += weight * ((const double *)pixel)[c];
}

static void max_pixel(Bin *bin, int64_t y, int64_t x, double weight) {
    const void *pixel = bin->image + (y * bin->width + x) * bin->pixel_bytes;
    const int64_t count = bin->channel_count, floats = bin->wide ? 0 : count;
    const bool started = bin->started;
    float *peaks = (float *)bin->channels;
    for (int64_t c = 0; c < floats; c += LANES) {
        int64_t lanes = lanes_from(c, count);
        vf32 value = (float)weight * v_load_part((const float *)pixel + c, lanes);
        v_store_part(peaks + c, started ? v_max(value, v_load_part(peaks + c, lanes)) : value,
                     lanes);
    }
    for (int64_t c = 0; bin->wide && c < count; c++) {
        double *best = (double *)bin->channels + c, value = weight * ((const double *)pixel)[c];
        *best = !started || value > *best || value != value ? value : *best;
    }
    bin->started = true;
}

/* False if the sample lies outside the image, where it counts as zero. */
static bool locate(const RegionAxis *axis, int64_t bin, int64_t index, Sample *out) {
    double at = axis->start +
                axis->bin_size * ((double)bin + ((double)index + 0.5) / (double)axis->samples);
    if (!(at >= -1 && at <= (double)axis->size))
        return false;
    at = fmin(fmax(at, 0), (double)(axis->size - 1));
    int64_t low = (int64_t)at;
    *out = (Sample){{low, smaller(low + 1, axis->size - 1)},
                    {1 - (at - (double)low), at - (double)low}};
    return true;
}

static void pool_samples(Bin *bin, const RegionAxis *axes, int64_t row, int64_t column,
                         bool maximum) {
    double share = maximum ? 1 : 1 / (double)larger(axes[0].samples * axes[1].samples, 1);
    bool any_outside = false;
    Sample y, x;
    for (int64_t i = 0; i < axes[0].samples; i++) {
        bool row_inside = locate(&axes[0], row, i, &y);
        any_outside |= !row_inside;
        for (int64_t j = 0; j < axes[1].samples && row_inside; j++) {
            bool inside = locate(&axes[1], column, j, &x);
            any_outside |= !inside;
            for (int corner = 0; corner < 4 && inside; corner++)
                (maximum ? max_pixel
                         : add_pixel)(bin, y.pixels[corner / 2], x.pixels[corner % 2],
                                      share * y.weights[corner / 2] * x.weights[corner % 2]);
        }
    }
    if (maximum && any_outside)
        max_pixel(bin, 0, 0, 0);
}

static int64_t pixel_edge(const RegionAxis *axis, int64_t bin, float (*rounding)(float)) {
    double edge = axis->start + rounding((float)bin * (float)axis->bin_size);
    return (int64_t)fmin(fmax(edge, 0), (double)axis->size);
}

static void pool_pixels(Bin *bin, const RegionAxis *axes, int64_t row, int64_t column) {
    int64_t top = pixel_edge(&axes[0], row, floorf), bottom = pixel_edge(&axes[0], row + 1, ceilf);
    int64_t left = pixel_edge(&axes[1], column, floorf),
            right = pixel_edge(&axes[1], column + 1, ceilf);
    for (int64_t y = top; y < bottom; y++)
        for (int64_t x = left; x < right; x++)
            max_pixel(bin, y, x, 1);
}

/* Reads the vertical (0) or horizontal (1) axis of a region. False if it is absurdly large. */
static bool read_axis(const BuiltinArgs *args, int64_t region, int which, RegionAxis *out) {
    const ingot_tiling *step = args->tiling;
    DType dtype = step->inputs[REGIONS].dtype;
    int64_t size = dtype_size(dtype), bins = step->outputs->shape[1 + which];
    const char *corner = (const char *)args->data[REGIONS] + (region * 4 + 1 - which) * size;
    double start = dtype_read_double(dtype, corner),
           end = dtype_read_double(dtype, corner + 2 * size);
    if (step->params[0] == REGION_MAX_OF_PIXELS) {
        start = round(start);
        end = round(end) + 1;
    }
    /* The number of samples jumps with the bin's size, so that is rounded as the model's type is.
     */
    double length = dtype == INGOT_FLOAT ? (float)(end - start) : end - start;
    length = step->params[2] ? fmax(length, 1) : length;
    double bin_size = dtype == INGOT_FLOAT ? (float)(length / (double)bins) : length / (double)bins;
    double samples = step->params[1] ? (double)step->params[1] : fmax(ceil(bin_size), 0);
    if (!(fabs(start) < FARTHEST_PIXEL && fabs(end) < FARTHEST_PIXEL && samples <= MOST_SAMPLES))
        return false;
    *out = (RegionAxis){start, bin_size, (int64_t)samples, step->inputs[IMAGES].shape[1 + which]};
    return true;
}

const char *tile_region_pool(ingot_tiling *step) {
    REQUIRE(step_has(step, 3, 1, 3) && step_dense(step), "a region pool has the wrong operands");
    const Operand *images = &step->inputs[IMAGES], *y = step->outputs;
    REQUIRE(is_real(images->dtype) && images->rank == 4 && operand_is(y, images->dtype, 4) &&
                y->shape[3] == images->shape[3] &&
                HAS_SHAPE(&step->inputs[REGIONS], images->dtype, y->shape[0], 4) &&
                HAS_SHAPE(&step->inputs[IMAGE_NUMBERS], INGOT_INT64, y->shape[0]),
            "a region pool has operands of the wrong type or shape");
    REQUIRE((uint64_t)step->params[0] < REGION_MODE_COUNT &&
                (uint64_t)step->params[1] <= MOST_SAMPLES,
            "a region pool has an unknown mode or too many samples");
    step->block_dim = operand_elements(y) ? y->shape[0] * y->shape[1] : 0;
    REQUIRE(step->block_dim == 0 || operand_span(images, 1, 3) > 0,
            "a region pool needs an image that is not empty");
    step->cost = saturating_mul(operand_elements(y), 16 * 4);
    return NULL;
}

int32_t run_region_pool(const void *block, ingot_work *work) {
    const BuiltinArgs *args = block;
    const ingot_tiling *step = args->tiling;
    const Operand *images = &step->inputs[IMAGES];
    int64_t rows = step->outputs->shape[1], columns = step->outputs->shape[2];
    int64_t pixel_bytes = images->shape[3] * dtype_size(images->dtype);
    RegionMode mode = (RegionMode)step->params[0];
    for (int64_t item = work->begin; item < work->end; item++) {
        int64_t region = item / rows, number = ((const int64_t *)args->data[IMAGE_NUMBERS])[region];
        if (number < 0 || number >= images->shape[0])
            return kernel_bad_index(work, number, images->shape[0]);
        RegionAxis axes[2];
        if (!read_axis(args, region, 0, &axes[0]) || !read_axis(args, region, 1, &axes[1]))
            return kernel_invalid(work, "a region is not finite, or is far larger than any image");
        for (int64_t column = 0; column < columns; column++) {
            Bin bin = {
                .channels = (char *)args->data[RESULT] + (item * columns + column) * pixel_bytes,
                .image = (const char *)args->data[IMAGES] +
                         number * axes[0].size * axes[1].size * pixel_bytes,
                .channel_count = images->shape[3],
                .width = axes[1].size,
                .pixel_bytes = pixel_bytes,
                .wide = images->dtype == INGOT_DOUBLE,
            };
            memset(bin.channels, 0, (size_t)pixel_bytes);
            if (mode == REGION_MAX_OF_PIXELS)
                pool_pixels(&bin, axes, item % rows, column);
            else
                pool_samples(&bin, axes, item % rows, column, mode == REGION_MAX_OF_SAMPLES);
        }
    }
    return INGOT_KERNEL_OK;
}
