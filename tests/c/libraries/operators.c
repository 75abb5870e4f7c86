/* Operators that between them use every capability. */
#include <ingot/plugin.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifndef SCALE
#define SCALE 1
#endif

#define FLOATS(tensor) ((float *)(tensor).data)

static size_t length(const ingot_tensor *tensor) {
    return tensor->bytes / sizeof(float);
}

/* Join(head, [bias], parts...) = concat(head, parts...) * SCALE + bias[0], on vectors. */
static int32_t join_shapes(ingot_node *node) {
    int64_t total = node->inputs[0].shape[0];
    for (int i = 2; i < node->input_count; i++)
        total = node->combine(node, total, '+', node->inputs[i].shape[0]);
    node->set_shape(node, 0, 1, &total);
    return INGOT_KERNEL_OK;
}

static int32_t join(ingot_node *node) {
    int32_t status = ingot_check_arguments(node, 1, 1, NULL);
    float *out = FLOATS(node->outputs[0]),
          bias = node->inputs[1].data ? *FLOATS(node->inputs[1]) : 0;
    for (int i = 0; i < node->input_count && !status; i += i ? 1 : 2)
        for (size_t k = 0; k < length(&node->inputs[i]); k++)
            *out++ = FLOATS(node->inputs[i])[k] * SCALE + bias;
    return status;
}

static const ingot_operator join_op = {
    sizeof join_op,
    "Join",
    INGOT_PORTS({"head"}, {"bias", INGOT_OPTIONAL}, {"parts", INGOT_DYNAMIC}),
    INGOT_PORTS({"y"}),
    .pure = 1,
    .infer_shapes = join_shapes,
    .execute = join};

/* Count(x) adds to x how often this node has run in this context, times the attribute `step`. */
static int32_t count(ingot_node *node) {
    int32_t status = ingot_check_arguments(node, 1, 1, (const char *[]){"step", NULL});
    if (status)
        return status;
    int64_t runs = ++*(int64_t *)node->state, step = *(const int64_t *)node->attributes[0].values;
    for (size_t i = 0; i < length(node->outputs); i++)
        FLOATS(node->outputs[0])[i] = FLOATS(node->inputs[0])[i] + (float)(runs * step);
    return INGOT_KERNEL_OK;
}

static void *create_counter(void) {
    static char instance;
    return &instance;
}

static const ingot_operator count_op = {sizeof count_op,
                                        "test::Count",
                                        INGOT_PORTS({"x"}),
                                        INGOT_PORTS({"y"}),
                                        .state_bytes = sizeof(int64_t),
                                        .create = create_counter,
                                        .execute = count};

/* RowSum(x, weights) gives the running sums of each row of x * weights, and for each row the number
 * of rows in its slice and a number for its thread. It refuses NaN. */
static int32_t row_shapes(ingot_node *node) {
    int64_t shape[INGOT_MAX_RANK];
    int rank = node->inputs[0].rank;
    memcpy(shape, node->inputs[0].shape, (size_t)rank * sizeof *shape);
    shape[rank - 1] = 2;
    node->set_shape(node, 1, rank, shape);
    return INGOT_KERNEL_OK;
}

static int32_t row_sum(ingot_node *node) {
    size_t width = length(&node->inputs[1]), rows = length(&node->outputs[1]) / 2;
    for (size_t row = 0; row < rows; row++) {
        const float *x = FLOATS(node->inputs[0]) + row * width;
        float sum = 0;
        for (size_t i = 0; i < width; i++)
            FLOATS(node->outputs[0])[row * width + i] = sum += x[i] * FLOATS(node->inputs[1])[i];
        if (sum != sum)
            return node->refuse(node, "the row that starts with %g has a NaN", x[0]);
        FLOATS(node->outputs[1])[2 * row] = (float)rows;
        FLOATS(node->outputs[1])[2 * row + 1] = (float)((uintptr_t)pthread_self() >> 12 & 0xFFFFFF);
    }
    return INGOT_KERNEL_OK;
}

static const ingot_operator row_sum_op = {sizeof row_sum_op,
                                          "RowSum",
                                          INGOT_PORTS({"x", .cut = 1}, {"weights"}),
                                          INGOT_PORTS({"sums", .cut = 1}, {"notes", .cut = 1}),
                                          .cut_axis = -2,
                                          .cost = 40,
                                          .infer_shapes = row_shapes,
                                          .execute = row_sum};

/* Reverse(x), in two launches that pass the data through a workspace. */
static int32_t reverse_launches(ingot_node *node) {
    node->add_workspace(node, node->combine(node, node->inputs[0].shape[0], '*', sizeof(float)));
    const ingot_attribute *format = ingot_find_attribute(node, "format");
    node->add_launch(node, 0,
                     format ? ((const ingot_string *)format->values)->text : "{t}{i0}{ws0}{#1}");
    node->add_launch(node, 0, "{t}{ws0}{o0}{#0}");
    return INGOT_KERNEL_OK;
}

static int32_t reverse_tile(ingot_node *node) {
    node->tiling->block_dim = *(int64_t *)node->tiling->tiling_data = node->inputs[0].shape[0];
    return INGOT_KERNEL_OK;
}

static int32_t move(const void *args, ingot_work *work) {
    const struct {
        const int64_t *length;
        const float *from;
        float *to;
        uint64_t backwards;
    } *a = args;
    for (int64_t i = work->begin; i < work->end; i++)
        a->to[i] = a->from[a->backwards ? *a->length - 1 - i : i];
    return INGOT_KERNEL_OK;
}

static const ingot_operator reverse_op = {sizeof reverse_op,
                                          "Reverse",
                                          INGOT_PORTS({"x"}),
                                          INGOT_PORTS({"y"}),
                                          .annotate = reverse_launches,
                                          .tile = reverse_tile,
                                          .kernels = (ingot_kernel *const[]){move, NULL}};

/* SliceRows(x) fills each row with the rows of its own slice, of an ordinary one and of the tail.
 */
static int32_t slice_rows_launches(ingot_node *node) {
    node->add_launch(node, 0, "{t}{t_ffts.non_tail}{t_ffts.tail}{o0}");
    return INGOT_KERNEL_OK;
}

static int32_t slice_rows(const void *args, ingot_work *work) {
    const struct {
        const int64_t *rows[3];
        float (*y)[3];
    } *a = args;
    for (int64_t row = work->begin; row < work->end; row++)
        for (int i = 0; i < 3; i++)
            a->y[row][i] = (float)*a->rows[i];
    return INGOT_KERNEL_OK;
}

static const ingot_operator slice_rows_op = {sizeof slice_rows_op,
                                             "SliceRows",
                                             INGOT_PORTS({"x", .cut = 1}),
                                             INGOT_PORTS({"y", .cut = 1}),
                                             .annotate = slice_rows_launches,
                                             .tile = reverse_tile,
                                             .kernels = (ingot_kernel *const[]){slice_rows, NULL}};

/* Shift(x) = x + the attribute `by`. */
static int32_t shift_expression(void *instance, ingot_node *node) {
    static char text[64];
    (void)instance;
    snprintf(text, sizeof text, "x + %af", *(const float *)node->attributes[0].values);
    node->expression = text;
    return INGOT_KERNEL_OK;
}

static int32_t shift(ingot_node *node) {
    for (size_t i = 0; i < length(node->outputs); i++)
        FLOATS(node->outputs[0])
    [i] = FLOATS(node->inputs[0])[i] + *(const float *)node->attributes[0].values;
    return INGOT_KERNEL_OK;
}

static const ingot_operator shift_op = {
    sizeof shift_op, "Shift", INGOT_PORTS({"x"}), INGOT_PORTS({"y"}), .compile = shift_expression,
    .execute = shift};

#ifdef ABI
#undef INGOT_ABI_VERSION
#define INGOT_ABI_VERSION ABI
#endif
INGOT_PLUGIN(&join_op, &count_op, &row_sum_op, &reverse_op, &slice_rows_op, &shift_op);
