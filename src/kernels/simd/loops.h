/* What generated loops are written in. */
#pragma once

#include "ingot/plugin.h"
#include "kernels/simd/scalar.h"
#include "kernels/simd/vector_math.h"

/* Counts a negative index from the end. False, with the fault noted, if it is out of range. */
INLINE bool wrap_index(i64 index, i64 limit, i64 *out, ingot_work *work, int32_t source) {
    *out = index < 0 ? index + limit : index;
    if (__builtin_expect((u64)*out < (u64)limit, 1))
        return true;
    work->fault = (ingot_fault){.index = index, .limit = limit, .source = source};
    return false;
}

/* Runs a statement for each of the vectors from element `group` on, with `i` at its first lane. */
enum { GROUP = 4 };
#define EACH_OF_GROUP(i) UNROLL for (i64 u = 0, i = group; u < GROUP; u++, i += LANES)

/* The element may lie past the tensor's end. */
INLINE void prefetch(const f32 *tensor, i64 element) {
    __builtin_prefetch((const void *)((uintptr_t)tensor + (u64)element * sizeof(f32)), 0, 2);
}

/* For a stride that is known only while running, and then is most often 1 or 0. */
INLINE vf32 v_load_any(const f32 *from, i64 stride, i64 count) {
    if (stride == 1)
        return v_load_part(from, count);
    return stride == 0 ? v_splat(*from) : v_load_strided(from, stride, count);
}

INLINE void v_store_any(f32 *to, i64 stride, vf32 x, i64 count) {
    if (stride == 1)
        v_store_part(to, x, count);
    else
        v_store_strided(to, stride, x, count);
}

/* Lane r of tile[c] is from[r * stride + c]. Not inlined, since it is long and pays for a call. */
static __attribute__((noinline, unused)) void v_load_transposed(vf32 tile[LANES], const f32 *from,
                                                                i64 stride, i64 rows, i64 columns) {
    vf32 loaded[LANES];
    UNROLL for (int r = 0; r < LANES; r++) loaded[r] =
        v_load_part(from + min_i64(r, rows - 1) * stride, columns);
    v_transpose(loaded);
    UNROLL for (int c = 0; c < LANES; c++) tile[c] = loaded[c];
}

/* Integers, one to a lane. Like v_load_part and v_store_part, these touch only `count` of them. */

typedef i32 vi32_unaligned __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
typedef u8 LaneBytes __attribute__((vector_size(LANES), aligned(1), may_alias));

INLINE vi32 v_load_i32(const i32 *from, i64 count) {
    if (count == LANES)
        return *(const vi32_unaligned *)from;
    i32 lanes[LANES] = {0};
    for (i64 i = 0; i < count; i++)
        lanes[i] = from[i];
    return *(const vi32_unaligned *)lanes;
}

INLINE void v_store_i32(i32 *to, vi32 x, i64 count) {
    if (count == LANES)
        *(vi32_unaligned *)to = x;
    else
        for (i64 i = 0; i < count; i++)
            to[i] = x[i];
}

INLINE vi32 v_load_u8(const u8 *from, i64 count) {
    if (count == LANES)
        return v_load_bytes(from);
    u8 lanes[LANES] = {0};
    for (i64 i = 0; i < count; i++)
        lanes[i] = from[i];
    return v_load_bytes(lanes);
}

INLINE vi32 v_load_i8(const i8 *from, i64 count) {
#if (defined(VECTOR_AVX512) || defined(VECTOR_AVX2)) && !defined(__clang__)
    if (count == LANES) {
        vi32 wide;
        __asm__("vpmovsxbd %1, %0" : "=v"(wide) : "m"(*(const LaneBytes *)from));
        return wide;
    }
#endif
    return (vi32)((vu32)v_load_u8((const u8 *)from, count) << 24) >> 24;
}

INLINE void v_store_u8(u8 *to, vi32 x, i64 count) {
#if defined(VECTOR_AVX512)
    LaneBytes bytes; /* gcc would narrow in several steps */
    __asm__("vpmovdb %1, %0" : "=v"(bytes) : "v"(x));
#elif defined(VECTOR_AVX2)
    typedef char Chars __attribute__((vector_size(32)));
    vi32 quads = (vi32)__builtin_ia32_pshufb256((Chars)x, (Chars)v_splat_int(0x0C080400));
    typedef u64 Pairs __attribute__((vector_size(32)));
    LaneBytes bytes = (LaneBytes)((Pairs)v_permute((vf32)quads, (vi32){0, 4}))[0];
#else
    LaneBytes bytes = __builtin_convertvector(x, LaneBytes);
#endif
    if (count == LANES)
        *(LaneBytes *)to = bytes;
    else
        for (i64 i = 0; i < count; i++)
            to[i] = bytes[i];
}

INLINE void v_store_i8(i8 *to, vi32 x, i64 count) {
    v_store_u8((u8 *)to, x, count);
}

INLINE vi32 v_select_int(vi32 mask, vi32 a, vi32 b) {
    return (mask & a) | (~mask & b);
}

/* A cast to an integer type whose limits are exact in float32. */
INLINE vi32 v_truncate(vf32 x, f32 lowest, f32 highest) {
    vf32 clamped = v_lesser_of(v_greater_of(x, v_splat(lowest)), v_splat(highest));
    vi32 whole = __builtin_convertvector(clamped, vi32);
    return lowest == 0 ? whole : whole & (x == x); /* a NaN was clamped to `lowest` */
}

/* `x` with `fill` in the lanes from `count` on. */
INLINE vf32 v_pad(vf32 x, i64 count, f32 fill) {
    return count == LANES ? x : v_select(v_first(count), x, v_splat(fill));
}
