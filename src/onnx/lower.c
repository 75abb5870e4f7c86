#include "onnx/importer.h"
#include "onnx/ops/formulas.h"

#include <inttypes.h>

/* No list of sizes or axes is longer; Split's may be as long as its outputs are many. */
enum { MAX_LISTED_SIZES = 1 << 20 };
/* A node is lowered for every combination of the axes that it forks on. */
enum { MAX_FORKED_AXES = 2, MAX_RANK_OF_FORKED_SET = 6 };

bool output_wanted(const Lowering *l, int output) {
    return output < l->output_count && *l->node->outputs.items[output];
}

int normal_axis(const Lowering *l, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        ir_invalid(l->b, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

uint32_t axis_mask(const Lowering *l, Ints axes, int rank) {
    if (rank > MAX_RANK)
        ir_unsupported(l->b, "a tensor would have %d axes, and at most %d are supported", rank,
                       MAX_RANK);
    uint32_t mask = 0;
    EACH (axis, axes) {
        uint32_t bit = 1u << normal_axis(l, *axis, rank);
        if (mask & bit)
            ir_invalid(l->b, "axis %" PRId64 " is listed twice", *axis);
        mask |= bit;
    }
    return mask;
}

void require_rank(const Lowering *l, const Value *x, int min, int max, const char *what) {
    int rank = x->shape.rank;
    if (rank >= min && rank <= max)
        return;
    const char *bound = min == max ? "" : rank < min ? "at least " : "at most ";
    ir_invalid(l->b, "%s must have rank %s%d, not %d", what, bound, rank < min ? min : max, rank);
}

void require_type(const Lowering *l, const Value *x, unsigned types, const char *what) {
    if (!(types & 1u << dtype_kind(x->dtype)))
        ir_invalid(l->b, "%s cannot be of type %s; insert a Cast", what, dtype_name(x->dtype));
}

void require_one_type(const Lowering *l, int first) {
    for (int i = first + 1; i < l->input_count; i++)
        if (l->inputs[i] && input_type(l, i) != input_type(l, first))
            ir_invalid(l->b, "the operands must have one type, but are %s and %s",
                       dtype_name(input_type(l, first)), dtype_name(input_type(l, i)));
}

static const char *input_text(const Lowering *l, int input) {
    return arena_printf(l->arena, "input %d ('%s')", input, l->node->inputs.items[input]);
}

static Value *present_input(const Lowering *l, int input) {
    if (input >= l->input_count || !l->inputs[input])
        ir_invalid(l->b, "its input %d must be given, as a tensor", input);
    return l->inputs[input];
}

int64_t static_size(const Lowering *l, Dim size, const char *what) {
    if (!dim_is_static(size))
        need_size(l->scope, size, what);
    return size.constant;
}

static int64_t forked_length(const Lowering *l, int input, Dim count) {
    const char *what = arena_printf(l->arena, "the length of %s", input_text(l, input));
    int64_t length;
    need_size_or_fork(l->scope, count, what);
    if (!decide_size(l, count, 0, (2u << MAX_RANK) - 1, (uintptr_t)&l->node->inputs.items[input],
                     &length))
        ir_invalid(l->b, "%s is over %d", what, MAX_RANK);
    l->inputs[input] =
        slice_range(l->b, flattened(l->b, l->inputs[input]), 0, dim_of(0), dim_of(length));
    return length;
}

static int listed_count(const Lowering *l, int input) {
    Value *x = present_input(l, input);
    Dim count = shape_elements(x->shape);
    if (dtype_kind(x->dtype) != KIND_SIGNED && dtype_kind(x->dtype) != KIND_BOOL)
        require_type(l, x, INTEGERS, input_text(l, input));
    if (!dim_is_static(count))
        count = dim_of(forked_length(l, input, count));
    if (count.constant > MAX_LISTED_SIZES)
        ir_invalid(l->b, "%s has too many elements", input_text(l, input));
    return (int)count.constant;
}

Dims input_sizes(const Lowering *l, int input) {
    int count = listed_count(l, input);
    if (count == 0)
        return (Dims){0};
    return (Dims){COPY(l->arena, Dim, ir_elements(l->b, l->inputs[input]), count), count, count};
}

Dims input_small_sizes(const Lowering *l, int input, int64_t likely) {
    Dims sizes = input_sizes(l, input);
    EACH (size, sizes)
        if (dim_as_symbol(*size) && dim_lowest(*size) < 0)
            dim_expect(*size, likely);
    return sizes;
}

Dim input_size(const Lowering *l, int input) {
    Value *x = present_input(l, input);
    require_type(l, x, INTEGERS | BOOLS, input_text(l, input));
    return *ir_elements(l->b, as_scalar(l, x, input_text(l, input)));
}

const void *constant_data(const Lowering *l, Value *x, const char *what) {
    if (!x->constant)
        need_value(l->scope, x, what);
    return ir_evaluate(l->b->module, x, l->arena);
}

static Ints forked_axes(const Lowering *l, int input) {
    const Value *given = l->inputs[input];
    need_value_or_fork(l->scope, given, input_text(l, input));
    Dims axes = input_sizes(l, input);
    if (axes.count > MAX_FORKED_AXES)
        need_value(l->scope, given, input_text(l, input));
    int reach = (l->inputs[0] ? l->inputs[0]->shape.rank : 0) + axes.count;
    Ints ints = {NEW(l->arena, int64_t, axes.count), axes.count, axes.count};
    for (int i = 0; i < axes.count; i++)
        if (!decide_size(l, axes.items[i], -reach, (UINT64_C(1) << 2 * reach) - 1,
                         (uintptr_t)&l->node->inputs.items[input] + 1 + (uint64_t)i,
                         &ints.items[i]))
            ir_invalid(l->b, "%s holds an axis that is out of range", input_text(l, input));
    return ints;
}

Ints constant_ints(const Lowering *l, int input) {
    Value *x = present_input(l, input);
    if (shape_is_empty(x->shape))
        return (Ints){0};
    if (!x->constant)
        return forked_axes(l, input);
    const uint8_t *data = constant_data(l, x, input_text(l, input));
    int count = listed_count(l, input);
    Ints ints = {NEW(l->arena, int64_t, count), count, count};
    for (int i = 0; i < count; i++)
        ints.items[i] = dtype_read_int(x->dtype, data + i * dtype_size(x->dtype));
    return ints;
}

Ints unordered_axes(const Lowering *l, int input, int rank) {
    Builder *b = l->b;
    Value *x = l->inputs[input];
    if (!x)
        return attr_ints(l, "axes");
    if (x->constant || dim_highest(shape_elements(x->shape)) <= 1 || rank > MAX_RANK_OF_FORKED_SET)
        return constant_ints(l, input);
    need_value_or_fork(l->scope, x, input_text(l, input));
    require_type(l, x, INTEGERS, input_text(l, input));
    x = ir_unsqueeze(b, flattened(b, ir_cast(b, x, INGOT_INT64)), 1);
    require_all(b, within(b, x, ir_like(b, x, -rank), ir_like(b, x, rank - 1)),
                "an axis is out of range");
    Value *axis = ir_iota(b, dim_of(rank));
    Value *names = ir_binary(b, S_OR, ir_binary(b, S_EQUAL, x, axis),
                             ir_binary(b, S_EQUAL, plus(b, x, rank), axis));
    const Dim *uses = ir_elements(b, ir_reduce(b, S_ADD, ir_cast(b, names, INGOT_INT64), 1u << 0));
    Ints axes = {0};
    for (int i = 0; i < rank; i++)
        if (decide(l, dim_less(dim_of(0), uses[i]), (uint64_t)i + MAX_RANK))
            PUSH(l->arena, axes, i);
    return axes;
}

int64_t constant_int(const Lowering *l, int input) {
    Ints ints = constant_ints(l, input);
    if (ints.count != 1)
        ir_invalid(l->b, "%s must have one element", input_text(l, input));
    return ints.items[0];
}

Value *as_scalar(const Lowering *l, Value *x, const char *what) {
    Dim count = shape_elements(x->shape);
    if (dim_is_static(count) && count.constant != 1)
        ir_invalid(l->b, "%s must have one element", what);
    return ir_reshape(l->b, x, SCALAR_SHAPE);
}

Shape shape_with(Arena *arena, Shape shape, int axis, Dim size) {
    Dim *dims = COPY(arena, Dim, shape.dims, shape.rank);
    dims[axis] = size;
    return (Shape){shape.rank, dims};
}

Value *iota_along(Builder *b, Dim length, int axis, int rank) {
    Dim *dims = NEW(b->arena, Dim, rank);
    for (int i = 0; i < rank; i++)
        dims[i] = i == axis ? length : dim_of(1);
    return ir_reshape(b, ir_iota(b, length), (Shape){rank, dims});
}

Value *slice_range(Builder *b, Value *x, int axis, Dim start, Dim length) {
    return ir_slice(b, x, axis, start, length, dim_of(1));
}

Value *zero_scalar(Builder *b, DType dtype) {
    static const uint8_t zero[16];
    return ir_constant(b, dtype, SCALAR_SHAPE, zero);
}

MapParts input_map(const Lowering *l, int input) {
    const Item *item = l->input_items[input];
    if (!item || item->kind != ITEM_MAP || item->map.values->shape.rank != 1)
        ir_invalid(l->b, "its input %d must be a map", input);
    return (MapParts){item->map.keys, item->map.values};
}

void set_output_map(Lowering *l, int output, MapParts map) {
    l->output_items[output] = new_item(l->arena, (Item){ITEM_MAP, .map = {map.keys, map.values}});
}
