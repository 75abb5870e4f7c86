/* Pools over sliding windows and over whole images. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/spatial.h"

#include <math.h>

static Sliding pool_window(const Lowering *l) {
    return slide_pool(l, spatial_shape(l, l->inputs[0]));
}

/* The axes that the window covers whole, if it leaves the others as they are; or else 0. */
static uint32_t covered_axes(const Value *x, const Sliding *sliding) {
    const Window *w = &sliding->window;
    uint32_t axes = 0;
    for (int i = 0; i < w->rank; i++) {
        Dim size = x->shape.dims[2 + i];
        bool covered =
            dim_same(w->taps[i], size) && w->dilations[i] == 1 && dim_is(sliding->positions[i], 1);
        bool kept =
            dim_is(w->taps[i], 1) && w->strides[i] == 1 && dim_same(sliding->positions[i], size);
        if (!dim_is(w->pads_before[i], 0) || !(covered || kept))
            return 0;
        axes |= (uint32_t)covered << (2 + i);
    }
    return axes;
}

static Value *pool(Builder *b, Value *x, PoolKind kind, const Sliding *sliding) {
    uint32_t axes = covered_axes(x, sliding);
    if (axes && kind != POOL_MAX && kind != POOL_SUM)
        return ir_mean(b, x, axes);
    if (axes)
        return ir_reduce(b, kind == POOL_MAX ? S_MAX : S_ADD, x, axes);
    Value *y = ir_pool(b, channels_last(b, x), kind, &sliding->window, sliding->positions);
    return channels_first(b, y);
}

static Value *lower_average_pool(Lowering *l) {
    Sliding sliding = pool_window(l);
    PoolKind kind = attr_int(l, "count_include_pad", 0) ? POOL_MEAN_PADDED : POOL_MEAN;
    return pool(l->b, l->inputs[0], kind, &sliding);
}

/* Where in its image, counted row by row, each window's first maximum lies. */
static Value *find_maxima(Builder *b, Value *x, Value *maxima, const Sliding *sliding) {
    int rank = sliding->window.rank, wide_rank = 2 + 2 * rank;
    Value *windows = x, *inside = NULL, *place = ir_integer(b, INGOT_INT64, 0);
    Value *zero = place, *wide_maxima = maxima;
    uint32_t tap_axes = 0;
    for (int i = 0; i < rank; i++) {
        int axis = 2 + 2 * i;
        Value *size = ir_size(b, x->shape.dims[2 + i]), *last = plus(b, size, -1);
        Value *coordinates = tap_coordinates(b, sliding, i);
        windows = ir_gather(b, windows, clamp(b, coordinates, zero, last), axis);
        while (coordinates->shape.rank < wide_rank - axis)
            coordinates = ir_unsqueeze(b, coordinates, coordinates->shape.rank);
        inside = accumulate(b, S_AND, inside, within(b, coordinates, zero, last));
        place = ir_add(b, ir_mul(b, place, size), coordinates);
        wide_maxima = ir_unsqueeze(b, wide_maxima, axis + 1);
        tap_axes |= 1u << (axis + 1);
    }
    Value *wins =
        ir_binary(b, S_OR, ir_binary(b, S_EQUAL, windows, wide_maxima), is_nan(b, windows));
    Value *none = ir_size(b, shape_span(x->shape, 2, x->shape.rank));
    place = ir_select(b, ir_binary(b, S_AND, wins, inside), place, none);
    return ir_reshape(b, ir_reduce(b, S_MIN, place, tap_axes), maxima->shape);
}

static Value *to_column_major(Builder *b, Value *place, Shape sizes) {
    Value *result = ir_like(b, place, 0);
    for (int i = sizes.rank - 1; i >= 0; i--) {
        Value *size = ir_size(b, sizes.dims[i]);
        result = ir_add(b, ir_mul(b, result, size), ir_binary(b, S_REM, place, size));
        place = ir_div(b, place, size);
    }
    return result;
}

/* Over the window's axes from `i` on, of an image that is padded already. */
static Value *max_of_taps(Builder *b, Value *x, const Sliding *sliding, int i) {
    const Window *w = &sliding->window;
    if (i == w->rank)
        return x;
    Value *most = NULL;
    for (int64_t tap = 0; tap < w->taps[i].constant; tap++) {
        Value *under = ir_slice(b, x, 2 + i, dim_of(tap * w->dilations[i]), sliding->positions[i],
                                dim_of(w->strides[i]));
        most = accumulate(b, S_MAX, most, max_of_taps(b, under, sliding, i + 1));
    }
    return most;
}

/* The pool's kernel takes float32. For a small window, a loop over the bytes themselves is quicker.
 */
static Value *max_of_bytes(Builder *b, Value *x, const Sliding *sliding) {
    enum { MOST_TAPS = 9 };
    const Window *w = &sliding->window;
    if (dim_highest(shape_elements((Shape){w->rank, w->taps})) > MOST_TAPS)
        return ir_cast(b, pool(b, ir_cast(b, x, INGOT_FLOAT), POOL_MAX, sliding), x->dtype);
    for (int i = 0; i < w->rank; i++) {
        Dim steps = dim_max(dim_sub(sliding->positions[i], dim_of(1)), dim_of(0));
        Dim passed = dim_add(dim_mul(steps, dim_of(w->strides[i])), window_span(w, i));
        Dim after = dim_sub(passed, dim_add(x->shape.dims[2 + i], w->pads_before[i]));
        x = ir_pad(b, x, 2 + i, w->pads_before[i], dim_max(after, dim_of(0)),
                   ir_like(b, x, -INFINITY));
    }
    return max_of_taps(b, x, sliding, 0);
}

static Value *lower_max_pool(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    Sliding sliding = pool_window(l);
    bool bytes = dtype_kind(x->dtype) != KIND_FLOAT;
    if (bytes && dtype_size(x->dtype) > 1)
        ir_invalid(b, "the input must hold floats or 8-bit integers");
    Value *y = bytes ? max_of_bytes(b, x, &sliding) : pool(b, x, POOL_MAX, &sliding);
    if (output_wanted(l, 1)) {
        Shape sizes = spatial_shape(l, x);
        Value *place = find_maxima(b, x, y, &sliding);
        if (attr_int(l, "storage_order", 0))
            place = to_column_major(b, place, sizes);
        int rank = x->shape.rank;
        Value *image =
            ir_mul(b, iota_along(b, x->shape.dims[0], 0, rank), ir_size(b, x->shape.dims[1]));
        image = ir_add(b, image, iota_along(b, x->shape.dims[1], 1, rank));
        l->outputs[1] = ir_add(b, ir_mul(b, image, ir_size(b, shape_elements(sizes))), place);
    }
    return y;
}

static double attr_power(const Lowering *l) {
    double p = l->opset < 2 ? attr_float(l, "p", 2) : (double)attr_int(l, "p", 2);
    if (!(p > 0))
        ir_invalid(l->b, "'p' is %g, but must be positive", p);
    return p;
}

static Value *magnitude_to_power(Builder *b, Value *x, double p) {
    if (p == 2)
        return ir_mul(b, x, x);
    x = ir_unary(b, S_ABS, x);
    return p == 1 ? x : ir_binary(b, S_POW, x, ir_like(b, x, p));
}

static Value *root(Builder *b, Value *x, double p) {
    if (p == 2)
        return ir_unary(b, S_SQRT, x);
    return p == 1 ? x : ir_binary(b, S_POW, x, ir_like(b, x, 1 / p));
}

static Value *lower_lp_pool(Lowering *l) {
    Sliding sliding = pool_window(l);
    double p = attr_power(l);
    return root(l->b, pool(l->b, magnitude_to_power(l->b, l->inputs[0], p), POOL_SUM, &sliding), p);
}

static uint32_t image_axes(const Lowering *l) {
    require_rank(l, l->inputs[0], 2, MAX_RANK, "the input");
    return axes_from(2, l->inputs[0]->shape.rank);
}

static Value *lower_global_average_pool(Lowering *l) {
    return ir_mean(l->b, l->inputs[0], image_axes(l));
}

static Value *lower_global_max_pool(Lowering *l) {
    return ir_reduce(l->b, S_MAX, l->inputs[0], image_axes(l));
}

static Value *lower_global_lp_pool(Lowering *l) {
    double p = attr_power(l);
    Value *powers = magnitude_to_power(l->b, l->inputs[0], p);
    return root(l->b, ir_reduce(l->b, S_ADD, powers, image_axes(l)), p);
}

const OpDef pooling_ops[] = {
    {"AveragePool", 1, {1, 1}, FLOATS, lower_average_pool},
    {"MaxPool", 1, {1, 1}, NUMBERS, lower_max_pool, .outputs = 2},
    {"LpPool", 1, {1, 1}, FLOATS, lower_lp_pool},
    {"GlobalAveragePool", 1, {1, 1}, FLOATS, lower_global_average_pool},
    {"GlobalMaxPool", 1, {1, 1}, FLOATS, lower_global_max_pool},
    {"GlobalLpPool", 1, {1, 1}, FLOATS, lower_global_lp_pool},
    {0},
};
