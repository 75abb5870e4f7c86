/* Pack and Unpack: codes in a stream of bits, least significant first. */
#include "onnx/ops/formulas.h"

/* `group` codes below `radix` make one number of `width` bits. */
typedef struct {
    int64_t radix, group, width;
} RadixPacking;

static RadixPacking read_packing(const Lowering *l) {
    if (has_attr(l, "bits")) {
        int64_t bits = attr_int(l, "bits", 0);
        if (bits < 1 || bits > 8 || has_attr(l, "radix") || has_attr(l, "group_size"))
            ir_invalid(l->b, "'bits' must be from 1 to 8, and excludes 'radix' and 'group_size'");
        return (RadixPacking){1 << bits, 1, bits};
    }
    RadixPacking p = {attr_int(l, "radix", 0), attr_int(l, "group_size", 0)};
    int64_t range = 1;
    bool valid = p.radix >= 2 && p.radix <= 256 && p.group >= 1;
    for (int64_t i = 0; valid && i < p.group; i++)
        valid = checked_mul(range, p.radix, &range);
    if (!valid)
        ir_invalid(l->b, "it needs 'bits', or a 'radix' from 2 to 256 and a 'group_size' whose "
                         "power fits in 63 bits");
    p.width = 64 - __builtin_clzll((uint64_t)range - 1);
    return p;
}

static Value *powers_of(Builder *b, int64_t base, int64_t count) {
    int64_t *powers = NEW(b->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        powers[i] = i ? powers[i - 1] * base : 1;
    return ir_constant(b, INGOT_INT64, SHAPE(dim_of(count)), powers);
}

/* These work on int64 [rows, n]. */

/* Each number becomes `count` digits. */
static Value *to_digits(Builder *b, Value *x, int64_t base, int64_t count) {
    if (count == 1)
        return x;
    Value *numbers = ir_unsqueeze(b, x, 2), *digits;
    if (base == 2)
        digits =
            ir_binary(b, S_AND, ir_binary(b, S_SHIFT_RIGHT, numbers, ir_iota(b, dim_of(count))),
                      ir_like(b, x, 1));
    else
        digits = ir_binary(b, S_REM, ir_div(b, numbers, powers_of(b, base, count)),
                           ir_like(b, x, (double)base));
    return ir_reshape(b, digits, SHAPE(x->shape.dims[0], dim_mul(x->shape.dims[1], dim_of(count))));
}

/* Each `count` digits become a number; zeros complete the last. */
static Value *from_digits(Builder *b, Value *x, int64_t base, int64_t count) {
    Dim rows = x->shape.dims[0], length = x->shape.dims[1];
    Dim numbers = dim_ceil_div(length, dim_of(count));
    x = ir_pad(b, x, 1, dim_of(0), dim_sub(dim_mul(numbers, dim_of(count)), length),
               ir_like(b, x, 0));
    x = ir_mul(b, ir_reshape(b, x, SHAPE(rows, numbers, dim_of(count))), powers_of(b, base, count));
    return ir_squeeze(b, ir_reduce(b, S_ADD, x, 1u << 2), 2);
}

static Value *as_rows(Builder *b, Value *x, int axis) {
    int last = x->shape.rank - 1;
    x = ir_cast(b, ir_move_axis(b, x, axis, last), INGOT_INT64);
    return ir_reshape(b, x, SHAPE(shape_span(x->shape, 0, last), x->shape.dims[last]));
}

static Value *from_rows(Builder *b, Value *rows, Value *like, int axis, DType dtype) {
    int last = like->shape.rank - 1;
    Shape moved = ir_move_axis(b, like, axis, last)->shape;
    Value *y = ir_reshape(b, rows, shape_with(b->arena, moved, last, rows->shape.dims[1]));
    return ir_move_axis(b, ir_cast(b, y, dtype), last, axis);
}

static int word_bits(const Lowering *l, DType words) {
    if (words != INGOT_UINT8 && words != INGOT_UINT32)
        ir_invalid(l->b, "packed words must be uint8 or uint32, not %s", dtype_name(words));
    return dtype_bits(words);
}

static Value *lower_pack(Lowering *l) {
    Builder *b = l->b;
    RadixPacking p = read_packing(l);
    DType words = attr_dtype(l, "output_type", INGOT_UINT8);
    int axis = attr_axis(l, "axis", -1, l->inputs[0]->shape.rank);
    Value *x = ir_wrap_index(b, as_rows(b, l->inputs[0], axis), dim_of(p.radix));
    x = to_digits(b, from_digits(b, x, p.radix, p.group), 2, p.width);
    return from_rows(b, from_digits(b, x, 2, word_bits(l, words)), l->inputs[0], axis, words);
}

static Value *lower_unpack(Lowering *l) {
    Builder *b = l->b;
    RadixPacking p = read_packing(l);
    int axis = attr_axis(l, "axis", -1, l->inputs[0]->shape.rank);
    int per_word = word_bits(l, l->inputs[0]->dtype);
    Dim count = input_size(l, 1);
    Dim bits = dim_mul(dim_ceil_div(count, dim_of(p.group)), dim_of(p.width));
    Value *x = as_rows(b, l->inputs[0], axis);
    x = with_shape(l, x, SHAPE(x->shape.dims[0], dim_ceil_div(bits, dim_of(per_word))),
                   "the packed rows");
    x = slice_range(b, to_digits(b, x, 2, per_word), 1, dim_of(0), bits);
    x = to_digits(b, from_digits(b, x, 2, p.width), p.radix, p.group);
    return from_rows(b, slice_range(b, x, 1, dim_of(0), count), l->inputs[0], axis, INGOT_UINT8);
}

const OpDef packing_ops[] = {
    {"Pack", 29, {1, 1}, UNSIGNED, lower_pack},
    {"Unpack", 29, {2, 2}, UNSIGNED, lower_unpack},
    {0},
};
