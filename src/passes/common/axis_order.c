#include "passes/common/axis_order.h"

#include <string.h>

static AxisOrder inverse_order(AxisOrder order) {
    AxisOrder inverse = {order.rank};
    for (int i = 0; i < order.rank; i++)
        inverse.axes[order.axes[i]] = i;
    return inverse;
}

int place_of(AxisOrder order, int axis) {
    return inverse_order(order).axes[axis];
}

bool stored_order(Value *x, AxisOrder *out) {
    const Node *transpose = made_by(before_broadcast(x), P_TRANSPOSE);
    if (!transpose)
        return false;
    AxisOrder order = {x->shape.rank};
    memcpy(order.axes, transpose->order, (size_t)order.rank * sizeof(int));
    *out = inverse_order(order);
    return true;
}

Value *into_order(Builder *b, Value *x, AxisOrder order) {
    return ir_transpose(b, x, order.axes);
}

Value *out_of_order(Builder *b, Value *x, AxisOrder order) {
    return ir_transpose(b, x, inverse_order(order).axes);
}

/* A reshape as runs of axes that can be permuted. Every axis is in one. */
typedef struct {
    int count;
    AxisGroup items[MAX_RANK];
} Runs;

/* An axis of length 1 goes with the run before it. */
static bool find_runs(Shape from, Shape to, Runs *runs) {
    runs->count = reshape_groups(from, to, runs->items);
    for (int i = 0; i < runs->count; i++) {
        AxisGroup *run = &runs->items[i];
        if (!run->proved)
            return false;
        if (i == 0)
            run->from = run->to = 0;
        run->from_end = i + 1 < runs->count ? run[1].from : from.rank;
        run->to_end = i + 1 < runs->count ? run[1].to : to.rank;
    }
    return runs->count > 0;
}

/* The places in `order` that a run's axes take, leaving out those of length 1. */
typedef struct {
    int first, last, count;
    bool ascending;
} Span;

static Span span_of(Shape shape, AxisOrder order, int begin, int end) {
    Span span = {.ascending = true};
    for (int i = 0, place = 0; i < order.rank; i++) {
        int axis = order.axes[i];
        if (dim_is(shape.dims[axis], 1))
            continue;
        if (axis >= begin && axis < end) {
            span.first = span.count++ ? span.first : place;
            span.last = place;
            for (int later = i + 1; later < order.rank; later++)
                span.ascending &= order.axes[later] < begin || order.axes[later] > axis ||
                                  dim_is(shape.dims[order.axes[later]], 1);
        }
        place++;
    }
    return span;
}

static bool is_unbroken(Span span) {
    return span.count == 0 || span.last - span.first + 1 == span.count;
}

/* Reshapes `x` with the runs sorted by `keys`. Gives the result in `*out_order`. */
static Value *reshape_sorted(Builder *b, Value *x, Shape shape, const Runs *runs, const int *keys,
                             AxisOrder *out_order) {
    AxisOrder source = {0}, result = {0};
    Dim dims[MAX_RANK];
    for (int key = 0; key < MAX_RANK; key++)
        for (int i = 0; i < runs->count; i++) {
            if (keys[i] != key)
                continue;
            for (int axis = runs->items[i].from; axis < runs->items[i].from_end; axis++)
                source.axes[source.rank++] = axis;
            for (int axis = runs->items[i].to; axis < runs->items[i].to_end; axis++) {
                dims[result.rank] = shape.dims[axis];
                result.axes[result.rank++] = axis;
            }
        }
    *out_order = result;
    return ir_reshape(b, into_order(b, x, source), (Shape){shape.rank, dims});
}

Value *reshape_in_stored_order(Builder *b, Value *x, Shape shape) {
    AxisOrder order;
    Runs runs;
    if (!stored_order(x, &order) || !find_runs(x->shape, shape, &runs))
        return NULL;
    int keys[MAX_RANK];
    for (int i = 0; i < runs.count; i++) {
        Span span =
            span_of(before_broadcast(x)->shape, order, runs.items[i].from, runs.items[i].from_end);
        if (!is_unbroken(span))
            return NULL;
        keys[i] = span.count || i == 0 ? span.first : keys[i - 1];
    }
    Value *stored = reshape_sorted(b, x, shape, &runs, keys, &order);
    return out_of_order(b, stored, order);
}

Value *transpose_before_reshape(Builder *b, const Node *reshape, AxisOrder order) {
    Shape shape = reshape->outputs->shape;
    Runs runs;
    if (!find_runs(reshape->inputs[0]->shape, shape, &runs))
        return NULL;
    int keys[MAX_RANK];
    for (int i = 0; i < runs.count; i++) {
        Span span = span_of(shape, order, runs.items[i].to, runs.items[i].to_end);
        if (!is_unbroken(span) || !span.ascending)
            return NULL;
        keys[i] = span.first;
    }
    Dim dims[MAX_RANK];
    for (int i = 0; i < shape.rank; i++)
        dims[i] = shape.dims[order.axes[i]];
    Value *moved = reshape_sorted(b, reshape->inputs[0], shape, &runs, keys, &order);
    return ir_reshape(b, moved, (Shape){shape.rank, dims});
}

/* The next size that is not 1, or 1 at the end. */
static Dim next_size(Shape shape, int *axis) {
    while (*axis < shape.rank && dim_is(shape.dims[*axis], 1))
        ++*axis;
    return *axis < shape.rank ? shape.dims[(*axis)++] : dim_of(1);
}

bool common_refinement(Shape a, Shape b, Dim room[MAX_RANK], Shape *out) {
    int rank = 0, i = 0, j = 0;
    Dim x = next_size(a, &i), y = next_size(b, &j);
    while (!dim_is(x, 1) && !dim_is(y, 1) && rank < MAX_RANK) {
        Dim rest;
        bool y_is_finer = dim_divide_exactly(x, y, &rest);
        if ((!y_is_finer && !dim_divide_exactly(y, x, &rest)) || dim_lowest(rest) < 0)
            return false;
        room[rank++] = y_is_finer ? y : x;
        x = y_is_finer && !dim_is(rest, 1) ? rest : next_size(a, &i);
        y = y_is_finer ? next_size(b, &j) : rest;
    }
    *out = (Shape){rank, room};
    return dim_is(x, 1) && dim_is(y, 1);
}
