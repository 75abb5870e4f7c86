#include "passes/rewrite.h"

struct ValueRecord {
    Value *replacement;
    Users users;
};

static void find_users(Rewriter *r, const Graph *graph) {
    EACH (node, graph->nodes) {
        for (int i = 0; i < (*node)->input_count; i++)
            if ((*node)->inputs[i])
                PUSH(r->scratch, r->records[(*node)->inputs[i]->id].users, *node);
        const Graph *bodies[2];
        for (int i = 0, count = bodies_of(*node, bodies); i < count; i++)
            find_users(r, bodies[i]);
    }
    EACH (output, graph->outputs)
        PUSH(r->scratch, r->records[(*output)->id].users, NULL);
}

Users users_of(const Rewriter *r, const Value *old) {
    return r->records[old->id].users;
}

Value *rewritten(const Rewriter *r, const Value *old) {
    return old ? r->records[old->id].replacement : NULL;
}

static Value **all_rewritten(const Rewriter *r, Value *const *old, int count) {
    Value **values = NEW(r->scratch, Value *, count);
    for (int i = 0; i < count; i++)
        values[i] = rewritten(r, old[i]);
    return values;
}

Value **operands_of(const Rewriter *r, const Node *node) {
    return all_rewritten(r, node->inputs, node->input_count);
}

Value *rewrite_unchanged(Rewriter *r, const Node *node) {
    return ir_rebuild(r->b, node, operands_of(r, node), NULL).items[0];
}

Value *rewritten_constant(Rewriter *r, const Value *old) {
    if (rewritten(r, old))
        return rewritten(r, old);
    const Node *node = old->node;
    Value **inputs = NEW(r->scratch, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? rewritten_constant(r, node->inputs[i]) : NULL;
    return ir_rebuild(r->b, node, inputs, NULL).items[old - node->outputs];
}

static void replace(Rewriter *r, const Value *old, Value *replacement) {
    if (replacement->dtype != old->dtype || !shape_same(replacement->shape, old->shape))
        arena_fail(r->scratch, INGOT_ERROR_INTERNAL, "a rewrite changed %s %s to %s %s at %s",
                   dtype_name(old->dtype), shape_text(r->scratch, old->shape),
                   dtype_name(replacement->dtype), shape_text(r->scratch, replacement->shape),
                   old->node->origin->text);
    r->records[old->id].replacement = replacement;
}

static Graph *rewrite_graph(Rewriter *r, Builder *b, const Graph *graph);

static void rewrite_node(Rewriter *r, Builder *b, const Node *node) {
    const Graph *old_bodies[2];
    Graph *bodies[2] = {0};
    for (int i = 0, count = bodies_of(node, old_bodies); i < count; i++)
        bodies[i] = rewrite_graph(r, builder_nested(b), old_bodies[i]);
    r->b = b;
    b->origin = node->origin;
    bool offered =
        node->output_count == 1 && is_computed(node->primitive) && !has_effect(node->primitive);
    Value *replacement = offered ? r->rule(r, node) : NULL;
    if (replacement) {
        replace(r, node->outputs, replacement);
        return;
    }
    b->origin = node->origin;
    Values outputs = ir_rebuild(b, node, operands_of(r, node), bodies);
    for (int i = 0; i < node->output_count; i++)
        replace(r, &node->outputs[i], outputs.items[i]);
}

static Graph *rewrite_graph(Rewriter *r, Builder *b, const Graph *graph) {
    EACH (node, graph->nodes)
        rewrite_node(r, b, *node);
    return builder_finish(b, all_rewritten(r, graph->outputs.items, graph->outputs.count),
                          graph->outputs.count);
}

Module *module_copy(Arena *arena, const Module *module) {
    Module *copy = COPY(arena, Module, module, 1);
    /* So that the first pass does not free the shared graph. */
    copy->graph_arena = copy->arena = arena;
    return copy;
}

void rewrite_module(Module *module, Rule *rule, void *state) {
    Arena *scratch = arena_child(module->arena);
    Rewriter r = {NULL, scratch, state, rule,
                  NEW(scratch, struct ValueRecord, module->value_count)};
    find_users(&r, module->graph);
    Arena *old_nodes = module->graph_arena;
    module->graph_arena = arena_child(module->arena);
    module->value_count = 0;
    module->graph = rewrite_graph(&r, builder_create(module), module->graph);
    arena_release(scratch);
    if (old_nodes != module->arena) /* the first graph stays, with the ports' fixed values */
        arena_release(old_nodes);
}

bool has_sizes_within(const Rewriter *r, Value *value, double least, double most) {
    value = before_broadcast(value);
    if (!value->constant)
        return false;
    Arena *arena = arena_child(r->scratch);
    const char *data = ir_evaluate(r->b->module, value, arena);
    int64_t count = shape_elements(value->shape).constant, width = dtype_size(value->dtype);
    bool within = true;
    for (int64_t i = 0; within && i < count; i++) {
        double size = fabs(dtype_read_double(value->dtype, data + i * width));
        within = size >= least && size <= most;
    }
    arena_release(arena);
    return within;
}
