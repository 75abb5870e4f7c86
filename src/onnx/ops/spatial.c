#include "onnx/ops/spatial.h"

#include <inttypes.h>

Shape spatial_shape(const Lowering *l, const Value *x) {
    require_rank(l, x, 3, MAX_RANK, "the input");
    if (x->shape.rank - 2 > MAX_WINDOW_RANK)
        ir_unsupported(l->b, "the input has %d spatial axes, and at most %d are supported",
                       x->shape.rank - 2, MAX_WINDOW_RANK);
    return (Shape){x->shape.rank - 2, x->shape.dims + 2};
}

const int64_t *attr_per_axis(const Lowering *l, const char *name, int count, int64_t lowest) {
    Ints given = attr_ints(l, name);
    if (given.count != 0 && given.count != count)
        ir_invalid(l->b, "'%s' has %d values but needs %d", name, given.count, count);
    int64_t *values = NEW(l->arena, int64_t, count);
    for (int i = 0; i < count; i++) {
        values[i] = given.count ? given.items[i] : lowest;
        if (values[i] < lowest || values[i] > WINDOW_LIMIT)
            ir_invalid(l->b, "'%s' holds %" PRId64 ", which is outside [%" PRId64 ", %" PRId64 "]",
                       name, values[i], lowest, WINDOW_LIMIT);
    }
    return values;
}

AutoPad attr_auto_pad(const Lowering *l) {
    if (!*attr_string(l, "auto_pad", ""))
        return PAD_EXPLICIT;
    return attr_choice(l, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
}

Shape attr_taps(const Lowering *l, int rank) {
    if (attr_ints(l, "kernel_shape").count == 0)
        ir_invalid(l->b, "the attribute 'kernel_shape' is missing");
    const int64_t *sizes = attr_per_axis(l, "kernel_shape", rank, 1);
    Dim *taps = NEW(l->arena, Dim, rank);
    for (int i = 0; i < rank; i++)
        taps[i] = dim_of(sizes[i]);
    return (Shape){rank, taps};
}

Window attr_window(const Lowering *l, Shape taps) {
    const int64_t *strides = attr_per_axis(l, "strides", taps.rank, 1);
    const int64_t *dilations = attr_per_axis(l, "dilations", taps.rank, 1);
    const int64_t *pads = attr_per_axis(l, "pads", 2 * taps.rank, 0);
    bool padded = attr_auto_pad(l) == PAD_EXPLICIT;
    Window window = {.rank = taps.rank};
    for (int i = 0; i < taps.rank; i++) {
        ir_require(l->b, dim_less(dim_of(0), taps.dims[i]),
                   "the window has {} taps on an axis, and needs at least one",
                   SHAPE(taps.dims[i]));
        window.taps[i] = taps.dims[i];
        window.strides[i] = strides[i];
        window.dilations[i] = dilations[i];
        window.pads_before[i] = dim_of(padded ? pads[i] : 0);
        window.pads_after[i] = dim_of(padded ? pads[taps.rank + i] : 0);
    }
    return window;
}

Dim window_span(const Window *window, int axis) {
    Dim gaps = dim_sub(window->taps[axis], dim_of(1));
    return dim_add(dim_mul(gaps, dim_of(window->dilations[axis])), dim_of(1));
}

static Dim pad_to_same_size(Window *window, int axis, Dim size, AutoPad mode) {
    Dim stride = dim_of(window->strides[axis]);
    Dim positions = dim_ceil_div(size, stride);
    Dim reach = dim_add(dim_mul(dim_sub(positions, dim_of(1)), stride), window_span(window, axis));
    Dim total = dim_max(dim_sub(reach, size), dim_of(0));
    Dim half = dim_div(total, dim_of(2));
    window->pads_before[axis] = mode == PAD_SAME_UPPER ? half : dim_sub(total, half);
    window->pads_after[axis] = dim_sub(total, window->pads_before[axis]);
    return positions;
}

/* Which windows count among those that run past the end of the padding. */
typedef enum {
    OVERHANG_NONE,
    OVERHANG_FIRST, /* ONNX Runtime's pools divide towards zero, and exported files rely on it */
    OVERHANG_LAST,  /* ceil_mode */
} Overhang;

static Dim count_positions(Builder *b, const Window *window, int axis, Dim size,
                           Overhang overhang) {
    Dim stride = dim_of(window->strides[axis]), span = window_span(window, axis), one = dim_of(1);
    Dim input_end = dim_add(size, window->pads_before[axis]);
    Dim padded = dim_add(input_end, window->pads_after[axis]);
    Dim slack = dim_sub(padded, span);
    Dim positions = dim_add(dim_div(slack, stride), one);
    /* Sizes stay simple where the window fits every input that is not empty. */
    if (overhang == OVERHANG_FIRST && !dim_is(stride, 1) && !dim_at_most(size, dim_add(slack, one)))
        positions = dim_max(positions, dim_less(dim_of(0), dim_add(slack, stride)));
    if (overhang == OVERHANG_LAST) /* but no window starts in the padding after the input */
        positions =
            dim_min(dim_add(dim_ceil_div(slack, stride), one), dim_ceil_div(input_end, stride));
    Dim fewest = overhang == OVERHANG_NONE ? dim_min(size, one) : dim_of(0);
    if (!dim_at_most(size, positions))
        ir_require(b, dim_less(fewest, dim_add(positions, one)),
                   "a window of size {} does not fit an axis of size {} with its padding; give a "
                   "larger input",
                   SHAPE(span, padded));
    return positions;
}

static Sliding slide(const Lowering *l, Shape sizes, Shape taps, Overhang overhang) {
    Sliding sliding = {attr_window(l, taps)};
    AutoPad mode = attr_auto_pad(l);
    for (int i = 0; i < sizes.rank; i++)
        sliding.positions[i] =
            mode >= PAD_SAME_UPPER
                ? pad_to_same_size(&sliding.window, i, sizes.dims[i], mode)
                : count_positions(l->b, &sliding.window, i, sizes.dims[i], overhang);
    return sliding;
}

Sliding slide_window(const Lowering *l, Shape sizes, Shape taps) {
    return slide(l, sizes, taps, OVERHANG_NONE);
}

Sliding slide_pool(const Lowering *l, Shape sizes) {
    bool rounds_up = attr_auto_pad(l) == PAD_EXPLICIT && attr_int(l, "ceil_mode", 0);
    return slide(l, sizes, attr_taps(l, sizes.rank), rounds_up ? OVERHANG_LAST : OVERHANG_FIRST);
}

Value *tap_coordinates(Builder *b, const Sliding *sliding, int axis) {
    const Window *window = &sliding->window;
    Value *starts = ir_mul(b, iota_along(b, sliding->positions[axis], 0, 2),
                           ir_integer(b, INGOT_INT64, window->strides[axis]));
    Value *offsets = ir_mul(b, iota_along(b, window->taps[axis], 1, 2),
                            ir_integer(b, INGOT_INT64, window->dilations[axis]));
    return ir_add(b, ir_sub(b, starts, ir_size(b, window->pads_before[axis])), offsets);
}

Value *spread_taps(Builder *b, const Sliding *sliding, int axis) {
    int rank = sliding->window.rank;
    Dim dims[2 * MAX_WINDOW_RANK];
    for (int i = 0; i < rank; i++) {
        dims[i] = i == axis ? sliding->positions[i] : dim_of(1);
        dims[rank + i] = i == axis ? sliding->window.taps[i] : dim_of(1);
    }
    return ir_reshape(b, tap_coordinates(b, sliding, axis), (Shape){2 * rank, dims});
}

Value *channels_last(Builder *b, Value *x) {
    return ir_move_axis(b, x, 1, x->shape.rank - 1);
}

Value *channels_first(Builder *b, Value *x) {
    return ir_move_axis(b, x, x->shape.rank - 1, 1);
}

Value *along_axis(Builder *b, Value *vector, int axis, int rank) {
    Dim dims[MAX_RANK];
    for (int i = 0; i < rank; i++)
        dims[i] = i == axis ? shape_elements(vector->shape) : dim_of(1);
    return ir_reshape(b, vector, (Shape){rank, dims});
}

Value *per_channel(const Lowering *l, Value *x, Dim count, const char *what) {
    require_rank(l, x, 1, 1, what);
    ir_require_equal(l->b, x->shape.dims[0], count,
                     arena_printf(l->arena, "the length of %s and the number of channels", what));
    return ir_reshape(l->b, x, SHAPE(count));
}

int64_t attr_groups(const Lowering *l, const char *name) {
    int64_t groups = attr_int(l, name, 1);
    if (groups < 1 || groups > WINDOW_LIMIT)
        ir_invalid(l->b, "'%s' is %" PRId64 ", but must be a positive count", name, groups);
    return groups;
}

void require_whole_groups(Builder *b, Dim channels, int64_t groups) {
    ir_require(b, dim_equal(dim_mod(channels, dim_of(groups)), dim_of(0)),
               "{} channels cannot be split into {} groups", SHAPE(channels, dim_of(groups)));
}
