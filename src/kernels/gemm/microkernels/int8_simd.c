/* Packs and prepares bytes as int8.h says, and multiplies them with vpdpbusd or sdot. */
#include "kernels/gemm/microkernels/int8.h"

#include "kernels/epilogue/apply_post_ops.h"

void PER_ISA(pack_int8_panel)(const GemmProblem *p, const MatrixB *b, Span columns, int64_t width,
                              int kr, int64_t padded_depth, void *panel) {
    const bool is_signed = p->b_type == INGOT_INT8;
    const int32_t centre = is_signed ? 0 : 128;
    const int64_t words = kr / 4;
    CONTRACT(width % LANES == 0 && span_length(columns) <= width && padded_depth % kr == 0);
    for (int64_t n = 0; n < width; n += LANES) {
        const Span part = {columns.begin + n, columns.end};
        const vi32 live = v_first(smaller(span_length(part), LANES));
        vu32 sums = {0};
        for (int64_t quad = 0; quad < padded_depth / 4; quad++) {
            vu32 bytes = {0};
            UNROLL for (int i = 0; i < 4; i++) {
                if (4 * quad + i >= p->k)
                    continue;
                const char *row = (const char *)b->data + (4 * quad + i) * b->depth_stride;
                vu32 w =
                    (vu32)((load_columns(row, b->column_stride, part, is_signed) - centre) & live);
                sums += w;
                bytes |= (w & 255) << 8 * i;
            }
            float *to = (float *)panel + 2 * width;
            if (words == 1)
                v_store(to + quad * width + n, (vf32)bytes);
            else
                v_store_strided(to + (quad / words * width + n) * words + quad % words, words,
                                (vf32)bytes, LANES);
        }
        vu32 offsets = (vu32)((centre - load_zero_points(b, part, is_signed)) & live);
        v_store((float *)panel + n, (vf32)(sums + offsets * (uint32_t)p->k));
        v_store((float *)panel + width + n, (vf32)offsets);
    }
}

void PER_ISA(pack_int8)(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns,
                        void *panel, void *prefix) {
    (void)prefix;
    const int kr = plan->microkernel->kr;
    CONTRACT(span_length(depths) == plan->problem->k);
    PER_ISA(pack_int8_panel)
    (plan->problem, b, columns, panel_width(plan, span_length(columns)), kr,
     round_up(plan->problem->k, kr), panel);
}

void PER_ISA(measure_int8)(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    const int64_t depth = round_up(p->k, plan->microkernel->kr);
    measure_tiles(plan);
    plan->column_bytes = INT8_HEADER_BYTES + depth;
    if (shift_of_a(p) || has_offsets(p) || plan->segment_depth % plan->microkernel->kr != 0)
        plan_prepared_rows(plan, round_up(depth + (int64_t)sizeof(int32_t), VECTOR_BYTES));
}

static uint32_t sum_row(const char *row, int64_t depth) {
    const vu8 flip = v_splat_byte(DOT_IS_SIGNED ? 128 : 0);
    vu32 sums = {0};
    for (int64_t k = 0; k < depth; k += VECTOR_BYTES) {
        vu8 ones = v_first_bytes(smaller(depth - k, VECTOR_BYTES)) & 1;
        sums += v_join_pairs(v_pair_products(*(const vu8_unaligned *)(row + k) ^ flip, ones));
    }
    return v_sum_integers(sums) - flip[0] * (uint32_t)depth;
}

void PER_ISA(prepare_int8)(Strip *block, void *out) {
    const GemmProblem *p = block->plan->problem;
    const int64_t pitch = block->plan->prepared_row_bytes, bytes = block->rows * pitch;
    char *rows = out;
    PER_ISA(gather_rows)(block->source, 1, 0, block->rows, rows, pitch);
    if (shift_of_a(p))
        for (int64_t at = 0; at < bytes; at += VECTOR_BYTES)
            *(vu8_unaligned *)(rows + at) ^= 128;
    if (has_offsets(p))
        for (int64_t at = 0, end = round_up(p->k, block->plan->microkernel->kr); at < bytes;
             at += pitch)
            memcpy(rows + at + end, &(uint32_t){sum_row(rows + at, p->k)}, sizeof(uint32_t));
}

#ifdef DOT_FEATURE
enum { TILE_KR = 4, TILE_POST_OPS = INTEGER_POST_OPS };

INLINE const float *tile_begin(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    (void)row;
    FOR_EACH_SUM (r, v, rows, vectors)
        tile->at[r][v] = (vf32)zero_point_term(strip, v);
    return (const float *)strip->panel + 2 * vectors * LANES;
}

INLINE vf32 tile_step(vf32 sum, const char *a, vf32 b) {
    return (vf32)v_dot_bytes((vu32)sum, v_splat_quad(a), (vu8)b);
}

INLINE void tile_end(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    if (has_offsets(strip->plan->problem))
        FOR_EACH_SUM (r, v, rows, vectors)
            tile->at[r][v] = (vf32)((vu32)tile->at[r][v] + offset_term(strip, row + r, v, TILE_KR));
}

#include "kernels/gemm/microkernels/tiles.h"
#else
#define multiply_by_tiles NULL
#endif

const Microkernel PER_ISA(int8_dot) = {
    .label = "int8",
    .a_types = BYTE_TYPES,
    .b_types = BYTE_TYPES,
    .features = ANY_DOT_FEATURE,
    .kr = 4,
    .measure = PER_ISA(measure_int8),
    .pack_b = PER_ISA(pack_int8),
    .prepare_a = PER_ISA(prepare_int8),
    .multiply = multiply_by_tiles,
};
