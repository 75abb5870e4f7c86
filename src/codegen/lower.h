/* Lowers nests to the vector IR. All is decided here: tails, unrolling, accumulators, and what is
 * computed a lane at a time. */
#pragma once

#include "codegen/generator.h"
#include "codegen/vector_ir.h"
#include "codegen/vectorise.h"

/* A tensor that a region walks through, a row of `length` elements at a time. */
typedef struct {
    Storage *storage;
    Dim offset, length;
} RowStream;
typedef LIST(RowStream) RowStreams;

/* Where a gather will read in the region's next row. */
typedef struct {
    VectorOp *pointer, *start;
} Lookahead;
typedef LIST(Lookahead) Lookaheads;

static inline bool has_one_loop(const Nest *nest) {
    return nest->row_axes > 0 && nest->axis_count == nest->row_axes + 1;
}

/* What surrounds a nest. */
typedef struct {
    VectorOp *row;  /* numbers the iterations of its row axes */
    VectorOp *rows; /* if set, the lanes take this many rows from `row` on */
    VectorOp
        *place; /* if set, the row's within a block, for all of which the row locals have room */
    VectorOp *first, *end; /* if set, its first loop covers only these */
    bool whole_vectors;    /* whether `first` is a multiple of the lanes, and `end` one or the
                              loop's extent */
    bool seldom;           /* whether it is an unlikely version, whose code should be short */
    const Region *region;  /* or NULL */
    VectorOp **row_locals; /* a pointer for each of the region's */
    /* In an epilogue: the producer's values, and where among them its first loop would start. */
    VectorOp *product, *product_start;
    int64_t together;      /* the rows of a work item, and so how far on it prefetches */
    RowStreams prefetches; /* what it fetches; its only loop is as long as theirs */
    Lookaheads lookaheads; /* lower_nest finds these, and fetches them likewise */
} NestSite;

/* lower_nest.c */

/* Comes before any loads, so that a tensor that a kernel writes and reads has one name. */
void declare_outputs(Kernel *k, const Nest *nest, const Region *region);
void lower_nest(VectorProgram *p, Vectorised vectorised, NestSite site);

/* Opens a loop over the segments of `length` that the site's `first` and `end` reach into, and
 * makes those relative to the current one. */
VectorOp *loop_over_segments(VectorProgram *p, NestSite *site, VectorOp *length);

typedef struct Reduction Reduction;

/* One iteration of a nest's loops, or a vector of them. */
typedef struct {
    VectorProgram *program;
    const Nest *nest;
    const NestSite *site;
    int vector_axis, tile_axis;
    VectorOp *positions[MAX_AXES];
    VectorOp *count;            /* of the lanes in use */
    VectorOp **store_tiles;     /* by store; NULL for one that goes straight to memory */
    VectorOp *tile_column;      /* the tile axis's position within the current tiles */
    VectorOp **values, **tiles; /* by position in Nest.exprs */
    Reduction **reductions;     /* by store; NULL for one that does not accumulate */
} NestIteration;

/* Sets the positions on the row axes from the site's row. */
void locate_row(NestIteration *it);

/* lower_lookahead.c */
Lookaheads look_ahead(const NestIteration *it);

/* lower_memory.c */
VectorOp *tensor_pointer(VectorProgram *p, Storage *storage, Dim *offset);
VectorOp *lower_load(const NestIteration *it, const Expr *load);
VectorOp *lower_tile(const NestIteration *it, const Expr *load, VectorOp *columns);
VectorOp *lower_index(const NestIteration *it, const Expr *index, DType dtype);
/* Stores a scalar once, and a vector along the vector axis. */
void lower_store(const NestIteration *it, const Store *store, VectorOp *value);
void lower_tile_store(const NestIteration *it, const Store *store, VectorOp *columns);
/* An array that holds the vector's lanes. */
VectorOp *spill(VectorProgram *p, VectorOp *vector);

/* lower_values.c. The result is a vector if an operand is. `b` may be NULL. */
VectorOp *lower_operation(VectorProgram *p, ScalarOp op, VectorOp *a, VectorOp *b);
VectorOp *lower_select(VectorProgram *p, VectorOp *condition, VectorOp *a, VectorOp *b);
VectorOp *lower_cast(VectorProgram *p, VectorOp *value, DType to);
VectorOp *lower_expr(const NestIteration *it, const Expr *expr);

/* lower_reduction.c */
/* Before, within and after the reduced loops. `together` iterations share those, and the registers.
 */
Reduction *start_reduction(const NestIteration *it, const Store *store, int together);
void accumulate(const NestIteration *it, const Reduction *reduction);
/* The same over a bytewise loop, whose result then joins the `total`. */
Reduction *start_partial_reduction(const NestIteration *it, const Reduction *total);
void add_partial_reduction(const NestIteration *it, const Reduction *total,
                           const Reduction *partial);
void finish_reduction(const NestIteration *it, const Reduction *reduction);
