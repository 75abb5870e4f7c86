/* Operators that cut, join and pad along axes. */
#include "onnx/ops/formulas.h"

/* Exporters write some number from here up to mean "to the end". */
enum { OPEN_END = 1000000000 };

/* Keeps arithmetic on a number from data, such as INT64_MAX, from overflowing. */
static Dim bounded(Dim d) {
    if (dim_is_static(d) || dim_lowest(d) == INT64_MIN || dim_as_symbol(d) ||
        (dim_as_atom(d) && dim_highest(d) == INT64_MAX))
        return dim_min(dim_max(d, dim_of(-DIM_LIMIT - 1)), dim_of(DIM_LIMIT));
    return d;
}

/* A start or end counted from the front, and not yet clamped. */
static Dim position_in(Builder *b, Dim given, Dim length) {
    given = bounded(given);
    if (dim_is_static(given) && (given.constant >= OPEN_END || given.constant <= -OPEN_END) &&
        !dim_is_static(length)) {
        Dim reach = dim_of(given.constant < 0 ? -given.constant : given.constant + 1);
        ir_require(b, dim_less(length, reach), "an axis of length {} is too long to slice to {}",
                   SHAPE(length, given));
        return given.constant < 0 ? dim_of(-1) : length;
    }
    return dim_select(dim_less(given, dim_of(0)), dim_add(given, length), given);
}

typedef struct {
    Dim start, length;
} SliceSpan;

static SliceSpan forward_range(Dim start, Dim end, Dim step, Dim length) {
    start = dim_max(start, dim_of(0));
    Dim span = dim_max(dim_sub(dim_min(end, length), start), dim_of(0));
    return (SliceSpan){start, dim_ceil_div(span, step)};
}

static SliceSpan backward_range(Dim start, Dim end, Dim stride, Dim length) {
    Dim last = dim_sub(length, dim_of(1));
    start = dim_at_most(last, start) ? last : dim_min(dim_max(start, dim_of(0)), last);
    Dim span = dim_max(dim_sub(start, dim_max(end, dim_of(-1))), dim_of(0));
    return (SliceSpan){start, dim_ceil_div(span, stride)};
}

static Value *slice_axis(Builder *b, Value *x, int axis, Dim start, Dim end, Dim step) {
    Dim length = x->shape.dims[axis];
    if (dim_is(step, 0))
        ir_invalid(b, "a step cannot be 0");
    ir_require(b, dim_equal(dim_equal(step, dim_of(0)), dim_of(0)), "a step cannot be 0",
               SCALAR_SHAPE);
    if (dim_lowest(step) <= -OPEN_END || dim_highest(step) >= OPEN_END) {
        Dim longest = dim_max(length, dim_of(1));
        step = dim_min(dim_max(step, dim_sub(dim_of(0), longest)), longest);
    }
    start = position_in(b, start, length);
    end = position_in(b, end, length);
    Dim backward = dim_less(step, dim_of(0));
    Dim stride = dim_select(backward, dim_sub(dim_of(0), step), step);
    SliceSpan up = forward_range(start, end, stride, length);
    SliceSpan down = backward_range(start, end, stride, length);
    Dim count = dim_select(backward, down.length, up.length);
    Dim first = dim_select(backward, down.start, up.start);
    if (dim_highest(first) >= OPEN_END && !dim_at_most(first, length))
        first = dim_min(first, length);
    return ir_slice(b, x, axis, dim_is(count, 0) ? dim_of(0) : first, count, step);
}

static Dims attr_sizes(const Lowering *l, const char *name) {
    Dims sizes = {0};
    Ints ints = attr_ints(l, name);
    EACH (size, ints)
        PUSH(l->arena, sizes, dim_of(*size));
    return sizes;
}

/* A list that was an attribute in early opsets. */
static Dims listed_sizes(const Lowering *l, int input, const char *name) {
    return l->inputs[input] ? input_sizes(l, input) : attr_sizes(l, name);
}

/* The given axes, counted from the front, or else the first `count`. */
static Ints listed_axes(const Lowering *l, Ints given, int count) {
    int rank = l->inputs[0]->shape.rank;
    if (given.count && given.count != count)
        ir_invalid(l->b, "it lists %d axes, but sizes for %d", given.count, count);
    axis_mask(l, given, rank);
    Ints axes = {0};
    for (int i = 0; i < count; i++)
        PUSH(l->arena, axes, normal_axis(l, given.count ? given.items[i] : i, rank));
    return axes;
}

/* Whether a number is arithmetic on sizes, rather than a constant or data that may be INT_MAX. */
static bool follows_a_size(Dim d) {
    return !dim_is_static(d) && (dim_lowest(d) >= 0 || !dim_as_atom(d));
}

/* The lists are equally long, so one of known length tells that of the others. */
static void settle_slice_lists(Lowering *l) {
    static const char *const names[] = {NULL, "the starts", "the ends", "the axes", "the steps"};
    for (int known = 1; known < l->input_count; known++) {
        Dim count = l->inputs[known] ? shape_elements(l->inputs[known]->shape) : dim_of(0);
        if (!dim_is_static(count) || count.constant < 1 || count.constant > MAX_RANK)
            continue;
        for (int i = 1; i < l->input_count; i++)
            settle_length(l, i, (int)count.constant, names[i]);
    }
}

static Value *lower_slice(Lowering *l) {
    settle_slice_lists(l);
    Dims starts = listed_sizes(l, 1, "starts"), ends = listed_sizes(l, 2, "ends");
    Dims steps = l->inputs[4] ? input_small_sizes(l, 4, 1) : (Dims){0};
    if (ends.count != starts.count || (l->inputs[4] && steps.count != starts.count))
        ir_invalid(l->b, "its starts, ends and steps differ in number");
    Ints axes =
        listed_axes(l, l->inputs[3] ? constant_ints(l, 3) : attr_ints(l, "axes"), starts.count);
    Value *x = l->inputs[0];
    for (int i = 0; i < axes.count; i++) {
        Dim end = ends.items[i], step = l->inputs[4] ? steps.items[i] : dim_of(1);
        /* INT_MAX stands for the end in either direction, as in opset 10 and in ONNX Runtime. */
        Dim open = dim_max(dim_equal(end, dim_of(INT32_MAX)), dim_equal(end, dim_of(INT64_MAX)));
        if (dim_lowest(step) < 0 && !follows_a_size(end))
            end = dim_select(dim_min(open, dim_less(step, dim_of(0))), dim_of(-DIM_LIMIT - 1),
                             bounded(end));
        x = slice_axis(l->b, x, (int)axes.items[i], starts.items[i], end, step);
    }
    return x;
}

static Value *lower_concat(Lowering *l) {
    require_one_type(l, 0);
    if (l->opset >= 4)
        require_attr(l, "axis");
    return ir_concat(l->b, l->inputs, l->input_count,
                     attr_axis(l, "axis", 1, l->inputs[0]->shape.rank));
}

Values split_by_sizes(Builder *b, Value *x, int axis, Dims sizes) {
    Dim total = dim_of(0), length = x->shape.dims[axis];
    EACH (size, sizes)
        total = dim_add(total, *size);
    if (dim_is(dim_equal(total, length), 0))
        ir_invalid(b, "the parts add up to %s, but the axis has length %s",
                   dim_text(b->arena, total), dim_text(b->arena, length));
    ir_require(b, dim_equal(total, length), "the parts add up to {}, but the axis has length {}",
               SHAPE(total, length));
    Values parts = {0};
    Dim start = dim_of(0);
    EACH (size, sizes) {
        if (dim_highest(*size) < 0)
            ir_invalid(b, "a part cannot have a negative size");
        ir_require(b, dim_less(dim_of(-1), *size), "a part cannot have size {}", SHAPE(*size));
    }
    EACH (size, sizes) {
        PUSH(b->arena, parts, slice_range(b, x, axis, start, *size));
        start = dim_add(start, *size);
    }
    return parts;
}

/* From opset 18 on, the last part may be smaller. */
static Dims equal_parts(const Lowering *l, Dim length) {
    Dim part = dim_ceil_div(length, dim_of(l->output_count));
    Dims sizes = {0};
    for (int i = 0; i < l->output_count; i++) {
        Dim rest = dim_sub(length, dim_mul(part, dim_of(i)));
        PUSH(l->arena, sizes, l->opset >= 18 && i == l->output_count - 1 ? rest : part);
    }
    return sizes;
}

static Value *lower_split(Lowering *l) {
    Value *x = l->inputs[0];
    int axis = attr_axis(l, "axis", 0, x->shape.rank);
    Dims sizes = listed_sizes(l, 1, "split");
    if (sizes.count == 0)
        sizes = equal_parts(l, x->shape.dims[axis]);
    if (sizes.count != l->output_count || attr_int(l, "num_outputs", sizes.count) != sizes.count)
        ir_invalid(l->b, "its number of parts differs from its %d outputs", l->output_count);
    Values parts = split_by_sizes(l->b, x, axis, sizes);
    for (int i = 0; i < parts.count; i++)
        l->outputs[i] = parts.items[i];
    return parts.items[0];
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

/* The elements that `count` positions from `first` on repeat, where the axis starts at 0. */
static Value *repeated_positions(Builder *b, PadMode mode, Dim length, Dim first, Dim count) {
    Dim last = dim_sub(length, dim_of(1));
    Value *at = ir_add(b, ir_iota(b, count), ir_size(b, first));
    if (mode == PAD_EDGE)
        return clamp(b, at, ir_like(b, at, 0), ir_size(b, last));
    if (mode == PAD_WRAP)
        return ir_binary(b, S_MOD, at, ir_size(b, length));
    at = ir_binary(b, S_MOD, at, ir_size(b, dim_max(dim_add(last, last), dim_of(1))));
    return ir_binary(b, S_MIN, at, ir_sub(b, ir_size(b, dim_add(last, last)), at));
}

typedef struct {
    int axis;
    Dim before, after; /* to be filled */
    Dim first, kept;   /* the part of the axis between them */
} Margins;

/* A negative pad crops. */
static Margins margins_of(const Value *x, int axis, Dim before, Dim after) {
    Dim zero = dim_of(0), length = x->shape.dims[axis];
    Dim skipped = dim_max(dim_sub(zero, before), zero), cut = dim_max(dim_sub(zero, after), zero);
    if (dim_is(skipped, 0) && dim_is(cut, 0))
        return (Margins){axis, before, after, zero, length};
    Dim total = dim_add(length, dim_add(before, after));
    Dim kept = dim_max(dim_sub(length, dim_add(skipped, cut)), zero);
    before = dim_min(dim_max(before, zero), total);
    return (Margins){axis, before, dim_sub(total, dim_add(before, kept)), dim_min(skipped, length),
                     kept};
}

static Value *crop(Builder *b, Value *x, Margins m) {
    return slice_range(b, x, m.axis, m.first, m.kept);
}

/* Gathers `count` positions from `first` on, where the part that is kept starts at 0. */
static Value *repeated_part(Builder *b, Value *x, Margins m, PadMode mode, Dim first, Dim count) {
    Value *positions = repeated_positions(b, mode, m.kept, first, count);
    return ir_gather(b, x, ir_add(b, positions, ir_size(b, m.first)), m.axis);
}

/* Gathers copy long rows whole. Short ones, such as pixels or single elements, are gathered only
 * for the margins, and copied in runs between those. Where the pads are fed, though, every axis has
 * margins, and their gathers are better joined into one. */
static bool is_gathered_whole(const Value *x, const Margins *margins, int count) {
    enum { MIN_COPIED_RUN = 32, MIN_LINES = 32 };
    Margins m = margins[count - 1];
    Dim row = shape_span(x->shape, m.axis + 1, x->shape.rank);
    return dim_highest(row) >= MIN_COPIED_RUN ||
           dim_highest(dim_mul(m.kept, row)) < MIN_COPIED_RUN ||
           (count > 2 && count == x->shape.rank && dtype_size(x->dtype) <= 4 &&
            dim_estimate(shape_span(x->shape, 0, m.axis)) >= MIN_LINES);
}

static Value *repeat_edges(Builder *b, Value *x, const Margins *margins, int count, PadMode mode) {
    if (count == 0)
        return x;
    Margins m = margins[count - 1];
    Dim first = dim_sub(dim_of(0), m.before), added = dim_add(m.before, m.after);
    ir_require(b, dim_max(m.kept, dim_equal(added, dim_of(0))),
               "an empty axis has nothing to repeat in {} more places", SHAPE(added));
    if (is_gathered_whole(x, margins, count))
        return repeat_edges(b, repeated_part(b, x, m, mode, first, dim_add(m.kept, added)), margins,
                            count - 1, mode);
    Value *parts[] = {repeated_part(b, x, m, mode, first, m.before), crop(b, x, m),
                      repeated_part(b, x, m, mode, m.kept, m.after)};
    for (size_t i = 0; i < COUNT(parts); i++)
        parts[i] = repeat_edges(b, parts[i], margins, count - 1, mode);
    return ir_concat(b, parts, COUNT(parts), m.axis);
}

static Value *lower_pad(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *fill = l->inputs[2];
    PadMode mode = attr_choice(l, "mode", CHOICES("constant", "reflect", "edge", "wrap"));
    Ints given = l->inputs[3] ? constant_ints(l, 3) : (Ints){0};
    int count = l->inputs[3] ? given.count : x->shape.rank;
    settle_length(l, 1, 2 * count, "the pads");
    Dims pads = l->inputs[1] ? input_small_sizes(l, 1, 1) : attr_sizes(l, "pads");
    if (pads.count != 2 * count)
        ir_invalid(b, "it has %d pads, but %d axes take %d", pads.count, count, 2 * count);
    Ints axes = listed_axes(l, given, count);
    if (fill && !shape_is_empty(fill->shape))
        fill = as_scalar(l, fill, "the constant value");
    else
        fill = has_attr(l, "value") ? ir_like(b, x, attr_float(l, "value", 0))
                                    : zero_scalar(b, x->dtype);
    LIST(Margins) margins = {0};
    for (int i = 0; i < count; i++) {
        Margins m = margins_of(x, (int)axes.items[i], pads.items[i], pads.items[count + i]);
        bool grows = !dim_is(m.before, 0) || !dim_is(m.after, 0);
        if (!grows || mode == PAD_CONSTANT)
            x = crop(b, x, m);
        if (grows)
            PUSH(l->arena, margins, m);
    }
    if (mode != PAD_CONSTANT)
        return repeat_edges(b, x, margins.items, margins.count, mode);
    for (int i = margins.count - 1; i >= 0; i--)
        x = ir_pad(b, x, margins.items[i].axis, margins.items[i].before, margins.items[i].after,
                   fill);
    return x;
}

static Value *lower_center_crop_pad(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    Dims sizes = input_sizes(l, 1);
    Ints axes = listed_axes(l, attr_ints(l, "axes"), sizes.count);
    for (int i = 0; i < axes.count; i++) {
        int axis = (int)axes.items[i];
        Dim length = x->shape.dims[axis], kept = dim_min(length, sizes.items[i]);
        x = slice_range(b, x, axis, dim_div(dim_sub(length, kept), dim_of(2)), kept);
    }
    for (int i = axes.count - 1; i >= 0; i--) {
        int axis = (int)axes.items[i];
        Dim extra = dim_sub(sizes.items[i], x->shape.dims[axis]),
            before = dim_div(extra, dim_of(2));
        x = ir_pad(b, x, axis, before, dim_sub(extra, before), zero_scalar(b, x->dtype));
    }
    return x;
}

const OpDef slicing_ops[] = {
    {"Slice", 1, {1, 5}, ANY_TYPE, lower_slice},
    {"DynamicSlice", 1, {3, 5}, ANY_TYPE, lower_slice, .note = WITHDRAWN_NOTE},
    {"Concat", 1, {1, VARIADIC}, ANY_TYPE, lower_concat},
    {"Split", 2, {1, 2}, ANY_TYPE, lower_split, .outputs = VARIADIC},
    {"Pad", 2, {1, 4}, ANY_TYPE, lower_pad},
    {"CenterCropPad", 18, {2, 2}, ANY_TYPE, lower_center_crop_pad},
    {0},
};
