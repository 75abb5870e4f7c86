/* Float32 operands rounded to bfloat16, and multiplied by Arm's bfdot. A panel is
 * [depth / 2][column][2], and a prepared row is padded with a zero to an even depth. */
#include "kernels/epilogue/apply_post_ops.h"
#include "kernels/gemm/microkernel.h"
#include "kernels/simd/neon_opcode.h"

/* To the nearest, in the upper half of each lane. What is finite stays finite. */
INLINE vu32 round_to_bfloat16(vf32 x) {
    vu32 bits = (vu32)x, rounded = bits + 0x7FFF + (bits >> 16 & 1);
    vi32 at_the_end = (vi32)v_abs(x) >= 0x7F7F0000;
    vu32 cut = bits | ((vu32)(x != x) & 0x400000);
    return (vu32)v_select(at_the_end, (vf32)cut, (vf32)rounded) & 0xFFFF0000;
}

static void measure(GemmPlan *plan) {
    measure_tiles(plan);
    plan->column_bytes = 2 * round_up(plan->problem->k, 2);
    plan_prepared_rows(plan, round_up(plan->column_bytes, VECTOR_BYTES));
}

static void pack(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *panel,
                 void *prefix) {
    (void)prefix;
    const int64_t width = panel_width(plan, span_length(columns));
    for (int64_t k = 0; k < depths.end; k++)
        for (int64_t n = 0; n < span_length(columns); n += LANES) {
            const float *from = (const float *)b->data + k * b->depth_stride +
                                (columns.begin + n) * b->column_stride;
            vu32 halves = round_to_bfloat16(
                v_load_strided(from, b->column_stride, smaller(span_length(columns) - n, LANES)));
            float *to = (float *)panel + k / 2 * width + n;
            v_store(to, (vf32)((vu32)v_load(to) | halves >> (k % 2 ? 0 : 16)));
        }
}

static void prepare(Strip *block, void *out) {
    const RowsOfA a = block->source;
    for (int64_t row = 0; row < block->rows; row++) {
        char *to = (char *)out + row * block->plan->prepared_row_bytes;
        for (int64_t s = 0; s < a.segments; s++, to += 2 * a.depth) {
            const float *from = segment_of(a, row, s);
            for (int64_t k = 0; k < a.depth; k += 2 * LANES) {
                int64_t low = smaller(a.depth - k, LANES), high = smaller(a.depth - k - low, LANES);
                *(vu8_unaligned *)(to + 2 * k) = (vu8)v_low_halves(
                    (vi32)(round_to_bfloat16(v_load_part(from + k, low)) >> 16),
                    (vi32)(round_to_bfloat16(v_load_part(from + k + low, high)) >> 16));
            }
        }
        if (a.segments * a.depth % 2)
            memset(to, 0, 2);
    }
}

#ifdef VECTOR_NEON
enum { TILE_KR = 2, TILE_POST_OPS = FLOAT_POST_OPS };

INLINE const float *tile_begin(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    (void)row;
    tile_clear(tile, rows, vectors);
    return strip->panel;
}

INLINE vf32 tile_step(vf32 sum, const char *a, vf32 b) {
    NEON_OPCODE(0x6E40FC00, sum, v_splat_quad(a), b); /* bfdot */
    return sum;
}

INLINE void tile_end(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    (void)tile, (void)rows, (void)vectors, (void)strip, (void)row;
}

#include "kernels/gemm/microkernels/tiles.h"
#else
#define multiply_by_tiles NULL
#endif

const Microkernel PER_ISA(bfloat16_bfdot) = {
    .label = "bfloat16",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .features = CPU_NEON_BF16,
    .shortcut = GEMM_IN_16_BITS,
    .kr = 2,
    .measure = measure,
    .pack_b = pack,
    .prepare_a = prepare,
    .multiply = multiply_by_tiles,
};
