/* The gates, norms and states that ONNX Runtime has for language models with linear attention. */
#include "onnx/ops/spatial.h"
#include "onnx/ops/standard.h"

enum { STATEFUL_OPSET = 29 };

static Value *silu(Builder *b, Value *x) {
    return ir_mul(b, x, ir_unary(b, S_SIGMOID, x));
}

static Value *lower_scaled_silu(Lowering *l) {
    Value *x = l->inputs[0], *scale = l->inputs[1];
    return silu(l->b, scale ? ir_mul(l->b, x, as_scalar(l, scale, "the scale"))
                            : times(l->b, x, attr_float(l, "alpha", 1)));
}

static Value *lower_gated_add(Lowering *l) {
    Value *x = l->inputs[0];
    refuse_inputs(l, 3, "a projected gate");
    require_rank(l, x, 1, MAX_RANK, "the input");
    Shape rows = shape_with(l->arena, x->shape, x->shape.rank - 1, dim_of(1));
    Value *y = with_shape(l, l->inputs[1], x->shape, "the gated input");
    return ir_add(l->b, x, ir_mul(l->b, y, with_shape(l, l->inputs[2], rows, "the gate")));
}

/* Normalises each run of the last axis that is as long as the scale. */
static Value *lower_gated_norm(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *scale = l->inputs[1];
    require_rank(l, x, 1, MAX_RANK, "the input");
    require_rank(l, scale, 1, 1, "the scale");
    Dim width = from_end(x->shape, 1), run = scale->shape.dims[0], runs = dim_div(width, run);
    ir_require(b, dim_equal(dim_mul(runs, run), width),
               "the input's width, {}, is no multiple of the scale's, {}", SHAPE(width, run));
    Value *y = ir_reshape(b, x, SHAPE(shape_span(x->shape, 0, x->shape.rank - 1), runs, run));
    y = standard(l, (Standard){"RMSNormalization", OPERANDS(y, scale), .inherit = true});
    Value *gate = with_shape(l, l->inputs[2], x->shape, "the gate");
    bool plain = attr_choice(l, "activation", CHOICES("silu", "swish", "sigmoid")) == 2;
    return ir_mul(b, ir_reshape(b, y, x->shape),
                  plain ? ir_unary(b, S_SIGMOID, gate) : silu(b, gate));
}

static Value *lower_attention_gate(Lowering *l) {
    enum { X, BIAS, SCALE, RATE };
    Builder *b = l->b;
    Value **in = l->inputs, *x = with_bias(l, in[X], in[BIAS]);
    if (in[RATE])
        l->outputs[1] = ir_unary(b, S_SIGMOID, with_shape(l, in[RATE], x->shape, "the rate"));
    return ir_mul(b, softplus(b, x), per_channel(l, in[SCALE], from_end(x->shape, 1), "the scale"));
}

/* Its 'kv_num_heads' counts the values' heads. The keys may have fewer, of the queries' size. */
static Value *lower_linear_attention(Lowering *l) {
    Value **in = l->inputs;
    refuse_attr(l, "state_window");
    for (int i = 0; i < 2; i++)
        require_rank(l, in[i], 3, 3, "the queries and keys");
    Dim head_size = dim_div(in[0]->shape.dims[2], dim_of(attr_groups(l, "q_num_heads")));
    int64_t key_heads = static_size(l, dim_div(in[1]->shape.dims[2], head_size), "the keys' width");
    const OnnxAttr *heads = ATTRS(INT_ATTR("kv_num_heads", key_heads),
                                  INT_ATTR("v_num_heads", attr_groups(l, "kv_num_heads")));
    Value **results = standard_outputs(
        l, (Standard){"LinearAttention", in, l->input_count, heads, true, STATEFUL_OPSET});
    l->outputs[1] = results[1];
    l->output_types[1] = input_type(l, in[3] ? 3 : 0);
    return results[0];
}

static Value *lower_causal_conv(Lowering *l) {
    enum { X, WEIGHTS, BIAS, PAST };
    Builder *b = l->b;
    Value **in = l->inputs;
    bool last = attr_int(l, "channels_last", 0);
    for (const char *const *name = CHOICES("state_window", "state_length", "state_update_capacity",
                                           "input_channels", "input_channel_offset");
         *name; name++)
        refuse_attr(l, *name);
    if (attr_int(l, "state_channels_last", -1) == !last)
        ir_unsupported(b, "the state must have the input's layout; export the model for the CPU");
    if (!last)
        return lower_namesake(l);
    require_rank(l, in[X], 3, 3, "the input");
    if (in[PAST])
        require_rank(l, in[PAST], 3, 3, "the past state");
    Value *operands[] = {channels_first(b, in[X]), in[WEIGHTS], in[BIAS],
                         in[PAST] ? channels_first(b, in[PAST]) : NULL};
    Value **results = standard_outputs(l, (Standard){l->def->name, operands, COUNT(operands),
                                                     .inherit = true, .opset = STATEFUL_OPSET});
    l->outputs[1] = channels_last(b, results[1]);
    return channels_last(b, results[0]);
}

#define MICROSOFT .domain = MICROSOFT_DOMAIN

const OpDef microsoft_gated_ops[] = {
    {"ScaledSiLU", 1, {1, 2}, FLOATS, lower_scaled_silu, MICROSOFT},
    {"GatedAdd", 1, {3, 4}, FLOATS, lower_gated_add, MICROSOFT, .note = "Without `gate_weight`."},
    {"GatedRMSNorm", 1, {3, 3}, FLOATS, lower_gated_norm, MICROSOFT},
    {"LinearAttentionGate", 1, {3, 4}, FLOATS, lower_attention_gate, .outputs = 2, MICROSOFT},
    {"LinearAttention",
     1,
     {3, 6},
     FLOATS,
     lower_linear_attention,
     .outputs = 2,
     MICROSOFT,
     .note = "Without `state_window`."},
    {"CausalConvWithState",
     1,
     {2, 4},
     FLOATS,
     lower_causal_conv,
     .variant = STATEFUL_OPSET,
     .outputs = 2,
     MICROSOFT,
     .note = "Along one axis, without `state_window` or the attributes for CUDA."},
    {0},
};
