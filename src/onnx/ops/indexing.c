/* Operators that pick elements by index or by position. */
#include "onnx/ops/formulas.h"

#include <inttypes.h>

static Value *lower_gather(Lowering *l) {
    Value *data = l->inputs[0];
    return ir_gather(l->b, data, l->inputs[1], attr_axis(l, "axis", 0, data->shape.rank));
}

/* Adds position * stride to a flat index, which starts as NULL. */
static Value *advance(Builder *b, Value *flat, Value *position, Dim stride) {
    return accumulate(b, S_ADD, flat, ir_mul(b, position, ir_size(b, stride)));
}

Value *gather_elements(Builder *b, Value *data, Value *indices, int axis) {
    Shape shape = data->shape, picked = indices->shape;
    if (picked.rank != shape.rank)
        ir_invalid(b, "the indices have rank %d, but the data has rank %d", picked.rank,
                   shape.rank);
    const Dim *strides = shape_strides(b->arena, shape);
    Value *flat = NULL;
    for (int i = 0; i < shape.rank; i++) {
        if (i == axis)
            continue;
        ir_require(b, dim_equal(dim_less(shape.dims[i], picked.dims[i]), dim_of(0)),
                   "on axis {} the indices have size {}, but the data only {}",
                   SHAPE(dim_of(i), picked.dims[i], shape.dims[i]));
        if (!dim_is(picked.dims[i], 1))
            flat = advance(b, flat, iota_along(b, picked.dims[i], i, shape.rank), strides[i]);
    }
    flat = advance(b, flat, ir_wrap_index(b, indices, shape.dims[axis]), strides[axis]);
    return ir_gather(b, flattened(b, data), flat, 0);
}

static Value *lower_gather_elements(Lowering *l) {
    Value *data = l->inputs[0];
    require_type(l, l->inputs[1], INTEGERS, "the indices");
    return gather_elements(l->b, data, l->inputs[1], attr_axis(l, "axis", 0, data->shape.rank));
}

static Value *lower_gather_nd(Lowering *l) {
    Builder *b = l->b;
    Value *data = l->inputs[0], *indices = l->inputs[1];
    require_type(l, indices, INTEGERS, "the indices");
    require_rank(l, indices, 1, MAX_RANK, "the indices");
    Shape shape = data->shape;
    int last = indices->shape.rank - 1;
    int64_t batch = attr_int(l, "batch_dims", 0);
    int64_t depth = static_size(l, indices->shape.dims[last], "the length of an index tuple");
    if (batch < 0 || batch > last || depth < 1 || batch + depth > shape.rank)
        ir_invalid(b, "%" PRId64 " batch axes and tuples of %" PRId64 " do not fit these ranks",
                   batch, depth);
    int indexed = (int)(batch + depth);
    Value *flat = NULL;
    for (int axis = 0; axis < indexed; axis++) {
        Value *position;
        if (axis < batch) {
            ir_require_equal(b, shape.dims[axis], indices->shape.dims[axis], "the batch sizes");
            position = iota_along(b, indices->shape.dims[axis], axis, last);
        } else {
            position = ir_wrap_index(b, pick(b, indices, last, axis - batch), shape.dims[axis]);
        }
        flat = advance(b, flat, position, shape_span(shape, axis + 1, indexed));
    }
    Shape rows = {shape.rank - indexed + 1, shape.dims + indexed - 1};
    rows = shape_with(l->arena, rows, 0, shape_span(shape, 0, indexed));
    return ir_gather(b, ir_reshape(b, data, rows), flat, 0);
}

static Value *lower_one_hot(Lowering *l) {
    Builder *b = l->b;
    require_type(l, l->inputs[1], NUMBERS, "the depth");
    Dim depth = *ir_elements(b, ir_cast(b, as_scalar(l, l->inputs[1], "the depth"), INGOT_INT64));
    Value *values = with_shape(l, flattened(b, l->inputs[2]), SHAPE(dim_of(2)), "the values");
    int rank = l->inputs[0]->shape.rank + 1, axis = attr_axis(l, "axis", -1, rank);
    Value *index = ir_unsqueeze(b, cast_keeping_nan_apart(b, l->inputs[0], INGOT_INT64), axis);
    if (l->opset >= 11)
        index = ir_select(b, ir_binary(b, S_LESS, index, ir_like(b, index, 0)),
                          ir_add(b, index, ir_size(b, depth)), index);
    Value *hot = ir_binary(b, S_EQUAL, index, iota_along(b, depth, axis, rank));
    l->output_types[0] = input_type(l, 2);
    return ir_select(b, hot, pick(b, values, 0, 1), pick(b, values, 0, 0));
}

/* Column minus row, over the last two axes of `shape`. */
/* In int32 where they fit, which halves the work of comparing them. */
static Value *diagonal_numbers(Builder *b, Shape shape) {
    Dim rows = from_end(shape, 2), columns = from_end(shape, 1);
    DType dtype =
        larger(dim_highest(rows), dim_highest(columns)) < INT32_MAX ? INGOT_INT32 : INGOT_INT64;
    return ir_sub(b, ir_cast(b, iota_along(b, columns, 1, 2), dtype),
                  ir_cast(b, iota_along(b, rows, 0, 2), dtype));
}

/* The int64 `k` in their type. One that does not fit lies beyond them all. */
static Value *as_diagonal(Builder *b, Value *k, const Value *numbers) {
    if (numbers->dtype == INGOT_INT32)
        k = clamp(b, k, ir_like(b, k, -INT32_MAX), ir_like(b, k, INT32_MAX));
    return ir_cast(b, k, numbers->dtype);
}

static Value *lower_trilu(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 2, MAX_RANK, "the input");
    Value *diagonal = diagonal_numbers(b, x->shape);
    Value *k =
        l->inputs[1]
            ? as_diagonal(b, ir_cast(b, as_scalar(l, l->inputs[1], "k"), INGOT_INT64), diagonal)
            : ir_like(b, diagonal, 0);
    Value *keep = attr_int(l, "upper", 1) ? ir_binary(b, S_LESS_EQUAL, k, diagonal)
                                          : ir_binary(b, S_LESS_EQUAL, diagonal, k);
    return ir_select(b, keep, x, zero_scalar(b, x->dtype));
}

static Value *lower_eye_like(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 2, 2, "the input");
    Value *diagonal = diagonal_numbers(b, x->shape);
    Value *k = as_diagonal(b, ir_integer(b, INGOT_INT64, attr_int(l, "k", 0)), diagonal);
    DType dtype = l->output_types[0] = attr_dtype(l, "dtype", input_type(l, 0));
    return ir_cast(b, ir_binary(b, S_EQUAL, diagonal, k), dtype);
}

static Value *lower_reverse_sequence(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    require_rank(l, x, 2, MAX_RANK, "the input");
    int time = attr_axis(l, "time_axis", 0, 2), batch = attr_axis(l, "batch_axis", 1, 2);
    if (time == batch)
        ir_invalid(b, "the time axis and the batch axis must differ");
    const Dim *dims = x->shape.dims;
    Value *lengths = with_shape(l, l->inputs[1], SHAPE(dims[batch]), "the sequence lengths");
    require_lengths(b, lengths, dims[time]);
    lengths = ir_unsqueeze(b, lengths, time);
    Value *step = iota_along(b, dims[time], time, 2);
    Value *mirrored = plus(b, ir_sub(b, lengths, step), -1);
    Value *source = ir_select(b, ir_binary(b, S_LESS, step, lengths), mirrored, step);

    const Dim strides[] = {dims[1], dim_of(1)};
    Value *flat = advance(b, NULL, ir_wrap_index(b, source, dims[time]), strides[time]);
    flat = advance(b, flat, iota_along(b, dims[batch], batch, 2), strides[batch]);
    Shape rows =
        shape_with(l->arena, (Shape){x->shape.rank - 1, dims + 1}, 0, shape_span(x->shape, 0, 2));
    return ir_gather(b, ir_reshape(b, x, rows), flat, 0);
}

const OpDef indexing_ops[] = {
    {"Gather", 1, {2, 2}, ANY_TYPE, lower_gather},
    {"GatherElements", 11, {2, 2}, ANY_TYPE, lower_gather_elements},
    {"GatherND", 11, {2, 2}, ANY_TYPE, lower_gather_nd},
    {"OneHot", 9, {3, 3}, NUMBERS, lower_one_hot},
    {"Trilu", 14, {1, 2}, ANY_TYPE, lower_trilu},
    {"EyeLike", 9, {1, 1}, NUMBERS | BOOLS, lower_eye_like},
    {"ReverseSequence", 10, {2, 2}, ANY_TYPE, lower_reverse_sequence},
    {0},
};
