/* Short spellings of the arithmetic that long formulas repeat. Numbers take the tensor's type. */
#pragma once

#include "kernels/builtin/irregular.h"
#include "onnx/lower.h"

static inline Value *plus(Builder *b, Value *x, double number) {
    return number == 0 ? x : ir_add(b, x, ir_like(b, x, number));
}

static inline Value *times(Builder *b, Value *x, double number) {
    return number == 1 ? x : ir_mul(b, x, ir_like(b, x, number));
}

static inline Value *subtracted_from(Builder *b, double number, Value *x) {
    return ir_sub(b, ir_like(b, x, number), x);
}

static inline Value *reciprocal(Builder *b, Value *x) {
    return ir_div(b, ir_like(b, x, 1), x);
}

static inline Value *equals_number(Builder *b, Value *x, double number) {
    return ir_binary(b, S_EQUAL, x, ir_like(b, x, number));
}

static inline Value *is_nan(Builder *b, Value *x) {
    return ir_unary(b, S_NOT, ir_binary(b, S_EQUAL, x, x));
}

static inline Value *clamp(Builder *b, Value *x, Value *low, Value *high) {
    return ir_binary(b, S_MIN, ir_binary(b, S_MAX, x, low), high);
}

/* Whether low <= x <= high. */
static inline Value *within(Builder *b, Value *x, Value *low, Value *high) {
    return ir_binary(b, S_AND, ir_binary(b, S_LESS_EQUAL, low, x),
                     ir_binary(b, S_LESS_EQUAL, x, high));
}

/* x, with 0 in place of the elements where `keep` is false. */
static inline Value *zero_unless(Builder *b, Value *keep, Value *x) {
    return ir_select(b, keep, x, ir_like(b, x, 0));
}

/* A sum or product that is built term by term, starting from NULL. */
static inline Value *accumulate(Builder *b, ScalarOp op, Value *so_far, Value *term) {
    return so_far ? ir_binary(b, op, so_far, term) : term;
}

static inline Value *size_as(Builder *b, Dim size, DType dtype) {
    return ir_cast(b, ir_size(b, size), dtype);
}

/* Float64 stays, and every other type becomes float32. */
static inline Value *as_real(Builder *b, Value *x) {
    return x->dtype == INGOT_DOUBLE ? x : ir_cast(b, x, INGOT_FLOAT);
}

static inline Value *filled(Builder *b, DType dtype, Shape shape, double number) {
    return ir_broadcast(b, ir_number(b, dtype, number), shape);
}

static inline Value *flattened(Builder *b, Value *x) {
    return ir_reshape(b, x, SHAPE(shape_elements(x->shape)));
}

/* Element `index` of an axis, without that axis. */
static inline Value *pick(Builder *b, Value *x, int axis, int64_t index) {
    return ir_squeeze(b, slice_range(b, x, axis, dim_of(index), dim_of(1)), axis);
}

/* The axes from `first` to the last of this rank, a bit each. */
static inline uint32_t axes_from(int first, int rank) {
    return (1u << rank) - (1u << first);
}

/* A kernel with one output. */
static inline Value *call_kernel(Builder *b, KernelId kernel, Value *const *inputs, int count,
                                 TensorType output, Shape params) {
    return ir_call(b, &(Call){kernel, inputs, count, &output, 1, params}).items[0];
}

/* The `inputs` and `count` of a call. */
#define OPERANDS(...) (Value *[]){__VA_ARGS__}, (int)COUNT(((Value *[]){__VA_ARGS__}))

/* Formulas that several families share. */

/* The index of the first or last largest (S_MAX) or smallest (S_MIN) element; a NaN beats all.
 * The axis stays, with length 1. */
Value *arg_extreme(Builder *b, ScalarOp op, Value *x, int axis, bool last);
/* log(sum(exp(shifted))), for rows whose maximum is 0. Its 1 is kept out of the sum, where it would
 * swallow small terms. */
Value *log_sum_of_shifted(Builder *b, Value *shifted, uint32_t axes);
Value *log_softmax(Builder *b, Value *x, uint32_t axes);
Value *softplus(Builder *b, Value *x);
/* A cast in which a NaN becomes the lowest int32 or int64, so that it is no index or category.
 * ONNX Runtime gives that on x86, and converters list it as the category of missing values. */
Value *cast_keeping_nan_apart(Builder *b, Value *x, DType dtype);
/* Checks x's rank and sizes, and gives it exactly this shape. */
Value *with_shape(const Lowering *l, Value *x, Shape shape, const char *what);
/* Where the node needs `count` numbers from an input whose length shows only while running, has
 * the run check that length, so that the input can be read as a list. */
void settle_length(Lowering *l, int input, int count, const char *what);
/* Fails the run with this message unless every element is true. */
void require_all(Builder *b, Value *condition, const char *message);
/* Requires lengths from 0 to `most`. */
void require_lengths(Builder *b, Value *lengths, Dim most);
/* As [the axes before, the axis, the axes after], which is how kernels take it. */
Value *around_axis(Builder *b, Value *x, int axis);
/* Where a bool tensor is true, counted row by row. */
Value *true_positions(Builder *b, Value *flags);
/* The indices of the k best elements along an axis. */
Value *top_indices(Builder *b, Value *x, int axis, Dim k, bool largest);
Value *cumulate(Builder *b, Value *x, int axis, Cumulation kind, bool exclusive, bool reverse);
/* Kernels do their arithmetic on at least 32 bits. */
Value *at_least_32_bits(Builder *b, Value *x);
/* data [rows, width] with updates [n, width] applied to the n rows that `targets` names. */
Value *scatter_rows(Builder *b, Value *data, Value *targets, Value *updates, ScatterMode mode);
/* Keys's cubic kernel with parameter `a`, at distances that are not negative. */
Value *cubic_weight(Builder *b, Value *distance, double a);
/* Cuts an axis to this length, or fills it up with zeros. */
Value *fit_axis(Builder *b, Value *x, int axis, Dim length);
