/* Small things that the matmul and convolution templates share. */
#pragma once

#include "kernels/templates/epilogue.h"
#include "kernels/templates/product.h"
#include "kernels/templates/vector.h"

/* For code that every layer of a model shares, which keeps compiling quick. */
#ifdef __clang__
#define SHARED static __attribute__((noinline, unused))
#else
#define SHARED static __attribute__((noinline, noclone, unused))
#endif

typedef struct {
    int64_t begin, end;
} Range;

/* Where results go. */
typedef struct {
    Epilogue *epilogue;
    const void *args;
} Sink;

INLINE int64_t at_most(int64_t a, int64_t b) {
    return a < b ? a : b;
}

INLINE int64_t at_least(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* How many parts of `size` cover `total`. */
INLINE int64_t parts_of(int64_t total, int64_t size) {
    return (total + size - 1) / size;
}

/* The size, a multiple of `unit`, of the fewest near-equal parts of at most `limit`. */
INLINE int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
    if (total <= limit)
        return total;
    return parts_of(parts_of(total, parts_of(total, limit / unit * unit)), unit) * unit;
}

/* An address to prefetch may lie outside every object, so it is no pointer. */
INLINE void prefetch_far(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2);
}

INLINE void prefetch_near(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 3);
}
