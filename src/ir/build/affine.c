/* Integer tensors that are linear in their own positions. Exporters index with these where they
 * mean a view, as in mask[arange(batch)[:, None], arange(length)]. */
#include "ir/build/emit.h"

enum { MAX_DEPTH = 8 };

static bool is_uniform(const AffineForm *form, int rank) {
    for (int axis = 0; axis < rank; axis++)
        if (!dim_is(form->slopes[axis], 0))
            return false;
    return true;
}

static bool find_form(const Value *value, AffineForm *out, int depth);

static bool form_of_view(const Node *view, AffineForm *out, int depth) {
    Shape from = view->inputs[0]->shape, to = view->outputs->shape;
    AffineForm source;
    if (!find_form(view->inputs[0], &source, depth))
        return false;
    out->first = source.first;
    if (view->primitive == P_BROADCAST) {
        for (int axis = 0; axis < to.rank; axis++)
            if (!dim_is(from.dims[axis], 1) && !dim_same(from.dims[axis], to.dims[axis]))
                return false;
        *out = source;
        return true;
    }
    if (!shape_same_but_units(from, to))
        return false;
    for (int axis = 0, next = 0; axis < to.rank; axis++) {
        while (next < from.rank && dim_is(from.dims[next], 1))
            next++;
        if (!dim_is(to.dims[axis], 1))
            out->slopes[axis] = source.slopes[next++];
    }
    return true;
}

static bool form_of_scalar(const Node *node, AffineForm *out, int depth) {
    int rank = node->outputs->shape.rank;
    AffineForm x, y;
    if ((node->op != S_ADD && node->op != S_MUL) || !find_form(node->inputs[0], &x, depth) ||
        !find_form(node->inputs[1], &y, depth))
        return false;
    bool adds = node->op == S_ADD;
    if (!adds && !is_uniform(&x, rank) && !is_uniform(&y, rank))
        return false;
    out->first = adds ? dim_add(x.first, y.first) : dim_mul(x.first, y.first);
    int64_t magnitude = dim_magnitude(out->first);
    for (int axis = 0; axis < rank; axis++) {
        Dim p = x.slopes[axis], q = y.slopes[axis];
        out->slopes[axis] =
            adds ? dim_add(p, q) : dim_add(dim_mul(p, y.first), dim_mul(q, x.first));
        magnitude = larger(magnitude, dim_magnitude(out->slopes[axis]));
    }
    return magnitude < INT32_MAX;
}

static bool find_form(const Value *value, AffineForm *out, int depth) {
    *out = (AffineForm){0};
    if (value->dtype != INGOT_INT64 || depth++ == MAX_DEPTH)
        return false;
    const Node *node = value->node;
    double number;
    if (ir_uniform_number(value, &number)) {
        out->first = dim_of((int64_t)number);
        return true;
    }
    switch (node->primitive) {
    case P_SIZES: out->first = node->sizes[0]; return dim_is(shape_elements(value->shape), 1);
    case P_IOTA: out->slopes[0] = dim_of(1); return true;
    case P_RESHAPE:
    case P_BROADCAST: return form_of_view(node, out, depth);
    case P_SCALAR: return form_of_scalar(node, out, depth);
    default: return false;
    }
}

bool affine_form(const Value *value, AffineForm *out) {
    if (!find_form(value, out, 0))
        return false;
    Dim last = out->first;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        if (dim_lowest(out->slopes[axis]) < 0)
            return false;
        last =
            dim_add(last, dim_mul(out->slopes[axis], dim_sub(value->shape.dims[axis], dim_of(1))));
    }
    out->last = last;
    return dim_lowest(out->first) >= 0;
}
