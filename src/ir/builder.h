/* Builds graphs. Every function checks its operands, infers shapes and simplifies: it folds small
 * constants and shape arithmetic, merges views, and returns an equal node if there is one.
 * Bad operands raise INGOT_ERROR_INVALID_MODEL through the arena. What cannot be checked until
 * sizes are known becomes a P_CHECK. Arrays and shapes are copied, and axes are not negative. */
#pragma once

#include "ir/graph.h"

typedef struct Builder {
    Module *module;
    Arena *arena;
    Graph *graph;
    const Origin *origin; /* given to new nodes */
    struct Builder *outer;
    struct BuilderScope *scope;
} Builder;

/* A builder of a new top-level graph, or of a body that may read `outer`'s values. */
Builder *builder_create(Module *module);
Builder *builder_nested(Builder *outer);
/* Ends the graph and drops the nodes that nothing needs. */
Graph *builder_finish(Builder *b, Value *const *outputs, int count);

_Noreturn void ir_invalid(Builder *b, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void ir_unsupported(Builder *b, const char *format, ...) PRINTF_LIKE(2);

/* Requires `condition` not to be 0: now if that can be decided, otherwise while running. Each "{}"
 * in `message` stands for the next of `values`, written as SHAPE(a, b) or SCALAR_SHAPE. */
void ir_require(Builder *b, Dim condition, const char *message, Shape values);
/* A name from the model, for a check's message, where its own "{}" must not take a value. */
const char *without_holes(Arena *arena, const char *name);
/* Requires two sizes to be equal, and returns the simpler. `what` names them in the message. */
Dim ir_require_equal(Builder *b, Dim x, Dim y, const char *what);

/* Requires `x` to have `shape`, and returns a view of it whose shape is written that way. */
Value *ir_conform(Builder *b, Value *x, Shape shape, const char *what);

/* These give back their integers, for use in their place, and fail the run on a bad one. */
Value *ir_checked_divisor(Builder *b, Value *x);
/* Indices that may not count from the end, as int64. What they index checks the upper limit. */
Value *ir_checked_position(Builder *b, Value *x);

/* Sources. */
Value *ir_input(Builder *b, DType dtype, Shape shape);
/* Borrows `data`, which lives as long as the arena and need not be aligned. */
Value *ir_constant(Builder *b, DType dtype, Shape shape, const void *data);
Value *ir_number(Builder *b, DType dtype, double value); /* a scalar */
Value *ir_integer(Builder *b, DType dtype, int64_t value);
Value *ir_sizes(Builder *b, DType dtype, Shape shape, const Dim *elements);
Value *ir_size(Builder *b, Dim size); /* an int64 scalar */
Value *ir_iota(Builder *b, Dim length);
/* The number that stands for this text in string tensors. */
int64_t ir_intern_string(Module *module, Bytes text);

/* Constants and sizes. */

/* The dense, aligned elements of a value with `constant` set. They may live in `temporary`. */
const void *ir_evaluate(const Module *module, const Value *value, Arena *temporary);
/* Whether every element is one known number. Sees through views. */
bool ir_uniform_number(const Value *value, double *out_number);
/* The elements of a small integer or bool tensor if they follow from shapes alone, else NULL. */
const Dim *ir_known_elements(Builder *b, Value *value);
/* The elements of a small integer tensor of static shape, read while running if need be. */
const Dim *ir_elements(Builder *b, Value *value);
/* Reads an int64 scalar that a kernel computed, known to lie in [0, DIM_LIMIT]. */
Dim ir_read_count(Builder *b, Value *count);

/* Elementwise, with NumPy's broadcasting. Operands of a type that is not arithmetic are computed
 * in float32 or int32 and cast back. Strings can be selected and compared for equality. */
Value *ir_unary(Builder *b, ScalarOp op, Value *x);
Value *ir_binary(Builder *b, ScalarOp op, Value *x, Value *y);
Value *ir_select(Builder *b, Value *condition, Value *x, Value *y);
Value *ir_cast(Builder *b, Value *x, DType dtype); /* with CAST_SATURATE */
Value *ir_cast_with(Builder *b, Value *x, DType dtype, unsigned flags);
Value *ir_wrap_index(Builder *b, Value *index, Dim limit); /* any integer type; gives int64 */
/* `x` in the type that arithmetic on it is done in. */
Value *ir_widen(Builder *b, Value *x);

static inline Value *ir_add(Builder *b, Value *x, Value *y) {
    return ir_binary(b, S_ADD, x, y);
}

static inline Value *ir_sub(Builder *b, Value *x, Value *y) {
    return ir_binary(b, S_SUB, x, y);
}

static inline Value *ir_mul(Builder *b, Value *x, Value *y) {
    return ir_binary(b, S_MUL, x, y);
}

static inline Value *ir_div(Builder *b, Value *x, Value *y) {
    return ir_binary(b, S_DIV, x, y);
}

/* A scalar of x's type. */
static inline Value *ir_like(Builder *b, const Value *x, double value) {
    return ir_number(b, x->dtype, value);
}

/* Views. */
Value *ir_reshape(Builder *b, Value *x, Shape shape);
Value *ir_transpose(Builder *b, Value *x, const int *order);
Value *ir_move_axis(Builder *b, Value *x, int from, int to);
Value *ir_unsqueeze(Builder *b, Value *x, int axis);
Value *ir_squeeze(Builder *b, Value *x, int axis);
/* To exactly `shape`, adding leading axes as needed. */
Value *ir_broadcast(Builder *b, Value *x, Shape shape);
/* The shape that NumPy's broadcasting gives. */
Shape ir_broadcast_shapes(Builder *b, Shape x, Shape y);
/* The caller has clamped the range to the axis. */
Value *ir_slice(Builder *b, Value *x, int axis, Dim start, Dim length, Dim step);
/* Slices every axis at once. */
Value *ir_slice_all(Builder *b, Value *x, const Dim *starts, Shape shape, const Dim *steps);

Value *ir_concat(Builder *b, Value *const *parts, int count, int axis);
/* Pads one axis with a scalar. The amounts are not negative. */
Value *ir_pad(Builder *b, Value *x, int axis, Dim before, Dim after, Value *fill);
Value *ir_gather(Builder *b, Value *data, Value *indices, int axis); /* any integer indices */
Value *ir_reduce(Builder *b, ScalarOp op, Value *x, uint32_t axes);
Value *ir_mean(Builder *b, Value *x, uint32_t axes);
/* exp(x - max) * (1 / sum), in primitives. */
Value *ir_softmax(Builder *b, Value *x, uint32_t axes);

/* Heavy. Half types are computed in float32. Matmul and convolution also take float64, and
 * integers of 32 and 64 bits. */
Value *ir_matmul(Builder *b, Value *x, Value *y); /* as NumPy's matmul */
/* `positions` is the result's size on each of the window's axes. */
Value *ir_conv(Builder *b, Value *x, Value *weights, const Window *window, int64_t groups,
               const Dim *positions);
/* `product`, which may have been reshaped, with these shortcuts allowed too. Anything else is
 * returned as it is. */
Value *ir_allow(Builder *b, Value *product, unsigned shortcuts);
/* A matmul or convolution with the window and the shortcuts of `like`. */
Value *ir_product_like(Builder *b, const Node *like, Value *x, Value *weights);
/* One with the primitive and the result of `like`, and nothing simplified; see Product. */
Value *ir_product_as(Builder *b, const Node *like, Product product, Value **inputs, int count);
Value *ir_pool(Builder *b, Value *x, PoolKind kind, const Window *window, const Dim *positions);
/* Broadcasts the batch axes, the bias and the mask. */
Value *ir_attention(Builder *b, Value *const inputs[ATTENTION_INPUTS], Attention attention);
/* These and the functions below return the node's outputs. */
Values ir_recurrent(Builder *b, Value *const inputs[RECURRENT_INPUTS], const Recurrent *recurrent);

typedef struct {
    DType dtype;
    Shape shape;
} TensorType;

/* A call of a built-in kernel. An operation whose result's size depends on data writes into a
 * tensor of the largest possible size and also gives a count, for ir_read_count and ir_slice. */
typedef struct {
    KernelId kernel;
    Value *const *inputs;
    int input_count;
    const TensorType *outputs;
    int output_count;
    Shape params;
} Call;
Values ir_call(Builder *b, const Call *call);

/* The bodies come from builder_nested(b) and builder_finish. */
Values ir_if(Builder *b, Value *condition, Graph *then_body, Graph *else_body);
/* See Loop. The caller makes the symbols for the iteration and for the carried sizes that change,
 * and passes the latter as `changing`. */
Values ir_loop(Builder *b, Value *trip_count, Value *start, Value *const *carried, Loop loop,
               Shape changing);

/* Builds `node` again on other inputs of the same types. It keeps its symbols. The result of an
 * elementwise node, transpose, concatenation, gather, reduction or matmul follows the inputs'
 * shapes; any other node needs the shapes that it had.
 * `bodies` replace those of a P_IF or P_LOOP, whose captured inputs are found afresh. */
Values ir_rebuild(Builder *b, const Node *node, Value *const *inputs, Graph *const *bodies);
/* The same for a node of one result, where a reshape, broadcast or slice gives `shape`. */
Value *ir_rebuild_as(Builder *b, const Node *node, Value *const *inputs, Shape shape);
