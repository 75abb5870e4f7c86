/* Matrix products, and convolutions as products: C [M, N] = A [M, K] times B [K, N]. One driver
 * walks the blocks of every such product, and a microkernel does the arithmetic. docs/kernels.md
 * has the words and the pictures. */
#pragma once

#include "kernels/conv/window.h"
#include "kernels/epilogue/sink.h"
#include "target/tuning.h"

enum { GEMM_MAX_BATCH_RANK = INGOT_MAX_RANK - 2 };

/* What a product may do to its float32 operands, as the model or the user allows. */
enum { GEMM_A_IN_BYTES = 1, GEMM_IN_16_BITS = 2, GEMM_BY_FIP = 4 };

/* Where A is float32 and B has fewer bits, the depth and B's blocks are multiples of the first, and
 * with GEMM_A_IN_BYTES of the second. */
enum { WEIGHT_ONLY_DEPTH_UNIT = 8, A_IN_BYTES_GROUP = 32 };
/* GEMM_BY_FIP needs vectors of these lanes, and such a B in whole panels of this width. */
enum { FIP_LANES = 16, FIP_NR = 2 * FIP_LANES };

typedef struct {
    int64_t size, a_stride, b_stride; /* with packed weights, `b_stride` counts matrices */
} BatchAxis;

/* Types are ingot_dtypes, and strides count elements. */
typedef struct {
    int64_t m, groups;
    int64_t n, k; /* a group's; K covers all the taps of a window */
    int64_t shortcuts;

    int64_t a_type;
    int64_t a_stride;     /* between rows, unless there is a window */
    int64_t a_is_centred; /* for bytes: its zero point may be far above its lowest value */
    ConvWindow window;

    /* B is [K, groups * N], and stands for (B - zero point) * scale. Those two have a value for
     * each column and `b_block` of depth, and the type INGOT_UNDEFINED if absent. */
    int64_t b_type, b_zero_type, b_scale_type, b_block;
    int64_t b_is_constant;
    int64_t b_packed_by; /* 1 + the row of the microkernel that packed it, or 0 if it has strides */
    int64_t b_depth_stride, b_column_stride, b_zero_stride;

    int64_t batch_rank;
    BatchAxis batch[GEMM_MAX_BATCH_RANK];
} GemmProblem;

/* Of L_GEMM, whose inputs are those of GemmOperands. */
typedef struct {
    GemmProblem problem;
    Cpu cpu;
    EpilogueDescriptor epilogue;
} GemmDescriptor;

typedef struct {
    const void *a, *b;
    const void *a_zero_point, *b_zero_points; /* of bytes; NULL for 0 */
} GemmOperands;

/* What stays in the caches while the rest streams through. */
typedef enum {
    GEMM_BLOCKED,   /* a block of A stays in L2, and the next part of B is prefetched */
    GEMM_RESIDENT,  /* all of B stays in L2, and the next rows of A are prefetched */
    GEMM_STREAMING, /* A has few rows, and B passes once through L1 */
} LoopOrder;

typedef struct Microkernel Microkernel;

/* How a problem is computed. */
typedef struct {
    const GemmProblem *problem;
    const Microkernel *microkernel;
    int row; /* its place in the table */
    Cpu cpu;

    /* The problem, with the batch axes that share a B joined to the rows, and a window that only
     * walks through the rows of a matrix dropped. */
    int64_t m, a_stride, batch_rank;
    bool has_window, joins_taps;
    int64_t segments, segment_depth;

    /* What the microkernel's `measure` decides. */
    int64_t mr, nr;
    int64_t width_unit;   /* the last panel's width is rounded up to a multiple of this */
    int64_t column_bytes; /* what a packed panel takes for each column of its width */
    int64_t prefix_bytes; /* before a group's panels */
    int64_t sum_bytes;    /* of one element of C */
    int64_t mc, kc;       /* kc is K, unless it `splits_depth` */
    int64_t depth_unit;   /* if so, into multiples of this */
    bool splits_depth;
    bool takes_blocks;          /* if so, its strips have all the rows of a block */
    int64_t b_stride;           /* not 0 if it reads an unpacked B in place, with this stride */
    int64_t prepared_row_bytes; /* 0 if it reads A in place */
    int64_t own_scratch_bytes;

    /* What follows from that. */
    LoopOrder order;
    bool prefetches_results;
    int64_t panels, block_panels; /* of a group, and the most in a block */
    int64_t group_bytes;          /* packed */
    WorkGrid grid;
    Workload workload;
    struct {
        int64_t sums, starts, padding, patches, prepared_block, prepared_starts, prepared, panel,
            own;
    } offsets; /* in scratch memory */
} GemmPlan;

/* The microkernels of one instruction set, from the most preferred. */
typedef struct {
    const Microkernel *const *rows;
    int count;
    int lanes, registers;
    uint64_t features; /* the extensions that they can use */
} MicrokernelTable;
DECLARE_PER_ISA(const MicrokernelTable, microkernels);
/* Only those that can pack B as they run, which is all that a built-in kernel needs to link. */
DECLARE_PER_ISA(const MicrokernelTable, built_in_microkernels);

/* Every instruction set lists the same microkernels, and can pack for any target. */
#define PACKING_MICROKERNELS (&microkernels_baseline)

/* A bit for each row that might be chosen for the problem, whatever its sizes turn out to be. */
uint64_t gemm_candidates(const MicrokernelTable *table, const GemmProblem *problem, const Cpu *cpu);

/* Takes the first microkernel that suits the problem on that CPU, and one must. The compiler asks
 * with likely sizes, and a kernel asks again with the true ones. The plan points at `problem`. */
void gemm_geometry(const MicrokernelTable *table, const GemmProblem *problem, const Cpu *cpu,
                   GemmPlan *out_plan);

/* Some float32 products with constant weights, for comparing ways to compute a layer. */
typedef struct {
    double matrices, rows, segments, depth, columns;
} GemmSizes;

/* Their time, in float32 multiply-adds. `rate` is 1, or the tuning's for 16 bits. */
double gemm_time(GemmSizes sizes, const Cpu *cpu, double rate);
/* The same with GEMM_BY_FIP, whose `gain` is the tuning's. */
double gemm_time_by_fip(GemmSizes sizes, const Cpu *cpu, double rate, double gain);

/* B before it is packed. Zero points and scales are [block][column]. */
typedef struct {
    const void *data;
    int64_t depth_stride, column_stride;
    const void *zero_points, *scales;
    int64_t zero_stride; /* between columns: 0 or 1 */
} MatrixB;

/* Packs all groups into `groups * group_bytes` of zeroed memory. */
void gemm_pack(const GemmPlan *plan, const MatrixB *b, void *out);

/* Computes `work`'s items. `epilogue` names what to prefetch, and may be NULL. */
typedef void GemmRun(const GemmPlan *plan, GemmOperands operands, const Sink *sink,
                     const EpilogueDescriptor *epilogue, const ingot_work *work);
DECLARE_PER_ISA(GemmRun, gemm_run);
DECLARE_PER_ISA(const LibraryKernel, gemm_kernel);
