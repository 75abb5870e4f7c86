/* Reduces a large tensor along its leading axis last, as in a mean over an image with its channels
 * last. The first stage then reads memory in order, and has lines to share among threads. */
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { LARGE_ELEMENTS = 64 << 10, FEW_ROWS = 4, SHORTEST_LINE = 8 };

static Value *split(Rewriter *r, const Node *node) {
    if (node->primitive != P_REDUCE || node->outputs->dtype != INGOT_FLOAT)
        return NULL;
    Shape shape = node->inputs[0]->shape;
    int first = __builtin_ctz(node->reduce.axes);
    uint32_t others = node->reduce.axes & ~(1u << first);
    Dim line = dim_of(1);
    for (int axis = first; axis < shape.rank; axis++)
        line = others >> axis & 1 ? dim_mul(line, shape.dims[axis]) : line;
    /* An open batch is taken to be small. */
    Dim rows = shape_elements((Shape){first, shape.dims});
    Dim row = shape_elements((Shape){shape.rank - first, shape.dims + first});
    if (dim_magnitude(rows) > FEW_ROWS || dim_estimate(row) < LARGE_ELEMENTS ||
        dim_estimate(line) < SHORTEST_LINE)
        return NULL;
    Value *lines = ir_reduce(r->b, node->reduce.op, rewritten(r, node->inputs[0]), others);
    return ir_reduce(r->b, node->reduce.op, lines, 1u << first);
}

void split_reductions(Module *module) {
    rewrite_module(module, split, NULL);
}
