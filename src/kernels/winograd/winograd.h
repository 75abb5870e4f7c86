/* Winograd's convolutions: three taps with stride 1 on one or two axes, or with stride 2 on one.
 *
 * The output is cut into tiles. For a block of tiles, the inputs become one matrix [tile, channel]
 * for each point; each is multiplied by that point's weights; and the products become outputs. With
 * dilation d, a tile's outputs are d apart, and d tiles in a row interleave.
 *
 * The method mixes a tile's inputs and relies on them to cancel. So guard_simd.c computes a tile
 * directly where they might not: for a NaN, or a window far weaker than its neighbours. */
#pragma once

#include "kernels/gemm/gemm.h"

enum {
    WINOGRAD_MAX_POINTS = 7, /* along one axis */
    WINOGRAD_MAX_TILES = 64, /* in a block */
    ON_THE_FLY_TILES = 4,    /* that meet the weights at once; see on_the_fly_simd.c */
};

typedef enum {
    WINOGRAD_4X4,
    WINOGRAD_2X2,
    WINOGRAD_1X4,
    WINOGRAD_1X3_STRIDED,
    WINOGRAD_4X4_ON_THE_FLY,
    WINOGRAD_FORM_COUNT
} WinogradFormId;

typedef struct {
    const char *name;
    int height, width; /* a tile's outputs; see transforms.h */
    int point_cost;    /* of transforming one channel of one point, in multiply-adds */
} WinogradForm;
extern const WinogradForm winograd_forms[WINOGRAD_FORM_COUNT];

/* Along an axis that has `m` outputs to a tile. */
static inline __attribute__((always_inline)) int stride_of(int m) {
    return m == 3 ? 2 : 1;
}

static inline __attribute__((always_inline)) int taps_of(int m) {
    return m == 1 ? 1 : 3;
}

static inline __attribute__((always_inline)) int points_of(int m) {
    return (m - 1) * stride_of(m) + taps_of(m);
}

typedef struct {
    ConvWindow window;
    int64_t images, columns;
    int64_t form, shortcuts;
} WinogradProblem;

/* Of L_WINOGRAD, whose inputs are the image and what winograd_pack wrote. */
typedef struct {
    WinogradProblem problem;
    Cpu cpu;
    EpilogueDescriptor epilogue;
} WinogradDescriptor;

/* Between the transformed inputs of a block, in floats. */
typedef struct {
    int64_t point, tile, vector;
} PointStrides;

/* A work item is a band of tiles and a strip of columns. The plan points into itself. */
typedef struct {
    const WinogradProblem *problem;
    const WinogradForm *form;
    WindowAxis y, x;
    int64_t points, tiles_down, tiles_across, block_tiles;
    bool on_the_fly;
    GemmProblem point_problem; /* one point's product, for a block */
    GemmPlan product;
    int64_t strip_columns;

    /* The packed weights are the taps as [vector of columns][channel][tap][lane], and then, unless
     * they are transformed on the fly, the product's panels as [panel][point]. */
    int64_t taps_bytes, packed_bytes;

    PointStrides inputs;
    int64_t unprepared_point_stride; /* in one tile, until the microkernel has prepared it */
    int64_t product_point_stride;    /* the products are [point][tile][column of a strip] */

    WorkGrid grid;
    Workload workload;
    struct {
        int64_t inputs, unprepared, products, outputs, zeros;
    } offsets; /* in scratch memory */
} WinogradPlan;

enum { WINOGRAD_OUTPUT_FLOATS = 4096 }; /* that gather in L1 for the epilogue */

/* The quickest form for a problem with likely sizes, or -1 if none beats `*time`, which it lowers
 * to its own. See gemm_time. */
int winograd_choose(const WinogradProblem *problem, const Cpu *cpu, double rate, double *time);

/* False for weights, [taps][channels][columns], whose results the guard could not keep right. */
bool winograd_suits_weights(const float *weights, int64_t taps, int64_t channels, int64_t columns);

void winograd_geometry(const MicrokernelTable *table, const WinogradProblem *problem,
                       const Cpu *cpu, WinogradPlan *out_plan);

/* Fills `packed_bytes` of zeroed memory. `room` takes `points * channels * product.nr` floats. */
void winograd_pack(const WinogradPlan *plan, const float *weights, float *room, void *out);

DECLARE_PER_ISA(const LibraryKernel, winograd_kernel);
