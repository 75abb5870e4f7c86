#include "ir/compact.h"

#include "ir/build/emit.h"

enum {
    MIN_WEIGHTS = 1 << 15,
    /* On a larger image, Winograd's method saves more time than narrow weights save memory. */
    MAX_WINOGRAD_PIXELS = 256,
};

Value *ir_with_rounding(Builder *b, Value *product, int rounding) {
    const Value *core = made_by(product, P_RESHAPE) ? product->node->inputs[0] : product;
    Node draft = *core->node;
    if ((draft.primitive != P_MATMUL && draft.primitive != P_CONV) || draft.rounding == rounding)
        return product;
    draft.rounding = (uint8_t)rounding;
    return ir_reshape(b, emit_value(b, draft, core->dtype, core->shape), product->shape);
}

static bool is_better_by_winograd(const Node *conv) {
    const Window *window = conv->conv.window;
    for (int i = 0; i < window->rank; i++)
        if (!dim_is(window->taps[i], 3) || window->strides[i] != 1 || window->dilations[i] != 1)
            return false;
    Dim pixels = shape_elements((Shape){window->rank + 1, conv->outputs->shape.dims});
    Dim per_image = shape_elements((Shape){window->rank, conv->outputs->shape.dims + 1});
    return window->rank <= 2 &&
           dim_estimate(dim_is_static(pixels) ? pixels : per_image) > MAX_WINOGRAD_PIXELS;
}

bool suits_compact_weights(const Node *node) {
    if (node->primitive != P_MATMUL && node->primitive != P_CONV)
        return false;
    const Value *w = node->inputs[1];
    if (w->dtype != INGOT_FLOAT || !w->constant || shape_elements(w->shape).constant < MIN_WEIGHTS)
        return false;
    return node->primitive == P_MATMUL ? w->shape.rank == 2
                                       : node->conv.groups == 1 && !is_better_by_winograd(node);
}

bool has_compact_weights(const Node *node) {
    return suits_compact_weights(node) && node->inputs[1]->node->recipe.dequantizes;
}
