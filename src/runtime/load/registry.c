#include "runtime/load/registry.h"

#include "base/memory.h"
#include "runtime/fork_guard.h"
#include "runtime/load/library.h"
#include "runtime/load/model.h"

#include <pthread.h>
#include <string.h>

typedef struct Entry {
    struct Entry *next;
    ingot_operator op;
    int plugin;
    Instance instance; /* its `op` is NULL until it exists */
    bool creating;
    pthread_t creator;
} Entry;

typedef struct Plugin {
    struct Plugin *next;
    Library *library;
} Plugin;

struct Registry {
    pthread_mutex_t lock;
    pthread_cond_t created;
    Entry *entries; /* by type */
    Plugin *plugins;
};

static Registry of_process = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

/* Every compilation takes the lock, and another thread may fork just then. */
DEFINE_FORK_GUARD(&of_process.lock)

Registry *process_registry(void) {
    guard_against_fork();
    return &of_process;
}

Registry *registry_create(void) {
    Registry *registry = memory_alloc(sizeof *registry);
    if (registry)
        *registry = (Registry){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    return registry;
}

static void destroy_instance(Instance instance) {
    if (instance.state && instance.op->destroy)
        instance.op->destroy(instance.state);
}

static void free_entries(Entry *entry) {
    for (Entry *next; entry; entry = next) {
        next = entry->next;
        destroy_instance(entry->instance);
        memory_free(entry);
    }
}

static void free_plugins(Plugin *plugin) {
    for (Plugin *next; plugin; plugin = next) {
        next = plugin->next;
        if (plugin->library)
            library_close(plugin->library);
        memory_free(plugin);
    }
}

void registry_free(Registry *registry) {
    if (!registry)
        return;
    Entry *entries = registry->entries;
    registry->entries = NULL;
    free_entries(entries);
    free_plugins(registry->plugins);
    memory_free(registry);
}

/* Where the type is in a sorted list, or belongs. */
static Entry **place_of(Entry **link, const char *type) {
    while (*link && strcmp((*link)->op.type, type) < 0)
        link = &(*link)->next;
    return link;
}

static Entry *entry_of(Entry **list, const char *type) {
    Entry *entry = *place_of(list, type);
    return entry && strcmp(entry->op.type, type) == 0 ? entry : NULL;
}

static void insert(Entry **list, Entry *entry) {
    Entry **link = place_of(list, entry->op.type);
    entry->next = *link;
    *link = entry;
}

int operator_port_count(const ingot_operator_port *ports) {
    int count = 0;
    while (ports && ports[count].name)
        count++;
    return count;
}

int operator_kernel_count(const ingot_operator *op) {
    int count = 0;
    while (op->kernels && op->kernels[count])
        count++;
    return count;
}

ArgsRefresh operator_refresh(const ingot_operator *op) {
    return op->update_args ? REFRESH_CALLBACK : op->annotate ? REFRESH_ANNOTATED : REFRESH_NONE;
}

static void apply_mask(ingot_operator *op) {
    uint32_t mask = op->capabilities ? op->capabilities : UINT32_MAX;
    op->execute = mask & INGOT_CAN_EXECUTE ? op->execute : NULL;
    op->compile = mask & INGOT_CAN_COMPILE ? op->compile : NULL;
    op->infer_types = mask & INGOT_CAN_INFER ? op->infer_types : NULL;
    op->infer_shapes = mask & INGOT_CAN_INFER ? op->infer_shapes : NULL;
    op->save = mask & INGOT_CAN_SAVE ? op->save : NULL;
    op->load = mask & INGOT_CAN_SAVE ? op->load : NULL;
    op->update_args = mask & INGOT_CAN_UPDATE_ARGS ? op->update_args : NULL;
    op->annotate = mask & INGOT_CAN_ANNOTATE ? op->annotate : NULL;
}

/* ingot_operator_port has no `size` field and cannot grow. Later releases can only add values of
 * `cut`, so one that is unknown here is refused. */
static bool has_unknown_cut(const ingot_operator_port *port) {
    for (; port && port->name; port++)
        if (port->cut != 0 && port->cut != 1)
            return true;
    return false;
}

static const char *flaw_of(const ingot_operator *op) {
    if (!op->execute && !(op->annotate && op->kernels))
        return "has no `execute`, nor `annotate` and `kernels`";
    if (!op->save != !op->load)
        return "has only one of `save` and `load`";
    if (operator_port_count(op->outputs) == 0)
        return "has no output port";
    for (const ingot_operator_port *port = op->outputs; port->name; port++)
        if (port->kind != INGOT_REQUIRED && port->kind != INGOT_DYNAMIC)
            return "has an output that is neither required nor dynamic";
    if (has_unknown_cut(op->inputs) || has_unknown_cut(op->outputs))
        return "has a port whose `cut` is neither 0 nor 1";
    return NULL;
}

static Status duplicate(const char *type) {
    return fail(INGOT_ERROR_ARGUMENT, "operator '%s' is defined twice", type);
}

static Status add_to_batch(Entry **batch, const ingot_operator *given, int plugin) {
    ingot_operator op = {0};
    TRY_IN(options_read(given, &op, sizeof op), "an operator");
    if (!op.type || !*op.type)
        return fail(INGOT_ERROR_ARGUMENT, "an operator is NULL or has no type");
    op.size = sizeof op;
    apply_mask(&op);
    if (flaw_of(&op))
        return fail(INGOT_ERROR_ARGUMENT, "operator '%s' %s", op.type, flaw_of(&op));
    if (entry_of(batch, op.type))
        return duplicate(op.type);
    Entry *entry = memory_alloc(sizeof *entry);
    if (!entry)
        return out_of_memory();
    *entry = (Entry){.op = op, .plugin = plugin};
    insert(batch, entry);
    return OK;
}

/* Takes all of the batch and its plugins, or nothing. */
static Status commit(Registry *registry, Entry **batch, Plugin **plugins, int *out_culprit) {
    pthread_mutex_lock(&registry->lock);
    const Entry *clash = *batch;
    while (clash && !entry_of(&registry->entries, clash->op.type))
        clash = clash->next;
    while (!clash && *batch) {
        Entry *entry = *batch;
        *batch = entry->next;
        insert(&registry->entries, entry);
    }
    while (!clash && *plugins) {
        Plugin *plugin = *plugins;
        *plugins = plugin->next;
        plugin->next = registry->plugins;
        registry->plugins = plugin;
    }
    pthread_mutex_unlock(&registry->lock);
    if (!clash)
        return OK;
    *out_culprit = clash->plugin;
    return duplicate(clash->op.type);
}

Status registry_add(Registry *registry, const ingot_operator *op) {
    Entry *batch = NULL;
    TRY(add_to_batch(&batch, op, -1));
    Status status = commit(registry, &batch, &(Plugin *){NULL}, &(int){0});
    free_entries(batch);
    return status;
}

static Status open_plugin(Bytes image, int index, Entry **batch, Plugin **plugins) {
    Plugin *plugin = memory_alloc(sizeof *plugin);
    if (!plugin)
        return out_of_memory();
    plugin->next = *plugins;
    *plugins = plugin;
    TRY(library_open(image, &plugin->library));
    const ingot_plugin_table *table = library_symbol(plugin->library, "ingot_plugin");
    if (!table)
        return fail(INGOT_ERROR_ARGUMENT, "it exports no operators; list them with INGOT_PLUGIN");
    if (table->abi_version < 1 || table->abi_version > INGOT_ABI_VERSION)
        return fail(INGOT_ERROR_UNSUPPORTED,
                    "it has ABI version %u, and this release has %d; build it with this release's "
                    "plugin.h",
                    table->abi_version, INGOT_ABI_VERSION);
    for (uint32_t i = 0; i < table->operator_count; i++)
        TRY(add_to_batch(batch, table->operators ? table->operators[i] : NULL, index));
    return OK;
}

Status registry_add_plugins(Registry *registry, const Bytes *images, int count, int *out_culprit) {
    Entry *batch = NULL;
    Plugin *plugins = NULL;
    Status status = OK;
    for (int i = 0; i < count && !status; i++)
        status = open_plugin(images[i], *out_culprit = i, &batch, &plugins);
    if (!status)
        status = commit(registry, &batch, &plugins, out_culprit);
    free_entries(batch);
    free_plugins(plugins);
    return status;
}

/* A copy, which is zeroed if the type is unknown. */
static Entry look_up(Registry *registry, const char *type, Entry **out_entry) {
    pthread_mutex_lock(&registry->lock);
    Entry *entry = entry_of(&registry->entries, type),
          copy = entry ? *entry : (Entry){.plugin = -1};
    pthread_mutex_unlock(&registry->lock);
    if (out_entry)
        *out_entry = entry;
    return copy;
}

bool registry_has_creator(Registry *registry, const char *type) {
    return look_up(registry, type, NULL).op.type != NULL;
}

int registry_plugin_of(Registry *registry, const char *type) {
    return look_up(registry, type, NULL).plugin;
}

const Instance *registry_find(Registry *registry, const char *type) {
    Entry *entry;
    return look_up(registry, type, &entry).instance.op ? &entry->instance : NULL;
}

Status registry_inherit(Registry *registry, const char *type) {
    if (registry_has_creator(registry, type))
        return OK;
    ingot_operator op = look_up(process_registry(), type, NULL).op;
    return op.type ? registry_add(registry, &op) : OK;
}

/* Under the lock. Waits while another thread makes the type's instance. */
static Entry *settled_entry(Registry *registry, const char *type) {
    Entry *entry;
    while ((entry = entry_of(&registry->entries, type)) && entry->creating &&
           !pthread_equal(entry->creator, pthread_self()))
        pthread_cond_wait(&registry->created, &registry->lock);
    return entry;
}

void registry_remove(Registry *registry, const char *const *types, int count) {
    Entry *removed = NULL;
    pthread_mutex_lock(&registry->lock);
    for (int i = 0; i < count; i++) {
        Entry *entry = settled_entry(registry, types[i]);
        if (entry && !entry->creating) {
            *place_of(&registry->entries, types[i]) = entry->next;
            insert(&removed, entry);
        }
    }
    pthread_mutex_unlock(&registry->lock);
    free_entries(removed);
}

typedef struct {
    Registry *registry;
    Arena *arena;
    Strings *types;
} Listing;

static void list_types(void *state) {
    const Listing *listing = state;
    for (const Entry *entry = listing->registry->entries; entry; entry = entry->next)
        PUSH(listing->arena, *listing->types, arena_printf(listing->arena, "%s", entry->op.type));
}

void registry_list(Registry *registry, Arena *arena, Strings *types) {
    pthread_mutex_lock(&registry->lock);
    Status status = arena_try(arena, list_types, &(Listing){registry, arena, types});
    pthread_mutex_unlock(&registry->lock);
    arena_check(arena, status);
}

static Status unknown(const char *type) {
    return fail(INGOT_ERROR_UNSUPPORTED,
                "custom operator '%s' is unknown; compile with --ops, or register it first", type);
}

static Status instantiate(const ingot_operator *op, Instance *out) {
    void *state = op->create ? op->create() : NULL;
    if (op->create && !state)
        return fail(INGOT_ERROR_RUN, "operator '%s' failed to create its instance", op->type);
    *out = (Instance){op, state};
    return OK;
}

Status registry_get(Registry *registry, const char *type, const Instance **out) {
    Status status = OK;
    pthread_mutex_lock(&registry->lock);
    Entry *entry = settled_entry(registry, type);
    if (!entry) {
        status = unknown(type);
    } else if (entry->creating) {
        status = fail(INGOT_ERROR_ARGUMENT, "creating operator '%s' needs that operator", type);
    } else if (!entry->instance.op) {
        entry->creating = true;
        entry->creator = pthread_self();
        pthread_mutex_unlock(&registry->lock);
        Instance made = {0};
        status = instantiate(&entry->op, &made);
        pthread_mutex_lock(&registry->lock);
        entry->instance = made;
        entry->creating = false;
        pthread_cond_broadcast(&registry->created);
    }
    *out = status ? NULL : &entry->instance;
    pthread_mutex_unlock(&registry->lock);
    return status;
}

/* `loaded` is a private copy of the type's entry. */
static Status load_state(Entry *loaded, const OperatorState *saved) {
    TRY(instantiate(&loaded->op, &loaded->instance));
    ingot_string payload = {(const char *)saved->payload.data, (int64_t)saved->payload.size};
    int32_t code = loaded->op.load(loaded->instance.state, payload);
    return code ? fail(INGOT_ERROR_INVALID_MODEL,
                       "operator '%s' refused its saved state, with status %d", saved->type, code)
                : OK;
}

Status registry_restore(Registry *registry, OperatorStates states) {
    Entry *loaded = memory_alloc((size_t)states.count * sizeof *loaded);
    if (!loaded)
        return out_of_memory();
    Status status = OK;
    for (int i = 0; i < states.count && !status; i++) {
        const char *type = states.items[i].type;
        loaded[i].op = look_up(registry, type, NULL).op;
        if (!loaded[i].op.type)
            status = unknown(type);
        else if (!loaded[i].op.load)
            status = fail(INGOT_ERROR_INVALID_MODEL,
                          "operator '%s' has a saved state, but cannot load one", type);
    }
    for (int i = 0; i < states.count && !status; i++)
        status = load_state(&loaded[i], &states.items[i]);

    pthread_mutex_lock(&registry->lock);
    for (int i = 0; i < states.count && !status; i++) {
        Entry *entry = settled_entry(registry, states.items[i].type);
        if (entry && entry->op.create == loaded[i].op.create) {
            void *replaced = entry->instance.state;
            entry->instance = (Instance){&entry->op, loaded[i].instance.state};
            loaded[i].instance.state = replaced;
        }
    }
    pthread_mutex_unlock(&registry->lock);
    for (int i = 0; i < states.count; i++)
        destroy_instance(loaded[i].instance);
    memory_free(loaded);
    return status;
}

/* A plugin's constructors and destructors do not count, so that models can hold different versions
 * of a type. */
ingot_error *ingot_operator_register(const ingot_operator *op) {
    return library_is_linking() ? OK : registry_add(process_registry(), op);
}

void ingot_operator_unregister(const char *type) {
    if (type && !library_is_linking())
        registry_remove(process_registry(), &type, 1);
}
