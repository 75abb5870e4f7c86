/* Gives the bytes encoding (see ir/graph.h) to int32 products of `cast(bytes) - zero_point`. */
#include "passes/passes.h"
#include "passes/per_target/problems.h"

/* The most products of two centred bytes whose sum is exact in float32. */
enum { FLOAT_DEPTH = (1 << 24) / (255 * 255) };

/* Writes constant weights as signed bytes, with the zero points nearest to 0 that allow it. */
static bool centre_constant(Rewriter *r, Value *weights, Centred *out) {
    Builder *b = r->b;
    Arena *arena = arena_child(r->scratch);
    const int64_t columns = from_end(weights->shape, 1).constant;
    const int32_t *row = ir_evaluate(b->module, weights, arena);
    const int32_t *end = row + shape_elements(weights->shape).constant;
    int32_t *low = COPY(arena, int32_t, row, columns), *high = COPY(arena, int32_t, row, columns);
    for (; row < end; row += columns)
        for (int64_t n = 0; n < columns; n++) {
            low[n] = row[n] < low[n] ? row[n] : low[n];
            high[n] = row[n] > high[n] ? row[n] : high[n];
        }
    int8_t *zeros = NEW(b->arena, int8_t, columns);
    bool fits = true, shifts = false;
    for (int64_t n = 0; n < columns; n++) {
        int64_t zero = smaller(larger(INT8_MIN - (int64_t)low[n], 0), INT8_MAX - (int64_t)high[n]);
        fits &= zero >= INT8_MIN && zero <= INT8_MAX && low[n] + zero >= INT8_MIN;
        shifts |= zero != 0;
        zeros[n] = (int8_t)zero;
    }
    arena_release(arena);
    if (!fits)
        return false;
    Value *zero = shifts ? ir_constant(b, INGOT_INT8, SHAPE(dim_of(columns)), zeros) : NULL;
    Value *shifted = zero ? ir_add(b, weights, ir_cast(b, zero, INGOT_INT32)) : weights;
    *out = (Centred){ir_cast(b, shifted, INGOT_INT8),
                     zero ? ir_broadcast(b, zero, weights->shape) : NULL};
    return true;
}

static Value *zero_points_as(Builder *b, Centred x, Shape shape) {
    double number;
    if (!x.zero_point || (ir_uniform_number(x.zero_point, &number) && number == 0))
        return NULL;
    Value *small = ir_cast(b, before_broadcast(x.zero_point), x.bytes->dtype);
    Shape row = shape.rank ? SHAPE(dim_of(1), shape_elements(small->shape)) : shape;
    return ir_broadcast(b, ir_reshape(b, small, row), shape);
}

static Value *encode(Rewriter *r, const Node *node) {
    if (!is_product_of(node, INGOT_INT32))
        return NULL;
    Builder *b = r->b;
    const Target *target = r->state;
    Value *left = rewritten(r, node->inputs[PRODUCT_A]),
          *right = rewritten(r, node->inputs[PRODUCT_B]);
    Centred x, w;
    const bool constant = has_constant_matrix(node, right);
    if (!read_centred(r, left, left, left, &x) ||
        !(constant ? centre_constant(r, right, &w) : read_centred(r, right, right, right, &w)))
        return NULL;
    /* Short sums are exact in float32 too, which has kernels for every kind of product. */
    const bool fits_float = dim_highest(product_depth(node)) <= FLOAT_DEPTH;
    const bool encodable = is_one_number(x.zero_point) && varies_by_column_alone(w.zero_point);
    const bool depthwise =
        target && constant && fits_float && suits_depthwise(node, x.bytes->dtype, target);
    if (fits_float && (!encodable || (has_thin_groups(node) && !depthwise))) {
        Value *sums =
            ir_product_like(b, node, centred_as(b, x, INGOT_FLOAT), ir_cast(b, right, INGOT_FLOAT));
        return ir_cast(b, sums, INGOT_INT32);
    }
    if (!encodable)
        return NULL;
    Value *inputs[] = {x.bytes, w.bytes, zero_points_as(b, x, SCALAR_SHAPE),
                       zero_points_as(b, w, SHAPE(dim_of(1), from_end(right->shape, 1)))};
    Product product = node->product;
    product.kernel = depthwise && w.bytes->constant ? KERNEL_DEPTHWISE : KERNEL_UNCHOSEN;
    return ir_product_as(b, node, product, inputs, COUNT(inputs));
}

void encode_bytes(Module *module, const Target *target) {
    rewrite_module(module, encode, (void *)target);
}
