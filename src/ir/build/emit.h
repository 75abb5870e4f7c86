/* What the files behind builder.h share. */
#pragma once

#include "base/map.h"
#include "ir/affine.h"
#include "ir/builder.h"

enum { SMALL_CONSTANT_BYTES = 64 << 10 };

struct ModuleTables {
    Map strings;    /* text -> its number + 1 */
    Map contents;   /* size and hash -> the bytes of a small constant */
    Map broadcasts; /* Dim -> the Dims that were broadcast together to give it */
    Arena *scratch; /* released after each use */
    int64_t folded_bytes, folded_work;
    int64_t evaluation_debt; /* the fold budget's charges, less its extensions */
};

struct BuilderScope {
    Arena *arena; /* lasts until builder_finish */
    Map nodes;    /* by all that decides their results */
    Map reads;    /* value -> the symbols read from it */
    Text key;
    int64_t spare_work; /* of the top-level graph; see plan_recipe */
};

/* Adds a node like `draft`, unless it folds or there is an equal one. Of the outputs only types and
 * shapes are read. What the draft points to is copied if need be. */
Values emit(Builder *b, const Node *draft);
/* The same for a node with one output. */
Value *emit_value(Builder *b, Node draft, DType dtype, Shape shape);
#define INPUTS(...)                                                                                \
    .input_count = COUNT(((Value *[]){__VA_ARGS__})), .inputs = (Value *[]) {                      \
        __VA_ARGS__                                                                                \
    }

/* Sets draft->recipe, and tells whether the draft's outputs are constants worth evaluating. */
bool plan_recipe(Builder *b, Node *draft);
/* Computes a small constant draft now. False if it is better left as a recipe, or if it fails in a
 * body, which may never run: then *out_failed is set. */
bool fold_constant(Builder *b, const Node *draft, Values *out, bool *out_failed);
/* The draft's result as P_SIZES, or NULL. */
Value *fold_sizes(Builder *b, const Node *draft);
/* Evaluates every output of a node whose inputs are constants. */
void **evaluate_node(const Node *node, Arena *arena);

/* An equal result that is simpler than `op` on x and y (NULL if unary), or NULL. */
Value *simplify_scalar(Builder *b, ScalarOp op, Value *x, Value *y);
/* Whether every value of one type is also a value of another. */
bool cast_is_exact(DType from, DType to);
/* The values of an integer or bool type, as far as int64 holds them. */
void integer_range(DType dtype, int64_t *out_low, int64_t *out_high);

void check_rank(Builder *b, int rank);
void check_axis(Builder *b, const Value *x, int axis);
void check_same_type(Builder *b, const Value *x, const Value *y);
/* Also requires symbolic sizes not to be negative. */
void check_shape(Builder *b, Shape shape);

/* A P_IF or P_LOOP with its own inputs only; adds the values that its bodies capture. */
Values emit_control(Builder *b, Node draft);

/* Copies the sizes into `room`, for editing. */
static inline Shape shape_into(Dim room[MAX_RANK], Shape shape) {
    for (int i = 0; i < shape.rank; i++)
        room[i] = shape.dims[i];
    return (Shape){shape.rank, room};
}
