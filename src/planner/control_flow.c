/* Turns If and Loop into stages and jumps. Their results live in cells, and the sizes that vary
 * are variables that a stage assigns as it ends. */
#include "ir/builder.h"
#include "kernels/builtin/core.h"
#include "planner/scheduler.h"
#include "planner/state.h"
#include "planner/updates.h"

static Storage *create_cell(Scheduler *s, DType dtype) {
    Storage *cell = storage_create(s->schedule, STORAGE_TEMPORARY, dtype, dim_of(0));
    cell->cell = cell;
    return cell;
}

/* A new cell, unless the result updates what an enclosing loop carries. */
static Storage *cell_for(Scheduler *s, const Value *result) {
    const Update *update = s->updates[result->id];
    s->cells[result->id] = NULL;
    return update ? update->cell : create_cell(s, result->dtype);
}

static View cell_contents(Scheduler *s, Storage *cell, Shape shape) {
    return (View){cell, cell->dtype, strided_dense(s->arena, shape)};
}

View claim_cell(Scheduler *s, Storage *cell, Shape shape) {
    View view = view_create(s->schedule, s->stage, cell->dtype, shape);
    view.storage->cell = cell;
    return view;
}

static bool defines(const Node *node, Dim size) {
    EACH (symbol, node->defines)
        if (dim_same(*symbol, size))
            return true;
    return false;
}

/* Gives the node's symbols among `declared` the values of the matching `actual` sizes. */
static void assign_sizes(Scheduler *s, const Node *node, const Dim *declared, Shape actual) {
    for (int axis = 0; axis < actual.rank; axis++)
        if (defines(node, declared[axis]))
            PUSH(s->arena, s->stage->assignments, (Assignment){declared[axis], actual.dims[axis]});
}

/* A scalar integer or bool as a size. Unless it follows from shapes, it is a new variable, which
 * is read when the current stage ends. */
static Dim scalar_as_size(Scheduler *s, const Value *scalar, const Dim *variable) {
    if (!variable && scalar->node->primitive == P_SIZES)
        return scalar->node->sizes[0];
    /* A copy, since a loop may overwrite the original before the stage ends. */
    View source = view_of(s, scalar, LAYOUT_ANY);
    View copy = view_create(s->schedule, s->stage, INGOT_INT64, scalar->shape);
    BuiltinCall cast = {K_CAST};
    PUSH(s->arena, cast.params, dim_of(0));
    add_call(s, cast, one_view(s->arena, source), one_view(s->arena, copy), scalar->node->origin);
    Dim symbol = variable
                     ? *variable
                     : dim_symbol(s->schedule->module->dims, "condition", INT64_MIN, INT64_MAX);
    read_size(s, symbol, copy.storage, dim_of(0));
    return symbol;
}

static const Value *before_reshape(const Value *value) {
    return made_by(value, P_RESHAPE) ? value->node->inputs[0] : value;
}

bool is_in_cell(Scheduler *s, const Value *value, const Storage *cell) {
    const View *view = find_view(s, value);
    return view && view->storage->cell == cell && dim_is(view->layout.offset, 0) &&
           strided_meets(view->layout, LAYOUT_DENSE);
}

/* Returns the branch's first stage, and leaves its last one current. */
static Stage *schedule_branch(Scheduler *s, const Node *node, const Graph *body, Storage **cells) {
    Stage *first = s->stage = add_stage(s);
    int change_count = s->changes.count;
    for (int i = 0; i < node->output_count; i++) {
        const Value *source = before_reshape(body->outputs.items[i]);
        if (source->node->graph == body && !s->updates[source->id] &&
            !s->updates[node->outputs[i].id] && !state_that_may_stay(s, &node->outputs[i]))
            s->cells[source->id] = cells[i];
    }
    schedule_graph(s, body);
    EACH (result, body->outputs)
        if (before_reshape(*result)->node->graph == body)
            s->cells[before_reshape(*result)->id] = NULL;
    for (int i = 0; i < node->output_count; i++) {
        const Value *result = body->outputs.items[i];
        const State *state = state_that_may_stay(s, &node->outputs[i]);
        if (state)
            put_next_state(s, state, result, cells[i]);
        else if (!is_in_cell(s, result, cells[i]))
            put_value(s, result, claim_cell(s, cells[i], result->shape));
        assign_sizes(s, node, node->outputs[i].shape.dims, result->shape);
    }
    undo_views(s, change_count);
    return first;
}

void schedule_if(Scheduler *s, const Node *node) {
    Storage **cells = NEW(s->arena, Storage *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        cells[i] = cell_for(s, &node->outputs[i]);
    Stage *fork = s->stage;
    fork->condition = scalar_as_size(s, node->inputs[0], NULL);
    fork->next = schedule_branch(s, node, node->branches.then_body, cells);
    Stage *then_end = s->stage;
    fork->otherwise = schedule_branch(s, node, node->branches.else_body, cells);
    start_next_stage(s);
    then_end->next = s->stage;
    for (int i = 0; i < node->output_count; i++)
        set_view(s, &node->outputs[i], cell_contents(s, cells[i], node->outputs[i].shape));
}

typedef struct {
    const Node *node;
    const Graph *body;
    int carried;
    Storage **cells; /* by output */
    Dim going;       /* the loop's condition */
    bool always_going;
} LoopState;

static void enter_loop(Scheduler *s, LoopState *loop) {
    const Node *node = loop->node;
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = &node->outputs[i];
        loop->cells[i] = cell_for(s, output);
        if (i < loop->carried) {
            const Value *initial = node->inputs[LOOP_FIRST_CARRIED + i];
            if (!is_in_cell(s, initial, loop->cells[i]))
                put_value(s, initial, claim_cell(s, loop->cells[i], initial->shape));
            assign_sizes(s, node, output->shape.dims, initial->shape);
        } else {
            claim_cell(s, loop->cells[i], SHAPE(dim_of(0)));
            Shape zeros = {output->shape.rank - 1, NEW(s->arena, Dim, MAX_RANK)};
            assign_sizes(s, node, output->shape.dims + 1, zeros);
        }
    }
    PUSH(s->arena, s->stage->assignments, (Assignment){node->loop.iteration, dim_of(0)});
}

static void require_steady_shape(Scheduler *s, const Node *node, const Dim *before, Shape now) {
    for (int axis = 0; axis < now.rank; axis++) {
        if (!defines(node, before[axis]))
            continue;
        Check check = {
            .condition = dim_select(node->loop.iteration, dim_equal(before[axis], now.dims[axis]),
                                    dim_of(1)),
            .message = arena_printf(s->arena,
                                    "%s: a stacked output has size {} in one iteration and {} in "
                                    "the next; all iterations must give it one shape",
                                    without_holes(s->arena, node->origin->text))};
        PUSH(s->arena, check.values, before[axis]);
        PUSH(s->arena, check.values, now.dims[axis]);
        PUSH(s->arena, s->stage->checks, check);
    }
}

static void append_to_stacks(Scheduler *s, const LoopState *loop) {
    const Node *node = loop->node;
    Dim iteration = node->loop.iteration;
    for (int i = loop->carried; i < node->output_count; i++) {
        const Value *entry = loop->body->outputs.items[1 + i];
        Dim elements = shape_elements(entry->shape);
        View view = claim_cell(s, loop->cells[i], SHAPE(dim_add(iteration, dim_of(1)), elements));
        view.layout = strided_dense(s->arena, entry->shape);
        view.layout.offset = dim_mul(iteration, elements);
        put_value(s, entry, view);
        require_steady_shape(s, node, node->outputs[i].shape.dims + 1, entry->shape);
        assign_sizes(s, node, node->outputs[i].shape.dims + 1, entry->shape);
    }
}

static bool is_carried_cell(const LoopState *loop, const Storage *storage) {
    for (int i = 0; i < loop->carried; i++)
        if (loop->cells[i] == storage->cell)
            return true;
    return false;
}

static void carry_over(Scheduler *s, const LoopState *loop) {
    Value *const *next = loop->body->outputs.items + 1;
    Value *const *current = loop->body->inputs.items;
    View *sources = NEW(s->arena, View, loop->carried); /* no storage for what is in place */
    for (int i = 0; i < loop->carried; i++) {
        if (is_in_cell(s, next[i], loop->cells[i]))
            continue;
        sources[i] = view_of(s, next[i], LAYOUT_ANY);
        if (is_carried_cell(loop, sources[i].storage)) {
            View aside = view_create(s->schedule, s->stage, next[i]->dtype, next[i]->shape);
            copy_view(s, sources[i], aside, loop->node->origin);
            sources[i] = aside;
        }
    }
    for (int i = 0; i < loop->carried; i++) {
        if (sources[i].storage)
            copy_view(s, sources[i], claim_cell(s, loop->cells[i], next[i]->shape),
                      loop->node->origin);
        assign_sizes(s, loop->node, current[i]->shape.dims, next[i]->shape);
    }
}

static void schedule_iteration(Scheduler *s, const LoopState *loop) {
    int change_count = s->changes.count;
    for (int i = 0; i < loop->carried; i++) {
        const Value *input = loop->body->inputs.items[i];
        set_view(s, input, cell_contents(s, loop->cells[i], input->shape));
        plan_updates(s, input, loop->body->outputs.items[1 + i], loop->cells[i]);
    }
    schedule_graph(s, loop->body);
    append_to_stacks(s, loop);
    if (!loop->always_going)
        scalar_as_size(s, loop->body->outputs.items[0], &loop->going);
    carry_over(s, loop);
    Dim iteration = loop->node->loop.iteration;
    PUSH(s->arena, s->stage->assignments, (Assignment){iteration, dim_add(iteration, dim_of(1))});
    undo_views(s, change_count);
}

static bool is_true(const Value *value) {
    double number;
    return ir_uniform_number(value, &number) && number != 0;
}

void schedule_loop(Scheduler *s, const Node *node) {
    LoopState loop = {.node = node,
                      .body = node->loop.body,
                      .carried = node->loop.carried,
                      .cells = NEW(s->arena, Storage *, node->output_count),
                      .going = dim_of(1)};
    enter_loop(s, &loop);
    Dim trip_count = scalar_as_size(s, node->inputs[LOOP_TRIP_COUNT], NULL);
    loop.always_going = is_true(node->inputs[LOOP_START]) && is_true(loop.body->outputs.items[0]);
    if (!loop.always_going) {
        loop.going = dim_symbol(s->schedule->module->dims, "condition", 0, 1);
        scalar_as_size(s, node->inputs[LOOP_START], &loop.going);
    }
    Dim another = dim_select(loop.going, dim_less(node->loop.iteration, trip_count), dim_of(0));

    Stage *entry = s->stage;
    start_next_stage(s);
    schedule_iteration(s, &loop);
    Stage *end = s->stage;
    s->stage = add_stage(s);
    end->next = entry->next;
    entry->condition = end->condition = another;
    entry->otherwise = end->otherwise = s->stage;
    for (int i = 0; i < node->output_count; i++)
        set_view(s, &node->outputs[i], cell_contents(s, loop.cells[i], node->outputs[i].shape));
}
