/* What the files behind dim.h share. */
#pragma once

#include "base/map.h"
#include "ir/dim.h"
#include "model/sizes.h"

struct DimPool {
    Arena *arena;
    Map atoms, polynomials;
    int atom_count, polynomial_count;
    uint64_t walk; /* counts the searches through atoms */
};

/* Every DimAtom is the start of one of these. */
typedef struct {
    DimAtom atom;
    int depth;
    int64_t estimate;
    uint64_t walk; /* the last search that came by */
} AtomRecord;

static inline DimPool *pool_of(Dim a, Dim b) {
    return a.terms ? a.terms->pool : b.terms->pool;
}

/* Whether coefficients of `d` can be multiplied by those of another such Dim without overflow. */
static inline bool is_moderate(Dim d) {
    return dim_magnitude(d) < INT64_C(1) << 30;
}

/* The operation as it stands, or a constant if its bounds meet. Some operand is symbolic. */
Dim atom_of(SizeOp op, Dim a, Dim b, Dim c);
/* Fills in `low` and `high` from the operands. */
void bound_atom(DimAtom *atom);
/* The product of `coefficient` and the term's factors, but for the one at `omitted` (-1: none). */
Dim term_product(DimPool *pool, int64_t coefficient, const DimTerm *term, int omitted);
