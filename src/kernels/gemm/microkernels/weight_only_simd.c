/* The products of weight_only.h in float32. For a row or two the weights are widened in registers,
 * and for more rows into a slab that stays in L1. */
#include "kernels/gemm/microkernels/weight_only.h"

#include "kernels/gemm/microkernels/fip.h"

enum { FEW_ROWS = 2, SLAB_DEPTH = 96, FIRST_ROWS = TILE_ROWS(PANEL_VECTORS) };

void PER_ISA(measure_weight_only)(GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    plan->mr = TILE_ROWS(PANEL_VECTORS);
    plan->nr = plan->width_unit = plan->cpu.registers / 8 * plan->cpu.lanes;
    plan->column_bytes =
        ceil_div(p->k, p->b_block) * block_header_bytes(p) + p->k * code_bits(p->b_type) / 8;
    plan->takes_blocks = true;
    if (p->shortcuts & GEMM_BY_FIP)
        plan->prefix_bytes = fip_header_offset(p->k, p->n);
}

static char *pack_parameters(const GemmPlan *plan, const void *values, int64_t type, int64_t block,
                             Span columns, char *out) {
    const int64_t size = parameter_bytes(type);
    if (size)
        memcpy(out, (const char *)values + (block * plan->problem->n + columns.begin) * size,
               (size_t)(span_length(columns) * size));
    return out + plan->nr * size;
}

static void pack_codes(const GemmPlan *plan, const MatrixB *b, int64_t k, Span columns,
                       char *step) {
    const GemmProblem *p = plan->problem;
    const int bits = code_bits(p->b_type), field = (int)(k % (32 / bits));
    const int64_t first = k * b->depth_stride + columns.begin * b->column_stride;
    const bool offset = p->shortcuts & GEMM_A_IN_BYTES;
    const int bit = offset && bits == 4 ? field % 4 * 8 + field / 4 * 4 : field * bits;
    for (int64_t n = 0; n < span_length(columns); n++) {
        int64_t place = first + n * b->column_stride, byte = 4 * n + bit / 8;
        if (p->b_type == INGOT_FLOAT16)
            byte = 2 * (n + (n & -plan->cpu.lanes) + field * plan->cpu.lanes);
        if (bits == 16) {
            memcpy(step + byte, (const uint16_t *)b->data + place, 2);
        } else {
            unsigned code =
                ((const uint8_t *)b->data)[place] + (unsigned)(offset ? code_offset(bits) : 0);
            ((uint8_t *)step)[byte] |= (uint8_t)((code & ((1U << bits) - 1)) << bit % 8);
        }
    }
}

void PER_ISA(pack_weight_only)(const GemmPlan *plan, const MatrixB *b, Span depths, Span columns,
                               void *panel, void *prefix) {
    const GemmProblem *p = plan->problem;
    const int fields = 32 / code_bits(p->b_type);
    CONTRACT(p->groups == 1 && p->k % WEIGHT_ONLY_DEPTH_UNIT == 0 &&
             p->b_block % WEIGHT_ONLY_DEPTH_UNIT == 0);
    for (int64_t n = columns.begin; p->shortcuts & GEMM_BY_FIP && n < columns.end; n += FIP_NR)
        PER_ISA(balance_panel)(plan, b, (Span){n, n + FIP_NR}, prefix,
                               (float *)((char *)prefix + fip_header_offset(p->k, n)), NULL);
    char *out = panel;
    for (int64_t k = 0; k < depths.end; k++) {
        if (k % p->b_block == 0) {
            out = pack_parameters(plan, b->scales, p->b_scale_type, k / p->b_block, columns, out);
            out =
                pack_parameters(plan, b->zero_points, p->b_zero_type, k / p->b_block, columns, out);
        }
        pack_codes(plan, b, k, columns, out);
        out += (k + 1) % fields == 0 ? 4 * plan->nr : 0;
    }
}

/* Scales are applied to each block's sums. Zero points cannot be: that would cancel digits, and
 * turn an infinite input into NaN. */
INLINE void multiply_row(const Strip *strip, int64_t row, int type, bool has_zeros) {
    const GemmProblem p = *strip->plan->problem;
    const int fields = 32 / code_bits(type);
    const float *a = segment_of(strip->a, row, 0);
    const char *w = strip->panel;
    vf32 totals[PANEL_VECTORS] = {0};
    for (int64_t start = 0; start < p.k; start += p.b_block) {
        const char *block = w;
        prefetch_weights(w, 4 * PANEL_WIDTH);
        w += block_header_bytes(&p) * PANEL_WIDTH;
        vf32 sums[2][PANEL_VECTORS] = {0}, zeros[PANEL_VECTORS];
        FOR_EACH_VECTOR (v, PANEL_VECTORS)
            zeros[v] = has_zeros ? load_zeros(&p, block, v) : (vf32){0};
        const int64_t end = smaller(start + p.b_block, p.k);
        for (int64_t k = start; k < end; k += fields, w += STEP_BYTES) {
            prefetch_weights(w, STEP_BYTES);
            UNROLL for (int i = 0; i < fields * PANEL_VECTORS; i++) {
                int field = i / PANEL_VECTORS, v = i % PANEL_VECTORS;
                vf32 codes = widen_field(w, v, field, type);
                sums[field % 2][v] =
                    v_fma(v_splat(a[k + field]), has_zeros ? codes - zeros[v] : codes,
                          sums[field % 2][v]);
            }
        }
        FOR_EACH_VECTOR (v, PANEL_VECTORS)
            totals[v] = v_fma(sums[0][v] + sums[1][v], load_scales(&p, block, v), totals[v]);
    }
    FOR_EACH_VECTOR (v, PANEL_VECTORS)
        v_store((float *)strip->sums + row * PANEL_WIDTH + v * LANES, totals[v]);
}

INLINE void store_weights(void *slab, int64_t k, int vector, vf32 weights) {
    v_store((float *)slab + k * PANEL_WIDTH + vector * LANES, weights);
}

/* As widen_slab for halves, and also multiplies the strip's first tile. Widening then costs no
 * time, since it needs other units than multiplying does. */
INLINE void widen_under_tile(const Strip *strip, PanelCursor *at, int type) {
    float *slab = strip->scratch;
    const char *next = at->next;
    const float *a[FIRST_ROWS];
    FOR_EACH_ROW (r, FIRST_ROWS)
        a[r] = segment_of(strip->a, r, 0);
    Tile tile;
    if (strip->accumulates)
        tile_load(&tile, FIRST_ROWS, PANEL_VECTORS, strip->sums, PANEL_WIDTH);
    else
        tile_clear(&tile, FIRST_ROWS, PANEL_VECTORS);
    for (int64_t k = 0, depth = strip->a.depth; k < depth; k += 2, next += STEP_BYTES)
        UNROLL for (int field = 0; field < 2; field++, slab += PANEL_WIDTH) {
            vf32 w[PANEL_VECTORS];
            FOR_EACH_VECTOR (v, PANEL_VECTORS)
                v_store(slab + v * LANES, w[v] = widen_field(next, v, field, type));
            FOR_EACH_SUM (r, v, FIRST_ROWS, PANEL_VECTORS)
                tile.at[r][v] = v_fma(v_splat(a[r][k + field]), w[v], tile.at[r][v]);
        }
    tile_store(&tile, FIRST_ROWS, PANEL_VECTORS, strip->sums, PANEL_WIDTH);
    deliver_rows(strip, 0, FIRST_ROWS);
    at->next = next;
}

INLINE void multiply_slabs(const Strip *strip, int type) {
    const GemmProblem *p = strip->plan->problem;
    const int64_t first_rows = code_bits(type) == 16 && strip->rows > FIRST_ROWS ? FIRST_ROWS : 0;
    const int64_t tiles = ceil_div(strip->rows - first_rows, strip->plan->mr);
    const uintptr_t step = (uintptr_t)ceil_div(PANEL_WIDTH * code_bits(type) / 8, tiles);
    PanelCursor at = {strip->panel};
    Strip part = *strip;
    part.panel = strip->scratch;
    for (int64_t k = 0; k < p->k; k += SLAB_DEPTH, part.a.offset += SLAB_DEPTH * sizeof(float)) {
        part.a.depth = smaller(SLAB_DEPTH, p->k - k);
        part.accumulates = k > 0;
        part.sink = k + SLAB_DEPTH >= p->k ? strip->sink : NULL;
        if (first_rows)
            widen_under_tile(&part, &at, type);
        else
            widen_slab(p, &at, part.a.depth, 0, PANEL_VECTORS, type, store_weights, strip->scratch);
        Strip rest = part;
        rest.rows -= first_rows;
        rest.row += first_rows;
        rest.a.starts += first_rows;
        rest.sums = (float *)part.sums + first_rows * PANEL_WIDTH;
        rest.prefetch = (Prefetch){(uintptr_t)at.next, step};
        PER_ISA(multiply_f32)(&rest);
    }
}

INLINE void multiply_as(const Strip *strip, int type) {
    if (strip->plan->m > FEW_ROWS) {
        multiply_slabs(strip, type);
        return;
    }
    for (int64_t row = 0; row < strip->rows; row++)
        if (code_bits(type) < 16 && strip->plan->problem->b_zero_type != INGOT_UNDEFINED)
            multiply_row(strip, row, type, true);
        else
            multiply_row(strip, row, type, false);
    deliver_rows(strip, 0, strip->rows);
}

static void multiply(Strip *strip) {
    CONTRACT(strip->a.segments == 1 && strip->sums_stride == PANEL_WIDTH);
    switch (strip->plan->problem->b_type) {
    case INGOT_INT4: multiply_as(strip, INGOT_INT4); break;
    case INGOT_INT8: multiply_as(strip, INGOT_INT8); break;
    case INGOT_FLOAT16: multiply_as(strip, INGOT_FLOAT16); break;
    default: multiply_as(strip, INGOT_BFLOAT16);
    }
}

static void measure(GemmPlan *plan) {
    PER_ISA(measure_weight_only)(plan);
    plan->own_scratch_bytes = SLAB_DEPTH * plan->nr * (int64_t)sizeof(float);
    if (plan->segments > 1)
        plan_prepared_rows(plan, plan->problem->k * (int64_t)sizeof(float));
}

static void prepare(Strip *block, void *out) {
    PER_ISA(gather_rows)
    (block->source, sizeof(float), 0, block->rows, out, block->plan->prepared_row_bytes);
}

const Microkernel PER_ISA(weight_only) = {
    .a_types = TYPE(FLOAT),
    .b_types = TYPE(INT4) | TYPE(INT8) | TYPE(FLOAT16) | TYPE(BFLOAT16),
    .kr = 1,
    .measure = measure,
    .pack_b = PER_ISA(pack_weight_only),
    .prepare_a = prepare,
    .multiply = multiply,
};
