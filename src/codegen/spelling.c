#include "codegen/spelling.h"

#include "codegen/generator.h"

#include <inttypes.h>
#include <math.h>

static const char *const float_patterns[SCALAR_OP_COUNT] = {
    [S_ADD] = "$0 + $1",         [S_SUB] = "$0 - $1",
    [S_MUL] = "$0 * $1",         [S_DIV] = "$0 / $1",
    [S_POW] = "v_pow($0, $1)",   [S_MIN] = "v_min($0, $1)",
    [S_MAX] = "v_max($0, $1)",   [S_NEG] = "-$0",
    [S_ABS] = "v_abs($0)",       [S_FLOOR] = "v_floor($0)",
    [S_CEIL] = "v_ceil($0)",     [S_ROUND] = "v_round($0)",
    [S_SQRT] = "v_sqrt($0)",     [S_EXP] = "v_exp($0)",
    [S_EXPM1] = "v_expm1($0)",   [S_LOG] = "v_log($0)",
    [S_LOG1P] = "v_log1p($0)",   [S_TANH] = "v_tanh($0)",
    [S_ERF] = "v_erf($0)",       [S_SIGMOID] = "v_sigmoid($0)",
    [S_SIN] = "v_sin($0)",       [S_COS] = "v_cos($0)",
    [S_EQUAL] = "$0 == $1",      [S_LESS] = "$0 < $1",
    [S_LESS_EQUAL] = "$0 <= $1",
};

/* These cannot leave the range of a narrow integer. */
static const char *const integer_patterns[SCALAR_OP_COUNT] = {
    [S_MIN] = "v_select_int($0 < $1, $0, $1)",
    [S_MAX] = "v_select_int($0 > $1, $0, $1)",
    [S_EQUAL] = "$0 == $1",
    [S_LESS] = "$0 < $1",
    [S_LESS_EQUAL] = "$0 <= $1",
    [S_AND] = "$0 & $1",
    [S_OR] = "$0 | $1",
    [S_XOR] = "$0 ^ $1",
};

static const char *const int32_patterns[SCALAR_OP_COUNT] = {
    [S_ADD] = "(vi32)((vu32)$0 + (vu32)$1)",
    [S_SUB] = "(vi32)((vu32)$0 - (vu32)$1)",
    [S_MUL] = "(vi32)((vu32)$0 * (vu32)$1)",
    [S_NEG] = "(vi32)(-(vu32)$0)",
    [S_NOT] = "~$0",
};

static const char *const mask_patterns[SCALAR_OP_COUNT] = {
    [S_MIN] = "$0 & $1", [S_MAX] = "$0 | $1", [S_EQUAL] = "$0 == $1", [S_AND] = "$0 & $1",
    [S_OR] = "$0 | $1",  [S_XOR] = "$0 ^ $1", [S_NOT] = "~$0",
};

/* Casts to the integers that vectors hold. */
static const struct {
    DType to;
    const char *from_float, *from_integer;
} integer_casts[] = {
    {INGOT_INT8, "v_truncate($0, INT8_MIN, INT8_MAX)", "(vi32)((vu32)$0 << 24) >> 24"},
    {INGOT_UINT8, "v_truncate($0, 0, UINT8_MAX)", "$0 & UINT8_MAX"},
    {INGOT_INT16, "v_truncate($0, INT16_MIN, INT16_MAX)", "(vi32)((vu32)$0 << 16) >> 16"},
    {INGOT_UINT16, "v_truncate($0, 0, UINT16_MAX)", "$0 & UINT16_MAX"},
    {INGOT_INT32, "v_truncate($0, -0x1p31f, 0x1.fffffep30f) | (($0 >= 0x1p31f) & INT32_MAX)", "$0"},
};

const char *vector_type(DType dtype) {
    if (dtype == INGOT_FLOAT)
        return "vf32";
    return dtype_size(dtype) < 4 || dtype == INGOT_INT32 ? "vi32" : NULL;
}

static const char *vector_cast(DType from, DType to) {
    if (dtype_is_half(from) || dtype_is_half(to))
        return from == INGOT_BFLOAT16 && to == INGOT_FLOAT ? "(vf32)((vu32)$0 << 16)" : NULL;
    if (to == INGOT_BOOL)
        return "$0 != 0";
    if (from == INGOT_BOOL)
        return to == INGOT_FLOAT ? "(vf32)($0 & (vi32)v_splat(1))" : "$0 & 1";
    if (to == INGOT_FLOAT)
        return from == INGOT_FLOAT ? "$0" : "__builtin_convertvector($0, vf32)";
    for (size_t i = 0; i < COUNT(integer_casts); i++)
        if (integer_casts[i].to == to)
            return from == INGOT_FLOAT ? integer_casts[i].from_float
                                       : integer_casts[i].from_integer;
    return NULL;
}

static const char *vector_operation(const Expr *expr) {
    ScalarOp op = expr->node->op;
    DType dtype = expr->operands[0]->dtype;
    if (dtype == INGOT_BOOL)
        return mask_patterns[op];
    if (dtype != INGOT_FLOAT)
        return dtype == INGOT_INT32 && int32_patterns[op] ? int32_patterns[op]
                                                          : integer_patterns[op];
    /* With a literal first, the test for NaN folds away. */
    if ((op == S_MAX || op == S_MIN) && expr->operands[1]->kind == E_LITERAL)
        return op == S_MAX ? "v_max($1, $0)" : "v_min($1, $0)";
    if (op == S_EXP && subtracted_peak(expr->node->inputs[0]))
        return "v_exp_to_one($0)";
    return float_patterns[op];
}

const char *vector_pattern(const Expr *expr) {
    if (!vector_type(expr->dtype))
        return NULL;
    for (int i = 0; i < expr->operand_count; i++)
        if (!vector_type(expr->operands[i]->dtype))
            return NULL;
    switch (expr->node->primitive) {
    case P_SCALAR: return vector_operation(expr);
    case P_CAST: return vector_cast(expr->operands[0]->dtype, expr->dtype);
    case P_SELECT:
        return expr->dtype == INGOT_FLOAT ? "v_select($0, $1, $2)" : "v_select_int($0, $1, $2)";
    default: return NULL;
    }
}

static const char *scalar_cast(Arena *arena, DType from, DType to) {
    const char *value = "$0";
    if (dtype_is_half(from)) {
        value = arena_printf(arena, "f32_from_%s($0)", dtype_suffix(from));
        from = INGOT_FLOAT;
    }
    if (to == INGOT_BOOL)
        return arena_printf(arena, "%s != 0", value);
    if (dtype_is_half(to))
        return arena_printf(arena, "%s_from_f32((f32)%s)", dtype_suffix(to), value);
    if (dtype_is_integer(to) && dtype_kind(from) == KIND_FLOAT)
        return arena_printf(arena, "%s_from_%s(%s)", dtype_suffix(to), dtype_suffix(from), value);
    return arena_printf(arena, "(%s)%s", dtype_suffix(to), value);
}

const char *scalar_pattern(Arena *arena, const Expr *expr) {
    DType operand = expr->operands[0]->dtype;
    switch (expr->node->primitive) {
    case P_CAST: return scalar_cast(arena, operand, expr->dtype);
    case P_SELECT: return "$0 ? $1 : $2";
    default:
        return arena_printf(arena, expr->operand_count == 1 ? "%s_%s($0)" : "%s_%s($0, $1)",
                            scalar_ops[expr->node->op].name, dtype_suffix(operand));
    }
}

const char *fill_pattern(Arena *arena, const char *pattern, const char *const *operands) {
    Text out = {arena};
    for (const char *c = pattern; *c; c++) {
        if (*c == '$')
            text_printf(&out, "%s", operands[*++c - '0']);
        else
            text_append(&out, c, 1);
    }
    return text_string(&out);
}

const char *spell_literal(Arena *arena, DType dtype, uint64_t bits) {
    if (dtype == INGOT_FLOAT || dtype == INGOT_DOUBLE)
        return float_literal(arena, dtype_read_double(dtype, &bits), dtype == INGOT_FLOAT);
    return arena_printf(arena, "(%s)%" PRIu64 "UL", dtype_suffix(dtype), bits);
}

const char *spell_identity(Arena *arena, ScalarOp op, DType dtype) {
    double identity = op == S_MUL ? 1 : op == S_MIN ? INFINITY : op == S_MAX ? -INFINITY : 0;
    uint64_t bits = 0;
    if (dtype == INGOT_BOOL)
        bits = identity > 0;
    else
        dtype_write_double(dtype, &bits, identity); /* which saturates */
    return spell_literal(arena, dtype, bits);
}
