/* Fourier transforms, windows and the mel filter bank. */
#include "onnx/ops/formulas.h"

#include <math.h>

static Dim half_spectrum(Dim length) {
    return dim_add(dim_div(length, dim_of(2)), dim_of(1));
}

static void require_positive(Builder *b, Dim size, const char *what) {
    ir_require(b, dim_less(dim_of(0), size),
               arena_printf(b->arena, "%s is {}, but must be positive", what), SHAPE(size));
}

static void check_parts(const Lowering *l, const Value *x) {
    int64_t parts = static_size(l, x->shape.dims[x->shape.rank - 1], "the size of the last axis");
    if (parts != 1 && parts != 2)
        ir_invalid(l->b, "the last axis must have size 1 for real numbers or 2 for complex ones");
}

/* The first bins of the transform along the last axis but one. */
static Value *fourier(Builder *b, Value *x, Dim bins, bool inverse) {
    int axis = x->shape.rank - 2;
    Dim n = x->shape.dims[axis], two = dim_of(2);
    Dim room = dim_mul(n, dim_of(FOURIER_TABLE_FACTOR));
    if (dim_is_static(n) && n.constant <= INT32_MAX)
        room = dim_of(fourier_table_length(n.constant));
    Value *table = call_kernel(b, K_FOURIER_TABLE, NULL, 0,
                               (TensorType){INGOT_DOUBLE, SHAPE(room, two)}, SHAPE(n));
    Value *signals = around_axis(b, x, axis);
    TensorType type = {x->dtype, SHAPE(signals->shape.dims[0], bins, two)};
    Value *y = call_kernel(b, K_FOURIER, OPERANDS(signals, table), type, SHAPE(dim_of(inverse)));
    return ir_reshape(
        b, y, shape_with(b->arena, shape_with(b->arena, x->shape, axis, bins), axis + 1, two));
}

/* The bins that a half spectrum leaves out are conjugates of the others, and add the same real part
 * to the inverse. So it is enough to count those others twice. */
static Value *weigh_half_spectrum(Builder *b, Value *x, Dim n) {
    int axis = x->shape.rank - 2;
    Value *twice_bin = times(b, iota_along(b, n, axis, x->shape.rank), 2), *size = ir_size(b, n);
    Value *alone =
        ir_binary(b, S_OR, equals_number(b, twice_bin, 0), ir_binary(b, S_EQUAL, twice_bin, size));
    x = fit_axis(b, fit_axis(b, x, axis, half_spectrum(n)), axis, n);
    return ir_select(b, alone, x, times(b, x, 2));
}

static Value *lower_dft(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 2, MAX_RANK, "the input");
    check_parts(l, x);
    int last = x->shape.rank - 1;
    int64_t named = l->opset < 20 ? attr_int(l, "axis", 1) : l->inputs[2] ? constant_int(l, 2) : -2;
    int axis = normal_axis(l, named, x->shape.rank);
    if (axis == last)
        ir_invalid(b, "the axis cannot be the last, which holds the parts of each number");
    bool inverse = attr_int(l, "inverse", 0), one_sided = attr_int(l, "onesided", 0);
    Dim n = x->shape.dims[axis];
    if (l->inputs[1])
        n = input_size(l, 1);
    else if (inverse && one_sided)
        n = dim_mul(dim_sub(n, dim_of(1)), dim_of(2));
    require_positive(b, n, "the transform's length");
    x = ir_move_axis(b, x, axis, last - 1);
    x = inverse && one_sided ? weigh_half_spectrum(b, x, n) : fit_axis(b, x, last - 1, n);
    Value *y = fourier(b, x, one_sided && !inverse ? half_spectrum(n) : n, inverse);
    if (inverse && one_sided)
        y = slice_range(b, y, last, dim_of(0), dim_of(1));
    if (inverse)
        y = ir_div(b, y, size_as(b, n, y->dtype));
    return ir_move_axis(b, y, last - 1, axis);
}

static Value *lower_stft(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *window = l->inputs[2];
    require_rank(l, x, 2, 3, "the signal");
    if (x->shape.rank == 2)
        x = ir_unsqueeze(b, x, 2);
    check_parts(l, x);
    if (window)
        require_rank(l, window, 1, 1, "the window");
    Dim samples = x->shape.dims[1], step = input_size(l, 1);
    Dim n = l->inputs[3] ? input_size(l, 3) : window ? window->shape.dims[0] : samples;
    require_positive(b, step, "the step between frames");
    require_positive(b, n, "the length of a frame");
    ir_require(b, dim_less(n, dim_add(samples, dim_of(1))),
               "a frame has {} samples but the signal only {}", SHAPE(n, samples));
    Dim count = dim_add(dim_div(dim_sub(samples, n), step), dim_of(1));
    Value *starts = ir_mul(b, iota_along(b, count, 0, 2), ir_size(b, step));
    Value *frames = ir_gather(b, x, ir_add(b, starts, iota_along(b, n, 1, 2)), 1);
    if (window)
        frames =
            ir_mul(b, frames, ir_unsqueeze(b, with_shape(l, window, SHAPE(n), "the window"), 1));
    return fourier(b, frames, attr_int(l, "onesided", 1) ? half_spectrum(n) : n, false);
}

enum { HANN, HAMMING, BLACKMAN };

static Value *lower_window(Lowering *l) {
    Builder *b = l->b;
    double terms[][3] = {
        [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
    if (l->opset >= 29) {
        terms[HAMMING][0] = attr_float(l, "alpha", 0.54f);
        terms[HAMMING][1] = attr_float(l, "beta", 0.46f);
    }
    const double *a = terms[l->def->variant];
    Dim size = input_size(l, 0);
    ir_require(b, dim_less(dim_of(-1), size), "the window would have size {}", SHAPE(size));
    Dim period = dim_sub(size, dim_of(!attr_int(l, "periodic", 1)));
    Value *angle = times(b, ir_cast(b, ir_iota(b, size), INGOT_DOUBLE), 2 * M_PI);
    angle = ir_div(b, angle, size_as(b, period, INGOT_DOUBLE));
    Value *y = subtracted_from(b, a[0], times(b, ir_unary(b, S_COS, angle), a[1]));
    if (a[2] != 0)
        y = ir_add(b, y, times(b, ir_unary(b, S_COS, times(b, angle, 2)), a[2]));
    return ir_cast(b, y, attr_dtype(l, "output_datatype", INGOT_FLOAT));
}

/* Proportional to the mel scale, whose constant factor cancels out. */
static Value *pitch_of(const Lowering *l, int input) {
    Value *hertz = ir_cast(l->b, as_scalar(l, l->inputs[input], "a frequency"), INGOT_DOUBLE);
    return ir_unary(l->b, S_LOG1P, ir_div(l->b, hertz, ir_like(l->b, hertz, 700)));
}

static Value *lower_mel_weights(Lowering *l) {
    Builder *b = l->b;
    Dim bands = input_size(l, 0), length = input_size(l, 1), rate = input_size(l, 2);
    require_positive(b, bands, "the number of bands");
    require_positive(b, length, "the transform's length");
    require_positive(b, rate, "the sample rate");
    Dim edge_count = dim_add(bands, dim_of(2));
    Value *low = pitch_of(l, 3),
          *step = ir_div(b, ir_sub(b, pitch_of(l, 4), low), size_as(b, edge_count, INGOT_DOUBLE));
    Value *pitches =
        ir_add(b, ir_mul(b, ir_cast(b, ir_iota(b, edge_count), INGOT_DOUBLE), step), low);
    Value *edges = times(b, ir_unary(b, S_EXPM1, pitches), 700);
    edges = ir_mul(b, edges, size_as(b, dim_add(length, dim_of(1)), INGOT_DOUBLE));
    edges = ir_unary(b, S_FLOOR, ir_div(b, edges, size_as(b, rate, INGOT_DOUBLE)));

    /* From here on all are whole numbers, up to the one division. */
    DType dtype = attr_dtype(l, "output_datatype", INGOT_FLOAT);
    edges = ir_cast(b, edges, dtype == INGOT_DOUBLE ? dtype : INGOT_FLOAT);
    Value *bin = ir_cast(b, iota_along(b, half_spectrum(length), 0, 2), edges->dtype);
    Value *centre = slice_range(b, edges, 0, dim_of(1), bands);
    Value *foot =
        ir_select(b, ir_binary(b, S_LESS, bin, centre), slice_range(b, edges, 0, dim_of(0), bands),
                  slice_range(b, edges, 0, dim_of(2), bands));
    Value *slope = ir_div(b, ir_sub(b, bin, foot), ir_sub(b, centre, foot));
    Value *y = ir_select(b, ir_binary(b, S_EQUAL, bin, centre), ir_like(b, bin, 1),
                         zero_unless(b, within(b, slope, ir_like(b, bin, 0), ir_like(b, bin, 1)),
                                     ir_unary(b, S_ABS, slope)));
    return ir_cast(b, y, dtype);
}

const OpDef signal_ops[] = {
    {"DFT", 17, {1, 3}, FLOATS, lower_dft},
    {"STFT", 17, {2, 4}, FLOATS, lower_stft},
    {"HannWindow", 17, {1, 1}, INTEGERS, lower_window, .variant = HANN},
    {"HammingWindow", 17, {1, 1}, INTEGERS, lower_window, .variant = HAMMING},
    {"BlackmanWindow", 17, {1, 1}, INTEGERS, lower_window, .variant = BLACKMAN},
    {"MelWeightMatrix", 17, {5, 5}, INTEGERS, lower_mel_weights},
    {0},
};
