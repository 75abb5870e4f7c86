/* Lowers operations and casts, on scalars and on vectors. */
#include "codegen/lower.h"

static bool is_narrow_integer(DType dtype) {
    return dtype_is_integer(dtype) && dtype_size(dtype) < 4;
}

static bool may_overflow(ScalarOp op) {
    return op == S_ADD || op == S_SUB || op == S_MUL || op == S_DIV || op == S_NEG || op == S_ABS ||
           op == S_NOT || op == S_SHIFT_LEFT;
}

static VectorOp *convert(VectorProgram *p, VectorOp *value, DType to) {
    return emit_instruction(p, (VectorOp){V_CONVERT, to, value->vector, {value}});
}

VectorOp *lower_operation(VectorProgram *p, ScalarOp op, VectorOp *a, VectorOp *b) {
    DType dtype = a->dtype;
    bool compares = scalar_ops[op].gives_bool;
    VectorOp operation = {V_OPERATION, compares ? INGOT_BOOL : dtype, false, {a, b}, op};
    if (!a->vector && !(b && b->vector))
        return emit_instruction(p, operation);

    /* With a literal first, the test for NaN folds away. */
    bool swapped = (op == S_MAX || op == S_MIN) && b && b->opcode == V_LITERAL;
    operation.vector = true;
    operation.operands[swapped] = as_vector(p, a);
    operation.operands[!swapped] = b ? as_vector(p, b) : NULL;
    if (compares && is_wide(dtype))
        operation.dtype = INGOT_INT64;
    else if (is_narrow_integer(dtype) && may_overflow(op) && !p->bytewise)
        operation.dtype = INGOT_INT32;
    else
        return emit_instruction(p, operation);
    return convert(p, emit_instruction(p, operation), compares ? INGOT_BOOL : dtype);
}

VectorOp *lower_select(VectorProgram *p, VectorOp *condition, VectorOp *a, VectorOp *b) {
    if (!condition->vector && !a->vector && !b->vector)
        return EMIT_SCALAR(p, V_SELECT, a->dtype, condition, a, b);
    VectorOp *mask = as_vector(p, condition);
    if (is_wide(a->dtype))
        mask = convert(p, mask, INGOT_INT64);
    a = as_vector(p, a);
    b = as_vector(p, b);
    return EMIT_VECTOR(p, V_SELECT, a->dtype, mask, a, b);
}

VectorOp *lower_cast(VectorProgram *p, VectorOp *value, DType to) {
    DType from = value->dtype;
    if (from == to)
        return value;
    DType via = cast_goes_through(from, to, value->vector);
    if (via != INGOT_UNDEFINED)
        return lower_cast(p, lower_cast(p, value, via), to);
    if (to == INGOT_BOOL)
        return lower_operation(p, S_NOT,
                               lower_operation(p, S_EQUAL, value, emit_literal(p, from, 0)), NULL);
    if (from != INGOT_BOOL || !value->vector)
        return convert(p, value, to);
    VectorOp *one = emit_literal(p, to, 1);
    return lower_select(p, value, one, emit_literal(p, to, 0));
}

static VectorOp *lower_primitive(VectorProgram *p, const Expr *expr, VectorOp **operands) {
    const Node *node = expr->node;
    switch (node->primitive) {
    case P_CAST: return lower_cast(p, operands[0], expr->dtype);
    case P_SELECT: return lower_select(p, operands[0], operands[1], operands[2]);
    case P_SCALAR:
        if (node->op == S_EXP && expr->dtype == INGOT_FLOAT && operands[0]->vector &&
            subtracted_peak(node->inputs[0]))
            return EMIT_VECTOR(p, V_EXP_TO_ONE, INGOT_FLOAT, operands[0]);
        return lower_operation(p, node->op, operands[0], operands[1]);
    default: break;
    }
    VectorOp call = {V_CALL, expr->dtype, .node = node};
    for (int i = 0; i < expr->operand_count; i++)
        call.vector |= operands[i]->vector;
    for (int i = 0; i < expr->operand_count; i++)
        call.operands[i] = call.vector ? as_vector(p, operands[i]) : operands[i];
    return emit_instruction(p, call);
}

/* What has no vector form goes through memory, and a loop over the lanes in use. */
static VectorOp *lower_by_lane(const NestIteration *it, const Expr *expr, VectorOp **operands) {
    VectorProgram *p = it->program;
    VectorOp *arrays[MAX_OPERANDS] = {0};
    for (int i = 0; i < expr->operand_count; i++)
        arrays[i] = operands[i]->vector ? spill(p, operands[i]) : NULL;
    VectorOp *results = EMIT_SCALAR(p, V_ARRAY, expr->dtype, emit_number(p, p->lanes));
    VectorOp *zero = emit_number(p, 0);
    VectorOp *lane = EMIT(p, V_LOOP, zero, it->count, emit_number(p, 1));
    for (int i = 0; i < expr->operand_count; i++)
        if (arrays[i])
            operands[i] = EMIT_SCALAR(p, V_ELEMENT, arrays[i]->dtype, arrays[i], lane);
    VectorOp *result = lower_primitive(p, expr, operands);
    EMIT(p, V_STORE, EMIT_SCALAR(p, V_ELEMENT, expr->dtype, results, lane), result);
    emit_end(p);
    return EMIT_VECTOR(p, V_LOAD_MASKED, expr->dtype,
                       EMIT_SCALAR(p, V_ELEMENT, expr->dtype, results, zero), it->count);
}

static VectorOp *lower_wrap_index(const NestIteration *it, const Expr *expr, VectorOp *index) {
    VectorProgram *p = it->program;
    int source = origins_add(p->arena, &p->kernel->launch.sources, expr->node->origin);
    VectorOp *limit = emit_size(p, expr->size);
    return emit_instruction(
        p, (VectorOp){V_WRAP_INDEX,
                      INGOT_INT64,
                      index->vector,
                      {index, limit, emit_number(p, source), index->vector ? it->count : NULL}});
}

VectorOp *lower_expr(const NestIteration *it, const Expr *expr) {
    VectorProgram *p = it->program;
    VectorOp *operands[MAX_OPERANDS] = {0};
    bool varies = false;
    for (int i = 0; i < expr->operand_count; i++) {
        operands[i] = it->values[expr->operands[i]->position];
        varies |= operands[i]->vector;
    }
    switch (expr->kind) {
    case E_LITERAL:
        return emit_instruction(p, (VectorOp){V_LITERAL, expr->dtype, .bits = expr->bits});
    case E_INDEX: return lower_index(it, expr, expr->dtype);
    case E_LOAD:
    case E_PRODUCT: return lower_load(it, expr);
    case E_WRAP_INDEX: return lower_wrap_index(it, expr, operands[0]);
    default:
        if (varies && expr->node->primitive == P_CAST && expr->operands[0]->kind == E_INDEX &&
            expr->operands[0]->dtype == INGOT_INT64 && has_vector_form(expr))
            return lower_index(it, expr->operands[0], expr->dtype);
        return varies && !has_vector_form(expr) ? lower_by_lane(it, expr, operands)
                                                : lower_primitive(p, expr, operands);
    }
}
