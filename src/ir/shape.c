/* Shapes, and how a reshape relates two of them. */
#include "ir/graph.h"

Dim shape_elements(Shape shape) {
    Dim count = dim_of(1);
    for (int i = 0; i < shape.rank; i++)
        count = dim_mul(count, shape.dims[i]);
    return count;
}

bool shape_is_static(Shape shape) {
    for (int i = 0; i < shape.rank; i++)
        if (!dim_is_static(shape.dims[i]))
            return false;
    return true;
}

bool shape_same(Shape a, Shape b) {
    if (a.rank != b.rank)
        return false;
    for (int i = 0; i < a.rank; i++)
        if (!dim_same(a.dims[i], b.dims[i]))
            return false;
    return true;
}

const Dim *shape_strides(Arena *arena, Shape shape) {
    Dim *strides = NEW(arena, Dim, shape.rank);
    for (int i = shape.rank - 1; i >= 0; i--)
        strides[i] = i == shape.rank - 1 ? dim_of(1) : dim_mul(strides[i + 1], shape.dims[i + 1]);
    return strides;
}

const char *shape_text(Arena *arena, Shape shape) {
    Text out = {arena};
    text_printf(&out, "[");
    for (int i = 0; i < shape.rank; i++)
        text_printf(&out, "%s%s", i ? ", " : "", dim_text(arena, shape.dims[i]));
    text_printf(&out, "]");
    return text_string(&out);
}

static int skip_units(Shape shape, int axis) {
    while (axis < shape.rank && dim_is(shape.dims[axis], 1))
        axis++;
    return axis;
}

int shape_outer_axis(Shape shape) {
    return skip_units(shape, 0);
}

bool shape_same_but_units(Shape a, Shape b) {
    int i = skip_units(a, 0), j = skip_units(b, 0);
    while (i < a.rank && j < b.rank && dim_same(a.dims[i], b.dims[j]))
        i = skip_units(a, i + 1), j = skip_units(b, j + 1);
    return i == a.rank && j == b.rank;
}

int reshape_groups(Shape from, Shape to, AxisGroup groups[MAX_RANK]) {
    int count = 0;
    for (int i = skip_units(from, 0), j = skip_units(to, 0); i < from.rank || j < to.rank;
         i = skip_units(from, i), j = skip_units(to, j)) {
        AxisGroup *group = &groups[count++];
        *group = (AxisGroup){.from = i, .to = j};
        Dim have = dim_of(1), want = dim_of(1), ratio;
        while (!group->proved && (i < from.rank || j < to.rank)) {
            if (i == from.rank || (j < to.rank && dim_divide_exactly(have, want, &ratio)))
                want = dim_mul(want, to.dims[j++]);
            else
                have = dim_mul(have, from.dims[i++]);
            group->proved = dim_same(have, want);
        }
        group->from_end = i;
        group->to_end = j;
    }
    return count;
}
