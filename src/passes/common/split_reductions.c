/* Reduces a large tensor along its leading axis last, as in a mean over an image with its channels
 * last. The first stage then reads memory in order, and has lines to share among threads. */
#include "passes/passes.h"
#include "passes/rewrite.h"

enum { LARGE_ELEMENTS = 64 << 10, FEW_ROWS = 4, SHORTEST_LINE = 8 };
enum { UNCACHED_ELEMENTS = 512 << 10, LONG_ROW = 256, BLOCK_ROWS = 32 };

/* A walk down thousands of long rows misses the cache at every step, and one down a few does not.
 * So a lone axis is reduced in blocks of rows first. */
static Value *split_into_blocks(Rewriter *r, const Node *node, int axis) {
    Shape shape = node->inputs[0]->shape;
    Dim length = shape.dims[axis], before = shape_elements((Shape){axis, shape.dims});
    Dim after = shape_elements((Shape){shape.rank - axis - 1, shape.dims + axis + 1});
    if (!dim_is_static(length) || length.constant < 8 * BLOCK_ROWS ||
        dim_estimate(after) < LONG_ROW || dim_estimate(dim_mul(length, after)) < UNCACHED_ELEMENTS)
        return NULL;
    int64_t block = BLOCK_ROWS;
    while (length.constant % block != 0)
        block--;
    if (block < BLOCK_ROWS / 2)
        return NULL;
    Value *x = ir_reshape(r->b, rewritten(r, node->inputs[0]),
                          SHAPE(before, dim_of(length.constant / block), dim_of(block), after));
    x = ir_reduce(r->b, node->reduce.op, ir_reduce(r->b, node->reduce.op, x, 1u << 2), 1u << 1);
    return ir_reshape(r->b, x, node->outputs->shape);
}

static Value *split(Rewriter *r, const Node *node) {
    if (node->primitive != P_REDUCE || node->outputs->dtype != INGOT_FLOAT)
        return NULL;
    Shape shape = node->inputs[0]->shape;
    int first = __builtin_ctz(node->reduce.axes);
    uint32_t others = node->reduce.axes & ~(1u << first);
    if (!others)
        return split_into_blocks(r, node, first);
    Dim line = dim_of(1);
    for (int axis = first; axis < shape.rank; axis++)
        line = others >> axis & 1 ? dim_mul(line, shape.dims[axis]) : line;
    /* An open batch is taken to be small. */
    int64_t rows = first ? dim_magnitude(shape.dims[0]) : 1;
    if (first > 1)
        rows = saturating_mul(rows, dim_estimate(shape_span(shape, 1, first)));
    Dim row = shape_elements((Shape){shape.rank - first, shape.dims + first});
    if (rows > FEW_ROWS || dim_estimate(row) < LARGE_ELEMENTS || dim_estimate(line) < SHORTEST_LINE)
        return NULL;
    Value *lines = ir_reduce(r->b, node->reduce.op, rewritten(r, node->inputs[0]), others);
    return ir_reduce(r->b, node->reduce.op, lines, 1u << first);
}

void split_reductions(Module *module) {
    rewrite_module(module, split, NULL);
}
