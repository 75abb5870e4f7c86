#include "planner/state.h"

#include "base/map.h"
#include "ir/builder.h"
#include "ir/state.h"

#include <string.h>

enum { DEFAULT_CAPACITY = 8192 };

static int first_state(const Module *module, int port_count) {
    return port_count - module->state_count;
}

static int64_t capacity_of(const Module *module) {
    return module->state_capacity ? module->state_capacity : DEFAULT_CAPACITY;
}

static bool is_given(const Map *given, Dim size) {
    return dim_is_static(size) || map_get(given, &size, sizeof size);
}

/* The size of another input that has the same name, or NULL. */
static const Dim *namesake(const Map *named, Dim size) {
    const DimAtom *symbol = dim_as_symbol(size);
    return symbol ? map_get(named, symbol->name, strlen(symbol->name)) : NULL;
}

/* An open size that no other input gives starts as its next value if that is given, as a batch
 * without a name does, and otherwise as 0. */
static Dim initial_size(Scheduler *s, const Map *given, const Map *named, const State *state,
                        int axis) {
    Dim size = state->past->shape.dims[axis], next = state->present->shape.dims[axis];
    bool grows = state->capacity && axis == state->axis;
    if (!is_given(given, size) && !grows && namesake(named, size))
        return *namesake(named, size);
    if (is_given(given, size) || is_given(given, next))
        return is_given(given, size) ? size : next;
    const DimAtom *choice =
        dim_as_atom(next); /* as broadcasting the two against each other gives */
    if (choice && choice->op == SIZE_SELECT &&
        (is_given(given, choice->b) || is_given(given, choice->c)))
        return is_given(given, choice->b) ? choice->b : choice->c;
    if (dim_same(size, next))
        arena_fail(s->arena, INGOT_ERROR_ARGUMENT,
                   "--state: nothing says how long axis %d of '%s' %s is, since it does not grow "
                   "and no other input shares it; fix it with --shape or --dim",
                   axis, state->name, shape_text(s->arena, state->past->shape));
    return dim_of(0);
}

/* Whether `next` is the state with more after it. */
static bool appends_to(const State *state, const Value *next) {
    const Node *concat = made_by(next, P_CONCAT);
    if (!concat || before_conforming(concat->inputs[0], concat->axis) != state->past)
        return false;
    Shape shape = state->past->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != concat->axis && dim_same(shape.dims[axis], shape.dims[concat->axis]))
            return false;
    return dim_as_symbol(shape.dims[concat->axis]) &&
           (!state->capacity || state->axis == concat->axis);
}

static bool leaves_alone(const State *state, const Value *next) {
    return before_conforming(next, -1) == state->past;
}

/* The state's block when it is full, for a value of this shape. */
static Shape full_shape(Scheduler *s, const State *state, Shape shape) {
    Dim *dims = COPY(s->arena, Dim, shape.dims, shape.rank);
    /* Some exports leave a head's size open. A known stride is faster, and checked to be equal. */
    for (int axis = 0; axis < shape.rank; axis++)
        if (dim_is_static(state->present->shape.dims[axis]))
            dims[axis] = state->present->shape.dims[axis];
    dims[state->axis] = dim_of(state->capacity);
    Shape full = {shape.rank, dims};
    if (dim_magnitude(shape_elements(full)) > DIM_LIMIT)
        arena_fail(s->arena, INGOT_ERROR_ARGUMENT,
                   "state '%s' would be too large as %s; lower --state-capacity", state->name,
                   shape_text(s->arena, full));
    return full;
}

/* The state and the P_CONCAT `next` are one block with the strides of a full state. Only the new
 * part is written, so the two never conflict. Returns the storage that `next` knows it by. */
static Storage *share_memory(Scheduler *s, State *state, const Value *next, Storage *input) {
    state->axis = next->node->axis;
    state->capacity = capacity_of(s->schedule->module);
    Shape full = full_shape(s, state, state->past->shape);
    View view = {input, state->past->dtype, strided_dense(s->arena, full)};
    input->elements = shape_elements(full);
    view.layout.shape = state->past->shape;
    set_view(s, state->past, view);

    view.storage = storage_create(s->schedule, STORAGE_OUTPUT, view.dtype, input->elements);
    view.layout.shape = next->shape;
    s->homes[next->id] = COPY(s->arena, View, &view, 1);
    s->appended_states[next->id] = state;
    return view.storage;
}

static int count_uses(const Graph *graph, const Value *value) {
    int uses = 0;
    EACH (node, graph->nodes)
        for (int i = 0; i < (*node)->input_count; i++)
            uses += (*node)->inputs[i] == value;
    EACH (output, graph->outputs)
        uses += *output == value;
    return uses;
}

/* A branch of an If may leave the state where it is. The next value is then in one of two blocks,
 * depending on the branch, so nothing else may read it. */
static void plan_branches(Scheduler *s, State *state, Storage *input) {
    const Module *module = s->schedule->module;
    const Node *choice = state->present->node;
    const Graph *bodies[2];
    if (count_uses(module->graph, state->present) > 1)
        return;
    for (int i = bodies_of(choice, bodies); i-- > 0;) {
        const Value *next = bodies[i]->outputs.items[state->present - choice->outputs];
        bool appends = appends_to(state, next) && next->node->graph == bodies[i] &&
                       !s->appended_states[next->id];
        if (appends)
            share_memory(s, state, next, input)->cell = input;
        if ((appends || leaves_alone(state, next)) && !state_may_stay(state))
            state->stays = dim_symbol(module->dims, "stays", 0, 1);
    }
}

void plan_states(Scheduler *s) {
    Schedule *schedule = s->schedule;
    const Module *module = schedule->module;
    const Graph *graph = module->graph;
    int inputs = first_state(module, graph->inputs.count);
    int outputs = first_state(module, graph->outputs.count);
    Map given = {.arena = s->arena}, named = given;
    for (int i = 0; module->state_count && i < inputs; i++) {
        Shape shape = graph->inputs.items[i]->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            const Dim *size = &shape.dims[axis];
            *map_slot(&given, size, sizeof(Dim)) = &given;
            const DimAtom *symbol = dim_as_symbol(*size);
            if (symbol && !namesake(&named, *size))
                *map_slot(&named, symbol->name, strlen(symbol->name)) = (void *)size;
        }
    }
    schedule->states = NEW(s->arena, State, module->state_count);
    for (int i = 0; i < module->state_count; i++) {
        State *state = &schedule->states[i];
        *state = (State){module->inputs.items[inputs + i].name, graph->inputs.items[inputs + i],
                         graph->outputs.items[outputs + i]};
        Storage *input = schedule->inputs[inputs + i];
        if (made_by(state->present, P_IF))
            plan_branches(s, state, input);
        else if (appends_to(state, state->present))
            share_memory(s, state, state->present, input)->port = outputs + i;
        for (int axis = 0; axis < state->past->shape.rank; axis++)
            PUSH(s->arena, state->initial, initial_size(s, &given, &named, state, axis));
    }
}

static void add_check(Scheduler *s, Dim condition, const char *message, Dim first, Dim second) {
    if (dim_lowest(condition) > 0)
        return;
    Check check = {condition, message};
    PUSH(s->arena, check.values, first);
    PUSH(s->arena, check.values, second);
    PUSH(s->arena, s->stage->checks, check);
}

static void check_capacity(Scheduler *s, const State *state, Shape next, int axis) {
    Dim size = next.dims[axis];
    Dim capacity = dim_of(capacity_of(s->schedule->module));
    add_check(s, dim_less(size, dim_add(capacity, dim_of(1))),
              arena_printf(s->arena,
                           "state '%s' is full: it would grow to {} along axis %d, and its "
                           "capacity is {}; reset it, or compile with a larger --state-capacity",
                           without_holes(s->arena, state->name), axis),
              size, capacity);
}

static const State *state_of_output(const Scheduler *s, int port) {
    const Module *module = s->schedule->module;
    int index = port - first_state(module, module->outputs.count);
    return index < 0 ? NULL : &s->schedule->states[index];
}

/* On every axis but `growing`, which may be -1. */
static void check_steady(Scheduler *s, const State *state, Shape next, int growing) {
    for (int axis = 0; axis < next.rank; axis++) {
        Dim size = state->past->shape.dims[axis];
        if (axis != growing && !dim_same(size, next.dims[axis]))
            add_check(s, dim_equal(size, next.dims[axis]),
                      arena_printf(s->arena, "state '%s' cannot change from {} to {} along axis %d",
                                   without_holes(s->arena, state->name), axis),
                      size, next.dims[axis]);
    }
}

bool begin_appending(Scheduler *s, const Node *concat, View destination) {
    const Value *next = concat->outputs;
    const State *state = s->appended_states[next->id];
    if (!state || destination.storage != s->homes[next->id]->storage)
        return false;
    check_capacity(s, state, next->shape, state->axis);
    check_steady(s, state, next->shape, state->axis);
    return true;
}

const State *state_that_may_stay(const Scheduler *s, const Value *present) {
    for (int i = 0; i < s->schedule->module->state_count; i++)
        if (s->schedule->states[i].present == present && state_may_stay(&s->schedule->states[i]))
            return &s->schedule->states[i];
    return NULL;
}

void put_next_state(Scheduler *s, const State *state, const Value *next, Storage *cell) {
    bool appends = s->appended_states[next->id] == state, alone = leaves_alone(state, next);
    PUSH(s->arena, s->stage->assignments, (Assignment){state->stays, dim_of(appends || alone)});
    if (alone) {
        check_steady(s, state, next->shape, -1);
    } else if (appends) {
        if (s->placements[next->id].residence != RESIDES_IN_MEMORY)
            put_value(s, next, *s->homes[next->id]);
    } else if (state->capacity) {
        check_capacity(s, state, next->shape, state->axis);
        View block = claim_cell(s, cell, full_shape(s, state, next->shape));
        block.layout.shape = next->shape;
        put_value(s, next, block);
    } else {
        put_value(s, next, claim_cell(s, cell, next->shape));
    }
}

Storage *finish_state(Scheduler *s, int port) {
    const State *state = state_of_output(s, port);
    if (state && state->capacity && state_may_stay(state))
        return s->views[state->present->id]->storage;
    if (state && state->capacity)
        return s->homes[state->present->id]->storage;
    for (int axis = 0; state && axis < state->initial.count; axis++)
        if (dim_is(state->initial.items[axis], 0))
            check_capacity(s, state, state->present->shape, axis);
    return NULL;
}
