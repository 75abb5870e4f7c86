/* Moves transposes later, until they cancel.
 *
 * Convolutions and pools keep channels last, and the importer wraps each in two transposes. Here
 * whatever lies between them is made to work on the data as it is stored. */
#include "ir/state.h"
#include "ir/strided.h"
#include "passes/common/axis_order.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <string.h>

enum { LOOKAHEAD_NODES = 48, SHORTEST_POOLED_LINE = 6, SHORTEST_LINE_OF_VOLUME = 24 };

static bool same_order(Shape shape, AxisOrder a, AxisOrder b) {
    for (int i = 0, j = 0;; i++, j++) {
        while (i < shape.rank && dim_is(shape.dims[a.axes[i]], 1))
            i++;
        while (j < shape.rank && dim_is(shape.dims[b.axes[j]], 1))
            j++;
        if (i == shape.rank || a.axes[i] != b.axes[j])
            return i == shape.rank;
    }
}

static AxisOrder order_of_transpose(const Node *transpose) {
    AxisOrder order = {transpose->outputs->shape.rank};
    memcpy(order.axes, transpose->order, (size_t)order.rank * sizeof(int));
    return order;
}

/* Whether something a little further on transposes the old `value` into `order`. */
static bool is_wanted_in(const Rewriter *r, const Value *value, AxisOrder order, int *budget) {
    Users users = users_of(r, value);
    for (int i = 0; i < users.count && --*budget > 0; i++) {
        const Node *user = users.items[i];
        Primitive p = user ? user->primitive : P_INPUT;
        if (p == P_TRANSPOSE && same_order(value->shape, order, order_of_transpose(user)))
            return true;
        if ((is_elementwise(p) || p == P_CONCAT || p == P_SLICE) &&
            is_wanted_in(r, user->outputs, order, budget))
            return true;
    }
    return false;
}

/* Whether reading `x` in this order costs nothing. */
static bool suits(Value *x, AxisOrder order) {
    AxisOrder own = {order.rank};
    if (!stored_order(x, &own))
        for (int i = 0; i < own.rank; i++)
            own.axes[i] = i;
    x = before_broadcast(x);
    return x->constant || same_order(x->shape, own, order);
}

static bool is_transposed(Value *x, AxisOrder *out_order) {
    return !x->constant && made_by(x, P_TRANSPOSE) && stored_order(x, out_order);
}

/* Open sizes that might be 1 are broadcast too, although they seldom are. */
static Value *before_open_broadcast(Value *x) {
    Value *source = before_broadcast(x);
    for (int i = 0; i < source->shape.rank; i++)
        if (dim_is(source->shape.dims[i], 1) && !dim_is(x->shape.dims[i], 1))
            return x;
    return source;
}

/* The order of a transposed operand, if the others suit it or the users want it. */
static bool choose_order(const Rewriter *r, const Node *node, Value *const *operands,
                         AxisOrder *out) {
    int lead = 0;
    while (lead < node->input_count && !is_transposed(before_open_broadcast(operands[lead]), out))
        lead++;
    if (lead == node->input_count)
        return false;
    bool unanimous = true;
    for (int i = 0; i < node->input_count; i++)
        unanimous &= suits(operands[i], *out);
    int budget = LOOKAHEAD_NODES;
    return unanimous || (operands[0]->shape.rank == node->outputs->shape.rank &&
                         shape_same(operands[0]->shape, node->inputs[0]->shape) &&
                         is_wanted_in(r, node->outputs, *out, &budget));
}

/* Whether a transpose comes a little after the old `value`, with only light work between. */
static bool leads_to_transpose(const Rewriter *r, const Value *value, int *budget) {
    Users users = users_of(r, value);
    for (int i = 0; i < users.count && --*budget > 0; i++) {
        const Node *user = users.items[i];
        Primitive p = user ? user->primitive : P_INPUT;
        if (p == P_TRANSPOSE ||
            ((is_elementwise(p) || p == P_RESHAPE) && leads_to_transpose(r, user->outputs, budget)))
            return true;
    }
    return false;
}

/* If the old value now merges the axes of a transposed one, and may soon be transposed back, that
 * one. Group normalisation works on such values. */
static Value *unmerged(const Rewriter *r, const Value *old) {
    Value *x = rewritten(r, old);
    AxisOrder order;
    int budget = LOOKAHEAD_NODES;
    if (!made_by(x, P_RESHAPE) || !is_transposed(x->node->inputs[0], &order) ||
        (made_by(old, P_RESHAPE) && !leads_to_transpose(r, old, &budget)))
        return NULL;
    Value *fine = x->node->inputs[0];
    AxisGroup groups[MAX_RANK];
    for (int i = 0, count = reshape_groups(fine->shape, x->shape, groups); i < count; i++)
        if (!groups[i].proved || groups[i].to_end != groups[i].to + 1)
            return NULL;
    return fine;
}

static Value *reshape(Builder *b, Value *x, Shape shape) {
    if (made_by(x, P_RESHAPE) && stored_order(x->node->inputs[0], &(AxisOrder){0}))
        x = x->node->inputs[0];
    Value *result = reshape_in_stored_order(b, x, shape);
    Dim room[MAX_RANK];
    Shape fine;
    bool hidden = !result || made_by(result, P_RESHAPE);
    if (hidden && common_refinement(x->shape, shape, room, &fine))
        result = reshape_in_stored_order(b, x, fine);
    return ir_reshape(b, result ? result : x, shape);
}

/* A pixel shuffle needs one copy in any case, so that copy writes the axis order that its users
 * want. */
static Value *transpose(Builder *b, Value *x, AxisOrder order) {
    bool shuffled = made_by(x, P_RESHAPE) && stored_order(x->node->inputs[0], &(AxisOrder){0});
    Value *joined = shuffled ? transpose_before_reshape(b, x->node, order) : NULL;
    return joined ? joined : into_order(b, x, order);
}

static void put_in_order(Builder *b, Value **values, int count, AxisOrder order) {
    for (int i = 0; i < count; i++)
        values[i] = transpose(b, values[i], order);
}

/* What is left of a transpose that moved only axes of length 1 is a reshape. It sinks too. */
static Value *sink_unit_reshape(Rewriter *r, const Node *node) {
    Value **operands = operands_of(r, node);
    const Value *source = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Value *x = operands[i];
        if (x->constant || made_by(x, P_BROADCAST))
            continue;
        if (!made_by(x, P_RESHAPE) || !shape_same_but_units(x->node->inputs[0]->shape, x->shape))
            return NULL;
        source = source ? source : x->node->inputs[0];
    }
    if (!source)
        return NULL;
    for (int i = 0; i < node->input_count; i++)
        operands[i] = ir_reshape(r->b, operands[i], source->shape);
    return ir_reshape(r->b, ir_rebuild(r->b, node, operands, NULL).items[0], node->outputs->shape);
}

static Value *sink_elementwise(Rewriter *r, const Node *node) {
    Value **operands = operands_of(r, node), *fine = NULL;
    for (int i = 0; i < node->input_count && !fine; i++)
        fine = unmerged(r, node->inputs[i]);
    for (int i = 0; i < node->input_count && fine; i++) {
        operands[i] = reshape(r->b, operands[i], fine->shape);
        if (made_by(operands[i], P_RESHAPE) && !operands[i]->constant)
            return NULL;
    }
    AxisOrder order;
    if (!choose_order(r, node, operands, &order))
        return sink_unit_reshape(r, node);
    put_in_order(r->b, operands, node->input_count, order);
    Value *result = out_of_order(r->b, ir_rebuild(r->b, node, operands, NULL).items[0], order);
    return ir_reshape(r->b, result, node->outputs->shape);
}

/* Such a value grows in place as long as it keeps its order. */
static bool is_carried(const Module *module, const Value *value) {
    return made_by(value, P_INPUT) && value->node->graph != module->graph;
}

static Value *sink_concat(Rewriter *r, const Node *node) {
    Value **parts = operands_of(r, node);
    const Module *module = r->b->module;
    AxisOrder order;
    if (state_can_grow(module, module->graph, node->inputs[0], node->axis) ||
        is_carried(module, node->inputs[0]) || !choose_order(r, node, parts, &order))
        return NULL;
    put_in_order(r->b, parts, node->input_count, order);
    return out_of_order(
        r->b, ir_concat(r->b, parts, node->input_count, place_of(order, node->axis)), order);
}

static Value *sink_reduce(Rewriter *r, const Node *node) {
    Value *x = rewritten(r, node->inputs[0]), *fine = unmerged(r, node->inputs[0]);
    uint32_t axes = node->reduce.axes, stored_axes = 0;
    if (fine) {
        AxisGroup groups[MAX_RANK];
        axes = 0;
        for (int i = 0, count = reshape_groups(fine->shape, x->shape, groups); i < count; i++)
            if (node->reduce.axes >> groups[i].to & 1)
                axes |= (1u << groups[i].from_end) - (1u << groups[i].from);
        x = fine;
    }
    AxisOrder order;
    if (!is_transposed(x, &order))
        return NULL;
    for (int i = 0; i < order.rank; i++)
        stored_axes |= (axes >> order.axes[i] & 1) << i;
    Value *result = ir_reduce(r->b, node->reduce.op, into_order(r->b, x, order), stored_axes);
    return ir_reshape(r->b, out_of_order(r->b, result, order), node->outputs->shape);
}

static Value *sink_slice(Rewriter *r, const Node *node) {
    Value *x = rewritten(r, node->inputs[0]);
    AxisOrder order;
    if (!is_transposed(x, &order))
        return NULL;
    Dim starts[MAX_RANK], lengths[MAX_RANK], steps[MAX_RANK];
    for (int i = 0; i < order.rank; i++) {
        starts[i] = node->slice.starts[order.axes[i]];
        lengths[i] = node->outputs->shape.dims[order.axes[i]];
        steps[i] = node->slice.steps[order.axes[i]];
    }
    Value *result =
        ir_slice_all(r->b, into_order(r->b, x, order), starts, (Shape){order.rank, lengths}, steps);
    return out_of_order(r->b, result, order);
}

/* Whether windows of whole rows would become windows of single elements. */
static bool picks_many_rows(const Node *gather, AxisOrder order) {
    return gather->inputs[1]->shape.rank > 1 && order.axes[order.rank - 1] == gather->axis &&
           gathers_many_rows(gather);
}

static Value *sink_gather(Rewriter *r, const Node *node) {
    Value *data = rewritten(r, node->inputs[0]), *indices = rewritten(r, node->inputs[1]);
    AxisOrder order, result_order = {0};
    if (!is_transposed(data, &order) || picks_many_rows(node, order))
        return NULL;
    for (int i = 0; i < order.rank; i++) {
        int axis = order.axes[i];
        if (axis != node->axis)
            result_order.axes[result_order.rank++] =
                axis < node->axis ? axis : axis + indices->shape.rank - 1;
        for (int j = 0; axis == node->axis && j < indices->shape.rank; j++)
            result_order.axes[result_order.rank++] = axis + j;
    }
    Value *result =
        ir_gather(r->b, into_order(r->b, data, order), indices, place_of(order, node->axis));
    return out_of_order(r->b, result, result_order);
}

/* A pool treats each channel alone, so channels that are stored as planes can stay so, each as an
 * image of its own. That pays unless their lines are too short to fill vectors. */
static Value *sink_pool(Rewriter *r, const Node *node) {
    Builder *b = r->b;
    Value *x = rewritten(r, node->inputs[0]);
    const int last = x->shape.rank - 1;
    AxisOrder order, planes = {last + 1, {0, last}};
    for (int i = 1; i < last; i++)
        planes.axes[i + 1] = i;
    const int64_t line = dim_estimate(from_end(x->shape, 2));
    const int shortest =
        node->pool.window->rank > 2 ? SHORTEST_LINE_OF_VOLUME : SHORTEST_POOLED_LINE;
    if (x->dtype != INGOT_FLOAT || !is_transposed(x, &order) ||
        !same_order(x->shape, order, planes) ||
        line < smaller(dim_estimate(x->shape.dims[last]), shortest))
        return NULL;
    Shape result = node->outputs->shape;
    Dim images[MAX_RANK] = {dim_mul(result.dims[0], result.dims[last])}, stored[MAX_RANK];
    for (int i = 1; i <= last; i++)
        images[i] = i < last ? x->shape.dims[i] : dim_of(1);
    for (int i = 0; i <= last; i++)
        stored[i] = result.dims[planes.axes[i]];
    x = ir_reshape(b, into_order(b, x, planes), (Shape){last + 1, images});
    Value *y = ir_pool(b, x, node->pool.kind, node->pool.window, result.dims + 1);
    return out_of_order(b, ir_reshape(b, y, (Shape){last + 1, stored}), planes);
}

static Value *sink(Rewriter *r, const Node *node) {
    if (node->outputs->constant)
        return NULL;
    switch (node->primitive) {
    case P_RESHAPE: return reshape(r->b, rewritten(r, node->inputs[0]), node->outputs->shape);
    case P_TRANSPOSE:
        return transpose(r->b, rewritten(r, node->inputs[0]), order_of_transpose(node));
    case P_SLICE: return sink_slice(r, node);
    case P_CONCAT: return sink_concat(r, node);
    case P_GATHER: return sink_gather(r, node);
    case P_REDUCE: return sink_reduce(r, node);
    case P_POOL: return sink_pool(r, node);
    default: return is_elementwise(node->primitive) ? sink_elementwise(r, node) : NULL;
    }
}

void sink_transposes(Module *module) {
    rewrite_module(module, sink, NULL);
}
