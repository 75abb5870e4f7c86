#include "codegen/generator.h"
#include "codegen/heavy/product.h"
#include "ir/builder.h"
#include "kernels/gemm/microkernel.h"

#include <inttypes.h>

#define PROBLEM(field) DESCRIBE(call, GemmDescriptor, problem.field)

enum {
    /* A zero point within this of the lowest byte leaves the activations small without centring. */
    MAX_LIFT = 16,
    /* A product no larger than these is over so soon that a call's own cost shows. */
    MAX_INLINED_ROWS = 4,
    MAX_INLINED_TERMS = 1 << 16,
};

/* The constant that B is, or that it repeats over the batch. NULL if it cannot be packed now. */
static const Value *constant_weights(const Node *node) {
    const Value *b = node->inputs[PRODUCT_B], *zero = product_input(node, PRODUCT_B_ZERO);
    const Value *source = before_broadcast(node->inputs[PRODUCT_B]);
    if (node->primitive == P_MATMUL &&
        dim_same(from_end(source->shape, 2), from_end(b->shape, 2)) &&
        dim_same(from_end(source->shape, 1), from_end(b->shape, 1)))
        b = source;
    return b->constant && !shape_is_empty(b->shape) && (!zero || zero->constant) ? b : NULL;
}

static bool is_centred(const Node *node) {
    const Value *zero_point = product_input(node, PRODUCT_A_ZERO);
    const DType dtype = node->inputs[PRODUCT_A]->dtype;
    double zero = 0;
    return dtype_is_byte(dtype) && ((zero_point && !ir_uniform_number(zero_point, &zero)) ||
                                    zero - (dtype == INGOT_INT8 ? INT8_MIN : 0) > MAX_LIFT);
}

static Dim type_of(const Value *value) {
    return dim_of(value ? value->dtype : INGOT_UNDEFINED);
}

static void describe_batch(const HeavyJob *job, Launch *call, const Value *weights) {
    const Strided a = job->inputs[PRODUCT_A].layout, b = job->inputs[PRODUCT_B].layout;
    const int rank = a.shape.rank - 2;
    PROBLEM(batch_rank) = dim_of(rank);
    for (int64_t i = rank - 1, matrices = 1; i >= 0; i--) {
        const int64_t own = weights ? weights->shape.dims[i].constant : 1;
        PROBLEM(batch[i].size) = a.shape.dims[i];
        PROBLEM(batch[i].a_stride) = a.strides[i];
        PROBLEM(batch[i].b_stride) = weights ? dim_of(own == 1 ? 0 : matrices) : b.strides[i];
        matrices *= own;
    }
}

static void describe(const HeavyJob *job, Launch *call, const Value *weights) {
    const Node *node = job->node;
    const Shape out = node->outputs->shape;
    const Strided a = job->inputs[PRODUCT_A].layout, b = job->inputs[PRODUCT_B].layout;
    const int last = out.rank - 1;
    PROBLEM(groups) = dim_of(node->product.groups);
    PROBLEM(n) = dim_div(out.dims[last], dim_of(node->product.groups));
    PROBLEM(k) = product_depth(node);
    PROBLEM(shortcuts) = gemm_shortcuts(node);
    PROBLEM(a_type) = type_of(node->inputs[PRODUCT_A]);
    PROBLEM(a_is_centred) = dim_of(is_centred(node));
    PROBLEM(b_type) = type_of(node->inputs[PRODUCT_B]);
    PROBLEM(b_zero_type) = type_of(product_input(node, PRODUCT_B_ZERO));
    PROBLEM(b_scale_type) = type_of(product_input(node, PRODUCT_B_SCALE));
    PROBLEM(b_block) = dim_of(node->product.block);
    PROBLEM(b_is_constant) = dim_of(weights != NULL);
    if (!weights && product_input(node, PRODUCT_B_ZERO))
        PROBLEM(b_zero_stride) = job->inputs[PRODUCT_B_ZERO].layout.strides[1];
    if (node->primitive == P_CONV) {
        PROBLEM(m) = shape_span(out, 0, last);
        PROBLEM(b_depth_stride) = out.dims[last];
        PROBLEM(b_column_stride) = dim_of(1);
        describe_window(job, call, offsetof(GemmDescriptor, problem.window));
        return;
    }
    PROBLEM(m) = out.dims[last - 1];
    PROBLEM(a_stride) = a.strides[last - 1];
    PROBLEM(b_depth_stride) = b.strides[last - 1];
    PROBLEM(b_column_stride) = b.strides[last];
    describe_batch(job, call, weights);
}

typedef struct {
    const Module *module;
    const Node *node;
    const Value *weights;
    const GemmPlan *plan;
    int64_t matrices;
} Weights;

static const void *evaluate_input(const Weights *w, int input, Arena *temporary) {
    const Value *value = product_input(w->node, input);
    return value ? ir_evaluate(w->module, value, temporary) : NULL;
}

static void pack_weights(const void *state, void *out, Arena *temporary) {
    const Weights *w = state;
    const GemmProblem *p = w->plan->problem;
    MatrixB b = {.data = ir_evaluate(w->module, w->weights, temporary),
                 .depth_stride = p->groups * p->n,
                 .column_stride = 1,
                 .zero_points = evaluate_input(w, PRODUCT_B_ZERO, temporary),
                 .scales = evaluate_input(w, PRODUCT_B_SCALE, temporary),
                 .zero_stride = 1};
    for (int64_t i = 0; i < w->matrices; i++) {
        gemm_pack(w->plan, &b, (char *)out + i * p->groups * w->plan->group_bytes);
        b.data = (const char *)b.data + p->k * b.depth_stride * dtype_size(w->weights->dtype);
    }
}

static Packing packing_for(const HeavyJob *job, const GemmPlan *plan, const Value *weights) {
    const GemmProblem *p = plan->problem;
    const int64_t matrices = shape_elements(weights->shape).constant / (p->k * p->groups * p->n);
    const Weights w = {job->module, job->node, weights, plan, matrices};
    const char *key = arena_printf(job->arena, "%d %" PRId64 " %" PRId64 " %" PRId64 " %p %p",
                                   plan->row, p->shortcuts, p->groups, p->k,
                                   (const void *)product_input(job->node, PRODUCT_B_ZERO),
                                   (const void *)product_input(job->node, PRODUCT_B_SCALE));
    return (Packing){weights, key, (size_t)(matrices * p->groups * plan->group_bytes), pack_weights,
                     COPY(job->arena, Weights, &w, 1)};
}

static void complete_label(const HeavyJob *job, Launch *call, const GemmPlan *plan) {
    const char *own = plan->microkernel->label;
    extend_label(job, call, plan->problem->groups > 1 ? "grouped" : NULL);
    if (job->node->input_count == PRODUCT_INPUTS)
        extend_label(job, call,
                     arena_printf(job->arena, "%s weights%s", dtype_name(plan->problem->b_type),
                                  own ? "," : ""));
    extend_label(job, call, own);
}

static bool is_small(const HeavyJob *job, const GemmPlan *plan) {
    const GemmProblem *p = plan->problem;
    const Strided a = job->inputs[PRODUCT_A].layout;
    const bool is_static = shape_is_static(a.shape) &&
                           (plan->m == 1 || shape_is_static((Shape){a.shape.rank, a.strides}));
    return is_static && plan->batch_rank == 0 && plan->m <= MAX_INLINED_ROWS &&
           plan->m * p->k * p->n <= MAX_INLINED_TERMS && p->b_type == INGOT_FLOAT &&
           !p->shortcuts && p->groups == 1 && !plan->has_window;
}

/* As generated code, it can join its neighbours in a super kernel. */
static void emit_small(const HeavyJob *job, const Launch *call, const GemmPlan *plan,
                       Packing packing) {
    const bool by_dots = plan->width_unit == 1; /* only f32_dots leaves its panels unpadded */
    Kernel *k = kernel_begin(job, call->label);
    kernel_include(k, "gemm/inlined.h");
    const char *a = kernel_read(k, job->inputs[PRODUCT_A]), *b = kernel_packed(k, packing);
    kernel_line(k,
                "rows_by_%s((SmallProduct){%s, %s, .rows = %" PRId64 ", .a_stride = %" PRId64
                ", .depth = %" PRId64 ", .columns = %" PRId64 ", .nr = %" PRId64 "}, %s, args);",
                by_dots ? "dots" : "panels", a, b, plan->m, plan->a_stride, plan->problem->k,
                plan->problem->n, plan->nr, kernel_epilogue(k));
    kernel_end(k, (KernelWork){.items = dim_of(1),
                               .cost = dim_of(plan->workload.cost),
                               .flops = call->flops});
}

void emit_gemm(const HeavyJob *job) {
    const Value *weights = constant_weights(job->node);
    Launch *call = BEGIN_PRODUCT(job, L_GEMM, GemmDescriptor);
    describe(job, call, weights);
    const GemmDescriptor *likely = call_likely_descriptor(job->arena, call);
    GemmPlan *plan = NEW(job->arena, GemmPlan, 1);
    gemm_geometry(PACKING_MICROKERNELS, &likely->problem, &likely->cpu, plan);
    complete_label(job, call, plan);
    View b = job->inputs[PRODUCT_B];
    BlockPromise blocks = {0};
    if (weights) {
        const Packing packing = packing_for(job, plan, weights);
        PROBLEM(b_packed_by) = dim_of(1 + plan->row);
        if (!job->generator->task->interpreted && is_small(job, plan)) {
            emit_small(job, call, plan, packing);
            return;
        }
        b = packed_view(job->generator, packing);
        if (plan->problem->groups == 1)
            blocks = (BlockPromise){true, plan->panels == 1 ? plan->problem->n : 0};
    }
    call_input(job, call, job->inputs[PRODUCT_A]);
    call_input(job, call, b);
    call_input(job, call, product_view(job, PRODUCT_A_ZERO));
    call_input(job, call,
               weights ? (View){.dtype = INGOT_UNDEFINED} : product_view(job, PRODUCT_B_ZERO));
    call_epilogue(job, call, offsetof(GemmDescriptor, epilogue), blocks);
    call_end(job, call);
}
