/* Rounds large float weights to fewer bits, when the user asks. Each becomes the recipe that a
 * quantised model would have, so all that keeps those small applies, and only scales take memory
 * before the file is written. */
#include "passes/passes.h"
#include "passes/quantized.h"

#include <math.h>
#include <string.h>

enum {
    INT4_BLOCK = 32,
    MIN_TABLE = 1 << 15,
    /* A smaller table saves little, and often holds positions, to which a model is sensitive. */
    MIN_INT4_TABLE = 1 << 20,
    MAX_VIEWS = 8,
};

#define FLOAT16_MAX 65504.0F
#define LEAST_SCALE 0x1p-64F /* so that products with it do not turn subnormal, and slow */

/* Weights that are integers already stay as they are. Halves may shrink further. */
static bool can_shrink(const Value *w, WeightFormat format) {
    if (!w->node->recipe.dequantizes)
        return true;
    for (int i = 0; i < MAX_VIEWS && is_view(w->node->primitive); i++)
        w = w->node->inputs[0];
    return format != WEIGHTS_FP16 && made_by(w, P_CAST) && dtype_is_half(w->node->inputs[0]->dtype);
}

/* The weight of the largest magnitude in each run of `length`, or NULL if one is beyond `limit`. */
static float *find_extremes(Rewriter *r, const Value *w, int64_t length, float limit,
                            Arena *arena) {
    int64_t runs = shape_elements(w->shape).constant / length;
    const float *x = ir_evaluate(r->b->module, w, arena);
    float *extremes = NEW(arena, float, runs);
    for (int64_t run = 0; run < runs; run++) {
        float extreme = 0;
        for (const float *end = x + length; x < end; x++) {
            if (!(fabsf(*x) <= limit))
                return NULL;
            extreme = fabsf(*x) > fabsf(extreme) ? *x : extreme;
        }
        extremes[run] = extreme;
    }
    return extremes;
}

static Value *to_halves(Rewriter *r, Value *w) {
    Arena *arena = arena_child(r->scratch);
    bool fits = find_extremes(r, w, shape_elements(w->shape).constant, FLOAT16_MAX, arena);
    arena_release(arena);
    return fits ? ir_cast(r->b, ir_cast(r->b, w, INGOT_FLOAT16), INGOT_FLOAT) : NULL;
}

/* Scales [rows, blocks, 1] that take each block's extreme weight to the code `lowest`, which uses
 * the whole range of a signed integer. They are bfloat16, which has the range of float32. */
static Value *choose_scales(Rewriter *r, const Value *blocks, float lowest) {
    const Dim *dims = blocks->shape.dims;
    int64_t count = dims[0].constant * dims[1].constant;
    Arena *arena = arena_child(r->scratch);
    const float *extremes = find_extremes(r, blocks, dims[2].constant, 0x1p126F, arena);
    uint16_t *scales = extremes ? NEW(r->b->arena, uint16_t, count) : NULL;
    for (int64_t i = 0; scales && i < count; i++) {
        float scale = extremes[i] / lowest;
        dtype_write_double(INGOT_BFLOAT16, scales + i,
                           fabsf(scale) > LEAST_SCALE ? scale : LEAST_SCALE);
    }
    arena_release(arena);
    if (!scales)
        return NULL;
    Value *stored = ir_constant(r->b, INGOT_BFLOAT16, SHAPE(dims[0], dims[1], dim_of(1)), scales);
    return ir_cast(r->b, stored, INGOT_FLOAT);
}

/* The same 4-bit codes, by way of bytes that hold two each. A product packs its own. */
static Value *through_pairs(Builder *b, Value *codes) {
    const Dim *dims = codes->shape.dims;
    Value *places =
        ir_constant(b, INGOT_FLOAT, SHAPE(dim_of(2), dim_of(1)), (const float[]){1, 16});
    Value *eight = ir_like(b, codes, 8), *sixteen = ir_like(b, codes, 16);
    Value *halves = ir_reshape(b, ir_add(b, codes, eight),
                               SHAPE(dims[0], dims[1], dim_of(2), dim_of(INT4_BLOCK / 2)));
    Value *pairs = ir_cast(b, ir_reduce(b, S_ADD, ir_mul(b, halves, places), 1 << 2), INGOT_UINT8);

    Value *shifted = ir_unary(b, S_FLOOR, ir_div(b, ir_cast(b, pairs, INGOT_FLOAT), places));
    Value *above = ir_mul(b, ir_unary(b, S_FLOOR, ir_div(b, shifted, sixteen)), sixteen);
    return ir_reshape(b, ir_sub(b, ir_sub(b, shifted, above), eight), codes->shape);
}

/* Rounds a matrix in blocks along its rows. NULL if it holds numbers that the format cannot. */
static Value *compress(Rewriter *r, Value *w, WeightFormat format, bool is_table) {
    if (format == WEIGHTS_FP16)
        return to_halves(r, w);
    Builder *b = r->b;
    bool is_int4 = format == WEIGHTS_INT4;
    Dim rows = w->shape.dims[0], length = w->shape.dims[1];
    Dim block = is_int4 ? dim_of(INT4_BLOCK) : length, count = dim_ceil_div(length, block);
    Dim padded = dim_mul(count, block);
    Value *blocks = ir_pad(b, w, 1, dim_of(0), dim_sub(padded, length), ir_like(b, w, 0));
    blocks = ir_reshape(b, blocks, SHAPE(rows, count, block));
    Value *scales = blocks->constant ? choose_scales(r, blocks, is_int4 ? -8 : INT8_MIN) : NULL;
    if (!scales)
        return NULL;
    Value *codes = ir_unary(b, S_ROUND, ir_div(b, blocks, scales));
    if (is_int4)
        codes = ir_binary(b, S_MIN, codes, ir_like(b, codes, 7));
    codes = is_int4 && is_table
                ? through_pairs(b, codes)
                : ir_cast(b, ir_cast(b, codes, is_int4 ? INGOT_INT4 : INGOT_INT8), INGOT_FLOAT);
    w = ir_reshape(b, ir_mul(b, codes, scales), SHAPE(rows, padded));
    return ir_slice(b, w, 1, dim_of(0), length, dim_of(1));
}

static Value *compress_product(Rewriter *r, const Node *node, WeightFormat format) {
    Builder *b = r->b;
    Value *w = rewritten(r, node->inputs[1]);
    Shape shape = w->shape;
    Dim depth = shape_elements((Shape){shape.rank - 1, shape.dims});
    Value *columns = ir_reshape(b, w, SHAPE(depth, shape.dims[shape.rank - 1]));
    columns = compress(r, ir_move_axis(b, columns, 0, 1), format, false);
    if (!columns || !columns->constant)
        return NULL;
    Value *inputs[] = {rewritten(r, node->inputs[0]),
                       ir_reshape(b, ir_move_axis(b, columns, 0, 1), shape)};
    Value *product = ir_rebuild(b, node, inputs, NULL).items[0];
    return format == WEIGHTS_INT4 ? ir_allow(b, product, SHORTCUT_A_IN_BYTES) : product;
}

/* Only embedding tables are compressed. Other operators also lower to gathers, from tables that
 * must stay exact. */
static bool reads_embeddings(const Node *node) {
    if (node->primitive != P_GATHER || node->axis != 0)
        return false;
    const Value *table = node->inputs[0];
    const char *op = node->origin->op_type;
    return (strcmp(op, "Gather") == 0 || strcmp(op, "EmbedLayerNormalization") == 0) &&
           table->constant && (table->dtype == INGOT_FLOAT || dtype_is_half(table->dtype)) &&
           table->shape.rank == 2 && shape_elements(table->shape).constant >= MIN_TABLE &&
           table->shape.dims[1].constant >= INT4_BLOCK / 4;
}

static Value *compress_table(Rewriter *r, const Node *node, WeightFormat format) {
    Builder *b = r->b;
    Value *table = ir_cast(b, rewritten(r, node->inputs[0]), INGOT_FLOAT);
    bool suits_int4 = shape_elements(table->shape).constant >= MIN_INT4_TABLE &&
                      table->shape.dims[1].constant >= INT4_BLOCK;
    if (format == WEIGHTS_INT4 && !suits_int4)
        format = WEIGHTS_INT8;
    table = table->constant && can_shrink(table, format) ? compress(r, table, format, true) : NULL;
    if (!table || !table->constant)
        return NULL;
    return ir_cast(b, ir_gather(b, table, rewritten(r, node->inputs[1]), 0), node->outputs->dtype);
}

static Value *compress_node(Rewriter *r, const Node *node) {
    WeightFormat format = *(const WeightFormat *)r->state;
    if (node->outputs->constant)
        return NULL;
    if (suits_weight_only(node) && can_shrink(node->inputs[1], format))
        return compress_product(r, node, format);
    return reads_embeddings(node) ? compress_table(r, node, format) : NULL;
}

void compress_weights(Module *module, const PassOptions *options) {
    rewrite_module(module, compress_node, (void *)&options->weights);
}
