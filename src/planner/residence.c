#include "planner/residence.h"

enum {
    /* Bounds a nest's registers and compile time, and the depth of recursion in building it. */
    MAX_NEST_NODES = 64,
    MAX_CONCAT_NESTING = 256,
    /* Up to this cost, computing a value again beats storing and loading it. */
    MAX_RECOMPUTED_COST = 2,
    /* A number that follows from sizes in this many steps is computed wherever it is needed. */
    MAX_SIZE_STEPS = 12,
    /* A computed constant this small is stored even if what it is made from is smaller. */
    MAX_WIDENED_BYTES = 64 << 10,
};

/* A use from within the loops of one nest. */
typedef struct {
    int *nest_size;   /* counts the nest's nodes, and identifies it */
    const Node *view; /* the nearest view on the way, which changes the index */
    bool repeated;    /* an element is read many times */
    bool whole;       /* the nest does nothing but put this value somewhere */
} Use;

/* What is known of a value from its users, which are visited first. */
typedef struct {
    int loop_uses;
    Use first;
    bool shared;   /* used by several nests, or at several indices */
    bool repeated; /* by any use */
    bool feeds_recomputation;
    bool needs_memory;
    LayoutNeed layout;
    const Node *concat; /* one that could hold it */
    Dim concat_start;
    int nesting;   /* of the concatenations round it */
    int handed_on; /* how many concatenations in a row would pass their destination down to it */

    /* From the forward walk. */
    int users;
    const Node *last_user;
    bool reshaped;
    int size_steps; /* for one number that follows from sizes: the nodes that compute it; else 0 */
    int64_t constant_bytes; /* the size of the constants that it is made from */
} Demand;

typedef struct {
    Arena *arena;
    const BackEnd *back_end;
    Demand *demands;
    Placement *placements;
} Placer;

/* Forward: users, constants and layouts. */

static void count_users(Placer *p, const Graph *graph) {
    EACH (each, graph->nodes) {
        const Node *node = *each;
        for (int i = 0; i < node->input_count; i++) {
            if (!node->inputs[i])
                continue;
            p->demands[node->inputs[i]->id].users++;
            p->demands[node->inputs[i]->id].last_user = node;
            p->demands[node->inputs[i]->id].reshaped |= node->primitive == P_RESHAPE;
        }
        const Graph *bodies[2];
        for (int i = bodies_of(node, bodies); i-- > 0;)
            count_users(p, bodies[i]);
    }
    EACH (output, graph->outputs)
        p->demands[(*output)->id].users++;
}

/* A constant is stored unless that would blow it up, as it would a broadcast or widened weights. */
static bool is_worth_storing(Placer *p, const Value *value) {
    const Node *node = value->node;
    int64_t bytes =
        dim_mul(shape_elements(value->shape), dim_of(dtype_size(value->dtype))).constant;
    int64_t source_bytes = node->primitive == P_CONSTANT ? bytes : 0;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            source_bytes += p->demands[node->inputs[i]->id].constant_bytes;
    p->demands[value->id].constant_bytes = smaller(smaller(source_bytes, bytes), DIM_LIMIT);
    if (bytes > source_bytes && (is_view(node->primitive) || bytes > MAX_WIDENED_BYTES))
        return false;
    p->demands[value->id].constant_bytes = bytes;
    return true;
}

/* The node that reads `value`, if no other does and it is such a primitive. */
static const Node *sole_user(const Placer *p, const Value *value, Primitive primitive) {
    const Demand *demand = &p->demands[value->id];
    const Node *user = demand->last_user;
    return demand->users == 1 && user && user->primitive == primitive ? user : NULL;
}

/* Attention can write its heads straight into the order that its one user transposes them to,
 * perhaps after a reshape. */
static Strided natural_layout(Placer *p, const Value *value) {
    Strided dense = strided_dense(p->arena, value->shape);
    if (value->node->primitive != P_ATTENTION || !node_has_emitter(p->back_end, value->node))
        return dense;
    const Node *reshape = sole_user(p, value, P_RESHAPE);
    const Value *source = reshape ? reshape->outputs : value;
    const Node *transpose = sole_user(p, source, P_TRANSPOSE);
    if (!transpose)
        return dense;
    const Dim *transposed = shape_strides(p->arena, transpose->outputs->shape);
    Dim *strides = NEW(p->arena, Dim, source->shape.rank);
    for (int axis = 0; axis < source->shape.rank; axis++)
        strides[transpose->order[axis]] = transposed[axis];
    Strided layout = {dim_of(0), source->shape, strides};
    Node back = {P_RESHAPE, .outputs = (Value *)value};
    if (reshape && !strided_view(p->arena, &back, layout, &layout))
        return dense;
    return strided_meets(layout, LAYOUT_UNIT_INNER) ? layout : dense;
}

static int count_size_steps(const Placer *p, const Value *value) {
    const Node *node = value->node;
    if (!dim_is(shape_elements(value->shape), 1))
        return 0;
    if (value->constant || node->primitive == P_SIZES)
        return 1;
    if (!is_elementwise(node->primitive) && !is_view(node->primitive))
        return 0;
    int steps = 1;
    for (int i = 0; i < node->input_count; i++) {
        if (!p->demands[node->inputs[i]->id].size_steps)
            return 0;
        steps += p->demands[node->inputs[i]->id].size_steps;
    }
    return steps <= MAX_SIZE_STEPS ? steps : 0;
}

static void lay_out_value(Placer *p, const Value *value) {
    const Node *node = value->node;
    Placement *placement = &p->placements[value->id];
    p->demands[value->id].size_steps = count_size_steps(p, value);
    if (value->constant && is_worth_storing(p, value))
        placement->residence = RESIDES_IN_FILE;
    if (placement->residence == RESIDES_IN_FILE || !is_view(node->primitive)) {
        placement->layout = natural_layout(p, value);
        return;
    }
    Strided source = p->placements[node->inputs[0]->id].layout;
    if (!source.strides || !strided_view(p->arena, node, source, &placement->layout))
        placement->layout = (Strided){0};
}

static void lay_out(Placer *p, const Graph *graph) {
    EACH (input, graph->inputs)
        lay_out_value(p, *input);
    EACH (node, graph->nodes) {
        const Graph *bodies[2];
        for (int i = bodies_of(*node, bodies); i-- > 0;)
            lay_out(p, bodies[i]);
        for (int i = 0; i < (*node)->output_count; i++)
            lay_out_value(p, &(*node)->outputs[i]);
    }
}

/* Backward: demands. */

static void need_memory(Placer *p, const Value *value, LayoutNeed layout) {
    Demand *demand = &p->demands[value->id];
    demand->needs_memory = true;
    if (layout > demand->layout)
        demand->layout = layout;
}

static void use_in_loops(Placer *p, const Value *value, Use use) {
    Demand *demand = &p->demands[value->id];
    if (demand->loop_uses++ == 0)
        demand->first = use;
    demand->shared |= demand->first.nest_size != use.nest_size || demand->first.view != use.view;
    demand->repeated |= use.repeated;
}

static Use new_nest(Placer *p) {
    return (Use){.nest_size = NEW(p->arena, int, 1)};
}

/* For a value that is put into a part of a concatenation, or into a result of control flow. */
static void use_whole(Placer *p, const Value *value) {
    if (!type_fits_loops(p->back_end, value->dtype)) {
        need_memory(p, value, LAYOUT_ANY);
        return;
    }
    Use use = new_nest(p);
    use.whole = true;
    use_in_loops(p, value, use);
}

static bool is_broadcast_or_scalar(const Value *value) {
    return value->node->primitive == P_BROADCAST || dim_is(shape_elements(value->shape), 1);
}

/* Recomputing pays for a cheap operation on one tensor that is in memory in any case. */
static bool recomputing_pays(const Placer *p, const Node *node) {
    if (p->demands[node->outputs->id].feeds_recomputation || node->primitive != P_SCALAR ||
        scalar_ops[node->op].cost > MAX_RECOMPUTED_COST)
        return false;
    int tensors = 0;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (is_broadcast_or_scalar(input))
            continue;
        if (++tensors > 1 ||
            (p->demands[input->id].users == 1 && input->node->primitive != P_INPUT))
            return false;
    }
    return true;
}

/* Whether a value that loops can compute has to be computed by a nest of its own. */
static bool needs_own_nest(const Placer *p, const Node *node) {
    const Demand *demand = &p->demands[node->outputs->id];
    if (demand->needs_memory || *demand->first.nest_size >= MAX_NEST_NODES ||
        demand->handed_on >= MAX_CONCAT_NESTING)
        return true;
    if (node->primitive == P_REDUCE || node->primitive == P_CONCAT)
        return demand->loop_uses > 1 || !demand->first.whole;
    if (is_view(node->primitive) || node->input_count == 0 || demand->size_steps)
        return false;
    if (demand->repeated && !dim_is(shape_elements(node->outputs->shape), 1))
        return true;
    return demand->shared && !recomputing_pays(p, node);
}

static bool has_outer_axes(const Value *value, int axis) {
    return !dim_is(shape_elements((Shape){axis, value->shape.dims}), 1);
}

static void use_operands(Placer *p, const Node *node, Use use, bool shared) {
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (node->primitive == P_CONCAT) {
            use_whole(p, input);
            if (p->placements[node->outputs->id].residence != RESIDES_IN_MEMORY)
                p->demands[input->id].handed_on = p->demands[node->outputs->id].handed_on + 1;
        } else if (node->primitive == P_GATHER && i == 0) {
            need_memory(p, input, gathers_many_rows(node) ? LAYOUT_UNIT_INNER : LAYOUT_ANY);
            use.view = node;
            use.repeated |= has_outer_axes(input, node->axis);
        } else {
            use_in_loops(p, input, use);
            p->demands[input->id].shared |= shared;
            p->demands[input->id].feeds_recomputation |= shared;
        }
    }
}

/* A concatenation of known size gets its memory early, so that its parts can be computed there. */
static void offer_places(Placer *p, const Node *concat) {
    if (!shape_is_static(concat->outputs->shape) ||
        p->demands[concat->outputs->id].nesting == MAX_CONCAT_NESTING)
        return;
    Dim start = dim_of(0);
    for (int i = 0; i < concat->input_count; i++) {
        Demand *demand = &p->demands[concat->inputs[i]->id];
        if (concat->inputs[i]->node->graph == concat->graph) {
            demand->concat = concat;
            demand->nesting = p->demands[concat->outputs->id].nesting + 1;
            demand->concat_start = start;
        }
        start = dim_add(start, concat->inputs[i]->shape.dims[concat->axis]);
    }
}

/* Takes such an offer unless the other users would need a dense copy after all. */
static bool take_offered_place(Placer *p, const Value *value) {
    const Demand *demand = &p->demands[value->id];
    if (!demand->concat ||
        (demand->users > 1 &&
         (demand->layout == LAYOUT_DENSE || demand->reshaped || is_view(value->node->primitive))))
        return false;
    Placement *placement = &p->placements[value->id];
    placement->concat = demand->concat;
    placement->concat_start = demand->concat_start;
    return true;
}

static void place_loop_node(Placer *p, const Node *node) {
    const Value *value = node->outputs;
    const Demand *demand = &p->demands[value->id];
    Placement *placement = &p->placements[value->id];
    if (is_view(node->primitive) && demand->needs_memory && placement->layout.strides &&
        strided_meets(placement->layout, demand->layout)) {
        need_memory(p, node->inputs[0], LAYOUT_ANY);
        return;
    }
    bool own_nest = take_offered_place(p, value) || needs_own_nest(p, node);
    Use use = own_nest ? new_nest(p) : demand->first;
    if (own_nest)
        placement->residence = RESIDES_IN_MEMORY;
    if (own_nest && node->primitive == P_CONCAT)
        offer_places(p, node);
    ++*use.nest_size;
    use.whole = false;
    use.repeated = (!own_nest && demand->repeated) || node->primitive == P_BROADCAST;
    if (is_view(node->primitive))
        use.view = node;
    bool shared = !own_nest && demand->shared;
    if (shared && is_view(node->primitive)) {
        use_in_loops(p, node->inputs[0], use);
        p->demands[node->inputs[0]->id].shared = true;
    } else {
        use_operands(p, node, use, shared);
    }
}

static bool can_be_epilogue_source(Placer *p, const Node *node) {
    if (!node_takes_epilogue(p->back_end, node) || take_offered_place(p, node->outputs))
        return false;
    const Demand *demand = &p->demands[node->outputs->id];
    return !demand->needs_memory && !demand->shared && !demand->repeated;
}

static void place_graph(Placer *p, const Graph *graph);

static void place_bodies(Placer *p, const Node *node) {
    const Graph *bodies[2];
    for (int i = bodies_of(node, bodies); i-- > 0;) {
        for (int j = 0; j < bodies[i]->outputs.count; j++) {
            /* A loop's condition and carried values are all computed before any is replaced. */
            if (node->primitive == P_LOOP && j <= node->loop.carried)
                need_memory(p, bodies[i]->outputs.items[j], LAYOUT_ANY);
            else
                use_whole(p, bodies[i]->outputs.items[j]);
        }
        place_graph(p, bodies[i]);
    }
}

static void place_kernel_node(Placer *p, const Node *node) {
    place_bodies(p, node);
    if (!is_view(node->primitive) && !can_be_epilogue_source(p, node))
        for (int i = 0; i < node->output_count; i++)
            if (p->placements[node->outputs[i].id].residence == RESIDES_NOWHERE)
                p->placements[node->outputs[i].id].residence = RESIDES_IN_MEMORY;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        /* Weights are widened or rearranged while compiling, whatever that does to their size. */
        if (input && input->constant && is_heavy(node->primitive) &&
            input->node->primitive != P_BROADCAST)
            p->placements[input->id].residence = RESIDES_IN_FILE;
        else if (input)
            need_memory(p, input, layout_needed(node, i));
    }
}

static bool is_needed(const Placer *p, const Node *node) {
    if (has_effect(node->primitive))
        return true;
    for (int i = 0; i < node->output_count; i++) {
        int id = node->outputs[i].id;
        if (p->placements[id].residence != RESIDES_IN_FILE &&
            (p->demands[id].needs_memory || p->demands[id].loop_uses))
            return true;
    }
    return false;
}

static void place_graph(Placer *p, const Graph *graph) {
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = graph->nodes.items[i];
        if (node->primitive == P_INPUT || !is_needed(p, node))
            continue;
        if (node_fits_loops(p->back_end, node))
            place_loop_node(p, node);
        else
            place_kernel_node(p, node);
    }
}

const Placement *place_values(Arena *arena, const Module *module, const BackEnd *back_end) {
    Placer p = {.arena = arena,
                .back_end = back_end,
                .demands = NEW(arena, Demand, module->value_count),
                .placements = NEW(arena, Placement, module->value_count)};
    count_users(&p, module->graph);
    lay_out(&p, module->graph);
    EACH (output, module->graph->outputs)
        need_memory(&p, *output, LAYOUT_DENSE);
    place_graph(&p, module->graph);
    return p.placements;
}
