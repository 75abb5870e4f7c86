/* Lets a convolution or an averaging pool do the zero padding that was written before it. */
#include "passes/passes.h"
#include "passes/rewrite.h"

static bool is_zero_border(const Value *part, int axis) {
    double number;
    return dim_is_static(part->shape.dims[axis]) && ir_uniform_number(part, &number) && number == 0;
}

/* Whether it takes [N, C, sizes...] as [N * C, sizes..., 1], as the layout pass does for a pool. */
static bool takes_planes(const Node *reshape) {
    Shape from = reshape->inputs[0]->shape, to = reshape->outputs->shape;
    return from.rank == to.rank && dim_is(from_end(to, 1), 1) &&
           dim_same(to.dims[0], shape_span(from, 0, 2)) &&
           shape_same((Shape){to.rank - 2, from.dims + 2}, (Shape){to.rank - 2, to.dims + 1});
}

/* The axis of a view's input that is its axis `axis`, one of the window's. */
static int axis_before(const Node *view, int axis) {
    return !view ? axis : view->primitive == P_TRANSPOSE ? view->order[axis] : axis + 1;
}

/* If `x` is zeros round one tensor on an axis of the window, widens the window's padding by them
 * and returns that tensor. */
static Value *absorb_border(Builder *b, const Value *x, Window *window) {
    bool planes = made_by(x, P_RESHAPE) && takes_planes(x->node);
    const Node *view = planes ? x->node : made_by(x, P_TRANSPOSE);
    const Node *concat = made_by(view ? view->inputs[0] : x, P_CONCAT);
    if (!concat || concat->input_count > 3)
        return NULL;
    int along = 0;
    while (along < window->rank && concat->axis != axis_before(view, along + 1))
        along++;
    if (along == window->rank)
        return NULL;
    int axis = concat->axis, first = 0, last = concat->input_count - 1;
    Dim before = dim_of(0), after = dim_of(0);
    if (is_zero_border(concat->inputs[first], axis))
        before = concat->inputs[first++]->shape.dims[axis];
    if (first < last && is_zero_border(concat->inputs[last], axis))
        after = concat->inputs[last--]->shape.dims[axis];
    if (first != last)
        return NULL;
    window->pads_before[along] = dim_add(window->pads_before[along], before);
    window->pads_after[along] = dim_add(window->pads_after[along], after);
    Value *inner = concat->inputs[first];
    if (!planes)
        return view ? ir_transpose(b, inner, view->order) : inner;
    Dim *dims = COPY(b->arena, Dim, x->shape.dims, x->shape.rank);
    dims[along + 1] = inner->shape.dims[axis];
    return ir_reshape(b, inner, (Shape){x->shape.rank, dims});
}

static bool counts_padding_as_zeros(const Node *pool) {
    const Window *window = pool->pool.window;
    bool unpadded = true;
    for (int i = 0; i < window->rank; i++)
        unpadded &= dim_is(window->pads_before[i], 0) && dim_is(window->pads_after[i], 0);
    return pool->pool.kind == POOL_MEAN ? unpadded : pool->pool.kind != POOL_MAX;
}

static Value *fold(Rewriter *r, const Node *node) {
    bool is_conv = node->primitive == P_CONV;
    if (!is_conv && (node->primitive != P_POOL || !counts_padding_as_zeros(node)))
        return NULL;
    Window window = is_conv ? *node->product.window : *node->pool.window;
    Value *padded = rewritten(r, node->inputs[0]), *x = padded, *inner;
    for (int i = 0; i < 2 * MAX_WINDOW_RANK && (inner = absorb_border(r->b, x, &window)); i++)
        x = inner;
    if (x == padded)
        return NULL;
    const Dim *positions = node->outputs->shape.dims + 1;
    if (is_conv)
        return ir_conv(r->b, x, rewritten(r, node->inputs[1]), &window, node->product.groups,
                       positions);
    PoolKind kind = node->pool.kind == POOL_SUM ? POOL_SUM : POOL_MEAN_PADDED;
    return ir_pool(r->b, x, kind, &window, positions);
}

void fold_padding(Module *module) {
    rewrite_module(module, fold, NULL);
}
