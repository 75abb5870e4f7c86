/* Builds a node again, so that the builder's simplifications see its new inputs. */
#include "ir/build/emit.h"

static Value *rebuild_simplified(Builder *b, const Node *node, Value *const *in, Shape shape) {
    const Value *out = node->outputs;
    switch (node->primitive) {
    case P_INPUT: return ir_input(b, out->dtype, out->shape);
    case P_SCALAR:
        return node->input_count == 1 ? ir_unary(b, node->op, in[0])
                                      : ir_binary(b, node->op, in[0], in[1]);
    case P_SELECT: return ir_select(b, in[0], in[1], in[2]);
    case P_EXPRESSION: {
        Node draft = *node;
        draft.inputs = (Value **)in;
        return emit_value(b, draft, out->dtype, in[0]->shape);
    }
    case P_CAST: return ir_cast_with(b, in[0], out->dtype, node->cast_flags);
    case P_WRAP_INDEX: return ir_wrap_index(b, in[0], node->limit);
    case P_RESHAPE: return ir_reshape(b, in[0], shape);
    case P_TRANSPOSE: return ir_transpose(b, in[0], node->order);
    case P_BROADCAST: return ir_broadcast(b, in[0], shape);
    case P_SLICE: return ir_slice_all(b, in[0], node->slice.starts, shape, node->slice.steps);
    case P_CONCAT: return ir_concat(b, in, node->input_count, node->axis);
    case P_GATHER: return ir_gather(b, in[0], in[1], node->axis);
    case P_REDUCE: return ir_reduce(b, node->reduce.op, in[0], node->reduce.axes);
    case P_MATMUL: /* what a target's passes have settled must stay as it is */
        return node->input_count > 2 || node->product.kernel
                   ? NULL
                   : ir_product_like(b, node, in[0], in[1]);
    default: return NULL;
    }
}

Values ir_rebuild(Builder *b, const Node *node, Value *const *inputs, Graph *const *bodies) {
    Value *simplified =
        node->output_count ? rebuild_simplified(b, node, inputs, node->outputs->shape) : NULL;
    if (simplified)
        return (Values){COPY(b->scope->arena, Value *, &simplified, 1), 1, 1};
    Node draft = *node;
    draft.inputs = (Value **)inputs;
    if (node->primitive == P_IF) {
        draft.input_count = 1;
        draft.branches = (Branches){bodies[0], bodies[1]};
    } else if (node->primitive == P_LOOP) {
        draft.input_count = 2 + node->loop.carried;
        draft.loop.body = bodies[0];
    } else {
        return emit(b, &draft);
    }
    return emit_control(b, draft);
}

Value *ir_rebuild_as(Builder *b, const Node *node, Value *const *inputs, Shape shape) {
    return is_view(node->primitive) ? rebuild_simplified(b, node, inputs, shape)
                                    : ir_rebuild(b, node, inputs, NULL).items[0];
}
