/* Operators that read images at places given by data. Pixels are gathered as whole rows of
 * channels, so the work on each is contiguous. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

#include <inttypes.h>

/* The value of each is its number of taps along an axis. */
typedef enum { NEAREST = 1, LINEAR = 2, CUBIC = 4 } Interpolation;
typedef enum { EDGE_ZEROS, EDGE_REPEAT, EDGE_REFLECT } Edge;

typedef struct {
    Value *pixels; /* [images * sizes..., channels] */
    Shape sizes;
    Interpolation interpolation;
    Edge edge;
    bool mirror_on_pixels; /* or else on their outer edges */
} Sampler;

/* A tap counts unless it lies outside the image or has the weight 0, so that its pixel may be a
 * NaN. `weight` and `counts` are NULL where they would be 1. */
typedef struct {
    Value *index, *weight, *counts;
} Tap;

static Value *reflect(Builder *b, Value *index, Dim size, bool on_pixels) {
    Dim period = dim_max(dim_mul(dim_sub(size, dim_of(on_pixels)), dim_of(2)), dim_of(1));
    index = ir_binary(b, S_MOD, index, ir_size(b, period));
    return ir_binary(b, S_MIN, index,
                     ir_sub(b, ir_size(b, dim_sub(period, dim_of(!on_pixels))), index));
}

static Tap tap_near(Builder *b, const Sampler *s, Value *place, Dim size, int which) {
    Tap tap = {0};
    Value *pixel = ir_unary(b, s->interpolation == NEAREST ? S_ROUND : S_FLOOR, place);
    if (s->interpolation != NEAREST) {
        int offset = s->interpolation == CUBIC ? which - 1 : which;
        Value *distance = ir_unary(b, S_ABS, plus(b, ir_sub(b, place, pixel), -offset));
        tap.weight = s->interpolation == CUBIC ? cubic_weight(b, distance, -0.75)
                                               : subtracted_from(b, 1, distance);
        tap.counts = ir_unary(b, S_NOT, equals_number(b, tap.weight, 0));
        pixel = plus(b, pixel, offset);
    }
    Dim last = dim_sub(size, dim_of(1));
    if (s->edge == EDGE_ZEROS)
        tap.counts =
            accumulate(b, S_AND, tap.counts,
                       within(b, pixel, ir_like(b, pixel, 0), size_as(b, last, pixel->dtype)));
    tap.index = ir_cast(b, pixel, INGOT_INT64);
    tap.index = s->edge == EDGE_REFLECT
                    ? reflect(b, tap.index, size, s->mirror_on_pixels)
                    : clamp(b, tap.index, ir_like(b, tap.index, 0), ir_size(b, last));
    return tap;
}

/* Sums over the taps of the axes from `axis` on, given one tap on each earlier axis. */
static Value *sum_taps(Builder *b, const Sampler *s, Value *const *places, int axis, Tap so_far) {
    if (axis == s->sizes.rank) {
        int channel_axis = so_far.index->shape.rank;
        Value *y = ir_gather(b, s->pixels, so_far.index, 0);
        if (so_far.weight)
            y = ir_mul(b, y, ir_unsqueeze(b, so_far.weight, channel_axis));
        return so_far.counts ? zero_unless(b, ir_unsqueeze(b, so_far.counts, channel_axis), y) : y;
    }
    Value *sum = NULL, *size = ir_size(b, s->sizes.dims[axis]);
    for (int which = 0; which < (int)s->interpolation; which++) {
        Tap tap = tap_near(b, s, places[axis], s->sizes.dims[axis], which);
        tap.index = ir_add(b, ir_mul(b, so_far.index, size), tap.index);
        tap.weight = tap.weight ? accumulate(b, S_MUL, so_far.weight, tap.weight) : NULL;
        tap.counts = tap.counts ? accumulate(b, S_AND, so_far.counts, tap.counts) : NULL;
        sum = accumulate(b, S_ADD, sum, sum_taps(b, s, places, axis + 1, tap));
    }
    return sum;
}

/* `places` holds, for each axis, coordinates in pixels, all of one shape to which `images`
 * broadcasts. The result has that shape and then the channels. */
static Value *sample(Builder *b, const Sampler *s, Value *images, Value *const *places) {
    return sum_taps(b, s, places, 0, (Tap){images});
}

static Value *lower_grid_sample(Lowering *l) {
    static const Interpolation interpolations[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
    Builder *b = l->b;
    Value *x = l->inputs[0], *grid = l->inputs[1], *places[MAX_WINDOW_RANK];
    Shape sizes = spatial_shape(l, x);
    int rank = x->shape.rank;
    Dim batch = x->shape.dims[0];
    require_type(l, grid, FLOATS, "the grid");
    require_rank(l, grid, rank, rank, "the grid");
    Shape expected = shape_with(l->arena, grid->shape, rank - 1, dim_of(sizes.rank));
    grid = with_shape(l, grid, shape_with(l->arena, expected, 0, batch), "the grid");
    DType dtype =
        x->dtype == INGOT_DOUBLE || grid->dtype == INGOT_DOUBLE ? INGOT_DOUBLE : INGOT_FLOAT;
    bool aligned = attr_int(l, "align_corners", 0);
    Sampler sampler = {
        ir_reshape(b, channels_last(b, x),
                   SHAPE(dim_mul(batch, shape_elements(sizes)), x->shape.dims[1])),
        sizes,
        interpolations[attr_choice(l, "mode",
                                   CHOICES("linear", "bilinear", "nearest", "cubic", "bicubic"))],
        attr_choice(l, "padding_mode", CHOICES("zeros", "border", "reflection")),
        aligned,
    };
    if (sampler.interpolation != NEAREST)
        sampler.pixels = ir_cast(b, sampler.pixels, dtype);
    for (int i = 0; i < sizes.rank; i++) { /* the grid names the last axis first */
        Value *place = plus(b, ir_cast(b, pick(b, grid, rank - 1, sizes.rank - 1 - i), dtype), 1);
        place = ir_mul(b, place, size_as(b, dim_sub(sizes.dims[i], dim_of(aligned)), dtype));
        places[i] = times(b, plus(b, place, aligned ? 0 : -1), 0.5);
    }
    Value *y = sample(b, &sampler, iota_along(b, batch, 0, rank - 1), places);
    return ir_cast(b, channels_first(b, y), x->dtype);
}

static Value *lower_affine_grid(Lowering *l) {
    Builder *b = l->b;
    Dims sizes = input_sizes(l, 1);
    if (sizes.count != 4 && sizes.count != 5)
        ir_invalid(b, "the size has %d values but needs 4 or 5", sizes.count);
    int rank = sizes.count - 2;
    Value *theta =
        with_shape(l, l->inputs[0], SHAPE(sizes.items[0], dim_of(rank), dim_of(rank + 1)), "theta");
    for (int i = 0; i < rank; i++)
        theta = ir_unsqueeze(b, theta, 1);
    bool aligned = attr_int(l, "align_corners", 0);
    Value *grid = pick(b, theta, rank + 2, rank);
    for (int i = 0; i < rank; i++) {
        Dim size = sizes.items[2 + i];
        ir_require(b, dim_less(dim_of(-1), size), "the grid would have size {}", SHAPE(size));
        Value *place = times(b, ir_cast(b, iota_along(b, size, 1 + i, rank + 2), theta->dtype), 2);
        Dim steps = dim_max(dim_sub(size, dim_of(aligned)), dim_of(1));
        place = plus(b, ir_div(b, plus(b, place, !aligned), size_as(b, steps, theta->dtype)), -1);
        grid = ir_add(b, grid, ir_mul(b, place, pick(b, theta, rank + 2, rank - 1 - i)));
    }
    return grid;
}

/* [N, groups * taps * parts, positions...] -> [N, positions, taps, groups, parts] */
static Value *per_tap(const Lowering *l, Value *x, const Sliding *sliding, Dim groups, int parts,
                      const char *what) {
    int rank = sliding->window.rank;
    Dim batch = l->inputs[0]->shape.dims[0],
        taps = shape_elements((Shape){rank, sliding->window.taps});
    Dim dims[MAX_RANK] = {batch, dim_mul(dim_mul(groups, taps), dim_of(parts))};
    for (int i = 0; i < rank; i++)
        dims[2 + i] = sliding->positions[i];
    x = with_shape(l, x, (Shape){rank + 2, dims}, what);
    x = ir_reshape(l->b, x,
                   SHAPE(batch, groups, taps, dim_of(parts), shape_span(x->shape, 2, rank + 2)));
    return ir_transpose(l->b, x, (int[]){0, 4, 2, 1, 3});
}

/* What each tap of a deformed window reads: [N, positions, taps, offset groups, their channels]. */
static Value *deformed_windows(const Lowering *l, const Sliding *sliding) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *places[MAX_WINDOW_RANK];
    Shape sizes = spatial_shape(l, x);
    Dim groups = dim_of(attr_groups(l, "offset_group")), batch = x->shape.dims[0];
    require_whole_groups(b, x->shape.dims[1], groups.constant);
    Dim images = dim_mul(batch, groups), channels = dim_div(x->shape.dims[1], groups),
        area = shape_elements(sizes);
    x = channels_last(b, ir_reshape(b, x, SHAPE(images, channels, area)));
    Sampler sampler = {ir_reshape(b, x, SHAPE(dim_mul(images, area), channels)), sizes, LINEAR,
                       EDGE_ZEROS};

    Value *offsets = per_tap(l, l->inputs[2], sliding, groups, sizes.rank, "the offsets");
    Dim dims[2 * MAX_WINDOW_RANK];
    for (int i = 0; i < sizes.rank; i++) {
        dims[i] = sliding->positions[i];
        dims[sizes.rank + i] = sliding->window.taps[i];
    }
    for (int i = 0; i < sizes.rank; i++) {
        Value *regular = ir_broadcast(b, spread_taps(b, sliding, i), (Shape){2 * sizes.rank, dims});
        regular = ir_reshape(b, regular,
                             SHAPE(offsets->shape.dims[1], offsets->shape.dims[2], dim_of(1)));
        places[i] = ir_add(b, ir_cast(b, regular, x->dtype), pick(b, offsets, 4, i));
    }
    Value *numbers = ir_reshape(b, ir_iota(b, images), SHAPE(batch, dim_of(1), dim_of(1), groups));
    Value *windows = sample(b, &sampler, numbers, places);
    return l->inputs[4]
               ? ir_mul(b, windows, per_tap(l, l->inputs[4], sliding, groups, 1, "the mask"))
               : windows;
}

static Value *lower_deform_conv(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *weights = l->inputs[1];
    require_rank(l, weights, x->shape.rank, x->shape.rank, "the weights");
    Shape sizes = spatial_shape(l, x), window = spatial_shape(l, weights);
    Sliding sliding = slide_window(l, sizes, window);
    Dim groups = dim_of(attr_groups(l, "group")), taps = shape_elements(window);
    Dim outputs = weights->shape.dims[0], inputs = weights->shape.dims[1];
    require_whole_groups(b, outputs, groups.constant);
    ir_require(b, dim_equal(x->shape.dims[1], dim_mul(inputs, groups)),
               "the input has {} channels but the weights expect {}",
               SHAPE(x->shape.dims[1], dim_mul(inputs, groups)));

    Value *windows = deformed_windows(l, &sliding);
    Dim rows = shape_span(windows->shape, 0, 2), depth = dim_mul(taps, inputs),
        width = dim_div(outputs, groups);
    windows = ir_move_axis(b, ir_reshape(b, windows, SHAPE(rows, taps, groups, inputs)), 2, 0);
    weights = ir_transpose(b, ir_reshape(b, weights, SHAPE(groups, width, inputs, taps)),
                           (int[]){0, 3, 2, 1});
    Value *y = ir_matmul(b, ir_reshape(b, windows, SHAPE(groups, rows, depth)),
                         ir_reshape(b, weights, SHAPE(groups, depth, width)));
    Dim dims[MAX_RANK] = {x->shape.dims[0]};
    for (int i = 0; i < sizes.rank; i++)
        dims[1 + i] = sliding.positions[i];
    dims[1 + sizes.rank] = outputs;
    y = ir_reshape(b, ir_move_axis(b, y, 0, 1), (Shape){x->shape.rank, dims});
    if (l->inputs[3])
        y = ir_add(b, y, per_channel(l, l->inputs[3], outputs, "the bias"));
    return channels_first(b, y);
}

/* `params` are those of K_REGION_POOL. */
static Value *pool_regions(const Lowering *l, Value *regions, Value *images, const int64_t *bins,
                           Shape params) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 4, 4, "the input");
    if (smaller(bins[0], bins[1]) < 1 || larger(bins[0], bins[1]) > WINDOW_LIMIT)
        ir_invalid(b, "a region cannot be pooled to %" PRId64 " by %" PRId64, bins[0], bins[1]);
    Dim count = regions->shape.dims[0];
    images = ir_cast(b, with_shape(l, images, SHAPE(count), "the batch indices"), INGOT_INT64);
    TensorType type = {x->dtype, SHAPE(count, dim_of(bins[0]), dim_of(bins[1]), x->shape.dims[1])};
    Value *y = call_kernel(b, K_REGION_POOL,
                           OPERANDS(channels_last(b, x), ir_cast(b, regions, x->dtype), images),
                           type, params);
    return channels_first(b, y);
}

static Value *regions_of_width(const Lowering *l, int64_t width) {
    require_rank(l, l->inputs[1], 2, 2, "the regions");
    return with_shape(l, l->inputs[1], SHAPE(l->inputs[1]->shape.dims[0], dim_of(width)),
                      "the regions");
}

static Value *lower_roi_align(Lowering *l) {
    Builder *b = l->b;
    bool half_pixel =
        l->opset >= 16 && attr_choice(l, "coordinate_transformation_mode",
                                      CHOICES("half_pixel", "output_half_pixel")) == 0;
    Value *regions = times(b, regions_of_width(l, 4), attr_float(l, "spatial_scale", 1));
    int64_t bins[] = {attr_int(l, "output_height", 1), attr_int(l, "output_width", 1)};
    RegionMode mode = attr_choice(l, "mode", CHOICES("avg", "max")) ? REGION_MAX_OF_SAMPLES
                                                                    : REGION_MEAN_OF_SAMPLES;
    Dim samples = dim_of(larger(attr_int(l, "sampling_ratio", 0), 0));
    return pool_regions(l, plus(b, regions, half_pixel ? -0.5 : 0), l->inputs[2], bins,
                        SHAPE(dim_of(mode), samples, dim_of(!half_pixel)));
}

static Value *lower_max_roi_pool(Lowering *l) {
    Builder *b = l->b;
    require_attr(l, "pooled_shape");
    Value *rows = regions_of_width(l, 5);
    Value *regions =
        times(b, slice_range(b, rows, 1, dim_of(1), dim_of(4)), attr_float(l, "spatial_scale", 1));
    return pool_regions(l, regions, pick(b, rows, 1, 0), attr_per_axis(l, "pooled_shape", 2, 1),
                        SHAPE(dim_of(REGION_MAX_OF_PIXELS), dim_of(1), dim_of(true)));
}

/* [regions, count]: evenly spaced places along one axis, in pixels. The last is exactly at the
 * region's end, so that rounding cannot push it out of the image. A single one is in the middle. */
static Value *crop_places(Builder *b, Value *regions, int axis, Dim size, Dim count) {
    Value *from = slice_range(b, regions, 1, dim_of(axis), dim_of(1));
    Value *to = slice_range(b, regions, 1, dim_of(axis + 2), dim_of(1));
    Value *extent = size_as(b, dim_sub(size, dim_of(1)), regions->dtype);
    Value *steps = size_as(b, dim_sub(count, dim_of(1)), regions->dtype);
    Value *number = ir_cast(b, ir_iota(b, count), regions->dtype);
    Value *step = ir_div(b, ir_mul(b, ir_sub(b, to, from), extent), steps);
    Value *places = ir_add(b, ir_mul(b, from, extent), ir_mul(b, number, step));
    Value *last = ir_select(b, equals_number(b, steps, 0), times(b, ir_add(b, from, to), 0.5), to);
    return ir_select(b, ir_binary(b, S_EQUAL, number, steps), ir_mul(b, last, extent), places);
}

/* TensorFlow's crop_and_resize. Regions are (y, x, y, x), as fractions of the image. */
static Value *lower_crop_and_resize(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *regions = regions_of_width(l, 4), *places[2], *inside = NULL;
    require_rank(l, x, 4, 4, "the input");
    Shape sizes = spatial_shape(l, x);
    Dims crop = input_sizes(l, 3);
    if (crop.count != 2)
        ir_invalid(b, "the crop's size has %d values but needs 2", crop.count);
    ir_require(b, dim_less(dim_of(0), dim_min(crop.items[0], crop.items[1])),
               "a region cannot be resized to {} by {}", (Shape){2, crop.items});
    Shape grid = SHAPE(regions->shape.dims[0], crop.items[0], crop.items[1]);
    Sampler sampler = {
        ir_reshape(b, channels_last(b, x),
                   SHAPE(dim_mul(x->shape.dims[0], shape_elements(sizes)), x->shape.dims[1])),
        sizes,
        attr_choice(l, "mode", CHOICES("bilinear", "nearest")) ? NEAREST : LINEAR,
        EDGE_REPEAT,
    };
    for (int i = 0; i < 2; i++) {
        Value *place = crop_places(b, regions, i, sizes.dims[i], crop.items[i]);
        place = ir_unsqueeze(b, place, 2 - i);
        Value *last = size_as(b, dim_sub(sizes.dims[i], dim_of(1)), place->dtype);
        inside = accumulate(b, S_AND, inside, within(b, place, ir_like(b, place, 0), last));
        if (sampler.interpolation == NEAREST) /* its ties go up, not to the even pixel */
            place = ir_unary(b, S_FLOOR, plus(b, place, 0.5));
        places[i] = ir_broadcast(b, place, grid);
    }
    Value *images = with_shape(l, l->inputs[2], SHAPE(grid.dims[0]), "the batch indices");
    images = ir_wrap_index(b, ir_checked_position(b, images), x->shape.dims[0]);
    Value *y = sample(b, &sampler, along_axis(b, images, 0, 3), places);
    Value *outside = ir_like(b, y, attr_float(l, "extrapolation_value", 0));
    return channels_first(b, ir_select(b, ir_unsqueeze(b, inside, 3), y, outside));
}

const OpDef sampling_ops[] = {
    {"GridSample", 16, {2, 2}, NUMBERS | BOOLS, lower_grid_sample},
    {"AffineGrid", 20, {2, 2}, FLOATS, lower_affine_grid},
    {"DeformConv", 19, {3, 5}, FLOATS, lower_deform_conv},
    {"RoiAlign", 10, {3, 3}, FLOATS, lower_roi_align},
    {"MaxRoiPool", 1, {2, 2}, FLOATS, lower_max_roi_pool},
    {"CropAndResize", 1, {4, 4}, FLOATS, lower_crop_and_resize, .domain = MICROSOFT_DOMAIN},
    {0},
};
