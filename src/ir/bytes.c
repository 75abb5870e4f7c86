#include "ir/bytes.h"

#include "ir/build/emit.h"

#include <assert.h>

bool as_centred(const Value *x, Centred *out) {
    *out = (Centred){0};
    if (made_by(x, P_SCALAR) && x->node->op == S_SUB) {
        out->zero_point = x->node->inputs[1];
        x = x->node->inputs[0];
    }
    if (!made_by(x, P_CAST) || (x->dtype != INGOT_INT32 && x->dtype != INGOT_FLOAT))
        return false;
    out->bytes = x->node->inputs[0];
    return out->bytes->dtype == INGOT_UINT8 || out->bytes->dtype == INGOT_INT8;
}

Value *ir_byte_product(Builder *b, const Node *product, Value *left, Value *weights) {
    Node draft = {product->primitive, INPUTS(left, weights), .on_bytes = true};
    if (product->primitive == P_CONV)
        draft.conv = product->conv;
    return emit_value(b, draft, INGOT_INT32, product->outputs->shape);
}

int generated_operand_count(const Node *node) {
    return node->on_bytes ? BYTES_OPERANDS : node->input_count;
}

const Value *generated_operand(const Node *node, int operand) {
    if (!node->on_bytes || operand == BYTES_WEIGHTS)
        return node->inputs[operand];
    Centred left;
    bool centred = as_centred(node->inputs[0], &left);
    assert(centred);
    if (operand == BYTES_INPUT)
        return left.bytes;
    return left.zero_point ? before_broadcast(left.zero_point) : NULL;
}
