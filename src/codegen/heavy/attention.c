#include "codegen/heavy.h"
#include "kernels/attention/attention_sizes.h"

/* A list of sizes for an initialiser. */
static const char *size_list(const HeavyJob *job, Kernel *k, const Dim *sizes, int count) {
    Text text = {.arena = job->arena};
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%s", i ? ", " : "", kernel_size(k, sizes[i]));
    return count ? text_string(&text) : "0";
}

static void emit_strides(const HeavyJob *job, Kernel *k, const char *name, View view) {
    int batch_rank = view.layout.shape.rank - 2;
    const char *matrix = size_list(job, k, view.layout.strides + batch_rank, 2);
    kernel_line(k, ".%s = {%s, {%s}},", name, matrix,
                size_list(job, k, view.layout.strides, batch_rank));
}

static Dim padded(Dim size) {
    return dim_mul(dim_ceil_div(size, dim_of(KEY_PADDING)), dim_of(KEY_PADDING));
}

/* See AttentionProblem. It divides the number of heads, and is small enough to leave work to share.
 */
static int count_sharing_heads(const HeavyJob *job) {
    enum { MOST = 4 };
    Strided k = job->inputs[ATTENTION_K].layout, v = job->inputs[ATTENTION_V].layout;
    int axis = k.shape.rank - 3;
    if (axis < 0 || !dim_is_static(k.shape.dims[axis]) || !dim_is(k.strides[axis], 0) ||
        !dim_is(v.strides[axis], 0))
        return 1;
    int count = MOST;
    while (k.shape.dims[axis].constant % count)
        count--;
    return count;
}

static KernelWork attention_work(const HeavyJob *job, Dim heads, const Dim sizes[4]) {
    Dim queries = sizes[0], keys = sizes[1], depth = sizes[2], width = sizes[3];
    int lanes = job->target->lanes;
    Dim band = dim_of(BAND_VECTORS * lanes), columns = dim_add(padded(depth), padded(width));
    Dim band_floats = dim_add(dim_mul(padded(keys), columns),
                              dim_mul(dim_add(columns, dim_of(BAND_EXTRA_ROWS)), band));
    /* As attention_takes_rows and attention_items_per_head. */
    Dim bands =
        dim_div(dim_add(queries, dim_of(band.constant - 1 - lanes / LEFT_OVER_DIVISOR)), band);
    Dim rows = dim_max(dim_less(queries, dim_of(lanes / FEW_QUERIES_DIVISOR + 1)),
                       dim_equal(keys, dim_of(0)));
    Dim floats = dim_add(dim_mul(padded(keys), dim_of(ROWS_TOGETHER)),
                         dim_select(rows, dim_of(0), band_floats));
    Dim groups = dim_div(heads, dim_of(count_sharing_heads(job)));
    Dim scores = dim_mul(heads, dim_mul(queries, keys));
    return (KernelWork){
        .items = dim_select(rows, dim_mul(groups, queries), dim_mul(heads, bands)),
        .scratch_bytes = dim_mul(floats, dim_of(sizeof(float))),
        .cost = dim_mul(dim_mul(scores, dim_add(columns, dim_of(16))),
                        dim_select(rows, dim_of(4), dim_of(1))),
        .flops = dim_mul(scores, dim_mul(dim_add(depth, width), dim_of(2))),
    };
}

void emit_attention(const HeavyJob *job) {
    static const char *const names[ATTENTION_INPUTS] = {"q", "k", "v", "bias", "keep"};
    const Node *node = job->node;
    Shape q = node->inputs[ATTENTION_Q]->shape, v = node->inputs[ATTENTION_V]->shape;
    int rank = q.rank - 2;
    const Dim sizes[] = {q.dims[rank], v.dims[rank], q.dims[rank + 1], v.dims[rank + 1]};

    Kernel *k = kernel_begin(job, "attention");
    kernel_include(k, "attention/attention.h");
    kernel_line(k, "const AttentionProblem problem = {");
    kernel_line(k, "%s,", size_list(job, k, sizes, COUNT(sizes)));
    kernel_line(k, ".batch_rank = %d, .batch = {%s},", rank, size_list(job, k, q.dims, rank));
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        if (node->inputs[i])
            emit_strides(job, k, names[i], job->inputs[i]);
    emit_strides(job, k, "out", job->outputs[0]);
    kernel_line(k, ".has_bias = %d, .has_keep = %d, .zero_nan_rows = %d,",
                node->inputs[ATTENTION_BIAS] != NULL, node->inputs[ATTENTION_KEEP] != NULL,
                node->attention.zero_nan_rows);
    kernel_line(k, ".scale = %s, .fill = %s, .bias_on_fill = %d,",
                kernel_float(k, node->attention.scale), kernel_float(k, node->attention.fill),
                node->attention.bias_on_fill);
    kernel_line(k, ".sharing_heads = %d,", count_sharing_heads(job));
    kernel_line(k, "};");
    kernel_line(k, "const AttentionData data = {");
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        if (node->inputs[i])
            kernel_line(k, ".%s = %s,", names[i], kernel_read(k, job->inputs[i]));
    kernel_line(k, ".out = %s,", kernel_write(k, job->outputs[0]));
    kernel_line(k, "};");
    kernel_line(k, "attention(&problem, data, work->begin, work->end, work->scratch);");
    kernel_end(k, attention_work(job, shape_elements((Shape){rank, q.dims}), sizes));
}
