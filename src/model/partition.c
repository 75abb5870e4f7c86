#include "model/partition.h"

#include "base/map.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { RECORD_MAGIC = 0x4B43534B };

typedef struct {
    uint32_t magic, name_bytes, payload_bytes;
} RecordHeader;

static int by_type(const void *a, const void *b) {
    return strcmp(((const OperatorState *)a)->type, ((const OperatorState *)b)->type);
}

Bytes partition_encode(Arena *arena, OperatorStates states) {
    if (states.count)
        qsort(states.items, (size_t)states.count, sizeof *states.items, by_type);
    Text out = {.arena = arena};
    EACH (state, states) {
        if (state->payload.size == 0 || state->payload.size > UINT32_MAX)
            arena_fail(arena, INGOT_ERROR_ARGUMENT,
                       "operator '%s' saved %zu bytes; a state takes from 1 byte to 4 GiB",
                       state->type, state->payload.size);
        RecordHeader header = {RECORD_MAGIC, (uint32_t)strlen(state->type),
                               (uint32_t)state->payload.size};
        text_append(&out, &header, sizeof header);
        text_append(&out, state->type, header.name_bytes);
        text_append(&out, state->payload.data, state->payload.size);
    }
    return (Bytes){(const uint8_t *)out.data, out.length};
}

static void require(Arena *arena, bool condition, const char *problem) {
    if (!condition)
        arena_fail(arena, INGOT_ERROR_INVALID_MODEL, "the custom-ops partition is damaged: %s",
                   problem);
}

OperatorStates partition_decode(Arena *arena, Bytes bytes) {
    if (!bytes.data || !bytes.size)
        arena_fail(arena, INGOT_ERROR_ARGUMENT, "the custom-ops partition is empty");
    OperatorStates states = {0};
    Map seen = {.arena = arena};
    for (size_t at = 0; at < bytes.size;) {
        RecordHeader header;
        require(arena, bytes.size - at >= sizeof header, "it ends within a record's header");
        memcpy(&header, bytes.data + at, sizeof header);
        at += sizeof header;
        require(arena, header.magic == RECORD_MAGIC, "a record has the wrong magic number");
        require(arena, (uint64_t)header.name_bytes + header.payload_bytes <= bytes.size - at,
                "a record passes its end");
        char *type = memcpy(NEW(arena, char, header.name_bytes + (size_t)1), bytes.data + at,
                            header.name_bytes);
        require(arena, *type && strlen(type) == header.name_bytes,
                "a name is empty or holds a NUL");
        void **slot = map_slot(&seen, type, header.name_bytes);
        require(arena, !*slot, "an operator has two records");
        *slot = type;
        at += header.name_bytes;
        PUSH(arena, states, (OperatorState){type, {bytes.data + at, header.payload_bytes}});
        at += header.payload_bytes;
    }
    return states;
}
