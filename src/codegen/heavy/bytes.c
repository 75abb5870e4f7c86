/* Emits the products of 8-bit integers, which call templates/byte_product.h. */
#include "ir/bytes.h"

#include "codegen/heavy.h"
#include "codegen/heavy/product_rows.h"
#include "kernels/gemm/byte_sizes.h"

#include <inttypes.h>

typedef struct {
    const Module *module;
    const Value *value; /* [depth, groups * columns] */
    int64_t depth, groups, columns;
    int64_t lanes, wide; /* the widths of panels */
    bool is_unsigned;
} Weights;

/* What is nearest to 0 and brings all of a column's weights into a signed byte. */
static const int32_t *column_offsets(const Weights *w, const int32_t *matrix, Arena *arena) {
    int64_t count = w->groups * w->columns;
    int32_t *offsets = NEW(arena, int32_t, count);
    for (int64_t k = 0; k < w->depth; k++, matrix += count) {
        for (int64_t n = 0; n < count; n++) {
            int64_t above = smaller(offsets[n], (int64_t)matrix[n] - INT8_MIN);
            offsets[n] = (int32_t)larger(above, (int64_t)matrix[n] - INT8_MAX);
        }
    }
    return offsets;
}

/* Raises each of a chain's two energies to the largest of the weights that meet in that 16-bit sum;
 * see byte_rows.h. Unsigned activations cannot draw on positive and negative weights at once. */
static void note_energies(const Weights *w, const int8_t *chain, int64_t width, int64_t most[2]) {
    for (int64_t pair = 0; pair < 2 * width; pair++) {
        int32_t all = 0, positive = 0;
        for (int64_t i = 0; i < 2 * (int64_t)CHAIN_QUADS; i++) {
            int32_t x = (int32_t)chain[i / 2 * 4 * width + 2 * pair + i % 2];
            all += x * x;
            positive += x > 0 ? x * x : 0;
        }
        int64_t energy = w->is_unsigned ? all : larger(positive, all - positive);
        most[pair % 2] = larger(most[pair % 2], energy);
    }
}

static void write_limits(const Weights *w, const int64_t *energies, int16_t *limits) {
    for (int64_t pair = 0; pair < byte_chains(w->depth) * 2 * CHAIN_QUADS; pair++) {
        int64_t energy = larger(energies[pair / CHAIN_QUADS / 2 * 2 + pair % 2], 1);
        int64_t limit = (int64_t)INT16_MAX * INT16_MAX / energy >> ENERGY_SHIFT;
        /* Each of a sum's squares is rounded down. */
        limits[pair] = (int16_t)smaller(limit - 2 * (int64_t)CHAIN_QUADS, INT16_MAX);
    }
}

static void pack_panel(const Weights *w, const int32_t *matrix, const int32_t *offsets,
                       int64_t count, int64_t width, uint32_t *panel, int64_t *energies) {
    uint32_t *sums = panel;
    int8_t *bytes = (int8_t *)(panel + 2 * width);
    for (int64_t n = 0; n < count; n++)
        panel[width + n] = (uint32_t)offsets[n];
    for (int64_t k = 0; k < w->depth; k++, matrix += w->groups * w->columns) {
        int8_t *quads = bytes + k / 4 * 4 * width + k % 4;
        for (int64_t n = 0; n < count; n++) {
            sums[n] += (uint32_t)matrix[n];
            quads[4 * n] = (int8_t)(matrix[n] - offsets[n]);
        }
    }
    int64_t chains = byte_chains(w->depth), size = CHAIN_BYTES * width;
    for (int64_t i = 0; i < chains; i++)
        note_energies(w, bytes + i * size, width, energies + 2 * i);
    for (int64_t at = 0; w->is_unsigned && at < chains * size; at++)
        ((uint8_t *)bytes)[at] ^= 128;
}

static void pack_weights(const void *state, void *bytes, Arena *temporary) {
    const Weights *w = state;
    const int32_t *matrix = ir_evaluate(w->module, w->value, temporary);
    const int32_t *offsets = column_offsets(w, matrix, temporary);
    ByteWeights *header = bytes;
    for (int64_t n = 0; n < w->groups * w->columns; n++)
        header->has_offsets |= offsets[n] != 0;
    int16_t *limits = (int16_t *)(header + 1);
    uint32_t *panel = (uint32_t *)(header + 1) + byte_row_size(w->depth) / 4;
    int64_t padded = round_up(w->columns, w->lanes);
    int64_t *energies = NEW(temporary, int64_t, 2 * byte_chains(w->depth));
    for (int64_t group = 0; group < w->groups; group++) {
        for (int64_t column = 0, width; column < w->columns; column += width) {
            width = padded - column >= w->wide ? w->wide : w->lanes;
            int64_t first = group * w->columns + column;
            pack_panel(w, matrix + first, offsets + first, smaller(width, w->columns - column),
                       width, panel, energies);
            panel += width * byte_column_size(w->depth) / 4;
        }
    }
    write_limits(w, energies, limits);
}

static const char *packed_weights(Kernel *k, Arena *arena, Weights w) {
    int64_t size = byte_row_size(w.depth) +
                   w.groups * round_up(w.columns, w.lanes) * byte_column_size(w.depth);
    const char *key = arena_printf(arena, "%s bytes in %" PRId64 " groups",
                                   w.is_unsigned ? "unsigned" : "signed", w.groups);
    return kernel_packed(k, (Packing){w.value, key, sizeof(ByteWeights) + (size_t)size,
                                      pack_weights, COPY(arena, Weights, &w, 1)});
}

/* Without a dot product instruction, the activations are the unsigned side only if they are small
 * as such, as after a ReLU. */
static bool needs_unsigned_weights(const HeavyJob *job) {
    enum { MAX_LIFT = 16 };
    if (job->target->features & (CPU_AVX_VNNI | CPU_AVX512_VNNI | CPU_NEON_DOT))
        return false;
    const Value *zero_point = generated_operand(job->node, BYTES_ZERO_POINT);
    double zero = 0, lowest = job->inputs[BYTES_INPUT].dtype == INGOT_INT8 ? INT8_MIN : 0;
    return (zero_point && !ir_uniform_number(zero_point, &zero)) || zero - lowest > MAX_LIFT;
}

static KernelWork work_of(const Weights *w, Dim rows, int64_t block_rows) {
    enum { WEIGHT_COST = 3 };
    Dim bands = dim_ceil_div(rows, dim_of(BYTE_ITEM_ROWS));
    Dim block = dim_add(dim_min(rows, dim_of(block_rows)), dim_of(BYTE_TILE_ROWS - 1));
    Dim weights = dim_of(w->groups * w->columns * w->depth);
    return (KernelWork){
        .items = dim_mul(bands, dim_of(w->groups * ceil_div(w->columns, BYTE_ITEM_COLUMNS))),
        .scratch_bytes = dim_add(dim_of(sizeof(ByteScratch)),
                                 dim_mul(block, dim_of(byte_scratch_per_row(w->depth)))),
        .cost = dim_mul(weights, dim_add(rows, dim_of(WEIGHT_COST))),
        .flops = dim_mul(dim_mul(weights, rows), dim_of(2))};
}

void emit_byte_product(const HeavyJob *job) {
    const Node *node = job->node;
    const Value *weights = node->inputs[1];
    bool is_unsigned = needs_unsigned_weights(job);
    int last = weights->shape.rank - 1,
        vectors = byte_panel_vectors(job->target->registers, is_unsigned);
    Weights w = {job->module,
                 weights,
                 .depth = product_depth(node).constant,
                 .groups = node->primitive == P_CONV ? node->conv.groups : 1,
                 .lanes = job->target->lanes,
                 .wide = vectors * (int64_t)job->target->lanes,
                 .is_unsigned = is_unsigned};
    w.columns = weights->shape.dims[last].constant / w.groups;
    Dim rows = shape_elements((Shape){last, node->outputs->shape.dims});
    int64_t block_rows = byte_block_rows(w.depth, w.columns);
    View input = job->inputs[BYTES_INPUT], zero_point = job->inputs[BYTES_ZERO_POINT];

    ProductRows a = begin_product(job, " int8");
    Kernel *k = a.kernel;
    kernel_include(k, "gemm/byte_product.h");
    kernel_line(k, "_Static_assert(LANES == %d && TILE_REGISTERS == %d, \"another target\");",
                job->target->lanes, job->target->registers);
    kernel_line(k, "const ByteProduct p = {");
    kernel_line(k, "%s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ",", kernel_size(k, rows),
                w.groups, w.columns, w.depth, block_rows);
    kernel_line(k, ".a = (const u8 *)%s, .is_signed = %d, %s,", kernel_read(k, input),
                input.dtype == INGOT_INT8, a.spacing);
    if (zero_point.storage)
        kernel_line(k, ".zero_point = *%s,", kernel_read(k, zero_point));
    kernel_line(k, ".weights = %s,", packed_weights(k, job->arena, w));
    kernel_line(k, "};");
    if (w.groups == 1)
        kernel_align_blocks(k, w.columns <= BYTE_ITEM_COLUMNS ? w.columns : 0);
    kernel_line(k, "%s_byte_product(&p, %s, args, work);", w.is_unsigned ? "unsigned" : "signed",
                kernel_epilogue(k));
    kernel_end(k, work_of(&w, rows, block_rows));
}
