#include "onnx/ops/formulas.h"

enum { ARG_BLOCK = 512, MIN_ARG_BLOCKS = 16 };

/* Reads long rows once rather than twice: it finds the block that wins, and searches only that. The
 * last block may overlap the one before, which changes neither the first nor the last winner. */
static Value *arg_extreme_by_blocks(Builder *b, ScalarOp op, Value *x, int axis, bool last) {
    Dim length = x->shape.dims[axis], block = dim_of(ARG_BLOCK), final = dim_sub(length, block);
    Dim count = shape_span(x->shape, 0, axis), whole = dim_div(length, block);
    Value *rows = ir_reshape(b, x, SHAPE(count, length));
    Value *blocks[] = {ir_reshape(b, slice_range(b, rows, 1, dim_of(0), dim_mul(whole, block)),
                                  SHAPE(count, whole, block)),
                       ir_unsqueeze(b, slice_range(b, rows, 1, final, block), 1)};
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = ir_squeeze(b, ir_reduce(b, op, blocks[i], 1u << 2), 2);
    Value *best = arg_extreme(b, op, ir_concat(b, blocks, COUNT(blocks), 1), 1, last);
    Value *start = ir_binary(b, S_MIN, times(b, best, ARG_BLOCK), ir_size(b, final));
    Value *window = gather_elements(b, rows, ir_add(b, start, ir_iota(b, block)), 1);
    return ir_reshape(b, ir_add(b, start, arg_extreme(b, op, window, 1, last)),
                      shape_with(b->arena, x->shape, axis, dim_of(1)));
}

Value *arg_extreme(Builder *b, ScalarOp op, Value *x, int axis, bool last) {
    Dim length = x->shape.dims[axis];
    if (dim_lowest(length) >= MIN_ARG_BLOCKS * ARG_BLOCK &&
        dim_is(shape_span(x->shape, axis + 1, x->shape.rank), 1))
        return arg_extreme_by_blocks(b, op, x, axis, last);
    Value *wins = ir_binary(b, S_EQUAL, x, ir_reduce(b, op, x, 1u << axis));
    if (dtype_kind(x->dtype) == KIND_FLOAT)
        wins = ir_binary(b, S_OR, wins, is_nan(b, x));
    /* Float32 counts exactly up to 2^24, and keeps the whole search in vectors of one type. */
    bool fits_float = x->dtype == INGOT_FLOAT && dim_highest(length) <= 1 << 24;
    DType counter = fits_float                         ? INGOT_FLOAT
                    : dim_highest(length) <= INT32_MAX ? INGOT_INT32
                                                       : INGOT_INT64;
    Value *positions = ir_cast(b, iota_along(b, length, axis, x->shape.rank), counter);
    Value *loser = size_as(b, last ? dim_of(0) : length, counter);
    Value *best =
        ir_reduce(b, last ? S_MAX : S_MIN, ir_select(b, wins, positions, loser), 1u << axis);
    return ir_cast(b, best, INGOT_INT64);
}

Value *log_sum_of_shifted(Builder *b, Value *shifted, uint32_t axes) {
    /* Each sum has a test of its own. To share one, the planner would store `shifted`. */
    Value *zero = ir_like(b, shifted, 0), *is_peak = ir_binary(b, S_LESS_EQUAL, zero, shifted);
    Value *others = ir_select(b, equals_number(b, shifted, 0), zero, ir_unary(b, S_EXP, shifted));
    Value *rest = ir_reduce(b, S_ADD, others, axes);
    Value *peaks = ir_reduce(b, S_ADD, zero_unless(b, is_peak, ir_like(b, shifted, 1)), axes);
    return ir_unary(b, S_LOG1P, ir_add(b, rest, plus(b, peaks, -1)));
}

Value *log_softmax(Builder *b, Value *x, uint32_t axes) {
    Value *shifted = ir_sub(b, x, ir_reduce(b, S_MAX, x, axes));
    return ir_sub(b, shifted, log_sum_of_shifted(b, shifted, axes));
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
Value *softplus(Builder *b, Value *x) {
    Value *decay = ir_unary(b, S_EXP, ir_unary(b, S_NEG, ir_unary(b, S_ABS, x)));
    return ir_add(b, ir_binary(b, S_MAX, x, ir_like(b, x, 0)), ir_unary(b, S_LOG1P, decay));
}

Value *cast_keeping_nan_apart(Builder *b, Value *x, DType dtype) {
    Value *y = ir_cast(b, x, dtype);
    const Node *source = made_by(before_broadcast(x), P_CAST);
    bool has_nan = dtype_kind(x->dtype) == KIND_FLOAT &&
                   (!source || dtype_kind(source->inputs[0]->dtype) == KIND_FLOAT);
    if (!has_nan || (dtype != INGOT_INT32 && dtype != INGOT_INT64))
        return y;
    return ir_select(b, is_nan(b, x),
                     ir_integer(b, dtype, dtype == INGOT_INT32 ? INT32_MIN : INT64_MIN), y);
}

Value *with_shape(const Lowering *l, Value *x, Shape shape, const char *what) {
    require_rank(l, x, shape.rank, shape.rank, what);
    for (int i = 0; i < shape.rank; i++)
        if (!dim_same(x->shape.dims[i], shape.dims[i]))
            ir_require(l->b, dim_equal(x->shape.dims[i], shape.dims[i]),
                       arena_printf(l->arena, "axis %d of %s has size {}, but needs {}", i, what),
                       SHAPE(x->shape.dims[i], shape.dims[i]));
    return ir_reshape(l->b, x, shape);
}

void settle_length(Lowering *l, int input, int count, const char *what) {
    Value *x = l->inputs[input];
    if (x && !shape_is_static(x->shape))
        l->inputs[input] = with_shape(l, flattened(l->b, x), SHAPE(dim_of(count)), what);
}

void require_all(Builder *b, Value *condition, const char *message) {
    Value *all = ir_reduce(b, S_MIN, flattened(b, condition), 1);
    ir_require(b, ir_elements(b, ir_cast(b, all, INGOT_INT64))[0], message, SCALAR_SHAPE);
}

void require_lengths(Builder *b, Value *lengths, Dim most) {
    lengths = ir_cast(b, lengths, INGOT_INT64);
    require_all(b, within(b, lengths, ir_like(b, lengths, 0), ir_size(b, most)),
                "a length is negative, or longer than the sequence");
}

Value *around_axis(Builder *b, Value *x, int axis) {
    Shape shape = x->shape;
    return ir_reshape(b, x,
                      SHAPE(shape_span(shape, 0, axis), shape.dims[axis],
                            shape_span(shape, axis + 1, shape.rank)));
}

Value *true_positions(Builder *b, Value *flags) {
    flags = flattened(b, flags);
    TensorType outputs[] = {{INGOT_INT64, flags->shape}, {INGOT_INT64, SCALAR_SHAPE}};
    Values found = ir_call(b, &(Call){K_TRUE_POSITIONS, &flags, 1, outputs, 2});
    return slice_range(b, found.items[0], 0, dim_of(0), ir_read_count(b, found.items[1]));
}

Value *top_indices(Builder *b, Value *x, int axis, Dim k, bool largest) {
    Value *lanes = around_axis(b, x, axis);
    TensorType type = {INGOT_INT64, shape_with(b->arena, lanes->shape, 1, k)};
    Value *indices = call_kernel(b, K_TOP_K, &lanes, 1, type, SHAPE(dim_of(largest)));
    return ir_reshape(b, indices, shape_with(b->arena, x->shape, axis, k));
}

Value *at_least_32_bits(Builder *b, Value *x) {
    if (dtype_size(x->dtype) >= 4)
        return x;
    return ir_cast(b, x, dtype_kind(x->dtype) == KIND_FLOAT ? INGOT_FLOAT : INGOT_INT32);
}

Value *cumulate(Builder *b, Value *x, int axis, Cumulation kind, bool exclusive, bool reverse) {
    Value *lanes = at_least_32_bits(b, around_axis(b, x, axis));
    Value *y = call_kernel(b, K_CUMULATE, &lanes, 1, (TensorType){lanes->dtype, lanes->shape},
                           SHAPE(dim_of(kind), dim_of(exclusive), dim_of(reverse)));
    return ir_cast(b, ir_reshape(b, y, x->shape), x->dtype);
}

Value *scatter_rows(Builder *b, Value *data, Value *targets, Value *updates, ScatterMode mode) {
    DType dtype = data->dtype;
    if (updates->dtype != dtype)
        ir_invalid(b, "the updates are %s but the data is %s", dtype_name(updates->dtype),
                   dtype_name(dtype));
    if (mode != SCATTER_REPLACE) {
        data = at_least_32_bits(b, data);
        updates = at_least_32_bits(b, updates);
    }
    Value *y = call_kernel(b, K_SCATTER, OPERANDS(data, flattened(b, targets), updates),
                           (TensorType){data->dtype, data->shape}, SHAPE(dim_of(mode)));
    return ir_cast(b, y, dtype);
}

Value *cubic_weight(Builder *b, Value *distance, double a) {
    Value *d = ir_binary(b, S_MIN, distance, ir_like(b, distance, 2));
    Value *near = plus(b, ir_mul(b, plus(b, times(b, d, a + 2), -(a + 3)), ir_mul(b, d, d)), 1);
    Value *beyond = plus(b, d, -2);
    Value *far = times(b, ir_mul(b, plus(b, d, -1), ir_mul(b, beyond, beyond)), a);
    return ir_select(b, ir_binary(b, S_LESS_EQUAL, d, ir_like(b, d, 1)), near, far);
}

Value *fit_axis(Builder *b, Value *x, int axis, Dim length) {
    Dim kept = dim_min(x->shape.dims[axis], length);
    x = ir_pad(b, slice_range(b, x, axis, dim_of(0), kept), axis, dim_of(0), dim_sub(length, kept),
               ir_like(b, x, 0));
    return ir_reshape(b, x, shape_with(b->arena, x->shape, axis, length));
}
