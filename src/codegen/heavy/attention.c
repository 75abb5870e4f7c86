#include "kernels/attention/attention.h"

#include "codegen/heavy.h"
#include "codegen/library_call.h"
#include "ir/heavy_calls.h"
#include "passes/per_target/problems.h"

_Static_assert((int)ATTENTION_INPUTS == AT_RESULT, "the kernel takes the node's inputs");

void emit_attention(const HeavyJob *job) {
    const Node *node = job->node;
    Launch *call = call_begin(job, L_ATTENTION, sizeof(AttentionDescriptor), "attention");
    call_describe_as(call, attention_call(job->arena, node).params);
    DESCRIBE(call, AttentionDescriptor, products) = dim_of(attention_products(node, job->target));
    for (int i = 0; i < ATTENTION_INPUTS; i++)
        call_input(job, call, node->inputs[i] ? job->inputs[i] : (View){0});
    call_output(job, call, job->outputs[0]);

    Shape q = node->inputs[ATTENTION_Q]->shape, v = node->inputs[ATTENTION_V]->shape;
    Dim scores = dim_mul(shape_span(q, 0, q.rank - 1), from_end(v, 2));
    call->flops = dim_mul(scores, dim_mul(dim_add(from_end(q, 1), from_end(v, 1)), dim_of(2)));
    call_end(job, call);
}
