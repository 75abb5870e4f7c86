/* Attention. A work item is a band of one head's queries, or if there are few,
 * `sharing_heads` single queries. */
#pragma once

#include "kernels/attention/attention_band.h"
#include "kernels/attention/attention_row.h"

/* Runs one of a head's bands, and returns how many of the head's last queries it leaves over. */
INLINE int64_t attention_numbered_band(const AttentionProblem *p, const AttentionData *head,
                                       Band *band, int64_t number, int64_t bands) {
    /* Vectors are dealt out evenly, since a band of one is the slowest. */
    int64_t vectors = (p->queries - LANES / LEFT_OVER_DIVISOR + LANES - 1) / LANES;
    int64_t fewest = vectors / bands, longer = vectors % bands;
    band->vectors = (int)(fewest + (number < longer));
    band->first = (number * fewest + at_most(number, longer)) * LANES;
    band->count = at_most(band->vectors * LANES, p->queries - band->first);
    attention_band(p, head, band, fewest, fewest + (longer > 0));
    return number == bands - 1 && p->queries > vectors * LANES ? p->queries - vectors * LANES : 0;
}

/* Adds the items from `item` on that have the same keys and values. */
INLINE void gather_rows(const AttentionProblem *p, AttentionData data, int64_t item, int64_t end,
                        Rows *rows) {
    for (; item < end && rows->count < ROWS_TOGETHER; item++) {
        AttentionData head = attention_head(p, data, item / p->queries);
        if (rows->count && (head.k != rows->heads->k || head.v != rows->heads->v))
            return;
        rows->heads[rows->count] = head;
        rows->queries[rows->count++] = item % p->queries;
    }
}

/* `scratch` holds what attention_rows needs, then a Band if there is any. */
INLINE void attention(const AttentionProblem *p, AttentionData data, int64_t begin, int64_t end,
                      float *scratch) {
    int64_t items = attention_items_per_head(p->queries, p->keys, LANES);
    bool by_rows = attention_takes_rows(p->queries, p->keys, LANES);
    Band band = by_rows ? (Band){0} : band_in(p, scratch + ROWS_TOGETHER * padded_size(p->keys));
    if (by_rows && p->sharing_heads > 1) {
        begin *= p->sharing_heads;
        end *= p->sharing_heads;
    }
    AttentionData previous = data;
    Rows rows;
    for (int64_t item = begin; items > 0 && item < end; item += by_rows ? rows.count : 1) {
        rows.count = 0;
        if (by_rows) {
            gather_rows(p, data, item, end, &rows);
        } else {
            AttentionData head = attention_head(p, data, item / items);
            if (item == begin || head.k != previous.k || head.v != previous.v)
                band_enter_head(p, &head, &band);
            previous = head;
            int64_t left = attention_numbered_band(p, &head, &band, item % items, items);
            int64_t past_head = (item / items + 1) * p->queries;
            gather_rows(p, data, past_head - left, past_head, &rows);
        }
        if (rows.count)
            attention_rows(p, &rows, scratch);
    }
}
