/* The sizes that attention's kernels, their emitter and their tiling function agree on. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    BAND_VECTORS = 3, /* of queries in one work item, at most */
    BLOCK_KEYS = 64,  /* scored at a time: their scores and a band's queries share the L1 cache */
    KEY_PADDING = 16, /* the copies of K and V have a multiple of this many rows and columns */
    /* A band's scratch has the rows of its queries and of its sums, and these. */
    BAND_EXTRA_ROWS = 2 * BLOCK_KEYS + 3,
    /* Queries are taken one at a time unless they fill more than this part of a vector. */
    FEW_QUERIES_DIVISOR = 4,
    /* So are those left over after whole vectors, such as a class token, up to this part of one. */
    LEFT_OVER_DIVISOR = 8,
    ROWS_TOGETHER = 8, /* of such queries, if they are neighbours and share their keys */
};

static inline bool attention_takes_rows(int64_t queries, int64_t keys, int lanes) {
    return queries <= lanes / FEW_QUERIES_DIVISOR || keys == 0;
}

static inline int64_t attention_items_per_head(int64_t queries, int64_t keys, int lanes) {
    int band = BAND_VECTORS * lanes;
    return attention_takes_rows(queries, keys, lanes)
               ? queries
               : (queries - lanes / LEFT_OVER_DIVISOR + band - 1) / band;
}
