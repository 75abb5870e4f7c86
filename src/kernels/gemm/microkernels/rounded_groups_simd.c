/* Multiplies the 4-bit and 8-bit weights of weight_only.h as integers, where A may be rounded to
 * bytes. Each group of 32 activations has its own scale, so a large one costs only its neighbours
 * precision. */
#include "kernels/gemm/microkernels/int8.h"
#include "kernels/gemm/microkernels/weight_only.h"
#include "kernels/simd/vector_math.h"

enum {
    GROUP = A_IN_BYTES_GROUP,
    GROUP_QUADS = GROUP / 4,
    LOW_NIBBLES = 0x0F0F0F0F,
    HELD_VECTORS = VECTOR_REGISTERS / 16, /* whose codes fill half of the registers */
    BLOCK_ROWS = 72,                      /* whose sums stay in L1 */
};

/* The prepared rows are these, as [group][row]. */
typedef struct {
    int8_t multiples[GROUP];
    float scale, sum;
} RoundedGroup;

static void measure(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    CONTRACT(p->k % GROUP == 0 && p->b_block % GROUP == 0);
    PER_ISA(measure_weight_only)(plan);
    plan->mc = BLOCK_ROWS;
    plan->prepared_row_bytes = p->k / GROUP * (int64_t)sizeof(RoundedGroup);
    plan->own_scratch_bytes = plan->segments > 1 ? p->k * (int64_t)sizeof(float) : 0;
}

/* A NaN or an infinity reaches the products through the scale. */
INLINE void round_group(const float *a, RoundedGroup *out) {
    vf32 largest = v_abs(v_load(a)), sum = {0};
    UNROLL for (int i = LANES; i < GROUP; i += LANES) {
        largest = v_max(largest, v_abs(v_load(a + i)));
    }
    float scale = v_fold(largest, v_max) * (1.0F / INT8_MAX);
    vf32 factor = v_splat(1 / scale);
    UNROLL for (int i = 0; i < GROUP; i += LANES) {
        vi32 multiples = v_truncate(v_round(v_load(a + i) * factor), -INT8_MAX, INT8_MAX);
        v_store_low_bytes(out->multiples + i, multiples, LANES);
        sum += __builtin_convertvector(multiples, vf32);
    }
    out->scale = scale;
    out->sum = scale * v_fold(sum, v_add);
}

static void prepare(Strip *block, void *out) {
    const RowsOfA a = block->source;
    const int64_t depth = a.segments * a.depth, rows = block->rows;
    for (int64_t row = 0; row < rows; row++) {
        if (a.segments > 1)
            PER_ISA(gather_rows)(a, sizeof(float), row, 1, block->scratch,
                                 depth * (int64_t)sizeof(float));
        const float *from = a.segments > 1 ? block->scratch : segment_of(a, row, 0);
        for (int64_t group = 0; group < depth / GROUP; group++)
            round_group(from + group * GROUP, (RoundedGroup *)out + group * rows + row);
    }
}

/* Sixteen products of four bits by eight fit in 16 bits. */
INLINE vu32 multiply_nibbles(const vu8 codes[GROUP_QUADS], const vu8 quads[GROUP_QUADS], int shift,
                             uint32_t mask) {
    vu16 pairs = {0};
    UNROLL for (int q = 0; q < GROUP_QUADS; q++) {
        pairs += v_pair_products((vu8)((vu32)codes[q] >> shift & mask), quads[q]);
        IN_ORDER(pairs);
    }
    return v_join_pairs(pairs);
}

INLINE vf32 multiply_quads(const vu8 codes[GROUP_QUADS], const vu8 quads[GROUP_QUADS], int bits,
                           bool dot) {
    vu32 sums = {0};
#ifdef DOT_FEATURE
    UNROLL for (int q = 0; dot && q < GROUP_QUADS; q++) {
        sums = v_dot_bytes(sums, codes[q], quads[q]);
    }
#endif
    if (!dot)
        sums = bits == 4 ? multiply_nibbles(codes, quads, 0, UINT32_MAX)
                         : multiply_nibbles(codes, quads, 0, LOW_NIBBLES) +
                               (multiply_nibbles(codes, quads, 4, LOW_NIBBLES) << 4);
    return __builtin_convertvector((vi32)sums, vf32);
}

/* Adds one group's share to HELD_VECTORS vectors of each row's sums, from `first` on. */
INLINE void multiply_group(const Strip *strip, const GemmProblem *p, const RoundedGroup *a,
                           const char *block, const char *steps, int first, int bits, bool dot) {
    const bool is_signed = bits == 8 && dot && DOT_IS_SIGNED;
    vu8 codes[HELD_VECTORS][GROUP_QUADS];
    vf32 scales[HELD_VECTORS], offsets[HELD_VECTORS];
    UNROLL for (int v = 0; v < HELD_VECTORS; v++) {
        UNROLL for (int q = 0; q < GROUP_QUADS; q++) {
            vu32 words = load_words(steps + q * bits / 8 * STEP_BYTES, first + v);
            codes[v][q] = bits == 4 ? (vu8)(words >> q % 2 * 4 & LOW_NIBBLES)
                                    : (vu8)words ^ v_splat_byte(is_signed ? code_offset(bits) : 0);
        }
        scales[v] = load_scales(p, block, first + v);
        offsets[v] = (float)(is_signed ? 0 : -code_offset(bits)) - load_zeros(p, block, first + v);
    }
    float *sums = (float *)strip->sums + first * LANES;
    NO_UNROLL for (const RoundedGroup *end = a + strip->rows; a < end; a++, sums += PANEL_WIDTH) {
        vu8 quads[GROUP_QUADS];
        UNROLL for (int q = 0; q < GROUP_QUADS; q++) quads[q] = v_splat_quad(a->multiples + 4 * q);
        UNROLL for (int v = 0; v < HELD_VECTORS; v++) {
            vf32 sum = v_fma(multiply_quads(codes[v], quads, bits, dot), v_splat(a->scale),
                             offsets[v] * a->sum);
            v_store(sums + v * LANES, v_fma(sum, scales[v], v_load(sums + v * LANES)));
        }
    }
}

/* `bits` and `dot` are constants. */
INLINE void multiply(const Strip *given, int bits, bool dot) {
    const int64_t group_bytes = GROUP * bits / 32 * STEP_BYTES;
    const Strip strip = *given; /* copies, which no store can change */
    const GemmProblem p = *strip.plan->problem;
    const RoundedGroup *a = strip.prepared;
    const char *w = strip.panel;
    CONTRACT(strip.first_row == 0 && strip.sums_stride == PANEL_WIDTH);
    for (int64_t i = 0; i < strip.rows * PANEL_WIDTH; i += LANES)
        v_store((float *)strip.sums + i, (vf32){0});
    for (int64_t start = 0; start < p.k; start += p.b_block) {
        const char *block = w;
        prefetch_weights(w, 4 * PANEL_WIDTH);
        w += block_header_bytes(&p) * PANEL_WIDTH;
        for (int64_t k = start; k < smaller(start + p.b_block, p.k); k += GROUP) {
            NO_UNROLL for (int v = 0; v < PANEL_VECTORS; v += HELD_VECTORS) {
                const int64_t share = group_bytes / PANEL_VECTORS;
                prefetch_weights(w + v * share, HELD_VECTORS * share);
                multiply_group(&strip, &p, a, block, w, v, bits, dot);
            }
            a += strip.rows, w += group_bytes;
        }
    }
    deliver_rows(given, 0, strip.rows);
}

static void multiply_by_pairs(Strip *strip) {
    if (strip->plan->problem->b_type == INGOT_INT4)
        multiply(strip, 4, false);
    else
        multiply(strip, 8, false);
}

#ifdef DOT_FEATURE
static void multiply_by_dots(Strip *strip) {
    if (strip->plan->problem->b_type == INGOT_INT4)
        multiply(strip, 4, true);
    else
        multiply(strip, 8, true);
}
#else
#define multiply_by_dots NULL
#endif

const Microkernel PER_ISA(groups_dot) = {
    .label = "int8 activations",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(INT4) | TYPE(INT8),
    .features = ANY_DOT_FEATURE,
    .shortcut = GEMM_A_IN_BYTES,
    .kr = 4,
    .measure = measure,
    .pack_b = PER_ISA(pack_weight_only),
    .prepare_a = prepare,
    .multiply = multiply_by_dots,
};

const Microkernel PER_ISA(groups_pairs) = {
    .label = "int8 activations",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(INT4) | TYPE(INT8),
    .shortcut = GEMM_A_IN_BYTES,
    .kr = 4,
    .measure = measure,
    .pack_b = PER_ISA(pack_weight_only),
    .prepare_a = prepare,
    .multiply = multiply_by_pairs,
};
