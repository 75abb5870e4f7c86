#include "codegen/heavy.h"
#include "ir/builder.h"
#include "ir/heavy_calls.h"

#include <string.h>

typedef struct {
    const Module *module;
    const Value *weights;
    int64_t hidden, columns, direct_columns;
    int lanes;
} WeightPacking;

static void pack_weights(const void *state, void *out, Arena *temporary) {
    const WeightPacking *p = state;
    const float *weights = ir_evaluate(p->module, p->weights, temporary);
    float *strip = out;
    for (int64_t column = 0, count; column < p->columns; column += count) {
        count = smaller(p->lanes,
                        (column < p->direct_columns ? p->direct_columns : p->columns) - column);
        for (int64_t row = 0; row < p->hidden; row++)
            memcpy(strip + row * p->lanes, weights + row * p->columns + column,
                   (size_t)count * sizeof *strip);
        strip += packed_strip_floats(p->hidden, p->lanes);
    }
}

static const char *packed_weights(const HeavyJob *job, Kernel *k, Recurrence kind) {
    const Value *weights = job->node->inputs[RECURRENT_WEIGHTS];
    int64_t hidden = weights->shape.dims[0].constant;
    WeightPacking *p = NEW(job->arena, WeightPacking, 1);
    *p = (WeightPacking){job->module,
                         weights,
                         hidden,
                         recurrence_gates(kind) * hidden,
                         recurrence_direct_gates(kind) * hidden,
                         job->target->lanes};
    int64_t strips =
        ceil_div(p->direct_columns, p->lanes) + ceil_div(p->columns - p->direct_columns, p->lanes);
    return kernel_packed(
        k, (Packing){weights, arena_printf(job->arena, "recurrent %d %d", kind, p->lanes),
                     (size_t)(strips * packed_strip_floats(hidden, p->lanes)) * sizeof(float),
                     pack_weights, p});
}

static void emit_problem(const HeavyJob *job, Kernel *k, bool packed) {
    const Recurrent *recurrent = job->node->recurrent;
    Value *const *inputs = job->node->inputs;
    const Dim *sizes = job->node->outputs[0].shape.dims;
    kernel_line(k, "const RecurrentProblem problem = {");
    kernel_line(k, ".kind = %d,", recurrence_of(recurrent));
    kernel_line(k, ".steps = %s,", kernel_size(k, sizes[0]));
    kernel_line(k, ".batch = %s,", kernel_size(k, sizes[1]));
    kernel_line(k, ".hidden = %s,", kernel_size(k, sizes[2]));
    kernel_line(k, ".reverse = %d, .input_forget = %d, .packed = %d, .clip = %s,",
                recurrent->reverse, recurrent->input_forget, packed,
                kernel_float(k, recurrent->clip));
    kernel_line(k, ".has_bias = %d, .has_peepholes = %d, .has_lengths = %d,",
                inputs[RECURRENT_BIAS] != NULL, inputs[RECURRENT_PEEPHOLES] != NULL,
                inputs[RECURRENT_LENGTHS] != NULL);
    for (size_t i = 0; i < COUNT(recurrent->activations); i++) {
        GateActivation a = gate_activation(job->arena, recurrent->activations[i]);
        kernel_line(k, ".%c = {%d, %s, %s},", "fgh"[i], a.function, kernel_float(k, a.alpha),
                    kernel_float(k, a.beta));
    }
    kernel_line(k, "};");
}

void emit_recurrent(const HeavyJob *job) {
    static const char *const labels[RECURRENCE_COUNT] = {"rnn", "gru", "lstm", "gru"};
    const Node *node = job->node;
    Recurrence kind = recurrence_of(node->recurrent);
    const Value *weights = node->inputs[RECURRENT_WEIGHTS];
    Dim batch = node->outputs[0].shape.dims[1], hidden = node->outputs[0].shape.dims[2];
    bool packed = weights->constant && dim_is_static(hidden) && hidden.constant > 0;

    Kernel *k = kernel_begin(job, labels[kind]);
    kernel_include(k, "recurrent/recurrent.h");
    emit_problem(job, k, packed);
    kernel_line(k, "const RecurrentData data = {");
    for (int i = 0; i < RECURRENT_INPUTS; i++)
        kernel_line(k, "%s,",
                    !node->inputs[i]                   ? "0"
                    : i == RECURRENT_WEIGHTS && packed ? packed_weights(job, k, kind)
                                                       : kernel_read(k, job->inputs[i]));
    for (int i = 0; i < node->output_count; i++)
        kernel_line(k, "%s,", kernel_write(k, job->outputs[i]));
    kernel_line(k, "};");
    kernel_line(
        k, "if (!recurrent(&problem, &data, activate, work->begin, work->end, work->scratch)) {");
    kernel_line(k, "work->fault.message = BAD_SEQUENCE_LENGTH;");
    kernel_line(k, "return INGOT_KERNEL_INVALID;");
    kernel_line(k, "}");

    /* As sequence_scratch_floats. */
    Dim lines = dim_add(
        dim_mul(dim_ceil_div(hidden, dim_of(SEQUENCE_LINE)), dim_of(SEQUENCE_PARTS)), dim_of(1));
    Dim flops =
        dim_mul(shape_elements(node->inputs[RECURRENT_GATES]->shape), dim_add(hidden, hidden));
    kernel_end(k,
               (KernelWork){
                   .items = dim_ceil_div(batch, dim_of(SEQUENCES_PER_ITEM)),
                   .scratch_bytes = dim_mul(dim_mul(lines, dim_of(SEQUENCE_LINE * sizeof(float))),
                                            dim_min(batch, dim_of(SEQUENCES_AT_ONCE))),
                   .cost = flops,
                   .flops = flops,
                   .slow_path = packed ? NULL : "its weights are not constant",
               });
}
