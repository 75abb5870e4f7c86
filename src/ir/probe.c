#include "ir/probe.h"

Value *summarise_peak(Builder *b, Value *x) {
    Value *zero = ir_number(b, INGOT_DOUBLE, 0);
    if (dtype_kind(x->dtype) != KIND_FLOAT)
        return zero;
    Value *sizes = ir_unary(b, S_ABS, ir_widen(b, x));
    Value *peak = ir_reduce(b, S_MAX, ir_reshape(b, sizes, SHAPE(shape_elements(x->shape))), 1);
    return ir_binary(b, S_MAX, ir_cast(b, ir_squeeze(b, peak, 0), INGOT_DOUBLE), zero);
}

/* The graph's nodes stay as they are, and each summary goes in right after the one that it reads.
 */
static Value **summarise_in_place(Builder *b, Probes probes) {
    Arena *scratch = arena_child(b->arena);
    LIST(int) *by_value = arena_alloc(scratch, (size_t)b->module->value_count, sizeof *by_value);
    for (int i = 0; i < probes.count; i++)
        PUSH(scratch, by_value[probes.items[i].value->id], i);
    Value **results = NEW(b->arena, Value *, probes.count);
    const Graph old = *b->graph;
    b->graph->nodes = (__typeof__(old.nodes)){0};
    EACH (node, old.nodes) {
        PUSH(b->arena, b->graph->nodes, *node);
        b->origin = (*node)->origin;
        for (int i = 0; i < (*node)->output_count; i++)
            EACH (index, by_value[(*node)->outputs[i].id]) {
                const Probe *probe = &probes.items[*index];
                results[*index] = probe->summary ? probe->summary(b, probe->value) : probe->value;
            }
    }
    arena_release(scratch);
    return results;
}

void ir_add_probes(Module *module, Probes probes) {
    Builder *b = builder_create(module);
    b->graph = module->graph;
    Value **results = summarise_in_place(b, probes);
    const __typeof__(module->outputs) ports = module->outputs;
    Values outputs = {0};
    module->outputs = (__typeof__(module->outputs)){0};
    /* The states' ports have to stay the last. */
    int own = ports.count - module->state_count;
    for (int i = 0; i < ports.count + probes.count; i++) {
        bool is_probe = i >= own && i < own + probes.count;
        int old = i < own ? i : i - probes.count;
        PUSH(b->arena, outputs, is_probe ? results[i - own] : b->graph->outputs.items[old]);
        PUSH(b->arena, module->outputs,
             is_probe ? (Port){probes.items[i - own].name, "", PROBE_PART} : ports.items[old]);
    }
    builder_finish(b, outputs.items, outputs.count);
}
