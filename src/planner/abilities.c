#include "planner/abilities.h"

enum { POOL_EPILOGUE_MIN_CHANNELS = 16 };

const BackEnd built_in_back_end = {0};

bool type_fits_loops(const BackEnd *back_end, DType dtype) {
    return back_end->loops_move && back_end->loops_move(dtype);
}

static bool nests_express(const Node *node) {
    switch (node->primitive) {
    case P_SIZES: return dim_is(shape_elements(node->outputs->shape), 1);
    case P_CAST: {
        /* Loops reach bfloat16 through float32, which must not round on the way. */
        DType from = node->inputs[0]->dtype;
        return node->outputs->dtype != INGOT_BFLOAT16 || from == INGOT_FLOAT ||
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
    return node_has_emitter(back_end, node) && (is_product(p) || p == P_POOL);
}
