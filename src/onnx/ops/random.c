/* Random operators. Each element is a hash of the seed and its position, so generating it is
 * ordinary elementwise work that fuses and gives the same numbers on any number of threads. */
#include "onnx/importer.h"
#include "onnx/ops/formulas.h"
#include "onnx/ops/tables.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static Value *word(Builder *b, uint64_t value) {
    return ir_integer(b, INGOT_UINT64, (int64_t)value);
}

static Value *shift_right(Builder *b, Value *x, int bits) {
    return ir_binary(b, S_SHIFT_RIGHT, x, word(b, (uint64_t)bits));
}

/* The finaliser of SplitMix64. */
static Value *scramble(Builder *b, Value *x) {
    x = ir_mul(b, ir_binary(b, S_XOR, x, shift_right(b, x, 30)), word(b, 0xbf58476d1ce4e5b9));
    x = ir_mul(b, ir_binary(b, S_XOR, x, shift_right(b, x, 27)), word(b, 0x94d049bb133111eb));
    return ir_binary(b, S_XOR, x, shift_right(b, x, 31));
}

static uint64_t given_seed(const Lowering *l) {
    if (strcmp(l->def->name, "Dropout") == 0)
        return (uint64_t)attr_int(l, "seed", 0);
    double seed = attr_float(l, "seed", 0);
    uint64_t bits;
    memcpy(&bits, &seed, sizeof bits);
    return bits;
}

static Value *word_from(Builder *b, KernelId kernel) {
    TensorType type = {INGOT_INT64, SCALAR_SHAPE};
    return ir_cast(b, call_kernel(b, kernel, NULL, 0, type, SCALAR_SHAPE), INGOT_UINT64);
}

/* With a given seed every context draws the same sequence, in which each run and each iteration of
 * a loop has numbers of its own. */
static Value *seed_of(const Lowering *l) {
    Builder *b = l->b;
    if (!has_attr(l, "seed"))
        return word_from(b, K_FRESH_SEED);
    Value *seed = ir_add(b, word(b, given_seed(l)), scramble(b, word_from(b, K_RUN_NUMBER)));
    EACH (iteration, l->scope->iterations)
        seed = ir_add(b, scramble(b, seed), size_as(b, *iteration, INGOT_UINT64));
    return seed;
}

/* 64 random bits for each element. */
static Value *random_words(const Lowering *l, Shape shape) {
    Builder *b = l->b;
    Value *counter = ir_cast(b, plus(b, ir_iota(b, shape_elements(shape)), 1), INGOT_UINT64);
    Value *state =
        ir_add(b, scramble(b, seed_of(l)), ir_mul(b, counter, word(b, 0x9e3779b97f4a7c15)));
    return ir_reshape(b, scramble(b, state), shape);
}

/* In [0, 1), from as many of the top bits as the type holds exactly. */
static Value *to_unit_interval(Builder *b, Value *words, DType dtype) {
    int bits = dtype == INGOT_DOUBLE     ? 53
               : dtype == INGOT_FLOAT16  ? 11
               : dtype == INGOT_BFLOAT16 ? 8
                                         : 24;
    Value *top =
        ir_cast(b, shift_right(b, words, 64 - bits), bits > 31 ? INGOT_INT64 : INGOT_INT32);
    return times(b, ir_cast(b, top, bits > 24 ? INGOT_DOUBLE : INGOT_FLOAT), ldexp(1, -bits));
}

static Value *uniform(const Lowering *l, Shape shape, DType dtype) {
    return to_unit_interval(l->b, random_words(l, shape), dtype);
}

static TensorType generated_type(const Lowering *l) {
    Value *like = l->input_count > 0 ? l->inputs[0] : NULL;
    DType dtype = l->output_types[0] =
        attr_dtype(l, "dtype", like ? input_type(l, 0) : INGOT_FLOAT);
    if (dtype_kind(dtype) != KIND_FLOAT)
        ir_invalid(l->b, "the result would be %s; set 'dtype' to a float type", dtype_name(dtype));
    return (TensorType){dtype, like ? like->shape : attr_shape(l, "shape")};
}

static Value *lower_random_uniform(Lowering *l) {
    TensorType type = generated_type(l);
    double low = attr_float(l, "low", 0), high = attr_float(l, "high", 1);
    Value *y = plus(l->b, times(l->b, uniform(l, type.shape, type.dtype), high - low), low);
    return ir_cast(l->b, y, type.dtype);
}

/* Box and Muller's transform, of the two halves of a word. */
static Value *lower_random_normal(Lowering *l) {
    Builder *b = l->b;
    TensorType type = generated_type(l);
    DType dtype = type.dtype == INGOT_DOUBLE ? INGOT_DOUBLE : INGOT_FLOAT;
    Value *words = random_words(l, type.shape);
    Value *radius = ir_unary(b, S_LOG, subtracted_from(b, 1, to_unit_interval(b, words, dtype)));
    radius = ir_unary(b, S_SQRT, times(b, radius, -2));
    Value *turn = to_unit_interval(b, ir_binary(b, S_SHIFT_LEFT, words, word(b, 32)), dtype);
    Value *y = ir_mul(b, radius, ir_unary(b, S_COS, times(b, turn, 2 * M_PI)));
    y = plus(b, times(b, y, attr_float(l, "scale", 1)), attr_float(l, "mean", 0));
    return ir_cast(b, y, type.dtype);
}

static Value *lower_bernoulli(Lowering *l) {
    Value *p = as_real(l->b, l->inputs[0]);
    Value *hit = ir_binary(l->b, S_LESS, uniform(l, p->shape, p->dtype), p);
    l->output_types[0] = attr_dtype(l, "dtype", input_type(l, 0));
    return ir_cast(l->b, hit, l->output_types[0]);
}

/* A sample is the number of classes whose cumulative weight its random point has passed. */
static Value *lower_multinomial(Lowering *l) {
    Builder *b = l->b;
    Value *logits = ir_cast(b, l->inputs[0], INGOT_DOUBLE);
    require_rank(l, logits, 2, 2, "the input");
    int64_t samples = attr_int(l, "sample_size", 1);
    if (samples < 0 || samples > DIM_LIMIT)
        ir_invalid(b, "'sample_size' is %" PRId64 ", but must be a count", samples);
    Dim batch = logits->shape.dims[0];
    ir_require(b, logits->shape.dims[1], "there are no classes to draw from", SCALAR_SHAPE);
    Value *weights = ir_unary(b, S_EXP, ir_sub(b, logits, ir_reduce(b, S_MAX, logits, 1u << 1)));
    Value *edges = ir_unsqueeze(b, cumulate(b, weights, 1, CUMULATE_SUM, false, false), 1);
    Value *points = uniform(l, SHAPE(batch, dim_of(samples), dim_of(1)), INGOT_DOUBLE);
    points = ir_mul(b, points, ir_reduce(b, S_MAX, edges, 1u << 2));
    Value *passed = ir_cast(b, ir_binary(b, S_LESS_EQUAL, edges, points), INGOT_INT64);
    Value *classes = ir_squeeze(b, ir_reduce(b, S_ADD, passed, 1u << 2), 2);
    return ir_cast(b, classes, attr_dtype(l, "dtype", INGOT_INT32));
}

static Value *lower_dropout(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *training = l->opset >= 12 ? l->inputs[2] : NULL;
    double known = 0;
    if (!training || (ir_uniform_number(training, &known) && known == 0)) {
        l->outputs[1] = filled(b, l->opset < 10 ? x->dtype : INGOT_BOOL, x->shape, 1);
        return x;
    }
    Value *wide = as_real(b, x);
    Value *ratio = l->inputs[1] ? ir_cast(b, as_scalar(l, l->inputs[1], "the ratio"), wide->dtype)
                                : ir_like(b, wide, 0.5);
    ratio = zero_unless(b, as_scalar(l, training, "the training mode"), ratio);
    l->outputs[1] = ir_binary(b, S_LESS_EQUAL, ratio, uniform(l, x->shape, wide->dtype));
    Value *kept = ir_mul(b, wide, reciprocal(b, subtracted_from(b, 1, ratio)));
    return ir_cast(b, zero_unless(b, l->outputs[1], kept), x->dtype);
}

#define SEED_NOTE                                                                                  \
    .note = "With a seed, every new context draws the same sequence, which is not NumPy's."

const OpDef random_ops[] = {
    {"RandomUniform", 1, {0, 0}, 0, lower_random_uniform, SEED_NOTE},
    {"RandomUniformLike", 1, {1, 1}, ANY_TYPE, lower_random_uniform, SEED_NOTE},
    {"RandomNormal", 1, {0, 0}, 0, lower_random_normal, SEED_NOTE},
    {"RandomNormalLike", 1, {1, 1}, ANY_TYPE, lower_random_normal, SEED_NOTE},
    {"Bernoulli", 15, {1, 1}, FLOATS, lower_bernoulli, SEED_NOTE},
    {"Multinomial", 7, {1, 1}, FLOATS, lower_multinomial, SEED_NOTE},
    {"Dropout", 1, {1, 3}, FLOATS, lower_dropout, .outputs = 2, SEED_NOTE},
    {0},
};
