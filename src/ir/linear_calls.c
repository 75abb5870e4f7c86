#include "ir/heavy_calls.h"
#include "kernels/linear.h"

BuiltinCall matmul_call(Arena *arena, const Node *node) {
    (void)arena;
    (void)node;
    return (BuiltinCall){K_MATMUL};
}

BuiltinCall conv_call(Arena *arena, const Node *node) {
    const Window *window = node->conv.window;
    BuiltinCall call = {K_CONV};
    PUSH(arena, call.params, dim_of(node->conv.groups));
    for (int i = 0; i < window->rank; i++) {
        PUSH(arena, call.params, dim_of(window->strides[i]));
        PUSH(arena, call.params, dim_of(window->dilations[i]));
        PUSH(arena, call.params, window->pads_before[i]);
    }
    return call;
}
