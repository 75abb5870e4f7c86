/* Changes one field of an ONNX model and keeps the lengths around it right, since few changes to
 * raw bytes get past the protobuf reader. Fields at the same place in the schema stand in for one
 * another, so nodes are rewired, and operators and attributes pass between models. */
#include "base/hash.h"
#include "base/text.h"
#include "harness.h"
#include "onnx/wire.h"

#include <string.h>

typedef enum {
    /* Messages. */
    MODEL,
    GRAPH,
    FUNCTION,
    NODE,
    ATTRIBUTE,
    TENSOR,
    SPARSE_TENSOR,
    VALUE,
    TYPE,
    TENSOR_TYPE,
    CONTAINER_TYPE,
    SHAPE,
    DIM,
    OPSET,
    /* Leaves. */
    TENSOR_NAME,
    ELEMENT_TYPE,
    ELEMENTS,
    OTHER,
} Role;

/* The field numbers of onnx.proto. */
static const struct {
    Role parent;
    uint32_t number;
    Role role;
} schema[] = {
    {MODEL, 7, GRAPH},          {MODEL, 8, OPSET},
    {MODEL, 25, FUNCTION},      {GRAPH, 1, NODE},
    {GRAPH, 5, TENSOR},         {GRAPH, 11, VALUE},
    {GRAPH, 12, VALUE},         {GRAPH, 15, SPARSE_TENSOR},
    {FUNCTION, 4, TENSOR_NAME}, {FUNCTION, 5, TENSOR_NAME},
    {FUNCTION, 7, NODE},        {FUNCTION, 9, OPSET},
    {FUNCTION, 11, ATTRIBUTE},  {NODE, 1, TENSOR_NAME},
    {NODE, 2, TENSOR_NAME},     {NODE, 5, ATTRIBUTE},
    {ATTRIBUTE, 5, TENSOR},     {ATTRIBUTE, 6, GRAPH},
    {ATTRIBUTE, 14, TYPE},      {ATTRIBUTE, 22, SPARSE_TENSOR},
    {TENSOR, 2, ELEMENT_TYPE},  {TENSOR, 8, TENSOR_NAME},
    {TENSOR, 9, ELEMENTS},      {SPARSE_TENSOR, 1, TENSOR},
    {SPARSE_TENSOR, 2, TENSOR}, {VALUE, 1, TENSOR_NAME},
    {VALUE, 2, TYPE},           {TYPE, 1, TENSOR_TYPE},
    {TYPE, 4, CONTAINER_TYPE},  {TYPE, 9, CONTAINER_TYPE},
    {CONTAINER_TYPE, 1, TYPE},  {TENSOR_TYPE, 1, ELEMENT_TYPE},
    {TENSOR_TYPE, 2, SHAPE},    {SHAPE, 1, DIM},
};

typedef struct Field {
    const struct Field *parent; /* NULL for the model */
    Role role;
    uint32_t number;
    WireType type;
    Bytes whole, payload;
} Field;
typedef LIST(const Field *) Fields;

typedef struct {
    Arena arena;
    uint64_t random;
    Bytes model, donor, result;
} Mutation;

enum { MAX_DEPTH = 40 };

static uint64_t below(Mutation *m, uint64_t limit) {
    m->random = hash_bytes(&m->random, sizeof m->random, 1);
    return m->random % limit;
}

static void list_fields(Arena *arena, const Field *message, int depth, Fields *out) {
    const uint8_t *start = message->payload.data;
    for (Wire w = wire_open(arena, message->payload); wire_next(&w); start = w.rest.data) {
        Field *field = NEW(arena, Field, 1);
        *field = (Field){message,  OTHER, w.number, w.type, {start, (size_t)(w.rest.data - start)},
                         w.payload};
        for (size_t i = 0; i < COUNT(schema); i++)
            if (schema[i].parent == message->role && schema[i].number == w.number)
                field->role = schema[i].role;
        PUSH(arena, *out, field);
        if (field->role < TENSOR_NAME && w.type == WIRE_BYTES && depth < MAX_DEPTH)
            list_fields(arena, field, depth + 1, out);
    }
}

static Fields fields_of(Arena *arena, Bytes model) {
    Fields fields = {0};
    Field root = {.role = MODEL, .payload = model};
    list_fields(arena, COPY(arena, Field, &root, 1), 0, &fields);
    if (!fields.count)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "it is empty");
    return fields;
}

static bool are_alike(const Field *a, const Field *b) {
    return a->type == b->type && a->role == b->role &&
           (a->role != OTHER || (a->number == b->number && a->parent->role == b->parent->role));
}

/* `field` itself if there is no other. */
static const Field *pick_alike(Mutation *m, Fields fields, const Field *field) {
    const Field *picked = field;
    uint64_t seen = 0;
    EACH (other, fields)
        if (*other != field && are_alike(*other, field) && below(m, ++seen) == 0)
            picked = *other;
    return picked;
}

static void put_varint(Text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        text_append(out, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    text_append(out, &(uint8_t){(uint8_t)value}, 1);
}

static Bytes bytes_of(Text text) {
    return (Bytes){(const uint8_t *)text_string(&text), text.length};
}

static void put_field(Text *out, const Field *field, Bytes payload) {
    put_varint(out, (uint64_t)field->number << 3 | field->type);
    if (field->type == WIRE_BYTES)
        put_varint(out, payload.size);
    text_append(out, payload.data, payload.size);
}

/* The model with `fields`, which are encoded, in the place of `field`. */
static Bytes replaced(Arena *arena, const Field *field, Bytes fields) {
    Bytes around = field->parent->payload;
    size_t start = (size_t)(field->whole.data - around.data), end = start + field->whole.size;
    Text message = {arena}, encoded = {arena};
    text_append(&message, around.data, start);
    text_append(&message, fields.data, fields.size);
    text_append(&message, around.data + end, around.size - end);
    if (!field->parent->parent)
        return bytes_of(message);
    put_field(&encoded, field->parent, bytes_of(message));
    return replaced(arena, field->parent, bytes_of(encoded));
}

/* Mostly small or near the old one, and otherwise at the edge of some width. */
static uint64_t other_integer(Mutation *m, uint64_t old) {
    static const int widths[] = {4, 5, 8, 16, 24, 31, 32, 47, 48, 62, 63, 63};
    uint64_t edge = (UINT64_C(1) << widths[below(m, COUNT(widths))]) - below(m, 2);
    const uint64_t choices[] = {0,    below(m, 4), below(m, 9) - 4, below(m, 30),
                                edge, old + 1,     old - 1,         below(m, 2) ? -edge : edge};
    return choices[below(m, COUNT(choices))];
}

static float other_float(Mutation *m) {
    static const float choices[] = {
        0, 1, -1, 0.5f, 3, 1e-30f, 1e9f, 1e30f, -1e30f, __builtin_inff(), __builtin_nanf("")};
    return choices[below(m, COUNT(choices))];
}

static Bytes other_payload(Mutation *m, const Field *field) {
    Arena *arena = &m->arena;
    Bytes old = field->payload;
    if (field->type == WIRE_VARINT) {
        Text text = {arena};
        put_varint(&text, field->role == ELEMENT_TYPE
                              ? below(m, 30)
                              : other_integer(m, wire_take_varint(arena, &old)));
        return bytes_of(text);
    }
    size_t size = old.size, room = size + 16;
    uint8_t *data = memcpy(NEW(arena, uint8_t, room), old.data, size);
    if (field->role == ELEMENTS && size >= sizeof(uint64_t) && below(m, 3)) {
        uint8_t *place = data + below(m, size / sizeof(uint64_t)) * sizeof(uint64_t);
        uint64_t value;
        memcpy(&value, place, sizeof value);
        memcpy(place, &(uint64_t){other_integer(m, value)}, sizeof value);
    } else if ((field->role == ELEMENTS || field->type != WIRE_BYTES) && size >= sizeof(float)) {
        memcpy(data + below(m, size / sizeof(float)) * sizeof(float), &(float){other_float(m)},
               sizeof(float));
    } else {
        size = field->role == TENSOR_NAME ? 0 : LLVMFuzzerMutate(data, size, room);
    }
    return (Bytes){data, size};
}

/* Numbers and attributes get further than names and whole messages, so they come up more often. */
static const Field *pick_field(Mutation *m, Fields fields) {
    for (;;) {
        const Field *field = fields.items[below(m, (uint64_t)fields.count)];
        bool fruitful = field->type != WIRE_BYTES || field->role == ELEMENTS ||
                        field->role == DIM || field->role == ATTRIBUTE ||
                        field->parent->role == NODE;
        if (fruitful || below(m, 4) == 0)
            return field;
    }
}

static void mutate(void *state) {
    Mutation *m = state;
    Arena *arena = &m->arena;
    Fields fields = fields_of(arena, m->model);
    const Field *field = pick_field(m, fields);
    const Field *alike = pick_alike(m, m->donor.size ? fields_of(arena, m->donor) : fields, field);
    Text out = {arena};
    uint64_t choice = below(m, 8);
    bool keeps_own = field->role >= ELEMENT_TYPE && !m->donor.size;
    if (choice == 1) /* and with 0, the field goes */
        put_field(&out, field, field->payload);
    if (choice > 3 && (keeps_own || (choice == 7 && field->role == TENSOR_NAME)))
        put_field(&out, field, other_payload(m, field));
    else if (choice)
        put_field(&out, field, alike->payload);
    m->result = replaced(arena, field, bytes_of(out));
}

/* 0 if the model cannot be read, or the result does not fit. */
static size_t mutate_into(Mutation *m, uint8_t *out, size_t room) {
    ingot_error_free(arena_try(&m->arena, mutate, m));
    size_t size = m->result.size <= room ? m->result.size : 0;
    if (size)
        memcpy(out, m->result.data, size);
    arena_release(&m->arena);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    Mutation m = {.random = seed, .model = {data, size}};
    size_t mutated = below(&m, 20) ? mutate_into(&m, data, room) : 0;
    return mutated ? mutated : LLVMFuzzerMutate(data, size, room);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed) {
    Mutation m = {.random = seed, .model = {data, size}, .donor = {other, other_size}};
    return mutate_into(&m, out, room);
}
