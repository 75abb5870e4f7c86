#include "codegen/heavy/product.h"

#include "ir/builder.h"
#include "kernels/gemm/product.h"

#include <inttypes.h>
#include <string.h>

float *pack_panels(const Target *target, const float *matrix, int64_t stride, int64_t depth,
                   int64_t columns, float *out) {
    int64_t width = panel_vectors(columns, target->lanes, target->registers) * target->lanes;
    for (int64_t column = 0; column < columns; column += width) {
        int64_t count = smaller(width, columns - column);
        for (int64_t k = 0; k < depth; k++, out += round_up(count, target->lanes))
            memcpy(out, matrix + k * stride + column, (size_t)count * sizeof(float));
    }
    return out;
}

typedef struct {
    const Module *module;
    const Target *target;
    const Value *value;
    int64_t matrices, depth, groups, columns;
    bool narrow; /* stored as [column][depth], not as panels */
} Weights;

static int64_t floats_per_matrix(const Weights *w) {
    return w->groups * w->depth * round_up(w->columns, w->narrow ? 1 : w->target->lanes);
}

static void pack_matrices(const void *state, void *bytes, Arena *temporary) {
    const Weights *w = state;
    const float *matrix = ir_evaluate(w->module, w->value, temporary);
    int64_t stride = w->groups * w->columns;
    float *out = bytes;
    for (int64_t i = 0; i < w->matrices; i++, matrix += w->depth * stride) {
        if (w->narrow)
            for (int64_t n = 0; n < stride; n++)
                for (int64_t k = 0; k < w->depth; k++)
                    *out++ = matrix[k * stride + n];
        else
            for (int64_t group = 0; group < w->groups; group++)
                out = pack_panels(w->target, matrix + group * w->columns, stride, w->depth,
                                  w->columns, out);
    }
}

/* NULL if B is read as it lies. */
static const Weights *weights_to_pack(const HeavyJob *job, const ProductPlan *plan) {
    if (!plan->weights || !shape_is_static(plan->weights->shape) || !dim_is_static(plan->columns) ||
        !dim_is_static(plan->segment_depth))
        return NULL;
    Weights w = {job->module,
                 job->target,
                 plan->weights,
                 .depth = plan->segments.constant * plan->segment_depth.constant,
                 .groups = plan->groups,
                 .columns = plan->columns.constant};
    int64_t elements = shape_elements(plan->weights->shape).constant;
    if (elements == 0)
        return NULL;
    w.matrices = elements / (w.depth * w.groups * w.columns);
    w.narrow = is_narrow(w.columns, plan->segment_depth.constant, job->target->lanes);
    return COPY(job->arena, Weights, &w, 1);
}

static const char *packed_matrices(const HeavyJob *job, Kernel *k, const Weights *w) {
    const char *key =
        arena_printf(job->arena, "%s %" PRId64 " of %" PRId64 " by %d",
                     w->narrow ? "columns" : "panels", w->groups, w->depth, job->target->lanes);
    size_t bytes = (size_t)(w->matrices * floats_per_matrix(w)) * sizeof(float);
    return kernel_packed(k, (Packing){w->value, key, bytes, pack_matrices, w});
}

const char *sink_for(const HeavyJob *job, Kernel *k, int64_t groups, int64_t block_columns) {
    Shape out = job->node->outputs[0].shape;
    Dim columns = out.dims[out.rank - 1];
    if (groups == 1)
        kernel_align_blocks(
            k, dim_is_static(columns) && columns.constant <= block_columns ? columns.constant : 0);
    Text sink = {job->arena};
    Strings streams = kernel_epilogue_streams(k);
    int count = (int)smaller(streams.count, SINK_MAX_STREAMS);
    text_printf(&sink, "(Sink){%s, args, %d", kernel_epilogue(k), count);
    for (int i = 0; i < count; i++)
        text_printf(&sink, ", .streams[%d] = %s", i, streams.items[i]);
    text_printf(&sink, "}");
    return text_string(&sink);
}

static void write_batch(Kernel *k, const ProductPlan *plan, const Weights *w) {
    kernel_line(k, "const BatchAxis batch[] = {");
    for (int i = 0; i < plan->batch_rank; i++) {
        Dim b_stride = dim_mul(plan->b_strides[i], dim_of(w ? floats_per_matrix(w) : 1));
        const char *size = kernel_size(k, plan->batch[i]);
        const char *a_stride = kernel_size(k, plan->a_strides[i]);
        kernel_line(k, "{%s, %s, %s},", size, a_stride, kernel_size(k, b_stride));
    }
    kernel_line(k, "};");
}

static void write_size(Kernel *k, const char *field, Dim size) {
    kernel_line(k, ".%s = %s,", field, kernel_size(k, size));
}

static void write_blocked(Kernel *k, const ProductPlan *plan, const Weights *w, int vectors) {
    kernel_include(k, "gemm/gemm.h");
    if (plan->batch_rank > 0)
        write_batch(k, plan, w);
    kernel_line(k, "const Product p = {");
    write_size(k, "rows", plan->rows);
    write_size(k, "groups", dim_of(plan->groups));
    write_size(k, "columns", plan->columns);
    write_size(k, "segments", plan->segments);
    write_size(k, "segment_depth", plan->segment_depth);
    kernel_line(k, ".panel_vectors = %d, .a = a, .b.data = b,", vectors);
    if (plan->slides)
        kernel_line(k, ".slide = &slide, .joined = %d,", plan->joined);
    else
        write_size(k, "a_stride", plan->a_stride);
    if (w && !w->narrow) {
        kernel_line(k, ".packed = true,");
    } else {
        write_size(k, "b.depth_stride", w ? dim_of(1) : plan->depth_stride);
        write_size(k, "b.column_stride", w ? dim_of(w->depth) : plan->column_stride);
    }
    if (plan->batch_rank > 0)
        kernel_line(k, ".batch_rank = %d, .batch = batch,", plan->batch_rank);
    kernel_line(k, "};");
    kernel_line(k, "product(&p, %s, sink, work);",
                !w          ? "suits_dots(&p)"
                : w->narrow ? "true"
                            : "false");
}

static void write_one_row(Kernel *k, const Weights *w) {
    kernel_include(k, "gemm/gemv.h");
    kernel_weigh(k, 60);
    kernel_line(k,
                w->narrow ? "row_dots(a, b, %" PRId64 ", %" PRId64 ", sink);"
                          : "row_product(a, b, %" PRId64 ", %" PRId64 ", sink, work);",
                w->depth, w->columns);
}

/* The deepest product whose panel stays in L1, and the sizes that decide what stays in L2. */
enum { SHALLOW_DEPTH = 192, RESIDENT_FLOATS = 1 << 16, TALL_FLOATS = 1 << 18 };

/* An open batch is taken to be small, and an open image to be large. */
static int64_t likely_rows(const HeavyJob *job, Dim rows) {
    bool open_image = job->node->primitive == P_CONV && dim_magnitude(rows) < PRODUCT_ITEM_ROWS;
    return open_image ? dim_estimate(rows) : dim_magnitude(rows);
}

/* Whether the product is worth compiling into its layer: see gemm_fixed.h. */
static bool suits_fixing(const HeavyJob *job, const ProductPlan *plan, const Weights *w) {
    if (!w || w->narrow || plan->slides || plan->batch_rank > 0 || !dim_is_static(plan->a_stride))
        return false;
    int64_t rows = likely_rows(job, plan->rows);
    if (w->depth <= SHALLOW_DEPTH)
        return rows >= PRODUCT_ITEM_ROWS;
    bool large = w->depth * w->columns > RESIDENT_FLOATS;
    return (large ? dim_highest(plan->rows) : rows) >= DEEP_MIN_ROWS;
}

static const char *fixed_product(Kernel *k, const HeavyJob *job, const ProductPlan *plan,
                                 const Weights *w) {
    kernel_weigh(k, 150);
    return arena_printf(job->arena,
                        "(FixedProduct){%s, %" PRId64 ", %" PRId64 ", %" PRId64 ", a, b}",
                        kernel_size(k, plan->rows), w->columns, w->depth, plan->a_stride.constant);
}

static void write_shallow(const HeavyJob *job, Kernel *k, const ProductPlan *plan,
                          const Weights *w) {
    bool tall = likely_rows(job, plan->rows) >= TALL_FLOATS / (w->depth + w->columns) &&
                w->depth * w->columns <= RESIDENT_FLOATS;
    kernel_include(k, "gemm/gemm_shallow.h");
    kernel_line(k, "shallow_product(%s, %d, sink, work);", fixed_product(k, job, plan, w), tall);
}

static void write_deep(const HeavyJob *job, Kernel *k, const ProductPlan *plan, const Weights *w) {
    kernel_include(k, "gemm/gemm_deep.h");
    kernel_line(k, "deep_product(%s, sink, work);", fixed_product(k, job, plan, w));
}

static Dim scratch_bytes(const ProductPlan *plan, bool packed) {
    Dim row_floats = dim_of(PRODUCT_BLOCK_COLUMNS),
        floats = dim_of(packed ? 0 : PRODUCT_STRIP_FLOATS);
    if (plan->joined)
        row_floats = dim_add(row_floats, dim_mul(plan->segments, plan->segment_depth));
    if (plan->slides)
        floats = dim_add(floats, dim_mul(dim_of(plan->groups), plan->segment_depth));
    Dim rows = dim_add(plan->rows, dim_of(PRODUCT_SPARE_ROWS));
    row_floats = dim_add(row_floats, dim_mul(plan->segments, dim_of(2))); /* the pointers */
    floats = dim_add(floats, dim_mul(dim_min(rows, dim_of(PRODUCT_BLOCK_ROWS)), row_floats));
    return dim_mul(floats, dim_of(sizeof(float)));
}

Dim bands_in(Dim rows, int64_t least) {
    return dim_max(dim_div(rows, dim_of(least)), dim_min(rows, dim_of(1)));
}

/* Reading a weight, and finishing a result, take about as long as this many multiply-adds. */
enum { WEIGHT_COST = 6, RESULT_COST = 8 };

static KernelWork product_work(const ProductPlan *plan, int64_t panel_width) {
    Dim matrices = dim_of(plan->groups);
    for (int i = 0; i < plan->batch_rank; i++)
        matrices = dim_mul(matrices, plan->batch[i]);
    Dim weights =
        dim_mul(dim_mul(matrices, plan->columns), dim_mul(plan->segments, plan->segment_depth));
    Dim bands = bands_in(plan->rows, PRODUCT_ITEM_ROWS);
    Dim results = dim_mul(dim_mul(matrices, plan->columns), plan->rows);
    return (KernelWork){.items = dim_mul(dim_mul(matrices, bands),
                                         dim_ceil_div(plan->columns, dim_of(panel_width))),
                        .cost = dim_add(dim_mul(weights, dim_add(plan->rows, dim_of(WEIGHT_COST))),
                                        dim_mul(results, dim_of(RESULT_COST))),
                        .flops = dim_mul(dim_mul(weights, plan->rows), dim_of(2))};
}

void emit_product(const HeavyJob *job, Kernel *k, const ProductPlan *plan) {
    const Target *target = job->target;
    const Weights *w = weights_to_pack(job, plan);
    int vectors = panel_vectors(dim_is_static(plan->columns) ? plan->columns.constant : 1 << 20,
                                target->lanes, target->registers);
    KernelWork work = product_work(plan, vectors * target->lanes);

    bool fixed = suits_fixing(job, plan, w) && kernel_inline_epilogue(k, false);
    kernel_line(k, "_Static_assert(LANES == %d && TILE_REGISTERS == %d, \"another target\");",
                target->lanes, target->registers);
    kernel_line(k, "const float *a = %s;", kernel_read(k, job->inputs[0]));
    kernel_line(k, "const float *b = %s;",
                w ? packed_matrices(job, k, w) : kernel_read(k, job->inputs[1]));
    kernel_line(k, "const Sink sink = %s;",
                sink_for(job, k, plan->groups, vectors * target->lanes));
    bool may_be_one_row = w && !plan->slides && plan->batch_rank == 0 &&
                          dim_lowest(plan->rows) <= 1 && dim_highest(plan->rows) >= 1;
    if (fixed && w->depth <= SHALLOW_DEPTH) {
        write_shallow(job, k, plan, w);
    } else if (fixed && dim_lowest(plan->rows) >= DEEP_MIN_ROWS) {
        write_deep(job, k, plan, w);
        work.scratch_bytes = scratch_bytes(plan, true);
    } else if (may_be_one_row && dim_is(plan->rows, 1)) {
        write_one_row(k, w);
    } else {
        const char *rows = kernel_size(k, plan->rows);
        if (may_be_one_row) {
            kernel_line(k, "if (%s == 1) {", rows);
            write_one_row(k, w);
            kernel_line(k, "return INGOT_KERNEL_OK;");
            kernel_line(k, "}");
        }
        if (fixed) {
            kernel_line(k, "if (%s >= DEEP_MIN_ROWS) {", rows);
            write_deep(job, k, plan, w);
            kernel_line(k, "return INGOT_KERNEL_OK;");
            kernel_line(k, "}");
        }
        write_blocked(k, plan, w, vectors);
        work.scratch_bytes = scratch_bytes(plan, w && !w->narrow);
    }
    kernel_end(k, work);
}
