/* Makes one gather of those that follow each other along neighbouring axes, as in resizing or
 * padding an image with its channels last. Each row is then copied once, not once for each axis. */
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { MIN_ROW = 16 }; /* elements that pay for an index of their own */

/* A constant index that is out of range must fail in its gather, and only if that runs. */
static bool picks_rows(const Rewriter *r, const Node *node) {
    if (node->primitive != P_GATHER || node->inputs[1]->shape.rank != 1 || node->outputs->constant)
        return false;
    Shape data = node->inputs[0]->shape;
    Dim length = data.dims[node->axis];
    Value *indices = rewritten(r, node->inputs[1]);
    return dim_estimate(shape_span(data, node->axis + 1, data.rank)) >= MIN_ROW &&
           (!indices->constant || !dim_is_static(length) ||
            has_sizes_within(r, indices, 0, (double)length.constant - 1));
}

/* Where each row of the result lies among those of the axes from `first` to `last`. */
static Value *joined_indices(Rewriter *r, const Node *const *gathers, int first, int last) {
    Builder *b = r->b;
    const Origin *origin = b->origin;
    Value *rows = NULL;
    for (int axis = first; axis <= last; axis++) {
        const Node *gather = gathers[axis];
        Dim length = gather->inputs[0]->shape.dims[axis];
        b->origin = gather->origin; /* which a bad index is blamed on */
        Value *own = ir_wrap_index(b, rewritten(r, gather->inputs[1]), length);
        b->origin = origin;
        rows = rows ? ir_add(b, ir_unsqueeze(b, ir_mul(b, rows, ir_size(b, length)), axis - first),
                             own)
                    : own;
    }
    return rows;
}

static Value *join(Rewriter *r, const Node *node) {
    if (!picks_rows(r, node))
        return NULL;
    const Node *gathers[MAX_RANK] = {0};
    int first = node->axis, last = node->axis;
    gathers[first] = node;
    const Value *source = node->inputs[0];
    while (use_count(r, source) == 1 && source->node->graph == node->graph &&
           picks_rows(r, source->node) &&
           (source->node->axis == first - 1 || source->node->axis == last + 1)) {
        gathers[source->node->axis < first ? --first : ++last] = source->node;
        source = source->node->inputs[0];
    }
    Shape data = source->shape, result = node->outputs->shape;
    /* A view may have to be copied to join its axes, which picking a few rows does not repay. */
    if (first == last ||
        (is_view(source->node->primitive) &&
         dim_estimate(shape_elements(result)) < dim_estimate(shape_elements(data))))
        return NULL;
    Dim dims[MAX_RANK];
    int rank = data.rank - (last - first);
    for (int i = 0; i < rank; i++)
        dims[i] = i == first ? shape_span(data, first, last + 1)
                             : data.dims[i < first ? i : i + last - first];
    Value *table = ir_reshape(r->b, rewritten(r, source), (Shape){rank, dims});
    return ir_gather(r->b, table, joined_indices(r, gathers, first, last), first);
}

void join_gathers(Module *module) {
    rewrite_module(module, join, NULL);
}
