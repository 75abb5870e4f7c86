/* Vectors of the types of up to 32 bits, and the moves that care only for an element's size.
 *
 * An integer is widened to a lane of a vi32, a bool is a mask, and a bfloat16 is its bits. A vector
 * of float16 stays packed, as the instructions that convert it want. As with v_load_part and
 * v_store_part, only `count` elements are touched, and the other lanes load as zero or as a copy.
 */
#pragma once

#include "kernels/simd/types.h"
#include "kernels/simd/vector.h"

/* Packed: a narrow element for each lane. */
typedef u8 pu8 __attribute__((vector_size(LANES)));
typedef u16 pu16 __attribute__((vector_size(2 * LANES)));
typedef u8 pu8_unaligned __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef u16 pu16_unaligned __attribute__((vector_size(2 * LANES), aligned(1), may_alias));

/* Where these are assembly, gcc would convert in several steps, or a lane at a time. */
#if (defined(VECTOR_AVX512) || defined(VECTOR_AVX2)) && !defined(__clang__)
#define V_WIDEN(wide, instruction, x) __asm__(instruction " %1, %0" : "=v"(wide) : "vm"(x))
#endif

INLINE vi32 v_unpack_16(pu16 x) {
#ifdef V_WIDEN
    vi32 wide;
    V_WIDEN(wide, "vpmovzxwd", x);
    return wide;
#else
    return __builtin_convertvector(x, vi32);
#endif
}

/* These two keep each lane's low bits. */
INLINE pu16 v_pack_16(vi32 x) {
#if defined(VECTOR_AVX512)
    pu16 packed;
    __asm__("vpmovdw %1, %0" : "=v"(packed) : "v"(x));
    return packed;
#else
    return __builtin_convertvector(x, pu16);
#endif
}

INLINE pu8 v_pack_8(vi32 x) {
#if defined(VECTOR_AVX512)
    pu8 packed;
    __asm__("vpmovdb %1, %0" : "=v"(packed) : "v"(x));
    return packed;
#elif defined(VECTOR_AVX2)
    typedef char Chars __attribute__((vector_size(32)));
    typedef u64 Pairs __attribute__((vector_size(32)));
    vi32 quads = (vi32)__builtin_ia32_pshufb256((Chars)x, (Chars)v_splat_int(0x0C080400));
    return (pu8)((Pairs)v_permute((vf32)quads, (vi32){0, 4}))[0];
#else
    return __builtin_convertvector(x, pu8);
#endif
}

/* Dense loads and stores. */

/* Moves the `bytes` of a part of a narrow vector, which has 32 at most. */
#if defined(VECTOR_AVX512)
typedef char PartBytes __attribute__((vector_size(32)));

INLINE void load_part_bytes(void *vector, size_t size, const void *from, i64 bytes) {
    PartBytes part;
    u32 mask = (u32)((UINT64_C(1) << bytes) - 1);
#ifdef __clang__
    part = __builtin_ia32_loaddquqi256_mask(from, (PartBytes){0}, mask);
#else /* see v_load_part */
    __asm__("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(part) : "m"(*(const char(*)[])from), "Yk"(mask));
#endif
    __builtin_memcpy(vector, &part, size);
}
#else
INLINE void load_part_bytes(void *vector, size_t size, const void *from, i64 bytes) {
    __builtin_memset(vector, 0, size);
    __builtin_memcpy(vector, from, (size_t)bytes);
}
#endif

INLINE vi32 v_load_u8(const u8 *from, i64 count) {
    if (count == LANES)
        return v_load_bytes(from);
    pu8 part;
    load_part_bytes(&part, sizeof part, from, count);
    return v_load_bytes((const u8 *)&part);
}

INLINE void v_store_u8(u8 *to, vi32 x, i64 count) {
    pu8 packed = v_pack_8(x);
    if (count == LANES)
        *(pu8_unaligned *)to = packed;
    else
#if defined(VECTOR_AVX512)
        __builtin_ia32_pmovdb512mem_mask((void *)to, x, (u16)((1U << count) - 1));
#else
        __builtin_memcpy(to, &packed, (size_t)count);
#endif
}

INLINE vi32 v_load_i8(const i8 *from, i64 count) {
#ifdef V_WIDEN
    if (count == LANES) {
        vi32 wide;
        __asm__("vpmovsxbd %1, %0" : "=v"(wide) : "m"(*(const pu8_unaligned *)from));
        return wide;
    }
#endif
    return (vi32)((vu32)v_load_u8((const u8 *)from, count) << 24) >> 24;
}

INLINE pu16 v_load_f16(const f16 *from, i64 count) {
    if (count == LANES)
        return *(const pu16_unaligned *)from;
    pu16 part;
    load_part_bytes(&part, sizeof part, from, 2 * count);
    return part;
}

INLINE void v_store_f16(f16 *to, pu16 x, i64 count) {
    if (count == LANES)
        *(pu16_unaligned *)to = x;
    else
#if defined(VECTOR_AVX512)
        __builtin_ia32_storedquqi256_mask((void *)to, (PartBytes)x, (1U << 2 * count) - 1);
#else
        __builtin_memcpy(to, &x, 2 * (size_t)count);
#endif
}

INLINE vi32 v_load_i32(const i32 *from, i64 count) {
    return (vi32)v_load_part((const f32 *)from, count);
}

INLINE void v_store_i32(i32 *to, vi32 x, i64 count) {
    v_store_part((f32 *)to, (vf32)x, count);
}

#define v_load_b8(from, count) (v_load_u8(from, count) != 0)
#define v_load_u16(from, count) v_unpack_16(v_load_f16(from, count))
#define v_load_i16(from, count) ((vi32)((vu32)v_load_u16((const u16 *)(from), count) << 16) >> 16)
#define v_load_bf16 v_load_u16
#define v_load_u32(from, count) ((vu32)v_load_i32((const i32 *)(from), count))
#define v_store_b8(to, x, count) v_store_u8(to, (x)&1, count)
#define v_store_i8(to, x, count) v_store_u8((u8 *)(to), x, count)
#define v_store_u16(to, x, count) v_store_f16((u16 *)(to), v_pack_16(x), count)
#define v_store_i16 v_store_u16
#define v_store_bf16 v_store_u16
#define v_store_u32(to, x, count) v_store_i32((i32 *)(to), (vi32)(x), count)

/* Moves of elements of 8, 16 or 32 `bits`, zero-extended. */

INLINE i32 load_bits(const void *from, int bits, i64 i) {
    return bits == 8    ? ((const u8 *)from)[i]
           : bits == 16 ? ((const u16 *)from)[i]
                        : ((const i32 *)from)[i];
}

INLINE vi32 v_load_bits(const void *from, int bits, i64 first, i64 count) {
    return bits == 8    ? v_load_u8((const u8 *)from + first, count)
           : bits == 16 ? v_load_u16((const u16 *)from + first, count)
                        : v_load_i32((const i32 *)from + first, count);
}

/* A stride that is known only while running is most often 1 or 0. */
INLINE vi32 v_load_any(const void *from, int bits, i64 stride, i64 count) {
    if (stride == 1)
        return v_load_bits(from, bits, 0, count);
    if (stride == 0)
        return v_splat_int(load_bits(from, bits, 0));
    if (bits == 32)
        return (vi32)v_load_strided(from, stride, count);
    vi32 x = {0};
    UNROLL for (int i = 0; i < LANES; i++) x[i] =
        load_bits(from, bits, at_most(i, count - 1) * stride);
    return x;
}

INLINE void v_store_any(void *to, int bits, i64 stride, vi32 x, i64 count) {
    if (stride != 1 && bits == 32) {
        v_store_strided(to, stride, (vf32)x, count);
    } else if (stride != 1) {
        UNROLL for (int i = 0; i < LANES; i++) {
            if (i < count && bits == 8)
                ((u8 *)to)[i * stride] = (u8)x[i];
            else if (i < count)
                ((u16 *)to)[i * stride] = (u16)x[i];
        }
    } else if (bits == 32) {
        v_store_i32(to, x, count);
    } else if (bits == 16) {
        v_store_u16(to, x, count);
    } else {
        v_store_u8(to, x, count);
    }
}

INLINE vi32 v_select_int(vi32 mask, vi32 a, vi32 b) {
    return (mask & a) | (~mask & b);
}

/* Lane i of the result is lane `lanes[i]`, modulo 2 * LANES, of `a` followed by `b`. */
INLINE vf32 v_permute_pair(vf32 a, vf32 b, vi32 lanes) {
#if !defined(__clang__)
    return __builtin_shuffle(a, b, lanes);
#elif defined(VECTOR_AVX512)
    return __builtin_ia32_vpermi2varps512(a, lanes, b);
#else
    vi32 within = lanes & (LANES - 1);
    return v_select((lanes & LANES) == 0, v_permute(a, within), v_permute(b, within));
#endif
}

/* For a small constant stride: loads all from the first element to the last, and picks. */
INLINE vi32 v_load_interleaved(const void *from, int bits, int stride, i64 count) {
    if (!__builtin_constant_p(count))
        return v_load_any(from, bits, stride, count);
    int span = (int)(count - 1) * stride + 1, loaded = span < LANES ? span : LANES;
    vi32 wanted = v_lane_numbers() * stride, x = {0};
    UNROLL for (int i = 0; i < LANES / 2; i++) {
        if (i * LANES < span) {
            int first = (int)at_most(i * LANES, span - loaded);
            vf32 picked = v_permute((vf32)v_load_bits(from, bits, first, loaded),
                                    (wanted - first) & (LANES - 1));
            x = i ? (vi32)v_select(wanted >= first, picked, (vf32)x) : (vi32)picked;
        }
    }
    return x;
}

/* Lane r of tile[c] is from[r * stride + c]. */
INLINE void v_load_tile(vi32 tile[LANES], const void *from, int bits, i64 stride, i64 rows,
                        i64 columns) {
    vf32 loaded[LANES];
    i64 first = 0;
    UNROLL for (int r = 0; r < LANES; r++) {
        loaded[r] = (vf32)v_load_bits(from, bits, first, columns);
        first += r + 1 < rows ? stride : 0;
    }
    v_transpose(loaded);
    UNROLL for (int c = 0; c < LANES; c++) tile[c] = (vi32)loaded[c];
}

/* The reverse. */
INLINE void v_store_tile(void *to, int bits, const vi32 *tile, i64 stride, i64 rows, i64 columns) {
    vf32 turned[LANES];
    UNROLL for (int c = 0; c < LANES; c++) turned[c] = (vf32)tile[at_most(c, columns - 1)];
    v_transpose(turned);
    UNROLL for (int r = 0; r < LANES; r++) if (r < rows)
        v_store_any((u8 *)to + r * stride * (bits / 8), bits, 1, (vi32)turned[r], columns);
}

/* For a whole square of bytes. Four columns share a lane, which leaves little to transpose. */
INLINE void v_store_byte_square(u8 *to, const vi32 *tile, i64 stride) {
    vu32 words[4] = {0};
    UNROLL for (int c = 0; c < LANES; c++) words[c / 4] |= ((vu32)tile[c] & UINT8_MAX) << c % 4 * 8;
    v_transpose_quads((vf32 *)words);
    UNROLL for (int r = 0; r < LANES; r++)
        __builtin_memcpy(to + r * stride, (const u32 *)&words[r % 4] + r / 4 * 4, LANES);
}

/* As v_store_tile, for a constant number of columns, up to 7, with no gap between the rows. */
INLINE void v_store_interleaved(void *to, int bits, const vi32 *tile, i64 rows, int columns) {
    UNROLL for (int part = 0; part < 7; part++) {
        vi32 place = v_lane_numbers() + part * LANES, x = {0};
        UNROLL for (int c = 0; c < 7; c++) if (c < columns) x |=
            (vi32)v_permute((vf32)tile[c], place / columns & (LANES - 1)) & (place % columns == c);
        if (part < columns && part * LANES < rows * columns)
            v_store_any((u8 *)to + part * LANES * (bits / 8), bits, 1, x,
                        at_most(rows * columns - part * LANES, LANES));
    }
}

/* Lane i of the result is lane `lanes[i]`, modulo 4 * LANES, of four vectors. */
INLINE vf32 v_permute_four(const vf32 *x, vi32 lanes) {
    return v_select((lanes & 2 * LANES) == 0, v_permute_pair(x[0], x[1], lanes),
                    v_permute_pair(x[2], x[3], lanes));
}

/* A compact tile has up to four columns, and lies within a `span` of four vectors. It is quicker
 * picked out of those than transposed. */
INLINE bool is_compact(i64 span, i64 columns) {
    return LANES > 4 && columns <= 4 && (u64)(span - columns) <= (u64)(4 * LANES - columns);
}

INLINE void v_load_compact_tile(vi32 *tile, const void *from, int bits, i32 stride, i64 span) {
    vf32 x[4] = {0};
    UNROLL for (int i = 0; i < 4; i++) {
        if (span >= (i + 1) * LANES)
            x[i] = (vf32)v_load_bits(from, bits, i * LANES, LANES);
        else if (span > i * LANES)
            x[i] = (vf32)v_load_bits(from, bits, i * LANES, span - i * LANES);
    }
    UNROLL for (int c = 0; c < 4; c++) tile[c] =
        (vi32)v_permute_four(x, v_lane_numbers() * stride + c);
}

/* As v_store_interleaved, for columns whose number is known only while running. */
INLINE void v_store_compact_tile(void *to, int bits, const vi32 *tile, i64 span, i32 columns) {
    static const i32 reciprocals[] = {0, 256, 128, 86, 64};
    UNROLL for (int i = 0; i < 4; i++) {
        const vi32 place = v_lane_numbers() + i * LANES, row = place * reciprocals[columns] >> 8;
        const vf32 x = v_permute_four((const vf32 *)tile, (place - row * columns) * LANES + row);
        if (span <= (i + 1) * LANES) {
            v_store_any((u8 *)to + i * LANES * (bits / 8), bits, 1, (vi32)x, span - i * LANES);
            return;
        }
        v_store_any((u8 *)to + i * LANES * (bits / 8), bits, 1, (vi32)x, LANES);
    }
}

/* Not inlined, since they are long and pay for a call. */
#define V_MOVE_TILE(bits)                                                                          \
    static __attribute__((noinline, unused)) void v_load_tile_##bits(                              \
        vi32 tile[LANES], const void *from, i64 stride, i64 rows, i64 columns) {                   \
        const i64 span = (rows - 1) * stride + columns;                                            \
        if (rows == LANES && columns == LANES)                                                     \
            v_load_tile(tile, from, bits, stride, LANES, LANES);                                   \
        else if (is_compact(span, columns))                                                        \
            v_load_compact_tile(tile, from, bits, rows > 1 ? (i32)stride : 0, span);               \
        else                                                                                       \
            v_load_tile(tile, from, bits, stride, rows, columns);                                  \
    }                                                                                              \
    static __attribute__((noinline, unused)) void v_store_tile_##bits(                             \
        void *to, const vi32 *tile, i64 stride, i64 rows, i64 columns) {                           \
        if (rows == LANES && columns == LANES && bits == 8)                                        \
            v_store_byte_square(to, tile, stride);                                                 \
        else if (rows == LANES && columns == LANES)                                                \
            v_store_tile(to, bits, tile, stride, LANES, LANES);                                    \
        else if (stride == columns && is_compact(rows * columns, columns))                         \
            v_store_compact_tile(to, bits, tile, rows *columns, (i32)columns);                     \
        else                                                                                       \
            v_store_tile(to, bits, tile, stride, rows, columns);                                   \
    }
V_MOVE_TILE(8)
V_MOVE_TILE(16)
V_MOVE_TILE(32)

/* Conversions. Each gives what its namesake in scalar.h does, but for the payload of a NaN. */

/* A cast to an integer type whose limits are exact in float32. */
INLINE vi32 v_truncate(vf32 x, f32 lowest, f32 highest) {
    vf32 clamped = v_lesser_of(v_greater_of(x, v_splat(lowest)), v_splat(highest));
    vi32 whole = __builtin_convertvector(clamped, vi32);
    return lowest == 0 ? whole : whole & (x == x); /* a NaN was clamped to `lowest` */
}

INLINE vi32 v_i32_from_f32(vf32 x) {
    return v_truncate(x, -0x1p31f, 0x1.fffffep30f) | ((x >= 0x1p31f) & INT32_MAX);
}

INLINE vf32 v_f32_from_bf16(vi32 x) {
    return (vf32)((vu32)x << 16);
}

INLINE vi32 v_bf16_from_f32(vf32 x) {
    vu32 bits = (vu32)x, rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (vi32)((vu32)v_select(x == x, (vf32)rounded, (vf32)(bits | 0x400000)) >> 16);
}

INLINE vf32 v_f32_from_f16(pu16 x) {
    vf32 wide;
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "v"(x));
#elif defined(VECTOR_NEON)
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(wide) : "w"(x));
#else
    vi32 bits = v_unpack_16(x), magnitude = bits & 0x7FFF;
    vi32 normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7C00) & 112 << 23);
    vf32 subnormal = __builtin_convertvector(magnitude, vf32) * 0x1p-24f;
    wide = (vf32)((vu32)v_select(magnitude < 0x400, subnormal, (vf32)normal) |
                  (vu32)(bits ^ magnitude) << 16);
#endif
    return wide;
}

INLINE pu16 v_f16_from_f32(vf32 x) {
    pu16 packed;
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    __asm__("vcvtps2ph $8, %1, %0" : "=v"(packed) : "v"(x));
#elif defined(VECTOR_NEON)
    __asm__("fcvtn %0.4h, %1.4s" : "=w"(packed) : "w"(x));
#else
    vf32 size = v_abs(x);
    vu32 normal = ((vu32)size - (112 << 23) + 0xFFF + ((vu32)size >> 13 & 1)) >> 13;
    vi32 subnormal = (vi32)(size + 0.5f) - (vi32)v_splat(0.5f);
    vi32 code = v_select_int(size < 0x1p16f, (vi32)normal, 0x7C00 | ((x != x) & 0x200));
    packed = v_pack_16(v_select_int(size < 0x1p-14f, subnormal, code) | ((vi32)x >> 16 & 0x8000));
#endif
    return packed;
}
