/* Finds the squared distances between two sets of points, as nearest neighbours, k-means and
 * codebooks take them. Loops would read the second set again for each point of the first. */
#include "kernels/builtin/irregular.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { RANK = 3, MIN_POINTS = 16, MIN_OTHERS = 4, MIN_DEPTH = 8 };

/* An operand without the axis along which it is only repeated; NULL if it is not. */
static Value *points_of(Builder *b, Value *operand, int repeated) {
    Value *own = before_broadcast(operand);
    if (own->shape.rank != RANK || !dim_is(own->shape.dims[repeated], 1))
        return NULL;
    Dim *dims = COPY(b->arena, Dim, operand->shape.dims, RANK);
    dims[repeated] = dim_of(1);
    return ir_squeeze(b, ir_broadcast(b, own, (Shape){RANK, dims}), repeated);
}

/* The gaps, if the node sums their squares and nothing else needs either. */
static const Node *summed_gaps(const Rewriter *r, const Node *node) {
    if (node->primitive != P_REDUCE || node->reduce.op != S_ADD || node->outputs->constant ||
        node->outputs->shape.rank != RANK || dtype_kind(node->outputs->dtype) != KIND_FLOAT)
        return NULL;
    const Node *square = made_by_op(node->inputs[0], S_MUL);
    if (!square || square->inputs[0] != square->inputs[1] || use_count(r, square->outputs) != 1 ||
        use_count(r, square->inputs[0]) != 2)
        return NULL;
    return made_by_op(square->inputs[0], S_SUB);
}

static Value *find(Rewriter *r, const Node *node) {
    const Node *gaps = summed_gaps(r, node);
    if (!gaps || __builtin_popcount(node->reduce.axes) != 1)
        return NULL;
    Builder *b = r->b;
    const Dim *sizes = gaps->outputs->shape.dims;
    const int depth = __builtin_ctz(node->reduce.axes);
    const int rows = depth == 0 ? 1 : 0, columns = depth == 2 ? 1 : 2;
    if (dim_estimate(sizes[rows]) < MIN_POINTS || dim_estimate(sizes[columns]) < MIN_OTHERS ||
        dim_estimate(sizes[depth]) < MIN_DEPTH)
        return NULL;
    for (int i = 0; i < 2; i++) {
        Value *points = points_of(b, rewritten(r, gaps->inputs[i]), columns);
        Value *others = points_of(b, rewritten(r, gaps->inputs[1 - i]), rows);
        if (!points || !others)
            continue;
        Value *operands[] = {ir_move_axis(b, points, depth > rows, 1),
                             ir_move_axis(b, others, depth > columns, 0)};
        const TensorType type = {points->dtype, SHAPE(sizes[rows], sizes[columns])};
        const Call call = {K_DISTANCES, operands, COUNT(operands), &type, 1};
        return ir_unsqueeze(b, ir_call(b, &call).items[0], depth);
    }
    return NULL;
}

void find_distances(Module *module) {
    rewrite_module(module, find, NULL);
}
