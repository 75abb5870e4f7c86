/* Quantised products. `join_dequantized` turns a float product of dequantised operands into a
 * scaled integer one, as the QLinear operators have it. `mark_byte_products` then finds the integer
 * products that can run on their bytes; see ir/bytes.h. */
#include "ir/bytes.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <math.h>

enum {
    MAX_VIEWS = 8,
    /* The most products of two centred bytes whose sum is exact in each type. */
    FLOAT_DEPTH = (1 << 24) / (255 * 255),
    INT32_DEPTH = INT32_MAX / (255 * 255),
};

static bool is_uniform(Value *x) {
    return !x || dim_is(shape_elements(before_broadcast(x)->shape), 1);
}

/* Here a gather counts as a view, since it too only picks elements. */
static Value *before_views(Value *x) {
    for (int i = 0; i < MAX_VIEWS && (is_view(x->node->primitive) || made_by(x, P_GATHER)); i++)
        x = x->node->inputs[0];
    return x;
}

/* Views `x` as `viewed` views `source`. */
static Value *view_alike(Builder *b, const Value *viewed, const Value *source, Value *x) {
    if (viewed == source)
        return x;
    if (is_uniform(x))
        return ir_broadcast(b, ir_reshape(b, before_broadcast(x), SCALAR_SHAPE), viewed->shape);
    const Node *view = viewed->node;
    Value *inputs[] = {view_alike(b, view->inputs[0], source, x),
                       view->inputs[view->input_count - 1]};
    return ir_rebuild(b, view, inputs, NULL).items[0];
}

static bool is_product(const Node *node, DType dtype) {
    return (node->primitive == P_MATMUL || node->primitive == P_CONV) &&
           node->outputs->dtype == dtype && !node->outputs->constant;
}

/* How many products each sum has. */
static Dim depth_of(const Node *product) {
    Shape weights = product->inputs[1]->shape;
    return product->primitive == P_MATMUL ? weights.dims[weights.rank - 2]
                                          : shape_elements((Shape){weights.rank - 1, weights.dims});
}

/* Whether every zero point is a number that the bytes could hold. */
static bool zero_point_fits(Rewriter *r, Centred x) {
    if (!x.zero_point)
        return true;
    const Value *zero = before_views(x.zero_point);
    if (made_by(zero, P_CAST) && zero->node->inputs[0]->dtype == x.bytes->dtype)
        return true;
    if (!zero->constant)
        return false;
    Arena *arena = arena_child(r->scratch);
    const char *data = ir_evaluate(r->b->module, zero, arena);
    double lowest = x.bytes->dtype == INGOT_INT8 ? INT8_MIN : 0;
    bool fits = true;
    for (int64_t i = 0; i < shape_elements(zero->shape).constant; i++) {
        double number = dtype_read_double(zero->dtype, data + i * dtype_size(zero->dtype));
        fits &= number >= lowest && number <= lowest + UINT8_MAX && number == trunc(number);
    }
    arena_release(arena);
    return fits;
}

/* Reads `viewed`, with `source` replaced by `x`, as centred bytes of the viewed shape. */
static bool read_centred(Rewriter *r, const Value *viewed, const Value *source, Value *x,
                         Centred *out) {
    Value *core = before_views(x);
    if (!as_centred(core, out) || !zero_point_fits(r, *out))
        return false;
    out->bytes = view_alike(r->b, viewed, source, view_alike(r->b, x, core, out->bytes));
    if (out->zero_point)
        out->zero_point =
            view_alike(r->b, viewed, source, view_alike(r->b, x, core, out->zero_point));
    return true;
}

static Value *centred_as(Builder *b, Centred x, DType dtype) {
    Value *wide = ir_cast(b, x.bytes, dtype);
    return x.zero_point ? ir_sub(b, wide, ir_cast(b, x.zero_point, dtype)) : wide;
}

static bool varies_by_column_alone(Value *x) {
    return !x ||
           dim_is(shape_elements((Shape){x->shape.rank - 1, before_broadcast(x)->shape.dims}), 1);
}

static bool has_constant_matrix(const Node *product, const Value *weights) {
    return weights->constant && !dim_is(shape_elements(weights->shape), 0) &&
           (product->primitive == P_CONV || weights->shape.rank == 2);
}

static bool read_dequantized(Rewriter *r, Value *x, Centred *out, Value **out_scale) {
    const Value *core = before_views(x);
    if (!made_by_op(core, S_MUL) || !read_centred(r, x, core, core->node->inputs[0], out))
        return false;
    *out_scale = view_alike(r->b, x, core, core->node->inputs[1]);
    return true;
}

static Value *product_like(Builder *b, const Node *product, Value *x, Value *weights) {
    if (product->primitive == P_MATMUL)
        return ir_matmul(b, x, weights);
    return ir_conv(b, x, weights, product->conv.window, product->conv.groups,
                   product->outputs->shape.dims + 1);
}

/* Thin groups would leave most lanes of the integer kernel idle. */
static bool is_depthwise(const Node *product) {
    Shape weights = product->inputs[1]->shape;
    return product->primitive == P_CONV && product->conv.groups > 1 &&
           dim_highest(weights.dims[weights.rank - 2]) < 16;
}

static Value *join(Rewriter *r, const Node *node) {
    if (!is_product(node, INGOT_FLOAT) || is_depthwise(node) ||
        dim_highest(depth_of(node)) > INT32_DEPTH || !has_constant_matrix(node, node->inputs[1]))
        return NULL;
    Builder *b = r->b;
    Centred x, w;
    Value *x_scale, *w_scale;
    if (!read_dequantized(r, rewritten(r, node->inputs[0]), &x, &x_scale) ||
        !read_dequantized(r, rewritten(r, node->inputs[1]), &w, &w_scale) || !is_uniform(x_scale) ||
        !is_uniform(x.zero_point) || !varies_by_column_alone(w_scale) ||
        !varies_by_column_alone(w.zero_point))
        return NULL;
    Value *sums =
        product_like(b, node, centred_as(b, x, INGOT_INT32), centred_as(b, w, INGOT_INT32));
    Value *factor = ir_mul(b, before_broadcast(x_scale), before_broadcast(w_scale));
    if (factor->constant && !has_sizes_within(r, factor, 0, MODERATE))
        return NULL;
    return ir_mul(b, ir_cast(b, sums, INGOT_FLOAT), factor);
}

/* The scale of the next quantisation joins the factor and the bias of a product joined above. */
static Value *fold_requantization(Rewriter *r, const Node *divide) {
    const Node *user = only_user(r, divide->outputs);
    Value *x = divide->inputs[0], *bias = NULL;
    double scale;
    if (!user || user->primitive != P_SCALAR || user->op != S_ROUND || use_count(r, x) != 1 ||
        !ir_uniform_number(divide->inputs[1], &scale) || scale < 0 || !is_moderate(scale))
        return NULL;
    if (made_by_op(x, S_ADD) && before_broadcast(x->node->inputs[1])->constant) {
        bias = rewritten(r, x->node->inputs[1]);
        x = x->node->inputs[0];
    }
    const Node *scaled = made_by_op(rewritten(r, x), S_MUL);
    if (!is_product(x->node, INGOT_FLOAT) || !scaled || use_count(r, x) != 1)
        return NULL;
    Builder *b = r->b;
    Value *divisor = ir_like(b, x, scale);
    Value *y = ir_mul(b, scaled->inputs[0], ir_div(b, scaled->inputs[1], divisor));
    return bias ? ir_add(b, y, ir_div(b, bias, divisor)) : y;
}

static Value *join_or_fold(Rewriter *r, const Node *node) {
    return made_by_op(node->outputs, S_DIV) ? fold_requantization(r, node) : join(r, node);
}

void join_dequantized(Module *module) {
    rewrite_module(module, join_or_fold, NULL);
}

typedef struct {
    int64_t spread;    /* the widest within a column */
    int64_t magnitude; /* the largest */
} Extent;

static Extent extent_of(Rewriter *r, const Value *weights) {
    Arena *arena = arena_child(r->scratch);
    int64_t columns = weights->shape.dims[weights->shape.rank - 1].constant;
    const int32_t *row = ir_evaluate(r->b->module, weights, arena);
    const int32_t *end = row + shape_elements(weights->shape).constant;
    int32_t *low = COPY(arena, int32_t, row, columns), *high = COPY(arena, int32_t, row, columns);
    for (; row < end; row += columns) {
        for (int64_t n = 0; n < columns; n++) {
            low[n] = row[n] < low[n] ? row[n] : low[n];
            high[n] = row[n] > high[n] ? row[n] : high[n];
        }
    }
    Extent extent = {0};
    for (int64_t n = 0; n < columns; n++) {
        extent.spread = larger(extent.spread, (int64_t)high[n] - low[n]);
        extent.magnitude = larger(extent.magnitude, larger(high[n], -(int64_t)low[n]));
    }
    arena_release(arena);
    return extent;
}

/* Shallow sums are exact in float32 too, which has kernels for every kind of product. */
static Value *in_floats(Builder *b, const Node *product, Centred x, Value *weights) {
    Value *sums =
        product_like(b, product, centred_as(b, x, INGOT_FLOAT), ir_cast(b, weights, INGOT_FLOAT));
    return ir_cast(b, sums, INGOT_INT32);
}

static Value *mark(Rewriter *r, const Node *node) {
    if (!is_product(node, INGOT_INT32))
        return NULL;
    Builder *b = r->b;
    Value *left = rewritten(r, node->inputs[0]), *weights = rewritten(r, node->inputs[1]);
    Centred x, w;
    if (!read_centred(r, left, left, left, &x))
        return NULL;
    bool shallow = dim_highest(depth_of(node)) <= FLOAT_DEPTH;
    if (!has_constant_matrix(node, weights) || !is_uniform(x.zero_point)) {
        bool exact = shallow && node->primitive == P_MATMUL &&
                     read_centred(r, weights, weights, weights, &w);
        return exact ? in_floats(b, node, x, weights) : NULL;
    }
    Extent extent = extent_of(r, weights);
    if (is_depthwise(node) && shallow && extent.magnitude <= UINT8_MAX)
        return in_floats(b, node, x, weights);
    left = centred_as(b, x, INGOT_INT32);
    if (extent.spread > UINT8_MAX || !as_centred(left, &x) || !is_uniform(x.zero_point))
        return NULL;
    return ir_byte_product(b, node, left, weights);
}

void mark_byte_products(Module *module) {
    rewrite_module(module, mark, NULL);
}
