#include "ir/builtin_call.h"

#include "ir/heavy_calls.h"
#include "kernels/builtin/core.h"
#include "kernels/builtin/linear.h"

#include <assert.h>

static BuiltinCall call_of(Arena *arena, KernelId kernel, Shape params) {
    return (BuiltinCall){kernel,
                         {COPY(arena, Dim, params.dims, params.rank), params.rank, params.rank}};
}

BuiltinCall builtin_call_for(Arena *arena, const Node *node) {
    switch (node->primitive) {
    case P_SIZES: {
        int count = (int)shape_elements(node->outputs[0].shape).constant;
        return call_of(arena, K_SIZES, (Shape){count, node->sizes});
    }
    case P_IOTA: return (BuiltinCall){K_IOTA};
    case P_SCALAR: return call_of(arena, K_SCALAR, SHAPE(dim_of(node->op)));
    case P_SELECT: return (BuiltinCall){K_SELECT};
    case P_CAST: return call_of(arena, K_CAST, SHAPE(dim_of(node->cast_flags)));
    case P_WRAP_INDEX: return call_of(arena, K_WRAP_INDEX, SHAPE(node->limit));
    case P_GATHER: return call_of(arena, K_GATHER, SHAPE(dim_of(node->axis)));
    case P_REDUCE:
        return call_of(arena, K_REDUCE, SHAPE(dim_of(node->reduce.op), dim_of(node->reduce.axes)));
    case P_MATMUL: return (BuiltinCall){node->input_count > 2 ? K_BYTE_MATMUL : K_MATMUL};
    case P_CONV: return conv_call(arena, node);
    case P_POOL: return pool_call(arena, node);
    case P_ATTENTION: return attention_call(arena, node);
    case P_RECURRENT: return recurrent_call(arena, node);
    default:
        assert(node->primitive == P_CALL || node->primitive == P_EXPRESSION);
        return (BuiltinCall){node->call.kernel, node->call.params, node->call.custom};
    }
}

LayoutNeed layout_needed(const Node *node, int input) {
    switch (node->primitive) {
    case P_CONV:
        if (input == PRODUCT_A && node->product.groups == 1) /* a first layer splats its channels */
            return node->product.kernel == KERNEL_DEPTHWISE ? LAYOUT_ANY : LAYOUT_UNIT_INNER;
        return input <= PRODUCT_B ? LAYOUT_DENSE : LAYOUT_ANY;
    case P_POOL:
    case P_RECURRENT:
    case P_EXPRESSION:
    case P_CALL: return LAYOUT_DENSE;
    case P_MATMUL: return input == 0 ? LAYOUT_UNIT_INNER : LAYOUT_ANY;
    case P_ATTENTION: return input <= ATTENTION_V ? LAYOUT_UNIT_INNER : LAYOUT_ANY;
    default: return LAYOUT_ANY;
    }
}
