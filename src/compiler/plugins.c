#include "compiler/plugins.h"

#include "runtime/load/library.h"
#include "runtime/load/plugins.h"

static Strings process_types(Arena *arena) {
    Strings types = {0};
    registry_list(process_registry(), arena, &types);
    return types;
}

bool process_has_operators(Arena *arena) {
    return process_types(arena).count > 0;
}

Registry *open_operators(Arena *arena, const CompileOptions *options) {
    Registry *registry = registry_in(arena);
    Bytes *images = NEW(arena, Bytes, options->plugins.count);
    for (int i = 0; i < options->plugins.count; i++)
        images[i] = options->plugins.items[i].image;
    int culprit = 0;
    Status status = registry_add_plugins(registry, images, options->plugins.count, &culprit);
    if (status)
        arena_raise(arena, status_in(status, "cannot use the operators of '%s'",
                                     options->plugins.items[culprit].path));
    Strings inherited = process_types(arena);
    EACH (type, inherited)
        arena_check(arena, registry_inherit(registry, *type));
    return registry;
}

static Bytes save_states(Arena *arena, Registry *registry, Strings types) {
    OperatorStates states = {0};
    const char *forgetful = NULL;
    EACH (type, types) {
        const Instance *instance = registry_find(registry, *type);
        if (!instance->op->save) {
            forgetful = instance->op->create ? *type : forgetful;
            continue;
        }
        ingot_string saved = {0};
        int32_t code = instance->op->save(instance->state, &saved);
        if (code)
            arena_fail(arena, INGOT_ERROR_RUN,
                       "operator '%s' failed to save its state, with status %d", *type, code);
        size_t bytes = saved.text ? (size_t)saved.length : 0;
        PUSH(arena, states, (OperatorState){*type, {(const uint8_t *)saved.text, bytes}});
    }
    if (forgetful && states.count)
        arena_fail(arena, INGOT_ERROR_UNSUPPORTED,
                   "operator '%s' saves its instance and operator '%s' does not, so they cannot "
                   "share a model; give both `save` and `load`",
                   states.items[0].type, forgetful);
    return partition_encode(arena, states);
}

void embed_operators(Arena *arena, const CompileOptions *options, Registry *registry,
                     bool has_gears, ModelImage *image) {
    Strings types = {0};
    EACH (variant, image->variants)
        plan_custom_types(arena, variant->plan, &types);
    EACH (type, types)
        if (has_gears && registry_find(registry, *type)->op->state_bytes)
            arena_fail(
                arena, INGOT_ERROR_UNSUPPORTED,
                "operator '%s' keeps state, which gears would not share; give --dim one size",
                *type);
    image->operator_states = save_states(arena, registry, types);
    for (int i = 0; i < options->plugins.count; i++) {
        const PluginFile *plugin = &options->plugins.items[i];
        bool used = false;
        EACH (type, types)
            used |= registry_plugin_of(registry, *type) == i;
        if (!used)
            continue;
        EACH (variant, image->variants)
            if (variant->target)
                arena_check(arena,
                            status_in(library_check(plugin->image, variant->target->elf_machine),
                                      "cannot embed '%s'", plugin->path));
        PUSH(arena, image->plugins, plugin->image);
    }
}
