/* Reshapes, transposes and slices. Views merge, and a broadcast stays outermost, where elementwise
 * operations can see it. */
#include "ir/build/emit.h"

/* Bounds on how far one slice looks for its source. */
enum { MAX_SLICE_DEPTH = 8, MAX_SEARCHED_PARTS = 256 };

/* The shape to give a broadcast's input, so that broadcasting it to `shape` does the reshape. */
static bool reshape_before_broadcast(const Node *broadcast, Shape shape, Dim *dims) {
    Shape small = broadcast->inputs[0]->shape, large = broadcast->outputs->shape;
    AxisGroup groups[MAX_RANK];
    int count = reshape_groups(large, shape, groups);
    shape_into(dims, shape);
    for (const AxisGroup *g = groups; g < groups + count; g++) {
        int length = g->from_end - g->from;
        Shape run = {length, small.dims + g->from};
        if (!g->proved)
            return false;
        if (shape_same(run, (Shape){length, large.dims + g->from}))
            continue;
        if (length == 1 && g->to_end - g->to == 1)
            dims[g->to] = run.dims[0];
        else if (dim_is(shape_elements(run), 1))
            for (int axis = g->to; axis < g->to_end; axis++)
                dims[axis] = dim_of(1);
        else
            return false;
    }
    return dim_same(shape_elements(small), shape_elements((Shape){shape.rank, dims}));
}

Value *ir_reshape(Builder *b, Value *x, Shape shape) {
    if (shape_same(x->shape, shape))
        return x;
    check_shape(b, shape);
    Dim have = shape_elements(x->shape), want = shape_elements(shape);
    Dim fits = dim_equal(have, want);
    if (dim_is(fits, 0))
        ir_invalid(b, "shape %s cannot be reshaped to %s", shape_text(b->arena, x->shape),
                   shape_text(b->arena, shape));
    ir_require(b, fits, "a tensor of {} elements cannot be reshaped to {} elements",
               SHAPE(have, want));
    if (made_by(x, P_RESHAPE))
        x = x->node->inputs[0];
    if (shape_same(x->shape, shape))
        return x;
    Dim dims[MAX_RANK];
    if (made_by(x, P_BROADCAST) && reshape_before_broadcast(x->node, shape, dims))
        return ir_broadcast(b, ir_reshape(b, x->node->inputs[0], (Shape){shape.rank, dims}), shape);
    return emit_value(b, (Node){P_RESHAPE, INPUTS(x)}, x->dtype, shape);
}

Value *ir_unsqueeze(Builder *b, Value *x, int axis) {
    int rank = x->shape.rank + 1;
    check_rank(b, rank);
    if (axis != x->shape.rank)
        check_axis(b, x, axis);
    Dim dims[MAX_RANK];
    for (int i = 0; i < rank; i++)
        dims[i] = i == axis ? dim_of(1) : x->shape.dims[i - (i > axis)];
    return ir_reshape(b, x, (Shape){rank, dims});
}

Value *ir_squeeze(Builder *b, Value *x, int axis) {
    check_axis(b, x, axis);
    Dim dims[MAX_RANK], size = x->shape.dims[axis];
    if (!dim_is(size, 1)) {
        Dim is_one = dim_equal(size, dim_of(1));
        if (dim_is(is_one, 0))
            ir_invalid(b, "axis %d of shape %s cannot be squeezed, since its length is not 1", axis,
                       shape_text(b->arena, x->shape));
        ir_require(b, is_one, "an axis of length {} cannot be squeezed", SHAPE(size));
        x = ir_slice(b, x, axis, dim_of(0), dim_of(1), dim_of(1));
    }
    for (int i = 0; i + 1 < x->shape.rank; i++)
        dims[i] = x->shape.dims[i + (i >= axis)];
    return ir_reshape(b, x, (Shape){x->shape.rank - 1, dims});
}

static bool moves_only_units(Shape shape, const int *order) {
    for (int i = 0, last = -1; i < shape.rank; i++) {
        if (dim_is(shape.dims[order[i]], 1))
            continue;
        if (order[i] < last)
            return false;
        last = order[i];
    }
    return true;
}

Value *ir_transpose(Builder *b, Value *x, const int *order) {
    int rank = x->shape.rank;
    Dim dims[MAX_RANK];
    uint32_t seen = 0;
    for (int i = 0; i < rank; i++) {
        check_axis(b, x, order[i]);
        if (seen >> order[i] & 1)
            ir_invalid(b, "a permutation names axis %d twice", order[i]);
        seen |= 1u << order[i];
        dims[i] = x->shape.dims[order[i]];
    }
    Shape shape = {rank, dims};
    if (made_by(x, P_BROADCAST))
        return ir_broadcast(b, ir_transpose(b, x->node->inputs[0], order), shape);
    if (made_by(x, P_TRANSPOSE)) {
        int merged[MAX_RANK];
        for (int i = 0; i < rank; i++)
            merged[i] = x->node->order[order[i]];
        return ir_transpose(b, x->node->inputs[0], merged);
    }
    if (moves_only_units(x->shape, order))
        return ir_reshape(b, x, shape);
    return emit_value(b, (Node){P_TRANSPOSE, INPUTS(x), .order = order}, x->dtype, shape);
}

Value *ir_move_axis(Builder *b, Value *x, int from, int to) {
    check_axis(b, x, from);
    check_axis(b, x, to);
    int order[MAX_RANK];
    for (int i = 0, next = 0; i < x->shape.rank; i++) {
        next += next == from;
        order[i] = i == to ? from : next++;
    }
    return ir_transpose(b, x, order);
}

typedef struct {
    Dim starts[MAX_RANK], lengths[MAX_RANK], steps[MAX_RANK];
} Box;

static void set_axis(Box *box, int axis, Dim start, Dim length, Dim step) {
    box->starts[axis] = dim_is(length, 0) ? dim_of(0) : start;
    box->lengths[axis] = length;
    box->steps[axis] = dim_highest(length) <= 1 ? dim_of(1) : step;
}

static Box whole_box(Shape shape) {
    Box box = {0};
    for (int i = 0; i < shape.rank; i++)
        set_axis(&box, i, dim_of(0), shape.dims[i], dim_of(1));
    return box;
}

static bool takes_all(const Box *box, int axis, Dim size) {
    return dim_is(box->starts[axis], 0) && dim_is(box->steps[axis], 1) &&
           dim_same(box->lengths[axis], size);
}

static Dim last_index(const Box *box, int axis) {
    Dim span = dim_mul(dim_sub(box->lengths[axis], dim_of(1)), box->steps[axis]);
    return dim_add(box->starts[axis], span);
}

static Value *slice(Builder *b, Value *x, Box box, int depth);

static Value *slice_of_slice(Builder *b, const Node *inner, Box box, int depth) {
    for (int i = 0; i < inner->outputs->shape.rank; i++) {
        Dim step = inner->slice.steps[i];
        set_axis(&box, i, dim_add(inner->slice.starts[i], dim_mul(box.starts[i], step)),
                 box.lengths[i], dim_mul(box.steps[i], step));
    }
    return slice(b, inner->inputs[0], box, depth);
}

static Value *slice_of_broadcast(Builder *b, const Node *inner, Box box, int depth) {
    Shape small = inner->inputs[0]->shape, large = inner->outputs->shape;
    Box source = box;
    for (int i = 0; i < small.rank; i++) {
        if (dim_same(small.dims[i], large.dims[i]))
            continue;
        if (!dim_is(small.dims[i], 1) && !takes_all(&box, i, large.dims[i]))
            return NULL;
        set_axis(&source, i, dim_of(0), small.dims[i], dim_of(1));
    }
    return ir_broadcast(b, slice(b, inner->inputs[0], source, depth),
                        (Shape){small.rank, box.lengths});
}

static Value *slice_of_reshape(Builder *b, const Node *inner, Box box, int depth) {
    Shape from = inner->inputs[0]->shape, to = inner->outputs->shape;
    if (!shape_same_but_units(from, to))
        return NULL;
    Box source = whole_box(from);
    for (int i = 0, axis = 0; i < to.rank; i++) {
        if (dim_is(to.dims[i], 1)) {
            if (!takes_all(&box, i, dim_of(1)))
                return NULL;
            continue;
        }
        while (dim_is(from.dims[axis], 1))
            axis++;
        set_axis(&source, axis++, box.starts[i], box.lengths[i], box.steps[i]);
    }
    return ir_reshape(b, slice(b, inner->inputs[0], source, depth), (Shape){to.rank, box.lengths});
}

static Value *slice_of_concat(Builder *b, const Node *inner, Box box, int depth) {
    int axis = inner->axis;
    if (!dim_is_static(box.steps[axis]) || inner->input_count > MAX_SEARCHED_PARTS)
        return NULL;
    bool forward = box.steps[axis].constant > 0;
    Dim lowest = forward ? box.starts[axis] : last_index(&box, axis);
    Dim highest = forward ? last_index(&box, axis) : box.starts[axis];
    Dim begin = dim_of(0);
    for (int i = 0; i < inner->input_count && dim_at_most(begin, lowest); i++) {
        Dim end = dim_add(begin, inner->inputs[i]->shape.dims[axis]);
        if (dim_at_most(dim_add(highest, dim_of(1)), end)) {
            set_axis(&box, axis, dim_sub(box.starts[axis], begin), box.lengths[axis],
                     box.steps[axis]);
            return slice(b, inner->inputs[i], box, depth);
        }
        begin = end;
    }
    return NULL;
}

static void check_within(Builder *b, const Value *x, const Box *box, int axis) {
    Dim size = x->shape.dims[axis], first = box->starts[axis], last = last_index(box, axis);
    if (dim_lowest(box->lengths[axis]) > 0 && (dim_highest(first) < 0 || dim_highest(last) < 0 ||
                                               dim_at_most(size, first) || dim_at_most(size, last)))
        ir_invalid(b, "positions %s to %s lie outside axis %d of shape %s",
                   dim_text(b->arena, first), dim_text(b->arena, last), axis,
                   shape_text(b->arena, x->shape));
}

static Value *slice(Builder *b, Value *x, Box box, int depth) {
    bool whole = true;
    for (int i = 0; i < x->shape.rank; i++)
        whole &= takes_all(&box, i, x->shape.dims[i]);
    if (whole)
        return x;
    for (int i = 0; i < x->shape.rank; i++)
        check_within(b, x, &box, i);
    static Value *(*const through[PRIMITIVE_COUNT])(Builder *, const Node *, Box, int) = {
        [P_SLICE] = slice_of_slice,
        [P_BROADCAST] = slice_of_broadcast,
        [P_RESHAPE] = slice_of_reshape,
        [P_CONCAT] = slice_of_concat,
    };
    if (depth < MAX_SLICE_DEPTH && through[x->node->primitive]) {
        Value *simpler = through[x->node->primitive](b, x->node, box, depth + 1);
        if (simpler)
            return simpler;
    }
    return emit_value(b, (Node){P_SLICE, INPUTS(x), .slice = {box.starts, box.steps}}, x->dtype,
                      (Shape){x->shape.rank, box.lengths});
}

Value *ir_slice_all(Builder *b, Value *x, const Dim *starts, Shape shape, const Dim *steps) {
    check_shape(b, shape);
    Box box = {0};
    for (int i = 0; i < shape.rank; i++)
        set_axis(&box, i, starts[i], shape.dims[i], steps[i]);
    return slice(b, x, box, 0);
}

Value *ir_slice(Builder *b, Value *x, int axis, Dim start, Dim length, Dim step) {
    check_axis(b, x, axis);
    Box box = whole_box(x->shape);
    set_axis(&box, axis, start, length, step);
    return ir_slice_all(b, x, box.starts, (Shape){x->shape.rank, box.lengths}, box.steps);
}
