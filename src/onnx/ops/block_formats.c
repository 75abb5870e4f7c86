/* DequantizePacked: GGUF's block formats, described by a table and decoded by primitives, so that
 * packed weights are decoded once, while compiling.
 *
 * An element is scale * factor * (code + bias), and in some formats a minimum is then applied.
 * A block has one scale, and a factor for each of its equal parts. */
#include "onnx/ops/formulas.h"
#include "onnx/ops/tables.h"

#include <math.h>
#include <string.h>

/* Numbers of `bits` bits in `bytes` bytes. Each run of `run` bytes gives the lowest bits of all its
 * bytes, then their next bits, and so on. With 8 bits they are signed. */
typedef struct {
    int at, bytes, bits, run;
} BitField;

/* `high` lies above the bits of `low`. */
typedef struct {
    BitField low, high;
    int bias;
} Code;

typedef enum { SCALE_HALF, SCALE_FLOAT, SCALE_POWER_OF_TWO, SCALE_FOUR_E4M3 } ScaleKind;
typedef enum {
    PLAIN,
    ADDS_MINIMUM,    /* a half that follows the scale */
    NIBBLE_PAIRS,    /* each byte of the factors also holds a multiple of the minimum to subtract */
    SIX_BIT_FACTORS, /* eight factors and eight such multiples, in twelve bytes */
    BASE_THREE,      /* the codes are digits of fractions */
} BlockVariant;

typedef struct {
    const char *name;
    int elements, bytes, scale_at;
    Code code, factors;
    BlockVariant variant;
    const int8_t *levels; /* what the codes stand for, if not themselves */
    ScaleKind scale_kind;
} BlockFormat;

static const int8_t uneven[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t twice_e2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
static const int8_t signs[16] = {-1, 1};

static const BlockFormat formats[] = {
    {"gguf:q1_0", 128, 18, 0, {{2, 16, 1, 1}}, .levels = signs},
    {"gguf:q2_0", 64, 18, 0, {{2, 16, 2, 1}, .bias = -1}},
    {"gguf:q4_0", 32, 18, 0, {{2, 16, 4, 16}, .bias = -8}},
    {"gguf:q4_1", 32, 20, 0, {{4, 16, 4, 16}}, .variant = ADDS_MINIMUM},
    {"gguf:q5_0", 32, 22, 0, {{6, 16, 4, 16}, {2, 4, 1, 1}, -16}},
    {"gguf:q5_1", 32, 24, 0, {{8, 16, 4, 16}, {4, 4, 1, 1}}, .variant = ADDS_MINIMUM},
    {"gguf:q8_0", 32, 34, 0, {{2, 32, 8}}},
    {"gguf:q8_1", 32, 36, 0, {{4, 32, 8}}},
    {"gguf:q2_k", 256, 84, 80, {{16, 64, 2, 32}}, {{0, 16, 4, 16}}, NIBBLE_PAIRS},
    {"gguf:q3_k",
     256,
     110,
     108,
     {{32, 64, 2, 32}, {0, 32, 1, 32}, -4},
     {{96, 8, 4, 8}, {104, 4, 2, 4}, -32}},
    {"gguf:q4_k", 256, 144, 0, {{16, 128, 4, 32}}, .variant = SIX_BIT_FACTORS},
    {"gguf:q5_k", 256, 176, 0, {{48, 128, 4, 32}, {16, 32, 1, 32}}, .variant = SIX_BIT_FACTORS},
    {"gguf:q6_k", 256, 210, 208, {{0, 128, 4, 64}, {128, 64, 2, 32}, -32}, {{192, 16, 8}}},
    {"gguf:q8_k", 256, 292, 0, {{4, 256, 8}}, .scale_kind = SCALE_FLOAT},
    {"gguf:iq4_nl", 32, 18, 0, {{2, 16, 4, 16}}, .levels = uneven},
    {"gguf:iq4_xs",
     256,
     136,
     0,
     {{8, 128, 4, 16}},
     {{4, 4, 4, 1}, {2, 2, 2, 1}, -32},
     .levels = uneven},
    {"gguf:tq1_0", 256, 54, 52, .variant = BASE_THREE},
    {"gguf:tq2_0", 256, 66, 64, {{0, 64, 2, 32}, .bias = -1}},
    {"gguf:mxfp4",
     32,
     17,
     0,
     {{1, 16, 4, 16}},
     .levels = twice_e2m1,
     .scale_kind = SCALE_POWER_OF_TWO},
    {"gguf:nvfp4", 64, 36, 0, {{4, 32, 4, 8}}, .levels = twice_e2m1, .scale_kind = SCALE_FOUR_E4M3},
};

/* The functions below take the blocks as uint8 [blocks, bytes], and give [blocks, numbers]. */

static Value *columns(Builder *b, Value *x, int start, int count) {
    return slice_range(b, x, 1, dim_of(start), dim_of(count));
}

static Value *bits_of(Builder *b, Value *x, Value *lowest, int count) {
    return ir_binary(b, S_AND, ir_binary(b, S_SHIFT_RIGHT, x, lowest),
                     ir_like(b, x, (1 << count) - 1));
}

static Value *merge_columns(Builder *b, Value *x) {
    return ir_reshape(b, x, SHAPE(x->shape.dims[0], shape_span(x->shape, 1, x->shape.rank)));
}

static Value *read_field(Builder *b, Value *blocks, BitField field) {
    Value *bytes = columns(b, blocks, field.at, field.bytes);
    if (field.bits == 8)
        return ir_cast(b, bytes, INGOT_INT8);
    bytes = ir_reshape(b, bytes,
                       SHAPE(blocks->shape.dims[0], dim_of(field.bytes / field.run), dim_of(1),
                             dim_of(field.run)));
    Value *shifts =
        ir_cast(b, times(b, iota_along(b, dim_of(8 / field.bits), 0, 2), field.bits), INGOT_UINT8);
    return merge_columns(b, ir_cast(b, bits_of(b, bytes, shifts, field.bits), INGOT_INT8));
}

static Value *read_code(Builder *b, Value *blocks, Code code) {
    Value *x = read_field(b, blocks, code.low);
    if (code.high.bits)
        x = ir_add(b, x, times(b, read_field(b, blocks, code.high), 1 << code.low.bits));
    return plus(b, x, code.bias);
}

/* A byte is a fraction of 256, whose first digits in base three are the codes. */
static Value *read_base_three(Builder *b, Value *blocks) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    static const struct { int at, bytes, digits; } runs[] = {{0, 32, 5}, {32, 16, 5}, {48, 4, 4}};
    Value *parts[COUNT(runs)];
    for (size_t i = 0; i < COUNT(runs); i++) {
        Value *shifted =
            ir_mul(b, ir_unsqueeze(b, columns(b, blocks, runs[i].at, runs[i].bytes), 1),
                   ir_constant(b, INGOT_UINT8, SHAPE(dim_of(runs[i].digits), dim_of(1)), powers));
        shifted = times(b, ir_cast(b, shifted, INGOT_INT32), 3);
        parts[i] = merge_columns(b, plus(b, bits_of(b, shifted, ir_like(b, shifted, 8), 2), -1));
    }
    return ir_concat(b, parts, COUNT(runs), 1);
}

/* The first four have a byte each. The others have their top bits in those bytes too, and their
 * low bits in one half, `which`, of the last four bytes. */
static Value *read_six_bits(Builder *b, Value *blocks, int which) {
    Value *own = columns(b, blocks, 4 + 4 * which, 4), *last = columns(b, blocks, 12, 4);
    Value *later = ir_add(b, bits_of(b, last, ir_like(b, last, 4 * which), 4),
                          times(b, bits_of(b, own, ir_like(b, own, 6), 2), 16));
    return ir_concat(b, OPERANDS(bits_of(b, own, ir_like(b, own, 0), 6), later), 1);
}

static Value *look_up(Builder *b, DType dtype, const void *table, int count, Value *index) {
    return ir_cast(b, ir_gather(b, ir_constant(b, dtype, SHAPE(dim_of(count)), table), index, 0),
                   INGOT_FLOAT);
}

/* An IEEE number of 2 or 4 bytes, from its fields. */
static Value *read_float(Builder *b, Value *blocks, int at, int bytes) {
    int exponent_bits = bytes == 2 ? 5 : 8, fraction_bits = 8 * bytes - 1 - exponent_bits;
    int count = 1 << exponent_bits;
    float *units = NEW(b->arena, float, count);
    for (int e = 0; e < count; e++)
        units[e] =
            e == count - 1 ? INFINITY : ldexpf(1, (e ? e : 1) - (count / 2 - 1) - fraction_bits);
    Value *word = ir_integer(b, INGOT_UINT32, 0);
    for (int i = bytes - 1; i >= 0; i--)
        word =
            ir_add(b, times(b, word, 256), ir_cast(b, columns(b, blocks, at + i, 1), INGOT_UINT32));
    Value *exponent = bits_of(b, word, ir_like(b, word, fraction_bits), exponent_bits);
    Value *fraction = bits_of(b, word, ir_like(b, word, 0), fraction_bits);
    Value *digits = ir_select(b, equals_number(b, exponent, 0), fraction,
                              plus(b, fraction, 1 << fraction_bits));
    Value *size =
        ir_mul(b, ir_cast(b, digits, INGOT_FLOAT), look_up(b, INGOT_FLOAT, units, count, exponent));
    Value *finite_or_whole =
        ir_binary(b, S_OR, ir_binary(b, S_LESS, exponent, ir_like(b, word, count - 1)),
                  equals_number(b, fraction, 0));
    size = ir_select(b, finite_or_whole, size, ir_like(b, size, NAN));
    Value *positive = equals_number(b, bits_of(b, word, ir_like(b, word, 8 * bytes - 1), 1), 0);
    return ir_select(b, positive, size, ir_unary(b, S_NEG, size));
}

/* The one-byte scales are halved, because their formats' levels are doubled. */
static Value *read_scale(Builder *b, Value *blocks, const BlockFormat *format) {
    if (format->scale_kind <= SCALE_FLOAT)
        return read_float(b, blocks, format->scale_at, format->scale_kind == SCALE_HALF ? 2 : 4);
    bool powers = format->scale_kind == SCALE_POWER_OF_TWO;
    float *scales = NEW(b->arena, float, 256);
    for (int byte = 0; byte < 256; byte++) {
        int exponent = byte >> 3 & 15, digits = (byte & 7) + (exponent ? 8 : 0);
        scales[byte] = powers        ? ldexpf(1, byte - 128)
                       : byte == 127 ? 0
                                     : ldexpf((float)digits, (exponent ? exponent : 1) - 11);
    }
    return look_up(b, INGOT_FLOAT, scales, 256, columns(b, blocks, 0, powers ? 1 : 4));
}

/* NULL if the format has none. `which` is 0 for the scale's, and 1 for the minimum's. */
static Value *read_factors(Builder *b, Value *blocks, const BlockFormat *format, int which) {
    Value *factors = NULL;
    if (format->variant == SIX_BIT_FACTORS)
        factors = read_six_bits(b, blocks, which);
    else if (format->variant == NIBBLE_PAIRS)
        factors = columns(b, read_code(b, blocks, format->factors), 16 * which, 16);
    else if (format->factors.low.bits && which == 0)
        factors = read_code(b, blocks, format->factors);
    return factors ? ir_cast(b, factors, INGOT_FLOAT) : NULL;
}

static Value *decode_blocks(Builder *b, Value *blocks, const BlockFormat *format) {
    Value *codes = format->variant == BASE_THREE ? read_base_three(b, blocks)
                                                 : read_code(b, blocks, format->code);
    codes = format->levels ? look_up(b, INGOT_INT8, format->levels, 16, codes)
                           : ir_cast(b, codes, INGOT_FLOAT);
    Value *scales =
        accumulate(b, S_MUL, read_factors(b, blocks, format, 0), read_scale(b, blocks, format));
    Dim parts = scales->shape.dims[1];
    codes = ir_reshape(
        b, codes, SHAPE(blocks->shape.dims[0], parts, dim_div(dim_of(format->elements), parts)));
    Value *y = ir_mul(b, ir_unsqueeze(b, scales, 2), codes);
    if (format->variant == PLAIN || format->variant == BASE_THREE)
        return y;
    Value *minima = accumulate(b, S_MUL, read_factors(b, blocks, format, 1),
                               read_float(b, blocks, format->scale_at + 2, 2));
    return ir_binary(b, format->variant == ADDS_MINIMUM ? S_ADD : S_SUB, y,
                     ir_unsqueeze(b, minima, 2));
}

static const BlockFormat *attr_format(const Lowering *l) {
    const char *name = attr_string(l, "format", "");
    for (size_t i = 0; i < COUNT(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
    ir_unsupported(l->b, "the format '%s' is not supported; quantise to another, such as gguf:q4_k",
                   name);
}

static Value *lower_dequantize_packed(Lowering *l) {
    Builder *b = l->b;
    const BlockFormat *format = attr_format(l);
    Shape shape = attr_shape(l, "shape");
    if (l->inputs[0]->dtype != INGOT_UINT8 || shape.rank == 0 ||
        shape.dims[shape.rank - 1].constant % format->elements)
        ir_invalid(b, "the input must be uint8, and 'shape' must end in a multiple of %d",
                   format->elements);
    Dim count = dim_div(shape_elements(shape), dim_of(format->elements)),
        bytes = dim_of(format->bytes);
    Value *blocks = with_shape(l, l->inputs[0], SHAPE(dim_mul(count, bytes)), "the input");
    Value *y = decode_blocks(b, ir_reshape(b, blocks, SHAPE(count, bytes)), format);
    return ir_cast(b, ir_reshape(b, y, shape), attr_dtype(l, "output_dtype", INGOT_FLOAT));
}

const OpDef block_format_ops[] = {
    {"DequantizePacked",
     29,
     {1, 1},
     UNSIGNED,
     lower_dequantize_packed,
     .note = "All formats but the IQ1, IQ2 and IQ3 families."},
    {0},
};
