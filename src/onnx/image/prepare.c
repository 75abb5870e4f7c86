/* From a frame of bytes to the model's tensor, in primitives.
 *
 * Each row of the result blends a few rows of the frame, which are contiguous, and then gathers its
 * columns from that blend. A row is one flat axis of samples throughout, so vectors run across
 * pixels and channels alike, and choosing the channels is only a matter of indices. The planner
 * keeps the blend in cache, and rows of the frame that nothing blends are never read. */
#include "onnx/image/image.h"
#include "onnx/ops/formulas.h"

enum { MOST_UNROLLED_TAPS = 2 * COLOURS };
enum { LETTERBOX_GREY = 114 }; /* what YOLO's models are trained with */

/* The share of each colour in luma, by ITU-R's recommendations. */
static const double luma_shares[][COLOURS] = {
    [MATRIX_BT601] = {0.299, 0.587, 0.114},
    [MATRIX_BT709] = {0.2126, 0.7152, 0.0722},
};

typedef struct {
    Builder *b;
    const ImageInput *image;
    Value *frame; /* [batch, rows, bytes of a row] */
    ImageGeometry geometry;
    Value *channels; /* for each sample in a row of the result: which of the model's it is */
    Value *blended;  /* [batch, the result's rows, samples of a frame's row] */
} Preparation;

/* The places that each position of the result blends: two tables, with the taps along one axis. */
typedef struct {
    Value *places, *weights;
    int tap_axis;
} Filter;

static Dim tap_count(const ImageAxis *axis, bool antialias) {
    if (dim_same(axis->scale_over, axis->scale_under))
        return dim_of(1);
    Dim two = dim_of(2);
    return antialias ? dim_max(dim_ceil_div(dim_mul(axis->scale_under, two), axis->scale_over), two)
                     : two;
}

/* A triangle round each position's centre, which reaches one pixel of the frame each way. To
 * antialias, it reaches one pixel of the result instead, if that is farther. */
static Filter triangle_filter(const Preparation *p, const ImageAxis *axis, Value *positions,
                              int tap_axis) {
    Builder *b = p->b;
    Dim taps = tap_count(axis, p->image->antialias);
    Value *zero = ir_size(b, dim_of(0)), *last = ir_size(b, dim_sub(axis->from, dim_of(1)));
    positions = ir_add(b, ir_unsqueeze(b, positions, tap_axis), ir_size(b, axis->start));
    if (p->image->fit == FIT_LETTERBOX)
        positions = clamp(b, positions, zero, ir_size(b, dim_sub(axis->resized, dim_of(1))));
    if (dim_is(taps, 1))
        return (Filter){positions, filled(b, INGOT_FLOAT, positions->shape, 1), tap_axis};

    Value *step = ir_div(b, size_as(b, axis->scale_under, INGOT_DOUBLE),
                         size_as(b, axis->scale_over, INGOT_DOUBLE));
    Value *one = ir_like(b, step, 1);
    Value *reach = p->image->antialias ? ir_binary(b, S_MAX, step, one) : one;
    Value *centres = ir_mul(b, plus(b, ir_cast(b, positions, INGOT_DOUBLE), 0.5), step);
    Value *first = ir_unary(b, S_FLOOR, plus(b, ir_sub(b, centres, reach), 0.5));
    Value *pixels = ir_add(b, ir_cast(b, first, INGOT_INT64), iota_along(b, taps, tap_axis, 2));
    Value *gaps = ir_sub(b, plus(b, ir_cast(b, pixels, INGOT_DOUBLE), 0.5), centres);
    Value *weights = ir_cast(b, ir_sub(b, reach, ir_unary(b, S_ABS, gaps)), INGOT_FLOAT);
    weights = zero_unless(b, within(b, pixels, zero, last),
                          ir_binary(b, S_MAX, weights, ir_like(b, weights, 0)));
    return (Filter){clamp(b, pixels, zero, last),
                    ir_div(b, weights, ir_reduce(b, S_ADD, weights, 1u << tap_axis)), tap_axis};
}

/* Gives the weighted samples of some taps, as [batch, the result's rows, taps, samples]. */
typedef Value *Reader(const Preparation *p, Value *places, Value *weights);

/* A few taps are added as an expression, which fuses with what follows, as a reduction does not. */
static Value *blend(const Preparation *p, Filter filter, Reader *read) {
    Builder *b = p->b;
    Dim taps = filter.places->shape.dims[filter.tap_axis], one = dim_of(1);
    if (!dim_is_static(taps) || taps.constant > MOST_UNROLLED_TAPS)
        return ir_squeeze(b, ir_reduce(b, S_ADD, read(p, filter.places, filter.weights), 1u << 2),
                          2);
    Value *sum = NULL;
    for (Dim tap = dim_of(0); tap.constant < taps.constant; tap.constant++)
        sum = accumulate(b, S_ADD, sum,
                         read(p, slice_range(b, filter.places, filter.tap_axis, tap, one),
                              slice_range(b, filter.weights, filter.tap_axis, tap, one)));
    return ir_squeeze(b, sum, 2);
}

static Value *colour_table(Builder *b, DType dtype, const double values[COLOURS]) {
    const double *kept = COPY(b->arena, double, values, COLOURS);
    return ir_cast(b, ir_constant(b, INGOT_DOUBLE, SHAPE(dim_of(COLOURS)), kept), dtype);
}

/* Rows of bytes as float32 [batch, the result's rows, taps, 2, 1, pairs]: even bytes, then odd. */
static Value *read_pairs(const Preparation *p, Value *rows) {
    Builder *b = p->b;
    Value *x = ir_cast(b, ir_gather(b, p->frame, rows, 1), INGOT_FLOAT);
    const Dim *dims = x->shape.dims;
    Dim pairs = dim_div(p->geometry.columns.from, dim_of(2));
    x = ir_reshape(b, x, SHAPE(dims[0], dims[1], dims[2], pairs, dim_of(2), dim_of(1)));
    return ir_move_axis(b, x, 3, 5);
}

/* Colours are clamped, so they are converted before they are blended. A row's samples lie as
 * [2, colours, pairs], where the two pixels that share their chroma need no shuffling. */
static Value *read_yuv(const Preparation *p, Value *rows) {
    Builder *b = p->b;
    const ImageInput *image = p->image;
    const double *share = luma_shares[image->matrix];
    double black = image->full_range ? 0 : 16, luma_gain = image->full_range ? 1 : WHITE / 219.0;
    double gain = image->full_range ? 2 : WHITE / 112.0;
    double blue = gain * (1 - share[BLUE]), red = gain * (1 - share[RED]);
    const double by_chroma[2][COLOURS] = {{0, -blue * share[BLUE] / share[GREEN], blue},
                                          {red, -red * share[RED] / share[GREEN], 0}};

    Value *chroma_rows = ir_add(b, ir_binary(b, S_SHIFT_RIGHT, rows, ir_like(b, rows, 1)),
                                ir_size(b, p->geometry.rows.from));
    Value *chroma = plus(b, read_pairs(p, chroma_rows), -128), *tint = NULL;
    for (int i = 0; i < 2; i++) {
        Value *part = slice_range(b, chroma, 3, dim_of(image->format.places[i]), dim_of(1));
        Value *factors = ir_unsqueeze(b, colour_table(b, INGOT_FLOAT, by_chroma[i]), 1);
        tint = accumulate(b, S_ADD, tint, ir_mul(b, part, factors));
    }
    Value *luma = plus(b, read_pairs(p, rows), -black), *zero = ir_like(b, luma, 0);
    luma = times(b, ir_binary(b, S_MAX, luma, zero), luma_gain);
    Value *x = clamp(b, ir_add(b, luma, tint), zero, ir_like(b, luma, WHITE));
    const Dim *dims = x->shape.dims;
    return ir_reshape(b, x, SHAPE(dims[0], dims[1], dims[2], elements_after(x->shape, 2)));
}

static Value *read_rows(const Preparation *p, Value *rows, Value *weights) {
    Builder *b = p->b;
    Value *samples = p->image->format.kind == PIXELS_YUV
                         ? read_yuv(p, rows)
                         : ir_cast(b, ir_gather(b, p->frame, rows, 1), INGOT_FLOAT);
    return ir_mul(b, samples, ir_unsqueeze(b, weights, 2));
}

/* Where a row that read_rows gives has these pixels' `colours`. */
static Value *sample_places(const Preparation *p, Value *columns, Value *colours) {
    Builder *b = p->b;
    const PixelFormat *format = &p->image->format;
    if (format->kind != PIXELS_YUV) {
        const double places[] = {format->places[RED], format->places[GREEN], format->places[BLUE]};
        return ir_add(b, times(b, columns, format->bytes),
                      ir_gather(b, colour_table(b, INGOT_INT64, places), colours, 0));
    }
    Value *one = ir_like(b, columns, 1), *odd = ir_binary(b, S_AND, columns, one);
    Value *pairs = ir_size(b, dim_div(p->geometry.columns.from, dim_of(2)));
    return ir_add(b, ir_mul(b, ir_add(b, times(b, odd, COLOURS), colours), pairs),
                  ir_binary(b, S_SHIFT_RIGHT, columns, one));
}

/* Turns a filter of a row's pixels into one of its samples. Grey takes each colour as more taps. */
static Filter filter_of_samples(const Preparation *p, Filter filter) {
    Builder *b = p->b;
    const ImageInput *image = p->image;
    if (image->to != TO_GREY || image->format.kind == PIXELS_GREY) {
        Value *colours = image->to == TO_BGR ? subtracted_from(b, BLUE, p->channels) : p->channels;
        return (Filter){sample_places(p, filter.places, colours), filter.weights};
    }
    Value *places[COLOURS], *weights[COLOURS];
    for (Colour colour = RED; colour < COLOURS; colour++) {
        places[colour] = sample_places(p, filter.places, ir_integer(b, INGOT_INT64, colour));
        weights[colour] = times(b, filter.weights, luma_shares[MATRIX_BT601][colour]);
    }
    return (Filter){ir_concat(b, places, COLOURS, 0), ir_concat(b, weights, COLOURS, 0)};
}

static Value *read_samples(const Preparation *p, Value *places, Value *weights) {
    return ir_mul(p->b, ir_gather(p->b, p->blended, places, 2), weights);
}

/* The level of each sample in a row of the result. */
static Value *by_channel(const Preparation *p, Levels levels, double unsaid) {
    if (levels.count <= 1)
        return ir_number(p->b, INGOT_FLOAT, levels.count ? levels.values[0] : unsaid);
    return ir_gather(p->b, colour_table(p->b, INGOT_FLOAT, levels.values), p->channels, 0);
}

static Value *between_bars(Builder *b, const ImageAxis *axis, Value *positions) {
    Dim first = dim_sub(dim_of(0), axis->start);
    return within(b, positions, ir_size(b, first),
                  ir_size(b, dim_add(first, dim_sub(axis->resized, dim_of(1)))));
}

static void bind_letterbox_outputs(Scope *s, const Preparation *p) {
    Builder *b = p->b;
    const ImageAxis *x = &p->geometry.columns, *y = &p->geometry.rows;
    const Dim sizes[][2] = {{x->resized, y->resized},
                            {x->from, y->from},
                            {dim_sub(dim_of(0), x->start), dim_sub(dim_of(0), y->start)}};
    Value *pairs[COUNT(sizes)];
    for (size_t i = 0; i < COUNT(sizes); i++)
        pairs[i] = ir_cast(b, ir_sizes(b, INGOT_INT64, SHAPE(dim_of(2)), sizes[i]), INGOT_FLOAT);
    scope_bind(s, letterbox_output(b->arena, p->image, "scale"),
               tensor_item(b->arena, ir_div(b, pairs[0], pairs[1])));
    scope_bind(s, letterbox_output(b->arena, p->image, "offset"), tensor_item(b->arena, pairs[2]));
}

static void measure_frame(Preparation *p, Value *frame) {
    Builder *b = p->b;
    const char *name = without_holes(b->arena, p->image->input);
    Dim batch = frame->shape.dims[0], rows = frame->shape.dims[1], width = frame->shape.dims[2];
    Dim two = dim_of(2), three = dim_of(3), height = rows;
    ir_require(b, dim_min(rows, width),
               arena_printf(b->arena, "the frame for '%s' is empty: it has {} rows of {}", name),
               SHAPE(rows, width));
    if (p->image->format.kind == PIXELS_YUV) {
        ir_require(
            b, dim_equal(dim_add(dim_mod(rows, three), dim_mod(width, two)), dim_of(0)),
            arena_printf(b->arena,
                         "the frame for '%s' has {} rows of {} bytes, but NV12 and NV21 need "
                         "an even height and width, in 3 * height / 2 rows; crop an odd one",
                         name),
            SHAPE(rows, width));
        height = dim_mul(dim_div(rows, three), two);
        width = dim_mul(dim_div(width, two), two);
        p->frame = slice_range(b, frame, 2, dim_of(0), width);
    } else {
        p->frame = ir_reshape(b, frame, SHAPE(batch, rows, elements_after(frame->shape, 1)));
    }
    p->geometry = image_geometry(p->image, height, width);
}

static Value *prepared(Preparation *p) {
    Builder *b = p->b;
    const ImageInput *image = p->image;
    const ImageAxis *down = &p->geometry.rows, *across = &p->geometry.columns;
    Dim channels = dim_of(model_channels(image));
    Value *rows = ir_iota(b, down->to), *samples = ir_iota(b, dim_mul(across->to, channels));
    Value *columns = ir_div(b, samples, ir_size(b, channels));
    p->channels = ir_binary(b, S_REM, samples, ir_size(b, channels));

    /* Both filters come first, since only neighbouring loops fuse. */
    Filter vertical = triangle_filter(p, down, rows, 1);
    Filter horizontal = filter_of_samples(p, triangle_filter(p, across, columns, 0));
    p->blended = blend(p, vertical, read_rows);
    /* Whole levels, as the image libraries give them. */
    Value *x = ir_unary(b, S_FLOOR, plus(b, blend(p, horizontal, read_samples), 0.5));
    if (image->fit == FIT_LETTERBOX) {
        Value *inside = ir_binary(b, S_AND, between_bars(b, down, ir_unsqueeze(b, rows, 1)),
                                  between_bars(b, across, columns));
        x = ir_select(b, inside, x, by_channel(p, image->fill, LETTERBOX_GREY));
    }
    x = ir_mul(b, ir_sub(b, x, by_channel(p, image->mean, 0)),
               reciprocal(b, by_channel(p, image->std, 1)));
    x = ir_reshape(b, ir_cast(b, x, image->dtype),
                   SHAPE(x->shape.dims[0], down->to, across->to, channels));
    return image->layout == CHANNELS_FIRST ? ir_move_axis(b, x, 3, 1) : x;
}

Value *prepare_image(Scope *s, Value *frame, const ImageInput *image) {
    Builder *b = s->b;
    const Origin *outer = b->origin;
    Origin origin = {"ImageInput", image->input,
                     arena_printf(b->arena, "image input '%s'", image->input)};
    b->origin = COPY(b->arena, Origin, &origin, 1);
    Preparation p = {b, image};
    if (image->fit == FIT_LETTERBOX) { /* a frame that is refused is the only problem to report */
        scope_bind(s, letterbox_output(b->arena, image, "scale"), NULL);
        scope_bind(s, letterbox_output(b->arena, image, "offset"), NULL);
    }
    measure_frame(&p, frame);
    Value *x = prepared(&p);
    if (image->fit == FIT_LETTERBOX)
        bind_letterbox_outputs(s, &p);
    b->origin = outer;
    return x;
}
