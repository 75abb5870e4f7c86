#include "ir/strided.h"

#include <assert.h>

Strided strided_dense(Arena *arena, Shape shape) {
    return (Strided){dim_of(0), shape, shape_strides(arena, shape)};
}

bool joint_stride(Strided layout, int first, int end, Dim *out_stride) {
    const Dim *dims = layout.shape.dims;
    *out_stride = dim_of(1);
    for (int axis = end - 1, inner = -1; axis >= first; axis--) {
        if (dim_is(dims[axis], 1))
            continue;
        if (inner < 0)
            *out_stride = layout.strides[axis];
        else if (!dim_same(layout.strides[axis], dim_mul(layout.strides[inner], dims[inner])))
            return false;
        inner = axis;
    }
    return true;
}

static bool reshape_strides(Strided input, Shape shape, Dim *strides) {
    AxisGroup groups[MAX_RANK];
    int next = reshape_groups(input.shape, shape, groups) - 1;
    Dim stride = dim_of(1);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        while (next >= 0 && groups[next].to == groups[next].to_end)
            next--;
        if (next >= 0 && groups[next].to_end == axis + 1) {
            if (!joint_stride(input, groups[next].from, groups[next].from_end, &stride))
                return false;
            next--;
        }
        strides[axis] = stride;
        if (axis > 0)
            stride = dim_mul(stride, shape.dims[axis]);
    }
    return true;
}

bool strided_view(Arena *arena, const Node *view, Strided input, Strided *out) {
    Shape shape = view->outputs[0].shape;
    Dim *strides = NEW(arena, Dim, shape.rank);
    Dim offset = input.offset;
    switch (view->primitive) {
    case P_RESHAPE:
        if (strided_meets(input, LAYOUT_DENSE)) {
            *out = (Strided){offset, shape, shape_strides(arena, shape)};
            return true;
        }
        if (!reshape_strides(input, shape, strides))
            return false;
        break;
    case P_TRANSPOSE:
        for (int i = 0; i < shape.rank; i++)
            strides[i] = input.strides[view->order[i]];
        break;
    case P_BROADCAST:
        for (int i = 0; i < shape.rank; i++) {
            Dim size = input.shape.dims[i];
            Dim repeats = dim_same(size, shape.dims[i]) ? dim_of(0) : dim_equal(size, dim_of(1));
            strides[i] = dim_select(repeats, dim_of(0), input.strides[i]);
        }
        break;
    default:
        assert(view->primitive == P_SLICE);
        for (int i = 0; i < shape.rank; i++) {
            offset = dim_add(offset, dim_mul(view->slice.starts[i], input.strides[i]));
            strides[i] = dim_mul(view->slice.steps[i], input.strides[i]);
        }
    }
    *out = (Strided){offset, shape, strides};
    return true;
}

bool strided_meets(Strided layout, LayoutNeed need) {
    int rank = layout.shape.rank;
    if (need == LAYOUT_ANY || rank == 0 || shape_is_empty(layout.shape))
        return true;
    Dim stride;
    return joint_stride(layout, need == LAYOUT_DENSE ? 0 : rank - 1, rank, &stride) &&
           dim_is(stride, 1);
}

bool gathers_many_rows(const Node *gather) {
    enum { MIN_GATHERED_ROW = 8 };
    Shape data = gather->inputs[0]->shape;
    return gather->axis < data.rank - 1 &&
           dim_estimate(data.dims[data.rank - 1]) >= MIN_GATHERED_ROW &&
           dim_estimate(shape_elements(gather->outputs->shape)) >=
               dim_estimate(shape_elements(data));
}
