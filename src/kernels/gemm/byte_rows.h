/* Prepares rows of 8-bit activations so that 16-bit sums of their products are exact.
 *
 * Without a dot product instruction, a CPU multiplies unsigned by signed bytes, adds neighbouring
 * products in 16 bits, and saturates. Activations whose zero point is near their lowest value are
 * the unsigned side. Others are measured from their zero point, and the weights are unsigned.
 * Either way a pair cannot saturate while its activations' magnitudes add up to a limit or less.
 *
 * Widening costs as much as multiplying, so a chain of four quads is added in 16 bits first. By the
 * Cauchy-Schwarz inequality, that sum fits if the energy (the sum of squares) of its activations
 * times that of its weights is at most 32767 squared. The packed weights say what energy that
 * leaves. Unsigned weights add 128 times the activations, which a correction takes off modulo 2^16.
 *
 * Few activations break either limit. Those are taken out, listed as excesses and multiplied
 * afterwards. A tile of rows in which too many do is not chained. */
#pragma once

#include "kernels/gemm/byte_sizes.h"
#include "kernels/gemm/byte_vector.h"
#include "kernels/gemm/byte_windows.h"

/* A block of rows, ready to multiply. A tile is a series of chunks, which hold a vector of each row
 * and then, for unsigned weights, one of each row's corrections. */
typedef struct {
    ByteScratch *scratch;
    uint8_t *tiles, *windows;
    Excess *excesses;
    int64_t tile_size;
    int32_t centre; /* what is taken from each activation, once it is unsigned */
    uint32_t shift; /* the centre less the zero point */
} ByteRows;

enum { CORRECTIONS = BYTE_TILE_ROWS * VECTOR_BYTES };

INLINE int64_t chunk_size(bool unsigned_weights) {
    return unsigned_weights ? 2 * CORRECTIONS : CORRECTIONS;
}

INLINE bool needs_limits(bool unsigned_weights) {
#ifdef DOT_INSTRUCTION
    return unsigned_weights;
#else
    (void)unsigned_weights;
    return true;
#endif
}

/* The bytes of a vector, less their centre. */
typedef struct {
    vi16 even, odd;
} Spread;

INLINE vu8 as_bytes(Spread x) {
    return (vu8)(((vu16)x.even & 255) | (vu16)x.odd << 8);
}

INLINE vi16 v_magnitudes(vi16 x) {
#ifdef BYTE_INSTRUCTIONS
    __asm__("vpabsw %0, %0" : "+v"(x));
    return x;
#else
    return (x ^ x >> 15) - (x >> 15);
#endif
}

INLINE vi16 v_within(vi16 x, int16_t reach) {
    vi16 above = x - reach, below = x + reach;
    return x - (above & ~(above >> 15)) - (below & below >> 15);
}

INLINE vi16 sum_over_chains(vi16 x) {
    x += (vi16)v_swap_lanes((vf32)x, 1);
    return x + (vi16)v_swap_lanes((vf32)x, 2);
}

INLINE vi16 pair_energies(Spread x) {
    vu16 even = (vu16)x.even, odd = (vu16)x.odd;
    return (vi16)((even * even >> ENERGY_SHIFT) + (odd * odd >> ENERGY_SHIFT));
}

/* These two are negative where a limit is broken. */

INLINE vi16 pair_room(Spread x, bool unsigned_weights) {
    return unsigned_weights ? INT8_MAX - v_magnitudes(x.even) - v_magnitudes(x.odd)
                            : 256 - x.even - x.odd;
}

INLINE vi16 energy_room(Spread x, vi16 limits) {
    return limits - sum_over_chains(pair_energies(x));
}

/* The sign bit of each quad says whether either of its pairs is negative. */
INLINE vi32 either_pair(vi16 x) {
    return (vi32)((vu32)x | (vu32)x << 16);
}

/* Rough costs in cycles, by which a tile is chained or not. The first two are for each two vectors
 * of columns. */
enum { CHAIN_SAVING = 3, EXCESS_COST = 5, LISTING_COST = 80 };

/* The state of the tile being prepared. */
typedef struct {
    Excess *next;
    const uint8_t *limits;
    int64_t spans;
    bool wants_sums, chained;
    int64_t saved;   /* the cycles that chaining is ahead by */
    uint32_t listed; /* the sum of the row's excesses */
} Mender;

/* `place` is that of the first quad. */
INLINE void list_excesses(Mender *m, Spread x, uint32_t lanes, uint32_t place) {
    vi32 quads = (vi32)as_bytes(x);
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        *m->next++ = (Excess){place + (uint32_t)lane * PLACES_PER_QUAD, quads[lane]};
    }
    if (m->wants_sums)
        m->listed += v_sum_integers(v_join_pairs((vu16)(x.even + x.odd)));
}

INLINE Spread shed_large_pairs(Mender *m, Spread x, uint32_t place, bool unsigned_weights) {
    vi32 large = either_pair(pair_room(x, unsigned_weights));
    uint32_t lanes = v_sign_bits(large);
    if (!lanes)
        return x;
    int16_t kept = unsigned_weights ? 63 : 128, helping = unsigned_weights ? 64 : 128;
    Spread rest = {(x.even - v_within(x.even, kept)) & (vi16)(large >> 31),
                   (x.odd - v_within(x.odd, kept)) & (vi16)(large >> 31)};
    x = (Spread){x.even - rest.even, x.odd - rest.odd};
    for (; lanes; lanes = v_sign_bits((vi32)(rest.even | rest.odd) != 0)) {
        Spread part = {v_within(rest.even, helping), v_within(rest.odd, helping)};
        list_excesses(m, part, lanes, place);
        rest = (Spread){rest.even - part.even, rest.odd - part.odd};
    }
    return x;
}

/* Takes the strongest quad out of each chain that is over its limit, until none is. */
INLINE Spread shed_energy(Mender *m, Spread x, vi16 limits, uint32_t place) {
    while (m->chained) {
        vi32 over = either_pair(energy_room(x, limits));
        if (!v_sign_bits(over))
            break;
        vf32 energies = __builtin_convertvector((vi32)v_join_pairs((vu16)pair_energies(x)), vf32);
        vf32 most = v_greater_of(energies, v_swap_lanes(energies, 1));
        vi32 taken = (energies == v_greater_of(most, v_swap_lanes(most, 2))) & over >> 31;
        uint32_t lanes = v_sign_bits(taken);
        m->saved -= LISTING_COST + EXCESS_COST * m->spans * __builtin_popcount(lanes);
        m->chained = m->saved >= 0;
        if (m->chained) {
            list_excesses(m, (Spread){x.even & (vi16)taken, x.odd & (vi16)taken}, lanes, place);
            x = (Spread){x.even & ~(vi16)taken, x.odd & ~(vi16)taken};
        }
    }
    return x;
}

INLINE bool breaks_limits(Spread x, bool chained, vi16 limits, bool unsigned_weights) {
    /* For signed weights the limit on energy covers each pair as well. */
    vi16 room = chained ? energy_room(x, limits) : pair_room(x, unsigned_weights);
    if (unsigned_weights)
        room |= pair_room(x, true);
    return v_any_negative(room);
}

/* A row to prepare. */
typedef struct {
    const uint8_t *bytes;
    int64_t readable, depth;
    vu8 flip, centre;
    vu8 tail; /* all ones where the last vector is within the depth */
} ByteSource;

INLINE vu8 load_unsigned(const ByteSource *from, int64_t k) {
    if (k + VECTOR_BYTES <= from->depth)
        return *(const vu8_unaligned *)(from->bytes + k) ^ from->flip;
    vu8 x;
    if (__builtin_expect(k + VECTOR_BYTES <= from->readable, 1)) {
        x = *(const vu8_unaligned *)(from->bytes + k);
    } else {
        uint8_t last[VECTOR_BYTES] = {0};
        __builtin_memcpy(last, from->bytes + k, (size_t)(from->depth - k));
        x = *(const vu8_unaligned *)last;
    }
    return ((x ^ from->flip) & from->tail) | (from->centre & ~from->tail);
}

/* Copies whole vectors of unsigned activations from `k` on, while a quick overestimate of their
 * energy is within the limits. Returns where it stopped. */
INLINE int64_t copy_while_weak(const ByteSource *from, const uint8_t *limits, int64_t k,
                               uint8_t *row) {
    const uint8_t *bytes = from->bytes;
    const vu8 flip = from->flip;
    for (int64_t last = from->depth - VECTOR_BYTES; k <= last; k += VECTOR_BYTES) {
        vu8 x = *(const vu8_unaligned *)(bytes + k) ^ flip;
        vi16 energies = (vi16)(v_pair_products(x, v_quarters_up(x)) >> (ENERGY_SHIFT - 2));
        if (v_any_negative((vi16) * (const vu8_unaligned *)(limits + k) -
                           sum_over_chains(energies)))
            break;
        *(vu8_unaligned *)(row + k * BYTE_TILE_ROWS) = x;
    }
    return k;
}

/* Returns the sum of what it leaves in the row, if that is wanted. */
INLINE uint32_t prepare_row(const ByteSource *from, uint32_t row, uint8_t *first, Mender *m,
                            bool unsigned_weights) {
    const vi16 centre = (vi16)((vu16)from->centre & 255);
    const bool wants_sum = unsigned_weights || m->wants_sums;
    vu32 sums = {0};
    for (int64_t k = 0; k < from->depth; k += VECTOR_BYTES) {
        if (needs_limits(unsigned_weights) && !wants_sum && m->chained) {
            k = copy_while_weak(from, m->limits, k, first);
            if (k == from->depth)
                break;
        }
        uint8_t *out = first + k * (chunk_size(unsigned_weights) / VECTOR_BYTES);
        vi16 limits = (vi16) * (const vu8_unaligned *)(m->limits + k);
        vu8 bytes = load_unsigned(from, k);
        Spread x = {(vi16)((vu16)bytes & 255), (vi16)((vu16)bytes >> 8)};
        if (unsigned_weights || !needs_limits(false)) {
            x = (Spread){x.even - centre, x.odd - centre};
            bytes -= from->centre;
        }
        if (needs_limits(unsigned_weights) &&
            __builtin_expect(breaks_limits(x, m->chained, limits, unsigned_weights), 0)) {
            uint32_t place = (uint32_t)(k / 4) * PLACES_PER_QUAD + row;
            x = shed_energy(m, shed_large_pairs(m, x, place, unsigned_weights), limits, place);
            bytes = as_bytes(x);
        }
        *(vu8_unaligned *)out = bytes;
        if (unsigned_weights)
            *(vu8_unaligned *)(out + CORRECTIONS) =
                (vu8)((vu16)sum_over_chains(x.even + x.odd) << 7);
        if (wants_sum)
            sums += v_join_pairs((vu16)(x.even + x.odd));
    }
    return wants_sum ? v_sum_integers(sums) : 0;
}

INLINE void prepare_tile(ByteSource from, int64_t stride, int64_t rows, uint8_t *out, Mender *m,
                         ByteTile *tile, bool unsigned_weights) {
    uint32_t kept[BYTE_TILE_ROWS];
    int64_t saving = CHAIN_SAVING * m->spans * byte_chains(from.depth);
    tile->excesses = m->next;
    m->chained = needs_limits(unsigned_weights);
    m->saved = saving * rows / 2; /* an advance, since giving up wastes what was listed */
    for (uint32_t r = 0; r < rows; r++, from.bytes += stride, from.readable -= stride) {
        m->listed = 0;
        m->saved += saving;
        kept[r] = prepare_row(&from, r, out + (size_t)r * VECTOR_BYTES, m, unsigned_weights);
        tile->sums[r] = kept[r] + m->listed;
    }
    tile->excesses_end = m->next;
    tile->chained = m->chained;
    for (int64_t r = 0; unsigned_weights && r < rows; r++)
        tile->starts[r] = 128 * ((m->chained ? kept[r] : 0) - tile->sums[r]);
}

INLINE void prepare_byte_rows(const ByteProduct *p, int64_t group, Range rows, int64_t spans,
                              const ByteRows *block, bool unsigned_weights) {
    ByteSource from = {.depth = p->depth,
                       .flip = v_splat_byte(p->is_signed ? 128 : 0),
                       .centre = v_splat_byte(block->centre)};
    vu8 numbers = (vu8)(v_lane_numbers() * 0x04040404 + 0x03020100);
    from.tail = (vu8)(numbers < v_splat_byte((int32_t)(p->depth % VECTOR_BYTES)));
    Mender mender = {block->excesses, (const uint8_t *)(p->weights + 1), spans,
                     unsigned_weights || p->weights->has_offsets};
    int64_t stride = p->slide ? byte_row_size(p->depth) : p->a_stride;
    for (int64_t row = rows.begin, tile = 0; row < rows.end; row += BYTE_TILE_ROWS, tile++) {
        int64_t in_item = (row - rows.begin) % BYTE_ITEM_ROWS;
        if (p->slide && in_item == 0) {
            int64_t channels = p->slide->channels / p->groups;
            copy_windows((Windows){p->slide, 1, channels, stride, p->zero_point},
                         p->a + group * channels,
                         (Range){row, at_most(row + BYTE_ITEM_ROWS, rows.end)}, block->windows);
        }
        from.bytes = p->slide ? block->windows + in_item * stride : p->a + row * stride;
        /* Rows may run backwards through memory, and then only their own bytes are sure. */
        from.readable = p->slide     ? BYTE_TILE_ROWS * stride
                        : stride > 0 ? (p->rows - 1 - row) * stride + p->depth
                                     : BYTE_TILE_ROWS * stride;
        prepare_tile(from, stride, at_most(BYTE_TILE_ROWS, rows.end - row),
                     block->tiles + tile * block->tile_size, &mender, block->scratch->tiles + tile,
                     unsigned_weights);
    }
}
