/* Emits the products of 8-bit integers, which call templates/byte_product.h. */
#include "ir/bytes.h"

#include "codegen/heavy.h"
#include "codegen/heavy/conv.h"
#include "kernels/templates/byte_sizes.h"

#include <inttypes.h>

typedef struct {
    const Module *module;
    const Value *value; /* [depth, groups * columns] */
    int64_t depth, groups, columns;
    int64_t lanes, wide; /* the widths of panels */
} Weights;

/* Each column's lowest weight, or if all the weights span no more than a byte, the lowest of all.
 */
static const int32_t *column_offsets(const Weights *w, const int32_t *matrix, Arena *arena) {
    int64_t count = w->groups * w->columns;
    int32_t *lowest = COPY(arena, int32_t, matrix, count), least = *matrix, most = *matrix;
    for (int64_t k = 0; k < w->depth; k++, matrix += count) {
        for (int64_t n = 0; n < count; n++) {
            lowest[n] = matrix[n] < lowest[n] ? matrix[n] : lowest[n];
            least = matrix[n] < least ? matrix[n] : least;
            most = matrix[n] > most ? matrix[n] : most;
        }
    }
    for (int64_t n = 0; (int64_t)most - least <= UINT8_MAX && n < count; n++)
        lowest[n] = least;
    return lowest;
}

static void pack_weights(const void *state, void *bytes, Arena *temporary) {
    const Weights *w = state;
    const int32_t *matrix = ir_evaluate(w->module, w->value, temporary);
    const int32_t *offsets = column_offsets(w, matrix, temporary);
    int64_t stride = w->groups * w->columns, padded = round_up(w->columns, w->lanes);
    ByteWeights *header = bytes;
    header->offset = offsets[0];
    uint8_t *panel = (uint8_t *)(header + 1);
    for (int64_t group = 0; group < w->groups; group++) {
        for (int64_t column = 0, width; column < w->columns; column += width) {
            width = padded - column >= w->wide ? w->wide : w->lanes;
            int64_t first = group * w->columns + column;
            int64_t count = smaller(width, w->columns - column);
            uint32_t *sums = (uint32_t *)panel, *extras = sums + width;
            for (int64_t n = 0; n < count; n++) {
                extras[n] = (uint32_t)offsets[first + n] - (uint32_t)header->offset;
                header->has_extras |= extras[n] != 0;
            }
            for (int64_t k = 0; k < w->depth; k++) {
                const int32_t *row = matrix + k * stride + first;
                uint8_t *quads = panel + (2 + k / 4) * width * 4 + k % 4;
                for (int64_t n = 0; n < count; n++) {
                    sums[n] += (uint32_t)row[n];
                    quads[4 * n] = (uint8_t)(row[n] - offsets[first + n]);
                }
            }
            panel += width * byte_column_size(w->depth);
        }
    }
}

static const char *packed_weights(Kernel *k, Arena *arena, Weights w) {
    int64_t size = w.groups * round_up(w.columns, w.lanes) * byte_column_size(w.depth);
    const char *key = arena_printf(arena, "bytes in %" PRId64 " groups", w.groups);
    return kernel_packed(k, (Packing){w.value, key, sizeof(ByteWeights) + (size_t)size,
                                      pack_weights, COPY(arena, Weights, &w, 1)});
}

static KernelWork work_of(const Weights *w, Dim rows) {
    Dim bands = dim_ceil_div(rows, dim_of(BYTE_ITEM_ROWS));
    Dim block = dim_min(rows, dim_of(byte_block_rows(w->depth)));
    Dim products = dim_mul(rows, dim_of(w->groups * w->columns * w->depth));
    return (KernelWork){.items = dim_mul(bands, dim_of(w->groups * ceil_div(w->columns, w->wide))),
                        .scratch_bytes =
                            dim_add(dim_of(sizeof(ByteScratch)),
                                    dim_mul(block, dim_of(byte_scratch_per_row(w->depth)))),
                        .cost = products,
                        .flops = dim_mul(products, dim_of(2))};
}

void emit_byte_product(const HeavyJob *job) {
    const Node *node = job->node;
    const Value *weights = node->inputs[1];
    bool is_conv = node->primitive == P_CONV;
    int last = weights->shape.rank - 1, vectors = byte_panel_vectors(job->target->registers);
    Weights w = {job->module,
                 weights,
                 .depth = shape_elements((Shape){last, weights->shape.dims}).constant,
                 .groups = is_conv ? node->conv.groups : 1,
                 .lanes = job->target->lanes,
                 .wide = vectors * job->target->lanes};
    w.columns = weights->shape.dims[last].constant / w.groups;
    Dim rows = shape_elements((Shape){last, node->outputs->shape.dims});
    View a = job->inputs[BYTES_INPUT], zero_point = job->inputs[BYTES_ZERO_POINT];

    Conv conv = is_conv ? conv_describe(job) : (Conv){0};
    Kernel *k = is_conv ? conv_begin(&conv, " int8") : kernel_begin(job, "matmul int8");
    bool slides = is_conv && !conv_is_pointwise(&conv);
    kernel_include(k, "byte_product.h");
    kernel_line(k, "_Static_assert(LANES == %d && BYTE_TILE_VECTORS == %d, \"another target\");",
                job->target->lanes, vectors);
    if (slides)
        conv_write_slide(k, &conv);
    kernel_line(k, "const ByteProduct p = {");
    kernel_line(k, "%s, %" PRId64 ", %" PRId64 ", %" PRId64 ",", kernel_size(k, rows), w.groups,
                w.columns, w.depth);
    kernel_line(k, ".a = (const u8 *)%s, .is_signed = %d,", kernel_read(k, a),
                a.dtype == INGOT_INT8);
    if (zero_point.storage)
        kernel_line(k, ".zero_point = *%s,", kernel_read(k, zero_point));
    if (slides)
        kernel_line(k, ".slide = &slide,");
    else
        kernel_line(k, ".a_stride = %s,",
                    kernel_size(k, is_conv ? conv_pixel_step(&conv) : a.layout.strides[0]));
    kernel_line(k, ".weights = %s,", packed_weights(k, job->arena, w));
    kernel_line(k, "};");
    kernel_line(k, "byte_product(&p, %s, args, work);", kernel_epilogue(k));
    kernel_end(k, work_of(&w, rows));
}
