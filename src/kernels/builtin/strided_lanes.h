/* Moves up to a vector of elements of 1, 2 or 4 bytes, at any stride and alignment. In a vector
 * each has a 32-bit lane, zero-extended. Nothing but the elements themselves is touched. */
#pragma once

#include "kernels/simd/vector.h"

#include <string.h>

typedef uint8_t LaneBytes __attribute__((vector_size(LANES)));
typedef uint16_t LaneHalves __attribute__((vector_size(2 * LANES)));

INLINE uint32_t load_element(const char *from, int width) {
    uint32_t word;
    uint16_t half;
    if (width == 4) {
        memcpy(&word, from, 4);
        return word;
    }
    if (width == 2) {
        memcpy(&half, from, 2);
        return half;
    }
    return (uint8_t)*from;
}

static __attribute__((noinline, unused)) vf32 gather_lanes(const char *from, int64_t step,
                                                           int64_t count, int width) {
    uint32_t lanes[LANES] = {0};
    for (int64_t i = 0; i < count; i++, from += step)
        lanes[i] = load_element(from, width);
    return v_load((const float *)lanes);
}

static __attribute__((noinline, unused)) void scatter_lanes(char *to, int64_t step, int64_t count,
                                                            int width, vf32 x) {
    for (int64_t i = 0; i < count; i++, to += step) {
        uint32_t bits = ((vu32)x)[i];
        if (width == 4)
            memcpy(to, &bits, 4);
        else if (width == 2)
            memcpy(to, &bits, 2);
        else
            memcpy(to, &bits, 1);
    }
}

/* Lanes from `count` on are unspecified. */
INLINE vf32 load_lanes(const char *from, int64_t step, int64_t count, int width) {
    if (step == 0)
        return (vf32)v_splat_int((int32_t)load_element(from, width));
    if (__builtin_expect(step == width && count == LANES, 1)) {
        if (width == 4)
            return v_load((const float *)from);
        LaneBytes bytes;
        LaneHalves halves;
        if (width == 1) {
            memcpy(&bytes, from, sizeof bytes);
            halves = __builtin_convertvector(bytes, LaneHalves);
        } else {
            memcpy(&halves, from, sizeof halves);
        }
        return (vf32) __builtin_convertvector(halves, vu32);
    }
#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
    if (step == 4 && width == 4)
        return v_load_part((const float *)from, count);
#endif
    return gather_lanes(from, step, count, width);
}

INLINE void store_lanes(char *to, int64_t step, int64_t count, int width, vf32 x) {
    if (__builtin_expect(step == width && count == LANES, 1)) {
        LaneHalves halves = __builtin_convertvector((vu32)x, LaneHalves);
        LaneBytes bytes = __builtin_convertvector(halves, LaneBytes);
        if (width == 4)
            v_store((float *)to, x);
        else if (width == 2)
            memcpy(to, &halves, sizeof halves);
        else
            memcpy(to, &bytes, sizeof bytes);
        return;
    }
#ifdef VECTOR_AVX512
    if (step == 4 && width == 4) {
        v_store_part((float *)to, x, count);
        return;
    }
#endif
    scatter_lanes(to, step, count, width, x);
}
