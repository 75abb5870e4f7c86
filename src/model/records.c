#include "model/records.h"

#include "base/text.h"

#include <limits.h>
#include <string.h>

enum { MAX_DEPTH = 24 };

const FieldType u32_type = {FIELD_U32, sizeof(uint32_t)};
const FieldType i64_type = {FIELD_I64, sizeof(int64_t)};
const FieldType text_type = {FIELD_TEXT, sizeof(const char *)};
const FieldType bytes_type = {FIELD_BYTES, sizeof(Bytes)};

/* The list is read by memcpy, since its real type has other items and may not be aliased. */
static AnyList list_at(const void *value) {
    AnyList list;
    memcpy(&list, value, sizeof list);
    return list;
}

static const void *at(const void *base, size_t offset) {
    return (const uint8_t *)base + offset;
}

static size_t used_fields(const FieldType *type, const void *record);

/* The number that a value's encoding starts with. It is 0 exactly if the value is empty. */
static uint64_t head_of(const FieldType *type, const void *value) {
    switch (type->kind) {
    case FIELD_U32: return *(const uint32_t *)value;
    case FIELD_I64: return *(const uint64_t *)value;
    case FIELD_TEXT: return *(const char *const *)value ? strlen(*(const char *const *)value) : 0;
    case FIELD_BYTES: return ((const Bytes *)value)->size;
    case FIELD_RECORD: return used_fields(type, value);
    case FIELD_LIST: break;
    }
    return (uint64_t)list_at(value).count;
}

static size_t used_fields(const FieldType *type, const void *record) {
    size_t count = type->field_count;
    while (count &&
           !head_of(type->fields[count - 1].type, at(record, type->fields[count - 1].offset)))
        count--;
    return count;
}

static void put_number(Text *out, uint64_t number) {
    uint8_t bytes[10];
    size_t length = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[length++] = (uint8_t)(number | 0x80);
    bytes[length++] = (uint8_t)number;
    text_append(out, bytes, length);
}

static void encode(Text *out, const FieldType *type, const void *value) {
    uint64_t head = head_of(type, value);
    put_number(out, head);
    if (type->kind == FIELD_TEXT && head)
        text_append(out, *(const char *const *)value, head);
    if (type->kind == FIELD_BYTES && head)
        text_append(out, ((const Bytes *)value)->data, head);
    for (size_t i = 0; type->kind == FIELD_RECORD && i < head; i++)
        encode(out, type->fields[i].type, at(value, type->fields[i].offset));
    for (size_t i = 0; type->kind == FIELD_LIST && i < head; i++)
        encode(out, type->item, at(list_at(value).items, i * type->item->size));
}

Bytes record_encode(Arena *arena, const FieldType *type, const void *value) {
    Text out = {.arena = arena};
    encode(&out, type, value);
    return (Bytes){(const uint8_t *)out.data, out.length};
}

typedef struct {
    Arena *arena;
    const uint8_t *next, *end;
} Reader;

static void require(const Reader *reader, bool condition, const char *problem) {
    if (!condition)
        arena_fail(reader->arena, INGOT_ERROR_INVALID_MODEL, "the file is damaged: %s", problem);
}

static uint64_t take_number(Reader *reader) {
    uint64_t number = 0;
    for (int shift = 0;; shift += 7) {
        require(reader, reader->next < reader->end && shift < 64, "a number has no end");
        uint8_t byte = *reader->next++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
}

static void decode(Reader *reader, const FieldType *type, void *value, bool stored, int depth) {
    require(reader, depth < MAX_DEPTH, "records are nested too deeply");
    uint64_t head = stored ? take_number(reader) : 0;
    if (type->kind != FIELD_U32 && type->kind != FIELD_I64)
        require(reader, head <= (size_t)(reader->end - reader->next) && head <= INT_MAX,
                "a record is cut short");
    switch (type->kind) {
    case FIELD_U32:
        require(reader, head <= UINT32_MAX, "a number is too large");
        *(uint32_t *)value = (uint32_t)head;
        break;
    case FIELD_I64: *(uint64_t *)value = head; break;
    case FIELD_TEXT:
        *(const char **)value =
            head ? memcpy(NEW(reader->arena, char, head + 1), reader->next, head) : "";
        reader->next += head;
        break;
    case FIELD_BYTES:
        *(Bytes *)value = (Bytes){reader->next, head};
        reader->next += head;
        break;
    case FIELD_RECORD:
        if (head > type->field_count)
            arena_fail(reader->arena, INGOT_ERROR_UNSUPPORTED,
                       "the file uses a feature of a later release; upgrade Ingot");
        for (size_t i = 0; i < type->field_count; i++)
            decode(reader, type->fields[i].type, (uint8_t *)value + type->fields[i].offset,
                   i < head, depth + 1);
        break;
    case FIELD_LIST: {
        AnyList list = {head ? arena_alloc(reader->arena, head, type->item->size) : NULL, (int)head,
                        (int)head};
        for (size_t i = 0; i < head; i++)
            decode(reader, type->item, (uint8_t *)list.items + i * type->item->size, true,
                   depth + 1);
        memcpy(value, &list, sizeof list);
    }
    }
}

void record_decode(Arena *arena, const FieldType *type, Bytes bytes, void *out_value) {
    Reader reader = {arena, bytes.data, bytes.data + bytes.size};
    decode(&reader, type, out_value, true, 0);
    require(&reader, reader.next == reader.end, "a section goes on after its end");
}

void record_visit(const FieldType *type, const void *value, const FieldType *wanted,
                  void (*visit)(void *state, const void *found), void *state) {
    if (type == wanted) {
        visit(state, value);
    } else if (type->kind == FIELD_RECORD) {
        for (const Field *field = type->fields; field < type->fields + type->field_count; field++)
            record_visit(field->type, at(value, field->offset), wanted, visit, state);
    } else if (type->kind == FIELD_LIST) {
        AnyList list = list_at(value);
        for (size_t i = 0; i < (size_t)list.count; i++)
            record_visit(type->item, at(list.items, i * type->item->size), wanted, visit, state);
    }
}
