/* Shortens the arithmetic between the layers of a quantised model, where every result is divided by
 * a scale, rounded to a byte and widened again. It acts only downstream of an integer product,
 * whose scaling has moved the last place already, and only where no NaN can arise. Bytes
 * that are only moved between two equal scales stay bytes, which is exact anywhere. */
#include "passes/passes.h"
#include "passes/rewrite.h"

#include <math.h>

/* Where a value comes from. Of several inputs, the later kind here decides. The sums of an
 * integer product are exact until they are scaled. */
typedef enum { FROM_CONSTANTS, FROM_BYTES, FROM_SUMS, FROM_PRODUCT, FROM_ELSEWHERE } Provenance;

static bool keeps_numbers(const Node *node) {
    switch (node->primitive) {
    case P_SCALAR:
        if (node->op == S_DIV)
            return before_broadcast(node->inputs[1])->constant;
        return node->op == S_ADD || node->op == S_SUB || node->op == S_MUL || node->op == S_MIN ||
               node->op == S_MAX || node->op == S_ROUND || node->op == S_SIGMOID ||
               node->op == S_TANH || node->op == S_ERF;
    case P_CAST:
    case P_CONCAT:
    case P_REDUCE:
    case P_MATMUL:
    case P_CONV:
    case P_POOL: return true;
    default: return is_view(node->primitive);
    }
}

/* The state holds each value's Source, or 0 for one that no rule has seen, such as an input. */
static Provenance source_of(const Rewriter *r, Value *x) {
    Provenance known = ((const uint8_t *)r->state)[x->id];
    if (before_broadcast(x)->constant)
        return FROM_CONSTANTS;
    if (dtype_is_byte(x->dtype))
        return known == FROM_PRODUCT ? FROM_PRODUCT : FROM_BYTES;
    return known ? known : FROM_ELSEWHERE;
}

static bool has_harmless_constants(const Rewriter *r, const Node *node) {
    bool limits = made_by_op(node->outputs, S_MIN) || made_by_op(node->outputs, S_MAX);
    for (int i = 0; i < node->input_count; i++) {
        Value *x = node->inputs[i];
        double least = i == 1 && made_by_op(node->outputs, S_DIV) ? 1 / MODERATE : 0;
        if (dtype_kind(x->dtype) == KIND_FLOAT && before_broadcast(x)->constant &&
            !has_sizes_within(r, x, least, limits ? INFINITY : MODERATE))
            return false;
    }
    return true;
}

static Provenance note_source(Rewriter *r, const Node *node) {
    Provenance source = keeps_numbers(node) ? FROM_CONSTANTS : FROM_ELSEWHERE;
    for (int i = 0; i < node->input_count && source != FROM_ELSEWHERE; i++)
        source = (Provenance)larger(source, source_of(r, node->inputs[i]));
    if (is_product(node->primitive) && source == FROM_BYTES && node->outputs->dtype == INGOT_INT32)
        source = FROM_SUMS;
    if (source == FROM_SUMS && made_by_op(node->outputs, S_MUL) &&
        node->outputs->dtype == INGOT_FLOAT)
        source = FROM_PRODUCT;
    if (source != FROM_CONSTANTS && source != FROM_ELSEWHERE && !has_harmless_constants(r, node))
        source = FROM_ELSEWHERE;
    ((uint8_t *)r->state)[node->outputs->id] = (uint8_t)source;
    return source;
}

/* Whether `x` is `op` of something and one moderate number. */
static bool has_number(const Value *x, ScalarOp op, double *out_number) {
    return x->dtype == INGOT_FLOAT && made_by_op(x, op) &&
           ir_uniform_number(x->node->inputs[1], out_number) && is_moderate_factor(*out_number);
}

/* The old `x` times a number, which joins the factors that x has already. */
static Value *times(Rewriter *r, const Value *x, double factor) {
    Builder *b = r->b;
    Value *const *in = x->node->inputs;
    double own;
    if (has_number(x, S_MUL, &own))
        return ir_mul(b, rewritten(r, in[0]), ir_like(b, x, own * factor));
    if (made_by_op(x, S_ADD) && use_count(r, x) == 1 && has_number(in[0], S_MUL, &own) &&
        has_number(in[1], S_MUL, &own) && use_count(r, in[0]) == 1 && use_count(r, in[1]) == 1)
        return ir_add(b, times(r, in[0], factor), times(r, in[1], factor));
    return ir_mul(b, rewritten(r, x), ir_like(b, x, factor));
}

static Value *multiply_by_reciprocal(Rewriter *r, const Node *divide) {
    const Node *user = only_user(r, divide->outputs);
    double scale;
    if (!user || user->primitive != P_SCALAR || user->op != S_ROUND ||
        !has_number(divide->outputs, S_DIV, &scale))
        return NULL;
    return times(r, divide->inputs[0], 1 / scale);
}

/* The bytes that `x` is dequantised from, if nothing else reads them. */
static const Value *private_bytes(const Rewriter *r, const Value *x) {
    x = made_by_op(x, S_MUL) ? x->node->inputs[0] : x;
    x = made_by_op(x, S_SUB) ? x->node->inputs[0] : x;
    x = made_by(x, P_CAST) ? x->node->inputs[0] : NULL;
    return x && dtype_is_byte(x->dtype) && made_by(x, P_CAST) && use_count(r, x) == 1 ? x : NULL;
}

/* When two quantised layers are added, only one can take the sum as its epilogue. The other is
 * stored, and is kept as bytes because that moves the least memory. */
static bool is_second_of_two_layers(const Rewriter *r, const Value *x) {
    const Node *scaling = only_user(r, x);
    const Node *sum =
        scaling && scaling->primitive == P_SCALAR ? only_user(r, scaling->outputs) : NULL;
    return sum && sum->output_count == 1 && made_by_op(sum->outputs, S_ADD) &&
           sum->inputs[1] == scaling->outputs && private_bytes(r, sum->inputs[0]);
}

/* Computes cast(cast(round(x) + zero)) - zero in float32, if nothing else reads the bytes. */
static Value *round_in_floats(Rewriter *r, const Node *node) {
    const Value *wide = node->outputs;
    double zero = 0, added = 0;
    if (has_number(wide, S_SUB, &zero))
        wide = node->inputs[0];
    if (!made_by(wide, P_CAST) || wide->dtype != INGOT_FLOAT ||
        (wide != node->outputs && use_count(r, wide) != 1))
        return NULL;
    const Value *bytes = private_bytes(r, wide);
    if (!bytes || is_second_of_two_layers(r, node->outputs))
        return NULL;
    const Value *rounded = bytes->node->inputs[0];
    if (has_number(rounded, S_ADD, &added))
        rounded = rounded->node->inputs[0];
    double lowest = (bytes->dtype == INGOT_INT8 ? INT8_MIN : 0) - zero;
    if (!made_by_op(rounded, S_ROUND) || rounded->dtype != INGOT_FLOAT || added != zero ||
        zero != trunc(zero) || fabs(zero) > UINT8_MAX)
        return NULL;
    Builder *b = r->b;
    Value *x =
        ir_binary(b, S_MAX, rewritten(r, rounded->node->inputs[0]), ir_like(b, wide, lowest));
    x = ir_binary(b, S_MIN, x, ir_like(b, x, lowest + UINT8_MAX));
    Value *shift = ir_like(b, x, 0x1.8p23); /* rounds, and unlike S_ROUND never gives -0 */
    return ir_sub(b, ir_add(b, x, shift), shift);
}

/* What stands for (bytes - zero) * scale. */
typedef struct {
    DType dtype;
    double zero, scale;
} Encoding;

/* The bytes of the old `x`, if it is their dequantisation and at most `moves` moves in a row. */
static Value *moved_bytes(Rewriter *r, const Value *x, Encoding e, int moves) {
    const Node *node = x->node;
    double own;
    if (e.scale != 1 && has_number(x, S_MUL, &own) && own == e.scale)
        return moved_bytes(r, node->inputs[0], (Encoding){e.dtype, e.zero, 1}, moves);
    if (e.scale == 1 && has_number(x, S_SUB, &own) && own == e.zero)
        return moved_bytes(r, node->inputs[0], (Encoding){e.dtype, 0, 1}, moves);
    if (e.scale == 1 && e.zero == 0 && made_by(x, P_CAST) && node->inputs[0]->dtype == e.dtype)
        return rewritten(r, node->inputs[0]);
    bool joins = made_by(x, P_CONCAT) && use_count(r, x) == 1;
    if (moves == 0 || !(joins || made_by(x, P_GATHER) || is_view(node->primitive)))
        return NULL;
    Value **operands = operands_of(r, node);
    for (int i = 0; i < (joins ? node->input_count : 1); i++)
        if (!(operands[i] = moved_bytes(r, node->inputs[i], e, moves - 1)))
            return NULL;
    return ir_rebuild_as(r->b, node, operands, x->shape);
}

/* For cast(round(x / scale) + zero). */
static Value *keep_as_bytes(Rewriter *r, const Node *cast) {
    enum { MAX_MOVES = 16 };
    const Value *x = cast->inputs[0];
    Encoding e = {cast->outputs->dtype, 0, 1};
    double number;
    if (has_number(x, S_ADD, &number) && number == trunc(number) && fabs(number) <= UINT8_MAX) {
        e.zero = number;
        x = x->node->inputs[0];
    }
    if (x->dtype != INGOT_FLOAT || !made_by_op(x, S_ROUND))
        return NULL;
    x = x->node->inputs[0];
    if (has_number(x, S_DIV, &number) || has_number(x, S_MUL, &number)) {
        e.scale = made_by_op(x, S_DIV) ? number : 1 / number;
        x = x->node->inputs[0];
    }
    return moved_bytes(r, x, e, MAX_MOVES);
}

static Value *shorten(Rewriter *r, const Node *node) {
    Provenance source = note_source(r, node);
    if (node->primitive == P_CAST && dtype_is_byte(node->outputs->dtype))
        return keep_as_bytes(r, node);
    if (source != FROM_PRODUCT)
        return NULL;
    return made_by_op(node->outputs, S_DIV) ? multiply_by_reciprocal(r, node)
                                            : round_in_floats(r, node);
}

void shorten_requantization(Module *module) {
    Arena *arena = arena_child(module->arena);
    rewrite_module(module, shorten, NEW(arena, uint8_t, module->value_count));
    arena_release(arena);
}
