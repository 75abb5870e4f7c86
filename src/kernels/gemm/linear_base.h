/* Small things that the matmul and convolution templates share. */
#pragma once

#include "kernels/epilogue/epilogue.h"
#include "kernels/gemm/product.h"
#include "kernels/simd/vector.h"

/* For code that every layer of a model shares, which keeps compiling quick. */
#ifdef __clang__
#define SHARED static __attribute__((noinline, unused))
#else
#define SHARED static __attribute__((noinline, noclone, unused))
#endif

/* Hides a running offset or pointer from the compiler, which would otherwise compute all its values
 * ahead of an unrolled loop and spill them. */
#define OPAQUE(variable) __asm__("" : "+r"(variable))

/* Keeps a loaded vector in a register, where the compiler might load it again for each use. */
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define IN_REGISTER(vector) (void)(vector)
#endif

/* sum + a * b in the register of `sum`. Given the choice, gcc moves sums from one to another. */
INLINE vf32 v_accumulate(vf32 sum, vf32 a, vf32 b) {
#if defined(VECTOR_AVX2) && !defined(__clang__)
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "xm"(b));
    return sum;
#else
    return v_fma(a, b, sum);
#endif
}

/* For the start of a tile. With only 16 registers, gcc would keep the epilogue's constants in some
 * of them throughout, and spill sums instead. */
INLINE void free_vector_registers(void) {
#if defined(VECTOR_AVX2) || defined(VECTOR_SSE)
    __asm__ volatile("" ::
                         : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                           "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
#endif
}

/* A tile's loop unrolled by hand can make gcc interleave the copies, and spill. */
#define UNROLL_TWICE _Pragma("GCC unroll 2")

#ifdef __clang__
#define NO_UNROLL _Pragma("nounroll")
#else
#define NO_UNROLL _Pragma("GCC unroll 1")
#endif

typedef struct {
    int64_t begin, end;
} Range;

/* Where results go. */
typedef struct {
    Epilogue *epilogue;
    const void *args;
    /* For prefetching: tensors laid out as the output is, which the epilogue reads or writes. */
    int stream_count;
    const float *streams[SINK_MAX_STREAMS];
} Sink;

/* For an epilogue that is compiled into the kernel. `columns` should be a constant. */
INLINE void finish_vector(Sink sink, vf32 sums, int64_t row, int64_t column, int64_t columns) {
    sink.epilogue(sink.args, (Block){(const float *)&sums, LANES, row, 1, column, columns});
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

/* Work items as a series of grids. Numbering them along the output's longer side last makes threads
 * share the smaller operand and divide the larger. */
typedef struct {
    int64_t rows, columns;
    bool by_rows;
} ItemGrid;

typedef struct {
    int64_t grid;
    Range rows, columns;
} Rectangle;

/* Removes from `items` the largest rectangle that they start with. */
INLINE Rectangle take_rectangle(ItemGrid grid, Range *items) {
    int64_t left = items->end - items->begin;
    if (items->begin == 0 &&
        left >= grid.rows * grid.columns) { /* spares one thread the divisions */
        items->begin = grid.rows * grid.columns;
        return (Rectangle){0, {0, grid.rows}, {0, grid.columns}};
    }
    int64_t inner = grid.by_rows ? grid.columns : grid.rows;
    int64_t outer = grid.by_rows ? grid.rows : grid.columns;
    int64_t line = items->begin / inner, start = items->begin % inner;
    Range minor = {start, at_most(start + left, inner)}, major = {line % outer, line % outer + 1};
    if (minor.end - minor.begin == inner)
        major.end = at_most(major.begin + left / inner, outer);
    items->begin += (major.end - major.begin) * (minor.end - minor.begin);
    return (Rectangle){line / outer, grid.by_rows ? major : minor, grid.by_rows ? minor : major};
}

/* The rows of some of `count` near-equal bands. */
INLINE Range rows_of_bands(Range bands, int64_t count, int64_t rows) {
    if (bands.end - bands.begin == count)
        return (Range){0, rows};
    int64_t height = rows / count, taller = rows % count;
    return (Range){bands.begin * height + at_most(bands.begin, taller),
                   bands.end * height + at_most(bands.end, taller)};
}

INLINE Range scaled(Range range, int64_t unit, int64_t limit) {
    return (Range){range.begin * unit, at_most(range.end * unit, limit)};
}
