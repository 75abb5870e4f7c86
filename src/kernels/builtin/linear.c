#include "kernels/builtin/linear.h"

#include "kernels/builtin/linear_step.h"
#include "kernels/builtin/operands.h"

/* Keeps the kernels' arithmetic on offsets and scratch sizes far from overflow. */
#define REACH_LIMIT (INT64_C(1) << 56)

static const char *check_types(const ingot_tiling *tiling) {
    DType dtype = tiling->outputs[0].dtype;
    REQUIRE(tiling->inputs[0].dtype == dtype && tiling->inputs[1].dtype == dtype,
            "the operands' types differ");
    REQUIRE(dtype_is_arithmetic(dtype) && dtype_size(dtype) >= 4, "the type is not supported");
    int rank = tiling->outputs[0].rank;
    REQUIRE(rank >= 2 && tiling->inputs[0].rank == rank && tiling->inputs[1].rank == rank,
            "the operands' ranks do not agree");
    const Operand *a = &tiling->inputs[0];
    REQUIRE(a->strides[rank - 1] == 1 || a->shape[rank - 1] == 1 || operand_elements(a) == 0,
            "the first operand's rows are not contiguous");
    REQUIRE(operand_dense(&tiling->outputs[0]), "the output is not dense");
    return NULL;
}

static int64_t product_scratch_bytes(const Product *p, bool convolves) {
    int64_t row_floats = PRODUCT_BLOCK_COLUMNS + (p->joined ? p->segments * p->segment_depth : 0);
    int64_t row_bytes =
        row_floats * (int64_t)sizeof(float) + p->segments * (int64_t)sizeof(float *);
    int64_t floats = PRODUCT_STRIP_FLOATS + (convolves ? p->groups * p->segment_depth : 0);
    return smaller(p->rows, PRODUCT_BLOCK_ROWS) * row_bytes + floats * (int64_t)sizeof(float);
}

/* Sets the work items, scratch memory and cost of a step whose output is not empty. */
static void share_out(ingot_tiling *tiling, LinearStep *step) {
    const Operand *out = &tiling->outputs[0];
    const LinearFloat *cpu = PICK_ISA(linear_float);
    Product *p = &step->product;
    int64_t rows = operand_span(out, 0, out->rank - 1);
    step->dtype = out->dtype;
    tiling->cost = saturating_mul(operand_elements(out), p->segments * p->segment_depth + 1);
    if (step->dtype != INGOT_FLOAT) {
        tiling->block_dim = rows;
        tiling->cost = saturating_mul(tiling->cost, 16);
    } else if (step->lanewise) {
        int64_t width = out->shape[out->rank - 2];
        tiling->block_dim = rows / width * ceil_div(width, DEPTHWISE_ITEM_PIXELS);
        tiling->scratch_bytes = p->segments * (int64_t)sizeof(float *);
        tiling->cost = saturating_mul(tiling->cost, 4);
    } else {
        p->panel_vectors = panel_vectors(p->columns, cpu->lanes, cpu->registers);
        tiling->block_dim = rows / p->rows * count_bands(p->rows, PRODUCT_ITEM_ROWS) * p->groups *
                            ceil_div(p->columns, p->panel_vectors * cpu->lanes);
        tiling->scratch_bytes = product_scratch_bytes(p, step->slide.rank > 0);
    }
}

static const char *tile_matmul(ingot_tiling *tiling) {
    REQUIRE(step_has(tiling, 2, 1, 0), "it takes two inputs and gives one output");
    const char *problem = check_types(tiling);
    REQUIRE(!problem, problem);
    const Operand *a = &tiling->inputs[0], *b = &tiling->inputs[1], *out = &tiling->outputs[0];
    int m = out->rank - 2, n = m + 1;
    REQUIRE(a->shape[m] == out->shape[m] && a->shape[n] == b->shape[m] &&
                b->shape[n] == out->shape[n],
            "the matrices' sizes do not agree");
    for (int i = 0; i < m; i++)
        REQUIRE(a->shape[i] == out->shape[i] && b->shape[i] == out->shape[i],
                "the batch sizes do not agree");
    REQUIRE(a->shape[n] < REACH_LIMIT, "the matrices are too large");
    tiling->block_dim = 0;
    if (operand_elements(out) == 0)
        return NULL;

    LinearStep *step = tiling->tiling_data;
    *step = (LinearStep){.product = {.rows = a->shape[m],
                                     .groups = 1,
                                     .columns = b->shape[n],
                                     .segments = 1,
                                     .segment_depth = a->shape[n],
                                     .a_stride = a->strides[m],
                                     .b = {NULL, b->strides[m], b->strides[n]},
                                     .batch_rank = m}};
    Product *p = &step->product;
    /* Matrices that share a B and whose rows are evenly spaced are one matrix. */
    for (int i = m - 1; i >= 0 && (b->strides[i] == 0 || out->shape[i] == 1); i--) {
        int64_t span;
        if (p->rows == 1)
            p->a_stride = a->strides[i];
        else if (out->shape[i] != 1 &&
                 !(checked_mul(p->rows, p->a_stride, &span) && span == a->strides[i]))
            break;
        p->rows *= out->shape[i];
        p->batch_rank--;
    }
    for (int i = 0; i < p->batch_rank; i++)
        step->batch[i] = (BatchAxis){out->shape[i], a->strides[i], b->strides[i]};
    share_out(tiling, step);
    return NULL;
}

static bool axis_is_sound(const SlideAxis *axis, int64_t channels) {
    int64_t moves = saturating_mul(axis->positions + DEPTHWISE_ITEM_PIXELS, axis->stride);
    int64_t reach = larger(larger(moves, saturating_mul(axis->taps, axis->dilation)), axis->pad);
    return saturating_mul(reach, larger(channels, 1)) < REACH_LIMIT;
}

static const char *read_slide(const ingot_tiling *tiling, Slide *slide) {
    const Operand *x = &tiling->inputs[0], *weights = &tiling->inputs[1];
    *slide = (Slide){x->rank - 2, x->strides[0], x->shape[x->rank - 1]};
    for (int i = 0; i < slide->rank; i++) {
        const int64_t *params = &tiling->params[1 + 3 * i];
        REQUIRE(params[0] > 0 && params[1] > 0 && params[2] >= 0, "the window is not valid");
        slide->axes[i] = (SlideAxis){.size = x->shape[1 + i],
                                     .step = x->strides[1 + i],
                                     .positions = tiling->outputs[0].shape[1 + i],
                                     .taps = weights->shape[i],
                                     .stride = params[0],
                                     .dilation = params[1],
                                     .pad = params[2]};
        REQUIRE(axis_is_sound(&slide->axes[i], slide->channels), "the window reaches too far");
    }
    SlideAxis *last = &slide->axes[slide->rank - 1];
    if (last->size <= 1)
        last->step = slide->channels;
    return NULL;
}

static const char *tile_conv(ingot_tiling *tiling) {
    REQUIRE(tiling->input_count == 2 && tiling->output_count == 1,
            "it takes two inputs and gives one output");
    const char *problem = check_types(tiling);
    REQUIRE(!problem, problem);
    const Operand *x = &tiling->inputs[0], *weights = &tiling->inputs[1],
                  *out = &tiling->outputs[0];
    int rank = out->rank - 2;
    REQUIRE(rank >= 1 && rank <= SLIDE_MAX_RANK && tiling->param_count == 1 + 3 * rank,
            "the window's rank is not valid");
    int64_t groups = tiling->params[0], group_inputs = weights->shape[rank];
    int64_t outputs = out->shape[rank + 1], taps = operand_span(weights, 0, rank);
    REQUIRE(groups > 0 && saturating_mul(groups, group_inputs) == x->shape[rank + 1] &&
                weights->shape[rank + 1] == outputs && outputs % groups == 0 &&
                x->shape[0] == out->shape[0],
            "the operands' sizes do not agree");
    REQUIRE(operand_dense(weights) && (groups == 1 || operand_dense(x)), "an input is not dense");
    REQUIRE(saturating_mul(saturating_mul(larger(taps, 1), larger(x->shape[rank + 1], 1)), 4096) <
                REACH_LIMIT,
            "the window is too large");
    tiling->block_dim = 0;
    if (operand_elements(out) == 0)
        return NULL;

    LinearStep *step = tiling->tiling_data;
    *step = (LinearStep){0};
    problem = read_slide(tiling, &step->slide);
    REQUIRE(!problem, problem);
    const SlideAxis *last = &step->slide.axes[rank - 1];
    bool joined =
        last->step == group_inputs && joins_taps(groups, group_inputs, last->taps, last->dilation);
    step->product = (Product){.rows = operand_span(out, 0, rank + 1),
                              .groups = groups,
                              .columns = outputs / groups,
                              .segments = joined ? taps / last->taps : taps,
                              .segment_depth = joined ? group_inputs * last->taps : group_inputs,
                              .joined = joined,
                              .b = {NULL, outputs, 1}};
    step->lanewise = taps > 0 && is_lanewise(groups, group_inputs, outputs / groups,
                                             PICK_ISA(linear_float)->lanes);
    share_out(tiling, step);
    return NULL;
}

static int32_t run_linear(const void *args, ingot_work *work) {
    const LinearStep *step = ((const BuiltinArgs *)args)->tiling->tiling_data;
    return step->dtype == INGOT_FLOAT ? PICK_ISA(linear_float)->run(args, work)
                                      : linear_wide_run(args, work);
}

static const Builtin kernels[] = {
    KERNEL_AT(K_MATMUL) = {"matmul", tile_matmul, run_linear, sizeof(LinearStep)},
    KERNEL_AT(K_CONV) = {"conv", tile_conv, run_linear, sizeof(LinearStep)},
};

DEFINE_FAMILY(linear_kernels, FAMILY_LINEAR, kernels);
