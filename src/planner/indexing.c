#include "planner/indexing.h"

Affine affine_constant(Arena *arena, const Nest *nest, Dim offset) {
    return (Affine){offset, NEW(arena, Dim, nest->axis_count)};
}

static void add_multiple(const Nest *nest, Affine *sum, Affine term, Dim factor) {
    sum->offset = dim_add(sum->offset, dim_mul(term.offset, factor));
    for (int axis = 0; axis < nest->axis_count; axis++)
        sum->strides[axis] = dim_add(sum->strides[axis], dim_mul(term.strides[axis], factor));
}

Affine index_address(Arena *arena, const Nest *nest, Index index, Strided layout) {
    Affine address = affine_constant(arena, nest, layout.offset);
    for (int axis = 0; axis < layout.shape.rank; axis++)
        if (!dim_is(layout.shape.dims[axis], 1))
            add_multiple(nest, &address, index[axis], layout.strides[axis]);
    return address;
}

/* Whether 0 <= position < size throughout the loops. */
static bool stays_within(const Nest *nest, Affine position, Dim size) {
    Dim low = position.offset;
    Dim high = position.offset;
    for (int axis = 0; axis < nest->axis_count; axis++) {
        Dim stride = position.strides[axis];
        Dim reach = dim_mul(stride, dim_sub(nest->axes[axis].extent, dim_of(1)));
        if (dim_lowest(stride) >= 0)
            high = dim_add(high, reach);
        else if (dim_highest(stride) <= 0)
            low = dim_add(low, reach);
        else
            return false;
    }
    return dim_at_most(dim_of(0), low) && dim_at_most(dim_add(high, dim_of(1)), size);
}

/* The outermost axis of `layout` that a step of `stride` elements moves along. */
static int axis_moved_by(Strided layout, Dim stride, Dim *out_step) {
    for (int axis = 0; axis < layout.shape.rank; axis++)
        if (!dim_is(layout.shape.dims[axis], 1) &&
            dim_divide_exactly(stride, layout.strides[axis], out_step))
            return axis;
    return -1;
}

static void distribute_offset(Strided layout, Dim offset, Affine *index) {
    for (int axis = 0; axis < layout.shape.rank; axis++) {
        index[axis].offset = dim_div(offset, layout.strides[axis]);
        offset = dim_sub(offset, dim_mul(index[axis].offset, layout.strides[axis]));
    }
}

/* A loop axis that runs through all of `size` several times has to be split there. */
static AxisSplit find_split(const Nest *nest, Affine position, Dim size) {
    for (int axis = 0; axis < nest->axis_count; axis++) {
        Dim inner;
        Dim outer;
        if (dim_lowest(position.strides[axis]) >= 0 && !dim_is(position.strides[axis], 0) &&
            dim_divide_exactly(size, position.strides[axis], &inner) && !dim_is(inner, 1) &&
            dim_divide_exactly(nest->axes[axis].extent, inner, &outer) && !dim_is(outer, 1))
            return (AxisSplit){axis, inner};
    }
    return (AxisSplit){.axis = -1};
}

/* Finds the index of element `flat` of a dense tensor. Any decomposition whose inner positions
 * stay within their axes is the right one, so guessing and then proving that is enough. */
static bool unflatten(const Nest *nest, Affine flat, Strided dense, Affine *index,
                      AxisSplit *out_split) {
    for (int axis = 0; axis < nest->axis_count; axis++) {
        if (dim_is(flat.strides[axis], 0))
            continue;
        Dim step;
        int moved = axis_moved_by(dense, flat.strides[axis], &step);
        if (moved < 0)
            return false;
        index[moved].strides[axis] = step;
    }
    distribute_offset(dense, flat.offset, index);
    for (int axis = dense.shape.rank - 1; axis > 0; axis--) {
        if (!stays_within(nest, index[axis], dense.shape.dims[axis])) {
            *out_split = find_split(nest, index[axis], dense.shape.dims[axis]);
            return false;
        }
    }
    return true;
}

/* The axes [first, end) of a shape. */
typedef struct {
    const Dim *dims;
    int first, end;
} AxisRange;

static void skip_unit_axes(AxisRange *range) {
    while (range->first < range->end && dim_is(range->dims[range->first], 1))
        range->first++;
    while (range->first < range->end && dim_is(range->dims[range->end - 1], 1))
        range->end--;
}

static Strided dense_range(Arena *arena, AxisRange range) {
    return strided_dense(arena, (Shape){range.end - range.first, range.dims + range.first});
}

static bool through_reshape(Arena *arena, const Nest *nest, const Node *node, Index index,
                            Affine *source, AxisSplit *out_split) {
    AxisRange from = {node->inputs[0]->shape.dims, 0, node->inputs[0]->shape.rank};
    AxisRange to = {node->outputs->shape.dims, 0, node->outputs->shape.rank};
    /* Axes that the reshape leaves alone keep their positions, which need no proof. */
    for (;;) {
        skip_unit_axes(&from);
        skip_unit_axes(&to);
        if (from.first == from.end || to.first == to.end)
            return true;
        if (dim_same(from.dims[from.first], to.dims[to.first]))
            source[from.first++] = index[to.first++];
        else if (dim_same(from.dims[from.end - 1], to.dims[to.end - 1]))
            source[--from.end] = index[--to.end];
        else
            break;
    }
    Affine flat = index_address(arena, nest, index + to.first, dense_range(arena, to));
    return unflatten(nest, flat, dense_range(arena, from), source + from.first, out_split);
}

Index index_through_view(Arena *arena, const Nest *nest, const Node *view, Index index,
                         AxisSplit *out_split) {
    Shape from = view->inputs[0]->shape;
    Affine *source = NEW(arena, Affine, from.rank);
    for (int axis = 0; axis < from.rank; axis++)
        source[axis] = affine_constant(arena, nest, dim_of(0));
    *out_split = (AxisSplit){.axis = -1};
    if (view->primitive == P_RESHAPE)
        return through_reshape(arena, nest, view, index, source, out_split) ? source : NULL;
    for (int axis = 0; axis < from.rank; axis++) {
        if (view->primitive == P_TRANSPOSE) {
            source[view->order[axis]] = index[axis];
        } else if (view->primitive == P_SLICE) {
            source[axis].offset = view->slice.starts[axis];
            add_multiple(nest, &source[axis], index[axis], view->slice.steps[axis]);
        } else if (dim_same(from.dims[axis], view->outputs->shape.dims[axis])) {
            source[axis] = index[axis];
        } else {
            add_multiple(nest, &source[axis], index[axis], dim_less(dim_of(1), from.dims[axis]));
        }
    }
    return source;
}
