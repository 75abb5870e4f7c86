/* The products of int16.h without a dot product instruction. They also serve for bytes whose B is
 * known only while running. */
#include "kernels/gemm/microkernels/int16.h"

#include "kernels/gemm/microkernels/int8.h"

enum { TILE_KR = 2, TILE_POST_OPS = FLOAT_POST_OPS };

#define tile_begin begin_int16
#define tile_end end_int16

INLINE vf32 tile_step(vf32 sum, const char *a, vf32 b) {
    return (vf32)v_add_word_products((vu32)sum, (vi16)v_splat_quad(a), (vi16)b);
}

#include "kernels/gemm/microkernels/tiles.h"

static void multiply(Strip *strip) {
    PER_ISA(multiply_int16)(strip, multiply_by_tiles);
}

const Microkernel PER_ISA(int16) = {
    .label = "int16",
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .shortcut = GEMM_IN_16_BITS,
    .kr = 2,
    .measure = PER_ISA(measure_int16),
    .pack_b = PER_ISA(pack_int16),
    .prepare_a = PER_ISA(prepare_int16),
    .multiply = multiply,
};

static void pack_bytes(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns,
                       void *panel, void *prefix) {
    (void)prefix;
    const bool is_signed = plan->problem->b_type == INGOT_INT8;
    const int64_t width = panel_width(plan, span_length(columns));
    for (int64_t n = 0; n < width; n += LANES) {
        const Span part = {columns.begin + n, columns.end};
        const vi32 zero = load_zero_points(b, part, is_signed);
        for (int64_t k = 0; k < depths.end; k += 2) {
            const char *row = (const char *)b->data + k * b->depth_stride;
            vu32 pairs =
                (vu32)(load_columns(row, b->column_stride, part, is_signed) - zero) & 0xFFFF;
            if (k + 1 < depths.end)
                pairs |=
                    (vu32)(load_columns(row + b->depth_stride, b->column_stride, part, is_signed) -
                           zero)
                    << 16;
            v_store((float *)panel + (1 + k / 2) * width + n, (vf32)pairs);
        }
    }
}

static void widen_bytes(Strip *block, void *out) {
    const RowsOfA a = block->source;
    const bool is_signed = block->plan->problem->a_type == INGOT_INT8;
    for (int64_t row = 0; row < block->rows; row++)
        for (int64_t s = 0; s < a.segments; s++) {
            const char *from = a.starts[s * a.pitch + row] + a.offset;
            char *to = (char *)out + row * block->plan->prepared_row_bytes + 2 * s * a.depth;
            for (int64_t k = 0; k < a.depth; k += 2 * LANES)
                *(vu8_unaligned *)(to + 2 * k) = (vu8)v_low_halves(
                    load_columns(from, 1, (Span){k, a.depth}, is_signed) - block->a_zero_point,
                    load_columns(from, 1, (Span){smaller(k + LANES, a.depth), a.depth}, is_signed) -
                        block->a_zero_point);
        }
}

const Microkernel PER_ISA(int8_widened) = {
    .label = "int8",
    .a_types = BYTE_TYPES,
    .b_types = BYTE_TYPES,
    .kr = 2,
    .measure = PER_ISA(measure_int16),
    .pack_b = pack_bytes,
    .prepare_a = widen_bytes,
    .multiply = multiply_by_tiles,
};
