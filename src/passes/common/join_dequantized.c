/* Turns a float product of dequantised operands into a scaled integer one, as the QLinear operators
 * have it. */
#include "passes/passes.h"
#include "passes/quantized.h"

/* The most products of two centred bytes whose sum fits in int32. */
enum { INT32_DEPTH = INT32_MAX / (255 * 255) };

static bool read_dequantized(Rewriter *r, Value *x, Centred *out, Value **out_scale) {
    const Value *core = before_views(x);
    if (!made_by_op(core, S_MUL) || !read_centred(r, x, core, core->node->inputs[0], out))
        return false;
    *out_scale = view_alike(r->b, x, core, core->node->inputs[1]);
    return true;
}

static bool is_depthwise(const Node *conv) {
    Shape weights = conv->inputs[PRODUCT_B]->shape;
    return dim_is(from_end(weights, 2), 1) && dim_is(from_end(weights, 1), conv->product.groups);
}

static Value *join(Rewriter *r, const Node *node) {
    if (!is_product_of(node, INGOT_FLOAT) || (has_thin_groups(node) && !is_depthwise(node)) ||
        dim_highest(product_depth(node)) > INT32_DEPTH ||
        !has_constant_matrix(node, node->inputs[1]))
        return NULL;
    Builder *b = r->b;
    Centred x, w;
    Value *x_scale, *w_scale;
    if (!read_dequantized(r, rewritten(r, node->inputs[0]), &x, &x_scale) ||
        !read_dequantized(r, rewritten(r, node->inputs[1]), &w, &w_scale) ||
        !is_one_number(x_scale) || !is_one_number(x.zero_point) ||
        !varies_by_column_alone(w_scale) || !varies_by_column_alone(w.zero_point))
        return NULL;
    Value *sums =
        ir_product_like(b, node, centred_as(b, x, INGOT_INT32), centred_as(b, w, INGOT_INT32));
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
        !ir_uniform_number(divide->inputs[1], &scale) || scale < 0 || !is_moderate_factor(scale))
        return NULL;
    if (made_by_op(x, S_ADD) && before_broadcast(x->node->inputs[1])->constant) {
        bias = rewritten(r, x->node->inputs[1]);
        x = x->node->inputs[0];
    }
    const Node *scaled = made_by_op(rewritten(r, x), S_MUL);
    if (!is_product_of(x->node, INGOT_FLOAT) || !scaled || use_count(r, x) != 1)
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
