/* Instruction selection for the interpreter. */
#include "codegen/interpreted/interpreted.h"
#include "kernels/interpreter/block.h"
#include "kernels/simd/scalar.h"

#include <math.h>

static const struct {
    Opcode columns, rows;
    float identity;
} folds[SCALAR_OP_COUNT] = {
    [S_ADD] = {I_ADD_COLUMNS, I_ADD_ROWS, 0},
    [S_MUL] = {I_MUL_COLUMNS, I_MUL_ROWS, 1},
    [S_MIN] = {I_MIN_COLUMNS, I_MIN_ROWS, INFINITY},
    [S_MAX] = {I_MAX_COLUMNS, I_MAX_ROWS, -INFINITY},
};

static const struct {
    Opcode first, second, both;
} pairs[] = {
#define PAIR(FIRST, SECOND) {I_##FIRST, I_##SECOND, I_##FIRST##_##SECOND},
#define BY_VECTOR(...)
#define CHEAP(...)
#define BY_ELEMENT(...)
#define FOLD(...)
#include "kernels/interpreter/operations.h"
};

static int lane_size(DType dtype) {
    return dtype == INGOT_INT64 ? 8 : 4;
}

bool interpreter_moves(DType dtype) {
    return dtype_suffix(dtype) && dtype != INGOT_DOUBLE && dtype != INGOT_UINT32 &&
           dtype != INGOT_UINT64;
}

bool interpreter_computes(const Node *node) {
    switch (node->primitive) {
    case P_SCALAR: return opcode_for(node->op, node->inputs[0]->dtype) != I_LITERAL;
    case P_REDUCE: return node->outputs->dtype == INGOT_FLOAT;
    default: return node->primitive != P_EXPRESSION;
    }
}

bool can_interpret(const Nest *nest) {
    EACH (expr, nest->exprs)
        if (!interpreter_moves((*expr)->dtype) ||
            ((*expr)->kind == E_PRIMITIVE && !interpreter_computes((*expr)->node)))
            return false;
    EACH (store, nest->stores)
        if (store->reduces && store->value->dtype != INGOT_FLOAT)
            return false;
    return true;
}

/* An operand is an instruction's number, or if negative the complement of a literal's. */
typedef struct {
    Arena *arena;
    const Nest *nest;
    BlockAxes block;
    LIST(Draft) literals, drafts;
    int *operands, *uses; /* by expression */
    bool *by_column;
} Selector;

static int add(Selector *s, Draft draft) {
    PUSH(s->arena, s->drafts, draft);
    return s->drafts.count - 1;
}

#define EMIT(s, opcode, size, ...)                                                                 \
    add(s, (Draft){opcode, COUNT(((int[]){__VA_ARGS__})), {__VA_ARGS__}, size})

static int literal(Selector *s, int size, int64_t bits) {
    for (int i = 0; i < s->literals.count; i++)
        if (s->literals.items[i].size == size && dim_is(s->literals.items[i].argument, bits))
            return ~i;
    PUSH(s->arena, s->literals, (Draft){I_LITERAL, .size = size, .argument = dim_of(bits)});
    return ~(s->literals.count - 1);
}

static int float_constant(Selector *s, float value) {
    return literal(s, 4, bits_of_f32(value));
}

/* Brings the low bits of a lane into the range of a narrow integer type. */
static int wrap_to(Selector *s, int x, DType dtype) {
    if (!dtype_is_integer(dtype) || dtype_size(dtype) >= 4)
        return x;
    int64_t range = INT64_C(1) << dtype_bits(dtype);
    int mask = literal(s, 4, range - 1);
    return dtype_kind(dtype) == KIND_SIGNED
               ? EMIT(s, I_EXTEND_SIGN, 4, x, mask, literal(s, 4, range / 2))
               : EMIT(s, I_AND, 4, x, mask);
}

static int truncate_to(Selector *s, int x, DType to) {
    if (dtype_size(to) >= 4)
        return EMIT(s, to == INGOT_INT64 ? I_LONG_OF_FLOAT : I_INT_OF_FLOAT, lane_size(to), x);
    float range = (float)(1 << dtype_bits(to)),
          low = dtype_kind(to) == KIND_SIGNED ? -range / 2 : 0;
    int lowest = float_constant(s, low);
    return EMIT(s, I_TRUNCATE, 4, x, lowest, float_constant(s, low + range - 1));
}

static int cast(Selector *s, int x, DType from, DType to) {
    if (from == to)
        return x;
    if (dtype_is_half(from)) {
        Opcode widen = from == INGOT_FLOAT16 ? I_FLOAT_OF_F16 : I_FLOAT_OF_BF16;
        return cast(s, EMIT(s, widen, 4, x), INGOT_FLOAT, to);
    }
    if (dtype_is_half(to)) {
        x = cast(s, x, from, INGOT_FLOAT);
        return EMIT(s, to == INGOT_FLOAT16 ? I_F16_OF_FLOAT : I_BF16_OF_FLOAT, 4, x);
    }
    if (to == INGOT_BOOL) {
        x = EMIT(s, opcode_for(S_EQUAL, from), 4, x, literal(s, lane_size(from), 0));
        return EMIT(s, I_XOR, 4, x, literal(s, 4, 1));
    }
    if (to == INGOT_FLOAT)
        return EMIT(s, from == INGOT_INT64 ? I_FLOAT_OF_LONG : I_FLOAT_OF_INT, 4, x);
    if (from == INGOT_FLOAT)
        return truncate_to(s, x, to);
    if (to == INGOT_INT64)
        return EMIT(s, I_LONG_OF_INT, 8, x);
    return wrap_to(s, from == INGOT_INT64 ? EMIT(s, I_INT_OF_LONG, 4, x) : x, to);
}

/* A binary operation, with an operand that is the same along a row second where that is allowed. */
typedef struct {
    Opcode opcode;
    const Expr *a, *b;
} Binary;

static bool is_ordered_literal(const Expr *expr) {
    return expr->kind == E_LITERAL && !isnan(f32_of_bits((uint32_t)expr->bits));
}

static Binary as_binary(const Selector *s, const Expr *expr) {
    if (expr->kind != E_PRIMITIVE || expr->node->primitive != P_SCALAR || expr->operand_count != 2)
        return (Binary){I_LITERAL};
    Binary x = {opcode_for(expr->node->op, expr->operands[0]->dtype), expr->operands[0],
                expr->operands[1]};
    bool bounds = x.opcode == I_MIN || x.opcode == I_MAX;
    if (bounds ? is_ordered_literal(x.a)
               : (x.opcode == I_ADD || x.opcode == I_MUL) && !s->by_column[x.a->position])
        x = (Binary){x.opcode, x.b, x.a};
    if (bounds && is_ordered_literal(x.b))
        x.opcode = x.opcode == I_MIN ? I_AT_MOST : I_AT_LEAST;
    return x;
}

static int operand(Selector *s, const Expr *expr);

/* The instruction that computes `inner` too on its way to `outer`, if there is one and it pays. */
static Opcode pair_for(const Selector *s, const Expr *inner, Opcode outer) {
    if (s->uses[inner->position] != 1 || !s->by_column[inner->position])
        return I_LITERAL;
    for (size_t i = 0; i < COUNT(pairs); i++)
        if (pairs[i].first == as_binary(s, inner).opcode && pairs[i].second == outer)
            return pairs[i].both;
    return I_LITERAL;
}

static int binary(Selector *s, const Expr *expr) {
    Binary x = as_binary(s, expr);
    if ((x.opcode == I_ADD || x.opcode == I_MUL) && !pair_for(s, x.a, x.opcode) &&
        pair_for(s, x.b, x.opcode))
        x = (Binary){x.opcode, x.b, x.a};
    Opcode pair = pair_for(s, x.a, x.opcode);
    Binary first = pair ? as_binary(s, x.a) : x;
    int a = operand(s, first.a), b = operand(s, first.b);
    if (pair)
        return EMIT(s, pair, 4, a, b, operand(s, x.b));
    int result = EMIT(s, x.opcode, lane_size(expr->dtype), a, b);
    bool may_overflow = x.opcode == I_INT_ADD || x.opcode == I_INT_SUB || x.opcode == I_INT_MUL;
    return may_overflow ? wrap_to(s, result, expr->dtype) : result;
}

static int primitive(Selector *s, const Expr *expr) {
    const Node *node = expr->node;
    if (node->primitive == P_SCALAR && expr->operand_count == 2)
        return binary(s, expr);
    int x = operand(s, expr->operands[0]);
    if (node->primitive == P_CAST)
        return cast(s, x, expr->operands[0]->dtype, expr->dtype);
    if (node->primitive == P_SELECT) {
        int a = operand(s, expr->operands[1]), b = operand(s, expr->operands[2]);
        return EMIT(s, expr->dtype == INGOT_INT64 ? I_LONG_SELECT : I_SELECT,
                    lane_size(expr->dtype), x, a, b);
    }
    if (node->op == S_NOT) {
        int ones = literal(s, 4, expr->dtype == INGOT_BOOL ? 1 : -1);
        return wrap_to(s, EMIT(s, I_XOR, 4, x, ones), expr->dtype);
    }
    bool to_one = node->op == S_EXP && subtracted_peak(node->inputs[0]);
    return EMIT(s, to_one ? I_EXP_TO_ONE : opcode_for(node->op, INGOT_FLOAT), 4, x);
}

static int select_for(Selector *s, const Expr *expr) {
    bool is_signed = dtype_kind(expr->dtype) == KIND_SIGNED;
    if (expr->kind == E_LITERAL)
        return literal(s, lane_size(expr->dtype),
                       is_signed ? dtype_read_int(expr->dtype, &expr->bits) : (int64_t)expr->bits);
    if (expr->kind == E_PRIMITIVE)
        return primitive(s, expr);
    if (expr->kind == E_INDEX)
        return cast(s, add(s, (Draft){I_INDEX, .size = 8, .expr = expr}), INGOT_INT64, expr->dtype);
    Draft draft = {I_LOAD, .size = dtype_size(expr->dtype), .argument = expr->size, .expr = expr};
    if (expr->operand_count) {
        const Expr *index = expr->operands[0];
        draft.opcode = expr->kind == E_WRAP_INDEX ? I_WRAP : I_GATHER;
        draft.operands[draft.operand_count++] =
            cast(s, operand(s, index), index->dtype, INGOT_INT64);
    }
    return is_signed ? wrap_to(s, add(s, draft), expr->dtype) : add(s, draft);
}

enum { NOT_SELECTED = INT32_MAX };

static int operand(Selector *s, const Expr *expr) {
    if (s->operands[expr->position] == NOT_SELECTED)
        s->operands[expr->position] = select_for(s, expr);
    return s->operands[expr->position];
}

static void add_store(Selector *s, const Store *store, int value) {
    int size = dtype_size(store->value->dtype);
    if (value >= 0 && value == s->drafts.count - 1 && size >= 4 && !s->drafts.items[value].store)
        s->drafts.items[value].store = store;
    add(s, (Draft){I_STORE, 1, {value}, size, .store = store});
}

static bool is_reduced(const Nest *nest, int axis) {
    return axis < nest->axis_count && nest->axes[axis].reduced;
}

static bool accumulates(const Nest *nest, const Store *store) {
    return store->reduces && nest_parallel_axes(nest) < nest->axis_count;
}

/* A reduction gathers in its destination, a block at a time. */
static int accumulate(Selector *s, const Store *store, int value) {
    if (is_reduced(s->nest, s->block.column))
        value = EMIT(s, folds[store->op].columns, 4, value);
    if (is_reduced(s->nest, s->block.row))
        value = EMIT(s, folds[store->op].rows, 4, value);
    Expr total = {.kind = E_LOAD, .storage = store->storage, .at = store->at};
    int so_far = add(s, (Draft){I_LOAD, .size = 4, .expr = COPY(s->arena, Expr, &total, 1)});
    return EMIT(s, opcode_for(store->op, INGOT_FLOAT), 4, value, so_far);
}

static void survey(Selector *s) {
    EACH (each, s->nest->exprs) {
        const Expr *expr = *each;
        bool *by_column = &s->by_column[expr->position];
        s->operands[expr->position] = NOT_SELECTED;
        *by_column = expr->at.strides && s->block.column < s->nest->axis_count &&
                     !dim_is(expr->at.strides[s->block.column], 0);
        for (int i = 0; i < expr->operand_count; i++) {
            s->uses[expr->operands[i]->position]++;
            *by_column |= s->by_column[expr->operands[i]->position];
        }
    }
    EACH (store, s->nest->stores)
        s->uses[store->value->position]++;
}

Listing select_instructions(Arena *arena, const Nest *nest, BlockAxes block) {
    int count = nest->exprs.count;
    Selector s = {arena,
                  nest,
                  block,
                  .operands = NEW(arena, int, count),
                  .uses = NEW(arena, int, count),
                  .by_column = NEW(arena, bool, count)};
    survey(&s);
    EACH (store, nest->stores)
        if (accumulates(nest, store))
            add_store(&s, store, float_constant(&s, folds[store->op].identity));
    int starts = s.drafts.count;
    EACH (store, nest->stores) {
        int value = operand(&s, store->value);
        add_store(&s, store, accumulates(nest, store) ? accumulate(&s, store, value) : value);
    }
    EACH (expr, nest->exprs) /* a check holds even if nothing uses its result */
        if ((*expr)->kind == E_WRAP_INDEX)
            operand(&s, *expr);

    Listing listing = {.first_start = s.literals.count, .first_of_body = s.literals.count + starts};
    EACH (draft, s.literals)
        PUSH(arena, listing.drafts, *draft);
    EACH (draft, s.drafts) {
        for (int *x = draft->operands; x < draft->operands + draft->operand_count; x++)
            *x = *x < 0 ? ~*x : *x + s.literals.count;
        PUSH(arena, listing.drafts, *draft);
    }
    return listing;
}
