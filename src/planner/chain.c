/* Cuts each kind of task along a chain's rows. A built-in or custom kernel reads its shapes from
 * its operands, so it needs only to have those marked. A region or a product is restated for the
 * rows of one slice, and code is then generated for it as for any other open size. */
#include "planner/chain.h"

#include "ir/custom.h"
#include "kernels/builtin/core.h"
#include "planner/region.h"

static void add_access(Chain *chain, RowAccess access) {
    access.member = chain->members.count;
    PUSH(chain->arena, chain->accesses, access);
}

/* Rewrites the view as [1, ..., 1, rows, the other axes], if its strides allow. */
static bool merge_rows(Arena *arena, View *view, int axes, Dim rows) {
    Shape shape = view->layout.shape;
    Dim *dims = COPY(arena, Dim, shape.dims, shape.rank);
    Dim *strides = COPY(arena, Dim, view->layout.strides, shape.rank);
    Dim stride = strides[axes - 1], span = shape_span(shape, 0, axes);
    if (!dim_is(span, 1) && !joint_stride(view->layout, 0, axes, &stride))
        return false;
    for (int axis = 0; axis < axes; axis++)
        dims[axis] = dim_of(1);
    dims[axes - 1] = rows;
    strides[axes - 1] = stride;
    view->layout.shape.dims = dims;
    view->layout.strides = strides;
    view->cut = OPERAND_CUT;
    view->cut_axis = axes - 1;
    return dim_same(span, rows);
}

/* Built-in and custom kernels. */

static const Launch *only_launch(const Task *task) {
    const Launch *launch = task->launches.items;
    return task->launches.count == 1 && launch->outputs.count ? launch : NULL;
}

/* How many leading axes may be rows. */
static int row_axes_limit(const Launch *launch) {
    int rank = launch->outputs.items->layout.shape.rank;
    if (launch->custom)
        return launch->custom->expression ? rank : launch->custom->cut_axis + 1;
    switch (launch->kernel) {
    case K_COPY:
    case K_SCALAR:
    case K_SELECT:
    case K_CAST: return rank;
    case K_REDUCE:
        return __builtin_ctzll((uint64_t)launch->params.items[1].constant | UINT64_C(1) << rank);
    default: return 0;
    }
}

static Dim rows_of(const Launch *launch, int axes) {
    return shape_span(launch->outputs.items->layout.shape, 0, axes);
}

static bool keeps_to_its_row(const View *view) {
    Strided layout = view->layout;
    Dim end = dim_add(layout.offset, dim_of(1));
    for (int axis = view->cut_axis + 1; axis < layout.shape.rank; axis++) {
        if (dim_lowest(layout.strides[axis]) < 0)
            return false;
        end = dim_add(end,
                      dim_mul(dim_sub(layout.shape.dims[axis], dim_of(1)), layout.strides[axis]));
    }
    return dim_lowest(layout.offset) >= 0 && dim_at_most(end, layout.strides[view->cut_axis]);
}

/* An output must be dense, and the only writer of its storage. */
static bool add_operand(Chain *chain, const View *view, bool writes) {
    RowAccess access = {view->storage, .writes = writes};
    Shape shape = view->layout.shape;
    Dim elements = view->cut ? shape_span(shape, view->cut_axis + 1, shape.rank) : dim_of(0);
    if (view->cut) {
        access.step = view->layout.strides[view->cut_axis];
        access.row_bytes = dim_mul(elements, dim_of(dtype_size(view->dtype)));
        access.own_row = keeps_to_its_row(view);
    }
    if (view->storage)
        add_access(chain, access);
    return !writes || (view->storage->writers == 1 && dim_same(access.step, elements));
}

static bool cut_launch(Chain *chain, Task *task) {
    Launch *launch = task->launches.items = COPY(chain->arena, Launch, task->launches.items, 1);
    const CustomCall *custom = launch->custom;
    bool own_axis = custom && !custom->expression;
    int axes = row_axes_limit(launch);
    while (axes > 0 && !own_axis && !dim_same(rows_of(launch, axes), chain->rows))
        axes--;
    if (axes == 0)
        return false;
    launch->inputs.items = COPY(chain->arena, View, launch->inputs.items, launch->inputs.count);
    launch->outputs.items = COPY(chain->arena, View, launch->outputs.items, launch->outputs.count);
    for (int i = 0; i < launch_operand_count(launch); i++) {
        View *view = launch_operand(launch, i);
        bool is_cut = !own_axis || custom->cut.items[i];
        if ((is_cut && !merge_rows(chain->arena, view, axes, chain->rows)) ||
            !add_operand(chain, view, i >= launch->inputs.count))
            return false;
    }
    return true;
}

/* Regions and products. */

/* Generated code has one address for a storage, which either stays or moves by a whole row. Since
 * the first and the last row lie within the storage, each then lies within its own part. */
static bool add_address(Chain *chain, Storage *storage, Dim offset, Dim step, bool writes) {
    EACH (other, chain->accesses)
        if (other->member == chain->members.count && other->storage == storage &&
            !dim_same(other->step, step))
            return false;
    bool moves = !dim_is(step, 0);
    add_access(chain, (RowAccess){storage, .writes = writes, .step = step, .own_row = moves,
                                  .row_bytes = dim_mul(step, dim_of(dtype_size(storage->dtype)))});
    /* An empty part of a row may start anywhere, and its address would not move with the slices. */
    bool starts_within =
        dim_is(offset, 0) || (dim_lowest(offset) >= 0 && dim_highest(offset) < dim_lowest(step));
    return !moves || (starts_within && dim_same(dim_mul(step, chain->rows), storage->elements));
}

static bool cut_address(Chain *chain, const Region *region, const Nest *nest, Storage *storage,
                        Affine at, bool writes) {
    Dim step = at.strides[nest->row_axes - 1];
    return affine_steps_by_row(nest, at, step) &&
           (!storage || find_row_local(region, storage) >= 0 ||
            add_address(chain, storage, at.offset, step, writes));
}

static bool cut_addresses(Chain *chain, const Region *region, const Nest *nest) {
    EACH (each, nest->exprs) {
        const Expr *expr = *each;
        /* A slice does not know the numbers of its rows. */
        if (expr->kind == E_INDEX && !affine_steps_by_row(nest, expr->at, dim_of(0)))
            return false;
        if (expr->at.strides && !cut_address(chain, region, nest, expr->storage, expr->at, false))
            return false;
    }
    EACH (store, nest->stores)
        if (!cut_address(chain, region, nest, store->storage, store->at, true))
            return false;
    return true;
}

/* How many of some `rows` a slice has, if each row of the chain has a whole number of them. */
static bool share_of_slice(const Chain *chain, Dim rows, Dim *out) {
    Dim each;
    if (!dim_divide_exactly(rows, chain->rows, &each))
        return false;
    *out = dim_mul(each, chain->slice);
    return true;
}

/* The nest for one slice, or NULL. `region` is NULL for an epilogue. */
static Nest *cut_nest(Chain *chain, const Region *region, const Nest *whole) {
    Arena *arena = chain->arena;
    Dim own_rows = dim_of(1);
    if (whole->row_axes &&
        !share_of_slice(chain, nest_extent(whole, 0, whole->row_axes), &own_rows))
        return NULL;
    Nest *nest = nest_copy(arena, whole);
    if (!nest_cut_rows(arena, nest, chain->rows) || !cut_addresses(chain, region, nest))
        return NULL;
    int order[MAX_AXES], count = 0;
    for (int axis = nest->row_axes - 1; axis < nest->axis_count; axis++)
        order[count++] = axis;
    nest_reorder(arena, nest, order, count);
    nest->axes[0].extent = chain->slice;
    if (!nest_cut_rows(arena, nest, own_rows))
        return NULL;
    nest_simplify(arena, nest);
    return nest;
}

static bool cut_region(Chain *chain, Task *task) {
    const Region *whole = task->region;
    Region *region = task->region = NEW(chain->arena, Region, 1);
    *region = (Region){dim_of(1), .row_locals = whole->row_locals};
    bool is_lone = whole->nests.count == 1 && !whole->row_locals.count;
    if (!is_lone && !share_of_slice(chain, whole->rows, &region->rows))
        return false;
    EACH (each, whole->nests) {
        Nest *nest = cut_nest(chain, whole, *each);
        if (!nest)
            return false;
        PUSH(chain->arena, region->nests, nest);
    }
    return true;
}

static bool is_pointwise(const Node *conv) {
    const Window *window = conv->product.window;
    for (int i = 0; i < window->rank; i++)
        if (!dim_is(window->taps[i], 1) || window->strides[i] != 1 ||
            !dim_is(window->pads_before[i], 0) ||
            !dim_same(conv->inputs[PRODUCT_A]->shape.dims[1 + i], conv->outputs->shape.dims[1 + i]))
            return false;
    return true;
}

/* Whether it multiplies each row of A by the same constant weights. */
static bool is_product_by_rows(const HeavyTask *heavy) {
    const Node *node = heavy->node;
    if (!is_product(node->primitive) || node->product.kernel != KERNEL_GEMM || !heavy->epilogue)
        return false;
    const Value *weights = before_broadcast(node->inputs[PRODUCT_B]);
    return weights->constant &&
           (node->primitive == P_CONV
                ? is_pointwise(node)
                : dim_is(shape_span(weights->shape, 0, weights->shape.rank - 2), 1));
}

static Dim product_rows(const Node *node) {
    return shape_span(node->outputs->shape, 0, node->outputs->shape.rank - 1);
}

static bool cut_product(Chain *chain, Task *task) {
    Arena *arena = chain->arena;
    const HeavyTask *whole = task->heavy;
    if (!is_product_by_rows(whole) || !dim_same(product_rows(whole->node), chain->rows))
        return false;
    View *inputs = COPY(arena, View, whole->inputs, whole->node->input_count);
    View *a = &inputs[PRODUCT_A];
    const int axes = a->layout.shape.rank - 1;
    if (!merge_rows(arena, a, axes, chain->rows) ||
        !add_address(chain, a->storage, a->layout.offset, a->layout.strides[axes - 1], false))
        return false;
    for (const View *view = inputs; view < inputs + whole->node->input_count; view++)
        if (view != a && view->storage &&
            !add_address(chain, view->storage, view->layout.offset, dim_of(0), false))
            return false;
    Nest *epilogue = cut_nest(chain, NULL, whole->epilogue);
    if (!epilogue)
        return false;

    Dim *dims = COPY(arena, Dim, a->layout.shape.dims, axes + 1);
    dims[axes - 1] = chain->slice;
    a->layout.shape.dims = COPY(arena, Dim, dims, axes + 1);
    a->cut = OPERAND_WHOLE; /* until the launch is there to be marked */
    dims[axes] = from_end(whole->node->outputs->shape, 1);
    Node *node = COPY(arena, Node, whole->node, 1);
    node->outputs = COPY(arena, Value, node->outputs, 1);
    node->outputs->shape.dims = dims;
    epilogue->producer = node;
    HeavyTask heavy = {node, inputs, .epilogue = epilogue};
    task->heavy = COPY(arena, HeavyTask, &heavy, 1);
    return true;
}

bool chain_add(Chain *chain, const Task *task) {
    Task member = *task;
    bool cut = task->region  ? cut_region(chain, &member)
               : task->heavy ? cut_product(chain, &member)
                             : only_launch(task) && cut_launch(chain, &member);
    if (cut)
        PUSH(chain->arena, chain->members, member);
    return cut;
}

static void propose(Arena *arena, Dims *candidates, Dim rows) {
    EACH (known, *candidates)
        if (dim_same(*known, rows))
            return;
    if (dim_highest(rows) > 1)
        PUSH(arena, *candidates, rows);
}

void propose_chain_rows(Arena *arena, const Task *task, Dims *candidates) {
    if (task->region) {
        const Nest *nest = task->region->nests.items[0];
        for (int axes = nest_parallel_axes(nest); axes > 0; axes--)
            propose(arena, candidates, nest_extent(nest, 0, axes));
    } else if (task->heavy && is_product_by_rows(task->heavy)) {
        propose(arena, candidates, product_rows(task->heavy->node));
    } else if (only_launch(task)) {
        for (int axes = row_axes_limit(only_launch(task)); axes > 0; axes--)
            propose(arena, candidates, rows_of(only_launch(task), axes));
    }
}
