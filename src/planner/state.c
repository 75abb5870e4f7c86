#include "planner/state.h"

#include "base/map.h"
#include "ir/builder.h"
#include "ir/state.h"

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

/* An open size that no other input gives starts as its next value if that is given, as a batch
 * without a name does, and otherwise as 0. */
static Dim initial_size(Scheduler *s, const Map *given, const State *state, int axis) {
    Dim size = state->past->shape.dims[axis], next = state->present->shape.dims[axis];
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

static bool is_appended_to(const State *state) {
    const Node *concat = made_by(state->present, P_CONCAT);
    if (!concat || before_conforming(concat->inputs[0], concat->axis) != state->past)
        return false;
    Shape shape = state->past->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != concat->axis && dim_same(shape.dims[axis], shape.dims[concat->axis]))
            return false;
    return dim_as_symbol(shape.dims[concat->axis]);
}

/* The input and the output are one block with the strides of a full state. Only the output's new
 * part is written, so the two never conflict. */
static void share_memory(Scheduler *s, State *state, int input, int output) {
    Schedule *schedule = s->schedule;
    Shape shape = state->past->shape;
    state->axis = state->present->node->axis;
    state->capacity = capacity_of(schedule->module);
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
    View view = {schedule->inputs[input], state->past->dtype, strided_dense(s->arena, full)};
    view.storage->elements = shape_elements(full);
    view.layout.shape = shape;
    set_view(s, state->past, view);

    view.storage = storage_create(schedule, STORAGE_OUTPUT, view.dtype, shape_elements(full));
    view.storage->port = output;
    view.layout.shape = state->present->shape;
    s->homes[state->present->id] = COPY(s->arena, View, &view, 1);
}

void plan_states(Scheduler *s) {
    Schedule *schedule = s->schedule;
    const Module *module = schedule->module;
    const Graph *graph = module->graph;
    int inputs = first_state(module, graph->inputs.count);
    int outputs = first_state(module, graph->outputs.count);
    Map given = {.arena = s->arena};
    for (int i = 0; module->state_count && i < inputs; i++) {
        Shape shape = graph->inputs.items[i]->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            *map_slot(&given, &shape.dims[axis], sizeof(Dim)) = &given;
    }
    schedule->states = NEW(s->arena, State, module->state_count);
    for (int i = 0; i < module->state_count; i++) {
        State *state = &schedule->states[i];
        *state = (State){module->inputs.items[inputs + i].name, graph->inputs.items[inputs + i],
                         graph->outputs.items[outputs + i]};
        for (int axis = 0; axis < state->past->shape.rank; axis++)
            PUSH(s->arena, state->initial, initial_size(s, &given, state, axis));
        if (is_appended_to(state))
            share_memory(s, state, inputs + i, outputs + i);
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

static void check_capacity(Scheduler *s, const State *state, int axis) {
    Dim size = state->present->shape.dims[axis];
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

bool begin_appending(Scheduler *s, const Node *concat, View destination) {
    const Storage *storage = destination.storage;
    const State *state = storage->kind == STORAGE_OUTPUT ? state_of_output(s, storage->port) : NULL;
    if (!state || !state->capacity || state->present != concat->outputs)
        return false;
    check_capacity(s, state, state->axis);
    for (int axis = 0; axis < state->initial.count; axis++) {
        Dim size = state->past->shape.dims[axis], next = state->present->shape.dims[axis];
        if (axis != state->axis && !dim_same(size, next))
            add_check(s, dim_equal(size, next),
                      arena_printf(s->arena, "state '%s' cannot change from {} to {} along axis %d",
                                   without_holes(s->arena, state->name), axis),
                      size, next);
    }
    return true;
}

Storage *finish_state(Scheduler *s, int port) {
    const State *state = state_of_output(s, port);
    if (state && state->capacity)
        return s->homes[state->present->id]->storage;
    for (int axis = 0; state && axis < state->initial.count; axis++)
        if (dim_is(state->initial.items[axis], 0))
            check_capacity(s, state, axis);
    return NULL;
}
