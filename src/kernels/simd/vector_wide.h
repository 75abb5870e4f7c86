/* Vectors of the 64-bit types. One takes two registers, each a half: a wf64 is two hf64. They are
 * structs because gcc compares a vector that is wider than a register a lane at a time. */
#pragma once

#include "kernels/simd/loops.h"
#include "kernels/simd/vector_bits.h"

enum { HALF_LANES = LANES / 2 };

#define WIDE_TYPE(T)                                                                               \
    typedef T h##T __attribute__((vector_size(4 * LANES)));                                        \
    typedef struct {                                                                               \
        h##T low, high;                                                                            \
    } w##T;                                                                                        \
    INLINE w##T v_splat_##T(T x) {                                                                 \
        return (w##T){x - (h##T){0}, x - (h##T){0}};                                               \
    }                                                                                              \
    INLINE w##T v_load_##T(const T *from, i64 count) {                                             \
        const f32 *words = (const f32 *)from;                                                      \
        return (w##T){(h##T)v_load_part(words, at_most(2 * count, LANES)),                         \
                      (h##T)v_load_part(words + LANES, at_least(2 * count - LANES, 0))};           \
    }                                                                                              \
    INLINE void v_store_##T(T *to, w##T x, i64 count) {                                            \
        v_store_part((f32 *)to, (vf32)x.low, at_most(2 * count, LANES));                           \
        v_store_part((f32 *)to + LANES, (vf32)x.high, at_least(2 * count - LANES, 0));             \
    }
WIDE_TYPE(f64)
WIDE_TYPE(i64)
WIDE_TYPE(u64)

#define EVEN_LANE(i, unused) (2 * (i))
#define JOINED_WORD(i, half) ((half)*HALF_LANES + (i) / 2 + (i) % 2 * LANES)

INLINE vi32 v_low_words(wi64 x) {
    return V_SHUFFLE((vi32)x.low, (vi32)x.high, EVEN_LANE, 0);
}

INLINE wi64 v_join_words(vi32 low, vi32 high) {
    return (wi64){(hi64)V_SHUFFLE(low, high, JOINED_WORD, 0),
                  (hi64)V_SHUFFLE(low, high, JOINED_WORD, 1)};
}

/* As v_swap_lanes. */
#define V_SWAP_WIDE(T, x, distance)                                                                \
    ((distance) == HALF_LANES ? (w##T){(x).high, (x).low}                                          \
                              : (w##T){(h##T)v_swap_lanes((vf32)(x).low, 2 * (distance)),          \
                                       (h##T)v_swap_lanes((vf32)(x).high, 2 * (distance))})

INLINE wi64 v_ramp(i64 first, i64 step) {
    wi64 lanes = v_join_words(v_lane_numbers(), (vi32){0});
    return (wi64){(hi64)((hu64)lanes.low * (u64)step + (u64)first),
                  (hi64)((hu64)lanes.high * (u64)step + (u64)first)};
}

/* As v_load_tile_32, on the words of half a tile's columns at a time. */
INLINE void v_load_tile_64(wi64 tile[LANES], const void *from, i64 stride, i64 rows, i64 columns) {
    for (i64 first = 0; first < columns; first += HALF_LANES) {
        const i64 count = at_most(columns - first, HALF_LANES);
        vi32 words[LANES];
        v_load_tile_32(words, (const i64 *)from + first, 2 * stride, rows, 2 * count);
        for (i64 c = 0; c < count; c++)
            tile[first + c] = v_join_words(words[2 * c], words[2 * c + 1]);
    }
}

/* Moves a lane at a time. */

INLINE wi64 v_load_any_wide(const void *from, i64 stride, i64 count) {
    if (stride == 1)
        return v_load_i64(from, count);
    wi64 x = {0};
    UNROLL for (int i = 0; i < HALF_LANES; i++) {
        x.low[i] = ((const i64 *)from)[at_most(i, count - 1) * stride];
        x.high[i] = ((const i64 *)from)[at_most(i + HALF_LANES, count - 1) * stride];
    }
    return x;
}

/* As v_load_interleaved, on each of the two words. */
INLINE wi64 v_load_interleaved_wide(const void *from, int stride, i64 count) {
    return v_join_words(v_load_interleaved(from, 32, 2 * stride, count),
                        v_load_interleaved((const i32 *)from + 1, 32, 2 * stride, count));
}

INLINE void v_store_any_wide(void *to, i64 stride, wi64 x, i64 count) {
    i64 lanes[LANES];
    v_store_i64(lanes, x, LANES);
    for (i64 i = 0; i < count; i++)
        ((i64 *)to)[i * stride] = lanes[i];
}

INLINE vi32 v_gather(const void *from, int bits, wi64 distances, i64 count) {
    i64 at[LANES];
    v_store_i64(at, distances, LANES);
    vi32 x = {0};
    UNROLL for (int i = 0; i < LANES; i++) x[i] = load_bits(from, bits, at[i < count ? i : 0]);
    return x;
}

/* Inlined, its arithmetic would be hoisted out of a loop that seldom needs it. */
static __attribute__((noinline, pure, unused)) vi32 v_gather_far(const void *from, int bits,
                                                                 hi64 low, hi64 high, i64 count) {
    const wi64 distances = {low, high};
    if (count < LANES)
        return v_gather(from, bits, distances, count);
    return bits == 8    ? v_gather(from, 8, distances, LANES)
           : bits == 16 ? v_gather(from, 16, distances, LANES)
                        : v_gather(from, 32, distances, LANES);
}

/* Element at[i], modulo 2 * LANES, of two vectors that start at `first`. The row has `limit`
 * elements, and `first` is 0 unless they all lie within it. */
INLINE vi32 v_pick_from_pair(const void *from, int bits, i64 first, i64 limit, vi32 at) {
    if (__builtin_expect(limit >= 2 * LANES, 1))
        return (vi32)v_permute_pair((vf32)v_load_bits(from, bits, first, LANES),
                                    (vf32)v_load_bits(from, bits, first + LANES, LANES), at);
    return (vi32)v_permute_pair((vf32)v_load_bits(from, bits, 0, at_most(limit, LANES)),
                                (vf32)v_load_bits(from, bits, LANES, at_least(limit - LANES, 0)),
                                at);
}

/* For distances from 0 to `limit`, all of which may be read. Those of a resized or padded row lie
 * close together, and are then picked out of one, two or four vectors. */
INLINE vi32 v_gather_near(const void *from, int bits, wi64 distances, i64 count, i64 limit) {
    const bool narrow = LANES > 4 && limit <= INT32_MAX;
    vi32 at = v_low_words(distances);
    if (count < LANES)
        at = v_select_int(v_first(count), at, v_splat_int(at[0]));
    i64 first = at_least(at_most(at[0], limit - 2 * LANES), 0);
    i64 nearest = at_most(at[0], limit - LANES);
    vu32 near = (vu32)at - (u32)first;
    /* With fewer lanes, neither four vectors nor a gather instruction beat moving lanes one by one.
     */
    if (narrow & !v_any(near >= (LANES == 16 ? 4 : 2) * LANES)) {
        if (__builtin_expect((limit >= LANES) & !v_any((vu32)at - (u32)nearest >= LANES), 1))
            return (vi32)v_permute((vf32)v_load_bits(from, bits, nearest, LANES),
                                   at - (i32)nearest);
        if (LANES < 16 || !v_any(near >= 2 * LANES))
            return v_pick_from_pair(from, bits, first, limit, (vi32)near);
        i64 second = at_most(first + 2 * LANES, limit - 2 * LANES);
        return v_select_int(near < 2 * LANES,
                            v_pick_from_pair(from, bits, first, 2 * LANES, (vi32)near),
                            v_pick_from_pair(from, bits, second, 2 * LANES, at - (i32)second));
    }
#ifdef VECTOR_AVX512
    if (narrow && bits == 32)
        return __builtin_ia32_gathersiv16si((vi32){0}, from, at, ALL_LANES, 4);
#endif
    return v_gather_far(from, bits, distances.low, distances.high, count);
}

INLINE wi64 v_gather_wide(const void *from, wi64 distances, i64 count) {
    i64 lanes[LANES];
    v_store_i64(lanes, distances, LANES);
    for (i64 i = 0; i < count; i++)
        lanes[i] = ((const i64 *)from)[lanes[i]];
    return v_load_i64(lanes, LANES);
}

static __attribute__((noinline, cold, unused)) void
note_bad_index(hi64 low, hi64 high, i64 limit, int32_t source, ingot_work *work) {
    i64 lanes[LANES];
    v_store_i64(lanes, (wi64){low, high}, LANES);
    for (int i = 0; i < LANES && wrap_index(lanes[i], limit, &lanes[i], work, source);)
        i++;
}

INLINE bool v_all_below(wi64 x, i64 limit, i64 count) {
    hu64 low = (hu64)x.low, high = (hu64)x.high;
    low |= (u64)limit - 1 - low, high |= (u64)limit - 1 - high; /* negative where out of range */
    if (count < LANES) {
        wi64 used = v_join_words(v_first(count), v_first(count));
        low &= (hu64)used.low, high &= (hu64)used.high;
    }
    return !v_any((vi32)((hi64)(low | high) & INT64_MIN));
}

/* As wrap_index, for the first `count` lanes. */
INLINE bool v_wrap_index(wi64 x, i64 limit, wi64 *out, ingot_work *work, int32_t source,
                         i64 count) {
    *out = x;
    if (__builtin_expect(v_all_below(x, limit, count), 1))
        return true;
    *out = (wi64){x.low + ((x.low < 0) & limit), x.high + ((x.high < 0) & limit)};
    if (v_all_below(*out, limit, count))
        return true;
    note_bad_index(x.low, x.high, limit, source, work);
    return false;
}

/* Conversions between the widths, which the compilers do well on one vector of all the lanes. */

typedef union {
    f64 __attribute__((vector_size(8 * LANES))) floats;
    i64 __attribute__((vector_size(8 * LANES))) integers;
    wf64 float_halves;
    wi64 integer_halves;
} WideLanes;

INLINE wf64 v_f64_from_f32(vf32 x) {
    WideLanes wide;
    wide.floats = __builtin_convertvector(x, __typeof__(wide.floats));
    return wide.float_halves;
}

INLINE wf64 v_f64_from_i32(vi32 x) {
    WideLanes wide;
    wide.floats = __builtin_convertvector(x, __typeof__(wide.floats));
    return wide.float_halves;
}

INLINE vf32 v_f32_from_f64(wf64 x) {
    return __builtin_convertvector((WideLanes){.float_halves = x}.floats, vf32);
}

INLINE vf32 v_f32_from_i64(wi64 x) {
    return __builtin_convertvector((WideLanes){.integer_halves = x}.integers, vf32);
}

INLINE hf64 h_with_sticky_bit(hf64 x) {
    hu64 bits = (hu64)x;
    return (hf64)((bits | ((bits & F32_EXCESS_BITS) + F32_EXCESS_BITS)) & ~F32_EXCESS_BITS);
}

INLINE pu16 v_f16_from_f64(wf64 x) {
    return v_f16_from_f32(
        v_f32_from_f64((wf64){h_with_sticky_bit(x.low), h_with_sticky_bit(x.high)}));
}

INLINE hf64 h_splat(f64 x) {
    return x - (hf64){0};
}

/* `mask` is a comparison of halves. */
#define h_select(mask, a, b) ((hf64)(((hi64)(mask) & (hi64)(a)) | (~(hi64)(mask) & (hi64)(b))))

/* NaN gives 0. */
INLINE hf64 h_saturate(hf64 x, f64 lowest, f64 highest) {
    hf64 below = h_select(x > highest, h_splat(highest), h_select(x == x, x, h_splat(0)));
    return h_select(x < lowest, h_splat(lowest), below);
}

/* A cast to an integer type that fits in an int32. */
INLINE vi32 v_truncate_wide(wf64 x, f64 lowest, f64 highest) {
    wf64 held = {h_saturate(x.low, lowest, highest), h_saturate(x.high, lowest, highest)};
    return __builtin_convertvector((WideLanes){.float_halves = held}.floats, vi32);
}

INLINE hi64 h_i64_from_f64(hf64 x) {
    hi64 whole = __builtin_convertvector(h_saturate(x, -0x1p63, 0x1.fffffffffffffp62), hi64);
    return whole | ((hi64)(x >= 0x1p63) & INT64_MAX);
}

/* Division of int32, as in scalar.h. A quotient of doubles is near enough to truncate. */

INLINE vi32 v_div_i32(vi32 a, vi32 b) {
    vi32 trivial = (b == 0) | (b == -1);
    wf64 x = v_f64_from_i32(a), y = v_f64_from_i32(v_select_int(trivial, v_splat_int(1), b));
    WideLanes quotient = {.float_halves = {x.low / y.low, x.high / y.high}};
    return v_select_int(trivial, (vi32) - (vu32)a & b,
                        __builtin_convertvector(quotient.floats, vi32));
}

INLINE vi32 v_rem_i32(vi32 a, vi32 b) {
    return (vi32)((vu32)a - (vu32)v_div_i32(a, b) * (vu32)b) & (b != 0);
}

INLINE vi32 v_mod_i32(vi32 a, vi32 b) {
    vi32 rest = v_rem_i32(a, b);
    return rest + (b & (rest != 0) & ((rest ^ b) < 0));
}
