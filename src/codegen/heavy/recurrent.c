#include "codegen/heavy.h"
#include "codegen/library_call.h"
#include "ir/builder.h"
#include "ir/heavy_calls.h"

_Static_assert((int)RECURRENT_INPUTS == RC_ALL_HIDDEN, "the kernel takes the node's inputs");

typedef struct {
    const Module *module;
    const Value *weights;
    Recurrence kind;
    int lanes;
} RecurrentPacking;

static void pack_weights(const void *state, void *out, Arena *temporary) {
    const RecurrentPacking *p = state;
    recurrent_pack(p->kind, p->weights->shape.dims[0].constant, p->lanes,
                   ir_evaluate(p->module, p->weights, temporary), out);
}

static void pack_bytes(const void *state, void *out, Arena *temporary) {
    const RecurrentPacking *p = state;
    Value *const *factors = p->weights->node->inputs;
    recurrent_pack_bytes(p->weights->shape.dims[0].constant, p->lanes,
                         ir_evaluate(p->module, factors[0], temporary),
                         ir_evaluate(p->module, factors[1], temporary), out);
}

/* The builder has multiplied out quantised weights that are few, or whose scale is 1. */
static WeightPacking choose_packing(const Node *node) {
    const Value *weights = node->inputs[RECURRENT_WEIGHTS];
    if (!weights->constant || shape_is_empty(weights->shape))
        return UNPACKED;
    const Node *scaling = node->recurrent->quantized ? made_by_op(weights, S_MUL) : NULL;
    return scaling && made_by(scaling->inputs[1], P_BROADCAST) ? PACKED_BYTES : PACKED_FLOATS;
}

static View packed_weights(const HeavyJob *job, const Value *weights, Recurrence kind,
                           WeightPacking packing) {
    RecurrentPacking p = {job->module, weights, kind, job->target->lanes};
    const int64_t hidden = weights->shape.dims[0].constant;
    const bool in_bytes = packing == PACKED_BYTES;
    int64_t floats = in_bytes ? recurrent_packed_byte_floats(hidden, p.lanes)
                              : recurrent_packed_floats(kind, hidden, p.lanes);
    const char *key = arena_printf(job->arena, "recurrent %d %d %d", kind, packing, p.lanes);
    return packed_view(job->generator, (Packing){weights, key, (size_t)floats * sizeof(float),
                                                 in_bytes ? pack_bytes : pack_weights,
                                                 COPY(job->arena, RecurrentPacking, &p, 1)});
}

void emit_recurrent(const HeavyJob *job) {
    static const char *const labels[RECURRENCE_COUNT] = {"rnn", "gru", "lstm", "gru"};
    const Node *node = job->node;
    Recurrence kind = recurrence_of(node->recurrent);
    const Value *weights = node->inputs[RECURRENT_WEIGHTS];
    Dim hidden = weights->shape.dims[0];
    const WeightPacking packed = choose_packing(node);

    Launch *call = call_begin(job, L_RECURRENT, sizeof(RecurrentDescriptor),
                              packed == PACKED_BYTES ? "lstm int8" : labels[kind]);
    call_describe_as(call, recurrent_call(job->arena, node).params);
    DESCRIBE(call, RecurrentDescriptor, packed) = dim_of(packed);
    for (int i = 0; i < RECURRENT_INPUTS; i++)
        call_input(job, call,
                   !node->inputs[i]                   ? (View){0}
                   : i == RECURRENT_WEIGHTS && packed ? packed_weights(job, weights, kind, packed)
                                                      : job->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        call_output(job, call, job->outputs[i]);
    call->flops =
        dim_mul(shape_elements(node->inputs[RECURRENT_GATES]->shape), dim_add(hidden, hidden));
    call->slow_path = packed ? NULL : "its weights are not constant";
    call_end(job, call);
}
