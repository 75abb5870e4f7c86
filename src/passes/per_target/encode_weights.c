/* Gives the weight-only encoding (see ir/graph.h) to float32 products whose weights the model
 * widens from halves, or from `(cast(codes) - zero points) * scales`. */
#include "kernels/gemm/gemm.h"
#include "passes/passes.h"
#include "passes/per_target/fip_choice.h"
#include "passes/per_target/problems.h"
#include "tensor/cast.h"

#include <string.h>

static Value *as_matrix(Builder *b, const Node *product, Value *x) {
    return ir_reshape(b, x, SHAPE(product_depth(product), from_end(x->shape, 1)));
}

/* The longest blocks of equal rows in a matrix. They divide `block`, unless that is 0. */
static int64_t longest_block(Rewriter *r, Value *matrix, int64_t block) {
    if (varies_by_column_alone(matrix))
        return block;
    Arena *arena = arena_child(r->scratch);
    const float *row = ir_evaluate(r->b->module, matrix, arena);
    const int64_t depth = matrix->shape.dims[0].constant, columns = matrix->shape.dims[1].constant;
    for (int64_t k = 1; k < depth; k++, row += columns)
        if (memcmp(row, row + columns, (size_t)columns * sizeof(float)) != 0)
            block = common_divisor(block, k);
    arena_release(arena);
    return block;
}

/* One row for each block, less `centre`, in the narrowest type that holds it exactly. NULL if that
 * is all zeros and `optional`. */
static Value *parameters(Rewriter *r, Value *matrix, int64_t block, float centre, bool optional) {
    static const DType types[] = {INGOT_INT8, INGOT_FLOAT16, INGOT_BFLOAT16, INGOT_FLOAT};
    Builder *b = r->b;
    const Dim blocks = dim_ceil_div(matrix->shape.dims[0], dim_of(block));
    Value *rows = ir_slice(b, matrix, 0, dim_of(0), blocks, dim_of(block));
    const int64_t count = shape_elements(rows->shape).constant;
    Arena *arena = arena_child(r->scratch);
    const float *values = ir_evaluate(b->module, rows, arena);
    float *shifted = NEW(arena, float, count), *restored = NEW(arena, float, count);
    bool any = !optional;
    for (int64_t i = 0; i < count; i++)
        any |= (shifted[i] = values[i] - centre) != 0;
    Value *result = NULL;
    for (size_t i = 0; any && !result; i++) {
        const Elements narrow = {types[i], NEW(arena, float, count), dtype_size(types[i])};
        cast_elements((Elements){INGOT_FLOAT, shifted, sizeof(float)}, narrow, count, 0);
        cast_elements(narrow, (Elements){INGOT_FLOAT, restored, sizeof(float)}, count, 0);
        if (types[i] == INGOT_FLOAT ||
            memcmp(shifted, restored, (size_t)count * sizeof(float)) == 0)
            result = ir_constant(
                b, types[i], rows->shape,
                arena_copy(b->module->arena, narrow.data, (size_t)count, (size_t)narrow.step));
    }
    arena_release(arena);
    return result;
}

/* `core` is the multiplication that `weights` is a view of. */
static bool read_integers(Rewriter *r, const Node *node, Value *weights, const Value *core,
                          Value *inputs[PRODUCT_INPUTS], int64_t *out_block) {
    Builder *b = r->b;
    Value *wide = core->node->inputs[0];
    const Node *centring = made_by_op(wide, S_SUB);
    wide = centring ? centring->inputs[0] : wide;
    const Node *cast = made_by(before_views(wide), P_CAST);
    if (!cast || !dtype_is_integer(cast->inputs[0]->dtype) ||
        dtype_size(cast->inputs[0]->dtype) > 1)
        return false;
    const int bits = dtype_bits(cast->inputs[0]->dtype);
    Value *scales = as_matrix(b, node, view_alike(b, weights, core, core->node->inputs[1]));
    Value *zeros = centring ? as_matrix(b, node, view_alike(b, weights, core, centring->inputs[1]))
                            : ir_broadcast(b, ir_like(b, wide, 0), scales->shape);
    /* The kernels take signed codes. */
    const float centre =
        dtype_kind(cast->inputs[0]->dtype) == KIND_SIGNED ? 0 : (float)(1 << (bits - 1));
    Value *codes = centre ? ir_sub(b, wide, ir_like(b, wide, centre)) : wide;
    inputs[PRODUCT_B] =
        view_alike(b, weights, core, ir_cast(b, codes, bits <= 4 ? INGOT_INT4 : INGOT_INT8));
    if (!scales->constant || !zeros->constant)
        return false;
    int64_t block = longest_block(r, zeros, longest_block(r, scales, 0));
    *out_block = block = block ? block : *out_block;
    if (block % WEIGHT_ONLY_DEPTH_UNIT != 0)
        return false;
    inputs[PRODUCT_B_SCALE] = parameters(r, scales, block, 0, false);
    inputs[PRODUCT_B_ZERO] = parameters(r, zeros, block, centre, true);
    return true;
}

static Value *encode(Rewriter *r, const Node *node) {
    if (!has_narrow_weights(node) || node->outputs->constant)
        return NULL;
    const Target *target = r->state;
    Value *weights = rewritten(r, node->inputs[PRODUCT_B]), *core = before_views(weights);
    const int64_t columns = from_end(weights->shape, 1).constant;
    const int64_t padded = round_up(columns, (int64_t)target->registers / 8 * target->lanes);
    Product product = node->product;
    product.block = product_depth(node).constant;
    if (product.block % WEIGHT_ONLY_DEPTH_UNIT != 0 || 4 * padded > 5 * columns)
        return NULL;
    Value *inputs[PRODUCT_INPUTS] = {rewritten(r, node->inputs[PRODUCT_A])};
    if (made_by(core, P_CAST) && dtype_is_half(core->node->inputs[0]->dtype)) {
        if (product.allowed & SHORTCUT_16_BITS && target_tuning(target)->rate_16 > 1)
            return NULL; /* that is as small, and quicker */
        inputs[PRODUCT_B] = view_alike(r->b, weights, core, core->node->inputs[0]);
    } else if (!made_by_op(core, S_MUL) ||
               !read_integers(r, node, weights, core, inputs, &product.block)) {
        return NULL;
    }
    if (!inputs[PRODUCT_B]->constant)
        return NULL;
    if (columns % FIP_NR == 0 && takes_fip(r, node, target))
        product.taken |= SHORTCUT_FIP;
    return ir_product_as(r->b, node, product, inputs, PRODUCT_INPUTS);
}

void encode_weights(Module *module, const Target *target) {
    if (target) /* built-in kernels read float32 */
        rewrite_module(module, encode, (void *)target);
}
