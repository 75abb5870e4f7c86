/* Symbolic sizes, in a canonical form: a polynomial with integer coefficients over atoms. An atom
 * is a symbol, or an operation that polynomials cannot express, such as a rounded quotient.
 * Polynomials are interned, so equal forms are equal pointers, and their order depends only on
 * the order of creation. */
#pragma once

#include "base/arena.h"
#include "model/plan.h"

/* No size of a tensor, and no element count, is larger. */
#define DIM_LIMIT (INT64_C(1) << 48)

typedef struct DimPool DimPool;
typedef struct DimTerms DimTerms;

typedef struct {
    int64_t constant;
    const DimTerms *terms; /* NULL if it is just the constant */
} Dim;

typedef LIST(Dim) Dims;

typedef struct {
    SizeOp op;        /* SIZE_VARIABLE, or one from SIZE_DIV on */
    Dim a, b, c;      /* the operands */
    int id;           /* counts all atoms of the pool from 0 */
    const char *name; /* of a symbol */
    int64_t low, high;
} DimAtom;

typedef struct {
    int64_t coefficient;
    int count;
    const DimAtom *const *atoms; /* the factors, by id; a power repeats its atom */
} DimTerm;

struct DimTerms {
    DimPool *pool;
    int id; /* counts all interned polynomials from 0 */
    int count;
    const DimTerm *items;
};

DimPool *dim_pool_create(Arena *arena);
/* A new symbol, whose values lie in [low, high]. */
Dim dim_symbol(DimPool *pool, const char *name, int64_t low, int64_t high);

static inline Dim dim_of(int64_t constant) {
    return (Dim){constant, NULL};
}

static inline bool dim_is_static(Dim d) {
    return !d.terms;
}

/* Whether they are equal for all values of the symbols, as far as their form shows. */
static inline bool dim_same(Dim a, Dim b) {
    return a.constant == b.constant && a.terms == b.terms;
}

static inline bool dim_is(Dim d, int64_t constant) {
    return dim_same(d, dim_of(constant));
}

/* Constants saturate instead of overflowing. */
Dim dim_add(Dim a, Dim b);
Dim dim_sub(Dim a, Dim b);
Dim dim_mul(Dim a, Dim b);
Dim dim_div(Dim a, Dim b); /* rounds down; anything divided by 0 is 0 */
Dim dim_ceil_div(Dim a, Dim b);
Dim dim_mod(Dim a, Dim b); /* a - b * (a / b) */
Dim dim_min(Dim a, Dim b);
Dim dim_max(Dim a, Dim b);
Dim dim_less(Dim a, Dim b); /* 1 or 0 */
Dim dim_equal(Dim a, Dim b);
Dim dim_select(Dim condition, Dim a, Dim b);
/* As many of the rows as a slice has; see SIZE_SLICE. */
Dim dim_slice(DimPool *pool, Dim rows);

/* Whether a = b * quotient as polynomials. */
bool dim_divide_exactly(Dim a, Dim b, Dim *out_quotient);
/* Bounds that hold for all values of the symbols. */
int64_t dim_lowest(Dim d);
int64_t dim_highest(Dim d);
/* Whether a <= b can be proved. */
bool dim_at_most(Dim a, Dim b);
/* A total order for canonical forms: older polynomials first, and constants last. */
bool dim_precedes(Dim a, Dim b);
/* The largest absolute value among its coefficients and its constant. */
int64_t dim_magnitude(Dim d);
/* The atom that `d` is, or NULL if it is anything else. */
const DimAtom *dim_as_atom(Dim d);
/* The symbol that `d` is, or NULL if it is anything else. */
const DimAtom *dim_as_symbol(Dim d);
/* Whether `d` depends on `symbol`. */
bool dim_mentions(Dim d, Dim symbol);
/* Whether `other` depends on every symbol that `d` does. */
bool dim_symbols_within(Dim d, Dim other);
/* Says what a new symbol is likely to be, before anything is computed from it. */
void dim_expect(Dim symbol, int64_t likely);
/* Its value if every symbol had its likely size, within DIM_LIMIT. For cost rules only. */
int64_t dim_estimate(Dim d);
/* Such as "384*batch*seq + 1". */
const char *dim_text(Arena *arena, Dim d);
