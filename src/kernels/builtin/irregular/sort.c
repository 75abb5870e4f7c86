#include "kernels/builtin/irregular/sort.h"

#include <assert.h>

enum { INSERTION_RUN = 8, FEWEST_FOR_RADIX = 128 };

static uint64_t double_sort_key(double value) {
    const uint64_t sign = UINT64_C(1) << 63;
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? UINT64_MAX : bits ^ (sign | (0 - (bits >> 63)));
}

static uint64_t signed_sort_key(int64_t value) {
    return (uint64_t)value ^ (UINT64_C(1) << 63);
}

#define READ_KEYS(Type, key_of)                                                                    \
    for (int64_t i = 0; i < count; i++)                                                            \
        keys[i] = key_of(((const Type *)data)[start + i * stride]);                                \
    return

void read_sort_keys(DType dtype, const void *data, int64_t start, int64_t stride, int64_t count,
                    uint64_t *keys) {
    switch (dtype) {
    case INGOT_FLOAT: READ_KEYS(float, float_sort_key);
    case INGOT_DOUBLE: READ_KEYS(double, double_sort_key);
    case INGOT_INT8: READ_KEYS(int8_t, signed_sort_key);
    case INGOT_INT16: READ_KEYS(int16_t, signed_sort_key);
    case INGOT_INT32: READ_KEYS(int32_t, signed_sort_key);
    case INGOT_INT64: READ_KEYS(int64_t, signed_sort_key);
    case INGOT_BOOL:
    case INGOT_UINT8: READ_KEYS(uint8_t, (uint64_t));
    case INGOT_UINT16: READ_KEYS(uint16_t, (uint64_t));
    case INGOT_UINT32: READ_KEYS(uint32_t, (uint64_t));
    case INGOT_UINT64: READ_KEYS(uint64_t, (uint64_t));
    default: assert(!"only arithmetic types are sorted");
    }
}

static void insertion_sort(SortEntry *entries, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        SortEntry entry = entries[i];
        int64_t place = i;
        for (; place > 0 && entries[place - 1].key > entry.key; place--)
            entries[place] = entries[place - 1];
        entries[place] = entry;
    }
}

static void merge(const SortEntry *from, int64_t middle, int64_t end, SortEntry *to) {
    int64_t left = 0, right = middle;
    while (left < middle && right < end) {
        bool take_right = from[right].key < from[left].key;
        *to++ = from[take_right ? right : left];
        right += take_right;
        left += !take_right;
    }
    memcpy(to, from + left, (size_t)(middle - left) * sizeof *to);
    memcpy(to + (middle - left), from + right, (size_t)(end - right) * sizeof *to);
}

/* Both sorts return the buffer that holds the result. */
static SortEntry *merge_sort(SortEntry *entries, SortEntry *spare, int64_t count) {
    for (int64_t start = 0; start < count; start += INSERTION_RUN)
        insertion_sort(entries + start, smaller(INSERTION_RUN, count - start));
    SortEntry *from = entries, *to = spare;
    for (int64_t run = INSERTION_RUN; run < count; run *= 2) {
        for (int64_t start = 0; start < count; start += 2 * run)
            merge(from + start, smaller(run, count - start), smaller(2 * run, count - start),
                  to + start);
        SortEntry *merged = to;
        to = from;
        from = merged;
    }
    return from;
}

/* One pass for each byte in which the keys differ, lowest first. */
static SortEntry *radix_sort(SortEntry *from, SortEntry *to, int64_t count) {
    uint64_t differing = 0;
    for (int64_t i = 0; i < count; i++)
        differing |= from[i].key ^ from[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(uint8_t)(differing >> shift))
            continue;
        int64_t places[256] = {0};
        for (int64_t i = 0; i < count; i++)
            places[(uint8_t)(from[i].key >> shift)]++;
        for (int64_t digit = 255, end = count; digit >= 0; digit--)
            end = places[digit] = end - places[digit];
        for (int64_t i = 0; i < count; i++)
            to[places[(uint8_t)(from[i].key >> shift)]++] = from[i];
        SortEntry *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

void sort_entries(SortEntry *entries, SortEntry *spare, int64_t count) {
    SortEntry *sorted = (count < FEWEST_FOR_RADIX ? merge_sort : radix_sort)(entries, spare, count);
    if (sorted != entries)
        memcpy(entries, sorted, (size_t)count * sizeof *entries);
}
