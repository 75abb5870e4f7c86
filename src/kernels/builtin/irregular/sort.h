/* Sorting for every arithmetic type at once, through unsigned keys that keep the order. */
#pragma once

#include "tensor/dtype.h"

#include <string.h>

typedef struct {
    uint64_t key;
    int64_t index;
} SortEntry;

/* Both zeros have one key, and so have all NaNs, above infinity. */
static inline uint64_t float_sort_key(float value) {
    uint32_t bits;
    value += 0.0f;
    memcpy(&bits, &value, sizeof bits);
    uint32_t nan = (bits & INT32_MAX) > 0x7f800000 ? UINT32_MAX : 0;
    return (bits ^ (0x80000000u | (0 - (bits >> 31)))) | nan;
}

/* The keys of `count` elements, the first at `start` and each `stride` elements after the last. */
void read_sort_keys(DType dtype, const void *data, int64_t start, int64_t stride, int64_t count,
                    uint64_t *keys);

/* Ascending and stable. `spare` has room for `count` entries. */
void sort_entries(SortEntry *entries, SortEntry *spare, int64_t count);
