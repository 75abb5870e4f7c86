#include "runtime/load/plugins.h"

#include <string.h>

static void free_registry(void *registry) {
    registry_free(registry);
}

Registry *registry_in(Arena *arena) {
    Registry *registry = registry_create();
    if (!registry)
        arena_raise(arena, out_of_memory());
    arena_defer(arena, free_registry, registry);
    return registry;
}

static void add_types(Arena *arena, const PlanStep *step, Strings *types) {
    EACH (member, step->members)
        add_types(arena, member, types);
    if (step->kind != STEP_CUSTOM)
        return;
    EACH (type, *types)
        if (strcmp(*type, step->custom.type) == 0)
            return;
    PUSH(arena, *types, step->custom.type);
}

void plan_custom_types(Arena *arena, const Plan *plan, Strings *types) {
    EACH (stage, plan->stages)
        EACH (step, stage->steps)
            add_types(arena, step, types);
}

Registry *plugins_load(Arena *arena, const ModelFile *file, const Plan *plan) {
    Strings types = {0};
    plan_custom_types(arena, plan, &types);
    if (!types.count)
        return NULL;
    OperatorStates states = {0};
    if (file->operator_states.size)
        states = partition_decode(arena, file->operator_states);

    Registry *registry = registry_in(arena);
    int culprit = 0;
    Status status =
        registry_add_plugins(registry, file->plugins.items, file->plugins.count, &culprit);
    arena_check(arena, status_in(status, "its library of operators number %d", culprit + 1));
    EACH (type, types)
        arena_check(arena, registry_inherit(registry, *type));
    EACH (state, states)
        arena_check(arena, registry_inherit(registry, state->type));
    arena_check(arena, registry_restore(registry, states));

    EACH (type, types) {
        bool restored = registry_find(registry, *type);
        const Instance *instance;
        arena_check(arena, registry_get(registry, *type, &instance));
        if (instance->op->load && !restored)
            arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "operator '%s' has no saved state", *type);
    }
    return registry;
}

static bool ports_match(const ingot_operator_port *declared, ArgPorts planned) {
    if (operator_port_count(declared) != planned.count)
        return false;
    EACH (port, planned)
        if (port->kind != (declared++)->kind ||
            (port->kind != INGOT_DYNAMIC && port->count != 1 &&
             (port->kind == INGOT_REQUIRED || port->count != 0)))
            return false;
    return true;
}

void plugins_check_step(Arena *arena, Registry *registry, const PlanStep *step) {
    const PlanCustom *custom = &step->custom;
    const ingot_operator *op = registry_find(registry, custom->type)->op;
    if (!ports_match(op->inputs, custom->inputs) || !ports_match(op->outputs, custom->outputs) ||
        custom->refresh != operator_refresh(op) ||
        step->kernel > (uint32_t)operator_kernel_count(op) || (step->kernel == 0) != !op->annotate)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
                   "operator '%s' has other ports or capabilities than it was compiled with; "
                   "compile the model again",
                   custom->type);
}
