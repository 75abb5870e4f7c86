/* Float32 register tiles. A panel is [depth][width], padded with zeros to whole vectors. */
#include "kernels/epilogue/apply_post_ops.h"
#include "kernels/gemm/microkernel.h"

enum { TILE_KR = 1, TILE_POST_OPS = FLOAT_POST_OPS };

INLINE const float *tile_begin(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    if (strip->accumulates)
        tile_load(tile, rows, vectors, (float *)strip->sums + row * strip->sums_stride,
                  strip->sums_stride);
    else
        tile_clear(tile, rows, vectors);
    return (const float *)strip->panel + strip->k * strip->b_stride;
}

INLINE vf32 tile_step(vf32 sum, const char *a, vf32 b) {
    typedef float Unaligned __attribute__((aligned(1), may_alias));
    return v_fma(v_splat(*(const Unaligned *)a), b, sum);
}

INLINE void tile_end(Tile *tile, int rows, int vectors, const Strip *strip, int64_t row) {
    (void)tile, (void)rows, (void)vectors, (void)strip, (void)row;
}

#include "kernels/gemm/microkernels/tiles.h"

void PER_ISA(multiply_f32)(Strip *strip) {
    multiply_by_tiles(strip);
}

void PER_ISA(measure_f32)(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    measure_tiles(plan);
    plan->column_bytes = saturating_mul(p->k, sizeof(float));
    plan->kc = plan->cpu.kc;
    plan->splits_depth = true;
    /* Packing does not pay for one tile of rows, nor where B is a panel already. */
    if (p->b_column_stride == 1 && (plan->m <= plan->mr || p->b_depth_stride == plan->nr))
        plan->b_stride = p->b_depth_stride;
}

static void pack_transposed(const float *b, int64_t stride, int64_t depth, int64_t columns,
                            int64_t width, float *panel) {
    for (int64_t n = 0; n < width; n += LANES)
        for (int64_t k = 0; k < depth; k += LANES) {
            int64_t count = smaller(depth - k, LANES);
            vf32 square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) {
                const float *from = b + smaller(n + i, columns - 1) * stride + k;
                prefetch_to_l1((uintptr_t)from + 2 * (uintptr_t)CACHE_LINE);
                square[i] = count == LANES ? v_load(from) : v_load_part(from, count);
            }
            v_transpose(square);
            UNROLL for (int i = 0; i < LANES; i++) {
                if (i < count)
                    v_store(panel + (k + i) * width + n, square[i]);
            }
        }
}

void PER_ISA(pack_f32)(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns, void *out,
                       void *prefix) {
    enum { ROWS_AHEAD = 16 };
    (void)prefix;
    const int64_t count = span_length(columns), width = panel_width(plan, count);
    const float *from =
        (const float *)b->data + depths.begin * b->depth_stride + columns.begin * b->column_stride;
    float *panel = out;
    CONTRACT(width % LANES == 0);
    if (b->column_stride != 1 && b->depth_stride == 1) {
        pack_transposed(from, b->column_stride, span_length(depths), count, width, panel);
        return;
    }
    for (int64_t k = depths.begin; k < depths.end; k++, panel += width, from += b->depth_stride) {
        for (int64_t n = 0; n < width; n += LANES) {
            const float *first = from + n * b->column_stride;
            prefetch_to_l2((uintptr_t)first +
                           (uintptr_t)b->depth_stride * ROWS_AHEAD * sizeof(float));
            v_store(panel + n, b->column_stride != 1 ? v_load_strided(first, b->column_stride,
                                                                      smaller(count - n, LANES))
                               : n + LANES <= count  ? v_load(first)
                                                     : v_load_part(first, count - n));
        }
    }
}

const Microkernel PER_ISA(f32) = {
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(FLOAT),
    .kr = 1,
    .measure = PER_ISA(measure_f32),
    .pack_b = PER_ISA(pack_f32),
    .multiply = PER_ISA(multiply_f32),
};
