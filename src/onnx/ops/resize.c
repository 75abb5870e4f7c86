/* Resize and Upsample, one axis at a time, as gathers whose indices and weights are computed by
 * primitives. With static sizes those fold into small tables. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

#include <math.h>

typedef enum { NEAREST, LINEAR, CUBIC } Interpolation;
typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP_AND_RESIZE
} Mapping;
typedef enum { TIES_DOWN, TIES_UP, DOWN, UP, DOWN_UNLESS_SHRINKING } Rounding;

enum { MOST_UNROLLED_TAPS = 4, MIN_TURNED_ROWS = 16, MOST_COLOURS = 4 };

typedef struct {
    Interpolation interpolation;
    Mapping mapping;
    Rounding rounding;
    bool antialias, exclude_outside;
    double cubic_a;
    bool to_sizes; /* the scales are ratios of sizes, rather than given in float32 */
    bool finite;   /* the pixels are known to be, as integers are */
} Method;

typedef struct {
    int axis;
    Dim from, to;
    Value *scale;                 /* a float64 scalar */
    Value *crop_start, *crop_end; /* likewise, for CROP_AND_RESIZE */
    Value *indices;          /* of each element's source [to], or of those it blends [taps, to] */
    Value *weights, *unused; /* of the latter; whether each is 0, if any may be */
} Stretch;

/* The place in the input that each element of the result comes from. */
static Value *source_coordinates(Builder *b, Mapping mapping, const Stretch *s, DType dtype) {
    Value *x = ir_cast(b, ir_iota(b, s->to), dtype), *scale = ir_cast(b, s->scale, dtype);
    Value *from = size_as(b, s->from, dtype), *to = size_as(b, s->to, dtype);
    Value *several = ir_binary(b, S_LESS, ir_like(b, to, 1), to);
    Value *centre = ir_div(b, plus(b, x, 0.5), scale), *last = plus(b, from, -1);
    switch (mapping) {
    case HALF_PIXEL: return plus(b, centre, -0.5);
    case HALF_PIXEL_SYMMETRIC: { /* measured from the middle, so that a tie there is exact */
        Value *off_centre = ir_sub(b, x, times(b, plus(b, to, -1), 0.5));
        Value *step = ir_div(b, ir_cast(b, off_centre, INGOT_DOUBLE), s->scale);
        return ir_add(b, times(b, last, 0.5), ir_cast(b, step, dtype));
    }
    case PYTORCH_HALF_PIXEL: return zero_unless(b, several, plus(b, centre, -0.5));
    case ALIGN_CORNERS:
        return zero_unless(b, several, ir_div(b, ir_mul(b, x, last), plus(b, to, -1)));
    case ASYMMETRIC: return ir_div(b, x, scale);
    case TF_HALF_PIXEL: return centre;
    default: break;
    }
    Value *start = ir_cast(b, s->crop_start, dtype),
          *extent = ir_sub(b, ir_cast(b, s->crop_end, dtype), start);
    Value *along = ir_div(b, ir_mul(b, ir_mul(b, x, extent), last), plus(b, to, -1));
    return ir_add(b, ir_mul(b, start, last),
                  ir_select(b, several, along, times(b, ir_mul(b, extent, last), 0.5)));
}

/* Places whose ties are exact. Given scales and regions are meant in their own type, float32:
 * there 3 / 0.6 is 5. A ratio of sizes is meant exactly. Its places are fractions that miss a tie
 * by far more than float64's error or not at all, so snapping to a fine grid removes that error. */
static Value *nearest_coordinates(Builder *b, const Method *m, const Stretch *s) {
    const double grid = 0x1p26;
    if (m->mapping == CROP_AND_RESIZE || (!m->to_sizes && m->mapping != ALIGN_CORNERS))
        return source_coordinates(b, m->mapping, s, INGOT_FLOAT);
    Value *place = source_coordinates(b, m->mapping, s, INGOT_DOUBLE);
    return times(b, ir_unary(b, S_ROUND, times(b, place, grid)), 1 / grid);
}

static Value *clamped_index(Builder *b, Value *place, Dim size) {
    Value *index = ir_cast(b, place, INGOT_INT64);
    return clamp(b, index, ir_like(b, index, 0), ir_size(b, dim_sub(size, dim_of(1))));
}

static Value *round_to_pixel(Builder *b, Rounding rounding, const Stretch *s, Value *place) {
    switch (rounding) {
    case TIES_DOWN: return ir_unary(b, S_CEIL, plus(b, place, -0.5));
    case TIES_UP: return ir_unary(b, S_FLOOR, plus(b, place, 0.5));
    case DOWN: return ir_unary(b, S_FLOOR, place);
    case UP: return ir_unary(b, S_CEIL, place);
    default:
        return ir_select(b, ir_binary(b, S_LESS, s->scale, ir_like(b, s->scale, 1)),
                         ir_unary(b, S_CEIL, place), ir_unary(b, S_FLOOR, place));
    }
}

/* How often each element is repeated, if that is all the resizing does; otherwise 0. */
static int64_t plain_repeats(const Method *m, const Stretch *s) {
    double scale;
    if (m->mapping == CROP_AND_RESIZE || !ir_uniform_number(s->scale, &scale) ||
        scale != floor(scale) || scale > WINDOW_LIMIT ||
        !dim_same(s->to, dim_mul(s->from, dim_of((int64_t)scale))))
        return 0;
    if (scale == 1)
        return 1;
    bool centred = m->mapping <= PYTORCH_HALF_PIXEL && m->rounding <= TIES_UP;
    bool floored = (m->mapping == ASYMMETRIC || m->mapping == TF_HALF_PIXEL) &&
                   (m->rounding == DOWN || m->rounding == DOWN_UNLESS_SHRINKING);
    return m->interpolation == NEAREST && (centred || floored) ? (int64_t)scale : 0;
}

static Value *repeat(Builder *b, Value *x, const Stretch *s, int64_t count) {
    Value *each = ir_unsqueeze(b, x, s->axis + 1);
    each = ir_broadcast(b, each, shape_with(b->arena, each->shape, s->axis + 1, dim_of(count)));
    return ir_reshape(b, each, shape_with(b->arena, x->shape, s->axis, s->to));
}

/* The places [taps, to] that each element blends, and their weights. */
static Value *filter_weights(Builder *b, const Method *m, const Stretch *s, Value *place,
                             Value **out_taps) {
    Value *one = ir_like(b, place, 1);
    Value *squeeze = m->antialias ? ir_binary(b, S_MIN, s->scale, one) : one;
    Value *reach = ir_unary(
        b, S_CEIL, ir_div(b, ir_like(b, place, m->interpolation == CUBIC ? 2 : 1), squeeze));
    reach = ir_cast(b, clamp(b, reach, one, ir_like(b, one, WINDOW_LIMIT)), INGOT_INT64);
    Dim radius = dim_max(ir_elements(b, reach)[0], dim_of(1));
    Value *offsets = ir_sub(b, iota_along(b, dim_mul(radius, dim_of(2)), 0, 2),
                            ir_size(b, dim_sub(radius, dim_of(1))));
    Value *taps = *out_taps =
        ir_add(b, ir_unary(b, S_FLOOR, place), ir_cast(b, offsets, place->dtype));
    Value *distance = ir_mul(b, ir_unary(b, S_ABS, ir_sub(b, taps, place)), squeeze);
    Value *weights = m->interpolation == CUBIC
                         ? cubic_weight(b, distance, m->cubic_a)
                         : ir_binary(b, S_MAX, subtracted_from(b, 1, distance), ir_like(b, one, 0));
    if (m->exclude_outside)
        weights = zero_unless(b,
                              within(b, taps, ir_like(b, one, 0),
                                     size_as(b, dim_sub(s->from, dim_of(1)), one->dtype)),
                              weights);
    if (!m->exclude_outside && !m->antialias)
        return weights;
    Value *sum = ir_reduce(b, S_ADD, weights, 1);
    return ir_div(b, weights, ir_select(b, equals_number(b, sum, 0), one, sum));
}

static bool may_hold_zero(Builder *b, Value *x) {
    double any;
    Value *zeros = flattened(b, equals_number(b, x, 0));
    return !ir_uniform_number(ir_reduce(b, S_MAX, zeros, 1), &any) || any != 0;
}

static DType blending_type(const Value *x) {
    return dtype_size(x->dtype) >= 4 && x->dtype != INGOT_FLOAT ? INGOT_DOUBLE : INGOT_FLOAT;
}

/* A pixel that is `unused`, if that is given, gives 0 even if it is a NaN or an infinity. */
static Value *weighted(Builder *b, Value *pixels, Value *weights, Value *unused) {
    Value *terms = ir_mul(b, ir_cast(b, pixels, weights->dtype), weights);
    return unused ? ir_select(b, unused, weights, terms) : terms;
}

/* A table [taps, to] or NULL, with axes of length 1 after it up to this rank. */
static Value *with_rank(Builder *b, Value *table, int rank) {
    while (table && table->shape.rank < rank)
        table = ir_unsqueeze(b, table, 2);
    return table;
}

/* Lanes along the last axis would each gather from a place of their own, so there the rows are
 * turned into lanes first. */
static Value *sum_of_taps(Builder *b, const Stretch *s, Value *x, int axis) {
    if (axis > 0 && axis == x->shape.rank - 1 &&
        dim_estimate(x->shape.dims[axis - 1]) >= MIN_TURNED_ROWS) {
        x = sum_of_taps(b, s, ir_move_axis(b, x, axis, axis - 1), axis - 1);
        return ir_move_axis(b, x, axis - 1, axis);
    }
    const int rank = x->shape.rank + 1 - axis;
    Value *terms = weighted(b, ir_gather(b, x, s->indices, axis), with_rank(b, s->weights, rank),
                            with_rank(b, s->unused, rank));
    return ir_squeeze(b, ir_reduce(b, S_ADD, terms, 1u << axis), axis);
}

static Value *blend(Builder *b, const Stretch *s, Value *x) {
    const Dim count = s->indices->shape.dims[0];
    if (!dim_is_static(count) || count.constant > MOST_UNROLLED_TAPS)
        return sum_of_taps(b, s, x, s->axis);
    const int rank = x->shape.rank - s->axis + 1;
    Value *weights = with_rank(b, s->weights, rank), *unused = with_rank(b, s->unused, rank);
    Value *sum = NULL;
    for (int64_t tap = 0; tap < count.constant; tap++) {
        Value *pixels = ir_gather(b, x, pick(b, s->indices, 0, tap), s->axis);
        Value *term =
            weighted(b, pixels, pick(b, weights, 0, tap), unused ? pick(b, unused, 0, tap) : NULL);
        sum = accumulate(b, S_ADD, sum, term);
    }
    return sum;
}

/* Narrows *inside to the elements whose source lies within the input. */
static Value *resize_axis(Builder *b, const Method *m, const Stretch *s, Value *x, Value **inside) {
    int64_t repeats = plain_repeats(m, s);
    if (repeats)
        return repeats == 1 ? x : repeat(b, x, s, repeats);
    if (m->mapping == CROP_AND_RESIZE) {
        Value *coarse = source_coordinates(b, m->mapping, s, INGOT_FLOAT);
        Value *within_input = within(b, coarse, ir_like(b, coarse, 0),
                                     size_as(b, dim_sub(s->from, dim_of(1)), INGOT_FLOAT));
        *inside =
            accumulate(b, S_AND, *inside, along_axis(b, within_input, s->axis, x->shape.rank));
    }
    return s->weights ? blend(b, s, x) : ir_gather(b, x, s->indices, s->axis);
}

/* This comes before any gather, so that nothing stands between those and they can share a loop. */
static void prepare_axis(Builder *b, const Method *m, Stretch *s, const Value *x) {
    if (plain_repeats(m, s))
        return;
    ir_require(b, dim_max(s->from, dim_equal(s->to, dim_of(0))),
               "an empty axis cannot be resized to {}", SHAPE(s->to));
    if (m->interpolation == NEAREST) {
        Value *pixels = round_to_pixel(b, m->rounding, s, nearest_coordinates(b, m, s));
        s->indices = clamped_index(b, pixels, s->from);
        return;
    }
    Value *taps, *place = source_coordinates(b, m->mapping, s, INGOT_DOUBLE);
    s->weights = ir_cast(b, filter_weights(b, m, s, place, &taps), blending_type(x));
    s->indices = clamped_index(b, taps, s->from);
    if (!m->finite && may_hold_zero(b, s->weights))
        s->unused = equals_number(b, s->weights, 0);
}

/* Where the input's size is open, antialiasing shows that the author expects it to be larger. More
 * channels than a picture has show a network's features, which are all but always enlarged. */
static bool shrinks(const Method *m, const Stretch *s, Shape input) {
    bool has_features = input.rank > 2 && dim_lowest(input.dims[1]) > MOST_COLOURS;
    if (input.rank > 2 && s->axis < 2 && dim_is_static(s->from) && !dim_is_static(s->to))
        return true; /* a batch or channels whose new size is fed, and most likely the same */
    if (!dim_is_static(s->from) && (m->antialias || (has_features && dim_is_static(s->to))))
        return m->antialias;
    return dim_estimate(s->to) < dim_estimate(s->from);
}

static Value *resize(const Lowering *l, const Method *m, Stretch *stretches, int count) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *inside = NULL;
    DType dtype = x->dtype;
    if (m->interpolation != NEAREST)
        require_type(l, x, NUMBERS, "an input that is interpolated");
    for (int i = 0; i < count; i++)
        prepare_axis(b, m, &stretches[i], x);
    /* A gather is slowest on an inner axis, so those run while the tensor is smallest: outer axes
     * shrink first, and grow last. */
    for (int i = 0; i < count; i++)
        if (shrinks(m, &stretches[i], l->inputs[0]->shape))
            x = resize_axis(b, m, &stretches[i], x, &inside);
    if (m->interpolation != NEAREST) /* not earlier, since shrinking passes over many pixels */
        x = ir_cast(b, x, blending_type(x));
    for (int i = count - 1; i >= 0; i--)
        if (!shrinks(m, &stretches[i], l->inputs[0]->shape))
            x = resize_axis(b, m, &stretches[i], x, &inside);
    if (inside)
        x = ir_select(b, inside, x, ir_like(b, x, attr_float(l, "extrapolation_value", 0)));
    if (x->dtype != dtype && dtype_kind(dtype) != KIND_FLOAT)
        x = ir_unary(b, S_ROUND, x);
    return ir_cast(b, x, dtype);
}

static Dim read_size(Builder *b, Value *real) {
    Dim size = ir_elements(b, ir_cast(b, real, INGOT_INT64))[0];
    ir_require(b, dim_less(dim_of(-1), size), "the output would have size {}", SHAPE(size));
    return size;
}

static void stretch_by_scale(Builder *b, Stretch *s, Value *scale) {
    enum { DENOMINATOR = 256 }; /* scales such as 2, 0.5 and 1.25 keep sizes symbolic */
    s->scale = ir_cast(b, scale, INGOT_DOUBLE);
    double known;
    if (!ir_uniform_number(scale, &known)) {
        require_all(b, ir_binary(b, S_LESS, ir_like(b, scale, 0), scale),
                    "a scale is not positive");
    } else if (!(known > 0 && known <= WINDOW_LIMIT)) {
        ir_invalid(b, "a scale is %g, but must be positive and of a sensible size", known);
    } else if (known * DENOMINATOR == floor(known * DENOMINATOR)) {
        s->to =
            dim_div(dim_mul(s->from, dim_of((int64_t)(known * DENOMINATOR))), dim_of(DENOMINATOR));
        return;
    }
    s->to =
        read_size(b, ir_mul(b, size_as(b, s->from, INGOT_FLOAT), ir_cast(b, scale, INGOT_FLOAT)));
}

static void stretch_by_scales(const Lowering *l, Stretch *stretches, int count, Value *scales) {
    scales = with_shape(l, scales, SHAPE(dim_of(count)), "the scales");
    for (int i = 0; i < count; i++)
        stretch_by_scale(l->b, &stretches[i], pick(l->b, scales, 0, i));
}

static void stretch_to_sizes(const Lowering *l, Stretch *stretches, int count, Dims sizes) {
    Builder *b = l->b;
    if (sizes.count != count)
        ir_invalid(b, "there are %d sizes for %d axes", sizes.count, count);
    int policy =
        attr_choice(l, "keep_aspect_ratio_policy", CHOICES("stretch", "not_larger", "not_smaller"));
    Value *shared = NULL;
    for (int i = 0; i < count; i++) {
        Stretch *s = &stretches[i];
        Dim ratio;
        s->to = sizes.items[i];
        ir_require(b, dim_less(dim_of(-1), s->to), "the output would have size {}", SHAPE(s->to));
        if (dim_same(s->to, s->from))
            s->scale = ir_number(b, INGOT_DOUBLE, 1);
        else if (dim_divide_exactly(s->to, s->from, &ratio) && dim_is_static(ratio))
            s->scale = size_as(b, ratio, INGOT_DOUBLE);
        else
            s->scale =
                ir_div(b, size_as(b, s->to, INGOT_DOUBLE), size_as(b, s->from, INGOT_DOUBLE));
        shared = accumulate(b, policy == 1 ? S_MIN : S_MAX, shared, s->scale);
    }
    for (Stretch *s = stretches; s < stretches + count && policy != 0; s++) {
        s->scale = shared;
        s->to = read_size(b, plus(b, ir_mul(b, shared, size_as(b, s->from, INGOT_DOUBLE)), 0.5));
    }
}

/* One for each axis that the node names, or for all. Returns their number. */
static int start_stretches(const Lowering *l, Stretch *stretches) {
    Shape shape = l->inputs[0]->shape;
    require_rank(l, l->inputs[0], 1, MAX_RANK - 1, "the input");
    Ints axes = attr_ints(l, "axes");
    axis_mask(l, axes, shape.rank);
    int count = axes.count ? axes.count : shape.rank;
    for (int i = 0; i < count; i++) {
        int axis = axes.count ? normal_axis(l, axes.items[i], shape.rank) : i;
        stretches[i] = (Stretch){axis, shape.dims[axis]};
    }
    return count;
}

static Value *unless_empty(Value *x) {
    return x && !shape_is_empty(x->shape) ? x : NULL;
}

static Value *lower_resize(Lowering *l) {
    Builder *b = l->b;
    Method method = {
        .interpolation = attr_choice(l, "mode", CHOICES("nearest", "linear", "cubic")),
        .mapping = attr_choice(l, "coordinate_transformation_mode",
                               CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                       "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                       "tf_crop_and_resize")),
        .rounding = attr_choice(
            l, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
        .antialias = attr_int(l, "antialias", 0),
        .exclude_outside = attr_int(l, "exclude_outside", 0),
        .cubic_a = attr_float(l, "cubic_coeff_a", -0.75f),
        .finite = dtype_kind(l->inputs[0]->dtype) != KIND_FLOAT,
    };
    Stretch stretches[MAX_RANK];
    int count = start_stretches(l, stretches);
    Value *crop = unless_empty(l->inputs[1]), *scales = unless_empty(l->inputs[2]);
    if (!scales == !unless_empty(l->inputs[3]))
        ir_invalid(b, "exactly one of the scales and the sizes must be given");
    method.to_sizes = !scales;
    if (scales)
        stretch_by_scales(l, stretches, count, scales);
    else
        stretch_to_sizes(l, stretches, count, input_sizes(l, 3));
    for (int i = 0; i < count && method.mapping == CROP_AND_RESIZE; i++) {
        crop = crop ? with_shape(l, crop, SHAPE(dim_of(2 * count)), "the region") : NULL;
        stretches[i].crop_start = crop ? pick(b, crop, 0, i) : ir_number(b, INGOT_DOUBLE, 0);
        stretches[i].crop_end = crop ? pick(b, crop, 0, count + i) : ir_number(b, INGOT_DOUBLE, 1);
    }
    return resize(l, &method, stretches, count);
}

static Value *attribute_scales(const Lowering *l) {
    Floats scales = attr_floats(l, "scales");
    if (l->opset < 7 && !has_attr(l, "scales")) {
        float all[] = {1, 1, attr_float(l, "height_scale", 0), attr_float(l, "width_scale", 0)};
        scales = (Floats){COPY(l->arena, float, all, 4), 4};
    }
    return ir_constant(l->b, INGOT_FLOAT, SHAPE(dim_of(scales.count)), scales.items);
}

/* Also Resize in opset 10. */
static Value *lower_upsample(Lowering *l) {
    bool linear = attr_choice(l, "mode", CHOICES("nearest", "linear", "bilinear")) != 0;
    Method method = {linear ? LINEAR : NEAREST, ASYMMETRIC, DOWN_UNLESS_SHRINKING};
    Stretch stretches[MAX_RANK];
    int count = start_stretches(l, stretches);
    stretch_by_scales(l, stretches, count, l->opset < 9 ? attribute_scales(l) : l->inputs[1]);
    return resize(l, &method, stretches, count);
}

const OpDef resize_ops[] = {
    {"Upsample", 1, {1, 1}, ANY_TYPE, lower_upsample},
    {"Upsample", 9, {2, 2}, ANY_TYPE, lower_upsample},
    {"Resize", 10, {2, 2}, ANY_TYPE, lower_upsample},
    {"Resize", 11, {1, 4}, ANY_TYPE, lower_resize},
    {0},
};
