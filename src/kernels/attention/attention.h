/* Attention; see Attention in ir/graph.h.
 *
 * Two kernels share the work. One takes a block of queries, a query to a lane, through an online
 * softmax (query_block_simd.c). The other takes queries one by one, a key to a lane, as decoding
 * needs (single_queries_simd.c). Neither stores a matrix of scores. */
#pragma once

#include "kernels/library/library.h"
#include "kernels/simd/per_isa.h"

#include <stdbool.h>

/* The operands of L_ATTENTION. Those from the bias to the ranges may be absent. */
enum { AT_Q, AT_K, AT_V, AT_BIAS, AT_KEEP, AT_RANGES, AT_RESULT, AT_OPERANDS };

/* How blocks of queries multiply. Both kinds of int16 need AVX2, and give the same bits. */
typedef enum {
    PRODUCTS_FLOAT32,
    PRODUCTS_INT16,     /* by vpmaddwd and an addition */
    PRODUCTS_INT16_DOT, /* by VNNI's vpdpwssd */
} AttentionProducts;

typedef struct {
    int64_t scale, fill; /* floats */
    int64_t zero_nan_rows, bias_on_fill;
    int64_t cap; /* a float */
    int64_t zero_hidden_rows;
    int64_t products; /* the AttentionProducts to use where that pays; no built-in kernel has it */
} AttentionDescriptor;

enum {
    /* These sizes were tuned on Zen 3 and Zen 5. */
    QUERY_BLOCK_VECTORS = 3, /* at most */
    KEY_BLOCK = 64,          /* its scores share the first-level cache with a block of queries */
    QUERY_GROUP = 8,         /* single queries that read their keys and values together, at most */
    KEY_CHUNK = 16,          /* keys that are rounded to int16 together */
    ROW_ALIGNMENT = 16,      /* rows in scratch memory are a multiple of this many floats */
};

/* In elements. Only a mask has a `column` other than 1. */
typedef struct {
    int64_t row, column;
} MatrixStrides;

/* A head is one position on the batch axes. */
typedef struct {
    int64_t size, strides[AT_OPERANDS];
} HeadAxis;

/* The tiling data of the library's kernel, and of the built-in one. */
typedef struct {
    int64_t queries, keys, depth, width; /* L, S, D and E */
    MatrixStrides q, k, v, bias, keep, ranges, result;
    bool has_bias, has_keep, has_ranges, zero_nan_rows, zero_hidden_rows, bias_on_fill;
    float scale, fill, cap;
    int result_slot; /* among the step's operands */

    /* With `blocks`, a work item is one of that many blocks of a head's queries. They share out
     * `vectors` vectors, and the last also takes any queries beyond those, singly. With none, an
     * item is `item_queries` single queries. */
    int64_t blocks, vectors, item_queries;
    bool packs; /* whether blocks read dense copies of a head's keys and values */
    bool prefetches_heads;
    AttentionProducts products;
    /* Offsets into scratch memory, in floats. */
    struct {
        int64_t weights;                             /* [QUERY_GROUP][keys], for single queries */
        int64_t queries, sums, scores, bias, keep;   /* see QueryBlock */
        int64_t keys, values;                        /* the dense copies */
        int64_t query_pairs, key_pairs, value_pairs; /* these and the rest: see int16_simd.c */
        int64_t key_steps, value_steps, chunks;
    } scratch;

    int head_rank; /* axes of size 1 are left out */
    HeadAxis head_axes[INGOT_MAX_RANK - 2];
} AttentionProblem;

/* Reads the problem off the step's operands, whose shapes agree. Sets its tiling data, work items,
 * scratch memory and cost, for vectors of `lanes` floats. */
void attention_geometry(const AttentionDescriptor *d, int lanes, ingot_tiling *tiling);

DECLARE_PER_ISA(const LibraryKernel, attention_kernel);
DECLARE_PER_ISA(const int, attention_lanes);
