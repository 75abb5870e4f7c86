#include "codegen/post_ops.h"

#include <math.h>

/* The nest is read from its store back to the product, so the post-ops come out last first. */
typedef struct {
    PostOpKind kind;
    const Expr *tensor; /* a load, or NULL */
    Dim row_stride;
    int64_t column_stride;
    int64_t numbers[4];
} Match;

enum { MAX_POST_OPS = 16 };

bool follows_result(const Nest *nest, Affine at, Dim *out_row_stride) {
    const Dim columns = from_end(nest->producer->outputs->shape, 1);
    const int rows = nest->row_axes;
    *out_row_stride = rows ? at.strides[rows - 1] : dim_of(0);
    return nest->axis_count == rows + !dim_is(columns, 1) &&
           (nest->axis_count == rows ||
            (dim_same(nest->axes[rows].extent, columns) && dim_is(at.strides[rows], 1))) &&
           affine_steps_by_row(nest, at, *out_row_stride);
}

static bool computes(const Expr *e, ScalarOp op) {
    return e->kind == E_PRIMITIVE && made_by_op(e->node->outputs, op);
}

static bool is_cast(const Expr *e) {
    return e->kind == E_PRIMITIVE && e->node->primitive == P_CAST;
}

static bool is_load(const Expr *e) {
    return e->kind == E_LOAD && !e->operand_count;
}

static float number_of(const Expr *literal) {
    return float_from_param((int64_t)literal->bits);
}

/* If `*e` is `op` of something and a float, moves on to that something. */
static bool strip_number(const Expr **e, ScalarOp op, float *out_number) {
    if (!computes(*e, op) || (*e)->dtype != INGOT_FLOAT)
        return false;
    for (int i = 1; i >= (op == S_SUB); i--)
        if ((*e)->operands[i]->kind == E_LITERAL && !isnan(number_of((*e)->operands[i]))) {
            *out_number = number_of((*e)->operands[i]);
            *e = (*e)->operands[1 - i];
            return true;
        }
    return false;
}

/* One number, or one for each column. */
static bool read_columns(const Nest *nest, PostOpKind kind, const Expr *y, Match *match) {
    *match = (Match){kind, .numbers = {(int64_t)(uint32_t)y->bits}};
    if (!is_load(y) || !affine_steps_by_row(nest, y->at, dim_of(0)))
        return y->kind == E_LITERAL;
    const Dim stride =
        nest->axis_count > nest->row_axes ? y->at.strides[nest->row_axes] : dim_of(0);
    *match = (Match){kind, y, .column_stride = stride.constant};
    return dim_is(stride, 0) || dim_is(stride, 1);
}

/* An element for each sum. */
static bool read_tensor(const Nest *nest, PostOpKind kind, const Expr *y, Match *match) {
    *match = (Match){kind, y};
    return is_load(y) && follows_result(nest, y->at, &match->row_stride);
}

/* (cast(bytes) - a) * b */
static bool read_bytes(const Nest *nest, const Expr *y, Match *match) {
    float zero = 0, scale = 1;
    strip_number(&y, S_MUL, &scale);
    strip_number(&y, S_SUB, &zero);
    if (!is_cast(y) || !dtype_is_byte(y->operands[0]->dtype) ||
        !read_tensor(nest, POST_ADD_BYTES, y->operands[0], match))
        return false;
    match->numbers[0] = float_to_param(zero);
    match->numbers[1] = float_to_param(scale);
    match->numbers[3] = y->operands[0]->dtype == INGOT_INT8;
    return true;
}

/* min(max(x * a + b, c), d) */
static bool read_gate(const Expr *x, const Expr *y, Match *match) {
    float a = 1, b = -0.0F, c, d;
    if (!strip_number(&y, S_MIN, &d) || !strip_number(&y, S_MAX, &c))
        return false;
    if (y != x)
        strip_number(&y, S_ADD, &b);
    if (y != x)
        strip_number(&y, S_MUL, &a);
    *match = (Match){POST_GATE, .numbers = {float_to_param(a), float_to_param(b), float_to_param(c),
                                            float_to_param(d)}};
    return y == x;
}

/* Whether `e`, of x and y, is a post-op on x. */
static bool match_binary(const Nest *nest, const Expr *e, const Expr *x, const Expr *y,
                         Match *match) {
    const bool first = e->operands[0] == x;
    if (e->dtype != INGOT_FLOAT)
        return computes(e, S_ADD) && read_columns(nest, POST_ADD_INTEGER, y, match);
    switch (e->node->op) {
    case S_ADD:
        return read_columns(nest, POST_ADD, y, match) ||
               read_tensor(nest, POST_ADD_TENSOR, y, match) || read_bytes(nest, y, match);
    case S_MUL:
        return read_columns(nest, POST_MUL, y, match) ||
               read_tensor(nest, POST_MUL_TENSOR, y, match) || read_gate(x, y, match);
    case S_DIV: return first && read_columns(nest, POST_DIV, y, match);
    case S_SUB:
        *match = (Match){POST_ADD, .numbers = {float_to_param(-number_of(y))}};
        return first && y->kind == E_LITERAL;
    case S_MAX:
    case S_MIN:
        *match = (Match){computes(e, S_MAX) ? POST_MAX : POST_MIN,
                         .numbers = {(int64_t)(uint32_t)y->bits}};
        return y->kind == E_LITERAL && !isnan(number_of(y));
    default: return false;
    }
}

/* x < 0 ? x * y : x */
static bool match_leaky(const Nest *nest, const Expr *select, Match *match) {
    const Expr *test = select->operands[0], *negative = select->operands[1],
               *x = select->operands[2];
    return select->dtype == INGOT_FLOAT && computes(test, S_LESS) && test->operands[0] == x &&
           test->operands[1]->kind == E_LITERAL && number_of(test->operands[1]) == 0 &&
           computes(negative, S_MUL) &&
           (negative->operands[0] == x || negative->operands[1] == x) &&
           read_columns(nest, POST_LEAKY, negative->operands[negative->operands[0] == x], match);
}

/* The operand that `e` is a post-op on, or NULL. */
static const Expr *match_step(const Nest *nest, const Expr *e, const bool *from_product,
                              Match *match) {
    if (e->kind != E_PRIMITIVE || (e->dtype != INGOT_FLOAT && e->dtype != INGOT_INT32))
        return NULL;
    if (is_cast(e)) {
        *match = (Match){POST_TO_FLOAT};
        return e->operands[0]->dtype == INGOT_INT32 ? e->operands[0] : NULL;
    }
    if (e->node->primitive == P_SELECT)
        return match_leaky(nest, e, match) ? e->operands[2] : NULL;
    for (int i = 0; e->node->primitive == P_SCALAR && e->operand_count == 2 && i < 2; i++)
        if (from_product[e->operands[i]->position] &&
            match_binary(nest, e, e->operands[i], e->operands[1 - i], match))
            return e->operands[i];
    return NULL;
}

/* Returns what is stored, before any rounding to bytes, or NULL. */
static const Expr *match_store(const Nest *nest, const Store *store, Match *match) {
    const Expr *e = store->value;
    *match = (Match){POST_STORE};
    if (store->reduces || !follows_result(nest, store->at, &match->row_stride))
        return NULL;
    if (!dtype_is_byte(e->dtype))
        return e->dtype == INGOT_FLOAT || e->dtype == INGOT_INT32 ? e : NULL;
    if (!is_cast(e))
        return NULL;
    float zero = 0;
    match->kind = POST_STORE_BYTES;
    match->numbers[3] = e->dtype == INGOT_INT8;
    e = e->operands[0];
    strip_number(&e, S_ADD, &zero);
    match->numbers[0] = float_to_param(zero);
    bool rounds = computes(e, S_ROUND) && e->dtype == INGOT_FLOAT;
    return rounds && zero == truncf(zero) && fabsf(zero) <= UINT8_MAX ? e->operands[0] : NULL;
}

static void add_post_op(Arena *arena, PostOps *ops, const Match *match, int64_t tensor) {
    const Dim fields[] = {dim_of(match->kind),       dim_of(tensor),
                          match->row_stride,         dim_of(match->column_stride),
                          dim_of(match->numbers[0]), dim_of(match->numbers[1]),
                          dim_of(match->numbers[2]), dim_of(match->numbers[3])};
    _Static_assert(COUNT(fields) * sizeof(int64_t) == sizeof(PostOp), "a post-op has these fields");
    for (size_t i = 0; i < COUNT(fields); i++)
        PUSH(arena, ops->params, fields[i]);
    ops->kinds |= 1U << match->kind;
}

/* An empty slice that runs backwards starts before its tensor. */
static View view_at(Arena *arena, Storage *storage, Affine at) {
    return view_from(arena, storage, dim_max(at.offset, dim_of(0)));
}

PostOps match_post_ops(Arena *arena, const Nest *nest) {
    PostOps ops = {0};
    Match matches[MAX_POST_OPS];
    const Store *store = nest->stores.items;
    const Expr *e = nest->stores.count == 1 ? match_store(nest, store, matches) : NULL;
    bool *from_product = NEW(arena, bool, nest->exprs.count);
    EACH (expr, nest->exprs) {
        if ((*expr)->kind == E_WRAP_INDEX) /* its check would be lost */
            return ops;
        from_product[(*expr)->position] = (*expr)->kind == E_PRODUCT;
        for (int i = 0; i < (*expr)->operand_count; i++)
            from_product[(*expr)->position] |= from_product[(*expr)->operands[i]->position];
    }
    int count = 1;
    while (e && e->kind != E_PRODUCT && count < MAX_POST_OPS)
        e = match_step(nest, e, from_product, &matches[count++]);
    if (!e || e->kind != E_PRODUCT)
        return ops;
    while (--count > 0) {
        const Expr *tensor = matches[count].tensor;
        add_post_op(arena, &ops, &matches[count], tensor ? ops.inputs.count : NO_TENSOR);
        if (tensor)
            PUSH(arena, ops.inputs, view_at(arena, tensor->storage, tensor->at));
    }
    add_post_op(arena, &ops, matches, ops.inputs.count);
    ops.outputs = one_view(arena, view_at(arena, store->storage, store->at));
    return ops;
}
