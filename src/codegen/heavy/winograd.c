#include "kernels/winograd/winograd.h"

#include "codegen/heavy/product.h"
#include "ir/builder.h"
#include "kernels/gemm/microkernel.h"

#define PROBLEM(field) DESCRIBE(call, WinogradDescriptor, problem.field)

typedef struct {
    const Module *module;
    const Value *value;
    WinogradPlan plan;
} Weights;

static void pack_weights(const void *state, void *out, Arena *temporary) {
    const Weights *w = state;
    const WinogradPlan *plan = &w->plan;
    winograd_pack(plan, ir_evaluate(w->module, w->value, temporary),
                  NEW(temporary, float, plan->points * plan->point_problem.k * plan->product.nr),
                  out);
}

void emit_winograd(const HeavyJob *job) {
    const Node *node = job->node;
    Launch *call = BEGIN_PRODUCT(job, L_WINOGRAD, WinogradDescriptor);
    describe_window(job, call, offsetof(WinogradDescriptor, problem.window));
    PROBLEM(images) = node->outputs->shape.dims[0];
    PROBLEM(columns) = from_end(node->outputs->shape, 1);
    PROBLEM(form) = dim_of(node->product.form);
    PROBLEM(shortcuts) = gemm_shortcuts(node);

    const WinogradDescriptor *d = call_likely_descriptor(job->arena, call);
    Weights *w = COPY(job->arena, Weights, (&(Weights){job->module, node->inputs[PRODUCT_B]}), 1);
    winograd_geometry(PACKING_MICROKERNELS, &d->problem, &d->cpu, &w->plan);
    extend_label(job, call, arena_printf(job->arena, "winograd %s", w->plan.form->name));
    extend_label(job, call, w->plan.product.microkernel->label);
    const int64_t columns = d->problem.columns;
    call_input(job, call, job->inputs[PRODUCT_A]);
    call_input(
        job, call,
        packed_view(job->generator, (Packing){w->value, call->label, (size_t)w->plan.packed_bytes,
                                              pack_weights, w}));
    call_epilogue(job, call, offsetof(WinogradDescriptor, epilogue),
                  (BlockPromise){true, columns <= w->plan.strip_columns ? columns : 0});
    call_end(job, call);
}
