/* Walks the graph in order, and adds a task for each value that resides in memory. */
#include "ir/builder.h"
#include "ir/custom.h"
#include "kernels/builtin/core.h"
#include "planner/in_place.h"
#include "planner/region.h"
#include "planner/scheduler.h"
#include "planner/slicing.h"
#include "planner/state.h"
#include "planner/updates.h"

Stage *add_stage(Scheduler *s) {
    Stage *stage = NEW(s->arena, Stage, 1);
    stage->index = s->schedule->stages.count;
    stage->module = s->schedule->module;
    stage->condition = dim_of(1);
    PUSH(s->arena, s->schedule->stages, stage);
    return stage;
}

void start_next_stage(Scheduler *s) {
    s->stage->next = add_stage(s);
    s->stage = s->stage->next;
}

void read_size(Scheduler *s, Dim symbol, Storage *storage, Dim offset) {
    storage->readers++;
    PUSH(s->arena, s->stage->reads, (SizeRead){symbol, storage, offset});
}

/* Views. */

void set_view(Scheduler *s, const Value *value, View view) {
    PUSH(s->arena, s->changes, (struct ViewChange){value->id, s->views[value->id]});
    s->views[value->id] = COPY(s->arena, View, &view, 1);
}

void undo_views(Scheduler *s, int change_count) {
    while (s->changes.count > change_count) {
        const struct ViewChange *change = &s->changes.items[--s->changes.count];
        s->views[change->id] = change->before;
    }
}

/* Applies a view node to the memory of its input, if that takes no copy. */
static void derive_view(Scheduler *s, const Node *node, const View *source) {
    Strided layout;
    if (source && strided_view(s->arena, node, source->layout, &layout))
        set_view(s, node->outputs, (View){source->storage, source->dtype, layout});
}

const View *find_view(Scheduler *s, const Value *value) {
    if (!s->views[value->id] && is_view(value->node->primitive))
        derive_view(s, value->node, find_view(s, value->node->inputs[0]));
    return s->views[value->id];
}

static View new_view_for(Scheduler *s, const Value *value) {
    Storage *cell = s->cells[value->id];
    s->cells[value->id] = NULL;
    return cell ? claim_cell(s, cell, value->shape)
                : view_create(s->schedule, s->stage, value->dtype, value->shape);
}

View put_in_memory(Scheduler *s, const Value *value) {
    View view = new_view_for(s, value);
    put_value(s, value, view);
    set_view(s, value, view);
    return view;
}

static View part_of(View whole, const Node *concat, Dim start, Shape shape) {
    Dim skipped = dim_mul(start, whole.layout.strides[concat->axis]);
    whole.layout.offset = dim_add(whole.layout.offset, skipped);
    whole.layout.shape = shape;
    return whole;
}

static View home_of(Scheduler *s, const Value *value) {
    if (!s->homes[value->id]) {
        const Placement *placement = &s->placements[value->id];
        const Node *concat = placement->concat;
        View home = concat ? part_of(home_of(s, concat->outputs), concat, placement->concat_start,
                                     value->shape)
                           : new_view_for(s, value);
        s->homes[value->id] = COPY(s->arena, View, &home, 1);
    }
    return *s->homes[value->id];
}

static void put_at_home(Scheduler *s, const Value *value) {
    View home = home_of(s, value);
    put_value(s, value, home);
    set_view(s, value, home);
}

View view_of(Scheduler *s, const Value *value, LayoutNeed need) {
    const View *view = find_view(s, value);
    return view && strided_meets(view->layout, need) ? *view : put_in_memory(s, value);
}

/* Tasks. */

static void count_accesses(const Nest *nest) {
    EACH (expr, nest->exprs)
        if ((*expr)->kind == E_LOAD)
            (*expr)->storage->readers++;
    EACH (store, nest->stores)
        store->storage->writers++;
}

static Views inputs_of(Scheduler *s, const Node *node) {
    Views views = {0};
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        View view = {.dtype = INGOT_UNDEFINED};
        if (input)
            view = view_of(s, input, layout_needed(node, i));
        PUSH(s->arena, views, view);
    }
    return views;
}

static void count_operands(Views inputs, Views outputs) {
    EACH (view, inputs)
        if (view->storage)
            view->storage->readers++;
    EACH (view, outputs)
        view->storage->writers++;
}

static void add_custom(Scheduler *s, const CustomCall *custom, Views inputs, Views outputs,
                       const Origin *origin) {
    Task task = {0};
    for (int i = 0; i < custom->launches.count; i++) {
        Launch launch = {STEP_CUSTOM,     (uint32_t)i, inputs, outputs, .label = custom->plan.type,
                         .custom = custom};
        PUSH(s->arena, launch.sources, origin);
        PUSH(s->arena, task.launches, launch);
    }
    PUSH(s->arena, s->stage->tasks, task);
}

void add_call(Scheduler *s, BuiltinCall call, Views inputs, Views outputs, const Origin *origin) {
    count_operands(inputs, outputs);
    if (call.custom) {
        add_custom(s, call.custom, inputs, outputs, origin);
        return;
    }
    Launch launch = {.kind = STEP_BUILTIN,
                     .kernel = call.kernel,
                     .inputs = inputs,
                     .outputs = outputs,
                     .params = call.params,
                     .label = call.kernel == K_SCALAR
                                  ? scalar_ops[call.params.items[0].constant].name
                                  : builtin_find(call.kernel)->name};
    PUSH(s->arena, launch.sources, origin);
    Task task = {0};
    PUSH(s->arena, task.launches, launch);
    PUSH(s->arena, s->stage->tasks, task);
}

static void add_heavy(Scheduler *s, const Node *node, Views inputs, Views outputs, Nest *epilogue) {
    count_operands(inputs, outputs);
    HeavyTask heavy = {node, inputs.items, outputs.items, epilogue};
    PUSH(s->arena, s->stage->tasks, (Task){.heavy = COPY(s->arena, HeavyTask, &heavy, 1)});
}

static void add_nest(Scheduler *s, Nest *nest) {
    count_accesses(nest);
    if (nest->producer)
        add_heavy(s, nest->producer, inputs_of(s, nest->producer), (Views){0}, nest);
    else
        PUSH(s->arena, s->stage->tasks, (Task){.nest = nest});
}

void copy_view(Scheduler *s, View from, View to, const Origin *origin) {
    if (shape_is_empty(to.layout.shape))
        return;
    if (type_fits_loops(s->back_end, to.dtype))
        add_nest(s, build_copy(s->arena, from, to, origin));
    else
        add_call(s, (BuiltinCall){K_COPY}, one_view(s->arena, from), one_view(s->arena, to),
                 origin);
}

static void put_parts(Scheduler *s, const Node *concat, View destination) {
    const Storage *cell = destination.storage->cell;
    bool appends = begin_appending(s, concat, destination) ||
                   (s->updates[concat->outputs->id] && is_in_cell(s, concat->inputs[0], cell));
    Dim start = appends ? concat->inputs[0]->shape.dims[concat->axis] : dim_of(0);
    for (int i = appends; i < concat->input_count; i++) {
        const Value *part = concat->inputs[i];
        const Placement *placement = &s->placements[part->id];
        if (placement->concat != concat || !dim_same(placement->concat_start, start))
            put_value(s, part, part_of(destination, concat, start, part->shape));
        start = dim_add(start, part->shape.dims[concat->axis]);
    }
}

void put_value(Scheduler *s, const Value *value, View destination) {
    if (shape_is_empty(value->shape))
        return;
    const View *source = find_view(s, value);
    if (source) {
        copy_view(s, *source, destination, value->node->origin);
    } else if (value->node->primitive == P_CONCAT) {
        put_parts(s, value->node, destination);
    } else {
        const Value *obstacle = NULL;
        Nest *nest;
        while (!(nest = build_nest(s, value, destination, &obstacle)))
            put_in_memory(s, obstacle);
        add_nest(s, nest);
    }
}

/* Nodes. */

Dim count_flops(const Node *node) {
    Dim flops = dim_mul(dim_of(2), shape_elements(node->outputs->shape));
    if (!is_product(node->primitive))
        return dim_of(0);
    return dim_mul(flops, product_depth(node));
}

static bool is_worth_a_loop(const Node *node) {
    Primitive p = node->primitive;
    return (is_elementwise(p) || p == P_GATHER || p == P_REDUCE) &&
           dim_estimate(shape_elements(node->inputs[0]->shape)) >= MIN_SLOW_ITERATIONS;
}

static void schedule_kernel(Scheduler *s, const Node *node) {
    Views inputs = inputs_of(s, node);
    Views outputs = {0};
    bool any_element = false;
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = &node->outputs[i];
        View view = new_view_for(s, output);
        view.layout = s->placements[output->id].layout;
        set_view(s, output, view);
        PUSH(s->arena, outputs, view);
        any_element |= !shape_is_empty(output->shape);
    }
    if (!any_element)
        return;
    if (node_has_emitter(s->back_end, node)) {
        add_heavy(s, node, inputs, outputs, NULL);
        return;
    }
    add_call(s, builtin_call_for(s->arena, node), inputs, outputs, node->origin);
    Launch *launch = s->stage->tasks.items[s->stage->tasks.count - 1].launches.items;
    launch->flops = count_flops(node);
    if (s->back_end->runs_heavy && is_heavy(node->primitive))
        launch->slow_path =
            "only float32, and 8-bit integers with constant weights, have generated kernels";
    else if (s->back_end->loops_move && is_worth_a_loop(node))
        launch->slow_path = "loops lack this type or operation, so a generic kernel runs it alone";
}

static void schedule_view(Scheduler *s, const Node *node) {
    if (s->placements[node->outputs->id].residence == RESIDES_IN_MEMORY) {
        put_at_home(s, node->outputs);
        return;
    }
    const View *source = s->views[node->inputs[0]->id];
    derive_view(s, node, source);
    if (source && !s->views[node->outputs->id] && !node_fits_loops(s->back_end, node)) {
        View dense = put_in_memory(s, node->inputs[0]);
        derive_view(s, node, &dense);
    }
}

static void schedule_size_reads(Scheduler *s, const Node *node) {
    View view = view_of(s, node->inputs[0], LAYOUT_DENSE);
    for (int i = 0; i < node->defines.count; i++)
        read_size(s, node->defines.items[i], view.storage, dim_add(view.layout.offset, dim_of(i)));
    start_next_stage(s);
}

static void schedule_check(Scheduler *s, const Node *node) {
    const char *message = arena_printf(
        s->arena, "%s: %s", without_holes(s->arena, node->origin->text), node->check.message);
    Check check = {node->check.condition, message, node->check.values};
    PUSH(s->arena, s->stage->checks, check);
}

static View dense_view(Scheduler *s, Storage *storage, const Value *value) {
    return (View){storage, value->dtype, strided_dense(s->arena, value->shape)};
}

static void schedule_computation(Scheduler *s, const Node *node) {
    bool in_memory = false;
    for (int i = 0; i < node->output_count; i++) {
        const Value *output = &node->outputs[i];
        Residence residence = s->placements[output->id].residence;
        if (residence == RESIDES_IN_FILE)
            set_view(s, output, dense_view(s, storage_of_constant(s->schedule, output), output));
        in_memory |= residence == RESIDES_IN_MEMORY || s->updates[output->id];
    }
    bool by_nests = node_fits_loops(s->back_end, node) || node_takes_epilogue(s->back_end, node);
    if (is_view(node->primitive) && !s->views[node->outputs->id])
        schedule_view(s, node);
    else if (in_memory && (by_nests || node->primitive == P_CONCAT))
        put_at_home(s, node->outputs);
    else if (in_memory)
        schedule_kernel(s, node);
}

void schedule_graph(Scheduler *s, const Graph *graph) {
    EACH (node, graph->nodes) {
        prepare_updates(s, graph, (int)(node - graph->nodes.items));
        switch ((*node)->primitive) {
        case P_INPUT: break;
        case P_CHECK: schedule_check(s, *node); break;
        case P_READ_SIZES: schedule_size_reads(s, *node); break;
        case P_IF: schedule_if(s, *node); break;
        case P_LOOP: schedule_loop(s, *node); break;
        default: schedule_computation(s, *node);
        }
    }
}

/* Ports. */

static void bind_inputs(Scheduler *s) {
    Schedule *schedule = s->schedule;
    const Module *module = schedule->module;
    schedule->inputs = NEW(s->arena, Storage *, module->inputs.count);
    schedule->fixed_inputs = NEW(s->arena, Storage *, module->inputs.count);
    for (int i = 0; i < module->inputs.count; i++) {
        const Value *input = module->graph->inputs.items[i];
        Storage *storage =
            storage_create(schedule, STORAGE_INPUT, input->dtype, shape_elements(input->shape));
        storage->port = i;
        schedule->inputs[i] = storage;
        set_view(s, input, dense_view(s, storage, input));
        if (module->inputs.items[i].fixed)
            schedule->fixed_inputs[i] =
                storage_of_constant(schedule, module->inputs.items[i].fixed);
    }
}

/* An output that fills a temporary, or the cell of an If, is computed in the caller's memory. Any
 * other is copied. */
static Storage *storage_for_output(Scheduler *s, const Value *output) {
    View view = view_of(s, output, LAYOUT_DENSE);
    Storage *storage = view.storage;
    if (storage->kind == STORAGE_TEMPORARY && made_by(output, P_IF) && storage->cell == storage)
        return storage;
    if (storage->kind != STORAGE_TEMPORARY || storage->cell || !dim_is(view.layout.offset, 0) ||
        !dim_same(storage->elements, shape_elements(output->shape)))
        return put_in_memory(s, output).storage;
    return storage;
}

static void bind_outputs(Scheduler *s) {
    const Graph *graph = s->schedule->module->graph;
    s->schedule->outputs = NEW(s->arena, Storage *, graph->outputs.count);
    s->schedule->output_sizes = NEW(s->arena, Dim *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        const Value *output = graph->outputs.items[i];
        Storage *storage = finish_state(s, i);
        storage = storage ? storage : storage_for_output(s, output);
        storage->kind = STORAGE_OUTPUT;
        storage->port = i;
        s->schedule->outputs[i] = storage;
        s->schedule->output_sizes[i] = COPY(s->arena, Dim, output->shape.dims, output->shape.rank);
    }
}

Schedule *schedule_module(const Module *module, const BackEnd *back_end, const Tuning *tuning) {
    Arena *arena = module->arena;
    Schedule *schedule = NEW(arena, Schedule, 1);
    *schedule = (Schedule){.arena = arena, .module = module, .tuning = tuning};
    Scheduler s = {.arena = arena,
                   .schedule = schedule,
                   .back_end = back_end,
                   .placements = place_values(arena, module, back_end),
                   .views = NEW(arena, const View *, module->value_count),
                   .homes = NEW(arena, View *, module->value_count),
                   .cells = NEW(arena, Storage *, module->value_count),
                   .updates = NEW(arena, const Update *, module->value_count),
                   .appended_states = NEW(arena, const State *, module->value_count)};
    s.stage = add_stage(&s);
    bind_inputs(&s);
    plan_states(&s);
    schedule_graph(&s, module->graph);
    bind_outputs(&s);
    schedule->last = s.stage;
    schedule->straight = schedule->stages.count == 1;
    form_regions(schedule);
    verify_nests(schedule);
    compute_in_place(schedule);
    slice_chains(schedule);
    if (back_end == &built_in_back_end) /* no code generator will */
        EACH (stage, schedule->stages)
            join_chains(arena, *stage);
    return schedule;
}
