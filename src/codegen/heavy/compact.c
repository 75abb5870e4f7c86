/* Emits matmuls and convolutions whose weights the model widens from 4, 8 or 16 bits, and keeps
 * them that small. They call templates/compact_product.h. */
#include "codegen/heavy.h"
#include "codegen/heavy/compact_weights.h"
#include "codegen/heavy/product_rows.h"
#include "planner/abilities.h"

#include <inttypes.h>

static const char *label_suffix(CompactFormat format) {
    static const char *const suffixes[] = {[COMPACT_INT4] = " int4 weights",
                                           [COMPACT_INT8] = " int8 weights",
                                           [COMPACT_FLOAT16] = " float16 weights",
                                           [COMPACT_BFLOAT16] = " bfloat16 weights"};
    return format.rounds_rows ? " int4 weights, int8 activations" : suffixes[format.codes];
}

static const char *function_for(Kernel *k, Arena *arena, CompactFormat f) {
    return kernel_define(
        k, arena_printf(arena,
                        "SHARED void @(const CompactProduct *p, Epilogue *epilogue, const void "
                        "*args, const ingot_work *work) {\n"
                        "    compact_product(p, epilogue, args, work, "
                        "(CompactFormat){%d, %d, %d, %d});\n}\n",
                        (int)f.codes, (int)f.scales, (int)f.zero_points, f.rounds_rows));
}

static KernelWork work_of(const CompactWeights *w, Dim rows, int64_t block_rows, bool slides) {
    enum { WIDENING_COST = 4 };
    const CompactProduct *p = &w->sizes;
    Dim weights = dim_of(p->depth * p->columns), panels = dim_of(ceil_div(p->columns, w->width));
    Dim per_row = dim_of(compact_scratch_per_row(p->depth, slides, w->format));
    return (KernelWork){.items = dim_mul(dim_ceil_div(rows, dim_of(COMPACT_ITEM_ROWS)), panels),
                        .scratch_bytes =
                            dim_add(dim_of(COMPACT_SLAB_BYTES),
                                    dim_mul(dim_min(rows, dim_of(block_rows)), per_row)),
                        .cost = dim_mul(weights, dim_add(rows, dim_of(WIDENING_COST))),
                        .flops = dim_mul(dim_mul(weights, rows), dim_of(2))};
}

bool emit_compact_product(const HeavyJob *job) {
    if (conv_splats_image(job->node)) /* its channels may lie apart, and windows are copied whole */
        return false;
    const CompactWeights *w = read_compact_weights(job);
    if (!w)
        return false;
    const CompactProduct *p = &w->sizes;
    Shape result = job->node->outputs->shape;
    Dim rows = shape_elements((Shape){result.rank - 1, result.dims});
    size_t bytes = (size_t)(round_up(p->columns, w->width) * compact_column_bytes(p, w->format));
    const char *suffix = label_suffix(w->format);
    Packing packing = {job->node->inputs[1], suffix, bytes, pack_compact_weights, w};

    ProductRows a = begin_product(job, suffix);
    Kernel *k = a.kernel;
    int64_t block_rows = compact_block_rows(p->depth, a.slides, w->format);
    kernel_include(k, "gemm/compact_product.h");
    kernel_line(k,
                "_Static_assert(LANES == %" PRId64 " && COMPACT_WIDTH == %" PRId64
                ", \"another target\");",
                w->lanes, w->width);
    kernel_line(k, "const CompactProduct p = {");
    kernel_line(k, "%s, %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ",", kernel_size(k, rows),
                p->columns, p->depth, p->block, block_rows);
    kernel_line(k, ".a = %s, %s,", kernel_read(k, job->inputs[0]), a.spacing);
    kernel_line(k, ".weights = %s,", kernel_packed(k, packing));
    kernel_line(k, "};");
    kernel_align_blocks(k, 0);
    const char *function = function_for(k, job->arena, w->format);
    kernel_line(k, "%s(&p, %s, args, work);", function, kernel_epilogue(k));
    kernel_end(k, work_of(w, rows, block_rows, a.slides));
    return true;
}
