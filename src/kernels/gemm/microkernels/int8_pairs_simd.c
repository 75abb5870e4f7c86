/* Exact products of bytes on CPUs without a dot product instruction.
 *
 * Those multiply unsigned by signed bytes, add neighbouring products in 16 bits, and saturate.
 * Activations whose zero point is near their lowest value are the unsigned side. `Centred` ones are
 * measured from their zero point, and the weights are then unsigned, with 128 added. Either way a
 * pair cannot saturate while its activations' magnitudes add up to a limit or less.
 *
 * Widening costs as much as multiplying, so a chain of four quads (a quad is four neighbours along
 * the depth) is added in 16 bits first. By the Cauchy-Schwarz inequality, that sum fits if the
 * energy (the sum of squares) of its activations times that of its weights is at most 32767
 * squared. A group's prefix says, for each pair along the depth, what energy that leaves. Unsigned
 * weights add 128 times the activations, which a correction takes off modulo 2^16.
 *
 * Few activations break either limit. Those outliers are taken out, listed and multiplied
 * afterwards. A tile of rows that has too many is not chained.
 *
 * A panel is a series of int8.h's, which are wide while enough columns remain, and then one vector
 * wide. Every `centred` argument must be a constant. */
#include "kernels/gemm/microkernels/int8.h"

enum {
    MR = 6,
    NR = 64,
    STRIP_ROWS = 4 * MR,
    CHAIN_QUADS = 4,
    CHAIN_BYTES = 4 * CHAIN_QUADS,
    ENERGY_SHIFT = 4, /* squares are divided by 2 to this power, so that their sums fit 15 bits */
    MAX_OUTLIERS_PER_QUAD = 4,
    PLACES_PER_QUAD = 8,
    CORRECTIONS = MR * VECTOR_BYTES, /* their offset in a chunk */
};

/* A part of a quad of A that is multiplied on its own. */
typedef struct {
    uint32_t place; /* the quad's number times PLACES_PER_QUAD, plus its row in the tile */
    int32_t bytes;
} Outlier;

/* The microkernel's scratch memory has one of these for each tile of rows. The tile itself is a
 * series of chunks, with a vector of each row and then, if centred, one of each row's corrections.
 */
typedef struct {
    uint32_t sums[MR];   /* of each row */
    uint32_t starts[MR]; /* what makes up for the 128 in unsigned weights */
    const Outlier *outliers, *outliers_end;
    bool chained;
} RowTile;

INLINE int64_t chunk_bytes(bool centred) {
    return centred ? 2 * CORRECTIONS : CORRECTIONS;
}

INLINE int64_t padded_row(int64_t depth) {
    return round_up(depth, CACHE_LINE);
}

INLINE int64_t tile_bytes(int64_t depth, bool centred) {
    return padded_row(depth) / VECTOR_BYTES * chunk_bytes(centred);
}

/* The unsigned side of a multiply must be in registers, and a chain of weights then takes a quarter
 * of them. Signed weights are read from memory, which leaves room for more sums. */
INLINE int wide_vectors(int64_t registers, bool centred) {
    return (int)registers / (centred ? 16 : 8);
}

static void measure(GemmPlan *plan) {
    const int64_t row = padded_row(plan->problem->k);
    plan->mr = MR;
    plan->nr = NR;
    plan->column_bytes = INT8_HEADER_BYTES + round_up(plan->problem->k, CHAIN_BYTES);
    plan->prefix_bytes = row;
    plan_prepared_rows(plan, row);
    /* A row, its corrections, and the most outliers that it can have, which are seldom touched. */
    plan->prepared_row_bytes = row * (2 + MAX_OUTLIERS_PER_QUAD * (int64_t)sizeof(Outlier) / 4);
    plan->own_scratch_bytes =
        MR * row + ceil_div(larger(plan->mc, 8 * MR), MR) * (int64_t)sizeof(RowTile);
}

/* Packing. */

/* Lowers a chain's two limits to what these weights leave. The prefix holds INT16_MAX less each,
 * since it starts as zeros. Unsigned activations cannot draw on both signs of weight at once. */
static void lower_limits(const int8_t *chain, int64_t width, bool centred, int16_t *prefix) {
    int64_t most[2] = {1, 1};
    for (int64_t pair = 0; pair < 2 * width; pair++) {
        int32_t all = 0, positive = 0;
        for (int64_t i = 0; i < 2 * CHAIN_QUADS; i++) {
            int32_t x = (int32_t)chain[i / 2 * 4 * width + 2 * pair + i % 2];
            all += x * x;
            positive += x > 0 ? x * x : 0;
        }
        most[pair % 2] = larger(most[pair % 2], centred ? all : larger(positive, all - positive));
    }
    for (int pair = 0; pair < 2 * CHAIN_QUADS; pair++) {
        /* Each of a sum's squares is rounded down. */
        int64_t limit =
            ((int64_t)INT16_MAX * INT16_MAX / most[pair % 2] >> ENERGY_SHIFT) - 2 * CHAIN_QUADS;
        prefix[pair] = (int16_t)larger(prefix[pair], INT16_MAX - limit);
    }
}

static void pack(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *out,
                 void *prefix) {
    const bool centred = plan->problem->a_is_centred;
    const int64_t wide = wide_vectors(plan->cpu.registers, centred) * plan->cpu.lanes;
    const int64_t depth = round_up(depths.end, CHAIN_BYTES);
    char *panel = out;
    for (int64_t left = panel_width(plan, span_length(columns)), width; left > 0; left -= width) {
        width = left >= wide ? wide : plan->cpu.lanes;
        Span part = {columns.begin, smaller(columns.begin + width, columns.end)};
        PER_ISA(pack_int8_panel)(plan->problem, b, part, width, 4, depth, panel);
        panel += INT8_HEADER_BYTES * width;
        for (int64_t k = 0; k < depth; k += CHAIN_BYTES)
            lower_limits((const int8_t *)panel + k * width, width, centred,
                         (int16_t *)prefix + k / 2);
        for (int64_t at = 0; centred && at < depth * width; at++)
            ((uint8_t *)panel)[at] ^= 128;
        panel += depth * width;
        columns.begin += width;
    }
}

/* Preparing rows. */

INLINE bool v_any_negative(vi16 x) {
#if defined(VECTOR_AVX512)
    return __builtin_ia32_cvtw2mask512(x);
#elif defined(VECTOR_AVX2)
    typedef char Chars __attribute__((vector_size(VECTOR_BYTES)));
    return (uint32_t)__builtin_ia32_pmovmskb256((Chars)x) & 0xAAAAAAAA;
#else
    return v_any((vi32)(x >> 15) != 0);
#endif
}

/* A bit for each lane that is negative. */
INLINE uint32_t v_sign_bits(vi32 x) {
#if defined(VECTOR_AVX512)
    return __builtin_ia32_cvtd2mask512(x);
#elif defined(VECTOR_AVX2)
    return (uint32_t)__builtin_ia32_movmskps256((vf32)x);
#else
    uint32_t bits = 0;
    UNROLL for (int i = 0; i < LANES; i++) bits |= (uint32_t)x[i] >> 31 << i;
    return bits;
#endif
}

/* A quarter of each byte, rounded up. */
INLINE vu8 v_quarters_up(vu8 x) {
#ifdef BYTE_INSTRUCTIONS
    vu8 quarters;
    __asm__("vpavgb %2, %1, %0\n\tvpavgb %2, %0, %0" : "=&v"(quarters) : "v"(x), "v"((vu8){0}));
    return quarters;
#else
    return (x >> 2) - (vu8)((x & 3) != 0);
#endif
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

/* The bytes of a vector, less their centre. */
typedef struct {
    vi16 even, odd;
} Widened;

INLINE vu8 as_bytes(Widened x) {
    return (vu8)(((vu16)x.even & 255) | (vu16)x.odd << 8);
}

INLINE vi16 sum_over_chains(vi16 x) {
    x += (vi16)v_swap_lanes((vf32)x, 1);
    return x + (vi16)v_swap_lanes((vf32)x, 2);
}

INLINE vi16 pair_energies(Widened x) {
    vu16 even = (vu16)x.even, odd = (vu16)x.odd;
    return (vi16)((even * even >> ENERGY_SHIFT) + (odd * odd >> ENERGY_SHIFT));
}

/* These two are negative where a limit is broken. */

INLINE vi16 pair_room(Widened x, bool centred) {
    return centred ? INT8_MAX - v_magnitudes(x.even) - v_magnitudes(x.odd) : 256 - x.even - x.odd;
}

INLINE vi16 energy_room(Widened x, vi16 limits) {
    return limits - sum_over_chains(pair_energies(x));
}

/* The sign bit of each quad says whether either of its pairs is negative. */
INLINE vi32 either_pair(vi16 x) {
    return (vi32)((vu32)x | (vu32)x << 16);
}

/* Rough costs in cycles on a Zen 3, by which a tile is chained or not. The first two are for each
 * two vectors of columns. */
enum { CHAIN_SAVING = 3, OUTLIER_COST = 5, LISTING_COST = 80 };

/* The state of the tile being prepared. */
typedef struct {
    int64_t depth;
    vu8 flip, centre;
    vu8 tail; /* all ones where a row's last vector is within the depth */
    const char *prefix;
    int64_t vector_pairs; /* of columns */
    bool wants_sums, chained;
    int64_t saved; /* the cycles that chaining is ahead by */
    Outlier *next;
    uint32_t listed; /* the sum of the row's outliers */
} Preparation;

INLINE vi16 limits_at(const Preparation *p, int64_t k) {
    const vu8 stored = *(const vu8_unaligned *)(p->prefix + k);
    return (vi16)stored ^ INT16_MAX;
}

/* `place` is that of the first quad. */
INLINE void list_outliers(Preparation *p, Widened x, uint32_t lanes, uint32_t place) {
    vi32 quads = (vi32)as_bytes(x);
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctz(lanes);
        *p->next++ = (Outlier){place + (uint32_t)lane * PLACES_PER_QUAD, quads[lane]};
    }
    if (p->wants_sums)
        p->listed += v_sum_integers(v_join_pairs((vu16)(x.even + x.odd)));
}

INLINE Widened remove_large_pairs(Preparation *p, Widened x, uint32_t place, bool centred) {
    vi32 large = either_pair(pair_room(x, centred));
    uint32_t lanes = v_sign_bits(large);
    if (!lanes)
        return x;
    int16_t kept = centred ? 63 : 128, most_listed = centred ? 64 : 128;
    Widened rest = {(x.even - v_within(x.even, kept)) & (vi16)(large >> 31),
                    (x.odd - v_within(x.odd, kept)) & (vi16)(large >> 31)};
    x = (Widened){x.even - rest.even, x.odd - rest.odd};
    for (; lanes; lanes = v_sign_bits((vi32)(rest.even | rest.odd) != 0)) {
        Widened part = {v_within(rest.even, most_listed), v_within(rest.odd, most_listed)};
        list_outliers(p, part, lanes, place);
        rest = (Widened){rest.even - part.even, rest.odd - part.odd};
    }
    return x;
}

/* Takes the strongest quad out of each chain that is over its limit, until none is. */
INLINE Widened remove_strong_quads(Preparation *p, Widened x, vi16 limits, uint32_t place) {
    while (p->chained) {
        vi32 over = either_pair(energy_room(x, limits));
        if (!v_sign_bits(over))
            break;
        vf32 energies = __builtin_convertvector((vi32)v_join_pairs((vu16)pair_energies(x)), vf32);
        vf32 most = v_greater_of(energies, v_swap_lanes(energies, 1));
        vi32 taken = (energies == v_greater_of(most, v_swap_lanes(most, 2))) & over >> 31;
        uint32_t lanes = v_sign_bits(taken);
        p->saved -= LISTING_COST + OUTLIER_COST * p->vector_pairs * __builtin_popcount(lanes);
        p->chained = p->saved >= 0;
        if (p->chained) {
            list_outliers(p, (Widened){x.even & (vi16)taken, x.odd & (vi16)taken}, lanes, place);
            x = (Widened){x.even & ~(vi16)taken, x.odd & ~(vi16)taken};
        }
    }
    return x;
}

INLINE bool breaks_limits(Widened x, bool chained, vi16 limits, bool centred) {
    /* For signed weights the limit on energy covers each pair as well. */
    vi16 room = chained ? energy_room(x, limits) : pair_room(x, centred);
    return v_any_negative(centred ? room | pair_room(x, true) : room);
}

/* Copies whole vectors of unsigned activations from `k` on, while a quick overestimate of their
 * energy is within the limits. Returns where it stopped. */
INLINE int64_t copy_while_weak(const Preparation *given, const char *from, int64_t k, char *row) {
    const Preparation p = *given; /* a copy, which no store can change */
    for (; k <= p.depth - VECTOR_BYTES; k += VECTOR_BYTES) {
        vu8 x = *(const vu8_unaligned *)(from + k) ^ p.flip;
        vi16 energies = (vi16)(v_pair_products(x, v_quarters_up(x)) >> (ENERGY_SHIFT - 2));
        if (v_any_negative(limits_at(&p, k) - sum_over_chains(energies)))
            break;
        *(vu8_unaligned *)(row + k * MR) = x;
    }
    return k;
}

/* `from` has whole vectors. Returns the sum of what it leaves in the row, if that is wanted. */
INLINE uint32_t prepare_row(Preparation *p, const char *from, uint32_t row, char *first,
                            bool centred) {
    const vi16 centre = (vi16)((vu16)p->centre & 255);
    vu32 sums = {0};
    for (int64_t k = 0; k < p->depth; k += VECTOR_BYTES) {
        if (!centred && !p->wants_sums && p->chained &&
            (k = copy_while_weak(p, from, k, first)) == p->depth)
            break;
        char *out = first + k * (chunk_bytes(centred) / VECTOR_BYTES);
        vu8 bytes = *(const vu8_unaligned *)(from + k) ^ p->flip;
        if (k + VECTOR_BYTES > p->depth)
            bytes = (bytes & p->tail) | (p->centre & ~p->tail);
        Widened x = {(vi16)((vu16)bytes & 255), (vi16)((vu16)bytes >> 8)};
        if (centred) {
            x = (Widened){x.even - centre, x.odd - centre};
            bytes -= p->centre;
        }
        if (__builtin_expect(breaks_limits(x, p->chained, limits_at(p, k), centred), 0)) {
            uint32_t place = (uint32_t)(k / 4) * PLACES_PER_QUAD + row;
            x = remove_strong_quads(p, remove_large_pairs(p, x, place, centred), limits_at(p, k),
                                    place);
            bytes = as_bytes(x);
        }
        *(vu8_unaligned *)out = bytes;
        if (centred)
            *(vu8_unaligned *)(out + CORRECTIONS) =
                (vu8)((vu16)sum_over_chains(x.even + x.odd) << 7);
        if (centred || p->wants_sums)
            sums += v_join_pairs((vu16)(x.even + x.odd));
    }
    return p->wants_sums ? v_sum_integers(sums) : 0;
}

INLINE RowTile *row_tiles(const Strip *strip) {
    return (RowTile *)((char *)strip->scratch + MR * padded_row(strip->plan->problem->k));
}

INLINE int32_t unsigned_zero_point(const Strip *strip) {
    return strip->a_zero_point + (strip->plan->problem->a_type == INGOT_INT8 ? 128 : 0);
}

INLINE void prepare_rows(const Strip *block, char *out, bool centred) {
    const GemmProblem *problem = block->plan->problem;
    const RowsOfA a = block->source;
    const int64_t depth = problem->k, pitch = padded_row(depth);
    Preparation p = {.depth = depth,
                     .flip = v_splat_byte(problem->a_type == INGOT_INT8 ? 128 : 0),
                     .centre = v_splat_byte(centred ? unsigned_zero_point(block) : 0),
                     .tail = v_first_bytes(depth % VECTOR_BYTES),
                     .prefix = block->prefix,
                     .vector_pairs = ceil_div(problem->n, 2 * LANES),
                     .wants_sums = centred || has_offsets(problem),
                     .next =
                         (Outlier *)(out + ceil_div(block->rows, MR) * tile_bytes(depth, centred))};
    const bool gathers = a.segments > 1 || depth % VECTOR_BYTES != 0;
    const int64_t saving = CHAIN_SAVING * p.vector_pairs * ceil_div(depth, CHAIN_BYTES);
    RowTile *tile = row_tiles(block);
    for (int64_t first = 0; first < block->rows;
         first += MR, tile++, out += tile_bytes(depth, centred)) {
        const int64_t rows = smaller(MR, block->rows - first);
        if (gathers)
            PER_ISA(gather_rows)(a, 1, first, rows, block->scratch, pitch);
        uint32_t kept[MR];
        tile->outliers = p.next;
        p.chained = true;
        p.saved = saving * rows / 2; /* an advance, since giving up wastes what was listed */
        for (int64_t r = 0; r < rows; r++) {
            const char *from =
                gathers ? (char *)block->scratch + r * pitch : a.starts[first + r] + a.offset;
            p.listed = 0;
            p.saved += saving;
            kept[r] = prepare_row(&p, from, (uint32_t)r, out + r * VECTOR_BYTES, centred);
            tile->sums[r] = kept[r] + p.listed;
        }
        tile->outliers_end = p.next;
        tile->chained = p.chained;
        for (int64_t r = 0; centred && r < rows; r++)
            tile->starts[r] = 128 * ((p.chained ? kept[r] : 0) - tile->sums[r]);
    }
}

/* Multiplying. */

typedef uint32_t vu32_stored __attribute__((vector_size(VECTOR_BYTES), may_alias));

typedef struct {
    vu32 at[MR][TILE_MAX_VECTORS];
} Sums;

INLINE vu32 add_quad(vu32 sums, vu8 a, vu8 w, bool centred) {
    return centred ? v_add_pair_products(sums, w, a) : v_add_pair_products(sums, a, w);
}

INLINE void add_chain(Sums *sums, const char *a, const vu8_unaligned *w, int rows, int vectors,
                      bool centred) {
    vu8 held[CHAIN_QUADS][TILE_MAX_VECTORS];
    UNROLL for (int q = 0; q < CHAIN_QUADS; q++) {
        FOR_EACH_VECTOR (v, vectors)
            held[q][v] = w[q * vectors + v];
    }
    FOR_EACH_ROW (r, rows) {
        vu16 pairs[TILE_MAX_VECTORS];
        UNROLL for (int q = 0; q < CHAIN_QUADS; q++) {
            vu8 quad = v_splat_quad(a + r * VECTOR_BYTES + 4 * q);
            FOR_EACH_VECTOR (v, vectors) {
                vu16 products = centred ? v_pair_products(held[q][v], quad)
                                        : v_pair_products_at(quad, w + q * vectors + v);
                pairs[v] = q ? pairs[v] + products : products;
                IN_ORDER(pairs[v]);
            }
        }
        FOR_EACH_VECTOR (v, vectors) {
            if (centred)
                pairs[v] -= (vu16)v_splat_quad(a + r * VECTOR_BYTES + CORRECTIONS);
            sums->at[r][v] += v_join_pairs(pairs[v]);
            IN_ORDER(sums->at[r][v]);
        }
    }
}

INLINE void add_quads(Sums *sums, const char *a, const vu8_unaligned *w, int rows, int vectors,
                      bool centred) {
    NO_UNROLL for (int q = 0; q < CHAIN_QUADS; q++, a += 4, w += vectors) {
        vu8 held[TILE_MAX_VECTORS];
        FOR_EACH_VECTOR (v, vectors)
            held[v] = w[v];
        FOR_EACH_ROW (r, rows) {
            vu8 quad = v_splat_quad(a + r * VECTOR_BYTES);
            FOR_EACH_VECTOR (v, vectors) {
                sums->at[r][v] = add_quad(sums->at[r][v], quad, held[v], centred);
                IN_ORDER(sums->at[r][v]);
            }
        }
    }
}

/* Some rows of a tile, and one of the panels within a panel. */
typedef struct {
    const char *a;
    const uint32_t *starts;
    const vu32_stored *panel;
    vu32_stored *out;
} TileRows;

INLINE void multiply_rows(Strip *strip, TileRows at, int rows, int vectors, bool chained,
                          bool centred) {
    enum { PER_CHUNK = VECTOR_BYTES / CHAIN_BYTES };
    Sums sums;
    FOR_EACH_SUM (r, v, rows, vectors)
        sums.at[r][v] = centred ? at.starts[r] + (vu32){0}
                                : (vu32)at.panel[v] * (uint32_t)-unsigned_zero_point(strip);
    const vu8_unaligned *w = (const void *)(at.panel + 2 * vectors);
    const size_t chains = (size_t)(strip->a.depth + CHAIN_BYTES - 1) / CHAIN_BYTES;
    const size_t step =
        (size_t)smaller((int64_t)strip->prefetch.step * CHAIN_QUADS * LANES / NR + 1, CACHE_LINE);
    uintptr_t ahead = strip->prefetch.next;
    size_t i = 0;
    do {
        const char *a =
            at.a + i / PER_CHUNK * (size_t)chunk_bytes(centred) + i % PER_CHUNK * CHAIN_BYTES;
        OPAQUE(a);
        FOR_EACH_VECTOR (v, vectors)
            prefetch_to_l2(ahead + (size_t)v * step);
        ahead += (size_t)vectors * step;
        if (chained)
            add_chain(&sums, a, w, rows, vectors, centred);
        else
            add_quads(&sums, a, w, rows, vectors, centred);
        w += CHAIN_QUADS * vectors;
    } while (++i < chains);
    strip->prefetch.next = ahead;
    FOR_EACH_SUM (r, v, rows, vectors)
        at.out[r * (NR / LANES) + v] = sums.at[r][v];
}

INLINE void multiply_any_rows(Strip *strip, TileRows at, int64_t rows, int vectors, bool chained,
                              bool centred) {
    enum { FEWER_ROWS = 4 }; /* what is left of 16 or 64 */
    if (rows == MR) {
        multiply_rows(strip, at, MR, vectors, chained, centred);
        return;
    }
    if (rows >= FEWER_ROWS)
        multiply_rows(strip, at, FEWER_ROWS, vectors, chained, centred);
    NO_UNROLL for (int64_t r = rows >= FEWER_ROWS ? FEWER_ROWS : 0; r < rows; r++) {
        TileRows row = {at.a + r * VECTOR_BYTES, at.starts + r, at.panel,
                        at.out + r * (NR / LANES)};
        multiply_rows(strip, row, 1, vectors, chained, centred);
    }
}

/* `rows` count within the block, and start a tile. `first` is the first vector of columns. */
INLINE void multiply_columns(Strip *strip, Span rows, int64_t first, int vectors, bool centred) {
    const int64_t size = tile_bytes(strip->a.depth, centred);
    TileRows at = {.panel =
                       (const vu32_stored *)strip->panel + first * strip->plan->column_bytes / 4,
                   .out = (vu32_stored *)strip->sums + first};
    for (int64_t i = rows.begin / MR; i * MR < rows.end; i++, at.out += MR * (NR / LANES)) {
        const RowTile *tile = row_tiles(strip) + i;
        const int64_t count = smaller(rows.end - i * MR, MR);
        at.a = (const char *)strip->prepared + i * size;
        at.starts = tile->starts;
        if (tile->chained)
            multiply_any_rows(strip, at, count, vectors, true, centred);
        else
            multiply_any_rows(strip, at, count, vectors, false, centred);
        for (const Outlier *o = tile->outliers, *end = tile->outliers_end; o < end; o++) {
            vu32_stored *sums = at.out + (size_t)o->place % PLACES_PER_QUAD * (NR / LANES);
            const vu32_stored *w =
                at.panel + (2 + (size_t)o->place / PLACES_PER_QUAD) * (size_t)vectors;
            vu8 quad = v_splat_quad(&o->bytes);
            FOR_EACH_VECTOR (v, vectors)
                sums[v] = add_quad(sums[v], quad, (vu8)w[v], centred);
        }
        for (int64_t r = 0; has_offsets(strip->plan->problem) && r < count; r++)
            for (int v = 0; v < vectors; v++)
                at.out[r * (NR / LANES) + v] += at.panel[vectors + v] * tile->sums[r];
    }
}

INLINE void multiply_strip(Strip *strip, bool centred) {
    const int wide = wide_vectors(VECTOR_REGISTERS, centred);
    const int64_t vectors = strip->b_stride / LANES;
    CONTRACT(strip->first_row % MR == 0 && strip->sink);
    for (int64_t row = 0; row < strip->rows; row += STRIP_ROWS) {
        const int64_t count = smaller(STRIP_ROWS, strip->rows - row);
        const Span rows = {strip->first_row + row, strip->first_row + row + count};
        int64_t v = 0;
        NO_UNROLL for (; v + wide <= vectors; v += wide) {
            multiply_columns(strip, rows, v, wide, centred);
        }
        NO_UNROLL for (; wide > 1 && v < vectors; v++) {
            multiply_columns(strip, rows, v, 1, centred);
        }
        sink_deliver(strip->sink, (Block){strip->sums, NR, strip->row + row, count, strip->column,
                                          strip->columns});
    }
}

#define DEFINE_PAIRS(name, centred)                                                                \
    static bool name##_suits(const GemmProblem *p, const Cpu *cpu) {                               \
        (void)cpu;                                                                                 \
        return p->b_is_constant && !p->a_is_centred == !(centred);                                 \
    }                                                                                              \
    static void name##_prepare(Strip *block, void *out) {                                          \
        prepare_rows(block, out, centred);                                                         \
    }                                                                                              \
    static void name##_multiply(Strip *strip) {                                                    \
        multiply_strip(strip, centred);                                                            \
    }                                                                                              \
    const Microkernel PER_ISA(name) = {.label = "int8",                                            \
                                       .a_types = BYTE_TYPES,                                      \
                                       .b_types = BYTE_TYPES,                                      \
                                       .kr = 4,                                                    \
                                       .suits = name##_suits,                                      \
                                       .measure = measure,                                         \
                                       .pack_b = pack,                                             \
                                       .prepare_a = name##_prepare,                                \
                                       .multiply = name##_multiply}

DEFINE_PAIRS(int8_pairs, false);
DEFINE_PAIRS(int8_pairs_centred, true);
