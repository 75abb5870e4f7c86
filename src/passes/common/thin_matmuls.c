/* The kernels of matmuls run their lanes along the columns. This finds another axis for those that
 * have too few. */
#include "passes/passes.h"
#include "passes/quantized.h"

#include <string.h>

enum { FEW_COLUMNS = 8, TINY_SIZE = 4, TINY_DEPTH = 2, MANY_RESULTS = 256, SHALLOW_DEPTH = 16 };
enum { SHORT_ROW = 32 };

/* As a sum of outer products, which loops vectorise along whichever axis is long. */
static Value *multiply_elementwise(Builder *b, Value *x, Value *y) {
    const int last = x->shape.rank - 1;
    Value *sum = NULL;
    for (int64_t k = 0; k < x->shape.dims[last].constant; k++) {
        Value *term = ir_mul(b, ir_slice(b, x, last, dim_of(k), dim_of(1), dim_of(1)),
                             ir_slice(b, y, last - 1, dim_of(k), dim_of(1), dim_of(1)));
        sum = sum ? ir_add(b, sum, term) : term;
    }
    return sum;
}

/* Where many thin matrices meet one on their left, their columns become the rows of one product.
 * NULL if the left operand is repeated along no axis. */
static Value *multiply_transposed(Builder *b, Value *x, Value *y, Shape result) {
    const int batch = result.rank - 2;
    Value *own = before_broadcast(x);
    int order[MAX_RANK], back[MAX_RANK], repeated[MAX_RANK], kept = 0, count = 0;
    for (int i = 0; i < batch; i++)
        if (dim_is(own->shape.dims[i], 1) && !dim_is(result.dims[i], 1))
            repeated[count++] = i;
        else
            order[kept++] = i;
    if (!count)
        return NULL;
    Dim sizes[MAX_RANK];
    memcpy(sizes, x->shape.dims, (size_t)result.rank * sizeof *sizes);
    for (int i = 0; i < count; i++) {
        order[kept + i] = repeated[i];
        sizes[repeated[i]] = dim_of(1);
    }
    x = ir_broadcast(b, own, (Shape){result.rank, sizes});
    order[batch] = batch + 1, order[batch + 1] = batch;
    Dim dims[MAX_RANK], joined[MAX_RANK];
    for (int i = 0; i < result.rank; i++) {
        back[order[i]] = i;
        dims[i] = joined[i] = result.dims[order[i]];
    }
    const Shape turned = {result.rank, dims}, matrices = {kept + 2, joined};
    joined[kept] = shape_span(turned, kept, batch + 1);
    joined[kept + 1] = from_end(x->shape, 1);
    Value *rows = ir_reshape(b, ir_transpose(b, y, order), matrices);
    joined[kept] = joined[kept + 1];
    joined[kept + 1] = result.dims[batch];
    Value *product = ir_matmul(b, rows, ir_reshape(b, ir_transpose(b, x, order), matrices));
    return ir_transpose(b, ir_reshape(b, product, turned), back);
}

static Value *widen_matmul(Rewriter *r, const Node *node) {
    const Shape out = node->outputs->shape;
    Value *x = rewritten(r, node->inputs[PRODUCT_A]), *y = rewritten(r, node->inputs[PRODUCT_B]);
    const bool tiny_side =
        is_at_most(from_end(out, 1), TINY_SIZE) || is_at_most(from_end(out, 2), TINY_SIZE);
    if (is_at_most(product_depth(node), tiny_side ? TINY_SIZE : TINY_DEPTH) &&
        dim_highest(shape_elements(out)) >= MANY_RESULTS)
        return multiply_elementwise(r->b, x, y);
    return is_at_most(from_end(out, 1), FEW_COLUMNS) ? multiply_transposed(r->b, x, y, out) : NULL;
}

/* Whether a product's kernel would need a float32 copy of a matrix of halves. */
static bool widens_matrix(const Node *matmul) {
    const Node *cast = made_by(before_views(matmul->inputs[PRODUCT_A]), P_CAST);
    return cast && dtype_is_half(cast->inputs[0]->dtype) && !cast->outputs->constant &&
           !made_by(matmul->inputs[PRODUCT_A], P_BROADCAST);
}

/* Float64 has no microkernel for a single column, and a reduction serves as well. It also widens
 * halves as it reads them. */
static Value *multiply_by_vector(Rewriter *r, const Node *node) {
    const Shape out = node->outputs->shape;
    if (!dim_is(from_end(out, 1), 1) || node->outputs->constant)
        return NULL;
    Value *row =
        ir_move_axis(r->b, rewritten(r, node->inputs[PRODUCT_B]), out.rank - 1, out.rank - 2);
    Value *terms = ir_mul(r->b, rewritten(r, node->inputs[PRODUCT_A]), row);
    return ir_reduce(r->b, S_ADD, terms, 1U << (out.rank - 1));
}

/* Whether it has many rows of a few terms, which a product's kernel would fold one by one. */
static bool has_short_rows(const Node *matmul) {
    Dim depth = product_depth(matmul);
    return dim_lowest(depth) > TINY_SIZE && is_at_most(depth, SHORT_ROW) &&
           dim_highest(shape_elements(matmul->outputs->shape)) >= MANY_RESULTS &&
           !made_by(matmul->inputs[PRODUCT_A], P_BROADCAST);
}

static Value *widen(Rewriter *r, const Node *node) {
    if (node->primitive != P_MATMUL)
        return NULL;
    if (is_product_of(node, INGOT_DOUBLE))
        return multiply_by_vector(r, node);
    if (!has_plain_operands(node))
        return NULL;
    bool reduces = has_short_rows(node) ||
                   (widens_matrix(node) && dim_lowest(product_depth(node)) > SHALLOW_DEPTH);
    Value *sums = reduces ? multiply_by_vector(r, node) : NULL;
    return sums ? sums : widen_matmul(r, node);
}

void widen_thin_matmuls(Module *module) {
    rewrite_module(module, widen, NULL);
}
