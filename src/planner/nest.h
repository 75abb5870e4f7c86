/* The loop IR. A nest is a box of loops around expressions and stores.
 *
 * Every address is affine in the loop variables. Views therefore cost nothing, and loops can be
 * split, merged and reordered by arithmetic on strides alone. */
#pragma once

#include "planner/task.h"

enum { MAX_AXES = MAX_RANK + 8 };
/* Shorter loops are not reported as slow, whichever path they take. */
enum { MIN_SLOW_ITERATIONS = 4096 };

/* offset + the sum of strides[axis] * the loop variable of that axis. */
typedef struct {
    Dim offset;
    Dim *strides;
} Affine;

typedef enum {
    E_LITERAL,    /* `bits` */
    E_INDEX,      /* the int64 value of `at` */
    E_LOAD,       /* storage[at], or with an operand storage[at + operand * size] */
    E_PRODUCT,    /* element `at` of the result of the nest's producer */
    E_PRIMITIVE,  /* the elementwise `node` on the operands */
    E_WRAP_INDEX, /* the operand, checked against `size`; see K_WRAP_INDEX */
} ExprKind;

enum { MAX_EXPR_OPERANDS = 8 };

typedef struct Expr {
    ExprKind kind;
    DType dtype;
    int position; /* in Nest.exprs */
    int operand_count;
    struct Expr *operands[MAX_EXPR_OPERANDS];
    const Node *node;
    Storage *storage;
    Affine at; /* without strides unless the kind uses it */
    Dim size;
    uint64_t bits;
} Expr;

typedef struct {
    Storage *storage;
    Affine at;
    Expr *value;
    bool reduces; /* stores the combination by `op` of the values along the reduced axes */
    ScalarOp op;
} Store;

typedef struct {
    Dim extent;
    bool reduced;
} Axis;

typedef struct Nest {
    int axis_count;
    Axis axes[MAX_AXES]; /* outermost first; reduced ones last */
    /* The leading axes that are not loops here, but together count the rows of a region or of the
     * producer's result. */
    int row_axes;
    LIST(Expr *) exprs; /* operands first */
    LIST(Store) stores;
    const Node *producer; /* the heavy node whose epilogue this is, or NULL */
    Origins sources;
} Nest;

bool affine_same(const Nest *nest, Affine a, Affine b);

/* Whether the address advances by `step` from each row to the next. */
bool affine_steps_by_row(const Nest *nest, Affine at, Dim step);

/* The product of the extents of axes [from, to). */
Dim nest_extent(const Nest *nest, int from, int to);
int nest_parallel_axes(const Nest *nest);
/* Vector instructions per iteration, roughly. */
int64_t nest_cost(const Nest *nest);
int64_t expr_cost(const Expr *expr);
/* Its arithmetic operations over all iterations. */
Dim nest_flops(const Nest *nest);

/* The name of an E_PRIMITIVE's node, such as "add" or "cast". */
const char *primitive_label(const Node *node);

/* Makes axis `order[i]` the i-th of `count`. Axes left out have extent 1. */
void nest_reorder(Arena *arena, Nest *nest, const int *order, int count);
/* Replaces an axis by two, the second of extent `inner`. False if that does not divide it. */
bool nest_split(Arena *arena, Nest *nest, int axis, Dim inner);
/* Drops axes of extent 1, puts reduced axes last and merges neighbours where addresses allow. */
void nest_simplify(Arena *arena, Nest *nest);
/* Sets `row_axes` to span `rows`, splitting an axis if need be. False if no leading axes do. */
bool nest_cut_rows(Arena *arena, Nest *nest, Dim rows);

/* A copy that can be transformed without touching the original. */
Nest *nest_copy(Arena *arena, const Nest *nest);
/* Moves a nest, or NULL, out of the arena in which it was worked out, and releases that. */
Nest *nest_keep(Arena *arena, const Nest *nest, Arena *trial);
