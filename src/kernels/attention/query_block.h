/* Attention for a block of queries, by online softmax: keys come in blocks, and when one raises a
 * query's peak score, its sums so far are scaled down to match.
 *
 * Scratch memory holds everything transposed, a query to a lane. So the softmax runs down columns
 * and never combines lanes, and elements of K and V are only ever broadcast.
 *
 *                   <- PITCH ->
 *     queries       [ q0 q1 .. ]  depth rows       scores = K queries
 *     scores, masks [ q0 q1 .. ]  KEY_BLOCK rows   sums   = sums * decay + V' exp(scores - peak)
 *     sums          [ q0 q1 .. ]  width rows
 *
 * Spare lanes repeat the last query. */
#pragma once

#include "kernels/attention/head.h"

enum {
    NV = QUERY_BLOCK_VECTORS,
    PITCH = NV * LANES,
    MR = VECTOR_REGISTERS / 4, /* the register tile has MR keys, or columns of V, by NV vectors */
};
_Static_assert(KEY_BLOCK % MR == 0 && ROW_ALIGNMENT / 2 % MR == 0, "tiles stay within scratch");

typedef struct {
    int64_t first, count; /* queries */
    int vectors;
    KeyRange any, all; /* the keys that some query sees, and those that every one does */
    /* With neither cap nor masks, scores count powers of two from the start, which saves a
     * multiplication. A mask could overflow that way. */
    bool in_octaves;
    float *scratch; /* all of it, and then its parts */
    float *queries, *sums, *scores, *bias, *keep;
    vf32 peak[NV], total[NV]; /* of the keys so far */
    bool rounded;             /* whether the queries have an int16 form too */
    vf32 query_steps[NV];     /* if so, what 1 stands for in that */
} QueryBlock;

typedef struct {
    vf32 at[MR][NV];
} QueryTile;

#define EACH_VECTOR(v) UNROLL for (int v = 0; v < vectors; v++)
#define EACH_ROW(r) UNROLL for (int r = 0; r < MR; r++)

/* The two products in int16; see int16_simd.c. */

/* Forgets the keys and values of the head before. */
void PER_ISA(forget_rounded_keys)(const AttentionProblem *p, float *scratch);
/* These two return false if some row is too extreme to round. Keys are rounded only once. */
bool PER_ISA(round_queries)(const AttentionProblem *p, QueryBlock *block);
bool PER_ISA(round_keys)(const AttentionProblem *p, const Head *head, KeyRange keys,
                         float *scratch);

/* Fills block->scores, and raises `peak` to the highest. */
void PER_ISA(score_int16)(const AttentionProblem *p, const QueryBlock *block, KeyRange keys,
                          vf32 peak[NV]);
/* Adds the weighted values to block->sums, once those have shrunk by `decay`. It overwrites the
 * weights. */
void PER_ISA(add_values_int16)(const AttentionProblem *p, const QueryBlock *block, KeyRange keys,
                               const vf32 decay[NV]);
