#include "planner/abilities.h"

#include "kernels/gemm/product.h"

enum { SPLAT_MAX_CHANNELS = 4, SPLAT_MIN_OUTPUTS = 4 };

enum { POOL_EPILOGUE_MIN_CHANNELS = 16 };

const BackEnd built_in_back_end = {0};

bool type_fits_loops(const BackEnd *back_end, DType dtype) {
    return back_end->loops_move && back_end->loops_move(dtype);
}

static bool nests_express(const Node *node) {
    switch (node->primitive) {
    case P_SIZES: return dim_is(shape_elements(node->outputs->shape), 1);
    case P_CAST: {
        /* Loops reach the half types through float32, which must not round on the way. */
        DType from = node->inputs[0]->dtype;
        return !dtype_is_half(node->outputs->dtype) || from == INGOT_FLOAT ||
               dtype_bits(from) <= 16;
    }
    case P_IOTA:
    case P_CONCAT:
    case P_GATHER:
    case P_REDUCE: return true;
    default: return is_elementwise(node->primitive) || is_view(node->primitive);
    }
}

bool node_fits_loops(const BackEnd *back_end, const Node *node) {
    if (node->output_count != 1 || !type_fits_loops(back_end, node->outputs->dtype))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !type_fits_loops(back_end, node->inputs[i]->dtype))
            return false;
    return nests_express(node) && back_end->loops_compute(node);
}

bool node_has_emitter(const BackEnd *back_end, const Node *node) {
    return is_heavy(node->primitive) && back_end->runs_heavy && back_end->runs_heavy(node);
}

bool node_takes_epilogue(const BackEnd *back_end, const Node *node) {
    Primitive p = node->primitive;
    /* An epilogue works pixel by pixel, and would leave most lanes idle with few channels. */
    if (p == P_POOL && dim_highest(from_end(node->outputs->shape, 1)) < POOL_EPILOGUE_MIN_CHANNELS)
        return false;
    return node_has_emitter(back_end, node) && (p == P_MATMUL || p == P_CONV || p == P_POOL);
}

/* Windows that do not overlap, as in a patch embedding, make a better matrix product. */
bool conv_splats_image(const Node *node) {
    if (node->primitive != P_CONV || node->outputs->dtype != INGOT_FLOAT || node->conv.groups != 1)
        return false;
    const Window *window = node->conv.window;
    Shape weights = node->inputs[1]->shape;
    int last = window->rank - 1;
    return shape_is_static(weights) && shape_elements(weights).constant > 0 &&
           weights.dims[last + 1].constant <= SPLAT_MAX_CHANNELS &&
           weights.dims[last + 2].constant >= SPLAT_MIN_OUTPUTS &&
           weights.dims[last + 2].constant <= DEPTHWISE_BLOCK_CHANNELS &&
           window->taps[last].constant <= DEPTHWISE_MAX_TAPS && window->dilations[last] == 1 &&
           window->strides[last] <= smaller(2, window->taps[last].constant - 1);
}

LayoutNeed layout_to_give(const Node *node, int input, bool emitted) {
    return emitted && input == 0 && conv_splats_image(node) ? LAYOUT_ANY
                                                            : layout_needed(node, input);
}
