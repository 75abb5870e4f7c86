/* The addresses that an application registers for entries of args formats. */
#include "runtime/bind/stage.h"

typedef struct {
    int64_t kind, index, value;
} Key;

static Key key_of(ArgEntry entry) {
    return (Key){entry.kind, entry.index, (int64_t)entry.value};
}

typedef struct {
    ingot_context *context;
    Arena temporary;
    const char *text;
    void *address;
    ArgEntry entry;
} Setting;

static void parse_entry(void *state) {
    Setting *s = state;
    ArgsFormat format =
        args_parse(&s->temporary, arena_printf(&s->temporary, "{%s}", s->text), NULL);
    s->entry = format.items[0];
    ArgKind kind = s->entry.kind;
    if (format.count != 1 || (kind != ARG_HIDDEN && kind != ARG_EVENT_ADDRESS &&
                              kind != ARG_FFTS_ADDRESS && kind != ARG_OVERFLOW_ADDRESS))
        arena_fail(&s->temporary, INGOT_ERROR_ARGUMENT,
                   "only hi.*, event_addr, ffts_addr and overflow_addr can be set");
}

static void store(void *state) {
    Setting *s = state;
    Key key = key_of(s->entry);
    s->context->addresses.arena = &s->context->arena;
    *map_slot(&s->context->addresses, &key, sizeof key) = s->address;
}

ingot_error *ingot_context_set_address(ingot_context *context, const char *entry, void *address) {
    Setting setting = {context, .text = entry ? entry : "", .address = address};
    Status status = arena_try(&setting.temporary, parse_entry, &setting);
    arena_release(&setting.temporary);
    TRY_IN(status, "cannot set the address '%s'", setting.text);
    TRY(arena_try(&context->arena, store, &setting));
    context->steady = false;
    for (int i = 0; i < context->plan->stages.count; i++)
        context->stages[i].bound = false;
    return OK;
}

static void explain(void *state) {
    Setting *s = state;
    arena_fail(&s->temporary, INGOT_ERROR_ARGUMENT,
               "its args format has %s, which is not set; see ingot_context_set_address",
               args_print(&s->temporary, (ArgsFormat){&s->entry, 1, 1}));
}

Status context_find_address(const ingot_context *context, ArgEntry entry, const void **out) {
    Key key = key_of(entry);
    if ((*out = map_get(&context->addresses, &key, sizeof key)))
        return OK;
    Setting setting = {.entry = entry};
    Status status = arena_try(&setting.temporary, explain, &setting);
    arena_release(&setting.temporary);
    return status;
}
