/* Attention. A work item is a band of one head's queries, or one query if there are few. */
#pragma once

#include "kernels/templates/attention_band.h"
#include "kernels/templates/attention_row.h"

/* Runs one of a head's bands, and returns how many of the head's last queries it leaves over. */
INLINE int64_t attention_numbered_band(const AttentionProblem *p, const AttentionData *head,
                                       Band *band, int64_t number, int64_t bands) {
    /* Vectors are dealt out evenly, since a band of one is the slowest. */
    int64_t vectors = (p->queries - LANES / LEFT_OVER_DIVISOR + LANES - 1) / LANES;
    int64_t fewest = vectors / bands, longer = vectors % bands;
    band->vectors = (int)(fewest + (number < longer));
    band->first = (number * fewest + lesser(number, longer)) * LANES;
    band->count = lesser(band->vectors * LANES, p->queries - band->first);
    attention_band(p, head, band, fewest, fewest + (longer > 0));
    return number == bands - 1 && p->queries > vectors * LANES ? p->queries - vectors * LANES : 0;
}

/* `scratch` holds a padded row of weights, then a Band if there is any. */
INLINE void attention(const AttentionProblem *p, AttentionData data, int64_t begin, int64_t end,
                      float *scratch) {
    int64_t items = attention_items_per_head(p->queries, p->keys, LANES);
    bool by_rows = attention_takes_rows(p->queries, p->keys, LANES);
    Band band = by_rows ? (Band){0} : band_in(p, scratch + band_padded(p->keys));
    AttentionData previous = data;
    for (int64_t item = begin; items > 0 && item < end; item++) {
        AttentionData head = attention_head(p, data, item / items);
        int64_t first_row = item % items, rows = 1;
        if (!by_rows) {
            if (item == begin || head.k != previous.k || head.v != previous.v)
                band_copy_head(p, &head, &band);
            previous = head;
            rows = attention_numbered_band(p, &head, &band, item % items, items);
            first_row = p->queries - rows;
        }
        for (int64_t i = 0; i < rows; i++)
            attention_row(p, &head, first_row + i, scratch);
    }
}
