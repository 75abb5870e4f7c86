#include "model/args_format.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

/* What follows a keyword. */
typedef enum {
    THEN_NOTHING,
    THEN_INDEX_OR_ALL, /* "*", or an index and perhaps "*" */
    THEN_INDEX,        /* an index and perhaps "*" */
    THEN_PLAIN_INDEX,  /* likewise, but never folded */
    THEN_VALUE,
} Suffix;

typedef struct {
    const char *text;
    ArgKind kind;
    Suffix suffix;
    int32_t index; /* unless the suffix gives it */
    HiddenKind hidden;
} Keyword;

static const Keyword keywords[] = {
    {"i", ARG_INPUT, THEN_INDEX_OR_ALL},
    {"o", ARG_OUTPUT, THEN_INDEX_OR_ALL},
    {"ws", ARG_WORKSPACE, THEN_INDEX_OR_ALL},
    {"i_instance", ARG_INPUT_INSTANCE, THEN_INDEX_OR_ALL},
    {"o_instance", ARG_OUTPUT_INSTANCE, THEN_INDEX_OR_ALL},
    {"i_desc", ARG_INPUT_DESC, THEN_INDEX},
    {"o_desc", ARG_OUTPUT_DESC, THEN_INDEX},
    {"hi.hcom", ARG_HIDDEN, THEN_PLAIN_INDEX, .hidden = HIDDEN_HCOM},
    {"hi.tilefwk", ARG_HIDDEN, THEN_PLAIN_INDEX, .hidden = HIDDEN_TILEFWK},
    {"hi.hcclsk", ARG_HIDDEN, THEN_PLAIN_INDEX, .hidden = HIDDEN_HCCLSK},
    {"event_addr", ARG_EVENT_ADDRESS, THEN_PLAIN_INDEX},
    {"t", ARG_TILING, THEN_NOTHING, -1},
    {"t_ffts.non_tail", ARG_SLICE_TILING, THEN_NOTHING, SLICE_NON_TAIL},
    {"t_ffts.tail", ARG_SLICE_TILING, THEN_NOTHING, SLICE_TAIL},
    {"tiling_context", ARG_CONTEXT, THEN_NOTHING, CONTEXT_WHOLE},
    {"tiling_context.tiling_data", ARG_CONTEXT, THEN_NOTHING, CONTEXT_DATA},
    {"tiling_context.tiling_key", ARG_CONTEXT, THEN_NOTHING, CONTEXT_KEY},
    {"tiling_context.block_dim", ARG_CONTEXT, THEN_NOTHING, CONTEXT_BLOCK_DIM},
    {"ffts_addr", ARG_FFTS_ADDRESS, THEN_NOTHING, -1},
    {"overflow_addr", ARG_OVERFLOW_ADDRESS, THEN_NOTHING, -1},
    {"*op_type", ARG_OP_TYPE, THEN_NOTHING, -1},
    {"", ARG_PLACEHOLDER, THEN_NOTHING, ARG_64_BITS},
    {".32b", ARG_PLACEHOLDER, THEN_NOTHING, ARG_32_BITS},
    {"#", ARG_LITERAL, THEN_VALUE, ARG_64_BITS},
    {"#.32b", ARG_LITERAL, THEN_VALUE, ARG_32_BITS},
};

static bool has_index(const Keyword *keyword) {
    return keyword->suffix != THEN_NOTHING && keyword->suffix != THEN_VALUE;
}

static uint64_t largest_literal(int32_t width) {
    return width == ARG_32_BITS ? UINT32_MAX : UINT64_MAX;
}

ArgSignature args_plain_signature(Arena *arena, int input_count, int output_count) {
    ArgSignature signature = {0};
    for (int i = 0; i < input_count + output_count; i++) {
        ArgSide *side = i < input_count ? &signature.inputs : &signature.outputs;
        PUSH(arena, side->ports, (ArgPort){INGOT_REQUIRED, 1});
        PUSH(arena, side->ranks, UNKNOWN_RANK);
    }
    return signature;
}

const ArgSignature *args_member(const ArgSignature *signature, int32_t id) {
    for (int low = 0, high = signature->members.count; low < high;) {
        int middle = low + (high - low) / 2;
        const ArgSignature *member = &signature->members.items[middle];
        if (member->id == id)
            return member;
        if (member->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

const char *args_expand(Arena *arena, ArgEntry entry, const ArgSignature *owner, ArgsFormat *out) {
    bool port = entry.kind == ARG_INPUT || entry.kind == ARG_OUTPUT;
    bool desc = entry.kind == ARG_INPUT_DESC || entry.kind == ARG_OUTPUT_DESC;
    bool instance = entry.kind == ARG_INPUT_INSTANCE || entry.kind == ARG_OUTPUT_INSTANCE;
    if (!port && !desc && !instance) {
        PUSH(arena, *out, entry);
        return NULL;
    }
    const ArgSide *side = arg_is_output(entry) ? &owner->outputs : &owner->inputs;
    int count = instance ? side->ranks.count : side->ports.count;
    bool all = entry.index == ARG_ALL && !desc;
    if (!all && (entry.index < 0 || entry.index >= count))
        return arena_printf(arena, "index %d is out of range: the operator has %d %s %s",
                            entry.index, count, arg_is_output(entry) ? "output" : "input",
                            instance ? "tensors" : "ports");
    for (int i = all ? 0 : entry.index; i < (all ? count : entry.index + 1); i++) {
        ArgEntry one = entry;
        one.index = i;
        if (port)
            one.folded = (all || entry.folded) && side->ports.items[i].kind == INGOT_DYNAMIC;
        else if (all)
            one.folded = false;
        PUSH(arena, *out, one);
    }
    return NULL;
}

typedef struct {
    Arena *arena;
    const char *text, *next;
} Parser;

static _Noreturn void fail_at(const Parser *p, const char *where, const char *problem) {
    arena_fail(p->arena, INGOT_ERROR_ARGUMENT, "column %td of the args format: %s",
               where - p->text + 1, problem);
}

static bool accept(Parser *p, const char *text) {
    size_t length = strlen(text);
    if (strncmp(p->next, text, length) != 0)
        return false;
    p->next += length;
    return true;
}

static uint64_t parse_number(Parser *p, uint64_t limit) {
    const char *start = p->next;
    uint64_t number = 0;
    for (; *p->next >= '0' && *p->next <= '9'; p->next++)
        if (__builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, *p->next - '0', &number) || number > limit)
            fail_at(p, start,
                    arena_printf(p->arena, "the number is out of range: the largest is %" PRIu64,
                                 limit));
    if (p->next == start)
        fail_at(p, start, "syntax error: expected a number");
    return number;
}

static const Keyword *parse_keyword(Parser *p) {
    const Keyword *longest = NULL;
    for (const Keyword *k = keywords; k < keywords + COUNT(keywords); k++)
        if ((!*k->text || (*k->text == *p->next && !strncmp(p->next, k->text, strlen(k->text)))) &&
            (!longest || strlen(k->text) > strlen(longest->text)))
            longest = k;
    if (!*longest->text && *p->next && *p->next != '}')
        fail_at(p, p->next, "syntax error: expected a keyword, such as i0, o*, ws0, t or #1");
    p->next += strlen(longest->text);
    return longest;
}

static ArgEntry parse_plain(Parser *p) {
    const Keyword *keyword = parse_keyword(p);
    ArgEntry entry = {keyword->kind, keyword->index, .value = keyword->hidden};
    if (keyword->suffix == THEN_VALUE) {
        entry.value = parse_number(p, largest_literal(keyword->index));
    } else if (keyword->suffix == THEN_INDEX_OR_ALL && accept(p, "*")) {
        entry.index = ARG_ALL;
    } else if (has_index(keyword)) {
        entry.index = (int32_t)parse_number(p, INT32_MAX);
        entry.folded = !accept(p, "*") && keyword->suffix != THEN_PLAIN_INDEX;
    }
    return entry;
}

static void parse_entry(Parser *p, const ArgSignature *signature, ArgsFormat *out) {
    if (!accept(p, "{"))
        fail_at(p, p->next, "syntax error: expected '{'");
    const char *start = p->next;
    bool wrapped = accept(p, "skn");
    int32_t id = wrapped ? (int32_t)parse_number(p, INT32_MAX) : 0;
    ArgEntry entry = parse_plain(p);
    entry.wrapped = wrapped;
    entry.member = id;
    if (!accept(p, "}"))
        fail_at(p, p->next, "syntax error: expected '}'");

    if (!signature) {
        if (wrapped)
            fail_at(p, start, "skn needs an operator to refer to");
        PUSH(p->arena, *out, entry);
        return;
    }
    const ArgSignature *owner = wrapped ? args_member(signature, id) : signature;
    if (!owner)
        fail_at(p, start, arena_printf(p->arena, "there is no sub-operator %d", id));
    if (entry.kind == ARG_WORKSPACE || entry.kind == ARG_INPUT_INSTANCE ||
        entry.kind == ARG_OUTPUT_INSTANCE)
        entry.folded = false;
    int before = out->count;
    const char *problem = args_expand(p->arena, entry, owner, out);
    if (problem)
        fail_at(p, start, problem);
    if (wrapped && out->count - before != 1)
        fail_at(p, start,
                arena_printf(p->arena, "an entry of a sub-operator must stand for one, not %d",
                             out->count - before));
}

ArgsFormat args_parse(Arena *arena, const char *text, const ArgSignature *signature) {
    ArgsFormat format = {0};
    for (Parser p = {arena, text, text}; *p.next;)
        parse_entry(&p, signature, &format);
    return format;
}

/* NULL if no text stands for the entry. */
static const Keyword *keyword_of(ArgEntry entry) {
    for (const Keyword *k = keywords; k < keywords + COUNT(keywords); k++) {
        if (k->kind != entry.kind || (entry.kind == ARG_HIDDEN && k->hidden != entry.value))
            continue;
        if (has_index(k) ? entry.index >= (k->suffix == THEN_INDEX_OR_ALL ? ARG_ALL : 0)
                         : entry.index == k->index)
            return k->suffix == THEN_VALUE && entry.value > largest_literal(k->index) ? NULL : k;
    }
    return NULL;
}

void args_check_entry(Arena *arena, ArgEntry entry) {
    if (!keyword_of(entry) || (entry.wrapped && entry.member < 0))
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "args formats have no entry of kind %d with index %d and value %" PRIu64,
                   (int)entry.kind, entry.index, entry.value);
}

const char *args_print(Arena *arena, ArgsFormat format) {
    Text text = {.arena = arena};
    EACH (entry, format) {
        args_check_entry(arena, *entry);
        const Keyword *keyword = keyword_of(*entry);
        text_printf(&text, "{");
        if (entry->wrapped)
            text_printf(&text, "skn%d", entry->member);
        text_printf(&text, "%s", keyword->text);
        if (keyword->suffix == THEN_VALUE)
            text_printf(&text, "%" PRIu64, entry->value);
        if (has_index(keyword) && entry->index != ARG_ALL)
            text_printf(&text, "%d", entry->index);
        bool starred =
            entry->index == ARG_ALL || !entry->folded || keyword->suffix == THEN_PLAIN_INDEX;
        text_printf(&text, has_index(keyword) && starred ? "*}" : "}");
    }
    return text_string(&text);
}

/* Returns the first of `count` copies of `entry`. */
static ArgEntry *insert(Arena *arena, ArgsFormat *format, int position, ArgEntry entry, int count) {
    int length = format->count;
    if (position < -1 || position > length || count < 0)
        arena_fail(arena, INGOT_ERROR_ARGUMENT,
                   "cannot insert %d entries at position %d of an args format that has %d", count,
                   position, length);
    args_check_entry(arena, entry);
    if (count == 0)
        return NULL;
    for (int i = 0; i < count; i++)
        PUSH(arena, *format, entry);
    position = position < 0 ? length : position;
    ArgEntry *gap = format->items + position;
    memmove(gap + count, gap, (size_t)(length - position) * sizeof entry);
    for (int i = 0; i < count; i++)
        gap[i] = entry;
    return gap;
}

void args_insert_literal(Arena *arena, ArgsFormat *format, int position, uint64_t value,
                         int32_t width) {
    insert(arena, format, position, (ArgEntry){ARG_LITERAL, width, .value = value}, 1);
}

void args_insert_hidden(Arena *arena, ArgsFormat *format, int position, HiddenKind kind,
                        int count) {
    ArgEntry *added = insert(arena, format, position, (ArgEntry){ARG_HIDDEN, .value = kind}, count);
    for (int i = 0; i < count; i++)
        added[i].index = i;
}

void args_append_member(Arena *arena, ArgsFormat *super, const ArgSignature *member,
                        const char *text) {
    ArgsFormat own = args_parse(arena, text, member);
    EACH (entry, own)
        if (entry->wrapped)
            arena_fail(arena, INGOT_ERROR_ARGUMENT, "a sub-operator cannot be a super kernel");
    EACH (entry, own) {
        entry->wrapped = true;
        entry->member = member->id;
        PUSH(arena, *super, *entry);
    }
}

ArgEntry args_unwrap(ArgEntry entry, int32_t *out_member) {
    *out_member = entry.wrapped ? entry.member : ARG_NO_MEMBER;
    entry.wrapped = false;
    entry.member = 0;
    return entry;
}
