/* Elementwise arithmetic, comparisons and logic. */
#include "onnx/ops/formulas.h"

#include <float.h>
#include <math.h>

/* Before opset 7, the second operand could be aligned with any axis of the first. */
static Value *second_operand(const Lowering *l) {
    Value *x = l->inputs[0], *y = l->inputs[1];
    if (l->opset >= 7 || !attr_int(l, "broadcast", 0) || !has_attr(l, "axis") || y->shape.rank == 0)
        return y;
    int trailing = x->shape.rank - attr_axis(l, "axis", 0, x->shape.rank);
    while (y->shape.rank < trailing)
        y = ir_unsqueeze(l->b, y, y->shape.rank);
    return y;
}

enum { IN_ORDER, SWAPPED };

static Value *lower_binary(Lowering *l) {
    require_one_type(l, 0);
    Value *x = l->inputs[0], *y = second_operand(l);
    return l->def->variant == SWAPPED ? ir_binary(l->b, l->def->scalar, y, x)
                                      : ir_binary(l->b, l->def->scalar, x, y);
}

static Value *lower_variadic(Lowering *l) {
    require_one_type(l, 0);
    Value *result = NULL;
    for (int i = 0; i < l->input_count; i++)
        result = accumulate(l->b, l->def->scalar, result, l->inputs[i]);
    return result;
}

static Value *lower_mean(Lowering *l) {
    Value *sum = lower_variadic(l);
    return ir_div(l->b, sum, ir_like(l->b, sum, l->input_count));
}

/* A type that holds both the base and the exponent. */
static DType power_type(const Value *x, const Value *y) {
    bool x_float = dtype_kind(x->dtype) == KIND_FLOAT, y_float = dtype_kind(y->dtype) == KIND_FLOAT;
    double exponent;
    if (x->dtype == y->dtype)
        return x->dtype;
    if (!x_float && !y_float)
        return INGOT_INT64;
    bool y_fits_float = dtype_bits(y->dtype) <= (y_float ? 32 : 16) ||
                        (ir_uniform_number(y, &exponent) && exponent == (float)exponent);
    return x_float && x->dtype != INGOT_DOUBLE && y_fits_float ? INGOT_FLOAT : INGOT_DOUBLE;
}

static Value *lower_pow(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *y = second_operand(l);
    require_type(l, y, NUMBERS, "the exponent");
    DType type = power_type(x, y);
    return ir_cast(b, ir_binary(b, S_POW, ir_cast(b, x, type), ir_cast(b, y, type)), x->dtype);
}

static Value *divide(const Lowering *l, ScalarOp op) {
    require_one_type(l, 0);
    Builder *b = l->b;
    Value *x = l->inputs[0], *y = second_operand(l);
    return ir_binary(b, op, x, dtype_is_integer(y->dtype) ? ir_checked_divisor(b, y) : y);
}

static Value *lower_div(Lowering *l) {
    return divide(l, S_DIV);
}

static Value *lower_mod(Lowering *l) {
    return divide(l, attr_int(l, "fmod", 0) ? S_REM : S_MOD);
}

static Value *lower_bit_shift(Lowering *l) {
    require_attr(l, "direction");
    bool right = attr_choice(l, "direction", CHOICES("LEFT", "RIGHT"));
    return ir_binary(l->b, right ? S_SHIFT_RIGHT : S_SHIFT_LEFT, l->inputs[0], l->inputs[1]);
}

static Value *lower_reciprocal(Lowering *l) {
    return reciprocal(l->b, l->inputs[0]);
}

/* The x - max(x) of sum(exp(x - max(x))), or NULL if `sum` is anything else. */
static Value *shifted_exponent(const Node *sum) {
    const Node *power = sum && sum->reduce.op == S_ADD ? made_by_op(sum->inputs[0], S_EXP) : NULL;
    const Node *peak = power ? subtracted_peak(power->inputs[0]) : NULL;
    return peak && peak->reduce.axes == sum->reduce.axes ? power->inputs[0] : NULL;
}

/* A LogSoftmax that was exported in pieces is as accurate as the whole operator. */
static Value *lower_log(Lowering *l) {
    const Node *sum = made_by(l->inputs[0], P_REDUCE);
    Value *shifted = shifted_exponent(sum);
    return shifted ? log_sum_of_shifted(l->b, shifted, sum->reduce.axes)
                   : ir_unary(l->b, S_LOG, l->inputs[0]);
}

/* Early opsets allow integers. */
static Value *lower_erf(Lowering *l) {
    Value *x = l->inputs[0];
    DType type = dtype_kind(x->dtype) == KIND_FLOAT ? x->dtype : INGOT_DOUBLE;
    return ir_cast(l->b, ir_unary(l->b, S_ERF, ir_cast(l->b, x, type)), x->dtype);
}

static Value *lower_sign(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0], *zero = ir_like(b, x, 0), *rest = x;
    if (dtype_kind(x->dtype) != KIND_UNSIGNED)
        rest = ir_select(b, ir_binary(b, S_LESS, x, zero), ir_like(b, x, -1), x);
    return ir_select(b, ir_binary(b, S_LESS, zero, x), ir_like(b, x, 1), rest);
}

static Value *lower_is_nan(Lowering *l) {
    return is_nan(l->b, l->inputs[0]);
}

static Value *lower_is_inf(Lowering *l) {
    Builder *b = l->b;
    Value *x = l->inputs[0];
    if (!dtype_is_arithmetic(x->dtype)) /* which may have no infinity to compare with */
        x = ir_cast(b, x, INGOT_FLOAT);
    bool negative = attr_int(l, "detect_negative", 1), positive = attr_int(l, "detect_positive", 1);
    if (negative && positive)
        return equals_number(b, ir_unary(b, S_ABS, x), INFINITY);
    if (negative || positive)
        return equals_number(b, x, positive ? INFINITY : -INFINITY);
    return filled(b, INGOT_BOOL, x->shape, 0);
}

static Value *clip_bound(const Lowering *l, int input, const char *name, float fallback) {
    if (l->inputs[input])
        return as_scalar(l, l->inputs[input], name);
    bool has_default = l->opset >= 6 && l->opset < 11;
    return has_attr(l, name) || has_default
               ? ir_like(l->b, l->inputs[0], attr_float(l, name, fallback))
               : NULL;
}

static Value *lower_clip(Lowering *l) {
    require_one_type(l, 0);
    Value *x = l->inputs[0], *low = clip_bound(l, 1, "min", -FLT_MAX),
          *high = clip_bound(l, 2, "max", FLT_MAX);
    if (low)
        x = ir_binary(l->b, S_MAX, x, low);
    return high ? ir_binary(l->b, S_MIN, x, high) : x;
}

/* PyTorch exports atan2(y, x) as where(x < 0, where(y > 0, a + pi, a - pi), a), with
 * a = atan(y / x). Gives the division, or NULL if the operands of a Where are anything else. */
static const Node *slope_of_atan2(Value *const *in) {
    const Node *less = made_by_op(before_broadcast(in[0]), S_LESS),
               *turned = made_by(in[1], P_SELECT);
    const Node *atan = made_by_op(in[2], S_ATAN);
    const Node *slope = atan ? made_by_op(atan->inputs[0], S_DIV) : NULL;
    double zero;
    if (!less || !turned || !slope || !ir_uniform_number(less->inputs[1], &zero) || zero != 0 ||
        !shape_same(in[1]->shape, in[2]->shape) || less->inputs[0] != slope->inputs[1])
        return NULL;
    for (int side = 1; side <= 2; side++) {
        const Node *sum = made_by(turned->inputs[side], P_SCALAR);
        double turn;
        if (!sum || (sum->op != S_ADD && sum->op != S_SUB) || sum->inputs[0] != in[2] ||
            !ir_uniform_number(sum->inputs[1], &turn) || !(fabs(fabs(turn) - M_PI) < 0.01))
            return NULL;
    }
    return slope;
}

/* Whether the value is a part of a Fourier transform's result. */
static bool is_spectrum(const Value *x) {
    while (is_view(x->node->primitive) || made_by(x, P_GATHER))
        x = x->node->inputs[0];
    return made_by(x, P_CALL) && x->node->call.kernel == K_FOURIER;
}

/* The exported formula goes wrong where y is exactly 0: it computes 0 / 0 at the origin, where
 * PyTorch gives 0, and -pi to the left of it, where PyTorch gives pi. The first bin of a real
 * signal's spectrum always has such a y, and vocoders work in other engines only because rounding
 * noise keeps it from being 0. So there the model gets PyTorch's answer for both. */
static Value *lower_where(Lowering *l) {
    require_one_type(l, 1);
    Builder *b = l->b;
    Value *result = ir_select(b, l->inputs[0], l->inputs[1], l->inputs[2]);
    const Node *slope = slope_of_atan2(l->inputs);
    if (!slope)
        return result;
    Value *y = slope->inputs[0], *x = slope->inputs[1], *on_axis = equals_number(b, y, 0);
    if (is_spectrum(y))
        result = ir_select(b, on_axis, ir_unary(b, S_ABS, result), result);
    Value *origin = ir_binary(b, S_AND, on_axis, equals_number(b, x, 0));
    return ir_select(b, origin, ir_like(b, result, 0), result);
}

const OpDef arithmetic_ops[] = {
    {"Add", 1, {2, 2}, NUMBERS, lower_binary, S_ADD},
    {"Sub", 1, {2, 2}, NUMBERS, lower_binary, S_SUB},
    {"Mul", 1, {2, 2}, NUMBERS, lower_binary, S_MUL},
    {"Div", 1, {2, 2}, NUMBERS, lower_div},
    {"Pow", 1, {2, 2}, NUMBERS, lower_pow},
    {"Mod", 10, {2, 2}, NUMBERS, lower_mod},
    {"Sum", 1, {1, VARIADIC}, NUMBERS, lower_variadic, S_ADD},
    {"Mean", 1, {1, VARIADIC}, FLOATS, lower_mean, S_ADD},
    {"Min", 1, {1, VARIADIC}, NUMBERS, lower_variadic, S_MIN},
    {"Max", 1, {1, VARIADIC}, NUMBERS, lower_variadic, S_MAX},
    {"Clip", 1, {1, 3}, NUMBERS, lower_clip},
    {"Neg", 1, {1, 1}, NUMBERS, .scalar = S_NEG},
    {"Abs", 1, {1, 1}, NUMBERS, .scalar = S_ABS},
    {"Sign", 9, {1, 1}, NUMBERS, lower_sign},
    {"Floor", 1, {1, 1}, FLOATS, .scalar = S_FLOOR},
    {"Ceil", 1, {1, 1}, FLOATS, .scalar = S_CEIL},
    {"Round", 11, {1, 1}, FLOATS, .scalar = S_ROUND},
    {"Reciprocal", 1, {1, 1}, FLOATS, lower_reciprocal},
    {"Sqrt", 1, {1, 1}, FLOATS, .scalar = S_SQRT},
    {"Exp", 1, {1, 1}, FLOATS, .scalar = S_EXP},
    {"Expm1", 29, {1, 1}, FLOATS, .scalar = S_EXPM1},
    {"Log", 1, {1, 1}, FLOATS, lower_log},
    {"Log1p", 29, {1, 1}, FLOATS, .scalar = S_LOG1P},
    {"Erf", 9, {1, 1}, NUMBERS, lower_erf},
    {"Sin", 7, {1, 1}, FLOATS, .scalar = S_SIN},
    {"Cos", 7, {1, 1}, FLOATS, .scalar = S_COS},
    {"Tan", 7, {1, 1}, FLOATS, .scalar = S_TAN},
    {"Asin", 7, {1, 1}, FLOATS, .scalar = S_ASIN},
    {"Acos", 7, {1, 1}, FLOATS, .scalar = S_ACOS},
    {"Atan", 7, {1, 1}, FLOATS, .scalar = S_ATAN},
    {"Sinh", 9, {1, 1}, FLOATS, .scalar = S_SINH},
    {"Cosh", 9, {1, 1}, FLOATS, .scalar = S_COSH},
    {"Asinh", 9, {1, 1}, FLOATS, .scalar = S_ASINH},
    {"Acosh", 9, {1, 1}, FLOATS, .scalar = S_ACOSH},
    {"Atanh", 9, {1, 1}, FLOATS, .scalar = S_ATANH},

    {"Equal", 1, {2, 2}, NUMBERS | BOOLS | STRINGS, lower_binary, S_EQUAL},
    {"Less", 1, {2, 2}, NUMBERS, lower_binary, S_LESS},
    {"Greater", 1, {2, 2}, NUMBERS, lower_binary, S_LESS, SWAPPED},
    {"LessOrEqual", 12, {2, 2}, NUMBERS, lower_binary, S_LESS_EQUAL},
    {"GreaterOrEqual", 12, {2, 2}, NUMBERS, lower_binary, S_LESS_EQUAL, SWAPPED},
    {"IsNaN", 9, {1, 1}, FLOATS, lower_is_nan},
    {"IsInf", 10, {1, 1}, FLOATS, lower_is_inf},
    {"Where",
     9,
     {3, 3},
     BOOLS,
     lower_where,
     .note = "PyTorch's spelling of `atan2` gives 0 at (0, 0), and pi for a spectrum's negative "
             "real numbers, as PyTorch does"},

    {"And", 1, {2, 2}, BOOLS, lower_binary, S_AND},
    {"Or", 1, {2, 2}, BOOLS, lower_binary, S_OR},
    {"Xor", 1, {2, 2}, BOOLS, lower_binary, S_XOR},
    {"Not", 1, {1, 1}, BOOLS, .scalar = S_NOT},
    {"BitwiseAnd", 18, {2, 2}, INTEGERS, .scalar = S_AND},
    {"BitwiseOr", 18, {2, 2}, INTEGERS, .scalar = S_OR},
    {"BitwiseXor", 18, {2, 2}, INTEGERS, .scalar = S_XOR},
    {"BitwiseNot", 18, {1, 1}, INTEGERS, .scalar = S_NOT},
    {"BitShift", 11, {2, 2}, INTEGERS, lower_bit_shift},
    {0},
};
