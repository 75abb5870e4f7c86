#include "passes/quantized.h"

enum {
    MAX_VIEWS = 8,
    MIN_NARROW_WEIGHTS = 1 << 15,
    /* On a larger image, Winograd's method saves more time than narrow weights save memory. */
    MAX_WINOGRAD_PIXELS = 256,
};

bool is_one_number(Value *x) {
    return !x || dim_is(shape_elements(before_broadcast(x)->shape), 1);
}

bool varies_by_column_alone(Value *x) {
    return !x ||
           dim_is(shape_elements((Shape){x->shape.rank - 1, before_broadcast(x)->shape.dims}), 1);
}

Value *before_views(Value *x) {
    for (int i = 0; i < MAX_VIEWS && (is_view(x->node->primitive) || made_by(x, P_GATHER)); i++)
        x = x->node->inputs[0];
    return x;
}

Value *view_alike(Builder *b, const Value *viewed, const Value *source, Value *x) {
    if (viewed == source)
        return x;
    if (is_one_number(x))
        return ir_broadcast(b, ir_reshape(b, before_broadcast(x), SCALAR_SHAPE), viewed->shape);
    const Node *view = viewed->node;
    Value *inputs[] = {view_alike(b, view->inputs[0], source, x),
                       view->inputs[view->input_count - 1]};
    return ir_rebuild(b, view, inputs, NULL).items[0];
}

bool has_plain_operands(const Node *product) {
    const Value *weights = before_views(product->inputs[PRODUCT_B]);
    const Node *scaling = made_by_op(weights, S_MUL);
    const Value *codes = scaling ? before_views(scaling->inputs[0]) : NULL;
    return product->outputs->dtype == INGOT_FLOAT && !product->outputs->constant &&
           !(codes && (made_by(codes, P_CAST) || made_by_op(codes, S_SUB)));
}

bool is_product_of(const Node *node, DType dtype) {
    return is_product(node->primitive) && node->outputs->dtype == dtype && !node->outputs->constant;
}

static bool as_centred(const Value *x, Centred *out) {
    *out = (Centred){0};
    if (made_by_op(x, S_SUB)) {
        out->zero_point = x->node->inputs[1];
        x = x->node->inputs[0];
    }
    if (!made_by(x, P_CAST) || (x->dtype != INGOT_INT32 && x->dtype != INGOT_FLOAT))
        return false;
    out->bytes = x->node->inputs[0];
    return dtype_is_byte(out->bytes->dtype);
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

bool read_centred(Rewriter *r, const Value *viewed, const Value *source, Value *x, Centred *out) {
    Value *core = before_views(x);
    if (!as_centred(core, out) || !zero_point_fits(r, *out))
        return false;
    out->bytes = view_alike(r->b, viewed, source, view_alike(r->b, x, core, out->bytes));
    if (out->zero_point)
        out->zero_point =
            view_alike(r->b, viewed, source, view_alike(r->b, x, core, out->zero_point));
    return true;
}

Value *centred_as(Builder *b, Centred x, DType dtype) {
    Value *wide = ir_cast(b, x.bytes, dtype);
    return x.zero_point ? ir_sub(b, wide, ir_cast(b, x.zero_point, dtype)) : wide;
}

bool has_constant_matrix(const Node *product, const Value *weights) {
    return weights->constant && !shape_is_empty(weights->shape) &&
           (product->primitive == P_CONV || weights->shape.rank == 2);
}

bool has_thin_groups(const Node *product) {
    Shape weights = product->inputs[1]->shape;
    return product->primitive == P_CONV && product->product.groups > 1 &&
           dim_highest(weights.dims[weights.rank - 2]) < 16;
}

static bool is_better_by_winograd(const Node *conv) {
    const Window *window = conv->product.window;
    for (int i = 0; i < window->rank; i++)
        if (!dim_is(window->taps[i], 3) || window->strides[i] != 1 || window->dilations[i] != 1)
            return false;
    return conv->product.allowed & SHORTCUT_WINOGRAD && window->rank <= 2 &&
           dim_estimate(shape_span(conv->outputs->shape, 0, window->rank + 1)) >
               MAX_WINOGRAD_PIXELS;
}

bool suits_weight_only(const Node *node) {
    if (!is_product(node->primitive))
        return false;
    const Value *w = node->inputs[PRODUCT_B];
    if (w->dtype != INGOT_FLOAT || !w->constant ||
        shape_elements(w->shape).constant < MIN_NARROW_WEIGHTS)
        return false;
    return node->primitive == P_MATMUL ? w->shape.rank == 2
                                       : node->product.groups == 1 && !is_better_by_winograd(node);
}

bool has_narrow_weights(const Node *node) {
    return suits_weight_only(node) && node->inputs[PRODUCT_B]->node->recipe.dequantizes;
}
