#include "passes/padding/tokens.h"

Tokens tokens_at(Shape mask, int sequence_axis, int position_axis) {
    const int axes[] = {[SEQUENCE] = sequence_axis, [POSITION] = position_axis};
    Tokens tokens;
    for (int i = 0; i < COORDINATES; i++)
        tokens.of[i] =
            (Coordinate){dim_is(mask.dims[i], 1) ? NO_AXIS : axes[i], dim_of(1), mask.dims[i]};
    return tokens;
}

bool tokens_same(Tokens a, Tokens b) {
    for (int i = 0; i < COORDINATES; i++)
        if (a.of[i].axis != b.of[i].axis || !dim_same(a.of[i].step, b.of[i].step))
            return false;
    return true;
}

Dim coordinate_stride(Coordinate coordinate, Shape shape) {
    return dim_mul(coordinate.step, elements_after(shape, coordinate.axis));
}

Shape token_shape(Arena *arena, Shape shape, Tokens tokens) {
    Dim *dims = COPY(arena, Dim, shape.dims, shape.rank);
    for (const Coordinate *c = tokens.of; c < tokens.of + COORDINATES; c++)
        if (c->axis != NO_AXIS)
            dim_divide_exactly(dims[c->axis], c->size, &dims[c->axis]);
    return (Shape){shape.rank, dims};
}

/* A reshape leaves every stride as it is. */
static bool follow_reshape(Coordinate *c, Shape from, Shape to) {
    if (!dim_same(shape_elements(from), shape_elements(to)))
        return false;
    Dim stride = coordinate_stride(*c, from), outer;
    for (c->axis = 0; c->axis < to.rank; c->axis++)
        if (dim_divide_exactly(stride, elements_after(to, c->axis), &c->step) &&
            dim_divide_exactly(to.dims[c->axis], dim_mul(c->size, c->step), &outer))
            return true;
    return false;
}

static void follow_transpose(Coordinate *c, const int *order, bool forwards) {
    int axis = 0;
    while (forwards && order[axis] != c->axis)
        axis++;
    c->axis = forwards ? axis : order[c->axis];
}

bool slice_keeps_axis(const Node *slice, int axis) {
    return dim_same(slice->inputs[0]->shape.dims[axis], slice->outputs->shape.dims[axis]) &&
           dim_is(slice->slice.starts[axis], 0) && dim_is(slice->slice.steps[axis], 1);
}

static bool follow(const Node *view, Coordinate *c, bool forwards) {
    Shape in = view->inputs[0]->shape, out = view->outputs->shape;
    switch (view->primitive) {
    case P_RESHAPE: return forwards ? follow_reshape(c, in, out) : follow_reshape(c, out, in);
    case P_TRANSPOSE: follow_transpose(c, view->order, forwards); return true;
    case P_SLICE: return slice_keeps_axis(view, c->axis);
    default: return dim_same(in.dims[c->axis], out.dims[c->axis]);
    }
}

static bool follow_both(const Node *view, Tokens *tokens, bool forwards) {
    Tokens moved = *tokens;
    for (Coordinate *c = moved.of; c < moved.of + COORDINATES; c++)
        if (c->axis != NO_AXIS && !follow(view, c, forwards))
            return false;
    *tokens = moved;
    return true;
}

bool tokens_after_view(const Node *view, Tokens *tokens) {
    return follow_both(view, tokens, true);
}

bool tokens_before_view(const Node *view, Tokens *tokens) {
    return follow_both(view, tokens, false);
}
