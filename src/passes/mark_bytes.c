/* Finds the integer products that can run on their bytes; see ir/bytes.h. */
#include "passes/passes.h"
#include "passes/quantized.h"

/* The most products of two centred bytes whose sum is exact in float32. */
enum { FLOAT_DEPTH = (1 << 24) / (255 * 255) };

typedef struct {
    int64_t spread;    /* the widest within a column */
    int64_t magnitude; /* the largest */
} Extent;

static Extent extent_of(Rewriter *r, const Value *weights) {
    Arena *arena = arena_child(r->scratch);
    int64_t columns = weights->shape.dims[weights->shape.rank - 1].constant;
    const int32_t *row = ir_evaluate(r->b->module, weights, arena);
    const int32_t *end = row + shape_elements(weights->shape).constant;
    int32_t *low = COPY(arena, int32_t, row, columns), *high = COPY(arena, int32_t, row, columns);
    for (; row < end; row += columns) {
        for (int64_t n = 0; n < columns; n++) {
            low[n] = row[n] < low[n] ? row[n] : low[n];
            high[n] = row[n] > high[n] ? row[n] : high[n];
        }
    }
    Extent extent = {0};
    for (int64_t n = 0; n < columns; n++) {
        extent.spread = larger(extent.spread, (int64_t)high[n] - low[n]);
        extent.magnitude = larger(extent.magnitude, larger(high[n], -(int64_t)low[n]));
    }
    arena_release(arena);
    return extent;
}

/* Shallow sums are exact in float32 too, which has kernels for every kind of product. */
static Value *in_floats(Builder *b, const Node *product, Centred x, Value *weights) {
    Value *sums =
        product_like(b, product, centred_as(b, x, INGOT_FLOAT), ir_cast(b, weights, INGOT_FLOAT));
    return ir_cast(b, sums, INGOT_INT32);
}

static Value *mark(Rewriter *r, const Node *node) {
    if (!is_product_of(node, INGOT_INT32))
        return NULL;
    Builder *b = r->b;
    Value *left = rewritten(r, node->inputs[0]), *weights = rewritten(r, node->inputs[1]);
    Centred x, w;
    if (!read_centred(r, left, left, left, &x))
        return NULL;
    bool shallow = dim_highest(product_depth(node)) <= FLOAT_DEPTH;
    if (!has_constant_matrix(node, weights) || !is_one_number(x.zero_point)) {
        bool exact = shallow && node->primitive == P_MATMUL &&
                     read_centred(r, weights, weights, weights, &w);
        return exact ? in_floats(b, node, x, weights) : NULL;
    }
    Extent extent = extent_of(r, weights);
    if (has_thin_groups(node) && shallow && extent.magnitude <= UINT8_MAX)
        return in_floats(b, node, x, weights);
    left = centred_as(b, x, INGOT_INT32);
    if (extent.spread > UINT8_MAX || !as_centred(left, &x) || !is_one_number(x.zero_point))
        return NULL;
    return ir_byte_product(b, node, left, weights);
}

void mark_byte_products(Module *module) {
    rewrite_module(module, mark, NULL);
}
