#include "kernels/builtin/core.h"
#include "onnx/ops/formulas.h"
#include "onnx/tensor.h"

static Value *convert(Lowering *l, DType to) {
    static const unsigned rounding[] = {CAST_ROUND_UP, CAST_ROUND_DOWN, 0};
    Value *x = l->inputs[0];
    l->output_types[0] = to;
    if (input_type(l, 0) == to)
        return x;
    if (x->dtype == INGOT_STRING || to == INGOT_STRING)
        return cast_text(l, rounded_input(l, 0), to);
    if (dtype_kind(to) == KIND_SIGNED)
        return cast_keeping_nan_apart(l->b, x, to);
    unsigned flags = attr_int(l, "saturate", 1) ? CAST_SATURATE : 0;
    if (to == INGOT_FLOAT8_E8M0)
        flags |= rounding[attr_choice(l, "round_mode", CHOICES("up", "down", "nearest"))];
    return ir_cast_with(l->b, x, to, flags);
}

static DType target_type(const Lowering *l) {
    require_attr(l, "to");
    return dtype_from_onnx(l->arena, attr_int(l, "to", 0));
}

static Value *lower_cast(Lowering *l) {
    return convert(l, target_type(l));
}

static Value *lower_cast_like(Lowering *l) {
    return convert(l, input_type(l, 1));
}

static Value *lower_bit_cast(Lowering *l) {
    Value *x = rounded_input(l, 0);
    DType to = l->output_types[0] = target_type(l);
    if (to == INGOT_STRING || dtype_bits(to) != dtype_bits(x->dtype))
        ir_invalid(l->b, "%s and %s differ in width", dtype_name(x->dtype), dtype_name(to));
    if (to == INGOT_BOOL) /* which must be 0 or 1 */
        return ir_cast(l->b, bit_cast(l->b, x, INGOT_UINT8), to);
    return bit_cast(l->b, x, to);
}

const OpDef cast_ops[] = {
    {"Cast",
     6,
     {1, 1},
     NUMBERS | BOOLS | STRINGS,
     lower_cast,
     .note = "a float saturates at an integer type's limits, and NaN becomes the lowest int32 or "
             "int64, or 0 in other integer types"},
    {"CastLike", 15, {2, 2}, NUMBERS | BOOLS | STRINGS, lower_cast_like},
    {"BitCast", 26, {1, 1}, ANY_TYPE & ~STRINGS, lower_bit_cast},
    {0},
};
