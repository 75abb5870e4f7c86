/* ONNX Runtime's quantised operators. */
#include "onnx/ops/spatial.h"
#include "onnx/ops/standard.h"

#include <inttypes.h>
#include <string.h>

/* Bytes [rows, n] as float32 [rows, n * 8 / bits]. The lowest bits come first. With `typed`, the
 * codes pass through a type of their own width, by which a product knows to keep them so small. */
static Value *unpack_bits(Builder *b, Value *bytes, int bits, bool typed) {
    int per_byte = 8 / bits;
    if (per_byte == 1)
        return ir_cast(b, bytes, INGOT_FLOAT);
    uint8_t *places = NEW(b->arena, uint8_t, per_byte);
    for (int i = 0; i < per_byte; i++)
        places[i] = (uint8_t)(1 << i * bits);
    Value *fields = ir_div(b, ir_unsqueeze(b, bytes, 2),
                           ir_constant(b, INGOT_UINT8, SHAPE(dim_of(per_byte)), places));
    fields = ir_binary(b, S_AND, fields, ir_like(b, fields, (1 << bits) - 1));
    if (typed)
        fields = ir_cast(b, fields, bits == 4 ? INGOT_UINT4 : INGOT_UINT2);
    return ir_reshape(b, ir_cast(b, fields, INGOT_FLOAT),
                      SHAPE(bytes->shape.dims[0], shape_span(fields->shape, 1, 3)));
}

/* Tools have written these tensors flat and with several axes. */
static Value *as_rows(const Lowering *l, Value *x, Dim rows, Dim width, const char *what) {
    Dim count = shape_elements(x->shape);
    ir_require(l->b, dim_equal(count, dim_mul(rows, width)),
               arena_printf(l->arena,
                            "%s have {} elements, but the sizes, 'bits' and 'block_size' "
                            "call for {} rows of {}",
                            what),
               SHAPE(count, rows, width));
    return ir_reshape(l->b, x, SHAPE(rows, width));
}

static int64_t attr_size(const Lowering *l, const char *name) {
    require_attr(l, name);
    int64_t size = attr_int(l, name, 0);
    if (size < 1 || size > INT32_MAX)
        ir_invalid(l->b, "'%s' is %" PRId64 ", but must be a positive size", name, size);
    return size;
}

static Value *block_zero_points(const Lowering *l, Value *given, Dim rows, Dim blocks, int bits) {
    Builder *b = l->b;
    if (!given)
        return filled(b, INGOT_FLOAT, SHAPE(rows, blocks), 1 << (bits - 1));
    if (given->dtype != INGOT_UINT8) {
        require_type(l, given, FLOATS, "the zero points");
        return as_rows(l, given, rows, blocks, "the zero points");
    }
    given = as_rows(l, given, rows, dim_ceil_div(blocks, dim_of(8 / bits)), "the zero points");
    return slice_range(b, unpack_bits(b, given, bits, false), 1, dim_of(0), blocks);
}

static int attr_bits(const Lowering *l) {
    int64_t bits = attr_int(l, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        ir_unsupported(l->b, "'bits' is %" PRId64 ", but must be 2, 4 or 8", bits);
    return (int)bits;
}

static int64_t checked_block(const Lowering *l, int64_t block) {
    if (block < 16 || block > INT32_MAX || (block & (block - 1)))
        ir_invalid(l->b, "'block_size' is %" PRId64 ", but must be a power of 2 from 16 up", block);
    return block;
}

/* Float32 [rows, depth] from the packed rows of a MatMulNBits. */
static Value *dequantize_rows(const Lowering *l, Value *packed, Value *scales, Value *zero_points,
                              Shape shape, int64_t block, bool for_product) {
    Builder *b = l->b;
    int bits = attr_bits(l);
    Dim rows = shape.dims[0], blocks = dim_ceil_div(shape.dims[1], dim_of(block));
    require_type(l, scales, FLOATS, "the scales");
    Value *w = as_rows(l, packed, rows, dim_mul(blocks, dim_of(block * bits / 8)), "the weights");
    w = ir_reshape(b, unpack_bits(b, w, bits, for_product), SHAPE(rows, blocks, dim_of(block)));
    w = ir_sub(b, w, ir_unsqueeze(b, block_zero_points(l, zero_points, rows, blocks, bits), 2));
    w = ir_mul(b, w, ir_unsqueeze(b, as_rows(l, scales, rows, blocks, "the scales"), 2));
    w = ir_reshape(b, w, SHAPE(rows, dim_mul(blocks, dim_of(block))));
    return slice_range(b, w, 1, dim_of(0), shape.dims[1]);
}

static Value *lower_matmul_nbits(Lowering *l) {
    enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };
    enum { INT8_LEVEL = 4 };
    Builder *b = l->b;
    Value **in = l->inputs;
    int64_t block = checked_block(l, attr_size(l, "block_size"));
    int64_t level = attr_int(l, "accuracy_level", 0);
    if (level < 0 || level > INT8_LEVEL)
        ir_invalid(b, "'accuracy_level' is %" PRId64 ", but must be 0 to 4", level);
    if (in[B]->dtype != INGOT_UINT8)
        ir_invalid(b, "the weights are %s, but must be packed in uint8", dtype_name(in[B]->dtype));
    if (in[GROUPS])
        ir_unsupported(b, "'g_idx' is not supported; quantise the model without reordering");
    refuse_attr(l, "weight_prepacked");
    Dim columns = dim_of(attr_size(l, "N")), depth = dim_of(attr_size(l, "K"));
    Value *w =
        dequantize_rows(l, in[B], in[SCALES], in[ZERO_POINTS], SHAPE(columns, depth), block, true);
    Value *y = ir_matmul(b, in[A], ir_move_axis(b, w, 0, 1));
    return with_bias(l, level == INT8_LEVEL ? ir_allow(b, y, SHORTCUT_A_IN_BYTES) : y, in[BIAS]);
}

static Value *lower_gather_blocks(Lowering *l) {
    enum { DATA, INDICES, SCALES, ZERO_POINTS };
    Builder *b = l->b;
    Value **in = l->inputs, *table;
    Shape shape = in[DATA]->shape;
    int64_t block = checked_block(l, attr_int(l, "block_size", 128));
    int axis = attr_axis(l, "quantize_axis", 1, shape.rank);
    if (in[DATA]->dtype == INGOT_UINT8) {
        if (axis != shape.rank - 1)
            ir_invalid(b, "a table packed in uint8 must have its blocks along its last axis");
        Dim rows = shape_span(shape, 0, axis), per_byte = dim_of(8 / attr_bits(l));
        Dim width = dim_mul(shape.dims[axis], per_byte);
        Dim whole_blocks = dim_mul(dim_ceil_div(width, dim_of(block)), dim_of(block));
        Value *packed = ir_reshape(b, in[DATA], SHAPE(rows, shape.dims[axis]));
        packed = fit_axis(b, packed, 1, dim_div(whole_blocks, per_byte));
        table = dequantize_rows(l, packed, in[SCALES], in[ZERO_POINTS], SHAPE(rows, width), block,
                                false);
        table = ir_reshape(b, table, shape_with(l->arena, shape, axis, width));
    } else {
        table = standard(
            l, (Standard){"DequantizeLinear", OPERANDS(in[DATA], in[SCALES], in[ZERO_POINTS]),
                          ATTRS(INT_ATTR("axis", axis), INT_ATTR("block_size", block))});
    }
    return ir_gather(b, table, in[INDICES], attr_axis(l, "gather_axis", 0, shape.rank));
}

static Value *lower_matmul_to_float(Lowering *l) {
    enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
    Value **in = l->inputs;
    Value *sums =
        standard(l, (Standard){"MatMulInteger", OPERANDS(in[A], in[B], in[A_ZERO], in[B_ZERO])});
    return with_bias(l, scale_sums(l, sums, in[A_SCALE], in[B_SCALE]), in[BIAS]);
}

static Value *lower_dynamic_matmul(Lowering *l) {
    enum { A, B, B_SCALE, B_ZERO, BIAS };
    Value **in = l->inputs;
    Value **a = standard_outputs(l, (Standard){"DynamicQuantizeLinear", in, 1});
    Value *sums = standard(l, (Standard){"MatMulInteger", OPERANDS(a[0], in[B], a[2], in[B_ZERO])});
    return with_bias(l, scale_sums(l, sums, a[1], in[B_SCALE]), in[BIAS]);
}

/* The inputs from `first` on are a tensor, its one scale and its optional zero point. */
static Value *real_input(const Lowering *l, int first) {
    Value *x = required_input(l, first, "a quantised tensor"), *zero = l->inputs[first + 2];
    if (dtype_kind(x->dtype) == KIND_FLOAT || (zero && zero->dtype != x->dtype))
        ir_invalid(l->b, "a quantised tensor and its zero point must have one integer type");
    Value *scale = as_scalar(l, required_input(l, first + 1, "a scale"), "a scale");
    zero = zero ? as_scalar(l, zero, "a zero point") : NULL;
    return standard(l, (Standard){"DequantizeLinear", OPERANDS(x, scale, zero)});
}

/* By the scale at input `first`, and the zero point after it. */
static Value *quantized_output(const Lowering *l, Value *y, int first, DType dtype) {
    Value *scale = as_scalar(l, required_input(l, first, "a scale"), "the output's scale");
    Value *zero = l->inputs[first + 1] ? l->inputs[first + 1] : ir_number(l->b, dtype, 0);
    zero = as_scalar(l, zero, "the output's zero point");
    return standard(l, (Standard){"QuantizeLinear", OPERANDS(y, scale, zero)});
}

static const char *plain_name(const Lowering *l) {
    return l->def->name + strlen("QLinear");
}

static Value *lower_qlinear_binary(Lowering *l) {
    Value *x = real_input(l, 0);
    Value *y = standard(l, (Standard){plain_name(l), OPERANDS(x, real_input(l, 3))});
    return quantized_output(l, y, 6, l->inputs[0]->dtype);
}

static Value *lower_qlinear_unary(Lowering *l) {
    Value *x = real_input(l, 0);
    bool last = attr_int(l, "channels_last", 0);
    if (last) {
        require_rank(l, x, 3, MAX_RANK, "the input");
        x = channels_first(l->b, x);
    }
    x = standard(l, (Standard){plain_name(l), &x, 1, .inherit = true});
    return quantized_output(l, last ? channels_last(l->b, x) : x, 3, l->inputs[0]->dtype);
}

static Value *lower_qlinear_softmax(Lowering *l) {
    Value *x = real_input(l, 0);
    x = standard(l, (Standard){"Softmax", &x, 1, ATTRS(INT_ATTR("axis", attr_int(l, "axis", -1))),
                               .opset = attr_int(l, "opset", 13) < 13 ? 11 : 13});
    return quantized_output(l, x, 3, l->inputs[0]->dtype);
}

static Value *lower_qlinear_concat(Lowering *l) {
    int count = (l->input_count - 2) / 3;
    if (l->input_count != 2 + 3 * count)
        ir_invalid(l->b, "each tensor must come with a scale and a zero point");
    Value **parts = NEW(l->arena, Value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = real_input(l, 2 + 3 * i);
    Value *y = standard(l, (Standard){"Concat", parts, count, .inherit = true});
    return quantized_output(l, y, 0, l->inputs[2]->dtype);
}

static Value *lower_qlinear_where(Lowering *l) {
    Value *x = real_input(l, 1), *y = real_input(l, 4);
    return quantized_output(l, ir_select(l->b, l->inputs[0], x, y), 7, l->inputs[1]->dtype);
}

static Value *lower_qgemm(Lowering *l) {
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE };
    Builder *b = l->b;
    Value **in = l->inputs;
    require_rank(l, in[A], 2, 2, "A");
    require_rank(l, in[B], 2, 2, "B");
    Value *x = attr_int(l, "transA", 0) ? ir_move_axis(b, in[A], 0, 1) : in[A];
    Value *w = attr_int(l, "transB", 0) ? ir_move_axis(b, in[B], 0, 1) : in[B];
    Value *sums = standard(l, (Standard){"MatMulInteger", OPERANDS(x, w, in[A_ZERO], in[B_ZERO])});
    if (in[C])
        sums = ir_add(b, sums, ir_broadcast(b, in[C], sums->shape));
    Value *x_scale = times(b, as_scalar(l, in[A_SCALE], "A's scale"), attr_float(l, "alpha", 1));
    Value *y = scale_sums(l, sums, x_scale, in[B_SCALE]);
    return in[Y_SCALE] ? quantized_output(l, y, Y_SCALE, in[A]->dtype) : y;
}

static Value *lower_matmul_integer16(Lowering *l) {
    Builder *b = l->b;
    if (l->inputs[0]->dtype != INGOT_INT16 || l->inputs[1]->dtype != INGOT_INT16)
        ir_invalid(b, "the operands must be int16");
    return ir_matmul(b, ir_cast(b, l->inputs[0], INGOT_INT32),
                     ir_cast(b, l->inputs[1], INGOT_INT32));
}

/* Applies a standard operator on images to the node's inputs, the first of which has its channels
 * last, as the result then has. */
static Value *on_channels_last(const Lowering *l, const char *op) {
    require_rank(l, l->inputs[0], 3, MAX_RANK, "the input");
    Value **operands = COPY(l->arena, Value *, l->inputs, l->input_count);
    operands[0] = channels_first(l->b, operands[0]);
    return channels_last(l->b,
                         standard(l, (Standard){op, operands, l->input_count, .inherit = true}));
}

static Value *lower_qlinear_conv(Lowering *l) {
    return attr_int(l, "channels_last", 0) ? on_channels_last(l, "QLinearConv") : lower_namesake(l);
}

static Value *lower_nhwc_max_pool(Lowering *l) {
    return on_channels_last(l, "MaxPool");
}

/* Dequantises the tables and the norm's vectors, which leaves an EmbedLayerNormalization. */
static Value *lower_quantized_embed_norm(Lowering *l) {
    enum { FIRST_TENSOR = 2, TENSORS = 5, FIRST_SCALE = 8, FIRST_ZERO = 13 };
    Value **operands = COPY(l->arena, Value *, l->inputs, FIRST_SCALE);
    for (int i = 0; i < TENSORS; i++) {
        Value **x = &operands[FIRST_TENSOR + i];
        if (!*x)
            continue;
        Value *scale = as_scalar(l, required_input(l, FIRST_SCALE + i, "a scale"), "a scale");
        *x = standard(
            l, (Standard){"DequantizeLinear", OPERANDS(*x, scale, l->inputs[FIRST_ZERO + i])});
    }
    Value **results =
        standard_outputs(l, (Standard){"EmbedLayerNormalization", operands, FIRST_SCALE,
                                       .inherit = true, .domain = MICROSOFT_DOMAIN});
    l->outputs[1] = results[1];
    return results[0];
}

/* What the 4-bit codes of bitsandbytes stand for, by `quant_type`: FP4 and NF4. */
static const float bnb4_levels[2][16] = {
    {0, 1 / 192.f, 8 / 12.f, 1, 4 / 12.f, 6 / 12.f, 2 / 12.f, 3 / 12.f, -0.f, -1 / 192.f, -8 / 12.f,
     -1, -4 / 12.f, -6 / 12.f, -2 / 12.f, -3 / 12.f},
    {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0,
     0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1},
};

/* The blocks run through the whole matrix [N, K], and a byte's high half comes first. */
static Value *lower_matmul_bnb4(Lowering *l) {
    enum { A, B, PEAKS };
    Builder *b = l->b;
    Value **in = l->inputs;
    require_attr(l, "quant_type");
    int64_t type = attr_int(l, "quant_type", 0);
    if (type != 0 && type != 1)
        ir_invalid(b, "'quant_type' is %" PRId64 ", but must be 0 for FP4 or 1 for NF4", type);
    if (in[B]->dtype != INGOT_UINT8)
        ir_invalid(b, "the weights are %s, but must be packed in uint8", dtype_name(in[B]->dtype));
    Dim columns = dim_of(attr_size(l, "N")), depth = dim_of(attr_size(l, "K"));
    Dim block = dim_of(checked_block(l, attr_size(l, "block_size"))), two = dim_of(2);
    Dim count = dim_mul(columns, depth), blocks = dim_ceil_div(count, block);

    float *pairs = NEW(l->arena, float, 2 * 256);
    for (size_t byte = 0; byte < 256; byte++) {
        pairs[2 * byte] = bnb4_levels[type][byte >> 4];
        pairs[2 * byte + 1] = bnb4_levels[type][byte & 15];
    }
    Value *bytes =
        with_shape(l, flattened(b, in[B]), SHAPE(dim_ceil_div(count, two)), "the weights");
    bytes = fit_axis(b, bytes, 0, dim_mul(blocks, dim_div(block, two)));
    Value *w = ir_gather(b, ir_constant(b, INGOT_FLOAT, SHAPE(dim_of(256), two), pairs), bytes, 0);
    Value *peaks = with_shape(l, flattened(b, in[PEAKS]), SHAPE(blocks), "absmax");
    w = ir_mul(b, ir_reshape(b, w, SHAPE(blocks, block)), ir_unsqueeze(b, peaks, 1));
    w = ir_reshape(b, slice_range(b, flattened(b, w), 0, dim_of(0), count), SHAPE(columns, depth));
    return ir_matmul(b, in[A], attr_int(l, "transB", 1) ? ir_move_axis(b, w, 0, 1) : w);
}

#define MICROSOFT .domain = MICROSOFT_DOMAIN

const OpDef microsoft_quantized_ops[] = {
    {"MatMulNBits",
     1,
     {3, 6},
     FLOATS,
     lower_matmul_nbits,
     MICROSOFT,
     .note = "2, 4 or 8 bits, without `g_idx`. `accuracy_level` 4 rounds the input to 8 bits."},
    {"GatherBlockQuantized", 1, {3, 4}, INTEGERS, lower_gather_blocks, MICROSOFT},
    {"MatMulIntegerToFloat", 1, {4, 7}, INTEGERS, lower_matmul_to_float, MICROSOFT},
    {"DynamicQuantizeMatMul", 1, {3, 5}, FLOATS, lower_dynamic_matmul, MICROSOFT},
    {"QGemm", 1, {6, 9}, INTEGERS, lower_qgemm, MICROSOFT},
    {"QLinearAdd", 1, {2, 8}, INTEGERS, lower_qlinear_binary, MICROSOFT},
    {"QLinearMul", 1, {2, 8}, INTEGERS, lower_qlinear_binary, MICROSOFT},
    {"QLinearSigmoid", 1, {2, 5}, INTEGERS, lower_qlinear_unary, MICROSOFT},
    {"QLinearLeakyRelu", 1, {2, 5}, INTEGERS, lower_qlinear_unary, MICROSOFT},
    {"QLinearAveragePool", 1, {2, 5}, INTEGERS, lower_qlinear_unary, MICROSOFT},
    {"QLinearGlobalAveragePool", 1, {2, 5}, INTEGERS, lower_qlinear_unary, MICROSOFT},
    {"QLinearSoftmax", 1, {2, 5}, INTEGERS, lower_qlinear_softmax, MICROSOFT},
    {"QLinearConcat", 1, {5, VARIADIC}, FLOATS, lower_qlinear_concat, MICROSOFT},
    {"QLinearWhere", 1, {9, 9}, BOOLS, lower_qlinear_where, MICROSOFT},
    {"QLinearConv", 1, {8, 9}, INTEGERS, lower_qlinear_conv, MICROSOFT},
    {"NhwcMaxPool", 1, {1, 1}, INTEGERS, lower_nhwc_max_pool, MICROSOFT},
    {"QEmbedLayerNormalization",
     1,
     {1, 18},
     INTEGERS,
     lower_quantized_embed_norm,
     .outputs = 2,
     MICROSOFT},
    {"MatMulInteger16", 1, {2, 2}, SIGNED, lower_matmul_integer16, MICROSOFT},
    {"MatMulBnb4",
     1,
     {3, 3},
     FLOATS,
     lower_matmul_bnb4,
     MICROSOFT,
     .note = "The weights are expanded to float32."},
    {"QuantizeLinear", 1, {2, 3}, NUMBERS, lower_namesake, MICROSOFT},
    {"DequantizeLinear", 1, {2, 3}, NUMBERS, lower_namesake, MICROSOFT},
    {0},
};
