#include "onnx/wire.h"

#include <string.h>

static _Noreturn void damaged(Arena *arena, const char *why) {
    arena_fail(arena, INGOT_ERROR_INVALID_MODEL,
               "the file is truncated or damaged (%s); download or export it again", why);
}

static Bytes take(Arena *arena, Bytes *bytes, uint64_t size) {
    if (size > bytes->size)
        damaged(arena, "a field runs past the end");
    Bytes front = {bytes->data, size};
    *bytes = (Bytes){bytes->data + size, bytes->size - size};
    return front;
}

uint64_t wire_take_varint(Arena *arena, Bytes *bytes) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = *take(arena, bytes, 1).data;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    damaged(arena, "a number is too long");
}

bool wire_next(Wire *w) {
    if (w->rest.size == 0)
        return false;
    uint64_t key = wire_take_varint(w->arena, &w->rest);
    if (key >> 3 == 0 || key > UINT32_MAX)
        damaged(w->arena, "a field has no valid number");
    w->number = (uint32_t)(key >> 3);
    w->type = (WireType)(key & 7);
    switch (w->type) {
    case WIRE_VARINT:
        w->payload = w->rest;
        wire_take_varint(w->arena, &w->rest);
        w->payload.size -= w->rest.size;
        return true;
    case WIRE_FIXED64: w->payload = take(w->arena, &w->rest, 8); return true;
    case WIRE_FIXED32: w->payload = take(w->arena, &w->rest, 4); return true;
    case WIRE_BYTES:
        w->payload = take(w->arena, &w->rest, wire_take_varint(w->arena, &w->rest));
        return true;
    }
    damaged(w->arena, "a field has an unknown encoding");
}

static Bytes payload_of_type(const Wire *w, WireType type) {
    if (w->type != type)
        damaged(w->arena, "a field has the wrong encoding");
    return w->payload;
}

int64_t wire_int(const Wire *w) {
    Bytes payload = payload_of_type(w, WIRE_VARINT);
    return (int64_t)wire_take_varint(w->arena, &payload);
}

float wire_float(const Wire *w) {
    float value;
    memcpy(&value, payload_of_type(w, WIRE_FIXED32).data, sizeof value);
    return value;
}

Bytes wire_bytes(const Wire *w) {
    return payload_of_type(w, WIRE_BYTES);
}

const char *wire_text(const Wire *w) {
    Bytes bytes = wire_bytes(w);
    size_t nuls = 0;
    for (size_t i = 0; i < bytes.size; i++)
        nuls += bytes.data[i] == 0;
    char *text = NEW(w->arena, char, bytes.size + 2 * nuls + 1), *end = text;
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i])
            *end++ = (char)bytes.data[i];
        else
            end = stpcpy(end, "\xef\xbf\xbd");
    }
    return text;
}

Bytes wire_run(const Wire *w, WireType element) {
    Bytes run = w->type == WIRE_BYTES ? w->payload : payload_of_type(w, element);
    size_t width = element == WIRE_FIXED64 ? 8 : element == WIRE_FIXED32 ? 4 : 1;
    if (run.size % width)
        damaged(w->arena, "a list ends within an element");
    return run;
}
