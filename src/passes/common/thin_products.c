/* The kernels of products run their lanes along the columns. This finds another axis for products
 * that have too few. */
#include "kernels/builtin/irregular.h"
#include "passes/passes.h"
#include "passes/quantized.h"

#include <string.h>

enum {
    FEW_OUTPUTS = 4,
    SEVERAL_OUTPUTS = 8, /* too few as well, unless wider layers have the channels last anyway */
    MANY_INPUTS = 16,    /* enough for dot products along the depth... */
    INPUT_USES = 27,     /* unless each is used this often, which repays moving it to a plane */
    SHORTEST_LINE = 32,
    FEW_COLUMNS = 8,
    TINY_SIZE = 4,
    MANY_RESULTS = 256,
};

static bool is_at_most(Dim size, int64_t limit) {
    return dim_is_static(size) && size.constant > 0 && size.constant <= limit;
}

/* Dequantised operands are left to the integer kernels. */
static bool has_plain_operands(const Node *product) {
    const Value *weights = before_views(product->inputs[PRODUCT_B]);
    const Node *scaling = made_by_op(weights, S_MUL);
    const Value *codes = scaling ? before_views(scaling->inputs[0]) : NULL;
    return product->outputs->dtype == INGOT_FLOAT && !product->outputs->constant &&
           !(codes && (made_by(codes, P_CAST) || made_by_op(codes, S_SUB)));
}

static bool suits_planes(const Node *conv, int64_t most_outputs) {
    const Shape weights = conv->inputs[PRODUCT_B]->shape, out = conv->outputs->shape;
    if (!shape_is_static(weights) || shape_is_empty(weights) || conv->product.window->rank > 3 ||
        !is_at_most(from_end(out, 1), most_outputs) ||
        dim_highest(from_end(out, 2)) < SHORTEST_LINE)
        return false;
    const int64_t inputs = from_end(weights, 2).constant;
    return inputs < MANY_INPUTS ||
           shape_elements(weights).constant >= INPUT_USES * inputs * conv->product.groups;
}

/* Pads or cuts an axis to just what the window passes over, in whole strides if `whole`. */
static Value *fit_axis(Builder *b, Value *x, const Node *conv, int i, bool whole) {
    const Window *w = conv->product.window;
    const int axis = 2 + i;
    const Dim stride = dim_of(w->strides[i]), positions = conv->outputs->shape.dims[1 + i];
    const int64_t reach = (w->taps[i].constant - 1) * w->dilations[i];
    const Dim passed = dim_add(dim_mul(dim_sub(positions, dim_of(1)), stride), dim_of(reach + 1));
    const Dim size = whole ? dim_mul(dim_add(positions, dim_of(reach / w->strides[i])), stride)
                           : dim_max(passed, dim_of(0));
    const Dim after = dim_sub(size, dim_add(x->shape.dims[axis], w->pads_before[i]));
    x = ir_pad(b, x, axis, w->pads_before[i], dim_max(after, dim_of(0)), ir_like(b, x, 0));
    return ir_slice(b, x, axis, dim_of(0), size, dim_of(1));
}

static Value *convolve_planes(Rewriter *r, const Node *conv) {
    Builder *b = r->b;
    const Window *w = conv->product.window;
    const Shape out = conv->outputs->shape;
    const int last = w->rank - 1;
    Value *x = ir_move_axis(b, rewritten(r, conv->inputs[PRODUCT_A]), out.rank - 1, 1);
    const Dim one = dim_of(1);
    Dim sizes[] = {one, one, one}, taps[] = {one, one, one}, positions[] = {one, one, one};
    Dim strides[] = {one, one, one}, dilations[] = {one, one, one};
    for (int i = last, place = 2; i >= 0; i--, place--) {
        x = fit_axis(b, x, conv, i, i == last);
        sizes[place] = x->shape.dims[2 + i];
        taps[place] = w->taps[i];
        positions[place] = out.dims[1 + i];
        strides[place] = dim_of(w->strides[i]);
        dilations[place] = dim_of(w->dilations[i]);
    }
    Value *weights = rewritten(r, conv->inputs[PRODUCT_B]);
    const Dim groups = dim_of(conv->product.groups), planes = dim_mul(out.dims[0], groups);
    const Dim inputs = from_end(weights->shape, 2), outputs = dim_div(from_end(out, 1), groups);
    x = ir_reshape(
        b, x, SHAPE(planes, inputs, sizes[0], sizes[1], dim_div(sizes[2], strides[2]), strides[2]));
    weights = ir_reshape(b, weights, SHAPE(taps[0], taps[1], taps[2], inputs, groups, outputs));
    Value *operands[] = {ir_move_axis(b, x, 5, 4),
                         ir_transpose(b, weights, (const int[]){4, 3, 0, 1, 2, 5})};
    const TensorType type = {INGOT_FLOAT,
                             SHAPE(planes, outputs, positions[0], positions[1], positions[2])};
    const Call call = {.kernel = K_PLANAR_CONV,
                       .inputs = operands,
                       .input_count = COUNT(operands),
                       .outputs = &type,
                       .output_count = 1,
                       .params =
                           SHAPE(strides[0], strides[1], dilations[0], dilations[1], dilations[2])};
    Value *y = ir_call(b, &call).items[0];
    Dim dims[MAX_RANK] = {out.dims[0], from_end(out, 1)};
    for (int i = 0; i <= last; i++)
        dims[2 + i] = out.dims[1 + i];
    return ir_move_axis(b, ir_reshape(b, y, (Shape){out.rank, dims}), 1, out.rank - 1);
}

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
    if (is_at_most(product_depth(node), TINY_SIZE) && tiny_side &&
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

static Value *widen(Rewriter *r, const Node *node) {
    if (is_product_of(node, INGOT_DOUBLE) && node->primitive == P_MATMUL)
        return multiply_by_vector(r, node);
    if (!is_product(node->primitive) || !has_plain_operands(node))
        return NULL;
    if (node->primitive == P_MATMUL) {
        Value *sums = widens_matrix(node) && dim_lowest(product_depth(node)) > MANY_INPUTS
                          ? multiply_by_vector(r, node)
                          : NULL;
        return sums ? sums : widen_matmul(r, node);
    }
    return suits_planes(node, *(const int *)r->state) ? convolve_planes(r, node) : NULL;
}

void widen_thin_products(Module *module) {
    int most_outputs = SEVERAL_OUTPUTS;
    EACH (node, module->graph->nodes)
        if ((*node)->primitive == P_CONV &&
            !is_at_most(from_end((*node)->outputs->shape, 1), SEVERAL_OUTPUTS))
            most_outputs = FEW_OUTPUTS;
    rewrite_module(module, widen, &most_outputs);
}
