/* Algebraic identities of the scalar operations. They hold for NaN, infinities and signed zeros,
 * which rules out x + 0 and x * 0 on floats. */
#include "ir/build/emit.h"

#include <math.h>

static Value *filled(Builder *b, const Value *like, DType dtype, double number) {
    return ir_broadcast(b, ir_number(b, dtype, number), like->shape);
}

static Value *power(Builder *b, Value *x, double exponent) {
    if (exponent == 1)
        return x;
    if (exponent == 2 || exponent == 3)
        return exponent == 2 ? ir_mul(b, x, x) : ir_mul(b, ir_mul(b, x, x), x);
    if (dtype_kind(x->dtype) != KIND_FLOAT)
        return NULL;
    if (exponent == -1)
        return ir_div(b, ir_like(b, x, 1), x);
    if (exponent != 0.5)
        return NULL;
    /* Unlike the square root, the power is +0 at -0 and +infinity at -infinity. */
    Value *root = ir_unary(b, S_ABS, ir_unary(b, S_SQRT, x));
    Value *lowest = ir_binary(b, S_EQUAL, x, ir_like(b, x, -INFINITY));
    return ir_select(b, lowest, ir_like(b, x, INFINITY), root);
}

static bool has_exact_reciprocal(double number) {
    int exponent;
    return fabs(frexp(number, &exponent)) == 0.5 && exponent > -100 && exponent < 100;
}

static Value *with_number(Builder *b, ScalarOp op, Value *x, Value *y, double number) {
    bool is_float = dtype_kind(x->dtype) == KIND_FLOAT, is_bool = x->dtype == INGOT_BOOL;
    switch (op) {
    case S_ADD: return number == 0 && (!is_float || signbit(number)) ? x : NULL;
    case S_SUB: return number == 0 && !signbit(number) ? x : NULL;
    case S_MUL: return number == 1 ? x : number == 0 && !is_float ? y : NULL;
    case S_DIV:
        if (is_float && has_exact_reciprocal(number))
            return ir_mul(b, x, ir_like(b, x, 1 / number));
        return number == 1 ? x : NULL;
    case S_POW: return power(b, x, number);
    case S_MIN: return number == INFINITY ? x : NULL;
    case S_MAX: return number == -INFINITY ? x : NULL;
    case S_AND: return number == 0 ? y : is_bool ? x : NULL;
    case S_OR: return number == 0 ? x : is_bool ? y : NULL;
    case S_XOR: return number == 0 ? x : NULL;
    case S_EQUAL: return !is_bool ? NULL : number ? x : ir_unary(b, S_NOT, x);
    default: return NULL;
    }
}

static bool commutes(ScalarOp op) {
    return op == S_ADD || op == S_MUL || op == S_MIN || op == S_MAX || op == S_AND || op == S_OR ||
           op == S_XOR || op == S_EQUAL;
}

/* Exporters test positions for being negative while they build masks and indices. */
static Value *compare_positions(Builder *b, ScalarOp op, Value *x, Value *y) {
    AffineForm form;
    double number;
    if (op == S_LESS && affine_form(x, &form) && ir_uniform_number(y, &number) && number <= 0)
        return filled(b, x, INGOT_BOOL, false);
    if (op == S_LESS_EQUAL && affine_form(y, &form) && ir_uniform_number(x, &number) && number <= 0)
        return filled(b, x, INGOT_BOOL, true);
    return NULL;
}

Value *simplify_scalar(Builder *b, ScalarOp op, Value *x, Value *y) {
    if (!y) {
        const Node *inner = made_by(x, P_SCALAR);
        return inner && inner->op == op && (op == S_NEG || op == S_NOT) ? inner->inputs[0] : NULL;
    }
    if (x == y && (op == S_MIN || op == S_MAX || op == S_AND || op == S_OR))
        return x;
    double number;
    Value *simpler = ir_uniform_number(y, &number) ? with_number(b, op, x, y, number) : NULL;
    if (!simpler && commutes(op) && ir_uniform_number(x, &number))
        simpler = with_number(b, op, y, x, number);
    return simpler ? simpler : compare_positions(b, op, x, y);
}
