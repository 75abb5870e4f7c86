/* Mixtures of experts: each row goes through the weights that it chose. */
#include "onnx/ops/standard.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_EXPERTS = 512 };

/* Where each number below `count` lies among `places`, which holds each of them once. */
static Value *invert_permutation(Builder *b, Value *places, Dim count) {
    Value *numbers = iota_along(b, places->shape.dims[0], 0, 2);
    Value *zeros = filled(b, INGOT_INT64, SHAPE(count, dim_of(1)), 0);
    return flattened(b, scatter_rows(b, zeros, places, numbers, SCATTER_REPLACE));
}

typedef Value *Expert(const Lowering *l, Value *rows, int expert, const void *weights);

/* x [rows, n], choices [rows, k] -> [rows, k, m]. Each expert runs once, on the rows that chose it,
 * so no weights are ever copied. */
static Value *apply_experts(const Lowering *l, Value *x, Value *choices, int count, Expert *expert,
                            const void *weights) {
    Builder *b = l->b;
    Value **places = NEW(b->arena, Value *, count), **results = NEW(b->arena, Value *, count);
    Value *per_row = ir_size(b, choices->shape.dims[1]);
    for (int e = 0; e < count; e++) {
        places[e] = true_positions(b, equals_number(b, choices, e));
        results[e] = expert(l, ir_gather(b, x, ir_div(b, places[e], per_row), 0), e, weights);
    }
    Value *order =
        invert_permutation(b, ir_concat(b, places, count, 0), shape_elements(choices->shape));
    return ir_gather(b, ir_concat(b, results, count, 0), ir_reshape(b, order, choices->shape), 0);
}

static Value *multiply_by_group(const Lowering *l, Value *rows, int group, const void *weights) {
    return ir_matmul(l->b, rows, pick(l->b, (Value *)weights, 0, group));
}

static Value *lower_grouped_matmul(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *weights = l->inputs[1], *choices = l->inputs[2];
    require_rank(l, x, 2, 2, "the input");
    require_rank(l, weights, 3, 3, "the weights");
    require_rank(l, choices, 2, 2, "the group indices");
    require_type(l, choices, INTEGERS, "the group indices");
    if (attr_int(l, "transB", 0))
        weights = ir_move_axis(b, weights, 1, 2);
    Dim groups = weights->shape.dims[0], rows = x->shape.dims[0], width = weights->shape.dims[2];
    choices = with_shape(l, choices, SHAPE(rows, choices->shape.dims[1]), "the group indices");
    choices = ir_wrap_index(b, choices, groups);
    Value *y;
    if (dim_is_static(groups) && groups.constant >= 1 && groups.constant <= MOST_EXPERTS) {
        y = apply_experts(l, x, choices, (int)groups.constant, multiply_by_group, weights);
    } else {
        x = ir_reshape(b, x, SHAPE(rows, dim_of(1), dim_of(1), x->shape.dims[1]));
        y = ir_squeeze(b, ir_matmul(b, x, ir_gather(b, weights, choices, 0)), 2);
    }
    if (!l->inputs[3])
        return y;
    return ir_add(
        b, y,
        ir_gather(b, with_shape(l, l->inputs[3], SHAPE(groups, width), "the bias"), choices, 0));
}

/* One layer of ONNX Runtime's MoE and QMoE. The first axis of each tensor counts the experts, and
 * only QMoE has scales and zero points. */
typedef struct {
    Value *weights, *bias, *scales, *zero_points;
    const char *bits_attribute;
} Layer;

/* As a MatMulNBits, which takes one scale for a whole row as that of each of the row's blocks. */
static Value *quantized_product(const Lowering *l, Value *x, Layer layer) {
    enum { ANY_BLOCK = 32 };
    Builder *b = l->b;
    int64_t bits = attr_int(l, layer.bits_attribute, attr_int(l, "expert_weight_bits", 4));
    if (bits != 2 && bits != 4 && bits != 8)
        ir_unsupported(b, "the weights have %" PRId64 " bits, but must have 2, 4 or 8", bits);
    int64_t depth = static_size(l, x->shape.dims[1], "the width of an expert's input");
    int64_t block = attr_int(l, "block_size", 0);
    Dim columns = dim_of(static_size(l, layer.weights->shape.dims[0], "an expert's width"));
    Dim bytes = dim_ceil_div(dim_of(depth), dim_of(8 / bits));
    layer.weights = with_shape(l, layer.weights, SHAPE(columns, bytes), "an expert's weights");
    if (layer.scales->shape.rank == 1) {
        if (layer.zero_points)
            ir_unsupported(b, "zero points need blocks; quantise the model with a 'block_size'");
        block = ANY_BLOCK;
        Dim blocks = dim_ceil_div(dim_of(depth), dim_of(block));
        layer.weights = fit_axis(b, layer.weights, 1, dim_mul(blocks, dim_of(block * bits / 8)));
        layer.scales = ir_broadcast(b, ir_unsqueeze(b, layer.scales, 1), SHAPE(columns, blocks));
    }
    const OnnxAttr *attrs = ATTRS(INT_ATTR("K", depth), INT_ATTR("N", columns.constant),
                                  INT_ATTR("bits", bits), INT_ATTR("block_size", block));
    return standard(l, (Standard){"MatMulNBits",
                                  OPERANDS(x, layer.weights, layer.scales, layer.zero_points),
                                  attrs, .inherit = true, .domain = MICROSOFT_DOMAIN});
}

static Value *apply_layer(const Lowering *l, Value *x, Layer layer, int expert) {
    Builder *b = l->b;
    Value **parts[] = {&layer.weights, &layer.bias, &layer.scales, &layer.zero_points};
    for (size_t i = 0; i < COUNT(parts); i++) {
        if (!*parts[i])
            continue;
        require_rank(l, *parts[i], i == 0 ? 3 : 2, 3, "a tensor of the experts");
        ir_require_equal(b, (*parts[i])->shape.dims[0], l->inputs[1]->shape.dims[1],
                         "the numbers of experts and of the router's scores");
        *parts[i] = pick(b, *parts[i], 0, expert);
    }
    Value *y = layer.scales ? quantized_product(l, x, layer)
                            : ir_matmul(b, x, ir_move_axis(b, layer.weights, 0, 1));
    return with_bias(l, y, layer.bias);
}

/* Each pair of columns is a gate and what it scales. */
static Value *interleaved_swiglu(const Lowering *l, Value *x) {
    Builder *b = l->b;
    if (attr_int(l, "swiglu_fusion", 0) != 1)
        ir_unsupported(b, "SwiGLU needs interleaved weights; export with 'swiglu_fusion' 1");
    refuse_attr(l, "swiglu_limit_after_activation");
    Dim two = dim_of(2), half = dim_div(x->shape.dims[1], two);
    x = with_shape(l, x, SHAPE(x->shape.dims[0], dim_mul(half, two)), "SwiGLU's input");
    Value *gate = ir_slice(b, x, 1, dim_of(0), half, two);
    Value *linear = ir_slice(b, x, 1, dim_of(1), half, two);
    if (has_attr(l, "swiglu_limit")) {
        float limit = attr_float(l, "swiglu_limit", INFINITY);
        gate = ir_binary(b, S_MIN, gate, ir_like(b, x, limit));
        linear = clamp(b, linear, ir_like(b, x, -limit), ir_like(b, x, limit));
    }
    Value *open = ir_unary(b, S_SIGMOID, times(b, gate, attr_float(l, "activation_alpha", 1)));
    return ir_mul(b, ir_mul(b, gate, open), plus(b, linear, attr_float(l, "activation_beta", 0)));
}

static Value *activate_expert(const Lowering *l, Value *x) {
    enum { RELU, GELU, SILU, SWIGLU };
    switch (
        attr_choice(l, "activation_type", CHOICES("relu", "gelu", "silu", "swiglu", "identity"))) {
    case RELU: return standard(l, (Standard){"Relu", &x, 1});
    case GELU: return standard(l, (Standard){"FastGelu", &x, 1, .domain = MICROSOFT_DOMAIN});
    case SILU: return ir_mul(l->b, x, ir_unary(l->b, S_SIGMOID, x));
    case SWIGLU: return interleaved_swiglu(l, x);
    default: return x;
    }
}

static Value *feed_forward(const Lowering *l, Value *rows, int expert, const void *weights) {
    const Layer *layers = weights;
    Value *hidden = activate_expert(l, apply_layer(l, rows, layers[0], expert));
    return apply_layer(l, hidden, layers[1], expert);
}

/* Each token takes the k experts that the router scores highest, weighted by the softmax of their
 * scores, or else by `given_shares`. */
static Value *mix_experts(const Lowering *l, const Layer layers[2], Value *given_shares) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *scores = l->inputs[1];
    refuse_attr(l, "use_sparse_mixer");
    require_rank(l, x, 2, 3, "the input");
    require_rank(l, scores, 2, 2, "the router's scores");
    int64_t count = static_size(l, scores->shape.dims[1], "the number of experts");
    int64_t k = attr_int(l, "k", 1);
    if (k < 1 || k > count)
        ir_invalid(b, "a token cannot take %" PRId64 " of %" PRId64 " experts", k, count);
    if (count > MOST_EXPERTS)
        ir_unsupported(b, "it has %" PRId64 " experts, and the limit is %d", count, MOST_EXPERTS);
    Dim tokens = shape_span(x->shape, 0, x->shape.rank - 1), width = from_end(x->shape, 1);
    scores = with_shape(l, scores, SHAPE(tokens, dim_of(count)), "the router's scores");

    Value *choices = top_indices(b, scores, 1, dim_of(k), true);
    Value *shares = given_shares ? with_shape(l, given_shares, scores->shape, "'router_weights'")
                                 : ir_softmax(b, scores, 1u << 1);
    shares = gather_elements(b, shares, choices, 1);
    if (attr_int(l, "normalize_routing_weights", 0))
        shares = ir_div(b, shares, ir_reduce(b, S_ADD, shares, 1u << 1));
    Value *y = apply_experts(l, ir_reshape(b, x, SHAPE(tokens, width)), choices, (int)count,
                             feed_forward, layers);
    y = with_shape(l, y, SHAPE(tokens, dim_of(k), width), "the experts' results");
    return ir_reshape(b, ir_reduce(b, S_ADD, ir_mul(b, y, ir_unsqueeze(b, shares, 2)), 1u << 1),
                      x->shape);
}

static const char third_layer[] = "a third layer";

static Value *lower_moe(Lowering *l) {
    enum { WEIGHTS_1 = 2, BIAS_1, WEIGHTS_2, BIAS_2, WEIGHTS_3 };
    Value **in = l->inputs;
    refuse_inputs(l, WEIGHTS_3, third_layer);
    Layer layers[] = {{in[WEIGHTS_1], in[BIAS_1]},
                      {required_input(l, WEIGHTS_2, "the second layer's weights"), in[BIAS_2]}};
    return mix_experts(l, layers, NULL);
}

static Value *lower_quantized_moe(Lowering *l) {
    enum { FIRST_LAYER = 2, PER_LAYER = 3, ZERO_POINTS = 11, SHARES = 14 };
    static const char *const bits[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits"};
    Value **in = l->inputs;
    attr_choice(l, "quant_type", CHOICES("int"));
    if (attr_int(l, "weights_prepacked", 0) > 0)
        ir_unsupported(l->b, "its weights are packed for a GPU; export the model for the CPU");
    if (in[FIRST_LAYER + 2 * PER_LAYER])
        ir_unsupported(l->b, "export the model without %s", third_layer);
    refuse_inputs(l, SHARES + 1, "global scales or scales of activations");
    Layer layers[2];
    for (int i = 0; i < 2; i++) {
        int first = FIRST_LAYER + PER_LAYER * i;
        Value *weights = required_input(l, first, "a layer's weights");
        layers[i] = (Layer){weights, in[first + 2], required_input(l, first + 1, "its scales"),
                            in[ZERO_POINTS + i], bits[i]};
    }
    return mix_experts(l, layers, in[SHARES]);
}

const OpDef expert_ops[] = {
    {"GroupedMatMul", 29, {3, 4}, FLOATS, lower_grouped_matmul},
    {"MoE",
     1,
     {3, 8},
     FLOATS,
     lower_moe,
     .domain = MICROSOFT_DOMAIN,
     .note = "Up to 512 experts of two layers, without the sparse mixer. SwiGLU is interleaved."},
    {"QMoE",
     1,
     {3, 21},
     FLOATS,
     lower_quantized_moe,
     .domain = MICROSOFT_DOMAIN,
     .note = "As MoE, with integers of 2, 4 or 8 bits. Zero points need blocks."},
    {0},
};
