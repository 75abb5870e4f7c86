/* Builds a nest by following a value's inputs back to memory, carrying the index along. */
#include "ir/builder.h"
#include "planner/indexing.h"
#include "planner/scheduler.h"

#include <string.h>

enum { MIN_SEGMENT = 8 };

typedef struct {
    const Value *value;
    Index index;
    Expr *expr;
} Visit;

typedef struct {
    Scheduler *scheduler;
    Arena *arena;
    Nest *nest;
    LIST(Visit) visits;
    Expr *product;
    /* Why the attempt failed: splitting a loop may help, and otherwise storing a value does. */
    AxisSplit split;
    const Value *obstacle;
} NestBuilder;

static Expr *add_expr(Arena *arena, Nest *nest, Expr expr) {
    expr.position = nest->exprs.count;
    Expr *added = COPY(arena, Expr, &expr, 1);
    PUSH(arena, nest->exprs, added);
    return added;
}

static Expr *add(NestBuilder *b, Expr expr) {
    return add_expr(b->arena, b->nest, expr);
}

static Expr *give_up(NestBuilder *b, const Value *obstacle) {
    b->obstacle = obstacle;
    return NULL;
}

static Expr load_of(Arena *arena, const Nest *nest, const View *view, Index index) {
    return (Expr){.kind = E_LOAD,
                  .dtype = view->dtype,
                  .storage = view->storage,
                  .at = index_address(arena, nest, index, view->layout)};
}

static Expr *load(NestBuilder *b, const View *view, Index index) {
    const Storage *storage = view->storage;
    if (storage->kind != STORAGE_CONSTANT || !dim_is(storage->elements, 1))
        return add(b, load_of(b->arena, b->nest, view, index));
    Expr literal = {.kind = E_LITERAL, .dtype = view->dtype};
    memcpy(&literal.bits, storage->blob.produce(storage->blob.state, b->arena), storage->blob.size);
    return add(b, literal);
}

static Expr *expression(NestBuilder *b, const Value *value, Index index);

static Expr *wrap_index(NestBuilder *b, const Node *node, Expr *index, Dim limit) {
    return add(b, (Expr){.kind = E_WRAP_INDEX,
                         .dtype = INGOT_INT64,
                         .node = node,
                         .size = limit,
                         .operand_count = 1,
                         .operands = {index}});
}

static Expr *gather(NestBuilder *b, const Node *node, Index index) {
    const Value *data = node->inputs[0];
    const View *view = find_view(b->scheduler, data);
    if (!view)
        return give_up(b, data);
    Expr *picked = expression(b, node->inputs[1], index + node->axis);
    if (!picked)
        return NULL;
    Affine *others = NEW(b->arena, Affine, data->shape.rank);
    for (int axis = 0; axis < data->shape.rank; axis++)
        others[axis] = axis < node->axis    ? index[axis]
                       : axis == node->axis ? affine_constant(b->arena, b->nest, dim_of(0))
                                            : index[axis - 1 + node->inputs[1]->shape.rank];
    Expr element = load_of(b->arena, b->nest, view, others);
    element.size = view->layout.strides[node->axis];
    element.operands[element.operand_count++] =
        wrap_index(b, node, picked, data->shape.dims[node->axis]);
    return add(b, element);
}

static Expr *elementwise(NestBuilder *b, const Node *node, Index index) {
    Expr expr = {.kind = E_PRIMITIVE, .dtype = node->outputs->dtype, .node = node};
    for (; expr.operand_count < node->input_count; expr.operand_count++) {
        expr.operands[expr.operand_count] = expression(b, node->inputs[expr.operand_count], index);
        if (!expr.operands[expr.operand_count])
            return NULL;
    }
    if (node->primitive == P_WRAP_INDEX)
        return wrap_index(b, node, expr.operands[0], node->limit);
    return add(b, expr);
}

/* Of two heavy nodes the earlier is stored, which is usually the one on a shortcut path. */
static Expr *product(NestBuilder *b, const Value *value, Index index) {
    const Node *other = b->nest->producer;
    if (other)
        return give_up(b, other->outputs->id < value->id ? other->outputs : value);
    b->nest->producer = value->node;
    Affine at = index_address(b->arena, b->nest, index, strided_dense(b->arena, value->shape));
    b->product = add(b, (Expr){.kind = E_PRODUCT, .dtype = value->dtype, .at = at});
    return b->product;
}

static Expr *compute(NestBuilder *b, const Value *value, Index index) {
    const Node *node = value->node;
    if (is_view(node->primitive)) {
        Index source = index_through_view(b->arena, b->nest, node, index, &b->split);
        return source ? expression(b, node->inputs[0], source) : give_up(b, node->inputs[0]);
    }
    origins_add(b->arena, &b->nest->sources, node->origin);
    if (is_elementwise(node->primitive))
        return elementwise(b, node, index);
    if (node->primitive == P_GATHER)
        return gather(b, node, index);
    if (node_takes_epilogue(b->scheduler->back_end, node))
        return product(b, value, index);
    if (node->primitive != P_IOTA && node->primitive != P_SIZES)
        return give_up(b, value);
    Affine at =
        node->primitive == P_IOTA ? index[0] : affine_constant(b->arena, b->nest, node->sizes[0]);
    return add(b, (Expr){.kind = E_INDEX, .dtype = value->dtype, .at = at});
}

static bool index_same(const Nest *nest, const Value *value, Index a, Index b) {
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (!affine_same(nest, a[axis], b[axis]))
            return false;
    return true;
}

static Expr *expression(NestBuilder *b, const Value *value, Index index) {
    EACH (visit, b->visits)
        if (visit->value == value && index_same(b->nest, value, visit->index, index))
            return visit->expr;
    const View *view = find_view(b->scheduler, value);
    const Node *producer = b->nest->producer;
    Expr *expr = view ? load(b, view, index) : compute(b, value, index);
    /* Where a second heavy node is met on the way to bytes, those take less room than its sums. */
    if (!expr && producer && b->split.axis < 0 && b->obstacle->dtype == INGOT_INT32 &&
        is_product(b->obstacle->node->primitive) && dtype_size(value->dtype) == 1 &&
        made_by(value, P_CAST))
        b->obstacle = value;
    PUSH(b->arena, b->visits, (Visit){value, index, expr});
    return expr;
}

/* Orders the loops as the producer's result lies, which they must cover exactly once. */
static bool follow_product(NestBuilder *b) {
    Nest *nest = b->nest;
    int order[MAX_AXES];
    uint32_t taken = 0;
    Dim covered = dim_of(1);
    for (int i = nest->axis_count - 1; i >= 0; i--) {
        int axis = nest->axis_count - 1;
        while (axis >= 0 && (taken >> axis & 1 || !dim_same(b->product->at.strides[axis], covered)))
            axis--;
        if (axis < 0)
            return false;
        order[i] = axis;
        taken |= 1U << axis;
        covered = dim_mul(covered, nest->axes[axis].extent);
    }
    nest_reorder(b->arena, nest, order, nest->axis_count);
    return dim_is(b->product->at.offset, 0) &&
           dim_same(covered, shape_elements(nest->producer->outputs->shape));
}

/* An epilogue sees a block at a time, cannot fail, and writes whole vectors along its columns. */
static bool shape_as_epilogue(NestBuilder *b) {
    Nest *nest = b->nest;
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_WRAP_INDEX)
            return false;
    if (nest->stores.items->reduces || !follow_product(b))
        return false;
    nest_simplify(b->arena, nest);
    Shape result = nest->producer->outputs->shape;
    if (!nest_cut_rows(b->arena, nest, shape_elements((Shape){result.rank - 1, result.dims})))
        return false;
    int last = nest->axis_count - 1;
    if (last < nest->row_axes)
        return true;
    /* If the columns span several axes, as after depth-to-space, all but the last become row axes.
     * Each row of the product is then several rows of the epilogue. */
    bool long_enough = last == nest->row_axes || dim_lowest(nest->axes[last].extent) >= MIN_SEGMENT;
    nest->row_axes = last;
    return long_enough && dim_is(nest->stores.items->at.strides[last], 1);
}

/* A nest with one loop per axis of `shape`. Its expressions give the position on each axis, so
 * that they follow when a loop is split. */
static Nest *frame_for(Arena *arena, Shape shape, uint32_t reduced_axes) {
    Nest *frame = NEW(arena, Nest, 1);
    frame->axis_count = shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        frame->axes[axis] = (Axis){shape.dims[axis], reduced_axes >> axis & 1};
        Affine position = affine_constant(arena, frame, dim_of(0));
        position.strides[axis] = dim_of(!dim_is(shape.dims[axis], 1));
        add_expr(arena, frame, (Expr){.kind = E_INDEX, .at = position});
    }
    return frame;
}

/* An empty nest with the frame's loops. */
static Nest *start_nest(Arena *arena, const Nest *frame, Index *out_index) {
    Affine *index = NEW(arena, Affine, frame->exprs.count);
    for (int axis = 0; axis < frame->exprs.count; axis++)
        index[axis] = frame->exprs.items[axis]->at;
    *out_index = index;
    Nest *nest = NEW(arena, Nest, 1);
    nest->axis_count = frame->axis_count;
    memcpy(nest->axes, frame->axes, sizeof nest->axes);
    return nest;
}

static Store *finish_nest(Arena *arena, Nest *nest, Expr *value, View destination, Index index) {
    Affine at = index_address(arena, nest, index, destination.layout);
    PUSH(arena, nest->stores, (Store){destination.storage, at, value});
    nest_simplify(arena, nest);
    return nest->stores.items;
}

Nest *build_copy(Arena *arena, View from, View to, const Origin *origin) {
    Index index;
    Nest *nest = start_nest(arena, frame_for(arena, to.layout.shape, 0), &index);
    finish_nest(arena, nest, add_expr(arena, nest, load_of(arena, nest, &from, index)), to, index);
    origins_add(arena, &nest->sources, origin);
    return nest;
}

static Nest *try_nest(Scheduler *s, Arena *trial, const Value *value, View destination,
                      const Value **out_obstacle) {
    const Node *node = value->node;
    bool reduces = node->primitive == P_REDUCE;
    const Value *operand = reduces ? node->inputs[0] : value;
    Nest *frame = frame_for(trial, operand->shape, reduces ? node->reduce.axes : 0);
    NestBuilder b;
    Index index;
    Expr *result;
    do {
        b = (NestBuilder){s, trial, start_nest(trial, frame, &index), .split.axis = -1};
        result = expression(&b, operand, index);
    } while (!result && b.split.axis >= 0 && nest_split(trial, frame, b.split.axis, b.split.inner));
    *out_obstacle = b.obstacle;
    if (!result)
        return NULL;

    Store *store = finish_nest(trial, b.nest, result, destination, index);
    store->reduces = reduces;
    store->op = reduces ? node->reduce.op : S_ADD;
    origins_add(trial, &b.nest->sources, node->origin);
    if (!b.nest->producer || shape_as_epilogue(&b))
        return b.nest;
    *out_obstacle = b.nest->producer->outputs;
    return NULL;
}

Nest *build_nest(Scheduler *s, const Value *value, View destination, const Value **out_obstacle) {
    Arena *trial = arena_child(s->arena);
    return nest_keep(s->arena, try_nest(s, trial, value, destination, out_obstacle), trial);
}
