/* Puts a schedule that is specialised for some sizes in front of the general one. They share their
 * ports, and a first stage picks between them by the inputs' shapes. */
#include "base/map.h"
#include "planner/task.h"

#include <string.h>

static bool same_strings(const Module *a, const Module *b) {
    if (a->strings.count != b->strings.count)
        return false;
    for (int i = 0; i < a->strings.count; i++) {
        Bytes x = a->strings.items[i];
        Bytes y = b->strings.items[i];
        if (x.size != y.size || (x.size && memcmp(x.data, y.data, x.size) != 0))
            return false;
    }
    return true;
}

static bool same_ports(Values a, Values b) {
    for (int i = 0; i < a.count && i < b.count; i++)
        if (a.items[i]->dtype != b.items[i]->dtype ||
            a.items[i]->shape.rank != b.items[i]->shape.rank)
            return false;
    return a.count == b.count;
}

static bool has_open_rank(const Module *module) {
    EACH (port, module->outputs)
        if (port->rank)
            return true;
    return false;
}

static Stage *make_selector(Schedule *general, const Schedule *gear) {
    Stage *selector = NEW(general->arena, Stage, 1);
    *selector = (Stage){.module = general->module,
                        .condition = dim_of(1),
                        .next = gear->stages.items[0],
                        .otherwise = general->stages.items[0]};
    Map given = {.arena = general->arena}; /* the gear may tie sizes that are apart in general */
    for (int i = 0; i < general->module->inputs.count; i++) {
        Shape open = general->module->graph->inputs.items[i]->shape;
        Shape fixed = gear->module->graph->inputs.items[i]->shape;
        for (int axis = 0; axis < open.rank; axis++) {
            const Dim **first = (const Dim **)map_slot(&given, &fixed.dims[axis], sizeof(Dim));
            if (!*first && !dim_is_static(fixed.dims[axis])) {
                *first = &open.dims[axis];
                PUSH(general->arena, selector->assignments,
                     (Assignment){fixed.dims[axis], open.dims[axis]});
            }
            Dim wanted = *first ? **first : fixed.dims[axis];
            selector->condition =
                dim_select(dim_equal(open.dims[axis], wanted), selector->condition, dim_of(0));
        }
        gear->inputs[i]->cell = general->inputs[i];
    }
    return selector;
}

static bool is_input_size(const Module *module, Dim size) {
    EACH (input, module->graph->inputs)
        for (int axis = 0; axis < (*input)->shape.rank; axis++)
            if (dim_same((*input)->shape.dims[axis], size))
                return true;
    return false;
}

/* An output size that the general schedule may learn only while running becomes a variable, which
 * each schedule sets as it ends. */
static void share_outputs(Schedule *general, const Schedule *gear) {
    const Module *module = general->module;
    for (int i = 0; i < module->outputs.count; i++) {
        Shape own = module->graph->outputs.items[i]->shape;
        Dim *shared = general->output_sizes[i];
        for (int axis = 0; axis < own.rank; axis++) {
            if (dim_is_static(own.dims[axis]) || general->straight ||
                is_input_size(module, own.dims[axis]))
                continue;
            if (dim_same(shared[axis], own.dims[axis])) {
                shared[axis] = dim_symbol(module->dims, dim_text(general->arena, own.dims[axis]), 0,
                                          DIM_LIMIT);
                PUSH(general->arena, general->last->assignments,
                     (Assignment){shared[axis], own.dims[axis]});
            }
            PUSH(general->arena, gear->last->assignments,
                 (Assignment){shared[axis], gear->output_sizes[i][axis]});
        }
        gear->outputs[i]->cell = general->outputs[i];
    }
    for (int i = 0; i < module->state_count; i++)
        if (state_may_stay(&general->states[i]))
            PUSH(general->arena, gear->last->assignments,
                 (Assignment){general->states[i].stays, gear->states[i].stays});
}

static bool same_states(const Schedule *a, const Schedule *b) {
    for (int i = 0; i < a->module->state_count; i++)
        if (a->states[i].capacity != b->states[i].capacity ||
            a->states[i].axis != b->states[i].axis ||
            state_may_stay(&a->states[i]) != state_may_stay(&b->states[i]))
            return false;
    return true;
}

void schedule_add_gear(Schedule *general, const Schedule *gear) {
    Arena *arena = general->arena;
    const Graph *graph = general->module->graph;
    if (has_open_rank(general->module) || !same_ports(graph->inputs, gear->module->graph->inputs) ||
        !same_ports(graph->outputs, gear->module->graph->outputs) ||
        !same_strings(general->module, gear->module) || !same_states(general, gear))
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                   "fixing a size changes the model's ports, strings or states, so it cannot have "
                   "a variant "
                   "for it; give --dim one size or none");
    share_outputs(general, gear);
    EACH (storage, gear->storages) {
        (*storage)->id = general->storages.count;
        PUSH(arena, general->storages, *storage);
    }
    __typeof__(general->stages) stages = {0};
    PUSH(arena, stages, make_selector(general, gear));
    EACH (stage, gear->stages)
        PUSH(arena, stages, *stage);
    EACH (stage, general->stages)
        PUSH(arena, stages, *stage);
    for (int i = 0; i < stages.count; i++)
        stages.items[i]->index = i;
    general->stages = stages;
}
