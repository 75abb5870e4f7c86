/* Concatenation, padding and gathering. */
#include "ir/build/emit.h"

Value *ir_concat(Builder *b, Value *const *parts, int count, int axis) {
    static const char what[] = "the sizes of joined tensors on their other axes";
    if (count < 1)
        ir_invalid(b, "there is nothing to concatenate");
    check_axis(b, parts[0], axis);
    Dim dims[MAX_RANK], total = dim_of(0);
    Shape shape = shape_into(dims, parts[0]->shape);
    for (int i = 0; i < count; i++) {
        check_same_type(b, parts[0], parts[i]);
        if (parts[i]->shape.rank != shape.rank)
            ir_invalid(b, "shapes %s and %s differ in rank, so they cannot be concatenated",
                       shape_text(b->arena, parts[0]->shape),
                       shape_text(b->arena, parts[i]->shape));
        for (int other = 0; other < shape.rank; other++)
            if (other != axis)
                dims[other] = ir_require_equal(b, dims[other], parts[i]->shape.dims[other], what);
    }
    Values kept = {0};
    for (int i = 0; i < count; i++) {
        dims[axis] = parts[i]->shape.dims[axis];
        total = dim_add(total, dims[axis]);
        if (!dim_is(dims[axis], 0) || (i == count - 1 && kept.count == 0))
            PUSH(b->scope->arena, kept, ir_conform(b, parts[i], shape, what));
    }
    if (kept.count == 1)
        return kept.items[0];
    dims[axis] = total;
    return emit_value(
        b, (Node){P_CONCAT, .input_count = kept.count, .inputs = kept.items, .axis = axis},
        parts[0]->dtype, shape);
}

Value *ir_pad(Builder *b, Value *x, int axis, Dim before, Dim after, Value *fill) {
    check_axis(b, x, axis);
    fill = ir_reshape(b, fill, SCALAR_SHAPE);
    Dim dims[MAX_RANK];
    Shape shape = shape_into(dims, x->shape);
    dims[axis] = before;
    Value *head = ir_broadcast(b, fill, shape);
    dims[axis] = after;
    Value *tail = ir_broadcast(b, fill, shape);
    return ir_concat(b, (Value *[]){head, x, tail}, 3, axis);
}

/* Indices first, first + step, and so on, counted from the start of the axis. */
typedef struct {
    Dim first, step;
} Progression;

static Dim wrapped(Dim index, Dim length) {
    return dim_select(dim_less(index, dim_of(0)), dim_add(index, length), index);
}

static Dim in_range(Dim position, Dim length) {
    return dim_min(dim_less(dim_of(-1), position), dim_less(position, length));
}

/* An index that is sure to be out of range is left for the gather to report. */
static bool listed_progression(Builder *b, Value *indices, Dim length, bool all_used,
                               Progression *out) {
    enum { MAX_LISTED = 8192 };
    int64_t count = shape_elements(indices->shape).constant;
    if (!shape_is_static(indices->shape) || count < 1 || count > MAX_LISTED)
        return false;
    const Dim *list = ir_known_elements(b, indices);
    if (!list)
        return false;
    Dim first = wrapped(list[0], length);
    Dim step = count == 1 ? dim_of(1) : dim_sub(wrapped(list[1], length), first);
    if (!dim_is_static(step) || step.constant == 0)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (dim_magnitude(list[i]) > DIM_LIMIT ||
            !dim_same(wrapped(list[i], length), dim_add(first, dim_mul(step, dim_of(i)))))
            return false;
    const Dim ends[] = {list[0], list[count - 1]};
    for (int i = 0; i < 2; i++) {
        Dim valid = in_range(wrapped(ends[i], length), length);
        if (dim_is(valid, 0) || (!all_used && !dim_is(valid, 1)))
            return false;
    }
    for (int i = 0; i < 2; i++)
        ir_require(b, in_range(wrapped(ends[i], length), length),
                   "index {} is out of range for an axis of length {}", SHAPE(ends[i], length));
    *out = (Progression){first, step};
    return true;
}

/* The only axis whose length is not 1, or -1. */
static int long_axis(Shape shape) {
    int found = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!dim_is(shape.dims[axis], 1)) {
            if (found >= 0)
                return -1;
            found = axis;
        }
    return found;
}

static bool counted_progression(Builder *b, const Value *indices, Dim length, Progression *out) {
    AffineForm form;
    if (indices->constant || !affine_form(indices, &form))
        return false;
    Dim count = dim_of(1);
    for (int axis = indices->shape.rank - 1; axis >= 0; axis--) {
        if (!dim_is(indices->shape.dims[axis], 1) && !dim_same(form.slopes[axis], count))
            return false;
        count = dim_mul(count, indices->shape.dims[axis]);
    }
    Dim fits = dim_less(form.last, length);
    if (!dim_is(form.first, 0))
        fits = dim_max(fits, dim_equal(count, dim_of(0)));
    if (dim_is(fits, 0))
        return false;
    ir_require(b, fits, "index {} is out of range for an axis of length {}",
               SHAPE(form.last, length));
    *out = (Progression){form.first, dim_of(1)};
    return true;
}

static bool find_progression(Builder *b, Value *indices, Dim length, Progression *out) {
    if (made_by(indices, P_RESHAPE))
        indices = indices->node->inputs[0];
    if (counted_progression(b, indices, length, out))
        return true;
    const Node *slice = made_by(indices, P_SLICE);
    int axis = slice ? long_axis(slice->inputs[0]->shape) : -1;
    if (axis < 0)
        return listed_progression(b, indices, length, true, out);
    if (!listed_progression(b, slice->inputs[0], length, false, out))
        return false;
    out->first = dim_add(out->first, dim_mul(slice->slice.starts[axis], out->step));
    out->step = dim_mul(out->step, slice->slice.steps[axis]);
    return true;
}

static Shape gathered_shape(Dim *dims, Shape data, Shape indices, int axis) {
    int rank = data.rank + indices.rank - 1;
    for (int i = 0; i < rank; i++)
        dims[i] = i < axis                  ? data.dims[i]
                  : i < axis + indices.rank ? indices.dims[i - axis]
                                            : data.dims[i - indices.rank + 1];
    return (Shape){rank, dims};
}

static Shape ones(int rank, Dim *dims) {
    for (int i = 0; i < rank; i++)
        dims[i] = dim_of(1);
    return (Shape){rank, dims};
}

Value *ir_gather(Builder *b, Value *data, Value *indices, int axis) {
    check_axis(b, data, axis);
    if (!dtype_is_integer(indices->dtype))
        ir_invalid(b, "indices must be integers, but are %s", dtype_name(indices->dtype));
    check_rank(b, data->shape.rank + indices->shape.rank - 1);
    indices = ir_cast(b, indices, INGOT_INT64);
    Dim dims[MAX_RANK];
    Shape shape = gathered_shape(dims, data->shape, indices->shape, axis);
    if (made_by(indices, P_BROADCAST))
        return ir_broadcast(b, ir_gather(b, data, before_broadcast(indices), axis), shape);
    Dim length = data->shape.dims[axis];
    double index;
    if (!dim_is(shape_elements(indices->shape), 1) && ir_uniform_number(indices, &index) &&
        dim_is(in_range(dim_of((int64_t)index), length), 1)) {
        Value *one = ir_broadcast(b, ir_number(b, INGOT_INT64, index),
                                  ones(indices->shape.rank, (Dim[MAX_RANK]){0}));
        return ir_broadcast(b, ir_gather(b, data, one, axis), shape);
    }
    const Node *wrap = made_by(indices, P_WRAP_INDEX);
    if (wrap && dim_same(wrap->limit, length))
        indices = wrap->inputs[0];
    Progression p;
    if (find_progression(b, indices, length, &p))
        return ir_reshape(
            b, ir_slice(b, data, axis, p.first, shape_elements(indices->shape), p.step), shape);
    return emit_value(b, (Node){P_GATHER, INPUTS(data, indices), .axis = axis}, data->dtype, shape);
}
