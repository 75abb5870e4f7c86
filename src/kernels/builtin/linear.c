#include "kernels/builtin/linear.h"

#include "kernels/builtin/linear_step.h"
#include "kernels/builtin/operands.h"

/* Keeps the kernels' arithmetic on offsets and scratch sizes far from overflow. */
#define REACH_LIMIT (INT64_C(1) << 56)

enum { A, B, A_ZERO_POINT, B_ZERO_POINTS, BYTE_INPUTS };

static const char *check_types(const ingot_tiling *tiling, bool of_bytes) {
    REQUIRE(tiling->input_count == (of_bytes ? BYTE_INPUTS : 2) && tiling->output_count == 1,
            "it has the wrong number of operands");
    const Operand *in = tiling->inputs, *out = tiling->outputs;
    REQUIRE(of_bytes ? dtype_is_byte(in[A].dtype) && dtype_is_byte(in[B].dtype) &&
                           out->dtype == INGOT_INT32
                     : in[A].dtype == out->dtype && in[B].dtype == out->dtype,
            "the operands' types do not agree");
    REQUIRE(dtype_is_arithmetic(out->dtype) && dtype_size(out->dtype) >= 4,
            "the type is not supported");
    const int rank = out->rank;
    REQUIRE(rank >= 2 && in[A].rank == rank && in[B].rank == rank,
            "the operands' ranks do not agree");
    REQUIRE(in[A].strides[rank - 1] == 1 || in[A].shape[rank - 1] == 1 || operand_elements(in) == 0,
            "the first operand's rows are not contiguous");
    REQUIRE(operand_dense(out), "the output is not dense");
    REQUIRE(!of_bytes || !operand_present(in + A_ZERO_POINT) ||
                operand_is(in + A_ZERO_POINT, in[A].dtype, 0),
            "the first zero point is not one number of its operand's type");
    REQUIRE(!of_bytes || !operand_present(in + B_ZERO_POINTS) ||
                HAS_SHAPE(in + B_ZERO_POINTS, in[B].dtype, 1, out->shape[rank - 1]),
            "the second zero point is not a row of its operand's type");
    return NULL;
}

static Cpu this_cpu(const MicrokernelTable *table) {
    return cpu_of_machine(table->lanes, table->registers, table->features);
}

/* Starts the step as a product, without its sizes. */
static LinearStep *begin_step(ingot_tiling *tiling) {
    const Operand *in = tiling->inputs, *out = tiling->outputs;
    LinearStep *step = tiling->tiling_data;
    *step = (LinearStep){.columns = out->shape[out->rank - 1],
                         .element_bytes = dtype_size(out->dtype),
                         .product = {.groups = 1, .a_type = in[A].dtype, .b_type = in[B].dtype}};
    if (tiling->input_count == BYTE_INPUTS && operand_present(in + B_ZERO_POINTS)) {
        step->product.b_zero_type = in[B].dtype;
        step->product.b_zero_stride = in[B_ZERO_POINTS].strides[1];
    }
    tiling->block_dim = 0;
    return step;
}

static const char *plan_product(ingot_tiling *tiling, LinearStep *step) {
    const MicrokernelTable *table = PICK_ISA(built_in_microkernels);
    const Cpu cpu = this_cpu(table);
    gemm_geometry(table, &step->product, &cpu, &step->product_plan);
    set_workload(tiling, step->product_plan.workload);
    return NULL;
}

static const char *tile_any_matmul(ingot_tiling *tiling, bool of_bytes) {
    const char *problem = check_types(tiling, of_bytes);
    REQUIRE(!problem && tiling->param_count == 0, problem ? problem : "it takes no parameters");
    const Operand *a = &tiling->inputs[A], *b = &tiling->inputs[B], *out = &tiling->outputs[0];
    int m = out->rank - 2, n = m + 1;
    REQUIRE(a->shape[m] == out->shape[m] && a->shape[n] == b->shape[m] &&
                b->shape[n] == out->shape[n],
            "the matrices' sizes do not agree");
    for (int i = 0; i < m; i++)
        REQUIRE(a->shape[i] == out->shape[i] && b->shape[i] == out->shape[i],
                "the batch sizes do not agree");
    REQUIRE(a->shape[n] < REACH_LIMIT >> 12, "the matrices are too large");
    LinearStep *step = begin_step(tiling);
    if (operand_elements(out) == 0)
        return NULL;

    GemmProblem *p = &step->product;
    p->m = a->shape[m], p->n = b->shape[n], p->k = a->shape[n];
    p->a_stride = a->strides[m];
    p->b_depth_stride = b->strides[m], p->b_column_stride = b->strides[n];
    p->batch_rank = m;
    for (int i = 0; i < m; i++)
        p->batch[i] = (BatchAxis){out->shape[i], a->strides[i], b->strides[i]};
    return plan_product(tiling, step);
}

static bool axis_is_sound(const WindowAxis *axis, int64_t channels) {
    enum { TILE_OVERHANG = 64 };
    int64_t moves = saturating_mul(axis->positions + TILE_OVERHANG, axis->stride);
    int64_t reach = larger(larger(moves, saturating_mul(axis->taps, axis->dilation)), axis->pad);
    return saturating_mul(reach, larger(channels, 1)) < REACH_LIMIT;
}

static const char *read_window(const ingot_tiling *tiling, ConvWindow *window) {
    const Operand *x = &tiling->inputs[A], *weights = &tiling->inputs[B];
    *window = (ConvWindow){x->rank - 2, x->strides[0], x->shape[x->rank - 1]};
    for (int i = 0; i < window->rank; i++) {
        const int64_t *params = &tiling->params[1 + 3 * i];
        REQUIRE(params[0] > 0 && params[1] > 0 && params[2] >= 0, "the window is not valid");
        window->axes[i] =
            (WindowAxis){.size = x->shape[1 + i],
                         .step = x->shape[1 + i] > 1 ? x->strides[1 + i] : window->channels,
                         .positions = tiling->outputs[0].shape[1 + i],
                         .taps = weights->shape[i],
                         .stride = params[0],
                         .dilation = params[1],
                         .pad = params[2]};
        REQUIRE(axis_is_sound(&window->axes[i], window->channels), "the window reaches too far");
    }
    return NULL;
}

/* False, with nothing changed, unless the depthwise kernel suits the step's product. */
static bool plan_depthwise(ingot_tiling *tiling, LinearStep *step) {
    const GemmProblem *p = &step->product;
    const DepthwiseProblem problem = {p->window, p->a_type, 1, p->m, p->groups, step->columns};
    const Cpu cpu = this_cpu(PICK_ISA(built_in_microkernels));
    if (p->a_type != INGOT_FLOAT || depthwise_reading(&problem, &cpu) == READS_NOTHING)
        return false;
    step->is_depthwise = true;
    step->depthwise = problem;
    depthwise_geometry(&step->depthwise, &cpu, &step->depthwise_plan);
    set_workload(tiling, step->depthwise_plan.workload);
    return true;
}

static const char *tile_any_conv(ingot_tiling *tiling, bool of_bytes) {
    const char *problem = check_types(tiling, of_bytes);
    REQUIRE(!problem, problem);
    const Operand *x = &tiling->inputs[A], *weights = &tiling->inputs[B],
                  *out = &tiling->outputs[0];
    int rank = out->rank - 2;
    REQUIRE(rank >= 1 && rank <= WINDOW_MAX_RANK && tiling->param_count == 1 + 3 * rank,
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
    LinearStep *step = begin_step(tiling);
    if (operand_elements(out) == 0)
        return NULL;

    GemmProblem *p = &step->product;
    problem = read_window(tiling, &p->window);
    REQUIRE(!problem, problem);
    p->m = operand_span(out, 0, rank + 1), p->n = outputs / groups, p->k = taps * group_inputs;
    p->groups = groups;
    p->b_depth_stride = outputs, p->b_column_stride = 1;
    return p->k && plan_depthwise(tiling, step) ? NULL : plan_product(tiling, step);
}

static const char *tile_matmul(ingot_tiling *tiling) {
    return tile_any_matmul(tiling, false);
}

static const char *tile_conv(ingot_tiling *tiling) {
    return tile_any_conv(tiling, false);
}

static const char *tile_byte_matmul(ingot_tiling *tiling) {
    return tile_any_matmul(tiling, true);
}

static const char *tile_byte_conv(ingot_tiling *tiling) {
    return tile_any_conv(tiling, true);
}

static int32_t run_linear(const void *args, ingot_work *work) {
    return PICK_ISA(run_linear_step)(args, work);
}

static const Builtin kernels[] = {
    KERNEL_AT(K_MATMUL) = {"matmul", tile_matmul, run_linear, sizeof(LinearStep)},
    KERNEL_AT(K_CONV) = {"conv", tile_conv, run_linear, sizeof(LinearStep)},
    KERNEL_AT(K_BYTE_MATMUL) = {"matmul int8", tile_byte_matmul, run_linear, sizeof(LinearStep)},
    KERNEL_AT(K_BYTE_CONV) = {"conv int8", tile_byte_conv, run_linear, sizeof(LinearStep)},
};

DEFINE_FAMILY(linear_kernels, FAMILY_LINEAR, kernels);
