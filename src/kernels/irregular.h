/* Built-in kernels for what no regular primitive expresses. All operands are dense. */
#pragma once

#include "kernels/builtin.h"

enum {
    /* x [outer, n, inner] -> int64 indices [outer, k, inner], best first, and equal elements in
     * their order. NaN is the largest number. Parameter: whether the largest are the best. */
    K_TOP_K = FIRST_KERNEL_OF(FAMILY_IRREGULAR),
    /* x [n, width] -> three int64 [n] and an int64 count: for each distinct row its first position,
     * for each row which distinct row it is, and for each distinct row how often it occurs.
     * Parameter: whether distinct rows are sorted, or else in order of appearance. */
    K_UNIQUE,
    /* bool [n] -> int64 [n], which starts with the positions of the true elements; their count. */
    K_TRUE_POSITIONS,
    /* Non-maximum suppression. Float32 corners [batch, n, 4] as (y, x, y, x) in either order,
     * scores [batch, classes, n], the largest overlap allowed, and an optional score to exceed ->
     * int64 [batch, classes, k]: the boxes kept, best first, then -1. */
    K_SUPPRESS,
    /* x [outer, n, inner] -> y, of float32, float64, or integers of 32 or 64 bits.
     * Parameters: the Cumulation; whether it leaves out the element itself; whether it runs
     * backwards. */
    K_CUMULATE,
    /* data [rows, width], int64 targets [n], updates [n, width] -> data with the updates applied
     * to the target rows, in order. Parameter: the ScatterMode. */
    K_SCATTER,
    /* float64 [batch, n, n] -> [batch]. */
    K_DETERMINANT,
    /* -> an int64 scalar that differs on every run. */
    K_FRESH_SEED,
    /* -> float64 [at least fourier_table_length(n), 2], for K_FOURIER. Parameter: n. */
    K_FOURIER_TABLE,
    /* Real or complex x [batch, n, 1 or 2], its table -> the first bins of its transform,
     * [batch, bins, 2], not scaled. Parameter: whether it is the inverse. */
    K_FOURIER,
    /* images [N, H, W, C], regions [R, 4] as (x, y, x, y) in pixels, int64 image numbers [R] ->
     * [R, rows, columns, C]. Parameters: the RegionMode; samples per bin and axis, or 0 to adapt
     * them; whether a region is at least one pixel wide and high. */
    K_REGION_POOL,
    /* Float32 queries [B, T, H, G, K], keys [B, T, H, K], values [B, T, H, V], a state
     * [B, H, K, V], optional factors of decay [B, T, H, K], optional rates of the delta rule
     * [B, T, H] -> outputs [B, T, H, G, V], the last state, every state [B, T or 0, H, K, V]. */
    K_LINEAR_ATTENTION,
};

typedef enum { CUMULATE_SUM, CUMULATE_PRODUCT, CUMULATE_LOG_SUM_EXP, CUMULATION_COUNT } Cumulation;

typedef enum {
    SCATTER_REPLACE, /* the others need floats or integers of 32 or 64 bits */
    SCATTER_ADD,
    SCATTER_MUL,
    SCATTER_MAX,
    SCATTER_MIN,
    SCATTER_MODE_COUNT
} ScatterMode;

typedef enum {
    REGION_MEAN_OF_SAMPLES, /* ONNX's RoiAlign */
    REGION_MAX_OF_SAMPLES,
    REGION_MAX_OF_PIXELS, /* ONNX's MaxRoiPool */
    REGION_MODE_COUNT
} RegionMode;

/* Never more than FOURIER_TABLE_FACTOR * n. */
int64_t fourier_table_length(int64_t n);
enum { FOURIER_TABLE_FACTOR = 9 };

extern const BuiltinFamily irregular_kernels;
