/* The norms, activations and products that ONNX Runtime's optimiser fuses. They are taken apart
 * again, and fused by the planner as any other graph is. */
#include "onnx/ops/spatial.h"
#include "onnx/ops/standard.h"

#include <string.h>

enum { CENTRED, SIMPLIFIED };
enum { EXACT_GELU, TANH_GELU };

static Value *lower_simplified_norm(Lowering *l) {
    l->output_types[0] = input_type(l, 1);
    return standard(l, (Standard){"RMSNormalization", l->inputs, 2, .inherit = true});
}

static Value **norm_of_rows(const Lowering *l, int kind, Value *x, Value *scale, Value *shift) {
    require_rank(l, x, 2, 3, "the input");
    Dim width = x->shape.dims[x->shape.rank - 1];
    Value *operands[] = {x, per_channel(l, scale, width, "gamma"),
                         shift ? per_channel(l, shift, width, "beta") : NULL};
    return standard_outputs(
        l, (Standard){kind == CENTRED ? "LayerNormalization" : "RMSNormalization", operands,
                      kind == CENTRED ? 3 : 2,
                      ATTRS(FLOAT_ATTR("epsilon", attr_float(l, "epsilon", 1e-12f)))});
}

static Value *lower_skip_norm(Lowering *l) {
    Value **in = l->inputs;
    bool centred = l->def->variant == CENTRED;
    Value *sum = ir_add(l->b, with_bias(l, in[0], in[centred ? 4 : 3]),
                        ir_broadcast(l->b, in[1], in[0]->shape));
    Value **results = norm_of_rows(l, l->def->variant, sum, in[2], centred ? in[3] : NULL);
    for (int i = 1; centred && i < 3; i++) {
        l->outputs[i] = results[i];
        l->output_types[i] = INGOT_FLOAT;
    }
    l->outputs[3] = sum;
    return results[0];
}

static Value *embed(const Lowering *l, int table, Value *ids, const char *what) {
    require_rank(l, required_input(l, table, what), 2, 2, what);
    return ir_gather(l->b, l->inputs[table], ir_checked_position(l->b, ids), 0);
}

static Value *lower_embed_norm(Lowering *l) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
    Builder *b = l->b;
    Value **in = l->inputs;
    require_rank(l, in[IDS], 2, 2, "the token ids");
    Shape tokens = in[IDS]->shape;
    Value *sum = embed(l, WORDS, in[IDS], "the word embedding");
    Value *places = in[POSITION_IDS] ? in[POSITION_IDS] : ir_iota(b, tokens.dims[1]);
    sum = ir_add(
        b, sum, ir_broadcast(b, embed(l, POSITIONS, places, "the position embedding"), sum->shape));
    if (in[SEGMENT_IDS]) {
        Value *ids = with_shape(l, in[SEGMENT_IDS], tokens, "the segment ids");
        sum = ir_add(b, sum, embed(l, SEGMENTS, ids, "the segment embedding"));
    }
    Value *present = in[MASK] ? equals_number(b, with_shape(l, in[MASK], tokens, "the mask"), 1)
                              : filled(b, INGOT_BOOL, tokens, 0);
    l->outputs[1] = ir_squeeze(b, ir_reduce(b, S_ADD, ir_cast(b, present, INGOT_INT32), 1 << 1), 1);
    l->outputs[2] = sum;
    return norm_of_rows(l, CENTRED, sum, required_input(l, GAMMA, "gamma"), in[BETA])[0];
}

static Value *lower_gelu(Lowering *l) {
    const OnnxAttr tanh = {"approximate", .kind = ATTR_STRING,
                           .text = {(const uint8_t *)"tanh", 4}};
    Value *x = with_bias(l, l->inputs[0], l->input_count > 1 ? l->inputs[1] : NULL);
    return standard(l,
                    (Standard){"Gelu", &x, 1, l->def->variant == TANH_GELU ? ATTRS(tanh) : NULL});
}

static Value *lower_quick_gelu(Lowering *l) {
    return standard(l, (Standard){"Swish", l->inputs, 1,
                                  ATTRS(FLOAT_ATTR("alpha", attr_float(l, "alpha", 1.702f))),
                                  .opset = 24});
}

static Value *matmul_operand(const Lowering *l, int input, const char *swap, const char *batch) {
    Value *x = l->inputs[input];
    int rank = x->shape.rank;
    if (attr_int(l, batch, 0)) {
        require_rank(l, x, 3, MAX_RANK, "an operand whose batch is transposed");
        x = ir_move_axis(l->b, x, 0, rank - 2);
    }
    return attr_int(l, swap, 0) && rank > 1 ? ir_move_axis(l->b, x, rank - 1, rank - 2) : x;
}

static Value *lower_fused_matmul(Lowering *l) {
    Value *x = matmul_operand(l, 0, "transA", "transBatchA");
    Value *y = ir_matmul(l->b, x, matmul_operand(l, 1, "transB", "transBatchB"));
    return times(l->b, y, attr_float(l, "alpha", 1));
}

static Value *activate(const Lowering *l, Value *x, const OnnxAttr *parameters) {
    const char *const *names =
        CHOICES("", "Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Sigmoid", "HardSigmoid",
                "HardSwish", "Tanh", "Softplus", "Softsign");
    int choice = attr_choice(l, "activation", names);
    return choice ? standard(l, (Standard){names[choice], &x, 1, parameters}) : x;
}

static Value *lower_fused_gemm(Lowering *l) {
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    OnnxAttr parameters[COUNT(names) + 1] = {0}, *next = parameters;
    for (size_t i = 0; i < COUNT(names); i++)
        if (has_attr(l, names[i]))
            *next++ = (OnnxAttr)FLOAT_ATTR(strchr(names[i], '_') + 1, attr_float(l, names[i], 0));
    return activate(l, standard(l, (Standard){"Gemm", l->inputs, 3, .inherit = true}), parameters);
}

static Value *lower_fused_conv(Lowering *l) {
    Builder *b = l->b;
    Value *y = standard(l, (Standard){"Conv", l->inputs, 3, .inherit = true});
    if (l->inputs[3])
        y = ir_add(b, y, with_shape(l, l->inputs[3], y->shape, "the addend"));
    Floats given = attr_floats(l, "activation_params");
    if (strcmp(attr_string(l, "activation", ""), "Clip") == 0) {
        if (given.count != 2)
            ir_invalid(b, "'activation_params' must hold the two limits of Clip");
        return clamp(b, y, ir_like(b, y, given.items[0]), ir_like(b, y, given.items[1]));
    }
    OnnxAttr parameters[3] = {0};
    for (int i = 0; i < smaller(given.count, 2); i++)
        parameters[i] = (OnnxAttr)FLOAT_ATTR(i ? "beta" : "alpha", given.items[i]);
    return activate(l, y, parameters);
}

#define FUSED .domain = MICROSOFT_DOMAIN

const OpDef microsoft_fused_ops[] = {
    {"SimplifiedLayerNormalization",
     1,
     {2, 2},
     FLOATS,
     lower_simplified_norm,
     .outputs = 2,
     .note = "ONNX Runtime's. Only the first output."},
    {"SimplifiedLayerNormalization",
     1,
     {2, 2},
     FLOATS,
     lower_simplified_norm,
     .outputs = 2,
     .domain = MICROSOFT_DOMAIN,
     .note = "Only the first output."},
    {"SkipLayerNormalization", 1, {3, 5}, FLOATS, lower_skip_norm, .outputs = 4, FUSED},
    {"SkipSimplifiedLayerNormalization",
     1,
     {3, 4},
     FLOATS,
     lower_skip_norm,
     .variant = SIMPLIFIED,
     .outputs = 4,
     FUSED,
     .note = "Without the outputs for training."},
    {"EmbedLayerNormalization", 1, {1, 9}, INTEGERS, lower_embed_norm, .outputs = 3, FUSED},
    {"Gelu", 1, {1, 1}, FLOATS, lower_gelu, FUSED},
    {"BiasGelu", 1, {2, 2}, FLOATS, lower_gelu, FUSED},
    {"FastGelu", 1, {1, 2}, FLOATS, lower_gelu, .variant = TANH_GELU, FUSED},
    {"QuickGelu", 1, {1, 1}, FLOATS, lower_quick_gelu, FUSED},
    {"FusedMatMul", 1, {2, 2}, FLOATS, lower_fused_matmul, FUSED},
    {"TransposeMatMul", 1, {2, 2}, FLOATS, lower_fused_matmul, FUSED},
    {"FusedGemm", 1, {2, 3}, FLOATS, lower_fused_gemm, FUSED},
    {"FusedConv", 1, {2, 4}, FLOATS, lower_fused_conv, FUSED},
    {0},
};
