/* Prepares rows of 8-bit activations so that the CPU's byte multiply is exact on them.
 *
 * That instruction adds two products of an unsigned and a signed byte in 16 bits, and saturates.
 * The weights are the unsigned side. Each activation is measured from a centre at or near its zero
 * point and clamped to +-64, and 2 * 255 * 64 fits. Few activations lie further out; what the clamp
 * takes from those is listed, and multiplied afterwards. */
#pragma once

#include "kernels/templates/byte_sizes.h"
#include "kernels/templates/linear_base.h"

enum { BYTE_REACH = 64, VECTOR_BYTES = 4 * LANES };

typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8_unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef int32_t Quad32 __attribute__((may_alias));

#if defined(VECTOR_AVX512) || defined(VECTOR_AVX2)
#define BYTE_INSTRUCTIONS 1
#endif

/* Adds to each lane the products of its four unsigned and four signed bytes. The sums of
 * neighbouring products must fit in 16 bits. */
INLINE vu32 v_dot_bytes(vu32 sums, vu8 unsigned_bytes, vu8 signed_bytes) {
#ifdef BYTE_INSTRUCTIONS
    vu32 products;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sums), "=&v"(products)
            : "v"(unsigned_bytes), "v"(signed_bytes), "v"(v_splat_int(0x10001)));
    return sums;
#else
    typedef int16_t vi16 __attribute__((vector_size(VECTOR_BYTES)));
    typedef uint16_t vu16 __attribute__((vector_size(VECTOR_BYTES)));
    vu16 u = (vu16)unsigned_bytes, s = (vu16)signed_bytes;
    vi16 pairs = (vi16)(u & 255) * ((vi16)(s << 8) >> 8) + (vi16)(u >> 8) * ((vi16)s >> 8);
    return sums + (vu32)(((vi32)((vu32)pairs << 16) >> 16) + ((vi32)pairs >> 16));
#endif
}

INLINE vu8 v_splat_byte(int32_t x) {
    return (uint8_t)x + (vu8){0};
}

INLINE vu8 v_clamp_bytes(vu8 x, vu8 low, vu8 high) {
#ifdef BYTE_INSTRUCTIONS
    __asm__("vpmaxub %1, %0, %0\n\tvpminub %2, %0, %0" : "+&v"(x) : "v"(low), "v"(high));
    return x;
#else
    vu8 below = (vu8)(x < low), above = (vu8)(x > high);
    return (below & low) | (above & high) | (~(below | above) & x);
#endif
}

/* A bit for each lane that is not zero. */
INLINE uint32_t v_nonzero_lanes(vi32 x) {
#if defined(VECTOR_AVX512)
    return __builtin_ia32_cvtd2mask512(x != 0);
#elif defined(VECTOR_AVX2)
    return (uint32_t)__builtin_ia32_movmskps256((vf32)(x != 0));
#else
    uint32_t bits = 0;
    UNROLL for (int i = 0; i < LANES; i++) bits |= (uint32_t)(x[i] != 0) << i;
    return bits;
#endif
}

INLINE uint32_t v_sum_integers(vu32 x) {
    UNROLL for (int round = 0; round < 4; round++) {
        if (1 << round < LANES)
            x += (vu32)v_swap_lanes((vf32)x, 1 << round);
    }
    return x[0];
}

/* A block of rows, ready to multiply. */
typedef struct {
    ByteScratch *scratch;
    uint8_t *rows;
    Excess *excesses;
    int64_t pitch;
    int32_t centre; /* in A's own range */
} ByteRows;

/* Output pixels on one line, whose windows are copied into rows. */
typedef struct {
    const Slide *slide;
    int64_t position[SLIDE_MAX_RANK]; /* of the first */
    int64_t count, channels, pitch;
    int32_t padding;
} ByteWindows;

INLINE void copy_line_of_taps(const ByteWindows *w, const SlideAxis *x, const uint8_t *line,
                              int64_t at, uint8_t *out) {
    bool adjacent = x->dilation == 1 && x->step == w->channels;
    if (line && adjacent && at >= 0 && at + x->taps <= x->size) {
        __builtin_memcpy(out, line + at * x->step, (size_t)(x->taps * w->channels));
        return;
    }
    for (int64_t tap = 0; tap < x->taps; tap++, at += x->dilation, out += w->channels) {
        if (line && at >= 0 && at < x->size)
            __builtin_memcpy(out, line + at * x->step, (size_t)w->channels);
        else
            __builtin_memset(out, w->padding, (size_t)w->channels);
    }
}

/* Copies the taps from `axis` on, and returns their end. `input` is NULL in the padding. */
SHARED uint8_t *copy_taps(const ByteWindows *w, int axis, const uint8_t *input, uint8_t *out) {
    const SlideAxis *x = &w->slide->axes[axis];
    int64_t at = w->position[axis] * x->stride - x->pad;
    if (axis == w->slide->rank - 1) {
        for (int64_t i = 0; i < w->count; i++)
            copy_line_of_taps(w, x, input, at + i * x->stride, out + i * w->pitch);
        return out + x->taps * w->channels;
    }
    for (int64_t tap = 0; tap < x->taps; tap++, at += x->dilation)
        out = copy_taps(w, axis + 1, input && at >= 0 && at < x->size ? input + at * x->step : NULL,
                        out);
    return out;
}

INLINE void copy_windows(const ByteProduct *p, int64_t group, Range rows, const ByteRows *block) {
    const Slide *slide = p->slide;
    ByteWindows w = {slide, .channels = slide->channels / p->groups, .pitch = block->pitch,
                     .padding = p->zero_point};
    int last = slide->rank - 1;
    for (int64_t row = rows.begin; row < rows.end; row += w.count) {
        int64_t image = row;
        for (int i = last; i >= 0; image /= slide->axes[i--].positions)
            w.position[i] = image % slide->axes[i].positions;
        w.count = at_most(rows.end - row, slide->axes[last].positions - w.position[last]);
        copy_taps(&w, 0, p->a + image * slide->image_step + group * w.channels,
                  block->rows + (row - rows.begin) * block->pitch);
    }
}

/* Each byte of `rest` is within +-127, which is two helpings of the reach. */
INLINE Excess *list_excesses(vu8 rest, uint32_t lanes, int64_t first_quad, Excess *next) {
    vu8 middle = v_splat_byte(128);
    vu8 near = v_clamp_bytes(rest ^ middle, middle - BYTE_REACH, middle + BYTE_REACH) ^ middle;
    vi32 first = (vi32)near, second = (vi32)(rest - near);
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        next[0] = (Excess){(int32_t)first_quad + lane, first[lane]};
        next[1] = (Excess){(int32_t)first_quad + lane, second[lane]};
        next += 1 + (second[lane] != 0);
    }
    return next;
}

SHARED void prepare_byte_rows(const ByteProduct *p, int64_t group, Range rows,
                              const ByteRows *block) {
    int64_t count = rows.end - rows.begin, pitch = block->pitch;
    int64_t length = parts_of(p->depth, VECTOR_BYTES) * VECTOR_BYTES;
    bool in_place = p->slide || length != p->depth;
    for (int64_t i = 0; length != p->depth && i < count; i++)
        *(vu8_unaligned *)(block->rows + i * pitch + length - VECTOR_BYTES) =
            v_splat_byte(block->centre);
    if (p->slide)
        copy_windows(p, group, rows, block);
    for (int64_t i = 0; in_place && !p->slide && i < count; i++)
        __builtin_memcpy(block->rows + i * pitch, p->a + (rows.begin + i) * p->a_stride,
                         (size_t)p->depth);

    int32_t shift = p->is_signed ? 128 : 0, centre = block->centre + shift;
    vu8 flip = v_splat_byte(shift), middle = v_splat_byte(centre);
    vu8 low = middle - BYTE_REACH, high = middle + BYTE_REACH;
    Excess *next = block->excesses;
    for (int64_t i = 0; i < count; i++) {
        uint8_t *row = block->rows + i * pitch;
        const uint8_t *from = in_place ? row : p->a + (rows.begin + i) * p->a_stride;
        block->scratch->first_excess[i] = next - block->excesses;
        vu32 total = {0};
        for (int64_t k = 0; k < length; k += VECTOR_BYTES) {
            vu8 x = *(const vu8_unaligned *)(from + k) ^ flip, near = v_clamp_bytes(x, low, high);
            *(vu8_unaligned *)(row + k) = near - middle;
            total = v_dot_bytes(total, x, v_splat_byte(1));
            uint32_t lanes = v_nonzero_lanes((vi32)(x - near));
            if (lanes)
                next = list_excesses(x - near, lanes, k / 4, next);
        }
        block->scratch->row_sums[i] =
            (int32_t)(v_sum_integers(total) - (uint32_t)(centre * length));
    }
    block->scratch->first_excess[count] = next - block->excesses;
}
