/* The kernels of convolutions run their lanes along the outputs. Where those are too few, this
 * moves the channels to planes, whose lines fill the lanes instead. */
#include "kernels/builtin/irregular.h"
#include "passes/passes.h"
#include "passes/quantized.h"

enum {
    FEW_OUTPUTS = 4,
    SEVERAL_OUTPUTS = 8, /* too few as well, unless wider layers have the channels last anyway */
    MANY_INPUTS = 16,    /* enough for dot products along the depth... */
    INPUT_USES = 27,     /* unless each is used this often, which repays moving it to a plane */
    SHORTEST_LINE = 32,
};

static bool suits_planes(const Node *conv, int64_t most_outputs) {
    const Shape weights = conv->inputs[PRODUCT_B]->shape, out = conv->outputs->shape;
    if (!shape_is_static(weights) || shape_is_empty(weights) || conv->product.window->rank > 3 ||
        !is_at_most(from_end(out, 1), most_outputs) ||
        dim_highest(from_end(out, 2)) < SHORTEST_LINE)
        return false;
    const int64_t inputs = from_end(weights, 2).constant;
    return inputs < MANY_INPUTS ||
           shape_elements(weights).constant >= INPUT_USES * inputs * conv->product.groups;
}

/* Pads or cuts an axis to just what the window passes over, in whole strides if `whole`. */
static Value *fit_axis(Builder *b, Value *x, const Node *conv, int i, bool whole) {
    const Window *w = conv->product.window;
    const int axis = 2 + i;
    const Dim stride = dim_of(w->strides[i]), positions = conv->outputs->shape.dims[1 + i];
    const int64_t reach = (w->taps[i].constant - 1) * w->dilations[i];
    const Dim passed = dim_add(dim_mul(dim_sub(positions, dim_of(1)), stride), dim_of(reach + 1));
    const Dim size = whole ? dim_mul(dim_add(positions, dim_of(reach / w->strides[i])), stride)
                           : dim_max(passed, dim_of(0));
    const Dim after = dim_sub(size, dim_add(x->shape.dims[axis], w->pads_before[i]));
    x = ir_pad(b, x, axis, w->pads_before[i], dim_max(after, dim_of(0)), ir_like(b, x, 0));
    return ir_slice(b, x, axis, dim_of(0), size, dim_of(1));
}

static Value *convolve_planes(Rewriter *r, const Node *conv) {
    Builder *b = r->b;
    const Window *w = conv->product.window;
    const Shape out = conv->outputs->shape;
    const int last = w->rank - 1;
    Value *x = ir_move_axis(b, rewritten(r, conv->inputs[PRODUCT_A]), out.rank - 1, 1);
    const Dim one = dim_of(1);
    Dim sizes[] = {one, one, one}, taps[] = {one, one, one}, positions[] = {one, one, one};
    Dim strides[] = {one, one, one}, dilations[] = {one, one, one};
    for (int i = last, place = 2; i >= 0; i--, place--) {
        x = fit_axis(b, x, conv, i, i == last);
        sizes[place] = x->shape.dims[2 + i];
        taps[place] = w->taps[i];
        positions[place] = out.dims[1 + i];
        strides[place] = dim_of(w->strides[i]);
        dilations[place] = dim_of(w->dilations[i]);
    }
    Value *weights = rewritten(r, conv->inputs[PRODUCT_B]);
    const Dim groups = dim_of(conv->product.groups), planes = dim_mul(out.dims[0], groups);
    const Dim inputs = from_end(weights->shape, 2), outputs = dim_div(from_end(out, 1), groups);
    x = ir_reshape(
        b, x, SHAPE(planes, inputs, sizes[0], sizes[1], dim_div(sizes[2], strides[2]), strides[2]));
    weights = ir_reshape(b, weights, SHAPE(taps[0], taps[1], taps[2], inputs, groups, outputs));
    Value *operands[] = {ir_move_axis(b, x, 5, 4),
                         ir_transpose(b, weights, (const int[]){4, 3, 0, 1, 2, 5})};
    const TensorType type = {INGOT_FLOAT,
                             SHAPE(planes, outputs, positions[0], positions[1], positions[2])};
    const Call call = {.kernel = K_PLANAR_CONV,
                       .inputs = operands,
                       .input_count = COUNT(operands),
                       .outputs = &type,
                       .output_count = 1,
                       .params =
                           SHAPE(strides[0], strides[1], dilations[0], dilations[1], dilations[2])};
    Value *y = ir_call(b, &call).items[0];
    Dim dims[MAX_RANK] = {out.dims[0], from_end(out, 1)};
    for (int i = 0; i <= last; i++)
        dims[2 + i] = out.dims[1 + i];
    return ir_move_axis(b, ir_reshape(b, y, (Shape){out.rank, dims}), 1, out.rank - 1);
}

static Value *move_to_planes(Rewriter *r, const Node *node) {
    return node->primitive == P_CONV && has_plain_operands(node) &&
                   suits_planes(node, *(const int *)r->state)
               ? convolve_planes(r, node)
               : NULL;
}

void convolve_on_planes(Module *module) {
    int most_outputs = SEVERAL_OUTPUTS;
    EACH (node, module->graph->nodes)
        if ((*node)->primitive == P_CONV &&
            !is_at_most(from_end((*node)->outputs->shape, 1), SEVERAL_OUTPUTS))
            most_outputs = FEW_OUTPUTS;
    rewrite_module(module, move_to_planes, &most_outputs);
}
