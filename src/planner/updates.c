#include "planner/updates.h"

#include "kernels/builtin/irregular.h"

typedef struct {
    Arena *arena;
    LIST(const Value *) updates;
    bool overwrites;
} Chain;

static bool starts_at_the_front(const Node *slice) {
    for (int axis = 0; axis < slice->outputs->shape.rank; axis++)
        if (!dim_is(slice->slice.starts[axis], 0) || !dim_is(slice->slice.steps[axis], 1))
            return false;
    return true;
}

/* Which input of its node a value keeps the memory of, or -1. An If has it among those that it
 * captures. A concatenation of fixed size is left alone, since its parts are computed in it. */
static int updated_input(const Value *value) {
    const Node *node = value->node;
    int output = (int)(value - node->outputs);
    switch (node->primitive) {
    case P_RESHAPE: return 0;
    case P_SLICE: return starts_at_the_front(node) ? 0 : -1;
    case P_CONCAT:
        return !shape_is_static(value->shape) && dim_is(shape_span(value->shape, 0, node->axis), 1)
                   ? 0
                   : -1;
    case P_CALL: return node->call.kernel == K_SCATTER ? 0 : -1;
    case P_LOOP: return output < node->loop.carried ? LOOP_FIRST_CARRIED + output : -1;
    default: return -1;
    }
}

static const Value *follow_back(Chain *chain, const Value *value, const Graph *graph);

/* The value that both branches make this result of their If from, or NULL. */
static const Value *follow_branches(Chain *chain, const Value *result) {
    const Graph *bodies[2];
    const Value *sources[2] = {0};
    for (int i = bodies_of(result->node, bodies); i-- > 0;)
        sources[i] =
            follow_back(chain, bodies[i]->outputs.items[result - result->node->outputs], bodies[i]);
    return sources[0] == sources[1] ? sources[0] : NULL;
}

/* The input or outer value that `graph` makes `value` from by updates alone, or NULL. */
static const Value *follow_back(Chain *chain, const Value *value, const Graph *graph) {
    while (value && value->node->graph == graph && !made_by(value, P_INPUT)) {
        const Node *node = value->node;
        Primitive p = node->primitive;
        if (!is_view(p))
            PUSH(chain->arena, chain->updates, value);
        chain->overwrites |= p == P_SLICE || p == P_CALL || p == P_LOOP;
        int input = updated_input(value);
        value = p == P_IF ? follow_branches(chain, value) : input < 0 ? NULL : node->inputs[input];
    }
    return value;
}

void plan_updates(Scheduler *s, const Value *current, const Value *next, Storage *cell) {
    Chain chain = {s->arena};
    if (follow_back(&chain, next, current->node->graph) != current)
        return;
    const Update *update = COPY(s->arena, Update, (&(Update){cell, chain.overwrites}), 1);
    EACH (value, chain.updates) {
        s->updates[(*value)->id] = update;
        s->cells[(*value)->id] = cell;
    }
}

/* Whether it lies in the cell, or is yet to be computed from something that does. */
static bool reads_cell(Scheduler *s, const Value *value, const Storage *cell) {
    if (!value || value->constant)
        return false;
    const View *view = find_view(s, value);
    if (view)
        return view->storage->cell == cell;
    for (int i = 0; i < value->node->input_count; i++)
        if (reads_cell(s, value->node->inputs[i], cell))
            return true;
    return false;
}

static void rescue(Scheduler *s, const Value *value, const Value *update) {
    if (value && value->id < update->node->outputs->id &&
        reads_cell(s, value, s->updates[update->id]->cell))
        put_in_memory(s, value);
}

/* The operand that the node updates where it lies, or -1. */
static int operand_in_place(Scheduler *s, const Value *update) {
    const Node *node = update->node;
    int index = updated_input(update);
    if (node->primitive == P_IF) {
        const Value *source = follow_branches(&(Chain){s->arena}, update);
        for (int i = 1; i < node->input_count; i++)
            index = node->inputs[i] == source ? i : index;
    }
    return is_in_cell(s, node->inputs[index], s->updates[update->id]->cell) ? index : -1;
}

static void rescue_readers(Scheduler *s, const Graph *graph, int position, const Value *update) {
    int spared = operand_in_place(s, update);
    for (int at = position; at < graph->nodes.count; at++) {
        const Node *node = graph->nodes.items[at];
        for (int i = 0; i < node->input_count; i++)
            if (at > position || i != spared)
                rescue(s, node->inputs[i], update);
    }
    EACH (output, graph->outputs)
        rescue(s, *output, update);
}

void prepare_updates(Scheduler *s, const Graph *graph, int position) {
    const Node *node = graph->nodes.items[position];
    for (int i = 0; i < node->output_count; i++) {
        const Update *update = s->updates[node->outputs[i].id];
        if (update && update->overwrites)
            rescue_readers(s, graph, position, &node->outputs[i]);
    }
}
