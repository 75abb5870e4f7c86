/* Attention. A work item is a band of one head's queries, or one query if there are few. */
#pragma once

#include "kernels/templates/attention_band.h"
#include "kernels/templates/attention_row.h"

INLINE void attention_bands(const AttentionProblem *p, AttentionData data, int64_t begin,
                            int64_t end, float *scratch) {
    /* Vectors are dealt out evenly, since a band of one is the slowest. */
    int64_t bands = (p->queries + BAND - 1) / BAND, vectors = (p->queries + LANES - 1) / LANES;
    int64_t fewest = vectors / bands, longer = vectors % bands;
    Band band = band_in(p, scratch);
    const float *copied_k = NULL, *copied_v = NULL;
    for (int64_t item = begin; item < end; item++) {
        AttentionData head = attention_head(p, data, item / bands);
        if (item == begin || head.k != copied_k || head.v != copied_v) {
            band_copy(band.k, copied_k = head.k, p->k.row, p->keys, p->depth);
            band_copy(band.v, copied_v = head.v, p->v.row, p->keys, p->width);
            band.magnitude = -1;
        }
        int64_t number = item % bands;
        band.vectors = (int)(fewest + (number < longer));
        band.first = (number * fewest + lesser(number, longer)) * LANES;
        band.count = lesser(band.vectors * LANES, p->queries - band.first);
        attention_band(p, &head, &band, fewest, fewest + (longer > 0));
    }
}

INLINE void attention(const AttentionProblem *p, AttentionData data, int64_t begin, int64_t end,
                      float *scratch) {
    if (p->queries == 0)
        return;
    if (!attention_takes_rows(p->queries, p->keys, LANES)) {
        attention_bands(p, data, begin, end, scratch);
        return;
    }
    for (int64_t item = begin; item < end; item++) {
        AttentionData head = attention_head(p, data, item / p->queries);
        attention_row(p, &head, item % p->queries, scratch);
    }
}
