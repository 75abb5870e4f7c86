/* What the driver asks of a microkernel. Each lives in a file of microkernels/, and has a row in
 * microkernels/list.h. */
#pragma once

#include "kernels/gemm/gemm.h"

/* Some rows of A. Segment s of row r starts `offset` bytes after starts[s * pitch + r]. */
typedef struct {
    const char *const *starts;
    int64_t pitch, offset;
    int64_t segments, depth; /* at least one segment, each of this depth, which is not 0 */
} RowsOfA;

/* Memory to bring into the cache while a strip is multiplied. */
typedef struct {
    uintptr_t next, step; /* `step` bytes for each tile and each `kr` of depth */
} Prefetch;

/* One call's work: some rows of A, times one panel of B, over one chunk of the depth. */
typedef struct {
    const GemmPlan *plan;
    int64_t rows, columns;

    RowsOfA a;
    int64_t first_row; /* counted within the block */
    int32_t a_zero_point;
    /* With a prepare_a: the block's rows as they were, and what it made of them. */
    RowsOfA source;
    const void *prepared;
    bool has_exceptions; /* the microkernel's own: some rows must be summed plainly in float32 */

    const void *panel, *prefix;
    int64_t k;        /* where the chunk starts in the panel */
    int64_t b_stride; /* in elements: the panel's width, unless B is read in place */

    void *sums; /* [rows][sums_stride] */
    int64_t sums_stride;
    bool accumulates; /* whether to start from `sums` */
    /* On the last chunk, the results go here, with this row and column. Otherwise it is NULL, and
     * they stay in `sums`. */
    const Sink *sink;
    int64_t row, column;

    Prefetch prefetch; /* the microkernel advances it */
    int result_streams;
    struct {
        uintptr_t first, stride; /* in bytes, for row 0 and column 0 of the output */
    } results[SINK_MAX_STREAMS];
    void *scratch; /* of `own_scratch_bytes` */
} Strip;

/* Which rows a thread's scratch memory holds prepared. Threads that divide the columns come back to
 * the same ones. */
typedef struct {
    const char *matrix; /* NULL for none */
    const void *prefix; /* of the weights that they were fitted to, if any */
    Span rows;
    int64_t group;
    bool has_exceptions;
} PreparedBlock;

/* Sets the microkernel's part of the plan. What decides the packed layout follows from the problem
 * and `plan->cpu` alone, since the compiler calls this for any target. */
typedef void Measure(GemmPlan *plan);
/* Packs some depths of one panel's columns, and may add to the group's `prefix`. */
typedef void PackB(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *panel,
                   void *prefix);
/* Converts the `source` of a whole block into `out`, which has a spare vector at its end. The
 * strips' `a` then finds a row every `prepared_row_bytes`, unless the microkernel knows better. */
typedef void PrepareA(Strip *block, void *out);
typedef void Multiply(Strip *strip);

#define TYPE(name) (UINT64_C(1) << INGOT_##name)

struct Microkernel {
    const char *label;         /* what it adds to a step's, or NULL */
    uint64_t a_types, b_types; /* a bit for each that it takes */
    uint64_t features;         /* if not 0, the CPU needs one of these */
    int64_t shortcut;          /* the problem must allow all of these */
    int kr;                    /* neighbours along the depth that one instruction sums */
    bool (*suits)(const GemmProblem *problem, const Cpu *cpu); /* NULL: whatever the above allow */
    Measure *measure;
    /* Microkernels with the same function and kr read each other's panels. NULL reads in place. */
    PackB *pack_b;
    PrepareA *prepare_a;
    Multiply *multiply; /* NULL in an instruction set that can only pack for it */
};

#define BYTE_TYPES (TYPE(INT8) | TYPE(UINT8))

static inline int64_t element_bytes(int64_t type) {
    const uint64_t two = TYPE(FLOAT16) | TYPE(BFLOAT16),
                   four = TYPE(FLOAT) | TYPE(INT32) | TYPE(UINT32);
    const uint64_t eight = TYPE(DOUBLE) | TYPE(INT64) | TYPE(UINT64);
    return eight >> type & 1 ? 8 : four >> type & 1 ? 4 : two >> type & 1 ? 2 : 1;
}

static inline int64_t panel_width(const GemmPlan *plan, int64_t columns) {
    return (columns + plan->width_unit - 1) & -plan->width_unit;
}

/* Has prepare_a convert each row to `bytes`, in blocks that leave most of L2 to B. */
static inline void plan_prepared_rows(GemmPlan *plan, int64_t bytes) {
    plan->prepared_row_bytes = bytes;
    int64_t tiles = plan->cpu.l2_bytes * 3 / 10 / larger(bytes, 1) / plan->mr;
    plan->mc = smaller(plan->mc, larger(tiles, 4) * plan->mr);
}

/* Hands some of a strip's rows from `sums` to the sink, if this is the last chunk. */
static inline void deliver_rows(const Strip *strip, int64_t first, int64_t count) {
    if (strip->sink)
        sink_deliver(
            strip->sink,
            (Block){(char *)strip->sums + first * strip->sums_stride * strip->plan->sum_bytes,
                    strip->sums_stride, strip->row + first, count, strip->column, strip->columns});
}

#ifdef KERNEL_ISA
#include "kernels/simd/tile.h"

/* Where A is float32. */
INLINE const float *segment_of(RowsOfA a, int64_t row, int64_t segment) {
    return (const float *)(a.starts[segment * a.pitch + row] + a.offset);
}

/* Sets MR and NR for register tiles. */
static inline void measure_tiles(GemmPlan *plan) {
    int64_t vectors = larger(ceil_div(plan->problem->n, plan->cpu.lanes), 1);
    int64_t widest = plan->cpu.registers / 8;
    /* Tiles of three read least from L2, but a last panel of one vector is bound by its loads. */
    bool threes = vectors % 3 == 0 || (vectors % 3 == 2 && vectors % 4 == 1);
    vectors = vectors <= widest ? vectors : widest == 4 && threes ? 3 : widest;
    plan->mr = TILE_ROWS(vectors);
    plan->nr = vectors * plan->cpu.lanes;
}

/* im2col: copies `count` rows from `first` on, each in one piece, `pitch` bytes apart. */
void PER_ISA(gather_rows)(RowsOfA a, int64_t element_bytes, int64_t first, int64_t count, char *out,
                          int64_t pitch);

/* The float32 tiles, which others build on. */
Measure PER_ISA(measure_f32);
PackB PER_ISA(pack_f32);
Multiply PER_ISA(multiply_f32);
#endif
